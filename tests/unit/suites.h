/* Each file of tests offers one suite, and main.c runs them all. */
#pragma once

#include "testing.h"

Suite *address_suite(void);
Suite *chooser_suite(void);
Suite *cgroup_suite(void);
Suite *pending_suite(void);
Suite *greeting_suite(void);
Suite *group_suite(void);
Suite *histogram_suite(void);
Suite *plot_suite(void);
Suite *inbox_suite(void);
Suite *log_suite(void);
Suite *networks_suite(void);
Suite *proxy_header_suite(void);
Suite *rate_table_suite(void);
Suite *record_suite(void);
Suite *settings_suite(void);
Suite *settings_syntax_suite(void);
Suite *error_suite(void);
Suite *timers_suite(void);
Suite *tls_session_suite(void);

/* A suite of one test case, to which the caller adds the tests. */
Suite *suite_of(const char *name, TCase **tests);
