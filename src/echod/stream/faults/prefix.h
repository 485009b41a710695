/* Tells whether a stream begins with some text, however the stream is split. */
#pragma once

#include <stddef.h>

enum prefix_verdict { PREFIX_UNDECIDED, PREFIX_FOUND, PREFIX_ABSENT };

struct prefix {
    const char *text;
    size_t held; /* the stream so far is this much of the text */
};

/* Until the first verdict other than undecided. When that is absent, `held` has not changed: the
 * stream is those bytes of the text, followed by all of these. */
enum prefix_verdict prefix_feed(struct prefix *, const char *bytes, size_t size);
