FUZZ_CC = clang
FUZZ_SECONDS = 60
FUZZERS = control egress greeting http_request networks proxy_header psk_table record settings

fuzz_flags = -O1 -g -U_FORTIFY_SOURCE -fsanitize=address,undefined -fno-sanitize-recover=all

# A second copy of the library, with the fuzzer's counters in it.
EXTRA_LIBRARIES = libfuzzed.a
libfuzzed_a_SOURCES = $(libcommon_a_SOURCES) $(libechod_a_SOURCES) src/echoprobe/net/egress.c \
	src/echoprobe/net/problem.c
libfuzzed_a_CFLAGS = $(AM_CFLAGS) $(fuzz_flags) -fsanitize=fuzzer-no-link

fuzz:
	$(MAKE) $(AM_MAKEFLAGS) CC='$(FUZZ_CC)' CFLAGS= libfuzzed.a
	$(MKDIR_P) fuzz-results
	for name in $(FUZZERS); do \
		$(FUZZ_CC) $(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) $(AM_CFLAGS) $(fuzz_flags) \
			-fsanitize=fuzzer -o fuzz-results/$$name $(srcdir)/tests/fuzz/$$name.c \
			libfuzzed.a $(ECHOD_LIBS) || exit; \
	done
	cd fuzz-results && '$(abs_srcdir)/tests/fuzz/run' $(FUZZ_SECONDS) $(FUZZERS)

.PHONY: fuzz

CLEANFILES += libfuzzed.a
EXTRA_DIST += $(srcdir)/tests/fuzz/*.[ch] tests/fuzz/run tests/fuzz/seeds
