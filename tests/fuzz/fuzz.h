/* Each fuzzer checks a promise of its parser, beyond what the sanitizers see. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Whatever the builder's flags say. */
#undef NDEBUG
#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerInitialize(int *argc, char ***argv);
