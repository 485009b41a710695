#include "echod/process/systemd.h"

#ifdef HAVE_SYSTEMD

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <systemd/sd-daemon.h>

#define STORE_TIMEOUT (5 * SECOND)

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

int systemd_passed_descriptors(char ***names)
{
    *names = NULL;
    int count = sd_listen_fds_with_names(false, names);
    if (count >= 0)
        return count;
    errno = -count;
    return -1;
}

bool systemd_store(int fd, const char *name)
{
    /* Without FDPOLL=0, systemd drops a socket whose other end has closed. */
    char message[MESSAGE_SIZE];
    snprintf(message, sizeof message, "FDSTORE=1\nFDPOLL=0\nFDNAME=%s", name);
    int result = sd_pid_notify_with_fds(0, false, message, &fd, 1);
    if (result <= 0) {
        errno = result < 0 ? -result : ENOTCONN;
        return false;
    }
    /* systemd ignores a message whose sender has gone. If the wait fails, it may still be read. */
    sd_notify_barrier(false, STORE_TIMEOUT / MICROSECOND);
    return true;
}

#else

#include <stddef.h>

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

int systemd_passed_descriptors(char ***names)
{
    *names = NULL;
    return 0;
}

bool systemd_store(int fd, const char *name)
{
    return false;
}

#endif
