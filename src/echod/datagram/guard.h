/* Decides which datagrams may be answered, so that echod joins no loop and feeds no flood. */
#pragma once

#include "echod/datagram/context.h"

enum drop_reason guard_judge(struct datagram_context *, const struct listener_entry *,
                             const struct datagram *, const struct address *client);
