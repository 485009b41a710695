#include "probe/session.h"

#include <ctype.h>
#include <endian.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

/* A datagram starts with as much of its number as fits. */
enum { NUMBER_SIZE = 4 };

static size_t message_size(const struct session *session)
{
    return (size_t)session->home->target->options->size;
}

static const char *stream_at(const struct session *session, uint64_t offset)
{
    return pattern_at(&session->home->target->pattern, session->origin + offset);
}

static bool report_wrong(struct problem *problem, uint64_t offset, char sent, char got,
                         const char *remark)
{
    problem_set(problem, PROBLEM_WRONG_BYTE,
                "wrong byte at offset %" PRIu64 ": sent 0x%02x, got 0x%02x%s", offset,
                (unsigned char)sent, (unsigned char)got, remark);
    problem_place(problem, offset);
    return false;
}

static bool report_extra(struct problem *problem, uint64_t offset, const char *remark)
{
    problem_set(problem, PROBLEM_WRONG_BYTE,
                "wrong byte at offset %" PRIu64 ": more came back than was sent%s", offset, remark);
    problem_place(problem, offset);
    return false;
}

static bool write_stream(struct session *session, struct problem *problem)
{
    uint64_t end = session->flights.count * message_size(session);
    session->is_blocked = false;
    while (session->sent < end && !session->is_blocked) {
        ssize_t size = link_write(&session->link, stream_at(session, session->sent),
                                  MIN(end - session->sent, PATTERN_SPAN), problem);
        if (size == LINK_ENDED)
            return false;
        session->is_blocked = size == LINK_AGAIN;
        session->sent += session->is_blocked ? 0 : (size_t)size;
    }
    return true;
}

static const char *guess_cause(const struct session *session, const char *bytes, size_t size)
{
    bool is_text = session->received == 0 && size > 1 && memchr(bytes, '\n', size) &&
                   isprint((unsigned char)bytes[0]) && *bytes != *stream_at(session, 0);
    return is_text ? "; if the server greets first, add --greeting" : "";
}

static bool judge_stream(struct session *session, const char *bytes, size_t size,
                         struct problem *problem)
{
    uint64_t start = session->received;
    const char *expected = stream_at(session, start);
    size_t comparable = MIN(size, session->sent - start);
    size_t good = first_difference(bytes, expected, comparable);
    if (good < comparable)
        return report_wrong(problem, start + good, expected[good], bytes[good],
                            guess_cause(session, bytes, size));
    if (comparable < size)
        return report_extra(problem, start + good, guess_cause(session, bytes, size));

    uint64_t number = start / message_size(session);
    uint64_t complete = (start + size) / message_size(session);
    for (nanos now = number < complete ? clock_now() : 0; number < complete; number++)
        if (!session_note_return(session, number, now))
            return false;
    /* Last, so that a message which proves late is placed where the wait was. */
    session->received += size;
    return true;
}

const struct exchange stream_exchange = { write_stream, judge_stream };

static void make_datagram(const struct session *session, uint64_t number, char *datagram)
{
    size_t size = message_size(session);
    memcpy(datagram, stream_at(session, number * size), size);
    const uint32_t label = htole32((uint32_t)number);
    memcpy(datagram, &label, MIN(size, NUMBER_SIZE));
}

/* The buffer is twice the largest datagram. Its first half may hold one that came in. */
static char *outgoing_buffer(const struct session *session)
{
    return session->home->buffer + PATTERN_SPAN / 2;
}

static bool write_datagrams(struct session *session, struct problem *problem)
{
    session->is_blocked = false;
    while (session->sent < session->flights.count && !session->is_blocked) {
        make_datagram(session, session->sent, outgoing_buffer(session));
        ssize_t size =
            link_write(&session->link, outgoing_buffer(session), message_size(session), problem);
        if (size == LINK_ENDED)
            return false;
        session->is_blocked = size == LINK_AGAIN;
        session->sent += !session->is_blocked;
    }
    return true;
}

/* The latest that was sent with this label; or, if none was, the oldest that is awaited. */
static uint64_t identify(const struct session *session, const char *bytes, size_t size)
{
    size_t width = MIN(message_size(session), NUMBER_SIZE);
    uint32_t label = 0;
    memcpy(&label, bytes, MIN(size, width));
    uint64_t latest = session->sent - 1;
    uint64_t age = (latest - le32toh(label)) & (((uint64_t)1 << 8 * width) - 1);
    return age <= latest ? latest - age : MIN(session->flights.oldest_awaited, latest);
}

static bool judge_datagram(struct session *session, const char *bytes, size_t size,
                           struct problem *problem)
{
    if (session->sent == 0)
        return report_extra(problem, 0, "");
    uint64_t number = identify(session, bytes, size);
    char *expected = outgoing_buffer(session);
    make_datagram(session, number, expected);
    size_t comparable = MIN(size, message_size(session));
    size_t good = first_difference(bytes, expected, comparable);

    if (good == comparable && size == message_size(session))
        return session_note_return(session, number, clock_now());
    char remark[64];
    snprintf(remark, sizeof remark, " (datagram %" PRIu64 ", %zu bytes of %zu)", number + 1, size,
             message_size(session));
    if (good < comparable)
        return report_wrong(problem, good, expected[good], bytes[good], remark);
    problem_set(problem, PROBLEM_WRONG_BYTE, "wrong size at offset %zu%s", good, remark);
    problem_place(problem, good);
    return false;
}

const struct exchange datagram_exchange = { write_datagrams, judge_datagram };
