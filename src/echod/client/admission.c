#include "echod/client/admission.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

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
        log_warning("descriptor limit is too low for max_connections",
                    field_number("max_connections", wanted), field_number("room", capacity));
    admission->capacity = capacity;
    admission->is_limited_by_descriptors = wanted == 0 || wanted > capacity;
    admission->limit = admission->is_limited_by_descriptors ? capacity : wanted;
    admission->client_limit = settings->max_connections_per_client;
}

bool admission_shrink(struct admission *admission, long capacity)
{
    if (capacity >= admission->capacity)
        return true;
    long before = admission->limit;
    admission->limit = MIN(before, capacity);
    if (admission->open <= capacity)
        return true;
    admission->limit = before;
    return false;
}

static bool refuse(struct admission *admission, const struct applicant *applicant,
                   enum refusal refusal)
{
    atomic_fetch_add(&applicant->listener->counters->refused[refusal], 1);
    if (!log_limit_allows(&admission->refusals[refusal], 1))
        return false;
    bool is_total = refusal == REFUSED_MAX_CONNECTIONS;
    bool is_by_list =
        refusal == REFUSED_ALLOW || refusal == REFUSED_DENY || refusal == REFUSED_PROXY_TRUSTED;
    bool has_limit = is_total || refusal == REFUSED_MAX_CONNECTIONS_PER_CLIENT;
    long limit = is_total ? admission->limit : admission->client_limit;
    log_write(&(struct log_record){
        .level = LEVEL_WARNING,
        .message = is_by_list ? "client refused" : "limit reached",
        .fields = FIELDS(field_text("key", refusal_names[refusal]),
                         field_if(has_limit, field_number("limit", limit)),
                         field_if(is_total && admission->is_limited_by_descriptors,
                                  field_text("cause", "descriptor limit")),
                         field_text("listener", applicant->listener->name),
                         field_address("client", applicant->address)),
        .limit = &admission->refusals[refusal],
        .connection_id = applicant->id,
    });
    return false;
}

bool admit_proxy(struct admission *admission, const struct applicant *applicant)
{
    return networks_contain(&applicant->listener->settings->proxy_trusted.networks,
                            applicant->address) ||
           refuse(admission, applicant, REFUSED_PROXY_TRUSTED);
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

bool admit_client(struct admission *admission, const struct applicant *applicant,
                  struct ticket *ticket)
{
    enum access access = listener_access(applicant->listener, applicant->address);
    if (!access_admits(access))
        return refuse(admission, applicant, access == ACCESS_DENIED ? REFUSED_DENY : REFUSED_ALLOW);
    long limit = admission->client_limit;
    if (limit == 0)
        return true;
    ticket->has_client_place = take_client_place(admission, &applicant->address->ip, limit);
    return ticket->has_client_place ||
           refuse(admission, applicant, REFUSED_MAX_CONNECTIONS_PER_CLIENT);
}

bool admit_connection(struct admission *admission, const struct applicant *applicant,
                      struct ticket *ticket)
{
    long limit = admission->limit;
    long open = admission->open;
    while (open < limit && !ticket->has_place)
        ticket->has_place = atomic_compare_exchange_weak(&admission->open, &open, open + 1);
    return ticket->has_place || refuse(admission, applicant, REFUSED_MAX_CONNECTIONS);
}

/* A quarter stays free, so that idle sessions cannot stall the output of the connections. */
bool admit_memory(struct admission *admission, const struct applicant *applicant,
                  const struct buffer_account *account, long long size)
{
    long long limit = account->budget->limit;
    return !limit || buffer_account_total(account) + size <= limit / 4 * 3 ||
           refuse(admission, applicant, REFUSED_MAX_BUFFER_MIB);
}

void admission_release(struct admission *admission, const struct ticket *ticket,
                       const struct address *client)
{
    if (ticket->has_client_place)
        free_client_place(admission, &client->ip);
    if (ticket->has_place)
        atomic_fetch_sub(&admission->open, 1);
}
