/* Where a setting was written, for the start of an error message. */
#pragma once

#include "echod/settings/document.h"
#include "echod/settings/settings.h"

/* Where a key got its value: FILE:LINE or "command line". For a process key, pass &top. */
const char *settings_place(char place[static PLACE_SIZE], const struct listener_settings *,
                           const char *key_name);

/* Valid until the end of the enclosing block. */
#define PLACE_OF(listener, key_name) settings_place((char[PLACE_SIZE]){ 0 }, listener, key_name)
