"""The PROXY protocol, with headers written by hand."""

import os
import socket
import time

import pytest

from harness.clients import TlsClient, client_hello, tls_context
from harness.proxy_headers import BEHIND_PROXY, V2_LOCAL, V2_PROXY, v1, v2, v2_frame

GREETING = BEHIND_PROXY | {"greeting": "{client}"}
CLIENT = "192.0.2.7:4242"
both_versions = pytest.mark.parametrize("header", [v1, v2])


def connect(daemon, header, **options):
    client = daemon.connect_tcp(**options)
    client.queue(header)
    return client


@both_versions
@pytest.mark.parametrize("host, shown", [("192.0.2.7", CLIENT), ("::ffff:192.0.2.7", CLIENT),
                                         ("2001:db8::7", "[2001:db8::7]:4242")])
def test_the_headers_source_is_the_client(echod, header, host, shown):
    daemon = echod.start(**BEHIND_PROXY, greeting="{client} via {peer}")
    data = os.urandom(100_000)
    client = connect(daemon, header(host) + data)
    client.half_close()
    assert client.receive_line() == f"{shown} via {client.name}\n"
    assert client.receive_to_end() == data
    daemon.log.wait_for("opened", client=shown)
    daemon.log.wait_for("closed", client=shown, bytes=len(data), reason="eof")


@both_versions
def test_a_header_may_come_a_byte_at_a_time(echod, header):
    client = echod.start(**GREETING).connect_tcp()
    for byte in header():
        client.send(bytes([byte]))
        time.sleep(0.002)
    assert client.receive_line() == f"{CLIENT}\n"
    assert client.echoes(header())


def test_the_longest_header_is_skipped_exactly(echod):
    client = connect(echod.start(**GREETING), v2(extra=bytes(65535 - 12)) + b"data\n")
    assert [client.receive_line(), client.receive_line()] == [f"{CLIENT}\n", "data\n"]


@both_versions
def test_a_header_may_share_a_segment_with_the_client_hello(echod, tls, header):
    daemon = echod.start(**GREETING, **tls)
    client = TlsClient(daemon.connect_tcp().socket, tls_context())
    client.socket.send(header(), socket.MSG_MORE)
    client.handshake()
    assert client.receive_line() == f"{CLIENT}\n"
    assert client.echoes()


@pytest.mark.parametrize("header", [b"PROXY UNKNOWN\r\n", v2_frame(V2_PROXY),
                                    v2_frame(V2_LOCAL, 0x11, bytes(12))],
                         ids=["v1", "v2", "local"])
def test_a_header_without_a_source_leaves_the_peer_as_the_client(echod, header):
    client = connect(echod.start(**GREETING), header)
    assert client.receive_line() == f"{client.name}\n"
    assert client.echoes()


def test_a_malformed_header_ends_that_connection_alone(echod):
    daemon = echod.start(**BEHIND_PROXY, worker_threads=1)
    bystander = connect(daemon, v1())
    for header in (b"hello\n", client_hello(), v1(port=65536), v1()[:-2] + b"\n", v2_frame(0x22),
                   b"PROXY " + b"x" * 200, v2_frame(V2_PROXY, 0x11, bytes(11)), v2()[:-1]):
        client = daemon.connect_tcp()
        client.queue(header)
        if header == v2()[:-1]:
            client.half_close()
        assert client.wait_until_dropped() == b""
        assert daemon.wait_for_close(client)["reason"] == "proxy_error"
        assert bystander.echoes()
    assert {each.message for each in daemon.log.at_least("warning")} == {"PROXY header refused"}


def test_a_header_that_trickles_for_ever_is_cut_at_handshake_timeout(echod, transport):
    daemon = echod.start(**BEHIND_PROXY, **transport, handshake_timeout=0.3)
    client = daemon.connect_tcp()
    client.send(v2(extra=bytes(1000))[:30])
    with pytest.raises((ConnectionError, EOFError)):
        for _ in range(500):
            client.send(b"\0")
            time.sleep(0.02)
    assert daemon.wait_for_close(client)["reason"] == "handshake_timeout"


def test_handshake_timeout_ends_with_the_header(echod):
    client = connect(echod.start(**BEHIND_PROXY, handshake_timeout=1), v1())
    assert client.echoes()
    assert client.stays_silent(1.3)
    assert client.echoes()


def test_only_a_trusted_peer_may_send_a_header(echod):
    daemon = echod.start(**BEHIND_PROXY)
    assert not connect(daemon, v1("127.0.0.1"), source="127.0.0.2").is_served()
    daemon.log.wait_for("client refused", key="proxy_trusted")
    daemon.reload(proxy_trusted=["127.0.0.2"])
    assert connect(daemon, v1(), source="127.0.0.2").is_served()
    assert not connect(daemon, v1()).is_served()


def test_a_header_is_only_data_until_a_reload_asks_for_one(echod):
    daemon = echod.start()
    early = daemon.connect()
    assert early.echoes(v1())
    daemon.reload(**BEHIND_PROXY)
    assert connect(daemon, v1()).echoes()
    assert early.echoes(v1())


def test_proxy_protocol_needs_proxy_trusted(echod):
    reason = echod.refusal("-c", echod.config(proxy_protocol=True))
    assert "proxy_protocol" in reason and "proxy_trusted" in reason


@both_versions
def test_lists_and_limits_judge_the_source_and_not_the_proxy(echod, header):
    daemon = echod.start(**BEHIND_PROXY, allow=["192.0.2.0/24"], deny=["192.0.2.9"],
                         max_connections_per_client=1)
    first = connect(daemon, header())
    assert first.echoes() and connect(daemon, header("192.0.2.8")).echoes()
    for host, key in [("192.0.2.9", "deny"), ("198.51.100.1", "allow"),
                      ("192.0.2.7", "max_connections_per_client")]:
        assert not connect(daemon, header(host)).is_served()
        daemon.log.wait_for("client refused" if key in ("allow", "deny") else "limit reached",
                            key=key, client=f"{host}:4242")
    first.half_close()
    assert first.receive_to_end() == b""
    assert connect(daemon, header()).echoes()


def local_connection(daemon):
    client = daemon.connect_tcp()
    client.send(v2_frame(V2_LOCAL))
    return daemon.begin_session(client)


def test_local_connections_of_an_allowed_proxy_are_served_and_not_limited(echod):
    daemon = echod.start(**BEHIND_PROXY, allow=["127.0.0.1"], max_connections_per_client=1)
    checks = [local_connection(daemon) for _ in range(3)]
    assert all(check.echoes() for check in checks)


@pytest.mark.parametrize("key, block", [("allow", "192.0.2.0/24"), ("deny", "127.0.0.1")])
def test_a_local_header_passes_a_health_check_but_not_the_lists(echod, transport, key, block):
    daemon = echod.start(**GREETING, **transport, **{key: [block]})
    for end in "reset", "half_close":
        check = local_connection(daemon)
        assert check.receive_line() == f"{check.name}\n"
        getattr(check, end)()
        if end == "half_close":
            assert check.receive_to_end() == b""
        daemon.wait_for_close(check)
    assert daemon.log.at_least("warning") == []

    client = local_connection(daemon)
    client.receive_line()
    assert not client.is_served()
    daemon.log.wait_for("client refused", key=key)


def test_a_local_header_gets_no_chargen_past_the_lists(echod):
    daemon = echod.start(**BEHIND_PROXY, allow=["192.0.2.0/24"], service="chargen",
                         handshake_timeout=0.2)
    client = local_connection(daemon)
    with pytest.raises(EOFError):
        client.receive(1)
    daemon.log.wait_for("client refused", key="allow")


@both_versions
def test_a_header_that_reaches_tls_is_named_with_the_key(echod, tls, header):
    daemon = echod.start(**tls)
    daemon.connect_tcp().send(header() + client_hello())
    failure = daemon.log.wait_for("tls handshake failed")
    assert "PROXY header" in failure["reason"] and "proxy_protocol" in failure["remedy"]


def test_a_hand_over_keeps_the_source_and_asks_for_no_second_header(manager):
    daemon = manager.start(**GREETING, allow=["192.0.2.0/24"])
    client = connect(daemon, v2())
    assert client.receive_line() == f"{CLIENT}\n"
    successor = manager.restart(daemon)
    assert client.echoes()
    client.close()
    successor.log.wait_for("closed", client=CLIENT, reason="eof")
