if HAVE_CHECK
check_PROGRAMS += tests/unit/units
TESTS += tests/unit/units
else
# Fails make check, so that the unit tests cannot pass by being left out.
TESTS += check-is-missing
check-is-missing:
	@echo "The unit tests need Check: install check (Debian, Ubuntu) or check-devel (Fedora)," \
	    "then run configure again." >&2
	@exit 1
endif

tests_unit_units_SOURCES = \
	tests/unit/address_test.c \
	tests/unit/cgroup_test.c \
	tests/unit/chooser_test.c \
	tests/unit/error_test.c \
	tests/unit/pending_test.c \
	tests/unit/greeting_test.c \
	tests/unit/group_test.c \
	tests/unit/histogram_test.c \
	tests/unit/inbox_test.c \
	tests/unit/log_test.c \
	tests/unit/main.c \
	tests/unit/networks_test.c \
	tests/unit/plot_test.c \
	tests/unit/proxy_header_test.c \
	tests/unit/rate_table_test.c \
	tests/unit/record_test.c \
	tests/unit/scratch.c \
	tests/unit/scratch.h \
	tests/unit/settings_fixture.c \
	tests/unit/settings_fixture.h \
	tests/unit/settings_syntax_test.c \
	tests/unit/settings_test.c \
	tests/unit/suites.h \
	tests/unit/testing.h \
	tests/unit/timers_test.c \
	tests/unit/tls_session_test.c
tests_unit_units_CFLAGS = $(AM_CFLAGS) $(CHECK_CFLAGS)
tests_unit_units_LDADD = libprobe.a libechod.a libcommon.a $(ECHOD_LIBS) $(PROBE_LIBS) $(CHECK_LIBS)
