/* The kinds of value. Each is read from text, so the file and -o share one parser. */
#pragma once

#include "echod/settings/key.h"

/* The items that one flag gave for a list, after those of the flags before it. */
struct list_part {
    struct text_list list;
    const struct list_part *earlier;
};

/* One value that is being read, and where it was written. */
struct reading {
    const struct key *key;
    const char *place;
    const char *folder; /* where a relative path starts */
    struct arena *arena;
    struct error *error;
    const struct list_part **parts; /* For a flag, a list's items are also gathered here. */
};

struct kind {
    bool (*read)(const struct reading *, const char *text, void *value);
    void (*write)(const struct key *, const void *value, FILE *);
    /* NULL: the kind always has a value. */
    bool (*is_none)(const void *value);
    /* NULL: two values are equal if their bytes are. */
    bool (*equals)(const void *, const void *);
    /* The value must be a string, since libconfig would respell a number: 1.10 as 1.1. */
    bool needs_quotes;
    /* Only for lists, whose items lie in the arena. */
    bool (*read_list)(const struct reading *, struct text_list, void *value);
    bool has_number_items; /* Numbers may stand in the list without quotes. */
};

/* Each kind, with the type that a field of that kind must have. */
extern const struct kind kind_integer;
typedef long integer_value;
extern const struct kind kind_optional_integer; /* NO_NUMBER stands for "none" */
typedef long optional_integer_value;
extern const struct kind kind_record_size; /* NO_NUMBER stands for "match" */
typedef long record_size_value;
extern const struct kind kind_seconds; /* to the microsecond */
typedef nanos seconds_value;
extern const struct kind kind_milliseconds;
typedef nanos milliseconds_value;
extern const struct kind kind_percent;
typedef double percent_value;
extern const struct kind kind_ports;
typedef struct ports ports_value;
extern const struct kind kind_boolean;
typedef bool boolean_value;
extern const struct kind kind_choice; /* an index into the key's choices */
typedef int choice_value;
extern const struct kind kind_text; /* NULL stands for "" */
typedef const char *text_value;
extern const struct kind kind_label; /* text: one line of UTF-8 */
typedef const char *label_value;
extern const struct kind kind_path; /* text, made absolute */
typedef const char *path_value;
extern const struct kind kind_greeting;
typedef struct greeting greeting_value;
extern const struct kind kind_hosts;
typedef struct hosts hosts_value;
extern const struct kind kind_words;
typedef struct text_list words_value;
extern const struct kind kind_host_names; /* words, without the dot that ends a full name */
typedef struct text_list host_names_value;
extern const struct kind kind_networks;
typedef struct network_list networks_value;

/* Fails with "PLACE: KEY is VALUE; REMEDY". */
bool kind_refuse(const struct reading *, const char *text, const char *remedy, ...)
    PRINTF_LIKE(3, 4);

/* Reads the items with the kind's `read_list`, and gathers them if the reading asks for that. */
bool kind_read_list(const struct reading *, struct text_list, void *value);

/* Reads the items of all the parts as one list. */
bool kind_read_parts(const struct reading *, const struct list_part *last, void *value);

/* The `read` of a list that was given as one text, with commas between its items. */
bool kind_read_joined(const struct reading *, const char *text, void *value);

/* As a string that libconfig reads back to the same bytes. */
void kind_write_quoted(const char *text, FILE *);
