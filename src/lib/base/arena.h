/* Allocations that are all freed at once. */
#pragma once

#include <stddef.h>

/* Starts zeroed. */
struct arena {
    struct arena_block *last;
};

/* Zeroed memory, or NULL. */
void *arena_alloc(struct arena *, size_t size);
char *arena_copy_text(struct arena *, const char *text, size_t length);
void arena_clear(struct arena *);
