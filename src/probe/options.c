#include "probe/options.h"

#include "base/address.h"

#include <getopt.h>
#include <limits.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

enum { UNSET = -1, DEFAULT_PORT = 8007, WEEK = 7 * 24 * 3600, DATAGRAM_MAX = 65507 };
enum { MESSAGE_MAX = 1 << 30, CONNECTIONS_MAX = 1000000, THREADS_MAX = 1024 };
enum { LONG_ONLY = 256 };

enum {
    PING = 1 << COMMAND_PING,
    LOAD = 1 << COMMAND_LOAD,
    IDLE = 1 << COMMAND_IDLE,
    SPREAD = 1 << COMMAND_SPREAD,
    ALL = PING | LOAD | IDLE | SPREAD,
};

const char *const command_names[] = { "ping", "load", "idle", "spread", NULL };
const char *const mode_names[] = { "ping", "stream", "connect", NULL };

struct flag {
    const char *name;
    enum { SWITCH, TEXT, INTEGER, FRACTION, SECONDS, MODE, PROXY_VERSION } kind;
    size_t offset;
    int commands;
    char letter;
    double min;
    double max;
};

#define FLAG(text, field, type, used_by)                                                           \
    .name = (text), .kind = (type), .offset = offsetof(struct probe_options, field),               \
    .commands = (used_by)

static const struct flag flags[] = {
    { FLAG("help", wants_help, SWITCH, ALL), .letter = 'h' },
    { FLAG("version", wants_version, SWITCH, ALL), .letter = 'V' },
    { FLAG("tls", tls, SWITCH, ALL) },
    { FLAG("ca", ca, TEXT, ALL) },
    { FLAG("cert", cert, TEXT, ALL) },
    { FLAG("key", key, TEXT, ALL) },
    { FLAG("sni", sni, TEXT, ALL) },
    { FLAG("insecure", insecure, SWITCH, ALL) },
    { FLAG("udp", udp, SWITCH, PING | LOAD | IDLE) },
    { FLAG("ipv4", only_ipv4, SWITCH, ALL), .letter = '4' },
    { FLAG("ipv6", only_ipv6, SWITCH, ALL), .letter = '6' },
    { FLAG("greeting", greeting, SWITCH, ALL) },
    { FLAG("source", source, TEXT, ALL) },
    { FLAG("proxy-protocol", proxy_version, PROXY_VERSION, ALL), .min = 1, .max = 2 },
    { FLAG("count", count, INTEGER, ALL & ~IDLE), .letter = 'c', .min = 1, .max = INT_MAX },
    { FLAG("interval", interval, SECONDS, ALL & ~IDLE), .letter = 'i', .max = WEEK },
    { FLAG("size", size, INTEGER, ALL), .letter = 's', .min = 1, .max = MESSAGE_MAX },
    { FLAG("connections", connections, INTEGER, ALL & ~PING), .letter = 'C', .min = 1,
      .max = CONNECTIONS_MAX },
    { FLAG("duration", duration, SECONDS, ALL & ~IDLE), .letter = 'd', .min = 0.001, .max = WEEK },
    { FLAG("timeout", timeout, SECONDS, ALL), .min = 0.001, .max = WEEK },
    { FLAG("json", json, SWITCH, ALL) },
    { FLAG("max-loss", max_loss, FRACTION, PING), .max = 100 },
    { FLAG("mode", mode, MODE, LOAD) },
    { FLAG("rate", rate, FRACTION, LOAD), .min = 0.001, .max = 10000000 },
    { FLAG("threads", threads, INTEGER, LOAD), .min = 1, .max = THREADS_MAX },
    { FLAG("max", max, SECONDS, IDLE), .min = 0.01, .max = WEEK },
    { FLAG("resolution", resolution, SECONDS, IDLE), .min = 0.01, .max = WEEK },
};

static const struct flag port_argument = { FLAG("PORT", port, INTEGER, ALL), .min = 1,
                                           .max = 65535 };

static int find_word(const char *const *words, const char *text)
{
    for (int i = 0; words[i]; i++)
        if (strcasecmp(words[i], text) == 0)
            return i;
    return UNSET;
}

static bool read_number(const struct flag *flag, const char *text, void *value, struct error *error)
{
    bool is_whole = flag->kind == INTEGER || flag->kind == PROXY_VERSION;
    char *end;
    double number = strtod(text, &end);
    if (!*text || *end || text[strspn(text, is_whole ? "0123456789" : "0123456789.")] ||
        number < flag->min || number > flag->max)
        return fail(error, "%s%s is \"%.40s\"; use %s from %.10g to %.10g, with no unit",
                    flag == &port_argument ? "" : "--", flag->name, text,
                    is_whole ? "a whole number" : (flag->kind == SECONDS ? "seconds" : "a number"),
                    flag->min, flag->max);
    if (is_whole)
        *(long *)value = (long)number;
    else if (flag->kind == SECONDS)
        *(nanos *)value = (nanos)(number * SECOND + 0.5);
    else
        *(double *)value = number;
    return true;
}

static bool read_flag(struct probe_options *options, const struct flag *flag, const char *text,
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
    case MODE:
        options->mode = (enum mode)find_word(mode_names, text);
        return find_word(mode_names, text) != UNSET ||
               fail(error, "--mode is \"%.40s\"; use ping, stream or connect", text);
    case PROXY_VERSION:
        return read_number(flag, text ? text + (*text == 'v') : "1", value, error);
    default:
        return read_number(flag, text, value, error);
    }
}

static int code_of(const struct flag *flag)
{
    return flag->letter ? flag->letter : LONG_ONLY + (int)(flag - flags);
}

static bool read_flags(struct probe_options *options, int argc, char **argv,
                       bool given[static COUNT_OF(flags)], struct error *error)
{
    struct option known[COUNT_OF(flags) + 1] = { { 0 } };
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        int argument = flags[i].kind == PROXY_VERSION ? optional_argument : required_argument;
        known[i] = (struct option){ flags[i].name, flags[i].kind == SWITCH ? no_argument : argument,
                                    NULL, code_of(&flags[i]) };
    }
    for (int code; (code = getopt_long(argc, argv, "hV46c:i:s:C:d:", known, NULL)) != -1;) {
        size_t i = 0;
        while (i < COUNT_OF(flags) && code_of(&flags[i]) != code)
            i++;
        /* getopt has said what is wrong. */
        if (i == COUNT_OF(flags))
            return fail(error, "see echoprobe --help");
        given[i] = true;
        if (!read_flag(options, &flags[i], optarg, error))
            return false;
    }
    return true;
}

static bool read_words(struct probe_options *options, int count, char **words, struct error *error)
{
    int command = count > 0 ? find_word(command_names, words[0]) : UNSET;
    if (command != UNSET) {
        options->command = (enum command)command;
        words++;
        count--;
    }
    if (count == 0)
        return fail(error, "name a host, as in: echoprobe localhost 8007; see echoprobe --help");
    if (count > 2)
        return fail(error,
                    "unexpected argument; give ping, load, idle or spread, a host and a port");
    options->host = words[0];
    struct address address;
    if (strchr(options->host, ':') && !address_parse(&address, options->host))
        return fail(error, "\"%.80s\" is no host; put a space before the port", options->host);
    return count == 1 || read_number(&port_argument, words[1], &options->port, error);
}

static void fill_defaults(struct probe_options *options)
{
    static const long connections[COMMAND_COUNT] = { 1, 16, 64, 1 };
    enum command command = options->command;
    bool has_end = options->count || options->duration;
    options->tls |=
        options->ca || options->cert || options->key || options->sni || options->insecure;
    if (!options->connections)
        options->connections = connections[command];
    if (!options->size)
        options->size = options->mode == MODE_STREAM && !options->udp ? 65536 : 64;
    if (options->interval == UNSET)
        options->interval = command == COMMAND_PING ? SECOND : 0;
    if (command == COMMAND_LOAD && !has_end)
        options->duration = 10 * SECOND;
    if (command == COMMAND_SPREAD) {
        options->greeting = true;
        options->mode = MODE_CONNECT;
        options->count = has_end ? options->count : 100;
    }
}

static bool check_together(const struct probe_options *options, struct error *error)
{
    if (options->udp && (options->tls || options->greeting || options->proxy_version ||
                         options->mode == MODE_CONNECT))
        return fail(error,
                    "--udp cannot go with TLS, --greeting, --proxy-protocol or --mode connect");
    if (options->udp && options->size > DATAGRAM_MAX)
        return fail(error, "--size is %ld; a datagram holds at most %d", options->size,
                    DATAGRAM_MAX);
    if (options->only_ipv4 && options->only_ipv6)
        return fail(error, "-4 cannot go with -6; give one, or neither");
    if (options->key && !options->cert)
        return fail(error, "--key needs --cert");
    if (options->ca && options->insecure)
        return fail(error, "--ca cannot go with --insecure; give one");
    if (options->rate > 0 && options->interval)
        return fail(error, "--rate cannot go with --interval; give one");
    if (options->threads > options->connections)
        return fail(error, "--threads is %ld; use at most as many as --connections, %ld",
                    options->threads, options->connections);
    return true;
}

bool probe_options_parse(struct probe_options *options, int argc, char **argv, struct error *error)
{
    *options = (struct probe_options){ .port = DEFAULT_PORT,
                                       .interval = UNSET,
                                       .timeout = 5 * SECOND,
                                       .threads = 1,
                                       .max = 600 * SECOND,
                                       .resolution = SECOND };
    bool given[COUNT_OF(flags)] = { false };
    if (!read_flags(options, argc, argv, given, error))
        return false;
    if (options->wants_help || options->wants_version)
        return true;
    if (!read_words(options, argc - optind, argv + optind, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (given[i] && !(flags[i].commands & 1 << options->command))
            return fail(error, "--%s does not apply to %s; see echoprobe --help", flags[i].name,
                        command_names[options->command]);
    fill_defaults(options);
    return check_together(options, error);
}
