/* The way from a connection to its socket. Output is first gathered in the worker's buffer, so
 * that all of it leaves in one send. Only what the kernel refuses is copied to the connection. */
#pragma once

#include "echod/stream/connection.h"

/* Bytes for the wire that the socket has not taken yet. */
struct unsent {
    size_t start;
    size_t end;
    char bytes[];
};

/* Gathers bytes for the wire. Before another connection writes, they are flushed or taken. */
void output_write(struct connection *, const char *bytes, size_t size);

/* Sends what was gathered. */
void output_flush(struct connection *);

/* For a batch, which sends for many at once. It takes each member's gathered bytes (a size of 0:
 * there are none to send), reports each result, and then frees the buffer for others. */
struct socket_transfer output_take(struct connection *);
void output_note_sent(struct connection *, const struct socket_transfer *);
void output_end_batch(struct stream_context *);

/* Tries the unsent bytes again. */
void output_send_unsent(struct connection *);

/* Room at the end of the unsent bytes, for the caller to fill. NULL: the connection has ended. */
char *output_extend_unsent(struct connection *, size_t size);

size_t output_unsent_size(const struct connection *);
void output_free_unsent(struct connection *);
