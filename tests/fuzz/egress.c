/* A proxy's answer gets a verdict within its limit, and is quoted as printable text. The first byte
 * chooses the protocol and the login. */
#include "echoprobe/net/egress.h"

#include "fuzz.h"

#include <ctype.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct probe_options options;
    if (size == 0)
        return 0;
    options.via = (struct via){ .protocol = *data & 1 ? VIA_HTTP : VIA_SOCKS5 };
    memset(options.host, 'h', HOST_SIZE - 1);
    memset(options.via.user, 'u', *data & 2 ? LOGIN_SIZE - 1 : 0);
    memset(options.via.password, 'p', LOGIN_SIZE - 1);
    struct egress egress;
    struct problem problem = { 0 };
    egress_begin(&egress, &options, 7);
    enum egress_need need = EGRESS_SEND;
    /* The answer repeats, as from a proxy that never stops. */
    for (size_t i = 0; size > 1 && (need == EGRESS_SEND || need == EGRESS_BYTE); i++) {
        assert(i <= EGRESS_ANSWER_MAX && egress.request_size < sizeof egress.request);
        need = egress_feed(&egress, data[1 + i % (size - 1)], &problem);
    }
    assert((*problem.text != '\0') == (need == EGRESS_REFUSED || need == EGRESS_RUBBISH));
    for (const char *at = problem.text; *at; at++)
        assert(isprint((unsigned char)*at));
    return 0;
}
