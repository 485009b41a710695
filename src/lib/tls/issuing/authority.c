#include "lib/tls/issuing/authority.h"

#include "lib/base/log.h"
#include "lib/tls/files/bundle.h"
#include "lib/tls/files/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <openssl/err.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define SETTING "ssl_authority"
#define REMEDY                                                                                     \
    "restore it, or delete ca.pem, ca.der and ca.key and give the devices the new authority"

/* All three are written as drafts, and then renamed in this order. So the authority counts as made
 * once ca.key is there, and as whole once ca.pem is. */
static const struct {
    enum identity_part part;
    const char *name;
} files[] = { { PART_KEY, "ca.key" }, { PART_DER, "ca.der" }, { PART_PEM, "ca.pem" } };
enum { KEY_FILE, DER_FILE, PEM_FILE, PATH_SIZE = PATH_MAX + sizeof "/ca.key.new" };

static const char *path_of(char path[static PATH_SIZE], const char *directory, size_t file,
                           const char *suffix)
{
    snprintf(path, PATH_SIZE, "%s/%s%s", directory, files[file].name, suffix);
    return path;
}

#define FINAL(directory, file) path_of((char[PATH_SIZE]){ 0 }, directory, file, "")
#define DRAFT(directory, file) path_of((char[PATH_SIZE]){ 0 }, directory, file, ".new")

/* A path that lstat cannot reach counts as existing, so that reading it reports the cause. */
static bool exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 || errno != ENOENT;
}

enum state { ABSENT, HALF_RENAMED, PRESENT };

static enum state inspect(const char *directory)
{
    if (exists(FINAL(directory, PEM_FILE)))
        return PRESENT;
    if (exists(FINAL(directory, KEY_FILE)))
        return exists(DRAFT(directory, PEM_FILE)) ? HALF_RENAMED : PRESENT;
    return exists(FINAL(directory, DER_FILE)) ? PRESENT : ABSENT;
}

bool authority_make(struct identity *made, const char *role, enum key_kind kind,
                    const struct identity *issuer, struct error *error)
{
    uint32_t mark;
    if (getentropy(&mark, sizeof mark) < 0)
        return fail_errno(error, "cannot get random bytes");
    char name[COMMON_NAME_MAX + 1];
    snprintf(name, sizeof name, "echod %s %08x", role, mark);
    const struct certificate_plan plan = {
        .key_kind = kind, .common_name = name, .validity = LONG_VALIDITY, .issuer = issuer
    };
    return identity_make(made, &plan, error);
}

static bool fail_as_damaged(const char *path, const char *problem, struct error *error)
{
    ERR_clear_error();
    return fail(error, SETTING " %s %s; " REMEDY, path, problem);
}

static bool read_file(struct bundle *bundle, const char *path, enum bundle_item item,
                      struct error *error)
{
    if (!exists(path))
        return fail_as_damaged(path, "is missing", error);
    if (!bundle_read(bundle, SETTING, path, item, error))
        return false;
    return (item == ITEM_KEY ? bundle->key != NULL : bundle->certificates != NULL) ||
           fail_as_damaged(path, "is damaged", error);
}

static bool check_agreement(const struct identity *authority, const X509 *copy,
                            const char *directory, struct error *error)
{
    X509 *certificate = authority->certificate;
    if (X509_check_ca(certificate) != 1 || X509_self_signed(certificate, 1) != 1 ||
        !X509_get0_subject_key_id(certificate))
        return fail_as_damaged(FINAL(directory, PEM_FILE), "is damaged, or is no root authority",
                               error);
    if (!X509_check_private_key(certificate, authority->key))
        return fail_as_damaged(FINAL(directory, KEY_FILE), "is not the key of ca.pem", error);
    return X509_cmp(certificate, copy) == 0 ||
           fail_as_damaged(FINAL(directory, DER_FILE), "differs from ca.pem", error);
}

static bool read_files(struct identity *authority, const char *directory, struct error *error)
{
    struct bundle pair = { 0 };
    struct bundle copy = { 0 };
    tls_file_warn_if_public(SETTING, FINAL(directory, KEY_FILE));
    bool is_read = read_file(&pair, FINAL(directory, PEM_FILE), ITEM_CERTIFICATE, error) &&
                   read_file(&pair, FINAL(directory, KEY_FILE), ITEM_KEY, error) &&
                   read_file(&copy, FINAL(directory, DER_FILE), ITEM_CERTIFICATE, error);
    *authority = (struct identity){ pair.key, sk_X509_shift(pair.certificates) };
    pair.key = NULL;
    is_read = is_read &&
              check_agreement(authority, sk_X509_value(copy.certificates, 0), directory, error);
    bundle_clear(&pair);
    bundle_clear(&copy);
    return is_read;
}

static bool fail_to_write(const char *path, struct error *error)
{
    return fail_with_remedy(error,
                            "name a directory that echod may write, such as /var/lib/echod for "
                            "the service",
                            "cannot make " SETTING " %s", path);
}

/* Root's files in the service's directory would lock the service out. */
static bool give_to_owner_of(const char *directory, const char *path)
{
    struct stat status;
    return geteuid() == 0 && stat(directory, &status) == 0 &&
           lchown(path, status.st_uid, status.st_gid) == 0;
}

static bool write_drafts(const char *directory, enum key_kind kind, struct error *error)
{
    struct identity made = { 0 };
    bool is_written = authority_make(&made, "test authority", kind, NULL, error);
    for (size_t i = 0; is_written && i < COUNT_OF(files); i++) {
        const char *draft = DRAFT(directory, i);
        unlink(draft);
        is_written = identity_write(&made, files[i].part, draft) ||
                     fail_to_write(FINAL(directory, i), error);
        give_to_owner_of(directory, draft);
    }
    identity_clear(&made);
    for (size_t i = 0; !is_written && i < COUNT_OF(files); i++)
        unlink(DRAFT(directory, i));
    return is_written;
}

static bool rename_drafts(const char *directory, int fd, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const char *final = FINAL(directory, i);
        /* Each name reaches the disk before the next, also across a loss of power. */
        if (!exists(final) && (fsync(fd) < 0 || rename(DRAFT(directory, i), final) < 0))
            return fail_to_write(final, error);
    }
    fsync(fd);
    log_info("test authority made", field_text("file", FINAL(directory, PEM_FILE)));
    return true;
}

/* Closing the result unlocks. Negative, with errno. */
static int lock(const char *directory, int operation)
{
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || flock(fd, operation) == 0)
        return fd;
    close(fd);
    return -1;
}

bool authority_read(struct identity *authority, const char *directory, struct error *error)
{
    int fd = lock(directory, LOCK_SH);
    if (fd < 0)
        return errno == ENOENT || fail_to_read(error, "cannot read " SETTING " %s", directory);
    bool is_good = inspect(directory) != PRESENT || read_files(authority, directory, error);
    close(fd);
    return is_good;
}

/* False, with errno. */
static bool make_directories(const char *directory)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s/", directory);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, 0755) < 0 && errno != EEXIST)
            return false;
        *slash = '/';
    }
    return true;
}

bool authority_could_create(const char *directory, struct error *error)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s", directory);
    char *nearest = path;
    while (!exists(nearest) && strlen(nearest) > 1)
        nearest = dirname(nearest);
    return access(nearest, W_OK | X_OK) == 0 || fail_to_write(directory, error);
}

bool authority_read_or_create(struct identity *authority, const char *directory, enum key_kind kind,
                              struct error *error)
{
    int fd = exists(directory) || make_directories(directory) ? lock(directory, LOCK_EX) : -1;
    if (fd < 0)
        return fail_to_write(directory, error);
    enum state state = inspect(directory);
    bool is_good = (state != ABSENT || write_drafts(directory, kind, error)) &&
                   (state == PRESENT || rename_drafts(directory, fd, error)) &&
                   read_files(authority, directory, error);
    close(fd);
    return is_good;
}

bool authority_check_kind(const struct identity *authority, enum key_kind kind,
                          const char *directory, struct error *error)
{
    enum key_kind found = key_kind_of(authority->key);
    return found == kind ||
           fail(error,
                "ssl_authority_key is \"%s\", but the authority in %s has an \"%s\" key; name "
                "another directory in " SETTING ", or remove ssl_authority_key",
                key_kind_names[kind], directory, key_kind_names[found]);
}

int authority_lock(const char *directory)
{
    return lock(directory, LOCK_EX);
}

bool authority_store(const char *directory, int fd, const char *name,
                     const struct identity *identity, enum identity_part part)
{
    char final[PATH_MAX + NAME_MAX];
    char draft[sizeof final + sizeof ".new"];
    snprintf(final, sizeof final, "%s/%s", directory, name);
    snprintf(draft, sizeof draft, "%s.new", final);
    unlink(draft);
    if (!identity_write(identity, part, draft))
        return false;
    give_to_owner_of(directory, draft);
    return rename(draft, final) == 0 && fsync(fd) == 0;
}
