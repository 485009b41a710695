AM_CPPFLAGS = -I$(srcdir)/src -include config.h -DSYSCONFDIR='"$(sysconfdir)"' \
	$(FORTIFY_CPPFLAGS) $(LIBEVENT_CFLAGS) $(LIBCONFIG_CFLAGS) $(OPENSSL_CFLAGS) $(SYSTEMD_CFLAGS)
AM_CFLAGS = -std=c11 -pthread -fPIE -fstack-protector-strong -fstack-clash-protection \
	$(WARNING_CFLAGS)
AM_LDFLAGS = -pie -Wl,-z,relro -Wl,-z,now
ARFLAGS = cr
ECHOD_LIBS = $(LIBEVENT_LIBS) $(LIBCONFIG_LIBS) $(OPENSSL_LIBS) $(SYSTEMD_LIBS)

sbin_PROGRAMS = echod
echod_SOURCES = src/main.c
echod_LDADD = libechod.a $(ECHOD_LIBS)
noinst_LIBRARIES = libechod.a

TESTS =
check_PROGRAMS =
EXTRA_DIST = README.md bootstrap docs systemd/echod.service.in
CLEANFILES = systemd/echod.service

dist_sysconf_DATA = conf/echod.conf

if INSTALL_UNITS
systemdsystemunit_DATA = systemd/echod.service
if HAVE_SYSTEMD
dist_systemdsystemunit_DATA = systemd/echod.socket
endif
endif

# Without libsystemd, the lines of the unit that need it become comments.
if HAVE_SYSTEMD
with_libsystemd =
else
with_libsystemd = \#
endif

systemd/echod.service: systemd/echod.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) systemd && \
	$(SED) -e 's|@sbindir[@]|$(sbindir)|g' -e 's|@with_libsystemd[@]|$(with_libsystemd)|' \
		$(srcdir)/systemd/echod.service.in >$@

include src/local.mk
include tests/unit/local.mk
include tests/local.mk
