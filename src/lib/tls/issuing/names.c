#include "lib/tls/issuing/names.h"

#include "lib/base/address.h"
#include "lib/base/log.h"
#include "lib/tls/issuing/identity.h"

#include <ifaddrs.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"

/* A host may have hundreds of addresses, and a device must hold the whole certificate. */
enum { OWN_ADDRESSES_MAX = 16, LABEL_MAX = 63 };

static bool is_host_name(const char *name)
{
    if (!name[strspn(name, "0123456789.")])
        return false;
    for (name += strncmp(name, "*.", 2) == 0 ? 2 : 0;; name++) {
        size_t length = strspn(name, LABEL_CHARACTERS);
        name += length;
        if (length == 0 || length > LABEL_MAX || *name != '.')
            return length > 0 && length <= LABEL_MAX && !*name;
    }
}

bool names_is_valid(const char *name)
{
    struct address address;
    return address_parse(&address, name) ? address.scope == 0 : is_host_name(name);
}

static bool add(GENERAL_NAMES *names, int type, const char *text)
{
    GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, type, text, 0);
    for (int i = 0; name && i < sk_GENERAL_NAME_num(names); i++) {
        if (GENERAL_NAME_cmp(name, sk_GENERAL_NAME_value(names, i)) == 0) {
            GENERAL_NAME_free(name);
            return true;
        }
    }
    if (name && sk_GENERAL_NAME_push(names, name) > 0)
        return true;
    GENERAL_NAME_free(name);
    return false;
}

/* Mbed TLS 2 ignores IP entries, so an address also stands as a name. Those come last, since a
 * strict client may stop at a name that is not a host's. */
static GENERAL_NAMES *encode(const char *const *texts, size_t count)
{
    GENERAL_NAMES *names = GENERAL_NAMES_new();
    bool is_whole = names;
    struct address address;
    for (size_t i = 0; is_whole && i < count; i++)
        is_whole = address_parse(&address, texts[i]) ? add(names, GEN_IPADD, IP_TEXT(&address))
                                                     : add(names, GEN_DNS, texts[i]);
    for (size_t i = 0; is_whole && i < count; i++)
        is_whole = !address_parse(&address, texts[i]) || add(names, GEN_DNS, IP_TEXT(&address));
    if (is_whole)
        return names;
    GENERAL_NAMES_free(names);
    return NULL;
}

static size_t list_addresses(char texts[static OWN_ADDRESSES_MAX][ADDRESS_TEXT_SIZE])
{
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0) {
        log_warning("cannot list the addresses for the certificate; set ssl_names", field_errno());
        return 0;
    }
    static const int families[] = { AF_INET, AF_INET6 };
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        for (struct ifaddrs *each = all; each && count < OWN_ADDRESSES_MAX; each = each->ifa_next) {
            if (!each->ifa_addr || each->ifa_addr->sa_family != families[i])
                continue;
            struct address address = address_from_socket((union socket_address *)each->ifa_addr);
            if (address.scope == 0)
                address_format_ip(texts[count++], &address);
        }
    }
    freeifaddrs(all);
    return count;
}

static GENERAL_NAMES *encode_own(void)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    enum { FIXED = 4 };
    const char *texts[FIXED + OWN_ADDRESSES_MAX] = { "localhost",
                                                     is_host_name(host) ? host : "localhost",
                                                     "127.0.0.1", "::1" };
    char addresses[OWN_ADDRESSES_MAX][ADDRESS_TEXT_SIZE];
    size_t count = list_addresses(addresses);
    for (size_t i = 0; i < count; i++)
        texts[FIXED + i] = addresses[i];
    return encode(texts, FIXED + count);
}

GENERAL_NAMES *names_encode(const struct text_list *list)
{
    return list->count > 0 ? encode(list->items, list->count) : encode_own();
}

const char *names_common_name(const struct text_list *list)
{
    if (list->count == 0)
        return "localhost";
    return strlen(list->items[0]) <= COMMON_NAME_MAX ? list->items[0] : "echod server";
}
