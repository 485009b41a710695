"""The PROXY protocol as a real HAProxy speaks it."""

import pytest

from harness.clients import Client, TlsClient, open_socket, tls_context
from harness.peers import haproxy
from harness.proxy_headers import BEHIND_PROXY

pytestmark = pytest.mark.slow
both_versions = pytest.mark.parametrize("version", ["send-proxy", "send-proxy-v2"])

# HAProxy gives up a check after `inter`, so many checks come from many entries, not a short one.
CHECKS = 10


def checked(daemon, options):
    return f"server-template echod {CHECKS} 127.0.0.1:{daemon.port} check inter 30s {options}"


def assert_checks_are_silent(daemon):
    daemon.log.wait_for_many(CHECKS, "closed")
    assert daemon.log.at_least("info")[-1].message == "ready"
    assert not daemon.log.find("closed", reason="proxy_error")


@both_versions
def test_the_greeting_shows_the_real_client(echod, tmp_path, transport, version):
    daemon = echod.start(**BEHIND_PROXY, **transport, greeting="{client}")
    with haproxy(tmp_path, checked(daemon, version)) as port, \
            open_socket("127.0.0.1", port, source="127.0.0.5") as connection:
        client = TlsClient(connection, tls_context()) if transport else Client(connection)
        if transport:
            client.handshake()
        assert client.receive_line() == f"{client.name}\n"
        assert client.echoes(bytes(range(256)) * 1000)
        assert_checks_are_silent(daemon)


@both_versions
def test_health_checks_that_speak_tls_are_silent(echod, tmp_path, tls, version):
    daemon = echod.start(**BEHIND_PROXY, **tls, greeting="{client}")
    with haproxy(tmp_path, checked(daemon, f"{version} check-ssl verify none")):
        assert_checks_are_silent(daemon)


def test_version_2_health_checks_pass_an_allow_list_in_silence(echod, tmp_path, transport):
    daemon = echod.start(**BEHIND_PROXY, **transport, allow=["192.0.2.0/24"])
    with haproxy(tmp_path, checked(daemon, "send-proxy-v2")):
        assert_checks_are_silent(daemon)


def test_the_greeting_shows_the_name_in_the_clients_certificate(echod, tmp_path, identity,
                                                                authority):
    (both := tmp_path / "both.pem").write_text(identity.certificate.read_text()
                                               + identity.key.read_text())
    (context := tls_context()).load_cert_chain(both)
    daemon = echod.start(**BEHIND_PROXY, greeting="{proxy_tlv:22}")
    with haproxy(tmp_path, checked(daemon, "send-proxy-v2-ssl-cn"),
                 bind_options=f"ssl crt {both} ca-file {authority.root} verify required") as port, \
            open_socket("127.0.0.1", port) as connection:
        client = TlsClient(connection, context)
        client.handshake()
        assert client.receive_line() == "server\n"
