#include "lib/base/memory.h"

#include "lib/base/macros.h"

#include <stdlib.h>
#include <string.h>

void *calloc_aligned(size_t count, size_t size)
{
    void *memory = aligned_alloc(CACHE_LINE, count * size);
    return memory ? memset(memory, 0, count * size) : NULL;
}
