/* Opens a link by a table of steps, each of which is timed: connect, egress proxy, PROXY header,
 * handshake and greeting. Nothing here waits. */
#pragma once

#include "echoprobe/net/link.h"

enum link_need { LINK_FAILED, LINK_NEEDS_READ, LINK_NEEDS_WRITE, LINK_READY };

/* Call opening_continue when the need is met; the descriptor may change meanwhile. link_close is
 * needed either way. */
enum link_need opening_begin(struct link *, struct problem *);
enum link_need opening_continue(struct link *, struct problem *);

/* When to call opening_on_timer if the need is still unmet. That sends a lost datagram again, goes
 * on with the next address, or fails for --timeout. */
nanos opening_wake_at(const struct link *);
enum link_need opening_on_timer(struct link *, struct problem *);

/* For an open link over plain UDP: asks WHO? once more, as if it were opening. */
enum link_need opening_ask_again(struct link *, struct problem *);

bool opening_has_step(const struct link *, enum link_step);
