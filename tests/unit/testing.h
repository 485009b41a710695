/* Check, and what the tests add to it. */
#pragma once

#include "lib/base/macros.h"

#include <check.h>
#include <string.h>

/* Check's old name for ck_abort would hide the function in base/error.h. */
#undef fail

/* Runs a test once for each row of a table, with the row's index in _i. */
#define add_table_test(tests, test, table) tcase_add_loop_test(tests, test, 0, COUNT_OF(table))

#define assert_contains(text, part)                                                                \
    ck_assert_msg(strstr(text, part), "\"%s\" is not in: %s", part, text)
