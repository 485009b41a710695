/* A file of keys is either refused with a reason, or gives a table in which each key is found by
 * its identity and is within the limits. */
#include "lib/tls/files/psk_table.h"

#include "fuzz.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error error = { 0 };
    struct psk_table *table =
        psk_table_parse(&(struct tls_file){ "keys", "file", (char *)data, size }, &error);
    assert(!table == (error.count > 0));
    for (size_t i = 0; table && i < table->count; i++) {
        const struct psk *psk = &table->keys[i];
        size_t length = strlen(psk->identity);
        assert(length >= 1 && length <= PSK_IDENTITY_MAX);
        assert(psk->key_size >= 2 && psk->key_size <= PSK_KEY_MAX);
        const struct psk *found = psk_table_find(table, psk->identity, length);
        assert(found && found->key_size == psk->key_size &&
               memcmp(found->key, psk->key, psk->key_size) == 0);
    }
    psk_table_free(table);
    return 0;
}
