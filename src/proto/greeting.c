#include "proto/greeting.h"

#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static const char *const field_names[FIELD_COUNT] = {
    "host",   "listener",    "worker",     "client", "client_ip", "peer",
    "server", "tls_version", "tls_cipher", "sni",    "alpn",      "client_cert",
};

struct token {
    enum { LITERAL, FIELD, VARIABLE, MISTAKE } kind;
    enum greeting_field field;
    const char *text;
    size_t length;
    const char *next;
};

static struct token read_field(const char *name)
{
    static const char prefix[] = "env:";
    bool is_variable = strncasecmp(name, prefix, strlen(prefix)) == 0;
    const char *start = is_variable ? name + strlen(prefix) : name;
    size_t length = strspn(start, NAME_CHARACTERS);
    if (length > 0 && start[length] == '}') {
        struct token token = { is_variable ? VARIABLE : FIELD, 0, start, length,
                               start + length + 1 };
        for (; token.field < FIELD_COUNT; token.field++)
            if (is_variable || (strlen(field_names[token.field]) == length &&
                                strncasecmp(field_names[token.field], start, length) == 0))
                return token;
    }
    length = strcspn(name, "} ");
    length += name[length] == '}';
    return (struct token){ MISTAKE, 0, name - 1, length + 1, name + length };
}

/* Only a brace before a letter opens a field, so that a greeting can be JSON. */
static struct token read_token(const char *at)
{
    if (strncmp(at, "{{", 2) == 0) {
        size_t length = strspn(at + 2, NAME_CHARACTERS ":");
        if (length > 0 && strncmp(at + 2 + length, "}}", 2) == 0)
            return (struct token){ LITERAL, 0, at + 1, length + 2, at + length + 4 };
    }
    if (*at == '{' && isalpha((unsigned char)at[1]))
        return read_field(at + 1);
    size_t length = 1 + strcspn(at + 1, "{");
    return (struct token){ LITERAL, 0, at, length, at + length };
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

/* What a client chose stays printable ASCII. The admin's own text may also be UTF-8. */
static char *put_value(char *out, const char *value, size_t size, bool is_from_client)
{
    if (size == 0)
        return stpcpy(out, "-");
    bool keeps_utf8 = !is_from_client && text_is_utf8(value, size);
    const char *limit = out + GREETING_VALUE_SIZE - sizeof "\\xff";
    for (size_t i = 0; i < size && out < limit; i++) {
        unsigned char byte = (unsigned char)value[i];
        if (isascii(byte) ? isprint(byte) : keeps_utf8)
            *out++ = (char)byte;
        else
            out += snprintf(out, sizeof "\\xff", "\\x%02x", byte);
    }
    return out;
}

static char *put_variable(char *out, const struct token *token)
{
    char name[GREETING_TEMPLATE_MAX];
    snprintf(name, sizeof name, "%.*s", (int)token->length, token->text);
    const char *value = getenv(name);
    return put_value(out, value, value ? strlen(value) : 0, false);
}

size_t greeting_render(const char *template, greeting_source *source, void *context,
                       char line[static GREETING_MAX])
{
    char *out = line;
    for (struct token token = { .next = template }; *token.next;) {
        token = read_token(token.next);
        char value[GREETING_VALUE_SIZE];
        if (token.kind == FIELD)
            out = put_value(out, value, source(context, token.field, value),
                            token.field >= FIELD_SNI);
        else if (token.kind == VARIABLE)
            out = put_variable(out, &token);
        else
            out = mempcpy(out, token.text, token.length);
    }
    if (out == line || out[-1] != '\n')
        *out++ = '\n';
    return (size_t)(out - line);
}
