#include "echod/process/systemd.h"

#ifdef HAVE_SYSTEMD

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

enum { MESSAGE_SIZE = 1024 };

bool systemd_is_listening(void)
{
    return getenv("NOTIFY_SOCKET");
}

void systemd_notify(const char *format, ...)
{
    char message[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    sd_notify(false, message);
}

nanos systemd_watchdog_timeout(void)
{
    uint64_t microseconds;
    return sd_watchdog_enabled(false, &microseconds) > 0 ? (nanos)microseconds * MICROSECOND : 0;
}

#else

bool systemd_is_listening(void)
{
    return false;
}

void systemd_notify(const char *format, ...)
{
}

nanos systemd_watchdog_timeout(void)
{
    return 0;
}

#endif

void systemd_notify_status(const struct server *server, bool has_reload_failed, const char *news)
{
    const struct listener_set *set = server->listener_set;
    char others[64] = "";
    if (set->entry_count > 1)
        snprintf(others, sizeof others, " and %zu more", set->entry_count - 1);
    long open = server->admission.open;
    systemd_notify("%s\nSTATUS=%s %s%s, %ld connection%s open%s", news,
                   server->is_stopping ? "Stopping on" : "Listening on",
                   ADDRESS_TEXT(&set->entries[0].socket->address), others, open,
                   open == 1 ? "" : "s", has_reload_failed ? "; the last reload failed" : "");
}
