#include "echod/cli/issue.h"

#include "echod/settings/keys.h"
#include "lib/tls/files/bundle.h"
#include "lib/tls/files/file.h"
#include "lib/tls/issuing/authority.h"
#include "lib/tls/issuing/names.h"

#include <errno.h>
#include <openssl/core_names.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define AUTHORITY_FILE "ca.pem"

/* With its longest ending, it must fit a file's name. */
enum { SERVER_NAME_MAX = NAME_MAX - (sizeof ".key.der" - 1) };

bool issue_check(const struct issue_request *request, struct error *error)
{
    const char *name = request->name;
    size_t length = strlen(name);
    if (request->is_for_server &&
        (length > SERVER_NAME_MAX || !names_is_valid(name) || *name == '-'))
        return fail(
            error,
            "echod: --issue has the name \"%.80s\"; with --server, use a host name in ASCII "
            "or an IP address",
            name);
    if (!request->is_for_server &&
        (length == 0 || length > COMMON_NAME_MAX || strspn(name, NAME_CHARACTERS) < length ||
         strncmp(name, "--", 2) == 0))
        return fail(error,
                    "echod: --issue has the name \"%.80s\"; use 1 to %d letters, digits and ._-",
                    name, COMMON_NAME_MAX);
    return strcasecmp(name, "ca") != 0 ||
           fail(error, "echod: --issue cannot use the name %s, which is the authority's", name);
}

static const char *find_directory(const struct settings *settings, struct error *error)
{
    const char *found = settings->top.tls.ssl_authority;
    if (found)
        return found;
    for (size_t i = 0; i < settings->listener_count; i++) {
        const char *each = settings->listeners[i].tls.ssl_authority;
        if (found && each && !text_equal(found, each)) {
            fail(error, "echod: the listeners have more than one ssl_authority; choose one with -o "
                        "ssl_authority=DIRECTORY");
            return NULL;
        }
        found = each ? each : found;
    }
    if (!found)
        fail(error, "echod: --issue needs ssl_authority; give the daemon's settings file with -c, "
                    "or -o ssl_authority=DIRECTORY");
    return found;
}

static bool read_authority(struct identity *authority, const struct settings_source *source,
                           struct error *error)
{
    struct settings *settings = settings_read(source, error);
    const char *directory = settings ? find_directory(settings, error) : NULL;
    bool is_read =
        directory && authority_read(authority, directory, error) &&
        (authority->key ||
         fail(error,
              "echod: ssl_authority %s has no authority yet; start echod with it first, "
              "since only the daemon makes one",
              directory)) &&
        (!key_is_set(key_find("ssl_authority_key"), &settings->top) ||
         authority_check_kind(authority, settings->top.tls.ssl_authority_key, directory, error));
    settings_release(settings);
    return is_read;
}

/* Whether an earlier --issue has left this authority's ca.pem in the working directory. */
static bool has_copy(const struct identity *authority)
{
    struct bundle copy = { 0 };
    bool is_same = bundle_read(&copy, "", AUTHORITY_FILE, ITEM_CERTIFICATE, &(struct error){ 0 }) &&
                   copy.certificates &&
                   X509_cmp(sk_X509_value(copy.certificates, 0), authority->certificate) == 0;
    bundle_clear(&copy);
    return is_same;
}

/* Under sudo, gives the file to the user who ran it, who could not read the key otherwise. */
static bool give_to_caller(const char *path)
{
    const char *user = getenv("SUDO_UID");
    const char *group = getenv("SUDO_GID");
    return !user || !group ||
           lchown(path, (uid_t)strtoul(user, NULL, 10), (gid_t)strtoul(group, NULL, 10)) == 0;
}

static X509_REQ *decode_request(const struct tls_file *file)
{
    BIO *text = BIO_new_mem_buf(file->bytes, (int)file->size);
    X509_REQ *request = text ? PEM_read_bio_X509_REQ(text, NULL, NULL, (char[]){ "" }) : NULL;
    BIO_free(text);
    const unsigned char *der = (const unsigned char *)file->bytes;
    return request ? request : d2i_X509_REQ(NULL, &der, (long)file->size);
}

static void make_usable(EVP_PKEY *key, const char *path)
{
    enum { USUAL_SECURITY_BITS = 112 };
    /* TLS refuses a curve that is spelled out in place of its name. */
    if (EVP_PKEY_is_a(key, "EC"))
        EVP_PKEY_set_utf8_string_param(key, OSSL_PKEY_PARAM_EC_ENCODING,
                                       OSSL_PKEY_EC_ENCODING_GROUP);
    if (EVP_PKEY_get_security_bits(key) < USUAL_SECURITY_BITS)
        fprintf(stderr,
                "echod: warning: the key in %s has only %d bits, which a listener refuses unless "
                "its ssl_ciphers lowers @SECLEVEL\n",
                path, EVP_PKEY_get_bits(key));
}

/* Only the key is taken. A request may ask for any name or power, even to be an authority. */
static EVP_PKEY *read_requested_key(const char *path, struct error *error)
{
    struct tls_file file = { .setting = "--csr", .path = path };
    struct error cause = { 0 };
    X509_REQ *request = tls_file_read(&file, &cause) ? decode_request(&file) : NULL;
    EVP_PKEY *key = request ? X509_REQ_get_pubkey(request) : NULL;
    if (cause.count > 0)
        fail_at(error, "echod", &cause);
    else if (!key)
        fail(error, "echod: --csr %s holds no certificate request, in PEM or DER", path);
    else if (X509_REQ_verify(request, key) != 1)
        fail(error,
             "echod: --csr %s has a wrong signature, so it is damaged, or its maker does "
             "not hold the key",
             path);
    else
        make_usable(key, path);
    X509_REQ_free(request);
    tls_file_clear(&file);
    ERR_clear_error();
    if (error->count == 0)
        return key;
    EVP_PKEY_free(key);
    return NULL;
}

static bool write_files(const struct identity *made, const struct identity *authority,
                        const struct issue_request *request, struct error *error)
{
    static const struct {
        enum identity_part part;
        const char *ending; /* NULL for the authority's file */
    } files[] = { { PART_PEM, ".pem" },
                  { PART_KEY, ".key" },
                  { PART_DER, ".der" },
                  { PART_KEY_DER, ".key.der" },
                  { PART_PEM, NULL } };
    char paths[COUNT_OF(files)][NAME_MAX + 1];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const char *ending = files[i].ending;
        if (ending ? request->request_path && identity_part_is_key(files[i].part)
                   : has_copy(authority))
            continue;
        char *path = paths[count];
        snprintf(path, sizeof *paths, "%s%s", ending ? request->name : AUTHORITY_FILE,
                 ending ? ending : "");
        if (!identity_write(ending ? made : authority, files[i].part, path)) {
            fail_with_remedy(error,
                             errno == EEXIST ? "--issue overwrites nothing, so move it away first"
                                             : "run it in a directory that you may write",
                             "echod: cannot write %s", path);
            while (count > 0)
                unlink(paths[--count]);
            return false;
        }
        give_to_caller(paths[count++]);
    }
    printf(request->request_path ? "%s is" : "%s and %s are", paths[0], paths[1]);
    puts(request->is_for_server ? " for the server, whose clients are to trust " AUTHORITY_FILE
                                : " for the client, which is to trust " AUTHORITY_FILE);
    return true;
}

static bool make(struct identity *made, const struct identity *authority, EVP_PKEY *key,
                 const struct issue_request *request, struct error *error)
{
    const char *name = request->name;
    const struct text_list names = { &name, 1 };
    const struct certificate_plan plan = {
        .key = key,
        .key_kind = key_kind_of(authority->key),
        .common_name = names_common_name(&names),
        .purpose = request->is_for_server ? "serverAuth" : "clientAuth",
        .names = request->is_for_server ? names_encode(&names) : NULL,
        .validity = LONG_VALIDITY,
        .issuer = authority,
    };
    bool is_made = request->is_for_server && !plan.names ? fail_memory(error)
                                                         : identity_make(made, &plan, error);
    GENERAL_NAMES_free(plan.names);
    return is_made;
}

int issue_certificate(const struct settings_source *source, const struct issue_request *request,
                      struct error *error)
{
    struct identity authority = { 0 };
    struct identity made = { 0 };
    EVP_PKEY *key = NULL;
    int status = EX_CONFIG;
    if (read_authority(&authority, source, error) &&
        (!request->request_path || (key = read_requested_key(request->request_path, error))))
        status = make(&made, &authority, key, request, error) &&
                         write_files(&made, &authority, request, error)
                     ? EXIT_SUCCESS
                     : EXIT_FAILURE;
    EVP_PKEY_free(key);
    identity_clear(&made);
    identity_clear(&authority);
    return status;
}
