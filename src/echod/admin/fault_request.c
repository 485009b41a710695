#include "echod/admin/fault_request.h"

#include "echod/settings/fault_patch.h"

#include <event2/http.h>
#include <stdlib.h>
#include <string.h>

enum { AT_COMMAND, AT_FORMAT, AT_TARGET, AT_REST };

static bool split(struct fault_request *request, const char *line, size_t *count,
                  struct error *error)
{
    char *copy = strdup(line);
    request->words = calloc(strlen(line) + 2, sizeof(char *));
    bool is_good = copy && request->words;
    if (!is_good)
        fail_memory(error);
    for (char *rest = copy, *word; is_good && (word = strsep(&rest, " "));) {
        size_t size = 0;
        char *decoded = request->words[(*count)++] = evhttp_uridecode(word, 0, &size);
        is_good = decoded ? strlen(decoded) == size || fail(error, "a word has a NUL in it")
                          : fail_memory(error);
    }
    free(copy);
    return is_good;
}

static bool read_manner(struct fault_order *order, const char *word, struct error *error)
{
    for (int i = 0; close_with_names[i]; i++) {
        if (text_names_match(close_with_names[i], word)) {
            order->manner = i;
            return true;
        }
    }
    return fail(error, "echod: --drop cannot end a connection with \"%.80s\"; use %s", word,
                text_list_choices((char[TEXT_CHOICES_SIZE]){ 0 }, close_with_names));
}

bool fault_request_read(struct fault_request *request, const char *line, struct error *error)
{
    size_t count = 0;
    if (!split(request, line, &count, error))
        return false;
    char *const *words = request->words;
    if (count < AT_REST || !((request->as_json = text_equal(words[AT_FORMAT], "json")) ||
                             text_equal(words[AT_FORMAT], "text")))
        return fail(error, "the request needs \"text\" or \"json\", and a target");
    struct fault_order *order = &request->order;
    request->command = words[AT_COMMAND];
    request->target = words[AT_TARGET];
    size_t rest = count - AT_REST;
    if (text_equal(request->command, "inject") && rest > 0) {
        order->verb = ORDER_INJECT;
        order->patch = fault_patch_read((const char *const *)words + AT_REST, rest, error);
        return order->patch;
    }
    if (text_equal(request->command, "heal") && rest == 0) {
        order->verb = ORDER_HEAL;
        return true;
    }
    if (text_equal(request->command, "drop") && rest <= 1) {
        order->verb = ORDER_DROP;
        return read_manner(order, rest ? words[AT_REST] : "reset", error);
    }
    return fail(error, "the request has the wrong number of words");
}

void fault_request_clear(struct fault_request *request)
{
    settings_release((struct settings *)request->order.patch);
    for (char **word = request->words; word && *word; word++)
        free(*word);
    free(request->words);
}
