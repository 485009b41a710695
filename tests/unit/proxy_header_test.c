#include "lib/proto/proxy_header.h"

#include "suites.h"

#define BYTES(text) text, sizeof(text) - 1
#define V2 "\r\n\r\n\0\r\nQUIT\n"
#define IPV4_BLOCK "\xc0\0\2\7\x7f\0\0\1\x10\x92\0\7"
#define IPV6_ADDRESS "\x20\1\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\7"
#define TEN "0123456789"
#define UNKNOWN_OF_104 "PROXY UNKNOWN " TEN TEN TEN TEN TEN TEN TEN TEN TEN

static const struct {
    const char *bytes;
    size_t size;
    enum proxy_result result;
    const char *source;
} headers[] = {
    { BYTES("PROXY TCP4 192.0.2.7 127.0.0.1 65535 7\r\n"), PROXY_CLIENT, "192.0.2.7:65535" },
    { BYTES("PROXY TCP6 2001:db8::7 ::1 0 7\r\n"), PROXY_CLIENT, "[2001:db8::7]:0" },
    { BYTES("PROXY UNKNOWN\r\n"), PROXY_UNKNOWN, NULL },
    { BYTES(UNKNOWN_OF_104 "x\r\n"), PROXY_UNKNOWN, NULL },
    { BYTES(UNKNOWN_OF_104 "xx\r\n"), PROXY_MALFORMED, NULL },
    { BYTES("PROXY UNKNOWN\n"), PROXY_MALFORMED, NULL },
    { BYTES("PROXY UNKNOWN\rx"), PROXY_MALFORMED, NULL },
    { BYTES("PROXY UNKNOWN\0\r\n"), PROXY_MALFORMED, NULL },
    { BYTES("PROXY \r\n"), PROXY_MALFORMED, NULL },
    { BYTES("PROXY TCP4 192.0.2.7 127.0.0.1 1\r\n"), PROXY_MALFORMED, NULL },
    { BYTES("PROXY TCP4 192.0.2.7 127.0.0.1 1 7 \r\n"), PROXY_MALFORMED, NULL },
    { BYTES("PROXY TCP4  192.0.2.7 127.0.0.1 1 7\r\n"), PROXY_MALFORMED, NULL },
    { BYTES("PROXY TCP4 192.0.2.07 127.0.0.1 1 7\r\n"), PROXY_MALFORMED, NULL },
    { BYTES("PROXY TCP4 192.0.2.7 127.0.0.1 01 7\r\n"), PROXY_MALFORMED, NULL },
    { BYTES("PROXY TCP4 192.0.2.7 127.0.0.1 1 65536\r\n"), PROXY_MALFORMED, NULL },
    { BYTES("PROXY TCP4 192.0.2.7 ::1 1 7\r\n"), PROXY_CLIENT, "192.0.2.7:1" },
    { BYTES("PROXY TCP6 ::1 127.0.0.1 1 7\r\n"), PROXY_CLIENT, "[::1]:1" },
    { BYTES("PROXY TCP6 [::1] ::1 1 7\r\n"), PROXY_MALFORMED, NULL },
    { BYTES("G"), PROXY_MALFORMED, NULL },
    { BYTES(V2 "\x21\x11\0\x0c" IPV4_BLOCK), PROXY_CLIENT, "192.0.2.7:4242" },
    { BYTES(V2 "\x21\x11\0\x74" IPV4_BLOCK UNKNOWN_OF_104), PROXY_CLIENT, "192.0.2.7:4242" },
    { BYTES(V2 "\x21\x21\0\x24" IPV6_ADDRESS IPV6_ADDRESS "\x10\x92\0\7"), PROXY_CLIENT,
      "[2001:db8::7]:4242" },
    { BYTES(V2 "\x21\x12\0\x0c" IPV4_BLOCK), PROXY_UNKNOWN, NULL },
    { BYTES(V2 "\x21\0\0\0"), PROXY_UNKNOWN, NULL },
    { BYTES(V2 "\x20\0\0\0"), PROXY_LOCAL, NULL },
    { BYTES(V2 "\x20\x11\0\x0c" IPV4_BLOCK), PROXY_LOCAL, NULL },
    { BYTES(V2 "\x11\0\0\0"), PROXY_MALFORMED, NULL },
    { BYTES(V2 "\x22\0\0\0"), PROXY_MALFORMED, NULL },
    { BYTES(V2 "\x21\x41\0\0"), PROXY_MALFORMED, NULL },
    { BYTES(V2 "\x21\x13\0\x0c"), PROXY_MALFORMED, NULL },
    { BYTES(V2 "\x21\x21\0\x0c"), PROXY_MALFORMED, NULL },
};

START_TEST(a_header_reads_the_same_however_it_is_split)
{
    char stream[256] = { 0 };
    size_t size = headers[_i].size;
    memcpy(stream, headers[_i].bytes, size);
    /* A bad header must be known by its own bytes. After a good one, data follows. */
    bool is_bad = headers[_i].result == PROXY_MALFORMED;
    size_t end = is_bad ? size : sizeof stream;
    for (size_t split = 0; split <= size; split++) {
        struct proxy_header header = { 0 };
        size_t taken = proxy_header_feed(&header, stream, split);
        taken += proxy_header_feed(&header, stream + split, end - split);
        ck_assert_int_eq(header.result, headers[_i].result);
        ck_assert(is_bad || taken == size);
        char text[ADDRESS_TEXT_SIZE];
        if (headers[_i].source)
            ck_assert_str_eq(address_format(text, &header.source), headers[_i].source);
    }
}
END_TEST

Suite *proxy_header_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("proxy_header", &tests);
    add_table_test(tests, a_header_reads_the_same_however_it_is_split, headers);
    return suite;
}
