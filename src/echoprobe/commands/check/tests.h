/* The tests of echoprobe check. Each opens its own connections, and gives one verdict. */
#pragma once

#include "echoprobe/commands/check/checker.h"

/* Both measure the path for the tests. False, with the problem: no test would make sense. */
bool measure_stream(struct checker *);
bool measure_datagrams(struct checker *);

/* After a test has failed: whether its connection gave no byte, and plain ones now and then give
 * none either. It then replaces the test's explanation. */
bool blame_new_connections(struct checker *);

/* content.c */
void test_bytes(struct checker *);
void test_sizes(struct checker *);
void test_look_alikes(struct checker *);

/* flow.c */
void test_trickle(struct checker *);
void test_duplex(struct checker *);
void test_back_pressure(struct checker *);

/* Each has the file of its name. */
void test_half_close(struct checker *);
void test_cross_talk(struct checker *);
void test_small_delay(struct checker *);

/* opening.c */
void test_split_hello(struct checker *);
void test_server_first(struct checker *);

/* datagrams.c */
void test_empty(struct checker *);
void test_datagram_sizes(struct checker *);
void test_datagram_cross_talk(struct checker *);
void test_burst(struct checker *);
void test_order(struct checker *);
