"""DTLS: sessions, and what a lossy, forging or restarting peer does to them."""

import json
import os
import random

import pytest

from harness import probe
from harness.faulty_servers import relay
from harness.dtls import ALERT, HANDSHAKE, HEADER_SIZE, HELLO_VERIFY_REQUEST, PAYLOAD, record
from harness.libraries import LIBRARIES, client_on
from harness.metrics_port import MetricsPort
from harness.partners import converse
from harness.waiting import wait_until

# Its first losses come early, within a handshake.
LOSSY_SEED = 3


@pytest.mark.parametrize("loss", [0, pytest.param(20, marks=pytest.mark.slow)])
@pytest.mark.parametrize("proof", ["certificate", "key"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_each_library_gets_its_echo(echod, dtls, authority, psk, library, proof, loss):
    daemon = echod.start(**dtls, udp_loss_percent=loss, fault_seed=LOSSY_SEED, metrics_port=0,
                         handshake_timeout=60)
    trust = {"psk": psk} if proof == "key" else {"ca": authority.root}
    # The dice go on from one client to the next, so the losses fall on other datagrams.
    for _ in range(3 if loss else 1):
        assert converse(client_on(library, daemon.port, dtls=True, **trust), repeat_after=0.5,
                        patience=60)
    for established in daemon.log.wait_for_many(1, "tls established"):
        assert established["version"] == "DTLSv1.2"
        assert established.get("psk_identity") == (psk[0] if proof == "key" else None)
    lost = MetricsPort(daemon).total("datagrams_dropped_total", reason="udp_loss")
    assert (lost > 0) == (loss > 0)


def test_dtls_alone_serves_a_self_signed_certificate(echod, dtls_client):
    daemon = echod.start(protocol="udp", dtls=True)
    assert daemon.log.wait_for("listening")["dtls"] == "true"
    assert dtls_client(daemon.port).handshake().echoes()


def test_a_record_in_is_a_record_out(echod, dtls, dtls_client):
    client = dtls_client(echod.start(**dtls).port).handshake()
    for size in 1, 512, 1400, 16384:
        assert client.echoes(os.urandom(size))
    client.send_raw(client.seal(b"two in") + client.seal(b"one datagram"))
    assert [client.receive(), client.receive()] == [b"two in", b"one datagram"]


def test_session_is_a_connection_to_the_log_the_metrics_and_the_list(
        echod, dtls, dtls_client, socket_directory):
    daemon = echod.start(**dtls, metrics_port=0, greeting="{client} {tls_version}",
                         control_socket=socket_directory / "control")
    client = dtls_client(daemon.port).handshake()
    assert client.receive() == f"{client.name} DTLSv1.2\n".encode()
    assert client.echoes(b"12345")
    [row] = json.loads(echod.run("-c", daemon.config_path, "--clients", "--json").stdout)
    assert (row["client"], row["received"], row["tls_version"]) == (client.name, 5, "DTLSv1.2")
    metrics = MetricsPort(daemon)
    for family, value in [("connections_open", 1), ("tls_handshakes_total", 1),
                          ("received_bytes_total", 5), ("sent_bytes_total", 5),
                          ("datagrams_total", 1), ("datagrams_dropped_total", 0),
                          ("buffered_bytes", 80 * 1024)]:
        metrics.wait_for(value, family)
    assert metrics.total("tls_certificate_expiry_timestamp_seconds") > 0

    client.send_close_notify()
    with pytest.raises(EOFError):
        client.receive()
    closed = daemon.wait_for_close(client)
    assert (closed["reason"], closed["bytes"], closed["id"]) == ("eof", "5", str(row["id"]))
    metrics.wait_for(0, "buffered_bytes")


def test_tcp_half_keeps_its_own_switches(echod, dtls, dtls_client):
    daemon = echod.start(**dtls | {"protocol": "tcp+udp", "ssl": False}, proxy_protocol=True,
                         proxy_trusted=["192.0.2.1"])
    assert dtls_client(daemon.port).handshake().echoes()
    daemon.reload(proxy_protocol=False)
    assert daemon.connect_tcp().echoes()


def test_reply_leaves_from_the_address_that_was_asked(echod, dtls, dtls_client, network):
    daemon = echod.start(**dtls, address="*", port=5684, wrapper=network.wrapper)
    # Devices often send from the port number of the server.
    other = echod.start(**dtls, address="127.0.0.2")
    assert dtls_client(other.port, host="127.0.0.2", source=("127.0.0.3", other.port)
                       ).handshake().echoes()
    for host in "127.0.0.1", "127.0.0.9":
        assert dtls_client(daemon.port, host=host, over=network.udp().socket).handshake().echoes()


def is_challenge(datagram):
    return (datagram[0], datagram[HEADER_SIZE]) == (HANDSHAKE, HELLO_VERIFY_REQUEST)


def test_first_hello_gets_a_smaller_answer_and_no_session(echod, dtls, dtls_client):
    daemon = echod.start(**dtls)
    client = dtls_client(daemon.port)
    client.send_raw(*client.advance()[1])
    answer = client.receive_raw()
    assert is_challenge(answer) and len(answer) < len(client.sent[0])
    assert daemon.log.find("opened") == []


def test_cookie_is_good_only_for_its_own_port(echod, dtls, dtls_client):
    daemon = echod.start(**dtls)
    owner, thief = dtls_client(daemon.port).pass_cookie_exchange(), dtls_client(daemon.port)
    thief.send_raw(owner.sent[-1])
    assert is_challenge(thief.receive_raw())
    assert owner.handshake().echoes()
    assert [event["client"] for event in daemon.log.find("opened")] == [owner.name]


def test_handshake_fits_1200_bytes_and_takes_a_hello_in_fragments(
        echod, dtls, dtls_client, authority):
    daemon = echod.start(**dtls | authority.issue("dtls-large", "rsa").settings | {"ssl": None})
    client = dtls_client(daemon.port, mtu=256, ciphers="ALL:eNULL").handshake()
    assert client.echoes()
    assert sum(each[HEADER_SIZE] == 1 for each in client.sent if each[0] == HANDSHAKE) > 2
    assert 1000 < max(map(len, client.received)) <= 1200


def test_lost_flight_is_sent_again_unasked(echod, dtls, dtls_client, psk):
    client = dtls_client(echod.start(**dtls).port, psk=psk).pass_cookie_exchange()
    assert client.receive_raw()
    assert client.handshake(client.receive_raw()).echoes()


def test_lost_last_flight_is_sent_again_when_the_client_repeats_its_own(
        echod, dtls, dtls_client, psk):
    daemon = echod.start(**dtls)
    client = dtls_client(daemon.port, psk=psk).pass_cookie_exchange()
    client.send_raw(*client.advance(client.receive_raw())[1])
    daemon.log.wait_for("tls established")
    while client.receive_raw(0):
        pass
    assert client.handshake().echoes()
    assert len(daemon.log.find("opened")) == 1


@pytest.mark.parametrize("stage", ["established", "in its handshake"])
def test_client_that_restarts_from_the_same_port_gets_a_new_session(
        echod, dtls, dtls_client, psk, stage):
    daemon = echod.start(**dtls, max_connections=1)
    before = dtls_client(daemon.port, psk=psk).pass_cookie_exchange()
    assert before.handshake().echoes() if stage == "established" else before.receive_raw()
    assert dtls_client(daemon.port, over=before.socket).handshake().echoes()
    assert daemon.log.wait_for("closed", id=1)["reason"] == "reset"


def test_replays_are_not_echoed_and_end_nothing(echod, dtls, dtls_client):
    daemon = echod.start(**dtls, metrics_port=0)
    client = dtls_client(daemon.port).handshake()
    assert client.echoes(b"once")
    client.send_raw(client.sent[-1])
    MetricsPort(daemon).wait_for(1, "datagrams_dropped_total", reason="dtls_invalid")
    client.send_raw(*list(client.sent))
    assert client.echoes(b"next")
    assert daemon.log.find("closed") == []


@pytest.mark.parametrize("cipher", ["PSK-AES128-CCM8", "PSK-AES128-GCM-SHA256",
                                    "PSK-CHACHA20-POLY1305", "PSK-AES128-CBC-SHA256",
                                    "ECDHE-PSK-AES128-CBC-SHA"])
def test_forged_records_of_any_size_do_not_end_a_session(echod, dtls, dtls_client, psk, cipher):
    daemon = echod.start(**dtls)
    client = dtls_client(daemon.port, psk=psk, ciphers=cipher).handshake()
    rng = random.Random(0)
    for size in *range(100), 16384, 16700, 16705, 20000, 60000:
        client.send_raw(*(record(kind, rng.randbytes(size), epoch) for epoch in (0, 1, 2)
                          for kind in ((20, ALERT, HANDSHAKE, PAYLOAD, 24) if size < 100 else
                                       [PAYLOAD])))
        assert client.echoes()
    client.send_raw(record(ALERT, b"\2\50", epoch=0))
    assert client.echoes()


def test_clear_text_and_garbage_are_dropped_and_counted(echod, dtls, dtls_client):
    daemon = echod.start(**dtls, metrics_port=0)
    stranger, client = dtls_client(daemon.port), dtls_client(daemon.port).handshake()
    hello = stranger.advance()[1][0]
    garbage = [b"", b"hello\n", os.urandom(1000), hello[:40], record(PAYLOAD, bytes(64))]
    stranger.send_raw(*garbage, record(HANDSHAKE, hello[HEADER_SIZE:70], epoch=0, number=0))
    client.send_raw(*garbage)
    MetricsPort(daemon).wait_for(2 * len(garbage) + 1, "datagrams_dropped_total",
                                 reason="dtls_invalid")
    assert client.echoes() and not stranger.receive_raw(0)


def test_idle_session_ends_with_close_notify(echod, dtls, dtls_client):
    daemon = echod.start(**dtls, idle_timeout=0.3)
    client = dtls_client(daemon.port).handshake()
    with pytest.raises(EOFError):
        client.receive()
    assert daemon.wait_for_close(client)["reason"] == "idle_timeout"


def test_traffic_keeps_a_session_and_forgeries_do_not(echod, dtls, dtls_client):
    daemon = echod.start(**dtls, idle_timeout=2)
    busy, forged = (dtls_client(daemon.port).handshake() for _ in range(2))

    def has_closed_one():
        assert busy.echoes()
        forged.send_raw(record(PAYLOAD, bytes(64)))
        return daemon.log.find("closed")

    assert [event["client"] for event in wait_until(has_closed_one, "a close")] == [forged.name]


def test_stalled_handshake_ends_and_is_logged(echod, dtls, dtls_client):
    daemon = echod.start(**dtls, handshake_timeout=0.2)
    client = dtls_client(daemon.port).pass_cookie_exchange()
    failure = daemon.log.wait_for("tls handshake failed", client=client.name)
    assert "stalled" in failure["reason"] and failure["versions"] == "1.2"
    assert daemon.wait_for_close(client)["reason"] == "handshake_timeout"


def test_stop_sends_close_notify_whatever_the_faults(echod, dtls, dtls_client):
    daemon = echod.start(**dtls)
    client = dtls_client(daemon.port).handshake()
    daemon.reload(udp_loss_percent=100)
    assert daemon.stop() == 0
    with pytest.raises(EOFError):
        client.receive()
    assert daemon.wait_for_close(client)["reason"] == "shutdown"


def test_restart_sends_close_notify_and_the_next_process_serves(manager, dtls, dtls_client):
    daemon = manager.start(**dtls)
    client = dtls_client(daemon.port).handshake()
    daemon = manager.restart(daemon)
    with pytest.raises(EOFError):
        client.receive()
    assert dtls_client(daemon.port, over=client.socket).handshake().echoes()


def test_session_outlasts_a_reload_until_dtls_goes(echod, dtls, dtls_client):
    daemon = echod.start(**dtls)
    client = dtls_client(daemon.port).handshake()
    halfway = dtls_client(daemon.port).pass_cookie_exchange()
    daemon.log.wait_for("opened", client=halfway.name)
    daemon.reload(udp_delay_ms=1)
    assert client.echoes() and halfway.handshake().echoes()
    daemon.reload(**dict.fromkeys(dtls) | {"protocol": "udp"})
    with pytest.raises(EOFError):
        client.receive()


@pytest.mark.parametrize("before, after", [(1, 2), (2, 3), (2, 1)])
def test_reload_that_moves_the_flows_sends_close_notify(echod, dtls, dtls_client, before, after):
    daemon = echod.start(**dtls, udp_sockets=before)
    clients = [dtls_client(daemon.port).handshake() for _ in range(8)]
    daemon.reload(udp_sockets=after)
    for client in clients:
        with pytest.raises(EOFError):
            client.receive()


@pytest.mark.parametrize("settings", [{"dtls_mtu": 500}, pytest.param({}, marks=pytest.mark.slow)],
                         ids=["set", "by default"])
def test_handshake_finishes_on_a_path_that_drops_large_datagrams(echod, dtls, authority, settings):
    lost = []

    def narrow(data):
        lost.extend([data] * (len(data) > 512))
        return [data] * (len(data) <= 512)

    daemon = echod.start(**dtls | authority.issue("large", "slow").settings | {"ssl": None},
                         **settings)
    with relay(daemon.port, True, change_reply=narrow) as port:
        # Several, since a client's own retransmission races with the server's.
        probe.figures("load --dtls --insecure -C 8 -c 8 --timeout 25", port)
    assert bool(lost) == (not settings)
