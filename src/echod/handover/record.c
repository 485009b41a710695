#include "echod/handover/record.h"

#include <assert.h>
#include <endian.h>
#include <string.h>

enum { VERSION_WITHOUT_SERVICE = 1, VERSION_WITH_SERVICE = 2, HAS_ANY_PORT = 1 };

/* The same in every version, so that a record of an unknown one can be skipped. */
struct frame {
    uint32_t version;
    uint32_t size;
};

/* The listener's name follows. Version 2 then has the count of bytes received, the length of the
 * service's name, and that name. The unsent bytes come last. */
struct fields {
    uint64_t sent;
    uint64_t opened_at;
    struct in6_addr ip;
    uint32_t scope;
    uint16_t port;
    uint8_t flags;
    uint8_t name_length;
};

static_assert(sizeof(struct frame) == 8 && sizeof(struct fields) == 40, "there is no padding");

void handover_record_write(const struct handover_record *record, FILE *file)
{
    const struct fields fields = {
        .sent = htole64(record->sent),
        .opened_at = htole64((uint64_t)record->opened_at),
        .ip = record->client.ip,
        .scope = htole32(record->client.scope),
        .port = htole16(record->client.port),
        .flags = record->has_any_port ? HAS_ANY_PORT : 0,
        .name_length = (uint8_t)strlen(record->listener),
    };
    uint64_t received = htole64(record->received);
    uint8_t service_length = (uint8_t)strlen(record->service);
    size_t service_size = sizeof received + sizeof service_length + service_length;
    size_t size = sizeof fields + fields.name_length + service_size + record->unsent_size;
    const struct frame frame = { htole32(VERSION_WITH_SERVICE), htole32((uint32_t)size) };
    fwrite(&frame, sizeof frame, 1, file);
    fwrite(&fields, sizeof fields, 1, file);
    fputs(record->listener, file);
    fwrite(&received, sizeof received, 1, file);
    fputc(service_length, file);
    fputs(record->service, file);
    if (record->unsent_size > 0)
        fwrite(record->unsent, 1, record->unsent_size, file);
}

static bool take(struct handover_record_reader *reader, void *into, size_t size)
{
    if (reader->left < size)
        return false;
    memcpy(into, reader->next, size);
    reader->next += size;
    reader->left -= size;
    return true;
}

static bool read_service(struct handover_record_reader *body, struct handover_record *record)
{
    uint64_t received;
    uint8_t length;
    if (!take(body, &received, sizeof received) || !take(body, &length, 1) ||
        length > SERVICE_NAME_MAX)
        return false;
    record->received = le64toh(received);
    record->service[length] = '\0';
    return take(body, record->service, length) && *record->service;
}

static bool read_body(uint32_t version, struct handover_record_reader body,
                      struct handover_record *record)
{
    struct fields fields;
    if (!take(&body, &fields, sizeof fields) || fields.name_length > LISTENER_NAME_MAX)
        return false;
    *record = (struct handover_record){
        .has_any_port = fields.flags & HAS_ANY_PORT,
        .client = { fields.ip, le32toh(fields.scope), le16toh(fields.port) },
        /* Version 1 has neither, since it knew only the echo. */
        .service = "echo",
        .received = le64toh(fields.sent),
        .sent = le64toh(fields.sent),
        .opened_at = (nanos)le64toh(fields.opened_at),
    };
    if (record->opened_at < 0 || !take(&body, record->listener, fields.name_length))
        return false;
    if (version == VERSION_WITH_SERVICE && !read_service(&body, record))
        return false;
    record->unsent = body.next;
    record->unsent_size = body.left;
    return true;
}

bool handover_record_read(struct handover_record_reader *reader, struct handover_record *record)
{
    struct frame frame;
    if (!take(reader, &frame, sizeof frame) || le32toh(frame.size) > reader->left) {
        reader->left = 0;
        return false;
    }
    const struct handover_record_reader body = { reader->next, le32toh(frame.size) };
    reader->next += body.left;
    reader->left -= body.left;
    uint32_t version = le32toh(frame.version);
    return (version == VERSION_WITHOUT_SERVICE || version == VERSION_WITH_SERVICE) &&
           read_body(version, body, record);
}
