#include "listener/greeting_facts.h"

#include <string.h>
#include <unistd.h>

size_t greeting_facts_copy(char value[static GREETING_VALUE_SIZE], const char *text)
{
    snprintf(value, GREETING_VALUE_SIZE, "%s", text ? text : "");
    return strlen(value);
}

size_t greeting_facts_get(void *facts, enum greeting_field field, unsigned type,
                          char value[static GREETING_VALUE_SIZE])
{
    const struct greeting_facts *known = facts;
    switch (field) {
    case FIELD_HOST:
        return gethostname(value, GREETING_VALUE_SIZE) == 0 ? strlen(value) : 0;
    case FIELD_LISTENER:
        return greeting_facts_copy(value, known->listener->name);
    case FIELD_WORKER:
        return (size_t)snprintf(value, GREETING_VALUE_SIZE, "%u", known->worker);
    case FIELD_CLIENT:
        return greeting_facts_copy(value, ADDRESS_TEXT(&known->client));
    case FIELD_CLIENT_IP:
        return greeting_facts_copy(value, IP_TEXT(&known->client));
    case FIELD_PEER:
        return greeting_facts_copy(value, ADDRESS_TEXT(&known->peer));
    case FIELD_SERVER:
        return greeting_facts_copy(value, ADDRESS_TEXT(&known->server));
    case FIELD_DESTINATION:
        return greeting_facts_copy(value, ADDRESS_TEXT(&known->destination));
    default:
        return 0;
    }
}
