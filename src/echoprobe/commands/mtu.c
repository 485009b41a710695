/* echoprobe mtu: the largest datagram that gets there and back without fragments. */
#include "echoprobe/commands/command.h"
#include "echoprobe/engine/size_trial.h"
#include "lib/base/text.h"

#include <stdlib.h>
#include <sys/param.h>

/* The size above the answer gets many tries, since one that is lost by chance would move it. */
enum { QUICK_TRIES = 2, CONFIRMING_TRIES = 8, FRAGMENT_TRIES = 4, SMALLEST = 64, SEARCHES_MAX = 4 };

/* What becomes of larger datagrams: its name in the result, and its words in the text. */
static const struct {
    const char *name;
    const char *words;
} larger_fates[] = {
    [FATE_ECHOED] = { "none", "cannot be sent with this protocol" },
    [FATE_VANISHED] = { "vanish",
                        "vanish with no ICMP error: an MTU black hole, or a limit of the server" },
    [FATE_CUT] = { "cut",
                   "come back cut short, so the server is the limit and the MTU may be higher" },
    [FATE_FRAGMENTED] = { "fragmented", "come back in fragments" },
    [FATE_REFUSED] = { "refused", "are refused with an ICMP error, as they should be" },
    [FATE_TOO_LARGE_HERE] = { "local", "do not fit this machine's own link" },
};

struct search {
    struct run *run;
    struct lone_sender sender;
    size_t fits;
    enum fate above; /* of the next size */
    struct problem problem;
};

static enum fate try_size(struct search *search, size_t size, int tries)
{
    report_progress(search->run, "%zu bytes fit; trying %zu", search->fits, size);
    enum fate fate = tries == QUICK_TRIES
                         ? lone_send(&search->sender, size, tries, &search->problem)
                         : lone_send_and_wait(&search->sender, size, tries, &search->problem);
    if (fate == FATE_PROBLEM)
        search->run->problem = search->problem;
    if (fate == FATE_ECHOED)
        search->fits = MAX(search->fits, size);
    return fate;
}

/* A binary search, except that an ICMP error or a cut echo names the size to try next. */
static void narrow(struct search *search)
{
    size_t too_large = lone_payload_max(&search->sender) + 1;
    size_t size = too_large - 1;
    while (search->fits + 1 < too_large && search->run->problem.kind == PROBLEM_NONE) {
        search->sender.limit = 0;
        if (try_size(search, size, QUICK_TRIES) != FATE_ECHOED)
            too_large = size;
        size_t named = search->sender.limit;
        if (named > search->fits && named < too_large)
            too_large = (size = named) + 1;
        else
            size = (search->fits + too_large) / 2;
    }
}

/* Whether the next size fails for good, while the path still carries the one that fitted. */
static bool confirm(struct search *search)
{
    size_t fits = search->fits;
    search->above = fits == lone_payload_max(&search->sender)
                        ? FATE_ECHOED
                        : try_size(search, fits + 1, CONFIRMING_TRIES);
    return search->fits == fits && search->above != FATE_PROBLEM &&
           try_size(search, fits, FRAGMENT_TRIES) == FATE_ECHOED;
}

/* Null where the path has nothing to fragment, or the server would cut it. */
static json_t *try_fragments(struct search *search, size_t path_mtu)
{
    /* Beyond Ethernet's MTU, so that the server fragments its echo too. */
    enum { BEYOND_ETHERNET = 2000 };
    size_t size = MIN(MAX(search->fits + 1, BEYOND_ETHERNET), lone_payload_max(&search->sender));
    if (search->above == FATE_ECHOED || search->above == FATE_CUT)
        return json_null();
    lone_allow_fragments(&search->sender, path_mtu);
    enum fate fate = FATE_REFUSED;
    for (int i = 0; i < QUICK_TRIES && fate == FATE_REFUSED; i++)
        fate = try_size(search, size, FRAGMENT_TRIES);
    return fate == FATE_CUT ? json_null()
                            : json_boolean(fate == FATE_ECHOED || fate == FATE_FRAGMENTED);
}

static void search_path(struct search *search)
{
    struct run *run = search->run;
    lone_forbid_fragments(&search->sender);
    bool is_confirmed = false;
    for (int i = 0; i < SEARCHES_MAX && !is_confirmed && run->problem.kind == PROBLEM_NONE; i++) {
        narrow(search);
        is_confirmed = run->problem.kind == PROBLEM_NONE && confirm(search);
    }
    if (!is_confirmed) {
        if (run->problem.kind == PROBLEM_NONE)
            problem_set(&run->problem, PROBLEM_UNCLEAR,
                        "cannot tell the MTU, since the path loses datagrams of any size");
        return;
    }
    size_t path_mtu = search->fits + lone_overhead(&search->sender);
    report_count(run, "payload_bytes", search->fits);
    report_count(run, "path_mtu", path_mtu);
    report_text(run, "larger", larger_fates[search->above].name);
    report_set(run, "fragments_pass", try_fragments(search, path_mtu));
    run->has_summary = run->problem.kind == PROBLEM_NONE;
}

static void run_mtu(struct run *run)
{
    struct waiter *waiter = calloc(1, sizeof *waiter);
    if (!waiter) {
        problem_set_own(&run->problem);
        return;
    }
    waiter->run = run;
    struct search search = { .run = run, .fits = SMALLEST };
    if (lone_open(&search.sender, waiter, &search.problem)) {
        report_text(run, "address", ADDRESS_TEXT(&search.sender.link.peer));
        search_path(&search);
    } else {
        run->problem = search.problem;
    }
    report_pause(run, waiter->clock.paused);
    link_close(&search.sender.link, false);
    free(waiter);
}

static void print_summary(const json_t *result)
{
    printf("MTU %s (%s) over %s\n", text_at(result, "host"), text_at(result, "address"),
           text_at(result, "transport"));
    const char *larger = text_at(result, "larger");
    bool is_lower_bound = text_equal(larger, "none") || text_equal(larger, "cut");
    printf("path MTU %s%.0f: a payload of %.0f bytes gets there and back unfragmented\n",
           is_lower_bound ? "at least " : "", number_at(result, "path_mtu"),
           number_at(result, "payload_bytes"));
    for (size_t i = 0; i < COUNT_OF(larger_fates); i++)
        if (text_equal(larger_fates[i].name, larger))
            printf("larger datagrams %s\n", larger_fates[i].words);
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
            { 0 },
        },
    .is_for_udp = true,
    .run = run_mtu,
    .print_summary = print_summary,
};
