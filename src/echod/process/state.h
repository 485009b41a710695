/* What the main thread holds. For this folder only. */
#pragma once

#include "echod/admin/control.h"
#include "echod/admin/http.h"
#include "echod/client/server.h"
#include "echod/handover/take.h"
#include "echod/listener/listener_set.h"
#include "echod/process/task.h"
#include "echod/settings/load.h"
#include "lib/tls/issuing/keyring.h"

struct daemon {
    struct settings_source source;
    struct keyring keyring;
    struct listener_set *listener_set;
    struct server server;
    struct group *bosses; /* NULL once a hand-over has freed them */
    struct inheritance inheritance;
    struct control *control;
    struct http http;
    struct task_queue reloads;
    struct task_queue listings;
    bool is_hup_waiting; /* A reload for a SIGHUP is queued, and has not begun. */
    nanos started_at;
    uint64_t reloads_succeeded;
    uint64_t reloads_failed;
    bool last_reload_failed;
    uint64_t work_at_last_trim; /* connections and reloads */

    struct event_base *base;
    int ended_fd; /* an eventfd, by which loops and tasks say that they have ended */
    struct event *signal_event;
    struct event *ended_event;
    struct event *alarm;
    struct event *heartbeat;
    struct event *trim_timer;

    int stop_signal;
    bool is_stopping;
    bool has_failed; /* A loop ended on an error. It is set at the end of the stop. */
    bool is_hurried; /* A second signal to stop came, so nothing more is waited for. */
};
