#!/bin/bash
# openssl for testssl. s_client quits at the end of its input, which may be before a TLS 1.3 ticket
# has come, so the input stays open until the session is saved.
[[ $* =~ -sess_out\ ([^ ]+) ]] || exec openssl "$@"

for _ in {1..600}; do
    [[ -s ${BASH_REMATCH[1]} ]] && break
    sleep 0.05
done | openssl "$@"
