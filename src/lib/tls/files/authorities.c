#include "lib/tls/files/authorities.h"

#include "lib/base/log.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { WANTED = ITEM_CERTIFICATE | ITEM_CRL };

static int count_items(const struct bundle *bundle)
{
    return (bundle->certificates ? sk_X509_num(bundle->certificates) : 0) +
           (bundle->crls ? sk_X509_CRL_num(bundle->crls) : 0);
}

static bool read_member(struct bundle *bundle, const char *setting, const char *path, bool is_quiet,
                        struct error *error)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return true;
    int count = count_items(bundle);
    if (!bundle_read(bundle, setting, path, WANTED, error))
        return false;
    if (count_items(bundle) > count)
        return true;
    /* To skip what a failed download has left of a CRL would let revoked certificates in. */
    const char *name = strrchr(path, '/');
    if (fnmatch("*crl", name, FNM_CASEFOLD) == 0 ||
        fnmatch("*crl*.[dp]e[mr]", name, FNM_CASEFOLD) == 0)
        return fail(error, "%s %s is named as a CRL, but holds none; copy it again, or remove it",
                    setting, path);
    if (!is_quiet)
        log_warning("file holds no certificate", field_text("file", path));
    return true;
}

bool bundle_read_authorities(struct bundle *bundle, const char *setting, const char *path,
                             bool is_quiet, struct error *error)
{
    struct dirent **members;
    int count = scandir(path, &members, NULL, alphasort);
    if (count < 0 && errno == ENOTDIR)
        return bundle_read(bundle, setting, path, WANTED, error);
    if (count < 0)
        return fail_to_read(error, "cannot read %s %s", setting, path);
    bool is_read = true;
    for (int i = 0; i < count; i++) {
        char member[2 * PATH_MAX];
        snprintf(member, sizeof member, "%s/%s", path, members[i]->d_name);
        if (is_read && *members[i]->d_name != '.')
            is_read = read_member(bundle, setting, member, is_quiet, error);
        free(members[i]);
    }
    free(members);
    return is_read;
}
