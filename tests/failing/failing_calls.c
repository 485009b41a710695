/* Linked into a second echod with --wrap, so that a test can make one of echod's own calls fail.
 * The variable ECHOD_FAILING names a file that holds a struct fuse, which the test maps too. */
#include <errno.h>
#include <event2/buffer.h>
#include <event2/event.h>
#include <fcntl.h>
#include <liburing.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <search.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The linker chooses these names. */
// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-macro-parentheses)

static struct fuse {
    atomic_int function; /* counted from the first WRAP */
    atomic_int turn;     /* which of its calls fails; 0: none */
    atomic_int calls[64];
    atomic_int largest_splice_out;
} * fuse;

void *__real_mmap(void *, size_t, int, int, int, off_t);

__attribute__((constructor)) static void map_fuse(void)
{
    const char *path = getenv("ECHOD_FAILING");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    fuse = __real_mmap(NULL, sizeof *fuse, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (fuse == MAP_FAILED)
        abort();
    close(file);
}

/* A coverage build writes its counts at exit, with calls that must not fail. */
__attribute__((destructor)) static void drop_fuse(void)
{
    fuse = NULL;
}

static bool blows(int function, int cause)
{
    /* A sanitizer that is linked statically makes wrapped calls before any constructor runs. */
    if (!fuse || ++fuse->calls[function] != fuse->turn || function != fuse->function)
        return false;
    errno = cause;
    return true;
}

/* local.mk and the test read the names from the lines that start with this macro. */
#define WRAP(name, type, failure, cause, parameters, arguments)                                    \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters                                                                  \
    {                                                                                              \
        return blows(__COUNTER__, cause) ? failure : __real_##name arguments;                      \
    }

/* This one never fails. It notes the most that echod has asked to move out of a pipe at once. */
#define WATCH(name, type, parameters)                                                              \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters

WATCH(splice, ssize_t, (int from, loff_t *a, int to, loff_t *b, size_t size, unsigned flags))
{
    if (fuse && fcntl(from, F_GETPIPE_SZ) > 0 && (int)size > fuse->largest_splice_out)
        fuse->largest_splice_out = (int)size;
    return __real_splice(from, a, to, b, size, flags);
}

static void *openssl_null(void)
{
    if (errno == ENOMEM)
        ERR_raise(ERR_LIB_SSL, ERR_R_MALLOC_FAILURE);
    else
        ERR_raise(ERR_LIB_SYS, errno);
    return NULL;
}

typedef struct event_base *base_ref;

/* clang-format off */
WRAP(malloc, void *, NULL, ENOMEM, (size_t a), (a))
WRAP(calloc, void *, NULL, ENOMEM, (size_t a, size_t b), (a, b))
WRAP(realloc, void *, NULL, ENOMEM, (void *a, size_t b), (a, b))
WRAP(reallocarray, void *, NULL, ENOMEM, (void *a, size_t b, size_t c), (a, b, c))
WRAP(aligned_alloc, void *, NULL, ENOMEM, (size_t a, size_t b), (a, b))
WRAP(strdup, char *, NULL, ENOMEM, (const char *a), (a))
WRAP(tsearch, void *, NULL, ENOMEM, (const void *a, void **b, comparison_fn_t c), (a, b, c))
WRAP(fmemopen, FILE *, NULL, ENOMEM, (void *a, size_t b, const char *c), (a, b, c))
WRAP(fdopen, FILE *, NULL, ENOMEM, (int a, const char *b), (a, b))
WRAP(mmap, void *, MAP_FAILED, ENOMEM, (void *a, size_t b, int c, int d, int e, off_t f),
     (a, b, c, d, e, f))

WRAP(fopen, FILE *, NULL, EMFILE, (const char *a, const char *b), (a, b))
WRAP(socket, int, -1, EMFILE, (int a, int b, int c), (a, b, c))
WRAP(socketpair, int, -1, EMFILE, (int a, int b, int c, int *d), (a, b, c, d))
WRAP(accept4, int, -1, EMFILE, (int a, struct sockaddr *b, socklen_t *c, int d), (a, b, c, d))
WRAP(pipe2, int, -1, EMFILE, (int *a, int b), (a, b))
WRAP(eventfd, int, -1, EMFILE, (unsigned a, int b), (a, b))
WRAP(signalfd, int, -1, EMFILE, (int a, const sigset_t *b, int c), (a, b, c))
WRAP(timerfd_create, int, -1, EMFILE, (int a, int b), (a, b))
WRAP(memfd_create, int, -1, EMFILE, (const char *a, unsigned b), (a, b))
WRAP(io_uring_queue_init, int, -EMFILE, EMFILE, (unsigned a, struct io_uring *b, unsigned c),
     (a, b, c))
WRAP(io_uring_submit, int, -EAGAIN, EAGAIN, (struct io_uring *a), (a))
WRAP(pthread_create, int, EAGAIN, EAGAIN,
     (pthread_t *a, const pthread_attr_t *b, void *(*c)(void *), void *d), (a, b, c, d))

WRAP(event_base_new, base_ref, NULL, EMFILE, (void), ())
WRAP(event_base_new_with_config, base_ref, NULL, EMFILE, (const struct event_config *a), (a))
WRAP(event_new, struct event *, NULL, ENOMEM,
     (base_ref a, int b, short c, event_callback_fn d, void *e), (a, b, c, d, e))
WRAP(event_add, int, -1, ENOMEM, (struct event *a, const struct timeval *b), (a, b))
WRAP(evbuffer_new, struct evbuffer *, NULL, ENOMEM, (void), ())

WRAP(SSL_CTX_new, SSL_CTX *, openssl_null(), ENOMEM, (const SSL_METHOD *a), (a))
WRAP(SSL_new, SSL *, openssl_null(), ENOMEM, (SSL_CTX *a), (a))
WRAP(BIO_meth_new, BIO_METHOD *, openssl_null(), ENOMEM, (int a, const char *b), (a, b))
WRAP(BIO_new, BIO *, openssl_null(), ENOMEM, (const BIO_METHOD *a), (a))
WRAP(BIO_new_fp, BIO *, openssl_null(), ENOMEM, (FILE *a, int b), (a, b))
WRAP(BIO_new_fd, BIO *, openssl_null(), ENOMEM, (int a, int b), (a, b))
WRAP(BN_new, BIGNUM *, openssl_null(), ENOMEM, (void), ())
WRAP(X509_new, X509 *, openssl_null(), ENOMEM, (void), ())
/* clang-format on */

// NOLINTEND(bugprone-reserved-identifier, bugprone-macro-parentheses)
