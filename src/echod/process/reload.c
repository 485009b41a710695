#include "echod/process/reload.h"

#include "echod/admin/injection.h"
#include "echod/process/configure.h"
#include "echod/process/systemd.h"
#include "echod/settings/keys.h"
#include "lib/base/thread.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

/* The outcome waits this long for the loops to switch, so that it usually means that they have. */
#define CHANGEOVER_PATIENCE SECOND
#define CLOSE_TIMEOUT (250 * MILLISECOND)

struct reload {
    struct list_link link;
    struct daemon *daemon;
    struct caller *caller;
    nanos committed_at;

    /* Beside the daemon's keyring, the reading thread uses only these. */
    struct settings_source source;
    struct settings *running;
    struct configuration next;
    struct error error;
    struct error needs_restart;   /* In a trial, these are no errors. */
    struct keyring trial_keyring; /* It may write no file. */
    bool is_other_file;
    char trial_path[]; /* empty for a real reload */
};

static bool is_trial(const struct reload *reload)
{
    return *reload->trial_path;
}

static void read_files(struct reload *reload, struct keyring *keyring, struct error *needs_restart)
{
    struct error *error = &reload->error;
    /* A pipe is empty the second time, which would pass for a file with no settings. */
    if (settings_source_is_pipe(&reload->source)) {
        fail(error, "%s: a pipe cannot be read again; start echod with a file",
             reload->source.path);
        return;
    }
    struct settings *settings = settings_load(&reload->source, error);
    if (settings)
        settings_check_reload(reload->running, settings, needs_restart);
    if (error->count == 0)
        configure_load(&reload->next, settings, keyring, error);
    settings_release(settings);
}

static void *run_reader(void *context)
{
    struct reload *reload = context;
    struct daemon *daemon = reload->daemon;
    if (!is_trial(reload)) {
        read_files(reload, &daemon->keyring, &reload->error);
    } else if (settings_source_names(&reload->source, reload->trial_path)) {
        log_mute_thread(true);
        reload->trial_keyring.is_daemons_trial = true;
        read_files(reload, &reload->trial_keyring, &reload->needs_restart);
    } else {
        reload->is_other_file = true;
    }
    daemon->reloads.has_read = true;
    eventfd_write(daemon->news_fd, 1);
    return NULL;
}

/* The verdict of a trial is a refusal only if the settings are at fault. */
static void report_trial(const struct reload *reload)
{
    struct evbuffer *text = reload->caller->answer;
    const struct error *error = &reload->error;
    bool has_verdict = !reload->is_other_file && !error->out_of_resources;
    if (reload->is_other_file)
        evbuffer_add_printf(text, "the running daemon uses another file, " CONTROL_NOT_TRIED "\n");
    else if (!has_verdict)
        evbuffer_add_printf(text, "the daemon is busy or stopping, " CONTROL_NOT_TRIED "\n");
    else
        evbuffer_add_printf(text, "the running daemon can use them too\n%s",
                            reload->needs_restart.text);
    control_answer(reload->caller, has_verdict ? error : &(struct error){ 0 });
}

static void report(struct daemon *daemon, struct caller *caller, struct error *error)
{
    static const char failed[] = "reload failed; the old settings stay";
    struct server *server = &daemon->server;
    daemon->reloads.has_last_failed = error->count > 0;
    if (error->count == 0) {
        server->reloads_succeeded++;
        log_info("reloaded", field_number("listeners", server->listener_set->listener_count));
    } else {
        server->reloads_failed++;
        log_problems(error);
        log_error(failed, field_number("problems", error->count));
        fail(error, "%s", failed);
    }
    if (!server->is_stopping)
        systemd_notify_status(server, daemon->reloads.has_last_failed, "READY=1");
    if (caller) {
        evbuffer_add_printf(caller->answer, "reloaded\n");
        control_answer(caller, error);
    }
}

static void finish(struct reload *reload)
{
    struct daemon *daemon = reload->daemon;
    bool is_ignored = daemon->server.is_stopping && !reload->committed_at;
    configuration_clear(&reload->next);
    keyring_clear(&reload->trial_keyring);
    settings_release(reload->running);
    if (is_trial(reload)) {
        reload->error.out_of_resources |= is_ignored;
        report_trial(reload);
    } else if (is_ignored) {
        log_warning("reload ignored", field_text("cause", "stopping"));
        if (reload->caller)
            control_refuse(reload->caller, "echod is stopping, and reloads nothing");
    } else {
        report(daemon, reload->caller, &reload->error);
    }
    if (daemon->reloads.current == reload)
        daemon->reloads.current = NULL;
    free(reload);
}

static bool begin(struct reload *reload)
{
    struct daemon *daemon = reload->daemon;
    if (!is_trial(reload))
        systemd_notify("RELOADING=1");
    reload->running = settings_retain(daemon->server.listener_set->settings);
    reload->source = daemon->source;
    /* A file that has gone is an accident, not a wish for the defaults. */
    if (reload->running->path)
        reload->source.may_be_missing = false;
    return thread_start(&daemon->reloads.reader, "echod-reload", NULL, run_reader, reload,
                        &reload->error);
}

/* While the daemon stops, this ends all that wait. */
static void begin_next(struct daemon *daemon)
{
    struct reload_queue *queue = &daemon->reloads;
    LIST_FOR_EACH (next, reload, &queue->waiting) {
        if (queue->current && !daemon->server.is_stopping)
            return;
        list_remove(&queue->waiting, &next->link);
        queue->waiting_count--;
        queue->is_hup_waiting &= next->caller != NULL;
        if (!daemon->server.is_stopping && begin(next))
            queue->current = next;
        else
            finish(next);
    }
}

static void apply(struct reload *reload)
{
    struct daemon *daemon = reload->daemon;
    log_mute_thread(is_trial(reload));
    bool is_valid = reload->error.count == 0 && !reload->is_other_file &&
                    !daemon->server.is_stopping &&
                    configure_claim(daemon, &reload->next, &reload->error) &&
                    configure_has_descriptors(daemon, &reload->next, &reload->error);
    log_mute_thread(false);
    if (is_valid && !is_trial(reload) && configure_bind(daemon, &reload->next, &reload->error) &&
        injection_heal_all(&daemon->server, &daemon->changeovers, &reload->error)) {
        configure_commit(daemon, &reload->next);
        reload->committed_at = clock_now();
    }
}

void reload_advance(struct daemon *daemon)
{
    struct reload *reload = daemon->reloads.current;
    if (atomic_exchange(&daemon->reloads.has_read, false)) {
        pthread_join(daemon->reloads.reader, NULL);
        apply(reload);
        if (!reload->committed_at)
            finish(reload);
    } else if (reload && reload->committed_at &&
               (daemon->changeovers == 0 || daemon->server.is_stopping ||
                clock_now() > reload->committed_at + CHANGEOVER_PATIENCE)) {
        if (daemon->changeovers > 0 && !daemon->server.is_stopping)
            log_warning("a thread has yet to take the new settings");
        finish(reload);
    }
    begin_next(daemon);
}

void reload_request(void *context, struct caller *caller, const char *trial_path)
{
    struct daemon *daemon = context;
    struct reload_queue *queue = &daemon->reloads;
    /* One reload that has not begun serves any number of signals. */
    if (!caller && queue->is_hup_waiting)
        return;
    size_t path_size = trial_path ? strlen(trial_path) : 0;
    struct reload *reload = calloc(1, sizeof *reload + path_size + 1);
    if (!reload) {
        struct error error = { 0 };
        fail_memory(&error);
        if (trial_path)
            caller_hang_up(caller);
        else
            report(daemon, caller, &error);
        return;
    }
    reload->daemon = daemon;
    reload->caller = caller;
    if (trial_path)
        memcpy(reload->trial_path, trial_path, path_size + 1);
    if (caller && queue->waiting_count >= CONTROL_WAITING_MAX) {
        reload->error.out_of_resources = true;
        fail(&reload->error, "%d such requests are waiting already; try again later",
             CONTROL_WAITING_MAX);
        finish(reload);
        return;
    }
    queue->is_hup_waiting |= !caller;
    list_append(&queue->waiting, &reload->link);
    queue->waiting_count++;
    begin_next(daemon);
}

bool reload_close(struct daemon *daemon)
{
    nanos deadline = clock_now() + CLOSE_TIMEOUT;
    for (reload_advance(daemon); daemon->reloads.current && clock_now() < deadline;) {
        clock_sleep(MILLISECOND);
        reload_advance(daemon);
    }
    return !daemon->reloads.current;
}
