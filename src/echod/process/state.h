/* What the main thread holds. For this folder only. */
#pragma once

#include "echod/admin/admin.h"
#include "echod/handover/take.h"
#include "echod/settings/load.h"
#include "lib/tls/issuing/keyring.h"

#include <pthread.h>

/* Reloads run one after another. */
struct reload_queue {
    struct list waiting;
    unsigned waiting_count;
    bool is_hup_waiting; /* A reload for a SIGHUP is among them. */
    struct reload *current;
    pthread_t reader;
    atomic_bool has_read;
    bool has_last_failed;
};

struct daemon {
    struct settings_source source;
    struct keyring keyring;
    struct server server;
    struct inheritance inheritance;
    struct admin admin;
    struct reload_queue reloads;
    unsigned changeovers; /* that some loop has yet to make: to a listener set, or to health */
    uint64_t work_at_last_trim; /* connections and reloads */

    struct event_base *base;
    int news_fd; /* an eventfd, by which the other threads wake this one */
    struct event *signal_event;
    struct event *news_event;
    struct event *alarm;
    struct event *heartbeat;
    struct event *tick;

    int stop_signal;
    bool has_failed; /* A loop ended on an error. It is set at the end of the stop. */
    bool is_hurried; /* A second signal to stop came, so nothing more is waited for. */
};
