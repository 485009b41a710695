/* Prints the settings table in the words of echod.conf(5), for test_manual.py. With an argument, it
 * prints the services and their handlers instead, for test_promises.py. */
#include "echod/service/services.h"
#include "echod/settings/keys.h"
#include "echod/settings/kinds.h"

#include <stdlib.h>

static void print_choices(const char *const *choices)
{
    char list[TEXT_CHOICES_SIZE];
    printf("%s", text_list_choices(list, choices));
}

static void print_services(void)
{
    const char *names[TEXT_CHOICES_SIZE] = { 0 };
    for (size_t i = 0; services[i]; i++)
        names[i] = services[i]->name;
    print_choices(names);
}

static bool print_range(const struct key *key)
{
    if (text_equal(key->name, "service"))
        print_services();
    else if (key->kind == &kind_integer)
        printf("%ld to %ld", key->min, key->max);
    else if (key->kind == &kind_record_size)
        printf("%ld to %ld, or \"match\"", key->min, key->max);
    else if (key->kind == &kind_optional_integer)
        printf("%ld to %ld, or \"none\"", key->min, key->max);
    else if (key->kind == &kind_milliseconds)
        printf("%ld to %ld milliseconds", key->min, key->max);
    else if (key->kind == &kind_seconds)
        printf("%ld to %ld seconds", key->min, key->max);
    else if (key->kind == &kind_percent)
        printf("%ld to %ld percent", key->min, key->max);
    else if (key->kind == &kind_ports)
        printf("%ld to %ld, or ranges and lists", key->min, key->max);
    else if (key->kind == &kind_boolean)
        printf("true or false");
    else if (key->kind == &kind_choice)
        print_choices(key->choices);
    else if (key->kind == &kind_label || key->kind == &kind_text)
        printf("up to %ld bytes", key->max);
    else if (key->kind == &kind_greeting)
        printf("one line of up to %ld bytes", key->max);
    else if (key->kind == &kind_words || key->kind == &kind_host_names)
        printf("a list of texts of up to %ld bytes each", key->max);
    else if (key->kind == &kind_networks)
        printf("a list of addresses or blocks");
    else if (key->kind == &kind_path)
        printf("a path of up to %ld bytes", key->max);
    else if (key->kind == &kind_hosts)
        printf("\"*\", \"localhost\" or one IP address");
    else
        return false;
    return true;
}

static void print_default(const struct key *key)
{
    if (!key->initial)
        printf("none");
    else if (key->kind == &kind_integer || key->kind == &kind_seconds ||
             key->kind == &kind_milliseconds || key->kind == &kind_boolean ||
             key->kind == &kind_percent || key->kind == &kind_ports)
        printf("%s", key->initial);
    else
        kind_write_quoted(key->initial, stdout);
}

static int print_handlers(void)
{
    for (const struct service *const *each = services; *each; each++)
        printf("%s%s%s%s%s\n", (*each)->name, (*each)->on_open ? " open" : "",
               (*each)->on_input ? " input" : "", (*each)->on_writable ? " writable" : "",
               (*each)->on_datagram ? " datagram" : "");
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return print_handlers();
    for (const struct key *key = keys; key < keys + key_count; key++) {
        printf("%s\t", key->name);
        print_default(key);
        putchar('\t');
        if (!print_range(key)) {
            fprintf(stderr, "%s: teach print_range the kind of %s\n", __FILE__, key->name);
            return EXIT_FAILURE;
        }
        printf("\t%s\t%s\n", key->is_for_listener ? "listener" : "process",
               key->needs_restart ? "restart" : "reload");
    }
    return EXIT_SUCCESS;
}
