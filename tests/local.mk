PYTEST = pytest-3
# More processes than cores, since most tests spend their time waiting.
E2E_JOBS = 6

# The source tree may be read-only, so Python and pytest must cache nothing.
run_e2e = $(MKDIR_P) tests && ECHOD='$(abs_builddir)/echod' PYTHONDONTWRITEBYTECODE=1 \
	$(PYTEST) -p no:cacheprovider -n $(E2E_JOBS) $(PYTEST_FLAGS) '$(abs_srcdir)/tests/e2e'

check-local: check-e2e

check-e2e: all $(e2e_programs)
	$(run_e2e) -m 'not slow' --junitxml=tests/e2e.xml

check-slow: all $(e2e_programs)
	$(run_e2e) -m slow --junitxml=tests/e2e-slow.xml

check-without-io-uring: all
	$(MAKE) $(AM_MAKEFLAGS) check \
		PYTEST='python3 $(abs_srcdir)/tests/e2e/harness/without.py io_uring $(PYTEST)'

# In turn even under -j, or the slow tests would starve the light ones.
check-all: check
	$(MAKE) $(AM_MAKEFLAGS) check-slow

SOAK_SECONDS = 1200

soak: all $(e2e_programs)
	export SOAK_SECONDS='$(SOAK_SECONDS)' && $(run_e2e) -n 0 -s -k test_soak.py

# In a copy of the sources, so that this build stays as it is.
coverage: distdir
	rm -rf coverage-results && mv $(distdir) coverage-results
	cd coverage-results && ./configure --quiet CFLAGS='-O0 -g --coverage -fprofile-update=atomic'
	$(MAKE) $(AM_MAKEFLAGS) -C coverage-results check
	cd coverage-results && gcovr --filter src/ --fail-under-line 90 --html-details lines.html --txt -

clean-local:
	rm -rf bench-results coverage-results fuzz-results

.PHONY: check-e2e check-slow check-without-io-uring check-all soak coverage

EXTRA_DIST += \
	$(srcdir)/tests/e2e/*.py \
	$(srcdir)/tests/e2e/*/*.py \
	tests/e2e/probe/alerts.test.yml \
	$(srcdir)/tests/e2e/partners/*.* \
	tests/e2e/systemd/init.sh \
	tests/e2e/pytest.ini

CLEANFILES += tests/e2e.xml tests/e2e-slow.xml
