#include "echod/settings/parse.h"

#include "echod/settings/guard.h"

#include <stdlib.h>
#include <string.h>

bool parse_document(const struct document *document, config_t *tree)
{
    char *guarded = guard_text(document);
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
