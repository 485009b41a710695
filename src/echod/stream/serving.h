/* The serving state: payload goes to the service, and its output to the transport. */
#pragma once

#include "echod/stream/connection.h"

void serving_begin(struct connection *);
void serving_push(struct connection *, const char *payload, size_t size);

/* The client has ended its stream. */
void serving_end_input(struct connection *);

/* Gives the service the bytes that might have become close_on. False: none were held back. */
bool serving_release_held_input(struct connection *);

/* For a service that sends without being asked: whether it should now, and one call to it. */
bool serving_wants_to_produce(const struct connection *);
void serving_produce(struct connection *);
