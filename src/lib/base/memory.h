#pragma once

#include <stddef.h>

/* As calloc, for a type that is aligned to cache lines so that threads do not share one. */
void *calloc_aligned(size_t count, size_t size);
