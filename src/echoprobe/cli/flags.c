#include "echoprobe/cli/flags.h"

#include "echoprobe/cli/endpoint.h"
#include "echoprobe/cli/expectations.h"
#include "lib/base/text.h"

#include <assert.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WEEK = 7 * 24 * 3600, YEAR = 365 * 24 * 3600 };
enum { BYTES_MAX = 1 << 30, CONNECTIONS_MAX = 1000000, RATE_MAX = 10000000 };

static const char *const tls_versions[] = { "1.0", "1.1", "1.2", "1.3", NULL };

#define FLAG(text, field, type, value)                                                             \
    .name = (text), .offset = offsetof(struct probe_options, field), .kind = (type),               \
    .argument = (value)

#define THRESHOLD(...) FLAG(__VA_ARGS__), .is_single = true

const struct flag flags[] = {
    { FLAG("udp", switches.udp, SWITCH, NULL), .help = "use UDP" },
    { FLAG("dtls", switches.dtls, SWITCH, NULL), .help = "use DTLS 1.2 over UDP, verified" },
    { FLAG("tls", switches.tls, SWITCH, NULL),
      .help = "use TLS, verified; the next nine flags imply it" },
    { FLAG("ssl", switches.tls, SWITCH, NULL), .help = "the same as --tls" },
    { FLAG("ca", ca, TEXT, "PATH"), .help = "trust this file or directory, not the system's" },
    { FLAG("cert", cert, TEXT, "FILE"), .help = "present this client certificate" },
    { FLAG("key", key, TEXT, "FILE"), .help = "its key, unless that is in the same file" },
    { FLAG("sni", sni, TEXT, "NAME"), .help = "send and verify this name, not HOST" },
    { FLAG("insecure", insecure, SWITCH, NULL), .help = "do not verify the server" },
    { FLAG("psk-file", psk_file, TEXT, "FILE"),
      .help = "use the first pre-shared key in this file" },
    { FLAG("alpn", alpn, TEXT, "LIST"), .help = "offer these application protocols" },
    { FLAG("tls-version", tls_version, CHOICE, "VERSION"), .choices = tls_versions,
      .help = "use only 1.0, 1.1, 1.2 or 1.3" },
    { FLAG("ipv4", ipv4, SWITCH, NULL), .letter = '4', .help = "use only IPv4" },
    { FLAG("ipv6", ipv6, SWITCH, NULL), .letter = '6', .help = "use only IPv6" },
    { FLAG("greeting", greeting, SWITCH, NULL),
      .help = "expect one line before the echo; over UDP, ask WHO?" },
    { FLAG("expect-greeting", expect_greeting, PATTERN, "GLOB"), .is_single = true,
      .help = "every greeting must match, as with 'eu-*'" },
    { FLAG("source", source, TEXT, "ADDRESS"), .help = "connect from this address" },
    { FLAG("proxy-protocol", proxy_protocol, PROXY_VERSION, "[1|2]"), .min = 1, .max = 2,
      .help = "send a PROXY header, of version 1 unless told" },
    { FLAG("via", via, PROXY_URL, "URL"), .is_single = true,
      .help = "use a proxy: http://HOST:PORT or socks5://HOST:PORT" },
    { FLAG("json", json, SWITCH, NULL), .help = "print one JSON object, and nothing else" },
    { FLAG("help", help, SWITCH, NULL), .letter = 'h',
      .help = "list the commands, or a command's own flags" },
    { FLAG("common-flags", common_flags, SWITCH, NULL), .help = "print this list" },
    { FLAG("version", version, SWITCH, NULL), .letter = 'V', .help = "print the version" },

    { FLAG("timeout", timeout, SECONDS, "SECONDS"), .min = 0.001, .max = WEEK },
    { FLAG("json-lines", json_lines, SWITCH, NULL) },
    { FLAG("plot", plot, OUTPUT_FILE, "FILE"), .is_single = true },
    { FLAG("metrics", metrics, LOCAL_PORT, "[ADDR:]PORT"), .is_single = true },
    { FLAG("ping", ping, INTEGER, "PORT"), .min = 1, .max = UINT16_MAX, .is_single = true },
    { FLAG("count", count, INTEGER, "N"), .letter = 'c', .min = 1, .max = INT_MAX },
    { FLAG("interval", interval, SECONDS, "SECONDS"), .letter = 'i', .max = WEEK },
    { FLAG("size", size, INTEGER, "BYTES"), .letter = 's', .min = 1, .max = BYTES_MAX },
    { FLAG("connections", connections, INTEGER, "N"), .letter = 'C', .max = CONNECTIONS_MAX },
    { FLAG("duration", duration, SECONDS, "SECONDS"), .letter = 'd', .min = 0.001, .max = YEAR },
    { FLAG("mode", mode, CHOICE, "MODE"), .choices = mode_names },
    { FLAG("direction", direction, CHOICE, "WAY"), .choices = direction_names },
    { FLAG("rate", rate, NUMBER, "N"), .min = 0.001, .max = RATE_MAX },
    { FLAG("ramp", ramp, NUMBER, "N"), .min = 0.001, .max = RATE_MAX },
    { FLAG("window", window, INTEGER, "BYTES"), .min = 1, .max = BYTES_MAX },
    { FLAG("threads", threads, INTEGER, "N"), .min = 1, .max = THREADS_MAX },
    { FLAG("max", max, SECONDS, "SECONDS"), .min = 0.01, .max = WEEK },
    { FLAG("resolution", resolution, SECONDS, "SECONDS"), .min = 0.01, .max = WEEK },
    { FLAG("only", only, TEXT, "TESTS"), .is_single = true },
    { FLAG("skip", skip, TEXT, "TESTS"), .is_single = true },
    { THRESHOLD("max-loss", max_loss, NUMBER, "PERCENT"), .max = 100 },
    { THRESHOLD("max-p99", max_p99, NUMBER, "MS"), .max = 1000.0 * WEEK },
    { THRESHOLD("min-rate", min_rate, NUMBER, "N"), .max = BYTES_MAX },
    { THRESHOLD("max-outage", max_outage, SECONDS, "SECONDS"), .max = WEEK },
    { THRESHOLD("max-dropped", max_dropped, INTEGER, "N"), .max = INT_MAX },
    { THRESHOLD("min-mtu", min_mtu, INTEGER, "BYTES"), .min = 1, .max = UINT16_MAX },
    { THRESHOLD("expect-share", expect_share, SHARES, "LIST") },
    { THRESHOLD("tolerance", tolerance, NUMBER, "POINTS"), .max = 100 },
    { THRESHOLD("blocked", blocked, PORT_LIST, "PORTS") },
    { 0 },
};

static_assert(COUNT_OF(flags) <= FLAGS_MAX, "the parser has a place for each flag");

const struct flag *flag_named(const char *name)
{
    const struct flag *flag = flags;
    while (flag->name && strcmp(flag->name, name) != 0)
        flag++;
    return flag->name ? flag : NULL;
}

static bool read_number(const struct flag *flag, const char *text, void *value, struct error *error)
{
    bool is_whole = flag->kind == INTEGER || flag->kind == PROXY_VERSION;
    const char *unit = flag->kind == SECONDS ? "seconds" : "a number";
    char *end;
    double number = strtod(text, &end);
    if (!*text || *end || text[strspn(text, is_whole ? "0123456789" : "0123456789.")] ||
        number < flag->min || number > flag->max)
        return fail(error, "--%s is \"%.40s\"; use %s from %.10g to %.10g, with no unit",
                    flag->name, text, is_whole ? "a whole number" : unit, flag->min, flag->max);
    if (is_whole)
        *(long *)value = (long)number;
    else if (flag->kind == SECONDS)
        *(nanos *)value = (nanos)(number * SECOND + 0.5);
    else
        *(double *)value = number;
    return true;
}

static bool read_choice(const struct flag *flag, const char *text, int *value, struct error *error)
{
    char list[TEXT_CHOICES_SIZE] = "";
    for (int i = 0; flag->choices[i]; i++) {
        if (strcasecmp(flag->choices[i], text) == 0) {
            *value = i;
            return true;
        }
        const char *separator = flag->choices[i + 1] ? ", " : " or ";
        size_t length = strlen(list);
        snprintf(list + length, sizeof list - length, "%s%s", i ? separator : "", flag->choices[i]);
    }
    return fail(error, "--%s is \"%.40s\"; use %s", flag->name, text, list);
}

bool flag_read(const struct flag *flag, const char *text, struct probe_options *options,
               struct error *error)
{
    void *value = (char *)options + flag->offset;
    switch (flag->kind) {
    case SWITCH:
        *(bool *)value = true;
        return true;
    case TEXT:
        *(const char **)value = text;
        return *text || fail(error, "--%s is empty; give it a value", flag->name);
    case PATTERN:
        *(const char **)value = text;
        return expectations_check_pattern(text, error);
    case OUTPUT_FILE:
        *(const char **)value = text;
        return (*text && *text != '-') ||
               fail(error, "--%s is \"%.40s\"; give it the name of a file", flag->name, text);
    case PROXY_URL:
        return endpoint_read_proxy(value, text, error);
    case LOCAL_PORT:
        options->metrics.is_given = true;
        return endpoint_read_local(&options->metrics.address, text, error);
    case PORT_LIST:
        return endpoint_read_ports(value, "--blocked", text, true, error);
    case SHARES:
        return expectations_read_shares(value, text, error);
    case CHOICE:
        return read_choice(flag, text, value, error);
    case PROXY_VERSION:
        return read_number(flag, text ? text + (*text == 'v') : "1", value, error);
    default:
        return read_number(flag, text, value, error);
    }
}
