#include "echod/cli/issue.h"

#include "lib/tls/files/bundle.h"
#include "lib/tls/issuing/authority.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sysexits.h>
#include <unistd.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"
#define AUTHORITY_FILE "ca.pem"

bool issue_check_name(const char *name, struct error *error)
{
    size_t length = strlen(name);
    if (length == 0 || length > COMMON_NAME_MAX || strspn(name, NAME_CHARACTERS) < length ||
        strncmp(name, "--", 2) == 0)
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
    bool is_read = directory && authority_read(authority, directory, error) &&
                   (authority->key ||
                    fail(error,
                         "echod: ssl_authority %s has no authority yet; start echod with it first, "
                         "since only the daemon makes one",
                         directory));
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

static bool write_files(const struct identity *client, const struct identity *authority,
                        const char *name, struct error *error)
{
    struct {
        const struct identity *identity;
        enum identity_part part;
        char path[COMMON_NAME_MAX + sizeof ".pem"];
    } files[] = { { client, PART_PEM, "" },
                  { client, PART_KEY, "" },
                  { authority, PART_PEM, AUTHORITY_FILE } };
    snprintf(files[0].path, sizeof files[0].path, "%s.pem", name);
    snprintf(files[1].path, sizeof files[1].path, "%s.key", name);
    size_t count = COUNT_OF(files) - has_copy(authority);
    for (size_t i = 0; i < count; i++) {
        if (identity_write(files[i].identity, files[i].part, files[i].path)) {
            give_to_caller(files[i].path);
            continue;
        }
        fail_with_remedy(error,
                         errno == EEXIST ? "--issue overwrites nothing, so move it away first"
                                         : "run it in a directory that you may write",
                         "echod: cannot write %s", files[i].path);
        while (i > 0)
            unlink(files[--i].path);
        return false;
    }
    printf("%s and %s are for the client, which is to trust " AUTHORITY_FILE "\n", files[0].path,
           files[1].path);
    return true;
}

int issue_client_certificate(const struct settings_source *source, const char *name,
                             struct error *error)
{
    struct identity authority = { 0 };
    struct identity client = { 0 };
    const struct certificate_plan plan = { .common_name = name,
                                           .purpose = "clientAuth",
                                           .validity = LONG_VALIDITY,
                                           .issuer = &authority };
    int status = EX_CONFIG;
    if (read_authority(&authority, source, error))
        status =
            identity_make(&client, &plan, error) && write_files(&client, &authority, name, error)
                ? EXIT_SUCCESS
                : EXIT_FAILURE;
    identity_clear(&client);
    identity_clear(&authority);
    return status;
}
