#include "lib/tls/key_log.h"

#include "lib/base/log.h"
#include "lib/tls/issuing/keyring.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <openssl/ssl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

/* systemd creates this directory at the first start, so --check must not insist on it. */
#define STATE_DIRECTORY "/var/lib/echod"

static int open_log(const char *path)
{
    return open(path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0600);
}

static bool stat_folder(const char *path, struct stat *status)
{
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    return stat(dirname(copy), status) == 0;
}

/* Why another user could read what is written to the file, or NULL. The folder's owner is no such
 * user, since that is who looks for the file after sudo. */
static const char *find_exposure(int fd, const char *path)
{
    struct stat file;
    struct stat folder;
    if (fstat(fd, &file) < 0)
        return strerror(errno);
    if (S_ISCHR(file.st_mode))
        return NULL;
    if (file.st_mode & (S_IRGRP | S_IROTH))
        return "others can read it; chmod 600 the file, or delete it";
    bool is_own = file.st_uid == geteuid() || file.st_uid == 0 ||
                  (stat_folder(path, &folder) && file.st_uid == folder.st_uid);
    return is_own ? NULL : "it belongs to another user; delete the file";
}

/* The file is opened for each line, so that it can be deleted between two captures. Anyone who may
 * write to its folder may then have made it anew. */
static void append(const SSL *session, const char *line)
{
    static struct log_limit failures;
    const char *path = SSL_CTX_get_app_data(SSL_get_SSL_CTX(session));
    const struct iovec parts[] = { { (char *)line, strlen(line) }, { (char *)"\n", 1 } };
    int fd = open_log(path);
    const char *problem = fd < 0 ? strerror(errno) : find_exposure(fd, path);
    if (!problem && writev(fd, parts, COUNT_OF(parts)) < 0)
        problem = strerror(errno);
    if (problem)
        log_limited(&failures, "cannot write to ssl_key_log", field_text("file", path),
                    field_text("cause", problem));
    if (fd >= 0)
        close(fd);
}

/* This and could_create return false with errno. */
static bool create(const char *path)
{
    int fd = open_log(path);
    if (fd < 0)
        return false;
    struct stat status;
    bool is_private = fstat(fd, &status) == 0 && (!S_ISREG(status.st_mode) ||
                                                  !(status.st_mode & 077) || fchmod(fd, 0600) == 0);
    close(fd);
    return is_private;
}

static bool could_create(const char *path, const struct tls_options *options)
{
    struct stat status;
    if (stat(path, &status) == 0) {
        errno = EISDIR;
        return !S_ISDIR(status.st_mode) && access(path, W_OK) == 0;
    }
    if (errno != ENOENT)
        return false;
    char copy[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", path);
    const char *directory = dirname(copy);
    return text_equal(directory, STATE_DIRECTORY) ||
           text_equal(directory, options->ssl_authority) || access(directory, W_OK) == 0;
}

bool key_log_use(struct tls_builder *builder)
{
    const char *path = builder->options->ssl_key_log;
    if (!path)
        return true;
    builder->culprit = "ssl_key_log";
    if (!(builder->keyring->may_write_files ? create(path) : could_create(path, builder->options)))
        return fail_with_remedy(builder->error,
                                "name a file that echod may write, such as " STATE_DIRECTORY
                                "/keys.log for the service",
                                "cannot write ssl_key_log %s", path);
    if (!SSL_CTX_set_app_data(builder->context, (void *)path))
        return fail_memory(builder->error);
    SSL_CTX_set_keylog_callback(builder->context, append);
    if (!builder->is_quiet)
        log_warning("ssl_key_log is on, so whoever reads it can decrypt the traffic",
                    field_text("file", path));
    return true;
}
