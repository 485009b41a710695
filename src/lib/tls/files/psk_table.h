/* The keys of ssl_psk_file: lines of IDENTITY:HEX-KEY. No message quotes the file. */
#pragma once

#include "lib/tls/files/file.h"

/* The most that OpenSSL takes, in bytes. */
enum { PSK_IDENTITY_MAX = 256, PSK_KEY_MAX = 512 };

struct psk {
    const char *identity;
    const unsigned char *key;
    size_t key_size;
    unsigned line;
};

struct psk_table {
    struct psk *keys; /* at least one, sorted by identity */
    size_t count;
    size_t text_size;
    char text[]; /* The keys and identities lie in this copy of the file. */
};

/* Both name each bad line by its number. */
struct psk_table *psk_table_read(const char *setting, const char *path, struct error *);
struct psk_table *psk_table_parse(const struct tls_file *, struct error *);
void psk_table_free(struct psk_table *);

const struct psk *psk_table_find(const struct psk_table *, const void *identity, size_t size);
