/* echoprobe's command line. */
#pragma once

#include "base/clock.h"
#include "base/error.h"

#include <stdio.h>

enum command { COMMAND_PING, COMMAND_LOAD, COMMAND_IDLE, COMMAND_SPREAD, COMMAND_COUNT };
enum mode { MODE_PING, MODE_STREAM, MODE_CONNECT };

extern const char *const command_names[];
extern const char *const mode_names[];

struct probe_options {
    bool wants_help;
    bool wants_version;
    enum command command;
    const char *host;
    long port;

    bool tls;
    const char *ca;
    const char *cert;
    const char *key;
    const char *sni;
    bool insecure;
    bool udp;
    bool only_ipv4;
    bool only_ipv6;
    bool greeting;
    const char *source;
    long proxy_version; /* 0: no header */

    long count;     /* 0: no limit */
    nanos interval; /* 0: no pause */
    long size;
    long connections;
    nanos duration; /* 0: no limit */
    nanos timeout;
    bool json;

    double max_loss;
    enum mode mode;
    double rate;
    long threads;
    nanos max;
    nanos resolution;
};

bool probe_options_parse(struct probe_options *, int argc, char **argv, struct error *);
void probe_print_help(FILE *);
