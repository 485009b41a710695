/* Guesses which key was meant by one that is unknown. */
#pragma once

const char *suggest_key(const char *name);
