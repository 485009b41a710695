#include "echod/stream/faults/prefix.h"

#include <string.h>
#include <sys/param.h>

enum prefix_verdict prefix_feed(struct prefix *prefix, const char *bytes, size_t size)
{
    const char *rest = prefix->text + prefix->held;
    size_t missing = strlen(rest);
    if (memcmp(rest, bytes, MIN(missing, size)) != 0)
        return PREFIX_ABSENT;
    if (size >= missing)
        return PREFIX_FOUND;
    prefix->held += size;
    return PREFIX_UNDECIDED;
}
