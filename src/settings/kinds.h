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
};

extern const struct kind kind_integer; /* long */
extern const struct kind kind_seconds; /* nanos, to the microsecond */
extern const struct kind kind_boolean; /* bool */
extern const struct kind kind_choice;  /* int: an index into the key's choices */
extern const struct kind kind_label;   /* const char *, or NULL for "" */
extern const struct kind kind_path;    /* const char *, absolute, or NULL for "" */
extern const struct kind kind_hosts;   /* struct hosts */

/* Fails with "PLACE: KEY is VALUE; REMEDY". */
bool kind_refuse(const struct reading *, const char *text, const char *remedy, ...)
    PRINTF_LIKE(3, 4);

/* As a string that libconfig reads back to the same bytes. */
void kind_write_quoted(const char *text, FILE *);
