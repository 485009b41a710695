#include "lib/proto/greeting.h"

#include "lib/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static const char *const field_names[FIELD_COUNT] = {
    "host", "listener", "worker",      "client",       "client_ip",
    "peer", "server",   "destination", "tls_version",  "tls_cipher",
    "sni",  "alpn",     "client_cert", "psk_identity", "proxy_tlv:HH",
};

struct token {
    enum { LITERAL, FIELD, VARIABLE, MISTAKE } kind;
    enum greeting_field field;
    const char *text;
    size_t length;
    const char *next;
    unsigned tlv_type;
};

/* The type has one or two hexadecimal digits, with or without 0x. */
static bool read_tlv_field(const char *name, struct token *token)
{
    static const char prefix[] = "proxy_tlv:";
    if (strncasecmp(name, prefix, strlen(prefix)) != 0)
        return false;
    const char *digits = name + strlen(prefix);
    digits += strncasecmp(digits, "0x", 2) == 0 ? 2 : 0;
    size_t length = strspn(digits, "0123456789abcdefABCDEF");
    *token = (struct token){ .kind = FIELD,
                             .field = FIELD_PROXY_TLV,
                             .next = digits + length + 1,
                             .tlv_type = (unsigned)strtoul(digits, NULL, 16) };
    return length >= 1 && length <= 2 && digits[length] == '}';
}

static struct token read_field(const char *name)
{
    struct token tlv;
    if (read_tlv_field(name, &tlv))
        return tlv;
    static const char prefix[] = "env:";
    bool is_variable = strncasecmp(name, prefix, strlen(prefix)) == 0;
    const char *start = is_variable ? name + strlen(prefix) : name;
    size_t length = strspn(start, NAME_CHARACTERS);
    if (length > 0 && start[length] == '}') {
        struct token token = { .kind = is_variable ? VARIABLE : FIELD,
                               .text = start,
                               .length = length,
                               .next = start + length + 1 };
        for (; token.field < FIELD_COUNT; token.field++)
            if (is_variable || (strlen(field_names[token.field]) == length &&
                                strncasecmp(field_names[token.field], start, length) == 0))
                return token;
    }
    length = strcspn(name, "} ");
    length += name[length] == '}';
    return (struct token){
        .kind = MISTAKE, .text = name - 1, .length = length + 1, .next = name + length
    };
}

/* Only a brace before a letter opens a field, so that a greeting can be JSON. */
static struct token read_token(const char *at)
{
    if (strncmp(at, "{{", 2) == 0) {
        size_t length = strspn(at + 2, NAME_CHARACTERS ":");
        if (length > 0 && strncmp(at + 2 + length, "}}", 2) == 0)
            return (struct token){
                .kind = LITERAL, .text = at + 1, .length = length + 2, .next = at + length + 4
            };
    }
    if (*at == '{' && isalpha((unsigned char)at[1]))
        return read_field(at + 1);
    size_t length = 1 + strcspn(at + 1, "{");
    return (struct token){ .kind = LITERAL, .text = at, .length = length, .next = at + length };
}

const char *greeting_check(const char *template, char advice[static GREETING_ADVICE_SIZE])
{
    const char *ending = template + strcspn(template, "\r\n");
    if (*ending && strcmp(ending, "\n") != 0 && strcmp(ending, "\r\n") != 0)
        return "use one line";
    struct token token = { .next = template };
    while (token.kind != MISTAKE && *token.next)
        token = read_token(token.next);
    if (token.kind != MISTAKE)
        return NULL;

    enum { SHOWN = 40 };
    char *end = advice + snprintf(advice, GREETING_ADVICE_SIZE, "%.*s is no field, so use ",
                                  token.length < SHOWN ? (int)token.length : SHOWN, token.text);
    for (size_t i = 0; i < FIELD_COUNT; i++)
        end = stpcpy(stpcpy(stpcpy(end, "{"), field_names[i]), "} ");
    stpcpy(end, "or {env:NAME}; {{word}} gives {word}");
    return advice;
}

/* A worker's number or a variable may stand outside a string. No other field is valid there. */
bool greeting_detect_json(struct greeting *greeting)
{
    char sample[GREETING_TEMPLATE_MAX];
    char *end = sample;
    for (struct token token = { .next = greeting->template }; *token.next;) {
        token = read_token(token.next);
        if (token.kind == LITERAL)
            end = mempcpy(end, token.text, token.length);
        else
            *end++ = token.kind == VARIABLE || token.field == FIELD_WORKER ? '1' : 'x';
    }
    json_error_t error;
    errno = 0;
    json_t *parsed = json_loadb(sample, (size_t)(end - sample),
                                JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
    greeting->is_json = parsed;
    json_decref(parsed);
    return greeting->is_json || errno != ENOMEM;
}

bool greeting_uses_tlvs(const struct greeting *greeting)
{
    return greeting->template && strcasestr(greeting->template, "{proxy_tlv:");
}

struct writer {
    char *out;
    bool is_in_json_string;
};

/* What a client chose stays printable ASCII. The admin's own text may also be UTF-8. */
static void put_value(struct writer *writer, const char *value, size_t size, bool is_from_client)
{
    if (size == 0) {
        *writer->out++ = '-';
        return;
    }
    bool keeps_utf8 = !is_from_client && text_is_utf8(value, size);
    const char *limit = writer->out + GREETING_VALUE_SIZE - ESCAPE_SIZE;
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)value[i];
        if (writer->out >= limit && !(keeps_utf8 && text_continues_utf8(byte)))
            return;
        if (writer->is_in_json_string)
            writer->out += text_escape_json(writer->out, byte, keeps_utf8);
        else if (isascii(byte) ? isprint(byte) : keeps_utf8)
            *writer->out++ = (char)byte;
        else
            writer->out += snprintf(writer->out, ESCAPE_SIZE, "\\x%02x", byte);
    }
}

static void put_variable(struct writer *writer, const struct token *token)
{
    char name[GREETING_TEMPLATE_MAX];
    snprintf(name, sizeof name, "%.*s", (int)token->length, token->text);
    const char *value = getenv(name);
    put_value(writer, value, value ? strlen(value) : 0, false);
}

static void put_literal(struct writer *writer, const struct token *token, bool is_json)
{
    writer->out = mempcpy(writer->out, token->text, token->length);
    for (size_t i = 0; is_json && i < token->length; i++) {
        if (token->text[i] == '\\')
            i++;
        else if (token->text[i] == '"')
            writer->is_in_json_string = !writer->is_in_json_string;
    }
}

size_t greeting_render(const struct greeting *greeting, greeting_source *source, void *context,
                       char line[static GREETING_MAX])
{
    struct writer writer = { .out = line };
    for (struct token token = { .next = greeting->template }; *token.next;) {
        token = read_token(token.next);
        char value[GREETING_VALUE_SIZE];
        if (token.kind == FIELD)
            put_value(&writer, value, source(context, token.field, token.tlv_type, value),
                      token.field >= FIELD_SNI);
        else if (token.kind == VARIABLE)
            put_variable(&writer, &token);
        else
            put_literal(&writer, &token, greeting->is_json);
    }
    if (writer.out == line || writer.out[-1] != '\n')
        *writer.out++ = '\n';
    return (size_t)(writer.out - line);
}
