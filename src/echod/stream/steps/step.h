/* An opening step gets a connection's first bytes, before the service does. No step knows which
 * comes next: the table in stream/opening.c has the order. */
#pragma once

#include "echod/stream/connection.h"
#include "lib/proto/proxy_header.h"

/* What the PROXY header said, for the steps after it. The core frees it after the last step. */
struct proxy_facts {
    struct proxy_header header;
    size_t size; /* 0 unless the greeting asks for a TLV, which is found in the header's bytes */
    char bytes[];
};

enum step_verdict {
    STEP_MORE,  /* It has used all the bytes, and waits for more. */
    STEP_DONE,  /* The bytes that it did not use go to the next step. */
    STEP_FAILED /* It has called connection_end. */
};

struct step_result {
    enum step_verdict verdict;
    size_t used;
};

struct step {
    bool (*applies)(const struct listener_settings *);
    /* The first call comes as soon as the step is reached, with a size of 0 if nothing has come. */
    struct step_result (*on_input)(struct connection *, const char *bytes, size_t size);
    /* Optional. Comes once, however the step ends. The core then frees `step_state`. */
    void (*on_leave)(struct connection *);
    bool is_costly; /* It may take milliseconds, so it waits for its turn. */
};
