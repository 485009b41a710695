/* Reading a hand-over file ends, and each readable record in it survives another hand-over. */
#include "daemon/record.h"

#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

static void assert_survives(const struct record *record)
{
    char *bytes;
    size_t size;
    FILE *file = open_memstream(&bytes, &size);
    record_write(record, file);
    fclose(file);

    struct record_reader reader = { bytes, size };
    struct record again;
    bool is_readable = record_read(&reader, &again);
    assert(is_readable && reader.left == 0);
    assert(strcmp(record->listener, again.listener) == 0);
    assert(record->has_any_port == again.has_any_port);
    assert(address_same_ip(&record->client, &again.client));
    assert(record->client.port == again.client.port);
    assert(record->echoed == again.echoed && record->opened_at == again.opened_at);
    assert(record->owed_size == again.owed_size);
    assert(memcmp(record->owed, again.owed, again.owed_size) == 0);
    free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct record_reader reader = { (const char *)data, size };
    while (reader.left > 0) {
        size_t before = reader.left;
        struct record record;
        if (record_read(&reader, &record))
            assert_survives(&record);
        assert(reader.left < before);
    }
    return 0;
}
