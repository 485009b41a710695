#include "echod/process/signals.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

static void exit_cleanly(int number)
{
    _Exit(EXIT_SUCCESS);
}

static void exit_failing(int number)
{
    _Exit(EXIT_FAILURE);
}

static sigset_t block(int first, int second)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, first);
    sigaddset(&set, second);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return set;
}

void signals_hold(void)
{
    const struct sigaction stop = { .sa_handler = exit_cleanly };
    sigaction(SIGTERM, &stop, NULL);
    sigaction(SIGINT, &stop, NULL);
    /* splice has no MSG_NOSIGNAL. */
    sigaction(SIGPIPE, &(struct sigaction){ .sa_handler = SIG_IGN }, NULL);
    block(SIGHUP, SIGUSR2);
}

int signals_open(void)
{
    sigset_t set = block(SIGTERM, SIGINT);
    sigaddset(&set, SIGHUP);
    sigaddset(&set, SIGUSR2);
    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

int signals_read(int fd)
{
    struct signalfd_siginfo info;
    return read(fd, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}

void signals_set_backstop(nanos span, bool is_success)
{
    sigaction(SIGALRM,
              &(struct sigaction){ .sa_handler = is_success ? exit_cleanly : exit_failing }, NULL);
    alarm((unsigned)(span / SECOND + 1));
}

const char *signals_name(int number)
{
    static const char *const names[] = {
        [0] = "none", [SIGHUP] = "HUP", [SIGINT] = "INT", [SIGTERM] = "TERM", [SIGUSR2] = "USR2",
    };
    return names[number];
}
