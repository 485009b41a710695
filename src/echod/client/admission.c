#include "echod/client/admission.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct address_count {
    struct in6_addr ip;
    long open;
};

void admission_init(struct admission *admission)
{
    *admission = (struct admission){ .addresses_lock = PTHREAD_MUTEX_INITIALIZER };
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
    admission->address_limit = settings->max_connections_per_client;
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

static const char *remedy_for(enum refusal refusal)
{
    switch (refusal) {
    case REFUSED_MAX_CONNECTIONS:
    case REFUSED_MAX_CONNECTIONS_PER_CLIENT:
        return "raise the limit; a client that has vanished keeps its place until tcp_keepalive or "
               "idle_timeout ends it";
    case REFUSED_MEMORY:
        return "raise the memory limit of echod's cgroup, and reload";
    default:
        return NULL;
    }
}

bool admission_refuse(struct admission *admission, const struct client *client,
                      enum refusal refusal)
{
    atomic_fetch_add(&client->listener->counters->refused[refusal], 1);
    if (!log_limit_allows(&admission->refusals[refusal], 1))
        return false;
    bool is_total = refusal == REFUSED_MAX_CONNECTIONS;
    bool is_by_list =
        refusal == REFUSED_ALLOW || refusal == REFUSED_DENY || refusal == REFUSED_PROXY_TRUSTED;
    bool has_limit = is_total || refusal == REFUSED_MAX_CONNECTIONS_PER_CLIENT;
    long limit = is_total ? admission->limit : admission->address_limit;
    log_write(&(struct log_record){
        .level = LEVEL_WARNING,
        .message = is_by_list ? "client refused" : "limit reached",
        .fields = FIELDS(field_text("key", refusal_names[refusal]),
                         field_if(has_limit, field_number("limit", limit)),
                         field_if(is_total && admission->is_limited_by_descriptors,
                                  field_text("cause", "descriptor limit")),
                         field_text("listener", client->listener->name),
                         field_address("client", &client->address),
                         field_text("remedy", remedy_for(refusal))),
        .limit = &admission->refusals[refusal],
        .connection_id = client->id,
    });
    return false;
}

bool admit_proxy(struct admission *admission, const struct client *client)
{
    return networks_contain(&client->listener->settings->proxy_trusted.networks,
                            &client->address) ||
           admission_refuse(admission, client, REFUSED_PROXY_TRUSTED);
}

static int compare_ips(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct in6_addr));
}

static struct address_count *find_or_add(struct admission *admission, const struct in6_addr *ip)
{
    struct address_count **found = tfind(ip, &admission->addresses, compare_ips);
    if (found)
        return *found;
    struct address_count *count = malloc(sizeof *count);
    if (!count)
        return NULL;
    *count = (struct address_count){ .ip = *ip };
    if (tsearch(count, &admission->addresses, compare_ips))
        return count;
    free(count);
    return NULL;
}

static bool take_address_place(struct admission *admission, const struct in6_addr *ip, long limit)
{
    pthread_mutex_lock(&admission->addresses_lock);
    struct address_count *count = find_or_add(admission, ip);
    bool has_room = count && count->open < limit;
    if (has_room)
        count->open++;
    pthread_mutex_unlock(&admission->addresses_lock);
    return has_room;
}

static void free_address_place(struct admission *admission, const struct in6_addr *ip)
{
    pthread_mutex_lock(&admission->addresses_lock);
    struct address_count *count =
        *(struct address_count **)tfind(ip, &admission->addresses, compare_ips);
    if (--count->open == 0) {
        tdelete(ip, &admission->addresses, compare_ips);
        free(count);
    }
    pthread_mutex_unlock(&admission->addresses_lock);
}

bool admit_address(struct admission *admission, struct client *client)
{
    enum access access = listener_access(client->listener, &client->address);
    if (!access_admits(access))
        return admission_refuse(admission, client,
                                access == ACCESS_DENIED ? REFUSED_DENY : REFUSED_ALLOW);

    long limit = admission->address_limit;
    if (limit == 0)
        return true;
    client->has_address_place = take_address_place(admission, &client->address.ip, limit);
    return client->has_address_place ||
           admission_refuse(admission, client, REFUSED_MAX_CONNECTIONS_PER_CLIENT);
}

bool admit_to_place(struct admission *admission, struct client *client)
{
    long limit = admission->limit;
    long open = admission->open;
    while (open < limit && !client->has_place)
        client->has_place = atomic_compare_exchange_weak(&admission->open, &open, open + 1);
    return client->has_place || admission_refuse(admission, client, REFUSED_MAX_CONNECTIONS);
}

void admission_release(struct admission *admission, const struct client *client)
{
    if (client->has_address_place)
        free_address_place(admission, &client->address.ip);
    if (client->has_place)
        atomic_fetch_sub(&admission->open, 1);
}
