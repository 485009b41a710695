#include "echoprobe/net/mismatch.h"

#include "echoprobe/net/surprise.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

/* Only a difference this early suggests another protocol, whose first bytes may match by chance. */
enum { SURPRISING_BYTES = 4 };

static size_t count_equal(const struct comparison *comparison)
{
    size_t size = MIN(comparison->expected_size, comparison->got_size);
    if (memcmp(comparison->expected, comparison->got, size) == 0)
        return size;
    size_t i = 0;
    while (comparison->expected[i] == comparison->got[i])
        i++;
    return i;
}

static bool describe(const struct comparison *comparison, size_t good, struct problem *problem)
{
    uint64_t offset = comparison->offset + good;
    problem_set(problem, PROBLEM_WRONG_BYTE, "wrong byte at offset %" PRIu64 ": ", offset);
    if (good < comparison->expected_size)
        problem_append(problem, "sent 0x%02x, got 0x%02x",
                       (unsigned char)comparison->expected[good],
                       (unsigned char)comparison->got[good]);
    else
        problem_append(problem, "more came back than was sent");
    if (comparison->options && comparison->offset == 0 && good < SURPRISING_BYTES)
        surprise_explain(problem, comparison->options, comparison->got, comparison->got_size);
    return problem_set_offset(problem, offset);
}

bool mismatch_check_stream(const struct comparison *comparison, struct problem *problem)
{
    size_t good = count_equal(comparison);
    return good == comparison->got_size || describe(comparison, good, problem);
}

bool mismatch_check_datagram(const struct comparison *comparison, struct problem *problem)
{
    size_t good = count_equal(comparison);
    if (good < MIN(comparison->got_size, comparison->expected_size))
        return describe(comparison, good, problem);
    if (comparison->got_size == comparison->expected_size)
        return true;
    problem_set(problem, PROBLEM_WRONG_BYTE, "wrong size at offset %zu", good);
    return problem_set_offset(problem, good);
}
