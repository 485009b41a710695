#include "base/text.h"

#include <ctype.h>
#include <openssl/asn1.h>
#include <string.h>

bool text_is_utf8(const char *text, size_t length)
{
    return ASN1_mbstring_copy(NULL, (const unsigned char *)text, (int)length, MBSTRING_UTF8,
                              B_ASN1_UTF8STRING) >= 0;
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
