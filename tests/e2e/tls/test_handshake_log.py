"""Clients that echod cannot serve: the log names the cause, in words that the recipe explains."""

import struct
import subprocess

import pytest

from harness.dtls import HANDSHAKE, record
from harness.launcher import SOURCE_ROOT
from harness.libraries import client_on, gnutls, openssl
from harness.machine import require_program
from harness.partners import converse
from harness.waiting import PATIENCE, wait_until

FAILED = "tls handshake failed"
PAGE = (SOURCE_ROOT / "docs/recipes.md").read_text()


def assert_explained(text):
    assert f"`{text}" in PAGE


@pytest.mark.parametrize("dtls", [False, True], ids=["TLS", "DTLS"])
def test_client_that_takes_only_raw_public_keys(echod, tls, dtls):
    daemon = echod.start("--udp", **tls)
    # As tinydtls, it also has one cipher alone, which echod does not offer.
    priority = ("NORMAL:-VERS-TLS1.3:-CTYPE-ALL:+CTYPE-SRV-RAWPK:+CTYPE-CLI-RAWPK:"
                "-CIPHER-ALL:+AES-128-CCM-8")
    with subprocess.Popen([*map(str, gnutls(daemon.port, dtls)), "--priority", priority],
                          stdin=subprocess.PIPE) as client:
        try:
            reason = daemon.log.wait_for(FAILED)["reason"]
        finally:
            client.kill()
    assert reason == "the client takes only raw public keys"
    assert_explained(reason)


def dtls_hello(versions):
    """OpenSSL has no DTLS 1.3, so this is written by hand, after RFC 9147."""
    listed = struct.pack(f"!B{len(versions)}H", 2 * len(versions), *versions)
    extensions = struct.pack("!HH", 23, 0) + struct.pack("!HH", 43, len(listed)) + listed
    body = (b"\xfe\xfd" + bytes(32) + b"\0\0" + b"\0\2\x13\x01" + b"\1\0"
            + struct.pack("!H", len(extensions)) + extensions)
    size = len(body).to_bytes(3, "big")
    return record(HANDSHAKE, b"\1" + size + bytes(5) + size + body, epoch=0, number=0)


def test_client_that_offers_only_dtls_1_3(echod, dtls, udp):
    daemon, either, newest = echod.start(**dtls, worker_threads=1), udp(), udp()
    either.send(daemon.port, dtls_hello([0xfefc, 0xfefd]))
    newest.send(daemon.port, dtls_hello([0xfefc]))
    failure = daemon.log.wait_for(FAILED)
    assert (failure["client"], failure["reason"]) == (newest.name,
                                                      "the client offers only DTLS 1.3")
    assert_explained(failure["reason"])


def test_client_that_asks_to_renegotiate(echod, tls, authority, dtls_client):
    daemon = echod.start("--udp", **tls)
    # To s_client, a line that holds R asks for it.
    assert not converse([*openssl(daemon.port, ca=authority.root), "-tls1_2"], line=b"R\n")
    dtls_client(daemon.port).handshake().ask_to_renegotiate()
    assert_explained(daemon.log.wait_for_many(2, "tls renegotiation refused")[0].message)


@pytest.mark.slow
@pytest.mark.parametrize("fault, alert", [("not-yet-valid", "certificate unknown"),
                                          ("expired", "certificate expired"),
                                          ("wrong-name", "bad certificate")])
def test_mbed_tls_with_a_wrong_clock_or_name(echod, tmp_path, fault, alert):
    daemon = echod.start(ssl=True, ssl_authority="ca", ssl_fault=fault)
    assert not converse(client_on("Mbed TLS", daemon.port, ca=tmp_path / "ca/ca.pem"))
    failure = daemon.log.wait_for(FAILED, alert_received=alert)
    assert "clock" in failure["remedy"] and "name" in failure["remedy"]
    assert f'"{alert}"`' in PAGE


@pytest.mark.slow
def test_dtls_handshake_that_openssl_gives_up_is_not_put_down_to_the_time_out(
        echod, dtls, dtls_client):
    # The faketime command would stand between the test and the daemon, so this borrows its library.
    library = subprocess.check_output([require_program("faketime"), "-m", "now", "printenv",
                                       "LD_PRELOAD"], text=True, timeout=PATIENCE).strip()
    daemon = echod.start(**dtls, handshake_timeout=900, env={
        "LD_PRELOAD": library, "FAKETIME": "+0 x100", "FAKETIME_DONT_FAKE_MONOTONIC": "1"})
    client = dtls_client(daemon.port).pass_cookie_exchange()
    # Only OpenSSL's clock runs fast, and it looks at that when a record comes.
    [failure] = wait_until(lambda: client.send_raw(client.sent[-1]) or daemon.log.find(FAILED),
                           "the failure")
    assert "12 retransmissions" in failure["reason"]
    assert float(daemon.wait_for_close(client)["seconds"]) >= 483 / 100
