#pragma once

#include <stdbool.h>
#include <stddef.h>

bool text_is_utf8(const char *text, size_t length);

/* NULL equals only NULL. */
bool text_equal(const char *, const char *);

/* Cuts the white space from both ends, in place. */
char *text_trim(char *text);
