PYTHON = python3

# A system's openssl.cnf may prefer a slower key exchange, which would swamp the handshake figures.
bench: all
	OPENSSL_CONF=/dev/null PYTHONPATH='$(abs_srcdir)' PYTHONDONTWRITEBYTECODE=1 \
		$(PYTHON) -m bench $(BENCH_FLAGS)

.PHONY: bench

EXTRA_DIST += $(srcdir)/bench/*.py bench/peers
