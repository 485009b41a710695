AM_CPPFLAGS = -I$(srcdir)/src -include config.h -DSYSCONFDIR='"$(sysconfdir)"' \
	$(FORTIFY_CPPFLAGS) $(LIBEVENT_CFLAGS) $(LIBCONFIG_CFLAGS) $(OPENSSL_CFLAGS) $(SYSTEMD_CFLAGS) \
	$(LIBURING_CFLAGS) $(JANSSON_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -fPIE -fstack-protector-strong -fstack-clash-protection \
	$(WARNING_CFLAGS)
AM_LDFLAGS = -pie -Wl,-z,relro -Wl,-z,now
ARFLAGS = cr
ECHOD_LIBS = $(LIBEVENT_LIBS) $(LIBCONFIG_LIBS) $(OPENSSL_LIBS) $(LIBURING_LIBS) $(JANSSON_LIBS) \
	$(SYSTEMD_LIBS) -lm

sbin_PROGRAMS = echod
echod_SOURCES = src/echod/main.c
echod_LDADD = libechod.a libcommon.a $(ECHOD_LIBS)
noinst_LIBRARIES = libcommon.a libechod.a libprobe.a

bin_PROGRAMS = echoprobe
echoprobe_SOURCES = src/echoprobe/main.c
echoprobe_LDADD = libprobe.a libcommon.a $(PROBE_LIBS)
PROBE_LIBS = $(LIBEVENT_LIBS) $(OPENSSL_LIBS) $(LIBURING_LIBS) $(JANSSON_LIBS) -lm

# The default of -c must follow when configure runs again with other paths.
object_with_sysconfdir = src/echod/cli/options.$(OBJEXT)
$(object_with_sysconfdir): Makefile

TESTS =

# The end-to-end tests run these. They are no part of `all`, or `sudo make install` would build them.
e2e_programs = tests/settings_table tests/failing/echod
check_PROGRAMS = $(e2e_programs)
tests_settings_table_LDADD = libechod.a libcommon.a $(ECHOD_LIBS)

debian_files = debian/NEWS debian/changelog debian/clean debian/control debian/copyright \
	debian/echod.postinst debian/echod.prerm debian/rules \
	debian/source/format
EXTRA_DIST = README.md CHANGELOG.md CONTRIBUTING.md bootstrap conf deploy .containerignore docs systemd \
	$(debian_files) man/echod.8.in man/echod.conf.5.in man/echoprobe.1.in man/generate
CLEANFILES = $(from_templates)

dist-hook:
	rm -f '$(distdir)/systemd/echod.service'

doc_DATA = README.md CHANGELOG.md CONTRIBUTING.md
pagesdir = $(docdir)/docs
pages_DATA = $(srcdir)/docs/*.*
imagesdir = $(pagesdir)/images
images_DATA = $(srcdir)/docs/images/*
referencedir = $(pagesdir)/reference
reference_DATA = $(srcdir)/docs/reference/*
examplesdir = $(docdir)/examples
examples_DATA = $(srcdir)/conf/examples/*
deploydir = $(docdir)/deploy
deploy_DATA = deploy/Containerfile deploy/image.conf
haproxydir = $(deploydir)/haproxy
haproxy_DATA = $(srcdir)/deploy/haproxy/*
monitordir = $(deploydir)/monitor
monitor_DATA = $(srcdir)/deploy/monitor/*
kubernetesdir = $(deploydir)/kubernetes
kubernetes_DATA = $(srcdir)/deploy/kubernetes/*
dropindir = $(deploydir)/systemd
dropin_DATA = $(srcdir)/deploy/systemd/*

# The pages link to the examples as ../conf/examples, which is their place in the sources.
install-data-hook:
	$(MKDIR_P) '$(DESTDIR)$(docdir)/conf'
	ln -sfn ../examples '$(DESTDIR)$(docdir)/conf/examples'

uninstall-hook:
	rm -f '$(DESTDIR)$(docdir)/conf/examples'
	test ! -d '$(DESTDIR)$(docdir)' || find '$(DESTDIR)$(docdir)' -depth -type d -empty -delete

completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = completion/echod completion/echoprobe

man_MANS = man/echod.8 man/echod.conf.5 man/echoprobe.1
noinst_DATA = systemd/echod.service
from_templates = $(man_MANS) $(noinst_DATA)

if INSTALL_UNITS
systemdsystemunit_DATA = systemd/echod.service
if HAVE_SYSTEMD
systemdsystemunit_DATA += systemd/echod.socket
endif
endif

# Without libsystemd, the lines of the unit that need it become comments. Octal 43 is the hash
# sign, which make would take as the start of a comment of its own.
if HAVE_SYSTEMD
with_libsystemd =
else
with_libsystemd = \o043
endif

fill_template = $(AM_V_GEN)$(MKDIR_P) $(@D) && $(SED) \
	-e 's|@sbindir[@]|$(sbindir)|g' -e 's|@sysconfdir[@]|$(sysconfdir)|g' \
	-e 's|@docdir[@]|$(docdir)|g' -e 's|@version[@]|$(VERSION)|g' \
	-e 's|@with_libsystemd[@]|$(with_libsystemd)|' \
	$(srcdir)/$@.in >$@.tmp && mv $@.tmp $@

systemd/echod.service: systemd/echod.service.in Makefile
	$(fill_template)
man/echod.8: man/echod.8.in Makefile
	$(fill_template)
man/echod.conf.5: man/echod.conf.5.in Makefile
	$(fill_template)
man/echoprobe.1: man/echoprobe.1.in Makefile
	$(fill_template)

# The templates are committed, so that only someone who edits docs/reference/ needs lowdown.
manual:
	$(srcdir)/man/generate $(srcdir)/man

.PHONY: manual

# Once installed, the settings file is the admin's.
shipped_settings = $(srcdir)/conf/echod.conf
installed_settings = $(DESTDIR)$(sysconfdir)/echod.conf

installdirs-local:
	$(MKDIR_P) '$(DESTDIR)$(sysconfdir)'

install-data-local: installdirs-local
	@if test -e '$(installed_settings)' || test -h '$(installed_settings)'; then \
		echo 'Keeping $(installed_settings), which exists.'; \
	else \
		echo " $(INSTALL_DATA) $(shipped_settings) '$(installed_settings)'"; \
		$(INSTALL_DATA) '$(shipped_settings)' '$(installed_settings)'; \
	fi

uninstall-local:
	@if test ! -h '$(installed_settings)' && cmp -s '$(shipped_settings)' '$(installed_settings)'; then \
		echo " rm -f '$(installed_settings)'"; \
		rm -f '$(installed_settings)'; \
	elif test -e '$(installed_settings)'; then \
		echo 'Keeping $(installed_settings), which is not the shipped file.'; \
	fi

include src/local.mk
include bench/local.mk
include tests/unit/local.mk
include tests/failing/local.mk
include tests/fuzz/local.mk
include tests/local.mk
