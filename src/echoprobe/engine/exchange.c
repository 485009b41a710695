/* The two ways in which a session exchanges messages: in a stream, and as datagrams. */
#include "echoprobe/engine/session.h"
#include "echoprobe/net/mismatch.h"

#include <endian.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

/* A datagram starts with as much of its number as fits. */
enum { NUMBER_SIZE = 4 };

static size_t message_size(const struct session *session)
{
    return (size_t)session->reactor->options->size;
}

static const char *stream_at(const struct session *session, uint64_t offset)
{
    return pattern_at(&session->reactor->run->target->pattern, session->origin + offset);
}

static struct socket_transfer next_piece(const struct session *session, char *room)
{
    uint64_t left = session->pending.count * message_size(session) - session->sent;
    return (struct socket_transfer){ .fd = session->link.wire.fd,
                                     .bytes = (char *)stream_at(session, session->sent),
                                     .size = MIN(left, PATTERN_SPAN) };
}

static bool write_stream(struct session *session, struct problem *problem)
{
    uint64_t end = session->pending.count * message_size(session);
    session->is_blocked = false;
    while (session->sent < end && !session->is_blocked) {
        const struct socket_transfer piece = next_piece(session, NULL);
        ssize_t size = link_write(&session->link, piece.bytes, piece.size, problem);
        if (size == LINK_ENDED)
            return false;
        session->is_blocked = size == LINK_AGAIN;
        session->sent += session->is_blocked ? 0 : (size_t)size;
    }
    return true;
}

static bool compare_stream(struct session *session, const char *bytes, size_t size,
                           struct problem *problem)
{
    uint64_t start = session->received;
    const struct comparison comparison = {
        start, stream_at(session, start), MIN(session->sent - start, PATTERN_SPAN), bytes,
        size,  session->reactor->options
    };
    if (!mismatch_check_stream(&comparison, problem))
        return false;

    uint64_t number = start / message_size(session);
    uint64_t complete = (start + size) / message_size(session);
    for (; number < complete; number++)
        if (!session_note_return(session, number, session->last_heard_at))
            return false;
    /* `received` moves last, so that a late message is reported at the offset where the echo
     * stalled. */
    session->received += size;
    return true;
}

const struct exchange stream_exchange = { write_stream, compare_stream, next_piece };

static void make_datagram(const struct session *session, uint64_t number, char *datagram)
{
    size_t size = message_size(session);
    memcpy(datagram, stream_at(session, number * size), size);
    const uint32_t label = htole32((uint32_t)number);
    memcpy(datagram, &label, MIN(size, NUMBER_SIZE));
}

/* The second half of the reactor's buffer, since the first may hold a datagram that came in. */
static char *outgoing_buffer(const struct session *session)
{
    return session->reactor->buffer + PATTERN_SPAN / 2;
}

static struct socket_transfer next_datagram(const struct session *session, char *room)
{
    make_datagram(session, session->sent, room);
    return (struct socket_transfer){ .fd = session->link.wire.fd,
                                     .bytes = room,
                                     .size = message_size(session) };
}

static bool write_datagrams(struct session *session, struct problem *problem)
{
    struct link *link = &session->link;
    char *bytes = outgoing_buffer(session);
    session->is_blocked = false;
    while (session->sent < session->pending.count && !session->is_blocked) {
        uint64_t most = link->wire.sends_trains ? session->pending.count - session->sent : 1;
        struct train train = { 0 };
        while (train.length < most && train_extend(&train, message_size(session)))
            make_datagram(session, session->sent + train.length - 1,
                          bytes + train.size - train.datagram_size);
        ssize_t size = train.length > 1 ? link_write_train(link, bytes, &train, problem)
                                        : link_write(link, bytes, train.size, problem);
        if (size == LINK_ENDED)
            return false;
        session->is_blocked = size == LINK_AGAIN;
        session->sent += size > 0 ? train.length : 0;
    }
    return true;
}

/* The number of the latest datagram sent with this echo's label, or else of the oldest awaited. */
static uint64_t identify(const struct session *session, const char *bytes, size_t size)
{
    size_t width = MIN(message_size(session), NUMBER_SIZE);
    uint32_t label = 0;
    memcpy(&label, bytes, MIN(size, width));
    uint64_t latest = session->sent - 1;
    uint64_t age = (latest - le32toh(label)) & (((uint64_t)1 << 8 * width) - 1);
    return age <= latest ? latest - age : MIN(session->pending.oldest_awaited, latest);
}

static bool compare_datagram(struct session *session, const char *bytes, size_t size,
                             struct problem *problem)
{
    if (session->sent == 0)
        return problem_set(problem, PROBLEM_WRONG_BYTE, "a datagram came before any was sent");
    uint64_t number = identify(session, bytes, size);
    char *expected = outgoing_buffer(session);
    make_datagram(session, number, expected);
    const struct comparison comparison = { 0,     expected, message_size(session),
                                           bytes, size,     session->reactor->options };
    if (mismatch_check_datagram(&comparison, problem))
        return session_note_return(session, number, session->last_heard_at);
    return problem_append(problem, " (datagram %" PRIu64 ", %zu bytes of %zu)", number + 1, size,
                          message_size(session));
}

static bool compare_datagrams(struct session *session, const char *bytes, size_t size,
                              struct problem *problem)
{
    const struct train train = session->link.wire.train;
    if (!session->link.wire.takes_trains)
        return compare_datagram(session, bytes, size, problem);
    for (unsigned place = 0; place < train.length; place++, bytes += size) {
        size = train_datagram_size(&train, place);
        if (!link_repeats_greeting(&session->link, bytes, size) &&
            !compare_datagram(session, bytes, size, problem))
            return false;
    }
    return true;
}

const struct exchange datagram_exchange = { write_datagrams, compare_datagrams, next_datagram };
