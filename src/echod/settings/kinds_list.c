/* The kinds that are lists: of words, and of address blocks. */
#include "echod/settings/kinds.h"

#include "lib/base/text.h"

#include <string.h>

bool kind_read_list(const struct reading *reading, struct text_list list, void *value)
{
    if (reading->parts) {
        struct list_part *part = arena_alloc(reading->arena, sizeof *part);
        if (!part)
            return fail_memory(reading->error);
        *part = (struct list_part){ list, *reading->parts };
        *reading->parts = part;
    }
    return reading->key->kind->read_list(reading, list, value);
}

bool kind_read_parts(const struct reading *reading, const struct list_part *last, void *value)
{
    struct text_list all = { 0 };
    for (const struct list_part *part = last; part; part = part->earlier)
        all.count += part->list.count;
    all.items = arena_alloc(reading->arena, all.count * sizeof(char *));
    if (!all.items)
        return fail_memory(reading->error);
    const char **end = all.items + all.count;
    for (const struct list_part *part = last; part; part = part->earlier)
        end = memcpy(end - part->list.count, part->list.items, part->list.count * sizeof(char *));
    return reading->key->kind->read_list(reading, all, value);
}

bool kind_read_joined(const struct reading *reading, const char *text, void *value)
{
    size_t most = 1;
    for (const char *at = text; (at = strchr(at, ',')); at++)
        most++;
    char *rest = arena_copy_text(reading->arena, text, strlen(text));
    struct text_list list = { arena_alloc(reading->arena, most * sizeof(char *)), 0 };
    if (!rest || !list.items)
        return fail_memory(reading->error);
    for (char *item; (item = strsep(&rest, ","));) {
        list.items[list.count] = text_trim(item);
        list.count += *list.items[list.count] != '\0';
    }
    return kind_read_list(reading, list, value);
}

static void write_items(const struct text_list *list, bool is_first, FILE *file)
{
    for (size_t i = 0; i < list->count; i++) {
        fputs(i == 0 && is_first ? "[ " : ", ", file);
        kind_write_quoted(list->items[i], file);
    }
}

static void write_list(const struct key *key, const void *value, FILE *file)
{
    write_items(value, true, file);
    fputs(" ]", file);
}

static bool is_empty_list(const void *value)
{
    return ((const struct text_list *)value)->count == 0;
}

/* A struct network_list starts with a struct text_list, so this serves that too. */
static bool lists_equal(const void *a, const void *b)
{
    return text_lists_equal(a, b);
}

static bool read_words(const struct reading *reading, struct text_list list, void *value)
{
    for (size_t i = 0; i < list.count; i++)
        if (!*list.items[i] || strlen(list.items[i]) > (size_t)reading->key->max)
            return kind_refuse(reading, list.items[i], "give each item 1 to %ld bytes",
                               reading->key->max);
    for (size_t i = 0; i < list.count; i++)
        if (strchr(list.items[i], ','))
            return kind_refuse(reading, list.items[i], "give each item its own quotes");
    *(struct text_list *)value = list;
    return true;
}

const struct kind kind_words = { .read = kind_read_joined,
                                 .read_list = read_words,
                                 .write = write_list,
                                 .is_none = is_empty_list,
                                 .equals = lists_equal };

static bool read_host_names(const struct reading *reading, struct text_list list, void *value)
{
    for (size_t i = 0; i < list.count; i++) {
        char *dot = strrchr(list.items[i], '.');
        if (dot && dot > list.items[i] && dot[-1] != '.' && !dot[1])
            *dot = '\0';
    }
    return read_words(reading, list, value);
}

const struct kind kind_host_names = { .read = kind_read_joined,
                                      .read_list = read_host_names,
                                      .write = write_list,
                                      .is_none = is_empty_list,
                                      .equals = lists_equal };

static bool add_block(const struct reading *reading, const char *text, struct networks *networks)
{
    struct address base;
    enum network_result result = network_parse(&networks->blocks[networks->count++], text, &base);
    if (result == NETWORK_MALFORMED)
        return kind_refuse(reading, text,
                           "give each item as an address or a block, such as \"10.0.0.0/8\"");
    return result == NETWORK_GOOD ||
           kind_refuse(reading, text, "write \"%s%s\" for the block, or the one address without %s",
                       IP_TEXT(&base), strchr(text, '/'), strchr(text, '/'));
}

static bool add_item(const struct reading *reading, const char *text, struct networks *networks)
{
    if (strcmp(text, "*") == 0)
        return add_block(reading, "0.0.0.0/0", networks) && add_block(reading, "::/0", networks);
    if (strcasecmp(text, "localhost") == 0)
        return add_block(reading, "127.0.0.1", networks) && add_block(reading, "::1", networks);
    return add_block(reading, text, networks);
}

static bool read_networks(const struct reading *reading, struct text_list list, void *value)
{
    /* "*" and "localhost" each stand for two blocks. */
    struct networks networks = {
        .blocks = arena_alloc(reading->arena, HOSTS_MAX * list.count * sizeof(struct network))
    };
    if (!networks.blocks)
        return fail_memory(reading->error);
    bool are_good = true;
    for (size_t i = 0; i < list.count; i++)
        are_good &= add_item(reading, text_trim((char *)list.items[i]), &networks);
    networks_index(&networks);
    *(struct network_list *)value = (struct network_list){ list, networks, NULL };
    return are_good;
}

static void write_networks(const struct key *key, const void *value, FILE *file)
{
    const struct network_list *list = value;
    if (list->inherited)
        write_items(&list->inherited->texts, true, file);
    write_items(&list->texts, !list->inherited, file);
    fputs(" ]", file);
}

static bool has_no_networks(const void *value)
{
    const struct network_list *list = value;
    return list->texts.count == 0 && !list->inherited;
}

const struct kind kind_networks = { .read = kind_read_joined,
                                    .read_list = read_networks,
                                    .write = write_networks,
                                    .is_none = has_no_networks,
                                    .equals = lists_equal };
