#include "lib/base/thread.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>

/* Enough for OpenSSL. The default of 8 MiB adds up over a thousand workers. */
enum { STACK_SIZE = 1024 * 1024 };

bool thread_start(pthread_t *thread, const char *name, const char *count_key, void *(*run)(void *),
                  void *argument, struct error *error)
{
    /* A new thread inherits the mask. SIGSEGV and SIGBUS stay unblocked, for debuggers. */
    sigset_t blocked;
    sigset_t before;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &blocked, &before);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int result = pthread_create(thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (result != 0) {
        char remedy[ERROR_LINE_SIZE];
        snprintf(remedy, sizeof remedy,
                 "%s%s%sraise the limits on threads and memory (ulimit -u, TasksMax=, a "
                 "container's pids limit)",
                 count_key ? "lower " : "", count_key ? count_key : "", count_key ? ", or " : "");
        errno = result;
        return fail_with_remedy(error, remedy, "cannot start the thread %s", name);
    }
    pthread_setname_np(*thread, name);
    return true;
}
