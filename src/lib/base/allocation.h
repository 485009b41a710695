/* Allocation beyond malloc: arenas, whose blocks are freed together, and aligned blocks. */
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

/* As calloc, for a type that is aligned to cache lines so that threads do not share one. */
void *calloc_aligned(size_t count, size_t size);
