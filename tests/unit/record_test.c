#include "echod/handover/record.h"

#include "suites.h"

#include <stdlib.h>

/* From docs/hand-over.md. A released version must stay readable, so these bytes never change. */
static const char version_1[] = "\1\0\0\0"
                                "\x2e\0\0\0"
                                "\1\2\3\4\5\6\7\x08"
                                "\x11\x12\x13\x14\x15\x16\x17\x18"
                                "\0\0\0\0\0\0\0\0\0\0\xff\xff\x7f\0\0\x09"
                                "\x21\x22\x23\x24"
                                "\x47\x1f"
                                "\1"
                                "\3"
                                "web"
                                "x\0y";

static const char version_2[] = "\2\0\0\0"
                                "\x3a\0\0\0"
                                "\1\2\3\4\5\6\7\x08"
                                "\x11\x12\x13\x14\x15\x16\x17\x18"
                                "\0\0\0\0\0\0\0\0\0\0\xff\xff\x7f\0\0\x09"
                                "\x21\x22\x23\x24"
                                "\x47\x1f"
                                "\1"
                                "\3"
                                "web"
                                "\x31\x32\x33\x34\x35\x36\x37\x38"
                                "\3"
                                "new"
                                "x\0y";

enum { SIZE = sizeof version_1 - 1, OWED = 3, SIZE_AT = 4, CLOCK_SIGN_AT = 23, NAME_SIZE_AT = 47 };

START_TEST(reads_version_1)
{
    struct handover_record_reader reader = { version_1, SIZE };
    struct handover_record record;
    ck_assert(handover_record_read(&reader, &record));
    ck_assert_uint_eq(reader.left, 0);
    ck_assert_uint_eq(record.sent, 0x0807060504030201);
    ck_assert_int_eq(record.opened_at, 0x1817161514131211);
    ck_assert_uint_eq(record.client.scope, 0x24232221);
    ck_assert_uint_eq(record.client.port, 8007);
    struct address expected;
    ck_assert(address_parse(&expected, "127.0.0.9"));
    ck_assert_mem_eq(&record.client.ip, &expected.ip, sizeof expected.ip);
    ck_assert(record.has_any_port);
    ck_assert_str_eq(record.listener, "web");
    ck_assert_str_eq(record.service, "echo");
    ck_assert_uint_eq(record.unsent_size, OWED);
    ck_assert_mem_eq(record.unsent, "x\0y", OWED);
}
END_TEST

static struct handover_record_reader written(const struct handover_record *record)
{
    char *bytes = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&bytes, &size);
    ck_assert_ptr_nonnull(file);
    handover_record_write(record, file);
    ck_assert_int_eq(fclose(file), 0);
    return (struct handover_record_reader){ bytes, size };
}

START_TEST(reads_and_writes_version_2)
{
    struct handover_record_reader reader = { version_2, sizeof version_2 - 1 };
    struct handover_record record;
    ck_assert(handover_record_read(&reader, &record));
    ck_assert_uint_eq(record.received, 0x3837363534333231);
    ck_assert_str_eq(record.service, "new");
    const struct handover_record_reader file = written(&record);
    ck_assert_uint_eq(file.left, sizeof version_2 - 1);
    ck_assert_mem_eq(file.next, version_2, file.left);
    free((void *)file.next);
}
END_TEST

static const size_t name_lengths[] = { 0, 1, LISTENER_NAME_MAX };

START_TEST(keeps_a_name_of_any_length_with_nothing_owed)
{
    struct handover_record before = { .service = "echo" };
    memset(before.listener, 'n', name_lengths[_i]);
    const struct handover_record_reader file = written(&before);
    struct handover_record after;
    memset(after.listener, '?', sizeof after.listener);
    ck_assert(
        handover_record_read(&(struct handover_record_reader){ file.next, file.left }, &after));
    ck_assert_str_eq(after.listener, before.listener);
    ck_assert_uint_eq(after.unsent_size, 0);
    ck_assert(!after.has_any_port);
    free((void *)file.next);
}
END_TEST

static const struct {
    size_t at;
    unsigned char value;
} damages[] = {
    { 0, 0 },
    { 0, 3 },
    { 3, 1 },
    { CLOCK_SIGN_AT, 0x80 },
    { NAME_SIZE_AT, 7 },
    { NAME_SIZE_AT, 255 },
};

START_TEST(skips_an_unreadable_record_and_reads_the_next)
{
    unsigned char bytes[2 * SIZE];
    memcpy(bytes, version_1, SIZE);
    memcpy(bytes + SIZE, version_1, SIZE);
    bytes[damages[_i].at] = damages[_i].value;
    struct handover_record_reader reader = { (const char *)bytes, sizeof bytes };
    struct handover_record record;
    ck_assert(!handover_record_read(&reader, &record));
    ck_assert(handover_record_read(&reader, &record));
    ck_assert_str_eq(record.listener, "web");
}
END_TEST

START_TEST(a_file_cut_anywhere_ends_the_reading)
{
    for (size_t size = 0; size < SIZE; size++) {
        struct handover_record_reader reader = { version_1, size };
        struct handover_record record;
        ck_assert(!handover_record_read(&reader, &record));
        ck_assert_uint_eq(reader.left, 0);
    }
}
END_TEST

START_TEST(a_size_too_small_for_the_fields_or_the_name_is_unreadable)
{
    char bytes[SIZE];
    memcpy(bytes, version_1, SIZE);
    for (bytes[SIZE_AT] = 0; bytes[SIZE_AT] < version_1[SIZE_AT] - OWED; bytes[SIZE_AT]++) {
        struct handover_record record;
        ck_assert(!handover_record_read(&(struct handover_record_reader){ bytes, SIZE }, &record));
    }
}
END_TEST

Suite *record_suite(void)
{
    TCase *tests;
    Suite *suite = suite_of("record", &tests);
    tcase_add_test(tests, reads_version_1);
    tcase_add_test(tests, reads_and_writes_version_2);
    add_table_test(tests, keeps_a_name_of_any_length_with_nothing_owed, name_lengths);
    add_table_test(tests, skips_an_unreadable_record_and_reads_the_next, damages);
    tcase_add_test(tests, a_file_cut_anywhere_ends_the_reading);
    tcase_add_test(tests, a_size_too_small_for_the_fields_or_the_name_is_unreadable);
    return suite;
}
