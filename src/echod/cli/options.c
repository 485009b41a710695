#include "echod/cli/options.h"

#include "echod/cli/issue.h"
#include "echod/settings/load.h"
#include "lib/base/flags.h"

#include <getopt.h>
#include <string.h>

#define DEFAULT_SETTINGS_FILE SYSCONFDIR "/echod.conf"

enum {
    FLAG_SSL = 256,
    FLAG_UDP,
    FLAG_PRINT_CONFIG,
    FLAG_ISSUE,
    FLAG_CSR,
    FLAG_SERVER,
    FLAG_RELOAD,
    FLAG_STATUS,
    FLAG_CLIENTS,
    FLAG_INJECT,
    FLAG_HEAL,
    FLAG_DROP,
    FLAG_JSON
};

static const struct option flags[] = {
    { "config", required_argument, NULL, 'c' },
    { "port", required_argument, NULL, 'p' },
    { "address", required_argument, NULL, 'a' },
    { "ssl", no_argument, NULL, FLAG_SSL },
    { "tls", no_argument, NULL, FLAG_SSL },
    { "udp", no_argument, NULL, FLAG_UDP },
    { "set", required_argument, NULL, 'o' },
    { "check", no_argument, NULL, 't' },
    { "print-config", no_argument, NULL, FLAG_PRINT_CONFIG },
    { "issue", required_argument, NULL, FLAG_ISSUE },
    { "csr", required_argument, NULL, FLAG_CSR },
    { "server", no_argument, NULL, FLAG_SERVER },
    { "reload", no_argument, NULL, FLAG_RELOAD },
    { "status", no_argument, NULL, FLAG_STATUS },
    { "clients", no_argument, NULL, FLAG_CLIENTS },
    { "inject", required_argument, NULL, FLAG_INJECT },
    { "heal", required_argument, NULL, FLAG_HEAL },
    { "drop", required_argument, NULL, FLAG_DROP },
    { "json", no_argument, NULL, FLAG_JSON },
    { "help", no_argument, NULL, 'h' },
    { "version", no_argument, NULL, 'V' },
    { 0 },
};

void options_print_help(FILE *file)
{
    fputs("Usage: echod [-c FILE] [-p PORT] [-a ADDRESS] [--ssl] [--udp] [-o KEY=VALUE]...\n"
          "Send every byte back to the client that sent it.\n"
          "\n"
          "  -c, --config FILE      settings file (default " DEFAULT_SETTINGS_FILE ")\n"
          "  -p, --port PORT        port or range; may repeat (default 8007; 0: any free one)\n"
          "  -a, --address ADDRESS  \"*\" (default), \"localhost\", or one IP address\n"
          "      --ssl              serve TLS, and DTLS on UDP; self-signed by default\n"
          "      --tls              the same as --ssl\n"
          "      --udp              serve UDP too, on the same port\n"
          "  -o, --set KEY=VALUE    set any top-level key, over the file\n"
          "  -t, --check            check the settings and certificates, and exit\n"
          "      --print-config     print the settings in effect, and exit\n"
          "      --issue NAME       write a client certificate from ssl_authority, and exit\n"
          "      --csr FILE         with --issue: sign this request, and write no key\n"
          "      --server           with --issue: for a server with the host name NAME\n"
          "      --reload           have the running daemon load its settings again\n"
          "      --status           show the running daemon's listeners and connections\n"
          "      --clients          list the running daemon's open connections\n"
          "      --inject TARGET KEY=VALUE...\n"
          "                         set faults on all, on a client's id, or on a listener\n"
          "      --heal TARGET      take them away again\n"
          "      --drop TARGET [fin|reset|silence|stall]\n"
          "                         end its open connections now\n"
          "      --json             print the answer of the last five as JSON\n"
          "  -h, --help             print this help, and exit\n"
          "  -V, --version          print the version, and exit\n"
          "\n"
          "Exit status: 0 clean stop, 1 run-time failure, 64 bad usage, 78 bad settings.\n",
          file);
}

struct parser {
    struct options *options;
    const char **overrides;
    bool has_address;
    struct error *error;
};

static bool add_override(struct parser *parser, const char *prefix, const char *value)
{
    size_t size = strlen(prefix) + strlen(value) + 1;
    char *override = arena_alloc(&parser->options->arena, size);
    if (!override)
        return fail_memory(parser->error);
    snprintf(override, size, "%s%s", prefix, value);
    parser->overrides[parser->options->source.override_count++] = override;
    return true;
}

static bool set_action(struct parser *parser, enum action action, const char *word)
{
    enum action *chosen = &parser->options->action;
    if (*chosen != ACTION_SERVE && *chosen != action && *chosen < ACTION_HELP &&
        action < ACTION_HELP)
        return fail(parser->error, "echod: %s cannot go with another action; give only one", word);
    if (*chosen < ACTION_HELP)
        *chosen = action;
    return true;
}

static bool set_target(struct parser *parser, enum action action, const char *word)
{
    struct text_list *words = &parser->options->words;
    if (words->count > 0)
        return fail(parser->error, "echod: %s cannot go with another action; give only one", word);
    if (strncmp(optarg, "--", 2) == 0)
        return fail(
            parser->error,
            "echod: %.40s is a flag; put the target straight after --inject, --heal or --drop",
            optarg);
    words->items[words->count++] = optarg;
    return set_action(parser, action, word);
}

/* Whether a word that is no flag belongs to --inject or --drop. */
static bool takes_word(const struct options *options)
{
    return options->action == ACTION_INJECT ||
           (options->action == ACTION_DROP && options->words.count == 1);
}

static bool take_flag(struct parser *parser, int flag, const char *word)
{
    switch (flag) {
    case 'c':
        if (!parser->options->source.may_be_missing)
            return fail(parser->error, "echod: -c is given twice; keep all settings in one file");
        parser->options->source.path = optarg;
        parser->options->source.may_be_missing = false;
        return true;
    case 'p':
        return add_override(parser, "port=", optarg);
    case 'a':
        if (parser->has_address)
            return fail(parser->error, "echod: -a is given twice; give one address, or give each "
                                       "its own entry in listeners");
        parser->has_address = true;
        return add_override(parser, "address=", optarg);
    case FLAG_SSL:
        return add_override(parser, "ssl=", "true");
    case FLAG_UDP:
        return add_override(parser, "protocol=", "tcp+udp");
    case 'o':
        return add_override(parser, "", optarg);
    case 't':
        return set_action(parser, ACTION_CHECK, word);
    case FLAG_PRINT_CONFIG:
        return set_action(parser, ACTION_PRINT_CONFIG, word);
    case FLAG_ISSUE:
        if (parser->options->issue.name)
            return fail(parser->error, "echod: --issue takes one name; run it once for each");
        parser->options->issue.name = optarg;
        return set_action(parser, ACTION_ISSUE, word);
    case FLAG_CSR:
        if (parser->options->issue.request_path)
            return fail(parser->error, "echod: --csr takes one file; run it once for each");
        parser->options->issue.request_path = optarg;
        return true;
    case FLAG_SERVER:
        parser->options->issue.is_for_server = true;
        return true;
    case FLAG_INJECT:
        return set_target(parser, ACTION_INJECT, word);
    case FLAG_HEAL:
        return set_target(parser, ACTION_HEAL, word);
    case FLAG_DROP:
        return set_target(parser, ACTION_DROP, word);
    case FLAG_RELOAD:
        return set_action(parser, ACTION_RELOAD, word);
    case FLAG_STATUS:
        return set_action(parser, ACTION_STATUS, word);
    case FLAG_CLIENTS:
        return set_action(parser, ACTION_CLIENTS, word);
    case FLAG_JSON:
        parser->options->as_json = true;
        return true;
    case 'h':
        return set_action(parser, ACTION_HELP, word);
    case 'V':
        return set_action(parser, ACTION_VERSION, word);
    case ':':
        return fail(parser->error, "echod: %s needs an argument; see echod --help", word);
    default:
        if (optopt && strncmp(word, "--", 2) == 0)
            return fail(parser->error, "echod: %s takes no value; see echod --help", word);
        return fail(parser->error, "echod: unknown flag %s; see echod --help", word);
    }
}

static bool sets_control_socket(const char *override)
{
    char name[32] = "";
    sscanf(override, " %31[^= \t]", name);
    return text_names_match(name, "control_socket");
}

const char *options_find_override(const struct settings_source *source)
{
    for (size_t i = 0; i < source->override_count; i++)
        if (!sets_control_socket(source->overrides[i]))
            return source->overrides[i];
    return NULL;
}

static bool check_action(const struct options *options, struct error *error)
{
    const char *override = options_find_override(&options->source);
    if (options->action >= ACTION_HELP)
        return true;
    if (options->action == ACTION_ISSUE)
        return issue_check(&options->issue, error);
    if (options->issue.request_path || options->issue.is_for_server)
        return fail(error, "echod: --csr and --server go with --issue NAME");
    if (options->action == ACTION_INJECT && options->words.count == 1)
        return fail(error,
                    "echod: --inject needs a target and a fault, as in --inject all delay_ms=200");
    if (options->action >= ACTION_INJECT && override)
        return fail(error, "echod: -o cannot pass on %s here; write faults after the target",
                    override);
    /* The daemon reloads from its own command line. This one only says where to find it. */
    return options->action != ACTION_RELOAD || !override ||
           fail(error,
                "echod: --reload cannot pass on %s; it takes only control_socket, so put other "
                "keys in the settings file",
                override);
}

bool options_parse(struct options *options, int argc, char **argv, struct error *error)
{
    *options =
        (struct options){ .source = { .path = DEFAULT_SETTINGS_FILE, .may_be_missing = true } };
    struct parser parser = { .options = options,
                             .overrides =
                                 arena_alloc(&options->arena, (size_t)argc * sizeof(char *)),
                             .error = error };
    options->words.items = arena_alloc(&options->arena, (size_t)argc * sizeof(char *));
    if (!parser.overrides || !options->words.items)
        return fail_memory(error);
    options->source.overrides = parser.overrides;

    while (optind < argc) {
        const char *word = argv[optind];
        if (!flags_check_dashes(word, flags, "echod: ", error))
            return false;
        int flag = getopt_long(argc, argv, "+:c:p:a:o:thV", flags, NULL);
        if (flag == -1 && (optind == argc || !takes_word(options)))
            break;
        if (flag == -1)
            options->words.items[options->words.count++] = argv[optind++];
        else if (!take_flag(&parser, flag, word))
            return false;
    }
    if (optind < argc)
        return fail(error, "echod: unexpected argument %s; give a port with -p, a file with -c",
                    argv[optind]);
    if (options->as_json && options->action < ACTION_STATUS)
        return fail(
            error, "echod: --json goes with --status, --clients, --inject, --heal or --drop; for a "
                   "JSON log, use -o log_format=json");
    return check_action(options, error);
}

void options_clear(struct options *options)
{
    arena_clear(&options->arena);
}
