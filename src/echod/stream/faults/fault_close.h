/* The faults that end a connection: close_after and close_on, in the manner of close_with. */
#pragma once

#include "echod/stream/connection.h"

/* Sets connection->fault_close if the listener asks for either fault. Free it with free. */
void fault_close_open(struct connection *);

/* Looks for close_on at the start of the stream. False: the service must not get these bytes,
 * because they are close_on, or may yet become it and are held back, or the silence has begun. */
bool fault_close_passes_input(struct connection *, const char *bytes, size_t size);

/* Gives up the bytes that were held back, if any, and with them the search. Returns their size. */
size_t fault_close_take_held(struct connection *, const char **bytes);

/* How many of `size` more bytes close_after lets through. At its limit, it ends the connection. */
size_t fault_close_limit_output(struct connection *, uint64_t produced, size_t size);

/* With close_with = "silence", the connection goes on serving but gets nothing more. It closes,
 * with the fault's reason, when the client ends its stream. */
bool fault_close_is_silent(const struct connection *);
void fault_close_end_silence(struct connection *);

/* For a closing connection: whether a reset takes the place of the FIN. */
bool fault_close_wants_reset(const struct connection *);
