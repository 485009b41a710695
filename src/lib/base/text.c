#include "lib/base/text.h"

#include "lib/base/macros.h"

#include <ctype.h>
#include <openssl/asn1.h>
#include <openssl/err.h>
#include <stdio.h>
#include <string.h>

bool text_is_utf8(const char *text, size_t length)
{
    /* A refusal would otherwise stay in the thread's queue of OpenSSL errors. */
    ERR_set_mark();
    int type = ASN1_mbstring_copy(NULL, (const unsigned char *)text, (int)length, MBSTRING_UTF8,
                                  B_ASN1_UTF8STRING);
    ERR_pop_to_mark();
    return type >= 0;
}

size_t text_match_invisible(const char *text, unsigned long *code)
{
    /* Unicode's control characters, blanks, and "default ignorable" characters. */
    static const unsigned long ranges[][2] = {
        { 0x01, 0x08 },     { 0x0a, 0x1f },     { 0x7f, 0xa0 },     { 0xad, 0xad },
        { 0x34f, 0x34f },   { 0x61c, 0x61c },   { 0x115f, 0x1160 }, { 0x17b4, 0x17b5 },
        { 0x180b, 0x180f }, { 0x2000, 0x200f }, { 0x2028, 0x202f }, { 0x205f, 0x206f },
        { 0x2800, 0x2800 }, { 0x3000, 0x3000 }, { 0x3164, 0x3164 }, { 0xfe00, 0xfe0f },
        { 0xfeff, 0xfeff }, { 0xffa0, 0xffa0 }, { 0xfff0, 0xfffb }, { 0xe0000, 0xe0fff },
    };
    int size = UTF8_getc((const unsigned char *)text, (int)strnlen(text, sizeof(uint32_t)), code);
    for (size_t i = 0; size > 0 && i < COUNT_OF(ranges); i++)
        if (*code >= ranges[i][0] && *code <= ranges[i][1])
            return (size_t)size;
    return 0;
}

size_t text_escape_json(char out[static ESCAPE_SIZE], unsigned char byte, bool is_utf8)
{
    if (byte == '"' || byte == '\\')
        return (size_t)snprintf(out, ESCAPE_SIZE, "\\%c", byte);
    if (isascii(byte) ? !isprint(byte) : !is_utf8)
        return (size_t)snprintf(out, ESCAPE_SIZE, "\\u%04x", byte);
    *out = (char)byte;
    return 1;
}

const char *text_escape_label(char *out, const char *text)
{
    char *end = out;
    for (; *text; text++) {
        if (strchr("\"\\", *text))
            *end++ = '\\';
        *end++ = *text;
    }
    *end = '\0';
    return out;
}

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool text_lists_equal(const struct text_list *a, const struct text_list *b)
{
    bool are_equal = a->count == b->count;
    for (size_t i = 0; are_equal && i < a->count; i++)
        are_equal = text_equal(a->items[i], b->items[i]);
    return are_equal;
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    char *end = text + strlen(text);
    while (end > text && isspace((unsigned char)end[-1]))
        end--;
    *end = '\0';
    return text;
}

int text_fold(char letter)
{
    return letter == '-' ? '_' : tolower((unsigned char)letter);
}

bool text_names_match(const char *a, const char *b)
{
    for (; *a && text_fold(*a) == text_fold(*b); a++)
        b++;
    return *a == *b;
}

const char *text_list_choices(char list[static TEXT_CHOICES_SIZE], const char *const *choices)
{
    *list = '\0';
    for (size_t i = 0; choices[i]; i++) {
        const char *separator = choices[i + 1] ? ", " : " or ";
        snprintf(list + strlen(list), TEXT_CHOICES_SIZE - strlen(list), "%s\"%s\"",
                 i ? separator : "", choices[i]);
    }
    return list;
}
