/* Comparing, checking and escaping text. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Some Windows editors put it at the start of a UTF-8 file. */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct text_list {
    const char **items;
    size_t count;
};

bool text_is_utf8(const char *text, size_t length);

/* If the text starts with a character that shows as nothing or as a blank, other than a space or a
 * tab, returns its size in bytes and sets *code to its number in Unicode. Otherwise returns 0. */
size_t text_match_invisible(const char *text, unsigned long *code);

/* Whether this byte is a later one of a UTF-8 character, before which text must not be cut. */
static inline bool text_continues_utf8(unsigned char byte)
{
    return (byte & 0xc0) == 0x80;
}

enum { ESCAPE_SIZE = sizeof "\\u00ff" };

/* Writes one byte of a JSON string, and returns the length. A client's bytes need not be UTF-8,
 * which JSON libraries refuse, so outside UTF-8 text each byte above 127 becomes \u00HH. */
size_t text_escape_json(char out[static ESCAPE_SIZE], unsigned char byte, bool is_utf8);

/* For the value of a Prometheus label that has no control characters. `out` needs twice the room.
 */
const char *text_escape_label(char *out, const char *text);

/* NULL equals only NULL. */
bool text_equal(const char *, const char *);
bool text_lists_equal(const struct text_list *, const struct text_list *);

/* Cuts the white space from both ends, in place. */
char *text_trim(char *text);

/* In a name, letter case does not matter, and - is the same as _. */
int text_fold(char letter);
bool text_names_match(const char *, const char *);

enum { TEXT_CHOICES_SIZE = 256 };

/* As in: "a", "b" or "c". The choices end with NULL. */
const char *text_list_choices(char list[static TEXT_CHOICES_SIZE], const char *const *choices);
