/* echoprobe mtu: the largest datagram that gets there and back without fragments. */
#include "echoprobe/commands/command.h"
#include "echoprobe/engine/size_trial.h"
#include "lib/base/text.h"

#include <sys/param.h>

/* The size above the answer gets many tries, since one that is lost by chance would move it. */
enum { QUICK_TRIES = 2, CONFIRMING_TRIES = 8, FRAGMENT_TRIES = 4, SMALLEST = 64, SEARCHES_MAX = 4 };
enum { FLOWS = 16 };

/* What becomes of larger datagrams: its name in the result, and its words in the text. */
static const struct {
    const char *name;
    const char *words;
} larger_results[] = {
    [TRIAL_ECHOED] = { "none", "cannot be sent with this protocol" },
    [TRIAL_VANISHED] = { "vanish",
                         "vanish with no ICMP error: an MTU black hole, or a limit of the server" },
    [TRIAL_CUT] = { "cut", "come back cut short, so the server or a proxy is the limit, and the "
                           "MTU may be higher" },
    [TRIAL_FRAGMENTED] = { "fragmented", "come back in fragments" },
    [TRIAL_REFUSED] = { "refused", "are refused with an ICMP error, as they should be" },
    [TRIAL_TOO_LARGE_HERE] = { "local", "do not fit this machine's own link" },
};

struct search {
    struct run *run;
    struct size_trial trial;
    size_t fits;
    size_t fitting_packet;   /* the same with its headers */
    enum trial_result above; /* of the next size */
    size_t above_packet;
    size_t reported_mtu; /* by the error about that */
};

static bool may_go_on(const struct search *search)
{
    return search->run->evidence.failure.kind == PROBLEM_NONE;
}

static enum trial_result try_size(struct search *search, size_t size, int tries)
{
    report_progress(search->run->report, "%zu bytes fit; trying %zu", search->fits, size);
    struct problem problem;
    enum trial_result result =
        tries == QUICK_TRIES ? size_trial_send(&search->trial, size, tries, &problem)
                             : size_trial_send_and_wait(&search->trial, size, tries, &problem);
    if (result == TRIAL_PROBLEM)
        problem_keep(&search->run->evidence.failure, &problem);
    if (result == TRIAL_ECHOED)
        search->fits = MAX(search->fits, size);
    return result;
}

/* A binary search, except that an ICMP error or a cut echo names the size to try next. */
static void narrow(struct search *search)
{
    size_t too_large = size_trial_payload_max(&search->trial) + 1;
    size_t size = too_large - 1;
    while (search->fits + 1 < too_large && may_go_on(search)) {
        search->trial.limit = 0;
        if (try_size(search, size, QUICK_TRIES) != TRIAL_ECHOED)
            too_large = size;
        size_t named = search->trial.limit;
        if (named > search->fits && named < too_large)
            too_large = (size = named) + 1;
        else
            size = (search->fits + too_large) / 2;
    }
}

/* Whether the next size fails for good, while the path still carries the one that fitted. */
static bool confirm(struct search *search)
{
    struct size_trial *trial = &search->trial;
    size_t fits = search->fits;
    search->above = fits == size_trial_payload_max(trial)
                        ? TRIAL_ECHOED
                        : try_size(search, fits + 1, CONFIRMING_TRIES);
    search->above_packet = size_trial_packet_size(trial);
    search->reported_mtu = trial->session.link.wire.reported_mtu;
    bool is_confirmed = search->fits == fits && search->above != TRIAL_PROBLEM &&
                        try_size(search, fits, FRAGMENT_TRIES) == TRIAL_ECHOED;
    search->fitting_packet = size_trial_packet_size(trial);
    return is_confirmed;
}

static bool is_lower_bound(enum trial_result above)
{
    return above == TRIAL_ECHOED || above == TRIAL_CUT;
}

/* 0: it cannot be told, since a block cipher makes the packets grow in steps. */
static size_t find_path_mtu(const struct search *search)
{
    if (is_lower_bound(search->above) || search->above_packet == search->fitting_packet + 1)
        return search->fitting_packet;
    bool is_reported = search->reported_mtu >= search->fitting_packet &&
                       search->reported_mtu < search->above_packet;
    return is_reported ? search->reported_mtu : 0;
}

/* The first try may meet a router that has yet to tell the kernel its MTU. */
static enum trial_result try_fragmented(struct search *search, size_t size, size_t mtu)
{
    size_trial_allow_fragments(&search->trial, mtu);
    size = MIN(size, size_trial_payload_max(&search->trial));
    enum trial_result result = try_size(search, size, FRAGMENT_TRIES);
    if (result == TRIAL_REFUSED)
        result = try_size(search, size, FRAGMENT_TRIES);
    return result == TRIAL_FRAGMENTED ? TRIAL_ECHOED : result;
}

/* Null where it cannot be told. The echo comes in fragments only if it exceeds the server's own
 * link, which may have jumbo frames. In IPv6 no router splits fragments that are too large, so only
 * the way there can be judged by a failure. */
static json_t *try_fragments(struct search *search, size_t path_mtu)
{
    enum { BEYOND_ETHERNET = 2000, BEYOND_JUMBO = 10000, IPV6_MTU_MIN = 1280 };
    size_t fits = search->fits;
    if (is_lower_bound(search->above))
        return json_null();
    enum trial_result result = try_fragmented(search, MAX(fits + 1, BEYOND_ETHERNET), path_mtu);
    if (result == TRIAL_VANISHED && fits < BEYOND_JUMBO)
        result = try_fragmented(search, BEYOND_JUMBO, path_mtu);
    if (result == TRIAL_CUT ||
        (result != TRIAL_ECHOED && !address_is_ipv4(&search->trial.session.link.peer) &&
         try_fragmented(search, fits, IPV6_MTU_MIN) == TRIAL_ECHOED))
        return json_null();
    return json_boolean(result == TRIAL_ECHOED);
}

static bool search_flow(struct search *search)
{
    bool is_confirmed = false;
    for (int i = 0; i < SEARCHES_MAX && !is_confirmed && may_go_on(search); i++) {
        narrow(search);
        is_confirmed = may_go_on(search) && confirm(search);
    }
    return is_confirmed;
}

static bool open_flow(struct search *search)
{
    struct problem problem;
    session_close(&search->trial.session, false);
    if (!size_trial_open(&search->trial, search->run->reactor, &problem)) {
        problem_keep(&search->run->evidence.failure, &problem);
        return false;
    }
    size_trial_forbid_fragments(&search->trial);
    return true;
}

/* Routers spread flows over parallel links by their ports (ECMP), and the narrowest link counts. */
static bool search_flows(struct search *search)
{
    bool is_confirmed = search_flow(search);
    size_t first = search->fits;
    for (int i = 1; i < FLOWS && is_confirmed && open_flow(search); i++) {
        if (try_size(search, search->fits, CONFIRMING_TRIES) != TRIAL_ECHOED) {
            search->fits = SMALLEST;
            is_confirmed = search_flow(search);
        }
    }
    if (is_confirmed && search->fits < first)
        report_note(search->run->report, "flows",
                    "some source ports carry %zu bytes and others only %zu, as over parallel links",
                    first, search->fits);
    return is_confirmed && may_go_on(search);
}

static void search_path(struct search *search)
{
    struct evidence *evidence = &search->run->evidence;
    struct report *report = search->run->report;
    bool is_confirmed = search_flows(search);
    size_t path_mtu = is_confirmed ? find_path_mtu(search) : 0;
    if (!is_confirmed)
        problem_set(&evidence->doubt, PROBLEM_UNCLEAR,
                    "cannot tell the MTU, since the path loses datagrams of any size");
    else if (!path_mtu)
        problem_set(&evidence->doubt, PROBLEM_UNCLEAR,
                    "cannot tell the MTU, since the cipher pads each datagram: it is from %zu to "
                    "%zu, and larger datagrams %s",
                    search->fitting_packet, search->above_packet - 1,
                    larger_results[search->above].words);
    if (!path_mtu)
        return;
    evidence->mtu = (struct mtu_findings){ path_mtu, is_lower_bound(search->above),
                                           search->above == TRIAL_VANISHED };
    report_count(report, "payload_bytes", search->fits);
    report_count(report, "path_mtu", path_mtu);
    report_text(report, "larger", larger_results[search->above].name);
    report_set(report, "fragments_pass", try_fragments(search, path_mtu));
    report->has_summary = may_go_on(search);
}

static void run_mtu(struct run *run)
{
    struct search search = { .run = run, .fits = SMALLEST };
    if (open_flow(&search)) {
        report_text(run->report, "address", ADDRESS_TEXT(&search.trial.session.link.peer));
        search_path(&search);
    }
    session_close(&search.trial.session, false);
}

static void print_summary(const json_t *result)
{
    printf("MTU %s (%s) over %s\n", text_at(result, "host"), text_at(result, "address"),
           text_at(result, "transport"));
    const char *larger = text_at(result, "larger");
    bool is_least = text_equal(larger, "none") || text_equal(larger, "cut");
    printf("path MTU %s%.0f: a payload of %.0f bytes gets there and back unfragmented\n",
           is_least ? "at least " : "", number_at(result, "path_mtu"),
           number_at(result, "payload_bytes"));
    for (size_t i = 0; i < COUNT_OF(larger_results); i++)
        if (text_equal(larger_results[i].name, larger))
            printf("larger datagrams %s\n", larger_results[i].words);
    const json_t *fragments = json_object_get(result, "fragments_pass");
    if (json_is_boolean(fragments))
        puts(json_is_true(fragments) ? "fragments pass"
                                     : "fragments do not pass, on the way there or back");
}

const struct command mtu_command = {
    .name = "mtu",
    .summary = "Find the largest datagram that gets there and back unfragmented",
    .example = "-4 far.example 8007",
    .flags =
        (const struct flag_use[]){
            { "timeout", "5", "for opening, and for the first echo" },
            { "min-mtu", NULL, "fail if the path MTU is lower" },
            { 0 },
        },
    .is_for_udp = true,
    .run = run_mtu,
    .print_summary = print_summary,
};
