/* The way from a socket to a connection's current state. The core reads and pushes: no step or
 * service reads the socket, or can tell whether its bytes came alone or in a batch. */
#pragma once

#include "echod/stream/connection.h"

/* The back-pressure: false while the connection holds output that it should send first. */
bool input_is_wanted(const struct connection *);

/* How many bytes, of `most`, a connection whose input is wanted may read. */
size_t input_room(const struct connection *, size_t most);

/* One read of up to `size` bytes, followed by input_push. False: the read would have blocked. */
bool input_read(struct connection *, size_t size);

/* Acts on the outcome of a read: bytes, the end of the stream, or an error. */
void input_push(struct connection *, const struct socket_transfer *);

/* Notes that the client was heard, and tells from the size whether it sends bulk data. */
void input_note_read(struct connection *, size_t size);
