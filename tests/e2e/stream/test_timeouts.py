"""idle_timeout, handshake_timeout and tcp_keepalive."""

import os
import socket

from harness.clients import client_hello
from harness.waiting import TICK, Stopwatch


def test_silent_connection_is_closed_cleanly_at_idle_timeout(echod, transport):
    daemon = echod.start(idle_timeout=1, **transport)
    stopwatch = Stopwatch()
    client = daemon.connect()
    assert client.receive_to_end() == b""
    assert 1 - TICK < stopwatch.seconds < 8
    assert daemon.wait_for_close(client)["reason"] == "idle_timeout"


def test_idle_timeout_counts_from_the_last_traffic(echod, transport):
    client = echod.start(idle_timeout=1.5, **transport).connect()
    for _ in range(20):
        assert client.stays_silent(0.1)
        since_last = Stopwatch()
        assert client.echoes()
    assert client.receive_to_end() == b""
    assert since_last.seconds > 1.5 - TICK


def test_idle_timeout_also_ends_a_client_that_never_reads(echod, transport):
    daemon = echod.start(idle_timeout=1.5, **transport)
    client = daemon.connect()
    client.fill(os.urandom(100_003))
    assert daemon.wait_for_close(client)["reason"] == "idle_timeout"


def test_idle_timeout_belongs_to_its_listener(echod):
    daemon = echod.start(worker_threads=1,
                         listeners=[{"name": "patient"}, {"name": "hasty", "idle_timeout": 0.2}])
    patient, hasty = daemon.connect("patient"), daemon.connect("hasty")
    assert hasty.receive_to_end() == b""
    assert patient.stays_silent(0.2) and patient.echoes()


def test_handshake_that_never_starts_is_closed_at_handshake_timeout(echod, tls):
    daemon = echod.start(handshake_timeout=0.3, **tls)
    stopwatch = Stopwatch()
    client = daemon.connect_tcp()
    client.wait_until_dropped()
    assert 0.3 - TICK < stopwatch.seconds < 8
    assert daemon.wait_for_close(client)["reason"] == "handshake_timeout"


def test_handshake_that_trickles_is_closed_at_handshake_timeout(echod, tls):
    daemon = echod.start(handshake_timeout=0.5, **tls)
    client = daemon.connect_tcp()
    unsent = list(client_hello()[:150])
    try:
        while unsent and client.stays_silent(0.05):
            client.send(bytes([unsent.pop(0)]))
    except ConnectionError:
        pass
    assert unsent, "each byte put the deadline off"
    assert daemon.wait_for_close(client)["reason"] == "handshake_timeout"


def test_handshake_timeout_spares_an_established_connection(echod, transport):
    client = echod.start(handshake_timeout=1, **transport).connect()
    assert client.stays_silent(1.3)
    assert client.echoes()


def test_keepalive_is_off_by_default(echod):
    daemon = echod.start()
    client = daemon.connect()
    assert client.echoes()
    assert not daemon.process.socket_option(client, socket.SOL_SOCKET, socket.SO_KEEPALIVE)


def test_tcp_keepalive_sets_the_idle_time_before_probes(echod, transport):
    daemon = echod.start(tcp_keepalive=77, **transport)
    client = daemon.connect()
    assert client.echoes()
    assert daemon.process.socket_option(client, socket.SOL_SOCKET, socket.SO_KEEPALIVE)
    assert daemon.process.socket_option(client, socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 77
