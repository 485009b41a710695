/* The PROXY protocol's header, versions 1 and 2, read from pieces of any size. */
#pragma once

#include "lib/base/address.h"

#include <stddef.h>

enum { PROXY_V1_MAX = 107 };

enum proxy_result {
    PROXY_INCOMPLETE,
    PROXY_MALFORMED,
    PROXY_CLIENT,  /* `source` is the client, and `destination` what it dialled */
    PROXY_UNKNOWN, /* the proxy did not say who the client is */
    PROXY_LOCAL,   /* the proxy's own connection, such as a health check */
};

/* Starts zeroed. */
struct proxy_header {
    enum proxy_result result;
    const char *problem; /* why it is malformed */
    struct address source;
    struct address destination;
    size_t size;
    unsigned char start[PROXY_V1_MAX + 1]; /* all that matters of either version lies in here */
};

/* Returns how many of the bytes belong to the header. */
size_t proxy_header_feed(struct proxy_header *, const char *bytes, size_t size);

/* Looks in all the bytes of a header for the first version 2 TLV of this type, and then inside
 * the TLV for SSL. Returns the size of its value, or 0 if there is none. */
size_t proxy_header_find_tlv(const char *bytes, size_t size, unsigned type, const char **value);

/* Whether the bytes start as a header of either version does. It takes this many to tell. */
enum { PROXY_TELLING_SIZE = 5 };
bool proxy_header_begins(const char *bytes, size_t size);

/* For a client. The two addresses must be of one family. Returns the size. */
size_t proxy_header_write(char header[static PROXY_V1_MAX + 1], int version,
                          const struct address *source, const struct address *destination);
