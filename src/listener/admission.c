#include "listener/admission.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct client {
    struct in6_addr ip;
    long open;
};

void admission_init(struct admission *admission)
{
    *admission = (struct admission){ .clients_lock = PTHREAD_MUTEX_INITIALIZER };
}

void admission_set_limits(struct admission *admission, const struct settings *settings,
                          long capacity)
{
    long wanted = settings->max_connections;
    if (wanted > capacity)
        log_warning("descriptor limit is too low for max_connections max_connections=%ld room=%ld",
                    wanted, capacity);
    admission->is_limited_by_descriptors = wanted == 0 || wanted > capacity;
    admission->limit = admission->is_limited_by_descriptors ? capacity : wanted;
    admission->client_limit = settings->max_connections_per_client;
}

static const char *describe_limit(char text[static 64], const struct admission *admission,
                                  enum refusal refusal)
{
    bool is_total = refusal == REFUSED_MAX_CONNECTIONS;
    if (!is_total && refusal != REFUSED_MAX_CONNECTIONS_PER_CLIENT)
        return "";
    snprintf(text, 64, " limit=%ld%s",
             is_total ? (long)admission->limit : (long)admission->client_limit,
             is_total && admission->is_limited_by_descriptors ? " cause=\"descriptor limit\"" : "");
    return text;
}

static bool refuse(struct admission *admission, const struct listener *listener,
                   const struct address *client, enum refusal refusal)
{
    atomic_fetch_add(&listener->counters->refused[refusal], 1);
    log_limited(&admission->refusals[refusal], 1, "limit reached key=%s%s listener=%s client=%s",
                refusal_names[refusal], describe_limit((char[64]){ 0 }, admission, refusal),
                QUOTED(listener->name), ADDRESS_TEXT(client));
    return false;
}

bool admit_proxy(struct admission *admission, const struct listener *listener,
                 const struct address *peer)
{
    return networks_contain(&listener->settings->proxy_trusted.networks, peer) ||
           refuse(admission, listener, peer, REFUSED_PROXY_TRUSTED);
}

static int compare_clients(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct in6_addr));
}

static struct client *find_or_add_client(struct admission *admission, const struct in6_addr *ip)
{
    struct client **found = tfind(ip, &admission->clients, compare_clients);
    if (found)
        return *found;
    struct client *client = malloc(sizeof *client);
    if (!client)
        return NULL;
    *client = (struct client){ .ip = *ip };
    if (tsearch(client, &admission->clients, compare_clients))
        return client;
    free(client);
    return NULL;
}

static bool take_client_place(struct admission *admission, const struct in6_addr *ip, long limit)
{
    pthread_mutex_lock(&admission->clients_lock);
    struct client *client = find_or_add_client(admission, ip);
    bool has_room = client && client->open < limit;
    if (has_room)
        client->open++;
    pthread_mutex_unlock(&admission->clients_lock);
    return has_room;
}

static void free_client_place(struct admission *admission, const struct in6_addr *ip)
{
    pthread_mutex_lock(&admission->clients_lock);
    struct client *client = *(struct client **)tfind(ip, &admission->clients, compare_clients);
    if (--client->open == 0) {
        tdelete(ip, &admission->clients, compare_clients);
        free(client);
    }
    pthread_mutex_unlock(&admission->clients_lock);
}

bool admit_client(struct admission *admission, const struct listener *listener,
                  const struct address *client, struct ticket *ticket)
{
    enum access access = listener_access(listener, client);
    if (access == ACCESS_DENIED || access == ACCESS_NOT_ALLOWED)
        return refuse(admission, listener, client,
                      access == ACCESS_DENIED ? REFUSED_DENY : REFUSED_ALLOW);
    long limit = admission->client_limit;
    if (limit == 0)
        return true;
    ticket->has_client_place = take_client_place(admission, &client->ip, limit);
    return ticket->has_client_place ||
           refuse(admission, listener, client, REFUSED_MAX_CONNECTIONS_PER_CLIENT);
}

bool admit_connection(struct admission *admission, const struct listener *listener,
                      const struct address *client, struct ticket *ticket)
{
    long limit = admission->limit;
    long open = admission->open;
    while (open < limit && !ticket->has_place)
        ticket->has_place = atomic_compare_exchange_weak(&admission->open, &open, open + 1);
    return ticket->has_place || refuse(admission, listener, client, REFUSED_MAX_CONNECTIONS);
}

void admission_release(struct admission *admission, const struct ticket *ticket,
                       const struct address *client)
{
    if (ticket->has_client_place)
        free_client_place(admission, &client->ip);
    if (ticket->has_place)
        atomic_fetch_sub(&admission->open, 1);
}
