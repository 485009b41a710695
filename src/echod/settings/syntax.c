#include "echod/settings/syntax.h"

#include "echod/settings/document.h"
#include "lib/base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

/* libconfig takes quadratic time over the keys of a group. 18 digits always fit in 64 bits. */
enum { DEPTH_MAX = 8, GROUP_KEYS_MAX = 256, DIGITS_MAX = 18, HEX_DIGITS_MAX = 15 };

struct scanner {
    const struct document *document;
    const char *in;
    char *out;
    unsigned line;
    char *last_token;
    unsigned last_token_line;
    size_t depth;
    struct level {
        char bracket;
        char *opening; /* the bracket in the copy */
        bool has_number;
        bool has_string;
        unsigned line;
        unsigned keys;
    } levels[DEPTH_MAX + 1];
};

static bool refuse(const struct scanner *scanner, const char *remedy)
{
    return document_refuse(scanner->document, scanner->line, remedy);
}

static bool is_next(const struct scanner *scanner, const char *text)
{
    return strncmp(scanner->in, text, strlen(text)) == 0;
}

static bool skip(struct scanner *scanner, const char *text)
{
    bool found = is_next(scanner, text);
    scanner->in += found ? strlen(text) : 0;
    return found;
}

static bool copy_token(struct scanner *scanner, size_t length)
{
    scanner->last_token = scanner->out;
    scanner->last_token_line = scanner->line;
    scanner->out = mempcpy(scanner->out, scanner->in, length);
    scanner->in += length;
    return true;
}

static bool follows(const struct scanner *scanner, char token)
{
    return scanner->last_token && *scanner->last_token == token;
}

static bool awaits_value(const struct scanner *scanner)
{
    return follows(scanner, '=') || follows(scanner, ':');
}

/* libconfig would blame whatever line comes next. */
static bool refuse_missing_value(const struct scanner *scanner)
{
    return document_refuse(scanner->document, scanner->last_token_line,
                           "the key has no value; give one, or remove the line");
}

static bool scan_word(struct scanner *scanner)
{
    size_t length = strspn(scanner->in, LETTERS DIGITS "_-*");
    char after = scanner->in[length + strspn(scanner->in + length, " \t")];
    if (awaits_value(scanner) && scanner->line > scanner->last_token_line &&
        (after == '=' || after == ':'))
        return refuse_missing_value(scanner);
    return copy_token(scanner, length);
}

static bool take_line_end(struct scanner *scanner)
{
    if (!skip(scanner, "\r\n") && !skip(scanner, "\r") && !skip(scanner, "\n"))
        return false;
    *scanner->out++ = '\n';
    scanner->line++;
    return true;
}

static bool scan_block_comment(struct scanner *scanner)
{
    const char *end = strstr(scanner->in, "*/");
    if (!end)
        return refuse(scanner, "the comment that /* opens is unclosed; end it with */");
    while (scanner->in < end)
        if (!take_line_end(scanner))
            scanner->in++;
    scanner->in += strlen("*/");
    *scanner->out++ = ' ';
    return true;
}

/* libconfig 1.8 reads \a, \b and \v as one byte each, and 1.5 as two characters. With the
 * backslash doubled, both read two. */
static bool copy_string(struct scanner *scanner, size_t length)
{
    const char *end = scanner->in + length;
    copy_token(scanner, 1);
    while (scanner->in < end) {
        char byte = *scanner->out++ = *scanner->in++;
        if (byte != '\\')
            continue;
        if (strchr("abv", *scanner->in))
            *scanner->out++ = '\\';
        *scanner->out++ = *scanner->in++;
    }
    return true;
}

static bool scan_string(struct scanner *scanner)
{
    const char *end = scanner->in + 1;
    for (; *end != '"'; end++) {
        if (strchr("\r\n", *end))
            return refuse(scanner, "a string is unclosed; end it with a straight \" on its line");
        if (strncasecmp(end, "\\x00", strlen("\\x00")) == 0)
            return refuse(scanner, "text cannot hold a NUL byte");
        if (*end == '\\' && (end[1] == '"' || end[1] == '\\'))
            end++;
    }
    size_t length = (size_t)(end + 1 - scanner->in);
    if (!text_is_utf8(scanner->in, length))
        return refuse(scanner, "the text is not UTF-8; save the file as UTF-8");
    char bracket = scanner->levels[scanner->depth].bracket;
    bool is_in_list = bracket == '[' || bracket == '(';
    if (follows(scanner, '"') && is_in_list)
        return refuse(scanner, "put a comma between the items of a list");
    if (follows(scanner, '"') && scanner->line == scanner->last_token_line)
        return refuse(scanner, "two strings in a row would be joined; give one value");
    /* libconfig leaks a string that it did not expect. */
    bool is_item = is_in_list && (follows(scanner, ',') || follows(scanner, bracket));
    if (!is_item && !awaits_value(scanner) && !follows(scanner, '"'))
        return refuse(scanner, NULL);
    scanner->levels[scanner->depth].has_string = true;
    return copy_string(scanner, length);
}

static bool scan_number(struct scanner *scanner)
{
    const char *start = scanner->in + (strchr("+-", *scanner->in) != NULL);
    const char *end = start + strspn(start, DIGITS LETTERS "+-._:/");
    const char *comment = memchr(start, '/', (size_t)(end - start));
    if (comment && (comment[1] == '/' || comment[1] == '*'))
        end = comment;
    size_t length = (size_t)(end - scanner->in);

    bool is_hex = strncasecmp(start, "0x", 2) == 0;
    const char *digits = is_hex ? start + 2 : start;
    size_t count = strspn(digits, is_hex ? DIGITS "abcdefABCDEF" : DIGITS);
    if (count == 0 || digits + count + strspn(digits + count, "L") != end) {
        char *parsed_end;
        strtod(scanner->in, &parsed_end);
        bool is_fraction = !is_hex && parsed_end == end;
        return is_fraction ? copy_token(scanner, length) : refuse(scanner, NULL);
    }
    bool follows_digit_and_comma = start - scanner->document->text >= 2 && start[-1] == ',' &&
                                   isdigit((unsigned char)start[-2]);
    if (follows_digit_and_comma && count > 1 && *digits == '0')
        return refuse(scanner, NO_SEPARATOR_ADVICE);
    if (!is_hex && count > 1 && *digits == '0')
        return refuse(scanner, "drop the leading zero, which could mean octal");
    if (count > (is_hex ? HEX_DIGITS_MAX : DIGITS_MAX))
        return refuse(scanner, "the number is too large");
    scanner->levels[scanner->depth].has_number = true;
    copy_token(scanner, length);
    if (end[-1] != 'L')
        *scanner->out++ = 'L';
    return true;
}

static bool close_bracket(struct scanner *scanner)
{
    const struct level *level = &scanner->levels[scanner->depth--];
    if (follows(scanner, ','))
        *scanner->last_token = ' ';
    copy_token(scanner, 1);
    /* libconfig takes a mixture such as [ 7, "9000-9010" ] only between round brackets. */
    if (level->bracket == '[' && *scanner->last_token == ']' && level->has_number &&
        level->has_string) {
        *level->opening = '(';
        *scanner->last_token = ')';
    }
    return true;
}

static bool scan_punctuation(struct scanner *scanner)
{
    char token = *scanner->in;
    if (strchr(";,}", token) && awaits_value(scanner))
        return refuse_missing_value(scanner);
    if (strchr("([{", token)) {
        if (scanner->depth == DEPTH_MAX)
            return refuse(scanner, "brackets nest too deeply; the limit is 8");
        scanner->depth++;
        scanner->levels[scanner->depth] =
            (struct level){ .bracket = token, .opening = scanner->out, .line = scanner->line };
    } else if (strchr(")]}", token) && scanner->depth > 0) {
        return close_bracket(scanner);
    } else if (strchr("=:", token) && ++scanner->levels[scanner->depth].keys > GROUP_KEYS_MAX) {
        return refuse(scanner, "there are too many keys; the limit is 256 in one group");
    }
    return copy_token(scanner, 1);
}

static bool scan_token(struct scanner *scanner)
{
    static const char no_break_space[] = "\xc2\xa0";

    const char *in = scanner->in;
    if (take_line_end(scanner))
        return true;
    if (skip(scanner, " ") || skip(scanner, "\t") || skip(scanner, "\f") ||
        skip(scanner, no_break_space) || skip(scanner, BYTE_ORDER_MARK)) {
        *scanner->out++ = ' ';
        return true;
    }
    if (*in == '#' || is_next(scanner, "//")) {
        scanner->in += strcspn(in, "\r\n");
        return true;
    }
    if (skip(scanner, "/*"))
        return scan_block_comment(scanner);
    if (is_next(scanner, "@include"))
        return refuse(scanner, "@include is not supported; keep all settings in one file");
    if (*in == '"')
        return scan_string(scanner);
    if (isalpha((unsigned char)*in))
        return scan_word(scanner);
    if (strchr(DIGITS "+-.", *in))
        return scan_number(scanner);
    unsigned long code;
    if (text_match_invisible(in, &code)) {
        char remedy[64];
        snprintf(remedy, sizeof remedy, "remove the invisible character U+%04lX", code);
        return refuse(scanner, remedy);
    }
    /* libconfig reads a lone / or * in ways of its own. */
    return strchr("()[]{}=:;,", *in) ? scan_punctuation(scanner) : refuse(scanner, NULL);
}

static bool scan_text(struct scanner *scanner)
{
    while (*scanner->in)
        if (!scan_token(scanner))
            return false;
    if (awaits_value(scanner))
        return refuse_missing_value(scanner);
    return scanner->depth == 0 ||
           document_refuse(scanner->document, scanner->levels[scanner->depth].line,
                           "a bracket that opens here is unclosed; close it");
}

char *syntax_make_portable(const struct document *document)
{
    /* At worst, each byte is a number, which gains libconfig's 64-bit suffix L. */
    char *guarded = calloc(2, strlen(document->text) + 1);
    if (!guarded) {
        fail_memory(document->error);
        return NULL;
    }
    struct scanner scanner = {
        .document = document, .in = document->text, .out = guarded, .line = 1
    };
    if (scan_text(&scanner))
        return guarded;
    free(guarded);
    return NULL;
}

bool syntax_parse(const struct document *document, config_t *tree)
{
    char *guarded = syntax_make_portable(document);
    if (!guarded)
        return false;
    bool parsed = config_read_string(tree, guarded);
    free(guarded);
    if (parsed)
        return true;

    const char *cause = config_error_text(tree);
    if (strstr(cause, "duplicate"))
        cause = "this is a duplicate: the key is set twice, so keep one";
    return document_refuse(document, (unsigned)config_error_line(tree),
                           strstr(cause, "syntax") ? NULL : cause);
}
