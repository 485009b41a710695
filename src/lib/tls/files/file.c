#include "lib/tls/files/file.h"

#include "lib/base/log.h"

#include <limits.h>
#include <openssl/crypto.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { SIZE_MAX_MIB = 64 };

static bool fail_for(const struct tls_file *file, struct error *error)
{
    return fail_to_read(error, "cannot read %s %s", file->setting, file->path);
}

static bool read_bytes(struct tls_file *file, size_t size, struct error *error)
{
    file->bytes = calloc(1, size + 1);
    FILE *stream = file->bytes ? fopen(file->path, "re") : NULL;
    if (!stream)
        return fail_for(file, error);
    file->size = fread(file->bytes, 1, size, stream);
    bool is_read = !ferror(stream) || fail_for(file, error);
    fclose(stream);
    return is_read;
}

bool tls_file_read(struct tls_file *file, struct error *error)
{
    struct stat status;
    if (stat(file->path, &status) < 0)
        return fail_for(file, error);
    /* Opening a pipe would wait for a writer. */
    if (!S_ISREG(status.st_mode))
        return fail(error, "%s %s is not a file; name a regular file", file->setting, file->path);
    if (status.st_size > (off_t)SIZE_MAX_MIB * MEBIBYTE)
        return fail(error, "%s %s is larger than the limit of %d MiB", file->setting, file->path,
                    SIZE_MAX_MIB);
    if (!read_bytes(file, (size_t)status.st_size, error))
        return false;
    if (strncmp(file->bytes, "\xff\xfe", 2) == 0 || strncmp(file->bytes, "\xfe\xff", 2) == 0)
        return fail(error, "%s %s is saved as UTF-16; save it as UTF-8", file->setting, file->path);
    return true;
}

static bool others_may(const char *path, mode_t permission)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_mode & permission;
}

void tls_file_warn_if_public(const char *setting, const char *path)
{
    char real[PATH_MAX];
    bool is_public = realpath(path, real) && others_may(real, S_IROTH);
    for (char *slash; is_public && (slash = strrchr(real, '/')) && slash > real;) {
        *slash = '\0';
        is_public = others_may(real, S_IXOTH);
    }
    if (is_public)
        log_warning("every user of this machine can read a secret", field_text("key", setting),
                    field_text("file", path), field_text("remedy", "chmod o-r the file"));
}

void tls_file_clear(struct tls_file *file)
{
    if (file->bytes)
        OPENSSL_cleanse(file->bytes, file->size);
    free(file->bytes);
    file->bytes = NULL;
}
