/* What the main thread holds. For this folder only. */
#pragma once

#include "daemon/control.h"
#include "daemon/handover.h"
#include "daemon/http.h"
#include "listener/listener_set.h"
#include "listener/server.h"
#include "settings/load.h"

struct daemon {
    struct settings_source source;
    struct self_signed self_signed;
    struct listener_set *listener_set;
    struct server server;
    struct group *bosses;
    struct inheritance inheritance;
    struct control *control;
    struct http *http;
    nanos started_at;
    uint64_t reloads_succeeded;
    uint64_t reloads_failed;
    bool last_reload_failed;
    uint64_t work_at_last_trim; /* connections and reloads */

    struct event_base *base;
    int ended_fd;
    struct event *signal_event;
    struct event *ended_event;
    struct event *alarm;
    struct event *heartbeat;
    struct event *trim_timer;

    int stop_signal;
    bool is_stopping;
    bool is_hurried; /* a second signal came */
};
