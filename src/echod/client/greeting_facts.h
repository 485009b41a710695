/* The greeting's fields that a connection and a datagram have in common. */
#pragma once

#include "echod/listener/listener.h"
#include "lib/proto/greeting.h"

struct greeting_facts {
    const struct listener *listener;
    unsigned worker;
    struct address client;
    struct address peer;
    struct address server;
    struct address destination;
    const SSL *session; /* NULL: plain */
};

/* A greeting_source whose context is these facts. Any other field is empty. */
size_t greeting_facts_get(void *facts, enum greeting_field, unsigned type,
                          char value[static GREETING_VALUE_SIZE]);
