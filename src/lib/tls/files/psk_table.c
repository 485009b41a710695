#include "lib/tls/files/psk_table.h"

#include "lib/base/text.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <string.h>

#define HEX_DIGITS "0123456789abcdefABCDEF"

static bool is_hex(const char *text, size_t length)
{
    return length % 2 == 0 && strspn(text, HEX_DIGITS) == length;
}

/* In place, and with a NUL after the bytes. */
static size_t decode_hex(char *text)
{
    size_t size = 0;
    OPENSSL_hexstr2buf_ex((unsigned char *)text, strlen(text), &size, text, '\0');
    text[size] = '\0';
    return size;
}

/* psktool writes an identity that has a colon as # and its bytes in hexadecimal. */
static bool is_hex_identity(const char *line)
{
    size_t length = strcspn(++line, ":");
    if (!line[length] || !is_hex(line, length))
        return false;
    bool has_colon = false;
    for (size_t at = 0; at < length; at += 2) {
        if (line[at] < '2')
            return false;
        has_colon |= strncasecmp(line + at, "3a", 2) == 0;
    }
    return has_colon;
}

static void cut_comment(char *line)
{
    for (char *at = strchr(line, ':'); at && (at = strchr(at + 1, '#'));) {
        if (isblank((unsigned char)at[-1])) {
            *at = '\0';
            return;
        }
    }
}

/* NULL if the line is good. Otherwise what is wrong with it. */
static const char *parse_line(char *line, struct psk *psk)
{
    cut_comment(line);
    char *colon = strrchr(line, ':');
    if (!colon)
        return "has no colon; write IDENTITY:HEX-KEY";
    *colon = '\0';
    char *identity = text_trim(line);
    if (*identity == '#')
        decode_hex(++identity);
    if (!*identity || strlen(identity) > PSK_IDENTITY_MAX)
        return "needs an identity of 1 to 256 bytes before the colon";

    char *key = text_trim(colon + 1);
    key += strncasecmp(key, "0x", 2) == 0 ? 2 : 0;
    if (!is_hex(key, strlen(key)))
        return "has a key that is not pairs of hexadecimal digits; for a password, give its bytes, "
               "as od -An -tx1 shows them, without spaces";
    psk->identity = identity;
    psk->key = (unsigned char *)key;
    psk->key_size = decode_hex(key);
    /* One byte is what a key with colons between its bytes would come to. */
    return psk->key_size < 2 || psk->key_size > PSK_KEY_MAX
               ? "needs a key of 2 to 512 bytes after the last colon, with no colons inside it"
               : NULL;
}

static bool add(struct psk_table *table, const struct psk *psk)
{
    /* The room doubles whenever the count reaches a power of two. */
    if ((table->count & (table->count - 1)) == 0) {
        struct psk *keys = reallocarray(table->keys, 2 * table->count + 1, sizeof *keys);
        if (!keys)
            return false;
        table->keys = keys;
    }
    table->keys[table->count++] = *psk;
    return true;
}

static bool parse_lines(struct psk_table *table, const struct tls_file *file, struct error *error)
{
    bool is_good = true;
    char *end = table->text + table->text_size;
    struct psk psk = { .line = 1 };
    for (char *next = table->text; next < end && !error->is_full; psk.line++) {
        char *line = next;
        char *ending = line + strcspn(line, "\r\n");
        if (!*ending && ending < end)
            return fail(error, "%s %s: line %u is not text; save the file as UTF-8", file->setting,
                        file->path, psk.line);
        next = ending + (strncmp(ending, "\r\n", 2) == 0 ? 2 : 1);
        *ending = '\0';
        if (strncmp(line, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
            line += strlen(BYTE_ORDER_MARK);
        line = text_trim(line);
        if (!*line || (*line == '#' && !is_hex_identity(line)))
            continue;
        const char *problem = parse_line(line, &psk);
        if (problem)
            is_good =
                fail(error, "%s %s: line %u %s", file->setting, file->path, psk.line, problem);
        else if (!add(table, &psk))
            return fail_memory(error);
    }
    return is_good && !error->is_full;
}

static int compare_identities(const void *a, const void *b)
{
    return strcmp(((const struct psk *)a)->identity, ((const struct psk *)b)->identity);
}

static bool sort(struct psk_table *table, const struct tls_file *file, struct error *error)
{
    if (table->count == 0)
        return fail(error, "%s %s holds no key; write lines of IDENTITY:HEX-KEY", file->setting,
                    file->path);
    qsort(table->keys, table->count, sizeof *table->keys, compare_identities);
    for (const struct psk *each = table->keys + 1; each < table->keys + table->count; each++)
        if (compare_identities(each - 1, each) == 0 &&
            (each[-1].key_size != each->key_size ||
             memcmp(each[-1].key, each->key, each->key_size) != 0))
            return fail(error, "%s %s: line %u and line %u give one identity two keys; keep one",
                        file->setting, file->path, each[-1].line, each->line);
    return true;
}

struct psk_table *psk_table_parse(const struct tls_file *file, struct error *error)
{
    struct psk_table *table = calloc(1, sizeof *table + file->size + 1);
    if (!table) {
        fail_memory(error);
        return NULL;
    }
    table->text_size = file->size;
    memcpy(table->text, file->bytes, file->size);
    if (parse_lines(table, file, error) && sort(table, file, error))
        return table;
    psk_table_free(table);
    return NULL;
}

struct psk_table *psk_table_read(const char *setting, const char *path, struct error *error)
{
    struct tls_file file = { .setting = setting, .path = path };
    struct psk_table *table = tls_file_read(&file, error) ? psk_table_parse(&file, error) : NULL;
    tls_file_clear(&file);
    return table;
}

void psk_table_free(struct psk_table *table)
{
    if (!table)
        return;
    OPENSSL_cleanse(table->text, table->text_size);
    free(table->keys);
    free(table);
}

const struct psk *psk_table_find(const struct psk_table *table, const void *identity, size_t size)
{
    char text[PSK_IDENTITY_MAX + 1] = "";
    if (size > PSK_IDENTITY_MAX || memchr(identity, '\0', size))
        return NULL;
    const struct psk wanted = { .identity = memcpy(text, identity, size) };
    return bsearch(&wanted, table->keys, table->count, sizeof wanted, compare_identities);
}
