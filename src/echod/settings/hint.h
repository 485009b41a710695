/* libconfig says only "syntax error". This says how to write the line. */
#pragma once

#define NO_SEPARATOR_ADVICE                                                                        \
    "write a number without separators such as commas, and a fraction as 1.5"

enum { HINT_LINE_SIZE = 200, HINT_SIZE = 2 * HINT_LINE_SIZE };

const char *hint_for_line(char hint[static HINT_SIZE], const char *line);
