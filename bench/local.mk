PYTHON = python3

bench: all
	PYTHONPATH='$(abs_srcdir)' PYTHONDONTWRITEBYTECODE=1 $(PYTHON) -m bench $(BENCH_FLAGS)

.PHONY: bench

EXTRA_DIST += $(srcdir)/bench/*.py bench/peers
