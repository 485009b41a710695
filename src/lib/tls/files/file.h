/* The bytes of a file that a setting names. */
#pragma once

#include "lib/base/error.h"

struct tls_file {
    const char *setting;
    const char *path;
    char *bytes; /* with a NUL after them */
    size_t size;
};

/* The caller sets `setting` and `path`. tls_file_clear is needed either way. */
bool tls_file_read(struct tls_file *, struct error *);

/* For a file that holds a secret: warns if every user of the machine can reach and read it. */
void tls_file_warn_if_public(const char *setting, const char *path);

/* Wipes the bytes, since they may be a key. */
void tls_file_clear(struct tls_file *);
