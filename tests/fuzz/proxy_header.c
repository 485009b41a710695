/* A header reads the same whole and in pieces, and the client that it names can be written back.
 * Any TLV that is found lies within the header. */
#include "lib/proto/proxy_header.h"

#include "fuzz.h"

#include <sys/param.h>

static struct proxy_header read_in_pieces(const char *bytes, size_t size, size_t piece)
{
    struct proxy_header header = { 0 };
    size_t taken = 0;
    for (size_t at = 0; at < size; at += piece)
        taken += proxy_header_feed(&header, bytes + at, MIN(piece, size - at));
    assert(taken == header.size);
    assert(taken == size || header.result != PROXY_INCOMPLETE);
    return header;
}

static void assert_same_client(const struct proxy_header *a, const struct proxy_header *b)
{
    assert(a->result == b->result);
    assert(address_same_ip(&a->source, &b->source) && a->source.port == b->source.port);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0)
        return 0;
    const struct proxy_header whole = read_in_pieces((const char *)data, size, size);
    const struct proxy_header split = read_in_pieces((const char *)data, size, 1 + data[size - 1]);
    assert(whole.size == split.size);
    assert_same_client(&whole, &split);
    assert((whole.result == PROXY_MALFORMED) == (whole.problem != NULL));

    for (unsigned type = 0; type <= UINT8_MAX; type++) {
        const char *value;
        size_t length = proxy_header_find_tlv((const char *)data, whole.size, type, &value);
        assert(length == 0 ||
               (value[-3] == (char)type && value + length <= (const char *)data + whole.size));
    }

    for (int version = 1; version <= 2 && whole.result == PROXY_CLIENT; version++) {
        char written[PROXY_V1_MAX + 1];
        size_t length = proxy_header_write(written, version, &whole.source, &whole.source);
        const struct proxy_header again = read_in_pieces(written, length, length);
        assert_same_client(&whole, &again);
    }
    return 0;
}
