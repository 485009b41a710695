/* What went wrong with a connection, and where. */
#pragma once

#include "base/macros.h"

#include <stdbool.h>
#include <stdint.h>

enum { EXIT_BAD_ECHO = 1, EXIT_NO_CONNECTION = 2 };

enum problem_kind {
    PROBLEM_NONE,
    PROBLEM_CONNECT,
    PROBLEM_HANDSHAKE,
    PROBLEM_GREETING,
    PROBLEM_FIN,
    PROBLEM_RESET,
    PROBLEM_SILENCE,
    PROBLEM_BROKEN,
    PROBLEM_WRONG_BYTE,
};

struct problem {
    enum problem_kind kind;
    bool has_offset;
    uint64_t offset; /* of the first byte that was wrong, or did not come */
    char text[400];
};

/* Returns false. */
bool problem_set(struct problem *, enum problem_kind, const char *format, ...) PRINTF_LIKE(3, 4);

void problem_place(struct problem *, uint64_t offset);

/* The connection never got as far as the echo. */
bool problem_is_in_opening(const struct problem *);

/* Keeps the first, unless a wrong byte comes later: that is the gravest. */
void problem_keep(struct problem *kept, const struct problem *);

const char *problem_name(enum problem_kind);
