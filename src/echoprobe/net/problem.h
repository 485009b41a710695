/* What went wrong with a connection or a run, and where. */
#pragma once

#include "lib/base/macros.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum problem_kind {
    PROBLEM_NONE,
    /* With these three, the connection never got as far as the echo. */
    PROBLEM_CONNECT,
    PROBLEM_HANDSHAKE,
    PROBLEM_GREETING,

    PROBLEM_FIN,
    PROBLEM_RESET,
    PROBLEM_SILENCE,
    PROBLEM_BROKEN,
    PROBLEM_WRONG_BYTE,
    PROBLEM_THRESHOLD,
    PROBLEM_VERDICT, /* A failed test, an outage, a closed port or a black hole fails the run. */
    PROBLEM_UNCLEAR, /* echoprobe cannot tell whether the path is well. */
};

struct problem {
    enum problem_kind kind;
    int cause;   /* the errno of a failed connect, read or write, or 0 */
    bool is_own; /* echoprobe or its machine ran out of something, so the path is not to blame. */
    bool has_heard_tls; /* A handshake failed, but the server does speak TLS or DTLS. */
    bool has_offset;
    uint64_t offset;  /* of the first byte that was wrong, or did not come */
    const char *hint; /* NULL, or advice that is shown only if nothing was ever echoed */
    char text[600];
};

/* These return false, so that a caller can fail in one statement. */
bool problem_set(struct problem *, enum problem_kind, const char *format, ...) PRINTF_LIKE(3, 4);
bool problem_append(struct problem *, const char *format, ...) PRINTF_LIKE(2, 3);
/* Adds up to `most` bytes that came from outside, in quotes and as printable text. */
bool problem_quote(struct problem *, const char *bytes, size_t size, size_t most);
bool problem_set_offset(struct problem *, uint64_t offset);
/* For a call of echoprobe's own that failed with errno. */
bool problem_set_own(struct problem *);

bool problem_is_in_opening(const struct problem *);

/* Keeps the first problem, unless a wrong byte comes later: that is the gravest. */
void problem_keep(struct problem *kept, const struct problem *);

const char *problem_name(enum problem_kind);
