/* RFC 864: endless lines of printable characters. Each line starts one character later. */
#include "echod/service/service.h"

#include <string.h>
#include <sys/param.h>

enum {
    CHARACTER_COUNT = '~' - ' ' + 1,
    LINE_WIDTH = 72,
    LINE_SIZE = LINE_WIDTH + 2,
    DATAGRAM_SIZE = 512,
    PIECE_SIZE = 16384, /* a whole TLS record */
};

#define PRINTABLE                                                                                  \
    " !\"#$%&'()*+,-./"                                                                            \
    "0123456789:;<=>?@ABCDEFGHIJKLMNOPQRSTUVWXYZ[\\]^_`abcdefghijklmnopqrstuvwxyz{|}~"

/* Twice, so that every line lies in it in one piece. */
static const char characters[] = PRINTABLE PRINTABLE;

static void send_piece(struct service_io *io, size_t size)
{
    char lines[PIECE_SIZE + 2 * LINE_SIZE];
    size_t skipped = io->position % LINE_SIZE;
    uint64_t line = io->position / LINE_SIZE;
    for (char *end = lines; end < lines + skipped + size; line++) {
        end = mempcpy(end, characters + line % CHARACTER_COUNT, LINE_WIDTH);
        end = mempcpy(end, "\r\n", 2);
    }
    service_send(io, lines + skipped, size);
}

static void fill(struct service_io *io, size_t room)
{
    /* Whole multiples, so that ssl_record_size leaves no short record between two pieces. */
    long record_size = io->settings->ssl_record_size;
    size_t unit = record_size > 0 && (size_t)record_size <= room ? (size_t)record_size : 1;
    size_t piece_size = PIECE_SIZE - PIECE_SIZE % unit;
    room -= room % unit;
    for (size_t sent = 0; sent < room; sent += piece_size)
        send_piece(io, MIN(room - sent, piece_size));
}

static void answer_datagram(struct service_io *io, const char *bytes, size_t size)
{
    send_piece(io, DATAGRAM_SIZE);
}

const struct service chargen_service = {
    .name = "chargen",
    .on_writable = fill,
    .on_datagram = answer_datagram,
    .amplifies = true,
    .survives_restart = true,
};
