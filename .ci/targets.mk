# Read after a build's own Makefile, for the variables that only that knows.

.PHONY: every-program
every-program: all
	$(MAKE) $(check_PROGRAMS)

# How clang-tidy learns to compile a file.
compile_flags.txt: Makefile config.h
	printf '%s\n' $(DEFS) $(DEFAULT_INCLUDES) $(AM_CPPFLAGS) $(AM_CFLAGS) $(CHECK_CFLAGS) >$@
