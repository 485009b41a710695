#include "lib/tls/issuing/server_files.h"

#include "lib/tls/files/bundle.h"
#include "lib/tls/files/file.h"
#include "lib/tls/issuing/authority.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <openssl/err.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAME_SIZE = 64, PATH_SIZE = PATH_MAX + NAME_SIZE };

void server_files_open(struct server_files *files)
{
    files->lock = files->may_write ? authority_lock(files->directory) : -1;
    files->write_failure = files->may_write && files->lock < 0 ? errno : 0;
}

void server_files_close(struct server_files *files)
{
    if (files->lock >= 0)
        close(files->lock);
}

static void keep(struct server_files *files, const char *name, const struct identity *identity,
                 enum identity_part part)
{
    if (files->lock >= 0 && !files->write_failure &&
        !authority_store(files->directory, files->lock, name, identity, part))
        files->write_failure = errno;
}

static const char *name_key(char name[static NAME_SIZE], enum key_kind kind)
{
    snprintf(name, NAME_SIZE, "server-%s.key", key_kind_names[kind]);
    return name;
}

/* Listeners with different ssl_names each keep their own. The hash is 64-bit FNV-1a. */
static const char *name_certificate(char name[static NAME_SIZE], const EVP_PKEY *key,
                                    const struct text_list *names)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < names->count; i++)
        for (size_t at = 0; at <= strlen(names->items[i]); at++)
            hash = (hash ^ (unsigned char)names->items[i][at]) * 0x100000001b3;
    const char *kind = key_kind_names[key_kind_of(key)];
    if (names->count > 0)
        snprintf(name, NAME_SIZE, "server-%s-%016" PRIx64 ".pem", kind, hash);
    else
        snprintf(name, NAME_SIZE, "server-%s.pem", kind);
    return name;
}

bool server_files_read_key(const struct server_files *files, enum key_kind kind, EVP_PKEY **key,
                           struct error *error)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s/%s", files->directory, name_key((char[NAME_SIZE]){ 0 }, kind));
    if (lstat(path, &(struct stat){ 0 }) < 0 && errno == ENOENT)
        return true;
    struct bundle bundle = { 0 };
    tls_file_warn_if_public("ssl_authority", path);
    bool is_read = bundle_read(&bundle, "ssl_authority", path, ITEM_KEY, error) && bundle.key &&
                   key_kind_of(bundle.key) == kind;
    *key = bundle.key;
    bundle.key = NULL;
    bundle_clear(&bundle);
    return is_read || fail(error,
                           "ssl_authority %s cannot be used; restore it, or delete it to get "
                           "a new key, which devices that pinned the old one will refuse",
                           path);
}

void server_files_keep_key(struct server_files *files, EVP_PKEY *key)
{
    keep(files, name_key((char[NAME_SIZE]){ 0 }, key_kind_of(key)), &(struct identity){ key, NULL },
         PART_KEY);
}

static bool has_names(const X509 *certificate, const GENERAL_NAMES *wanted)
{
    GENERAL_NAMES *found = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    bool are_same = sk_GENERAL_NAME_num(found) == sk_GENERAL_NAME_num(wanted);
    for (int i = 0; are_same && i < sk_GENERAL_NAME_num(found); i++)
        are_same = GENERAL_NAME_cmp(sk_GENERAL_NAME_value(found, i),
                                    sk_GENERAL_NAME_value(wanted, i)) == 0;
    GENERAL_NAMES_free(found);
    return are_same;
}

X509 *server_files_read_certificate(const struct server_files *files, const struct text_list *names,
                                    const struct certificate_plan *plan)
{
    char path[PATH_SIZE];
    snprintf(path, sizeof path, "%s/%s", files->directory,
             name_certificate((char[NAME_SIZE]){ 0 }, plan->key, names));
    struct bundle bundle = { 0 };
    X509 *certificate = bundle_read(&bundle, "", path, ITEM_CERTIFICATE, &(struct error){ 0 })
                            ? sk_X509_shift(bundle.certificates)
                            : NULL;
    bundle_clear(&bundle);
    if (certificate && X509_check_private_key(certificate, plan->key) &&
        X509_verify(certificate, plan->issuer->key) == 1 && has_names(certificate, plan->names))
        return certificate;
    X509_free(certificate);
    ERR_clear_error();
    return NULL;
}

void server_files_keep_certificate(struct server_files *files, const struct text_list *names,
                                   const struct identity *identity)
{
    keep(files, name_certificate((char[NAME_SIZE]){ 0 }, identity->key, names), identity, PART_PEM);
}
