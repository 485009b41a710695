/* The test of a client that ends its sending before all of the echo is back. */
#include "echoprobe/commands/check/tests.h"
#include "echoprobe/commands/check/transfer.h"
#include "lib/base/socket.h"

#include <netinet/tcp.h>
#include <openssl/ssl.h>

/* The last piece fits one segment on any path. */
enum { FIRST_PIECE = 16, LAST_PIECE = 500, BULK_MAX = 256 * 1024 };

/* The last bytes and the FIN leave in one segment, so that no echo can slip in between them. */
static bool send_last_piece(struct checker *checker, struct transfer *transfer)
{
    if (checker->options->size && !transfer_finish(checker, transfer, 1))
        return false;
    socket_set(transfer->session.link.wire.fd, IPPROTO_TCP, TCP_CORK, 1);
    transfer->end += check_limit_size(checker, LAST_PIECE);
    if (!transfer_send_all(checker, transfer))
        return false;
    nanos deadline = reactor_now(checker->reactor) + checker->options->timeout;
    while (!link_half_close(&transfer->session.link) && reactor_now(checker->reactor) < deadline)
        if (!transfer_continue(checker, transfer, MILLISECOND))
            return false;
    return true;
}

/* The end of the stream may come in the same read as the last bytes. */
static bool gets_rest(struct checker *checker, struct transfer *transfer)
{
    return transfer_finish(checker, transfer, 1) ||
           (transfer->received == transfer->end && checker->problem.kind != PROBLEM_WRONG_BYTE);
}

static void judge_ending(struct checker *checker, struct transfer *transfer)
{
    ssize_t size = checker->problem.kind != PROBLEM_NONE
                       ? LINK_ENDED
                       : blocking_read(&transfer->session,
                                       reactor_now(checker->reactor) + checker->options->timeout,
                                       &checker->problem);
    if (size >= 0)
        check_fail(checker, "more came back than was sent, after a half-close");
    else if (size == LINK_AGAIN)
        check_warn(checker, "the echo came back, but the connection stayed open; the path may not "
                            "pass a FIN on");
    else if (checker->problem.kind != PROBLEM_FIN)
        check_warn(checker, "the echo came back, but not a clean end: %s", checker->problem.text);
    else
        check_pass(checker, "the rest of the echo came back after the client's FIN, and then "
                            "the server closed");
}

static void try_with(struct checker *checker, uint64_t bulk)
{
    struct transfer transfer = { 0 };
    checker->problem.kind = PROBLEM_NONE;
    bool is_ready =
        transfer_open(checker, &transfer) && transfer_echo(checker, &transfer, FIRST_PIECE);
    transfer.end += bulk;
    if (!is_ready || !transfer_send_all(checker, &transfer))
        check_fail(checker, "the echo failed before any half-close");
    else if (send_last_piece(checker, &transfer) && gets_rest(checker, &transfer))
        judge_ending(checker, &transfer);
    else if (transfer.session.link.tls && SSL_version(transfer.session.link.tls) < TLS1_3_VERSION &&
             checker->problem.kind != PROBLEM_WRONG_BYTE)
        check_warn(checker, "the rest of the echo was dropped at the client's close_notify, which "
                            "TLS allows before 1.3");
    else
        check_fail(checker, "the client's FIN (half-close) closed both directions, and the rest of "
                            "the echo was lost");
    transfer_close(&transfer);
}

void test_half_close(struct checker *checker)
{
    try_with(checker, 0);
    if (checker->result == CHECK_OK)
        try_with(checker,
                 check_limit_size(checker, check_bytes_for(checker, 0.5, LAST_PIECE, BULK_MAX)));
}
