/* Fault injection for one TCP connection. This is all that the rest of stream/ knows of it. A
 * connection without faults has no filter, and then only the first group of calls is allowed.
 *
 *     socket -> [read_rate_limit, stall] -> transport -> [close_on] -> service
 *     socket <- [the wire's stage] <- transport <- [the payload's stage] <- service
 *
 * fault_layer chooses the stage that delays, splits and cuts. The other one only passes on what it
 * still holds, so the layer can change on an open connection. */
#pragma once

#include "echod/stream/connection.h"

/* For a new connection, before its opening steps. It gets a filter if its listener has faults. */
void filter_open(struct connection *);

/* False: the order changes nothing for it. The connection then needs events_settle. */
bool filter_obey(struct connection *, const struct fault_order *);

/* Whether the order would change close_on, or end the connection. */
bool filter_would_end_search(const struct connection *, const struct fault_order *);

/* For a stop or a restart: heals, and ends a stall that would outlast the drain. */
void filter_begin_drain(struct connection *);

void filter_free(struct connection *);

/* The rest need a filter. */

/* When the opening steps are done. */
void filter_begin_serving(struct connection *);

/* Returns how many of the bytes the caller is to pass on now. The filter has the rest. */
size_t filter_output(struct connection *, enum fault_layer, const char *bytes, size_t size);

/* False: the service must not get this payload. It is close_on, or may yet become that and is held
 * back, or a silence has begun. */
bool filter_passes_input(struct connection *, const char *bytes, size_t size);

/* Gives up the bytes that were held back, if any, and with them the search. Returns their size. */
size_t filter_take_held_input(struct connection *, const char **bytes);

/* The client has ended its stream. True: that has ended a silence, and the connection. */
bool filter_end_input(struct connection *);

/* How many bytes, of `most`, may be read now, and how many a service may send unasked. */
size_t filter_read_room(const struct connection *, size_t most);
size_t filter_write_room(const struct connection *, size_t most);

/* `of_opening` of these bytes went to the opening steps. */
void filter_note_read(struct connection *, size_t size, size_t of_opening);

/* When filter_run is next needed, or NEVER. That sends what is due: one small piece, which is cheap
 * work, or else a connection's share of a turn. It frees a filter that has nothing left to do. */
nanos filter_next_due(const struct connection *);
void filter_run(struct connection *, bool is_cheap);

struct filter_facts {
    size_t held[LAYER_COUNT];
    bool is_injected;
    bool is_silent;        /* The service's output is discarded. */
    bool wants_reset;      /* For a closing connection: a reset takes the place of the FIN. */
    nanos handshake_delay; /* that it has caused; NEVER while it goes on */
};

/* All zero without a filter. */
struct filter_facts filter_facts(const struct connection *);
