#include "lib/base/allocation.h"

#include "lib/base/macros.h"

#include <stdlib.h>
#include <string.h>

struct arena_block {
    struct arena_block *previous;
    max_align_t data[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    struct arena_block *block = calloc(1, sizeof *block + size);
    if (!block)
        return NULL;
    block->previous = arena->last;
    arena->last = block;
    return block->data;
}

char *arena_copy_text(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1);
    return copy ? memcpy(copy, text, length) : NULL;
}

void arena_clear(struct arena *arena)
{
    while (arena->last) {
        struct arena_block *block = arena->last;
        arena->last = block->previous;
        free(block);
    }
}

void *calloc_aligned(size_t count, size_t size)
{
    void *memory = aligned_alloc(CACHE_LINE, count * size);
    return memory ? memset(memory, 0, count * size) : NULL;
}
