#include "echod/settings/load.h"

#include "echod/settings/keys.h"
#include "echod/settings/kinds.h"
#include "echod/settings/rules.h"
#include "echod/settings/syntax.h"
#include "lib/base/cgroup.h"
#include "lib/base/text.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

/* The file, or one -o. */
struct layer {
    struct settings *settings;
    const char *path; /* NULL: the command line */
    char folder[PATH_MAX];
    config_t tree;
    const config_setting_t *listeners;
    const struct list_part **parts; /* for each key, what the flags have given so far */
    const char *salvaged_word;      /* see settings_salvage */
    struct error *error;
};

static struct origin origin_of(const struct layer *layer, const config_setting_t *node)
{
    return layer->path ? (struct origin){ FROM_FILE, config_setting_source_line(node), false }
                       : (struct origin){ FROM_COMMAND_LINE, 0, false };
}

#define NODE_PLACE(layer, node)                                                                    \
    document_place((char[PLACE_SIZE]){ 0 }, (layer)->path, config_setting_source_line(node))

enum { NUMBER_SIZE = 32 };

static const char *scalar_text(char number[static NUMBER_SIZE], const config_setting_t *node)
{
    switch (config_setting_type(node)) {
    case CONFIG_TYPE_STRING:
        return config_setting_get_string(node);
    case CONFIG_TYPE_BOOL:
        return config_setting_get_bool(node) ? "true" : "false";
    case CONFIG_TYPE_FLOAT:
        /* The point stays, since 1.000 may be a thousand and must not pass as the integer 1.
         * The letters are those of an exponent, inf and nan. */
        snprintf(number, NUMBER_SIZE, "%.15g", config_setting_get_float(node));
        if (!strpbrk(number, ".ein"))
            snprintf(number, NUMBER_SIZE, "%.1f", config_setting_get_float(node));
        return number;
    default:
        snprintf(number, NUMBER_SIZE, "%lld", config_setting_get_int64(node));
        return number;
    }
}

static bool read_items(const struct reading *reading, const config_setting_t *node, void *value)
{
    struct text_list list = { .count = (size_t)config_setting_length(node) };
    list.items = arena_alloc(reading->arena, list.count * sizeof(char *));
    if (!list.items)
        return fail_memory(reading->error);
    for (size_t i = 0; i < list.count; i++) {
        const config_setting_t *element = config_setting_get_elem(node, (unsigned)i);
        char number[NUMBER_SIZE];
        const char *item = reading->key->kind->has_number_items && config_setting_is_scalar(element)
                               ? scalar_text(number, element)
                               : config_setting_get_string(element);
        if (!item || config_setting_is_group(node))
            return fail(reading->error,
                        "%s: %s takes a list of texts; write %s = [ \"a\", \"b\" ];",
                        reading->place, reading->key->name, reading->key->name);
        list.items[i] = arena_copy_text(reading->arena, item, strlen(item));
        if (!list.items[i])
            return fail_memory(reading->error);
    }
    return kind_read_list(reading, list, value);
}

static void read_node(const struct reading *reading, const config_setting_t *node, void *value)
{
    char number[NUMBER_SIZE];
    if (config_setting_is_aggregate(node) && reading->key->kind->read_list)
        read_items(reading, node, value);
    else if (config_setting_is_aggregate(node))
        fail(reading->error, "%s: %s takes one value, not a list or a group%s", reading->place,
             reading->key->name,
             reading->key->is_for_listener ? "; several go in listeners = ( { ... }, { ... } );"
                                           : "");
    else if (reading->key->kind->needs_quotes && config_setting_type(node) != CONFIG_TYPE_STRING)
        kind_refuse(reading, scalar_text(number, node), "put text in double quotes");
    else
        reading->key->kind->read(reading, scalar_text(number, node), value);
}

static const struct key *find_key(const char *name, const char *place, struct error *error)
{
    const struct key *key = key_find(name);
    if (key)
        return key;
    const char *meant = suggest_key(name);
    if (meant)
        fail(error, "%s: unknown key %.80s; did you mean %s?", place, name, meant);
    else
        fail(error, "%s: unknown key %.80s; man echod.conf lists the keys", place, name);
    return NULL;
}

/* Notes where the key is being set. */
static struct reading begin_reading(struct layer *layer, const struct key *key,
                                    struct listener_settings *listener, struct origin origin,
                                    const char *place)
{
    listener->origins[key - keys] = origin;
    bool is_flag = listener == &layer->settings->top && !layer->path;
    return (struct reading){ key,           place,
                             layer->folder, &layer->settings->arena,
                             layer->error,  is_flag ? &layer->parts[key - keys] : NULL };
}

static void read_member(struct layer *layer, const config_setting_t *node,
                        struct listener_settings *listener)
{
    const char *place = NODE_PLACE(layer, node);
    const char *name = config_setting_name(node);
    bool is_top = listener == &layer->settings->top;
    if (text_names_match(name, "listeners")) {
        if (!is_top || layer->listeners)
            fail(layer->error, "%s: listeners is set twice; keep one, at the top level", place);
        else
            layer->listeners = node;
        return;
    }
    const struct key *key = find_key(name, place, layer->error);
    if (!key)
        return;

    bool is_override = is_top && !layer->path; /* A flag may follow an earlier value. */
    if (!is_top && !key->is_for_listener) {
        fail(layer->error, "%s: %s is for the whole process; move it out of listeners", place,
             key->name);
    } else if (key_is_written(key, listener) && !is_override) {
        fail(layer->error, "%s: %s is a duplicate: the key is set twice, so keep one", place,
             key->name);
    } else {
        const struct reading reading =
            begin_reading(layer, key, listener, origin_of(layer, node), place);
        read_node(&reading, node, key_value(key, listener));
    }
}

static void read_group(struct layer *layer, const config_setting_t *group,
                       struct listener_settings *listener)
{
    for (int i = 0; i < config_setting_length(group); i++)
        read_member(layer, config_setting_get_elem(group, (unsigned)i), listener);
}

static void read_document(struct layer *layer, const char *text)
{
    const struct document document = { layer->path, text, layer->error };
    if (syntax_parse(&document, &layer->tree))
        read_group(layer, config_root_setting(&layer->tree), &layer->settings->top);
}

static void read_entry(struct layer *layer, const config_setting_t *entry,
                       struct listener_settings *listener, struct origin *origins)
{
    *listener = layer->settings->top;
    listener->entry = origin_of(layer, entry);
    listener->origins = memcpy(origins, listener->origins, key_count * sizeof *origins);
    for (size_t i = 0; i < key_count; i++)
        origins[i].is_inherited = true;
    if (config_setting_is_group(entry))
        read_group(layer, entry, listener);
    else
        fail(layer->error, "%s: each listener is a group; write { port = 8007; }",
             NODE_PLACE(layer, entry));
}

static bool count_listeners(const struct layer *layer, size_t *total)
{
    const char *place = NODE_PLACE(layer, layer->listeners);
    size_t count = (size_t)config_setting_length(layer->listeners);
    if (!config_setting_is_list(layer->listeners) || count == 0)
        return fail(layer->error,
                    "%s: listeners takes a list of one or more groups; write "
                    "listeners = ( { port = 8007; } );",
                    place);
    *total += count;
    return *total <= LISTENERS_MAX ||
           fail(layer->error, "%s: listeners has %zu entries; the limit is %d", place, *total,
                LISTENERS_MAX);
}

/* Joins the lists of these layers. Returns whether any has one. */
static bool read_listeners(struct layer *first, const struct layer *end)
{
    size_t total = 0;
    for (const struct layer *layer = first; layer < end; layer++)
        if (layer->listeners && !count_listeners(layer, &total))
            return true;
    if (total == 0)
        return false;

    struct settings *settings = first->settings;
    struct listener_settings *next = arena_alloc(&settings->arena, total * sizeof *next);
    struct origin *origins = arena_alloc(&settings->arena, total * key_count * sizeof *origins);
    if (!next || !origins)
        return !fail_memory(first->error);
    settings->listeners = next;
    settings->listener_count = total;
    for (struct layer *layer = first; layer < end; layer++) {
        for (int i = 0; layer->listeners && i < config_setting_length(layer->listeners); i++) {
            read_entry(layer, config_setting_get_elem(layer->listeners, (unsigned)i), next++,
                       origins);
            origins += key_count;
        }
    }
    return true;
}

static void read_defaults(struct settings *settings, struct error *error)
{
    for (const struct key *key = keys; key < keys + key_count; key++) {
        const struct reading reading = { key, "default", "", &settings->arena, error, NULL };
        if (key->initial)
            key->kind->read(&reading, key->initial, key_value(key, &settings->top));
    }

    unsigned memory_mib = cgroup_memory_mib(CGROUP_MEMBERSHIP, CGROUP_MOUNT_POINT);
    settings->max_buffer_mib = MIN(settings->max_buffer_mib, (long)MAX(memory_mib / 4, 1));

    const char *folders = getenv("RUNTIME_DIRECTORY");
    if (!folders || *folders != '/')
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s/control", (int)strcspn(folders, ":"), folders);
    const struct reading reading = {
        key_find("control_socket"), "RUNTIME_DIRECTORY", "", &settings->arena, error, NULL
    };
    kind_path.read(&reading, path, &settings->control_socket);
}

static void read_text(struct layer *layer, char *text)
{
    if (!layer->salvaged_word) {
        read_document(layer, text);
        return;
    }
    for (const char *line; (line = strsep(&text, "\r\n"));)
        if (strcasestr(line, layer->salvaged_word))
            read_document(layer, line);
}

static void read_file(struct layer *layer, const struct settings_source *source)
{
    struct settings *settings = layer->settings;
    /* Not stat: a link whose target has gone is an accident, not a wish for the defaults. */
    if (source->may_be_missing && lstat(source->path, &(struct stat){ 0 }) < 0 && errno == ENOENT)
        return;
    char *text = document_read_file(source->path, layer->error);
    if (!text)
        return;

    /* Only the folder is resolved: a file that is a link has its neighbours beside the link. */
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", source->path);
    layer->path = settings->path = arena_copy_text(&settings->arena, path, strlen(path));
    if (layer->path && realpath(dirname(path), layer->folder))
        read_text(layer, text);
    else
        fail_to_read(layer->error, "%s: cannot read the settings file", source->path);
    free(text);
}

/* Whether an -o value needs libconfig: a list or a quoted string. "[::1]" is a bare address. */
static bool is_in_file_syntax(const char *name, const char *value)
{
    size_t length = strlen(value);
    const struct key *key = key_find(name);
    bool is_list =
        key && key->kind->read_list && *value == '[' &&
        (key->kind->has_number_items || strchr("\"]", value[1 + strspn(value + 1, " ")]));
    return is_list || text_names_match(name, "listeners") ||
           (length >= 2 && value[0] == '"' && value[length - 1] == '"');
}

static void read_override(struct layer *layer, const char *override)
{
    static const char place[] = "command line";
    struct settings *settings = layer->settings;
    char *value = arena_copy_text(&settings->arena, override, strlen(override));
    if (!value) {
        fail_memory(layer->error);
        return;
    }
    const char *name = text_trim(strsep(&value, "="));
    if (!value) {
        fail(layer->error, "%s: -o %.80s has no value; write -o KEY=VALUE", place, name);
        return;
    }
    value += strspn(value, " ");
    if (is_in_file_syntax(name, value)) {
        read_document(layer, override);
        return;
    }
    const struct key *key = find_key(name, place, layer->error);
    if (!key)
        return;
    const struct reading reading =
        begin_reading(layer, key, &settings->top, origin_of(layer, NULL), place);
    key->kind->read(&reading, value, key_value(key, &settings->top));
}

/* The first flag for a list replaces the file's items, and further flags add to it. */
static void add_up_lists(struct settings *settings, const struct list_part *const *parts,
                         struct error *error)
{
    for (size_t i = 0; i < key_count; i++)
        if (parts[i] && parts[i]->earlier)
            kind_read_parts(
                &(struct reading){ &keys[i], "command line", "", &settings->arena, error, NULL },
                parts[i], key_value(&keys[i], &settings->top));
}

static void read_layers(struct layer *layers, struct settings *settings,
                        const struct settings_source *source, const char *salvaged_word,
                        struct error *error)
{
    const struct list_part **parts = arena_alloc(&settings->arena, key_count * sizeof(void *));
    if (!parts) {
        fail_memory(error);
        return;
    }
    struct error ignored = { 0 };
    for (size_t i = 0; i <= source->override_count; i++) {
        struct layer *layer = &layers[i];
        *layer = (struct layer){ .settings = settings,
                                 .parts = parts,
                                 .salvaged_word = salvaged_word,
                                 .error = salvaged_word && i == 0 ? &ignored : error };
        config_init(&layer->tree);
        if (!getcwd(layer->folder, sizeof layer->folder))
            layer->folder[0] = '.';
        if (i > 0)
            read_override(layer, source->overrides[i - 1]);
        else if (source->path)
            read_file(layer, source);
    }
    add_up_lists(settings, parts, error);
    struct layer *flags = layers + 1;
    if (!salvaged_word && !read_listeners(flags, flags + source->override_count))
        read_listeners(layers, flags);
    for (size_t i = 0; i <= source->override_count; i++)
        config_destroy(&layers[i].tree);
}

static void derive_http_listener(struct settings *settings)
{
    enum { HTTP_BACKLOG = 128 };
    uint16_t port = (uint16_t)settings->metrics_port;
    settings->http_port = (struct port_range){ port, port };
    settings->http = settings->defaults;
    settings->http.port = (struct ports){ &settings->http_port, 1 };
    settings->http.address = settings->metrics_address;
    settings->http.freebind = settings->top.freebind;
    settings->http.backlog = HTTP_BACKLOG;
}

static struct settings *read_settings(const struct settings_source *source,
                                      const char *salvaged_word, struct error *error)
{
    struct settings *settings = calloc(1, sizeof *settings + key_count * sizeof(struct origin));
    struct layer *layers = calloc(1 + source->override_count, sizeof *layers);
    if (!settings || !layers) {
        free(settings);
        free(layers);
        fail_memory(error);
        return NULL;
    }
    settings->references = 1;
    settings->top.owner = settings;
    settings->top.origins = (struct origin *)(settings + 1);
    settings->listeners = &settings->top;
    settings->listener_count = 1;

    read_defaults(settings, error);
    settings->defaults = settings->top;
    read_layers(layers, settings, source, salvaged_word, error);
    derive_http_listener(settings);
    free(layers);
    return settings;
}

bool settings_source_is_pipe(const struct settings_source *source)
{
    struct stat status;
    return stat(source->path, &status) == 0 && S_ISFIFO(status.st_mode);
}

bool settings_source_locate(const struct settings_source *source, char path[static PATH_MAX])
{
    char copy[PATH_MAX];
    char folder[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", source->path);
    const char *slash = strrchr(source->path, '/');
    return realpath(dirname(copy), folder) &&
           snprintf(path, PATH_MAX, "%s/%s", folder, slash ? slash + 1 : source->path) < PATH_MAX;
}

bool settings_source_names(const struct settings_source *source, const char *path)
{
    char own[PATH_MAX];
    struct stat ours;
    struct stat theirs;
    return text_equal(settings_source_locate(source, own) ? own : source->path, path) ||
           (stat(source->path, &ours) == 0 && stat(path, &theirs) == 0 &&
            ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino);
}

struct settings *settings_salvage(const struct settings_source *source, const char *word,
                                  struct error *error)
{
    return read_settings(source, word, error);
}

struct settings *settings_read(const struct settings_source *source, struct error *error)
{
    unsigned earlier_problems = error->count;
    struct settings *settings = read_settings(source, NULL, error);
    if (error->count == earlier_problems)
        return settings;
    settings_release(settings);
    return NULL;
}

/* The rules run only if every value was read, since a refused one would cause false reports. */
struct settings *settings_load(const struct settings_source *source, struct error *error)
{
    unsigned earlier_problems = error->count;
    struct settings *settings = settings_read(source, error);
    if (settings)
        rules_apply(settings, error);
    if (error->count == earlier_problems)
        return settings;
    settings_release(settings);
    return NULL;
}
