/* The log's lines about one connection. Each names the listener, the client and the id. */
#pragma once

#include "base/log.h"
#include "listener/server.h"

/* Logs the record with the listener and the client before its fields, and the id after them. */
void log_connection(const struct accepted_socket *, struct log_record);

void log_opened(const struct accepted_socket *);

/* Warns, with errno, that the connection is dropped for lack of memory. */
void log_shortage(const struct accepted_socket *, struct log_limit *);
