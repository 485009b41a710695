#include "echod/handover/store.h"

#ifdef HAVE_SYSTEMD

#include "lib/base/clock.h"

#include <errno.h>
#include <stdio.h>
#include <systemd/sd-daemon.h>

#define STORE_TIMEOUT (5 * SECOND)

enum { MESSAGE_SIZE = 256 };

int store_passed_descriptors(char ***names)
{
    *names = NULL;
    int count = sd_listen_fds_with_names(false, names);
    if (count >= 0)
        return count;
    errno = -count;
    return -1;
}

bool store_add(int fd, const char *name)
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

void store_remove(const char *name)
{
    sd_notifyf(false, "FDSTOREREMOVE=1\nFDNAME=%s", name);
}

#else

#include <stddef.h>

int store_passed_descriptors(char ***names)
{
    *names = NULL;
    return 0;
}

bool store_add(int fd, const char *name)
{
    return false;
}

void store_remove(const char *name)
{
}

#endif
