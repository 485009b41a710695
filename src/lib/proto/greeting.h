/* The greeting's template: one line with fields in braces. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum greeting_field {
    FIELD_HOST,
    FIELD_LISTENER,
    FIELD_WORKER,
    FIELD_CLIENT,
    FIELD_CLIENT_IP,
    FIELD_PEER,
    FIELD_SERVER,
    FIELD_DESTINATION,
    FIELD_TLS_VERSION,
    FIELD_TLS_CIPHER,
    /* The client chooses the values from here on. */
    FIELD_SNI,
    FIELD_ALPN,
    FIELD_CLIENT_CERT,
    FIELD_PSK_IDENTITY,
    FIELD_PROXY_TLV,
    FIELD_COUNT
};

enum {
    GREETING_TEMPLATE_MAX = 1024,
    GREETING_VALUE_SIZE = 512,
    /* A template that holds nothing but the shortest field, and a newline. */
    GREETING_MAX = (GREETING_TEMPLATE_MAX / (sizeof "{sni}" - 1) + 1) * GREETING_VALUE_SIZE,
    GREETING_ADVICE_SIZE = 400,
};

struct greeting {
    const char *template; /* NULL: there is no greeting */
    bool is_json;         /* Values inside its strings are escaped as JSON asks. */
};

/* NULL if the template is good. Otherwise what to change. */
const char *greeting_check(const char *template, char advice[static GREETING_ADVICE_SIZE]);

/* Sets is_json for a good template. False without memory. */
bool greeting_detect_json(struct greeting *);

/* Whether the greeting has a {proxy_tlv:HH}. */
bool greeting_uses_tlvs(const struct greeting *);

/* Writes a field's bytes, which may be anything, and returns how many. The type is a TLV's. */
typedef size_t greeting_source(void *context, enum greeting_field, unsigned type,
                               char value[static GREETING_VALUE_SIZE]);

/* For a good template. Returns the size of the line, which ends in its only newline. */
size_t greeting_render(const struct greeting *, greeting_source *, void *context,
                       char line[static GREETING_MAX]);
