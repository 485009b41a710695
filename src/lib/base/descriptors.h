/* The process's file descriptors: the three standard ones, and the limit on their number. */
#pragma once

/* Opens /dev/null where 0, 1 or 2 is closed, so that no socket takes that number. */
void descriptors_fill_standard(void);

/* The soft limit. */
long descriptors_limit(void);

/* Lifts the soft limit to the hard one. */
void descriptors_raise_limit(void);
