/* Only a first line that is exactly a known request is granted. The bytes go through the real
 * socket, in pieces. */
#include "echod/admin/control.h"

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

static void grant_status(void *context, struct caller *caller, const char *request)
{
    control_answer(caller, &(struct error){ .count = strcmp(request, "status") != 0 });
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

    if (starts_with(data, size, "status\n") || starts_with(data, size, "status\r\n"))
        assert(strcmp(answer, CONTROL_OK "\n") == 0);
    else
        assert(strcmp(answer, CONTROL_REFUSED "\n") == 0 ||
               (!*answer && !memchr(data, '\n', size)));
    return 0;
}
