#pragma once

#include <stdbool.h>
#include <stddef.h>

struct text_list {
    const char **items;
    size_t count;
};

bool text_is_utf8(const char *text, size_t length);

/* NULL equals only NULL. */
bool text_equal(const char *, const char *);
bool text_lists_equal(const struct text_list *, const struct text_list *);

/* Cuts the white space from both ends, in place. */
char *text_trim(char *text);
