AC_PREREQ([2.69])
AC_INIT([echod], [0.3.0])
AC_CONFIG_SRCDIR([src/echod/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AM_PROG_AR
AC_PROG_RANLIB
AC_PROG_SED

m4_ifndef([PKG_PROG_PKG_CONFIG], [m4_fatal([pkg-config is missing; install it and run autoreconf again])])
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"], [AC_MSG_ERROR([pkg-config is missing; install the package pkg-config])])

dnl ECHOD_REQUIRE(VARIABLE, MODULE, OLDEST-VERSION, DEBIAN-PACKAGE, FEDORA-PACKAGE)
AC_DEFUN([ECHOD_REQUIRE], [
    PKG_CHECK_MODULES([$1], [$2 >= $3], [], [
        AS_IF([found=`$PKG_CONFIG --modversion $2 2>/dev/null`],
            [AC_MSG_ERROR([$2 $found is too old; echod needs $3 or later])],
            [AC_MSG_ERROR([$2 is missing; install $4 (Debian, Ubuntu) or $5 (Fedora)])])
    ])
])
ECHOD_REQUIRE([LIBEVENT], [libevent], [2.1], [libevent-dev], [libevent-devel])
ECHOD_REQUIRE([LIBCONFIG], [libconfig], [1.5], [libconfig-dev], [libconfig-devel])
ECHOD_REQUIRE([OPENSSL], [openssl], [3.0], [libssl-dev], [openssl-devel])
ECHOD_REQUIRE([JANSSON], [jansson], [2.11], [libjansson-dev], [jansson-devel])

dnl liburing 2.1 tells pkg-config that it is 2.0, so its header is asked for what echod uses.
AC_ARG_WITH([liburing],
    [AS_HELP_STRING([--without-liburing], [make one system call for each read and write])])
AS_IF([test "$with_liburing" != no], [
    ECHOD_REQUIRE([LIBURING], [liburing], [2.0], [liburing-dev], [liburing-devel])
    given_cppflags=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $LIBURING_CFLAGS"
    AC_CHECK_DECL([IORING_FEAT_NATIVE_WORKERS], [],
        [AC_MSG_ERROR([liburing is too old; echod needs 2.1 or later, or --without-liburing])],
        [[#include <liburing.h>]])
    CPPFLAGS=$given_cppflags
    AC_DEFINE([HAVE_LIBURING], [1], [Define if liburing is used.])
])

dnl Only glibc keeps freed memory until it is told to give it back.
AC_CHECK_FUNCS([malloc_trim])

AC_ARG_WITH([systemd],
    [AS_HELP_STRING([--without-systemd], [do without libsystemd even if it is installed])],
    [], [with_systemd=check])
AS_CASE([$with_systemd],
    [yes], [ECHOD_REQUIRE([SYSTEMD], [libsystemd], [246], [libsystemd-dev], [systemd-devel])],
    [check], [PKG_CHECK_MODULES([SYSTEMD], [libsystemd >= 246], [with_systemd=yes], [
        with_systemd=no
        AC_MSG_WARN([libsystemd is missing, so a restart will close connections; install libsystemd-dev (Debian, Ubuntu) or systemd-devel (Fedora)])
    ])])
AS_IF([test "$with_systemd" = yes], [AC_DEFINE([HAVE_SYSTEMD], [1], [Define if libsystemd is used.])])
AM_CONDITIONAL([HAVE_SYSTEMD], [test "$with_systemd" = yes])

dnl Only make check needs it, and says so if it is missing.
PKG_CHECK_MODULES([CHECK], [check >= 0.15], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])

WARNING_CFLAGS="-Wall -Wextra -Wno-unused-parameter -Wshadow -Wstrict-prototypes -Wmissing-prototypes"
WARNING_CFLAGS="$WARNING_CFLAGS -Wwrite-strings -Wformat-security -Wundef -Wvla -Wpointer-arith"
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat compiler warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WARNING_CFLAGS="$WARNING_CFLAGS -Werror"])
AC_SUBST([WARNING_CFLAGS])

dnl Fortify needs the optimiser, and a level that the toolchain or the packager set must stand.
AC_MSG_CHECKING([whether to add _FORTIFY_SOURCE])
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#if !defined __OPTIMIZE__ || defined _FORTIFY_SOURCE
#error
#endif
]])], [fortify=yes], [fortify=no])
dnl The sanitizers do not see through the fortified calls.
AS_CASE([$CFLAGS], [*-fsanitize=*], [fortify=no])
AC_MSG_RESULT([$fortify])
AS_IF([test "$fortify" = yes], [FORTIFY_CPPFLAGS=-D_FORTIFY_SOURCE=2])
AC_SUBST([FORTIFY_CPPFLAGS])

dnl An admin looks for a daemon's settings in /etc, even if the program is in /usr/local.
AS_CASE([$ac_configure_args], [*\'--sy* | *\'-sy*], [],
    [AS_IF([test "$prefix" = NONE && test "$sysconfdir" = '${prefix}/etc'], [sysconfdir=/etc])])

AC_ARG_WITH([systemdsystemunitdir],
    [AS_HELP_STRING([--with-systemdsystemunitdir=DIR],
        [where the units go, or no @<:@PREFIX/lib/systemd/system@:>@])],
    [], [with_systemdsystemunitdir=yes])
AS_IF([test "$with_systemdsystemunitdir" = yes],
    [with_systemdsystemunitdir='${prefix}/lib/systemd/system'])
AC_SUBST([systemdsystemunitdir], [$with_systemdsystemunitdir])
AM_CONDITIONAL([INSTALL_UNITS], [test "$with_systemdsystemunitdir" != no])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
