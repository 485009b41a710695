#include "echod/admin/requests.h"

#include "echod/admin/clients.h"
#include "echod/admin/status.h"
#include "echod/process/reload.h"

static void answer_reload(struct daemon *daemon, struct caller *caller, bool as_json)
{
    reload_request(daemon, caller);
}

static const struct {
    const char *line;
    void (*answer)(struct daemon *, struct caller *, bool as_json);
    bool as_json;
} requests[] = {
    { "reload", answer_reload, false },       { "status", status_answer, false },
    { "status json", status_answer, true },   { "clients", clients_answer, false },
    { "clients json", clients_answer, true },
};

void requests_handle(void *daemon, struct caller *caller, const char *request)
{
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        if (text_equal(request, requests[i].line)) {
            requests[i].answer(daemon, caller, requests[i].as_json);
            return;
        }
    }
    struct error error = { 0 };
    fail(&error, "unknown request; use reload, status or clients");
    control_answer(caller, &error);
}
