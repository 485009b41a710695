# The same objects as echod, so the product needs no hook.
tests_failing_echod_SOURCES = src/echod/main.c tests/failing/failing_calls.c
tests_failing_echod_LDADD = $(echod_LDADD)
tests_failing_echod_LDFLAGS = $(AM_LDFLAGS) \
	`$(SED) -n 's/^W[A-Z]*.\([A-Za-z0-9_]*\),.*/-Wl,--wrap=\1/p' $(srcdir)/tests/failing/failing_calls.c`
