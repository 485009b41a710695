/* Files for a test, in a working directory that is removed however the test ends. */
#pragma once

#include "testing.h"

#include <stddef.h>

/* Each of the tests then starts in an empty directory of its own. */
void scratch_use(TCase *tests);

/* Makes the directories on the way. */
void scratch_write(const char *path, const char *text);
void scratch_write_bytes(const char *path, const void *bytes, size_t size);
