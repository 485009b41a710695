#pragma once

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))
#define CACHE_LINE 64
#define MEBIBYTE (1024 * 1024)
