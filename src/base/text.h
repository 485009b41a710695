#pragma once

#include <stdbool.h>
#include <stddef.h>

bool text_is_utf8(const char *text, size_t length);

/* Cuts the white space from both ends, in place. */
char *text_trim(char *text);
