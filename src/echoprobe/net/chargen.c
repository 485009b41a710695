#include "echoprobe/net/chargen.h"

#include "echoprobe/net/mismatch.h"

enum { LINE_WIDTH = 72, LINE_SIZE = LINE_WIDTH + 2 };

/* Each line starts one character later in a ring of characters, but servers differ in the ring. */
static const struct variant {
    char first;
    unsigned characters;
    unsigned lines; /* until the stream repeats */
} variants[CHARGEN_VARIANTS] = {
    { ' ', 95, 95 }, /* the RFC's own */
    { '!', 94, 94 },
    { '!', 93, 95 }, /* xinetd */
};

void chargen_patterns_init(struct chargen_patterns *patterns)
{
    for (size_t v = 0; v < CHARGEN_VARIANTS; v++) {
        const struct variant *variant = &variants[v];
        for (size_t i = 0; i < sizeof patterns->bytes[v]; i++) {
            size_t line = i / LINE_SIZE % variant->lines;
            size_t column = i % LINE_SIZE;
            if (column < LINE_WIDTH)
                patterns->bytes[v][i] =
                    (char)(variant->first + (int)((line + column) % variant->characters));
            else
                patterns->bytes[v][i] = "\r\n"[column - LINE_WIDTH];
        }
    }
}

bool chargen_compare(const struct chargen_patterns *patterns, struct chargen_stream *stream,
                     uint64_t offset, const char *bytes, size_t size, struct problem *problem)
{
    if (offset == 0)
        stream->first_byte = *bytes;
    bool fits = false;
    problem->kind = PROBLEM_NONE;
    for (size_t v = 0; v < CHARGEN_VARIANTS; v++) {
        if (stream->is_ruled_out[v])
            continue;
        /* The first byte tells at which line the server starts. */
        uint64_t line =
            (unsigned char)(stream->first_byte - variants[v].first) % variants[v].characters;
        uint64_t period = (uint64_t)variants[v].lines * LINE_SIZE;
        const char *expected = patterns->bytes[v] + (line * LINE_SIZE + offset) % period;
        struct problem mismatch;
        stream->is_ruled_out[v] = !mismatch_check_stream(
            &(struct comparison){ offset, expected, size, bytes, size, NULL }, &mismatch);
        fits |= !stream->is_ruled_out[v];
        if (stream->is_ruled_out[v] &&
            (problem->kind == PROBLEM_NONE || mismatch.offset > problem->offset))
            *problem = mismatch;
    }
    return fits || problem_append(problem, ", by the pattern of chargen");
}
