/* Reading a hand-over file ends, and each readable record in it survives another hand-over. */
#include "echod/handover/record.h"

#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

static void assert_survives(const struct handover_record *record)
{
    char *bytes;
    size_t size;
    FILE *file = open_memstream(&bytes, &size);
    handover_record_write(record, file);
    fclose(file);

    struct handover_record_reader reader = { bytes, size };
    struct handover_record again;
    bool is_readable = handover_record_read(&reader, &again);
    assert(is_readable && reader.left == 0);
    assert(strcmp(record->listener, again.listener) == 0);
    assert(strcmp(record->service, again.service) == 0 && record->received == again.received);
    assert(record->has_any_port == again.has_any_port);
    assert(address_same_ip(&record->client, &again.client));
    assert(record->client.port == again.client.port);
    assert(record->sent == again.sent && record->opened_at == again.opened_at);
    assert(record->unsent_size == again.unsent_size);
    assert(memcmp(record->unsent, again.unsent, again.unsent_size) == 0);
    free(bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct handover_record_reader reader = { (const char *)data, size };
    while (reader.left > 0) {
        size_t before = reader.left;
        struct handover_record record;
        if (handover_record_read(&reader, &record))
            assert_survives(&record);
        assert(reader.left < before);
    }
    return 0;
}
