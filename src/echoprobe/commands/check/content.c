/* The tests that ask whether a path treats a stream differently by its content. */
#include "echoprobe/commands/check/tests.h"
#include "echoprobe/commands/check/transfer.h"

#include "lib/base/socket.h"

#include <inttypes.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/param.h>

/* Sends the bytes on a new connection. Bytes that follow the echo count as wrong. */
static bool echoes_alone(struct checker *checker, const char *bytes, size_t size)
{
    struct transfer transfer = { .bytes = bytes };
    bool has_echoed = transfer_open(checker, &transfer) &&
                      transfer_echo(checker, &transfer, size) &&
                      transfer_continue(checker, &transfer, AWAKE_TICK);
    transfer_close(&transfer);
    return has_echoed;
}

void test_bytes(struct checker *checker)
{
    /* What text modes, Telnet, flow control and modems treat as more than data. */
    static const char sequences[] = "\r\n.\r\n \n\r \r\0 \xff\xff \xff\xfd\x01 \x13\x11 +++ end\n";
    char bytes[2 * (UINT8_MAX + 1) + sizeof sequences - 1];
    char *end = bytes;
    for (int value = 0; value <= UINT8_MAX; value++)
        *end++ = (char)value;
    for (int value = UINT8_MAX; value >= 0; value--)
        *end++ = (char)value;
    memcpy(end, sequences, sizeof sequences - 1);
    if (echoes_alone(checker, bytes, sizeof bytes))
        check_pass(checker, "all 256 byte values came back");
    else
        check_fail(checker, "the path changes, drops or acts on some byte values");
}

/* It keeps the checker's problem. */
static bool echoes_on_new_connection(struct checker *checker, uint64_t size)
{
    const struct problem first = checker->problem;
    struct transfer transfer = { 0 };
    bool has_echoed = transfer_open(checker, &transfer) && transfer_echo(checker, &transfer, size);
    transfer_close(&transfer);
    checker->problem = first;
    return has_echoed;
}

void test_sizes(struct checker *checker)
{
    /* The segments of common MTUs, and common buffers. Each is tried with its two neighbours. */
    static const uint64_t edges[] = { 2,    536,  1024,  1448,  1460,  1500,   2048,
                                      4096, 8192, 16384, 32768, 65536, 262144, MEBIBYTE - 1 };
    uint64_t budget = check_bytes_for(checker, 8, 16384, UINT32_MAX);
    uint64_t most = check_limit_size(checker, MEBIBYTE);
    struct transfer transfer = { 0 };
    bool is_good = transfer_open(checker, &transfer);
    uint64_t passed = 0;
    uint64_t size = 0;
    for (size_t i = 0; is_good && passed < most && i < 3 * COUNT_OF(edges); i++) {
        size = MIN(edges[i / 3] + i % 3 - 1, most);
        if (transfer.end + size > budget)
            break;
        is_good = transfer_echo(checker, &transfer, size);
        passed = is_good ? size : passed;
    }
    /* Once a whole segment has passed, the MTU is not to blame. */
    bool may_be_mtu =
        checker->problem.kind == PROBLEM_SILENCE &&
        (long)passed < socket_get(transfer.session.link.wire.fd, IPPROTO_TCP, TCP_MAXSEG);
    transfer_close(&transfer);
    if (is_good)
        check_pass(checker, "messages of 1 to %" PRIu64 " bytes came back%s", passed,
                   passed < most ? "; the link is too slow for larger ones" : "");
    else if (passed == 0 || checker->problem.kind == PROBLEM_WRONG_BYTE)
        check_fail(checker, "a message of %" PRIu64 " bytes did not come back whole", size);
    else if (echoes_on_new_connection(checker, size))
        check_fail(checker, "a connection failed though its last message comes back on a new one, "
                            "as with a limit on each connection's bytes or time");
    else
        check_fail(checker,
                   "a message of %" PRIu64 " bytes did not come back whole%s; if %" PRIu64
                   " bytes are the server's limit, give -s %" PRIu64,
                   size, may_be_mtu ? ", as in an MTU black hole, which echoprobe mtu finds" : "",
                   passed, passed);
}

#define LOOK_ALIKE(name, text)                                                                     \
    {                                                                                              \
        name, text, sizeof(text) - 1                                                               \
    }

static const struct {
    const char *name;
    const char *bytes;
    size_t size;
} look_alikes[] = {
    LOOK_ALIKE("HTTP", "GET / HTTP/1.1\r\nHost: echo.invalid\r\nConnection: keep-alive\r\n\r\n"),
    LOOK_ALIKE("HTTP/2", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0"),
    LOOK_ALIKE("TLS", "\x16\x03\x01\0\x2f\x01\0\0\x2b\x03\x03"
                      "thirty-two bytes, not so random.\0\0\x02\xc0\x2f\x01\0\0\0"),
    LOOK_ALIKE("a PROXY header of version 1", "PROXY TCP4 192.0.2.1 192.0.2.2 50312 7\r\nhello\n"),
    LOOK_ALIKE(
        "a PROXY header of version 2",
        "\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xc0\0\x02\x01\xc0\0\x02\x02\xc4\x88\0\x07hello\n"),
    LOOK_ALIKE("SSH", "SSH-2.0-echoprobe\r\n"),
};

void test_look_alikes(struct checker *checker)
{
    for (size_t i = 0; i < COUNT_OF(look_alikes); i++) {
        if (!echoes_alone(checker, look_alikes[i].bytes, look_alikes[i].size)) {
            check_fail(checker, "the path intercepts a stream that starts like %s",
                       look_alikes[i].name);
            return;
        }
    }
    check_pass(checker, "streams that start like HTTP, TLS, PROXY or SSH came back");
}
