#include "echoprobe/cli/command_line.h"

#include "echoprobe/cli/endpoint.h"
#include "echoprobe/cli/flags.h"
#include "echoprobe/commands/commands.h"
#include "lib/base/flags.h"
#include "lib/tls/options.h"
#include "lib/tls/session.h"

#include <ctype.h>
#include <fnmatch.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CODE_WITHOUT_LETTER = 256 };

/* The arguments of the flags that were given, by their place in the table. */
struct given_flags {
    bool is_given[FLAGS_MAX];
    const char *texts[FLAGS_MAX];
};

static int code_of(const struct flag *flag)
{
    return flag->letter ? flag->letter : FIRST_CODE_WITHOUT_LETTER + (int)(flag - flags);
}

static struct option describe(const struct flag *flag)
{
    int argument = flag->kind == PROXY_VERSION ? optional_argument : required_argument;
    return (struct option){ flag->name, flag->kind == SWITCH ? no_argument : argument, NULL,
                            code_of(flag) };
}

/* getopt takes an optional argument only after =, and would leave this one for the host. */
static bool is_proxy_version(const char *word)
{
    word += *word == 'v';
    return strcmp(word, "1") == 0 || strcmp(word, "2") == 0;
}

/* A proxy's URL that is in the wrong place, or after a mistyped flag, is quoted by an error. */
static bool hide_logins(struct via *via, int argc, char **argv, struct error *error)
{
    for (int i = 1; i < argc; i++) {
        char *value = *argv[i] == '-' && strchr(argv[i], '=') ? strchr(argv[i], '=') + 1 : argv[i];
        bool is_pattern = strncmp(argv[i - (value == argv[i])], "--expect-g", 10) == 0;
        if (!is_pattern &&
            (fnmatch("http*://*", value, FNM_CASEFOLD) == 0 ||
             fnmatch("socks*://*", value, FNM_CASEFOLD) == 0) &&
            !endpoint_take_login(via, value, error))
            return false;
    }
    return true;
}

static bool collect_flags(struct given_flags *given, struct via *via, int argc, char **argv,
                          struct error *error)
{
    struct option known[FLAGS_MAX] = { { 0 } };
    for (const struct flag *flag = flags; flag->name; flag++)
        known[flag - flags] = describe(flag);
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (!flags_check_dashes(argv[i], known, "", error))
            return false;

    for (int code; (code = getopt_long(argc, argv, "hV46c:i:s:C:d:", known, NULL)) != -1;) {
        const struct flag *flag = flags;
        while (flag->name && code_of(flag) != code)
            flag++;
        /* getopt has said what is wrong. */
        if (!flag->name)
            return fail(error, "see echoprobe --help");
        if (flag->kind == PROXY_URL && !endpoint_take_login(via, optarg, error))
            return false;
        size_t i = (size_t)(flag - flags);
        if (given->is_given[i] && flag->is_single)
            return fail(error, "--%s is given twice, as \"%.80s\" and \"%.80s\"; give it once%s",
                        flag->name, given->texts[i], optarg,
                        flag->kind == TEXT || flag->kind >= PORT_LIST ? ", with commas" : "");
        given->is_given[i] = true;
        given->texts[i] = optarg;
        if (flag->kind == PROXY_VERSION && !optarg && optind < argc &&
            is_proxy_version(argv[optind]))
            given->texts[i] = argv[optind++];
    }
    return true;
}

static bool apply_flags(struct command_line *line, const struct given_flags *given,
                        struct error *error)
{
    for (const struct flag *flag = flags; flag->name; flag++) {
        const struct flag_use *use = command_find_flag(line->command, flag->name);
        bool is_given = given->is_given[flag - flags];
        if (is_given && !use && !flag->help)
            return fail(error, "--%s does not apply to %s; see echoprobe %s --help", flag->name,
                        line->command->name, line->command->name);
        if ((is_given || (use && use->initial)) &&
            !flag_read(flag, is_given ? given->texts[flag - flags] : use->initial, &line->options,
                       error))
            return false;
    }
    return true;
}

static bool read_words(struct command_line *line, int count, char **words, struct error *error)
{
    bool has_command = line->command;
    if (!has_command)
        line->command = commands[0];
    if (count == 0)
        return fail(error, "name a host, as in: echoprobe localhost 8007; see echoprobe --help");
    if (!has_command && count >= 2 && isalpha((unsigned char)*words[0]) &&
        isalpha((unsigned char)*words[1]))
        return fail(error,
                    "unexpected argument: %.40s is no command, and %.40s no port; see echoprobe "
                    "--help",
                    words[0], words[1]);
    if (count > 2)
        return fail(error, "unexpected argument; give a command, a host and a port%s",
                    line->command->takes_port_list ? " list with commas and no spaces" : "");
    return endpoint_read(&line->options, words[0], count == 2 ? words[1] : NULL,
                         line->command->takes_port_list, error);
}

static bool settle_transport(struct probe_options *options, struct error *error)
{
    bool dtls = options->switches.dtls;
    bool tls = options->switches.tls || options->ca || options->cert || options->key ||
               options->sni || options->insecure || options->psk_file || options->alpn ||
               options->tls_version != UNSET;
    if (dtls && options->switches.tls)
        return fail(error, "--dtls cannot go with --tls; give one");
    if (options->switches.udp && tls && !dtls)
        return fail(error, "UDP cannot go with TLS; for DTLS, give --dtls");
    if (dtls)
        options->transport = TRANSPORT_DTLS;
    else if (options->switches.udp)
        options->transport = TRANSPORT_UDP;
    else
        options->transport = tls ? TRANSPORT_TLS : TRANSPORT_TCP;
    if (uses_datagrams(options) && options->proxy_protocol)
        return fail(error, "UDP cannot go with --proxy-protocol");
    if (uses_datagrams(options) && options->via.protocol)
        return fail(error, "UDP cannot go with --via, which carries only TCP and TLS");
    if (dtls && options->tls_version != UNSET && options->tls_version != TLS_1_2)
        return fail(error, "--dtls has only version 1.2; leave out --tls-version");
    return true;
}

static bool check_together(const struct probe_options *options, struct error *error)
{
    long datagram_max = options->transport == TRANSPORT_DTLS ? TLS_RECORD_SIZE : DATAGRAM_MAX;
    if (uses_datagrams(options) && options->size > datagram_max)
        return fail(error, "--size is %ld; a datagram holds at most %ld", options->size,
                    datagram_max);
    if (options->ipv4 && options->ipv6)
        return fail(error, "-4 cannot go with -6; give one, or neither");
    if (options->key && !options->cert)
        return fail(error, "--key needs --cert");
    if (options->ca && options->insecure)
        return fail(error, "--ca cannot go with --insecure; give one");
    if (options->psk_file && (options->ca || options->cert))
        return fail(error, "--psk-file cannot go with --ca or --cert, since a key replaces both");
    if (options->json && options->json_lines)
        return fail(error, "--json cannot go with --json-lines; give one");
    return true;
}

bool command_line_parse(struct command_line *line, int argc, char **argv, struct error *error)
{
    *line = (struct command_line){ .options = { .tls_version = UNSET,
                                                .mode = UNSET,
                                                .max_loss = UNSET,
                                                .max_p99 = UNSET,
                                                .min_rate = UNSET,
                                                .max_outage = UNSET,
                                                .max_dropped = UNSET,
                                                .tolerance = UNSET,
                                                .connections = 1,
                                                .threads = 1 } };
    struct probe_options *options = &line->options;
    struct given_flags given = { 0 };
    /* A copy, since getopt changes the order. */
    if (!(line->words = calloc((size_t)argc + 1, sizeof *argv)))
        return fail_memory(error);
    memcpy(line->words, argv, (size_t)argc * sizeof *argv);
    if (!hide_logins(&options->via, argc, argv, error) ||
        !collect_flags(&given, &options->via, argc, argv, error))
        return false;
    line->command = optind < argc ? command_named(argv[optind]) : NULL;
    options->help = given.is_given[flag_named("help") - flags];
    options->version = given.is_given[flag_named("version") - flags];
    options->common_flags = given.is_given[flag_named("common-flags") - flags];
    if (options->help || options->common_flags || options->version)
        return true;
    int first_word = optind + (line->command != NULL);
    if (!read_words(line, argc - first_word, argv + first_word, error) ||
        !apply_flags(line, &given, error))
        return false;
    if (options->connections == 0 && !line->command->takes_no_connections)
        return fail(error, "--connections is \"0\"; %s needs at least 1", line->command->name);
    options->switches.udp |= line->command->is_for_udp;
    options->greeting |= options->expect_greeting != NULL;
    return settle_transport(options, error) &&
           (!line->command->settle || line->command->settle(options, error)) &&
           check_together(options, error);
}

void command_line_clear(struct command_line *line)
{
    free(line->words);
    free(line->options.ports.ranges);
    free(line->options.blocked.ranges);
    free(line->options.expect_share.items);
    free(line->options.expect_share.names);
}
