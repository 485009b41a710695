/* A file is refused with its name, or it prints as a file that loads back to the same. */
#include "echod/settings/settings.h"

#include "echod/settings/load.h"
#include "echod/settings/print.h"
#include "fuzz.h"
#include "lib/base/log.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int file;
static char path[32];

int LLVMFuzzerInitialize(int *argc, char ***argv) // NOLINT(readability-non-const-parameter)
{
    log_set_level(LEVEL_ERROR);
    file = memfd_create("settings", 0);
    snprintf(path, sizeof path, "/dev/fd/%d", file);
    return 0;
}

/* For the caller to free. NULL: the text was refused. */
static char *load_and_print(const void *text, size_t size)
{
    bool is_written = ftruncate(file, 0) == 0 && pwrite(file, text, size, 0) == (ssize_t)size;
    assert(is_written);
    struct error error = { 0 };
    struct settings *settings = settings_load(&(struct settings_source){ .path = path }, &error);
    if (!settings) {
        assert(strncmp(error.text, path, strlen(path)) == 0 && !error.out_of_resources);
        return NULL;
    }
    char *printed;
    FILE *stream = open_memstream(&printed, &size);
    settings_print(settings, stream);
    fclose(stream);
    settings_release(settings);
    return printed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *first = load_and_print(data, size);
    struct error outside_the_file = { 0 };
    settings_release(
        settings_salvage(&(struct settings_source){ .path = path }, "control", &outside_the_file));
    assert(outside_the_file.count == 0);
    if (!first)
        return 0;
    char *second = load_and_print(first, strlen(first));
    assert(second && strcmp(first, second) == 0);
    free(first);
    free(second);
    return 0;
}
