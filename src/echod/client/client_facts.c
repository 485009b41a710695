#include "echod/client/client_facts.h"

#include "lib/base/socket.h"

#include <openssl/ssl.h>
#include <string.h>

struct client_facts *listing_add(struct listing_slice *slice,
                                 const struct accepted_socket *accepted, nanos opened_at,
                                 const SSL *session)
{
    struct client_facts *facts = &slice->facts[slice->count++];
    *facts = (struct client_facts){
        .id = accepted->id,
        .client = accepted->client,
        .worker = (unsigned)accepted->worker,
        .age = clock_now() - opened_at,
        .rtt_ms = accepted->fd < 0 ? -1 : socket_tcp_facts(accepted->fd).rtt_ms,
        .tls_version = session && SSL_is_init_finished(session) ? SSL_get_version(session) : NULL,
    };
    memcpy(facts->listener, accepted->listener->name, sizeof facts->listener);
    return facts;
}
