/* The kinds of value. Each is read from text, so the file and -o share one parser. */
#pragma once

#include "settings/keys.h"

struct reading {
    const struct key *key;
    const char *place;
    const char *folder; /* where a relative path starts */
    struct arena *arena;
    struct error *error;
};

struct kind {
    bool (*read)(const struct reading *, const char *text, void *value);
    void (*write)(const struct key *, const void *value, FILE *);
    /* NULL: the kind always has a value. */
    bool (*is_none)(const void *value);
    /* A number in its place would not keep its spelling. */
    bool needs_quotes;
    /* Only for lists, whose items lie in the arena. */
    bool (*read_list)(const struct reading *, struct text_list, void *value);
};

extern const struct kind kind_integer;          /* long */
extern const struct kind kind_optional_integer; /* long, or NO_NUMBER for "none" */
extern const struct kind kind_seconds;          /* nanos, to the microsecond */
extern const struct kind kind_milliseconds;     /* likewise */
extern const struct kind kind_boolean;          /* bool */
extern const struct kind kind_choice;           /* int: an index into the key's choices */
extern const struct kind kind_text;             /* const char *, or NULL for "" */
extern const struct kind kind_label;            /* text: one line of UTF-8 */
extern const struct kind kind_path;             /* text: made absolute */
extern const struct kind kind_greeting;         /* text: a good template */
extern const struct kind kind_hosts;            /* struct hosts */
extern const struct kind kind_words;            /* struct text_list */
extern const struct kind kind_networks;         /* struct network_list */

/* Fails with "PLACE: KEY is VALUE; REMEDY". */
bool kind_refuse(const struct reading *, const char *text, const char *remedy, ...)
    PRINTF_LIKE(3, 4);

/* As a string that libconfig reads back to the same bytes. */
void kind_write_quoted(const char *text, FILE *);
