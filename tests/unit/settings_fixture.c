#include "settings_fixture.h"

#include "echod/settings/print.h"
#include "scratch.h"

#include <stdlib.h>

enum { KEPT_MAX = 8 };

static struct {
    struct settings *settings[KEPT_MAX];
    size_t settings_count;
    char *texts[KEPT_MAX];
    size_t text_count;
    struct error error;
} kept;

static void release_kept(void)
{
    while (kept.settings_count)
        settings_release(kept.settings[--kept.settings_count]);
    while (kept.text_count)
        free(kept.texts[--kept.text_count]);
}

void settings_fixture_use(TCase *tests)
{
    scratch_use(tests);
    tcase_add_checked_fixture(tests, NULL, release_kept);
}

const struct settings *loaded_from(const struct settings_source *source)
{
    struct error error = { 0 };
    struct settings *settings = settings_load(source, &error);
    ck_assert_msg(settings && error.count == 0, "refused: %s", error.text);
    ck_assert_uint_lt(kept.settings_count, KEPT_MAX);
    kept.settings[kept.settings_count++] = settings;
    return settings;
}

const struct error *refused_from(const struct settings_source *source)
{
    kept.error = (struct error){ 0 };
    struct settings *settings = settings_load(source, &kept.error);
    ck_assert_msg(!settings, "loaded as: %s", printed(settings));
    ck_assert_uint_gt(kept.error.count, 0);
    ck_assert(!kept.error.out_of_resources);
    return &kept.error;
}

static struct settings_source source_of(const char *text, const char *const *overrides)
{
    struct settings_source source = { .path = "echod.conf", .overrides = overrides };
    while (overrides && overrides[source.override_count])
        source.override_count++;
    scratch_write(source.path, text);
    return source;
}

const struct settings *loaded(const char *text, const char *const *overrides)
{
    struct settings_source source = source_of(text, overrides);
    return loaded_from(&source);
}

const struct error *refused(const char *text, const char *const *overrides)
{
    struct settings_source source = source_of(text, overrides);
    return refused_from(&source);
}

const char *printed(const struct settings *settings)
{
    ck_assert_uint_lt(kept.text_count, KEPT_MAX);
    char **text = &kept.texts[kept.text_count++];
    size_t size;
    FILE *file = open_memstream(text, &size);
    ck_assert_ptr_nonnull(file);
    settings_print(settings, file);
    ck_assert_int_eq(fclose(file), 0);
    return *text;
}
