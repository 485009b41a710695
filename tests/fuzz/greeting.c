/* A template that passes the check gives one line, whatever the fields hold, and a JSON one
 * gives JSON. The input is the template, a NUL, and the bytes of every field. */
#include "lib/proto/greeting.h"

#include "fuzz.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct field {
    const uint8_t *bytes;
    size_t size;
};

static size_t get_field(void *context, enum greeting_field which, unsigned type,
                        char value[static GREETING_VALUE_SIZE])
{
    const struct field *field = context;
    memcpy(value, field->bytes, field->size);
    return field->size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *template = strndup((const char *)data, size);
    size_t length = strlen(template);
    size_t start = MIN(length + 1, size);
    struct field field = { data + start, MIN(size - start, GREETING_VALUE_SIZE) };

    char advice[GREETING_ADVICE_SIZE];
    const char *remedy = greeting_check(template, advice);
    assert(!remedy || strlen(remedy) < sizeof advice);
    if (!remedy && length <= GREETING_TEMPLATE_MAX) {
        static char line[GREETING_MAX];
        struct greeting greeting = { .template = template };
        greeting_detect_json(&greeting);
        size_t line_size = greeting_render(&greeting, get_field, &field, line);
        assert(memchr(line, '\n', line_size) == line + line_size - 1);
        assert(!memchr(line, '\0', line_size));
        const char *carriage_return = memchr(line, '\r', line_size);
        assert(!carriage_return || carriage_return == line + line_size - 2);
        /* These two may stand outside a string, where their values are the admin's affair. */
        if (greeting.is_json && !strcasestr(template, "{worker}") &&
            !strcasestr(template, "{env:")) {
            json_error_t error;
            json_t *parsed =
                json_loadb(line, line_size,
                           JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
            /* An escaped NUL in a key is valid JSON, which jansson cannot hold. */
            assert(parsed || json_error_code(&error) == json_error_null_byte_in_key);
            json_decref(parsed);
        }
    }
    free(template);
    return 0;
}
