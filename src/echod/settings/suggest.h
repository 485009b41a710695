/* Guesses which key was meant by one that is unknown. */
#pragma once

/* NULL: no key is near. */
const char *suggest_key(const char *name);
