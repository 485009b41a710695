/* Only a first line that is exactly a known request, or a well-formed one on faults, is granted.
 * The bytes go through the real socket, in pieces. */
#include "echod/admin/control.h"

#include "echod/admin/fault_request.h"
#include "echod/settings/fault_patch.h"
#include "fuzz.h"
#include "lib/base/socket.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

static struct event_base *base;
static struct control control;
static char path[64];

static bool has_granted_faults;

/* What is read is a whole order, and a patch sets some key and can be shown. */
static bool reads_as_faults(const char *line)
{
    struct fault_request request = { 0 };
    struct error error = { 0 };
    bool is_read = fault_request_read(&request, line, &error);
    assert(is_read == (error.count == 0));
    const struct settings *patch = request.order.patch;
    assert(!is_read || (request.target && (request.order.verb == ORDER_INJECT) == (patch != NULL)));
    if (patch) {
        struct listener_settings patched = patch->defaults;
        assert(fault_patch_apply(patch, PROTOCOL_BOTH, &patched.faults));
        fault_patch_check(patch, &patched, 1, &error);
        char *text = fault_patch_describe(&patch->top, NULL);
        assert(text && *text && !strchr(text, '\n'));
        free(text);
    }
    fault_request_clear(&request);
    return is_read;
}

static void grant_status(void *context, struct caller *caller, const char *request)
{
    has_granted_faults = reads_as_faults(request);
    control_answer(
        caller, &(struct error){ .count = !has_granted_faults && strcmp(request, "status") != 0 });
}

static void close_control(void)
{
    control_close(&control);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) // NOLINT(readability-non-const-parameter)
{
    signal(SIGPIPE, SIG_IGN);
    snprintf(path, sizeof path, "control-%d.socket", getpid());
    base = event_base_new();
    control.handle = grant_status;
    if (!control_open(&control, base, path, &(struct error){ 0 }))
        abort();
    return atexit(close_control);
}

static bool starts_with(const uint8_t *data, size_t size, const char *text)
{
    return size >= strlen(text) && memcmp(data, text, strlen(text)) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    has_granted_faults = false;
    int fd = socket_connect_unix(path, SECOND);
    assert(fd >= 0);
    size_t piece = size ? 1 + data[size - 1] : 0;
    for (size_t at = 0; at < size && send(fd, data + at, MIN(piece, size - at), 0) > 0; at += piece)
        event_base_loop(base, EVLOOP_NONBLOCK);
    shutdown(fd, SHUT_WR);

    char answer[sizeof CONTROL_REFUSED "\n"] = "";
    while (recv(fd, answer, sizeof answer - 1, MSG_DONTWAIT) < 0 && errno == EAGAIN)
        event_base_loop(base, EVLOOP_ONCE);
    close(fd);

    if (has_granted_faults || starts_with(data, size, "status\n") ||
        starts_with(data, size, "status\r\n"))
        assert(strcmp(answer, CONTROL_OK "\n") == 0);
    else
        assert(strcmp(answer, CONTROL_REFUSED "\n") == 0 ||
               (!*answer && !memchr(data, '\n', size)));
    return 0;
}
