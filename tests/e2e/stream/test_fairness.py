"""No crowd holds up another client of its worker, and no time-out charges for the server's delay.

These tests count how far a crowd has got when a ping comes back, so they need no clock.
"""

import os
import signal
import socket
import time

import pytest

from harness.clients import TlsClient, client_hello, tls_context
from harness.crowds import count_readable
from harness.machine import require_descriptors
from harness.metrics_port import MetricsPort
from harness.proxy_headers import BEHIND_PROXY, v2
from harness.waiting import wait_until

CROWD = 1000


@pytest.fixture(scope="module")
def slow_tls(authority):
    """A key that costs milliseconds in each handshake."""
    return authority.issue("slow", kind="slow").settings


@pytest.fixture
def with_crowd(slow_tls):
    require_descriptors(2 * CROWD)
    return {"worker_threads": 1, "shutdown_timeout": 0.1,
            "listeners": [{"name": "plain"}, {"name": "crowd", **slow_tls}]}


def send_all_at_once(daemon, data, count=CROWD):
    crowd = [daemon.connect_tcp("crowd") for _ in range(count)]
    assert daemon.connect("plain").echoes()
    with daemon.process.stalled("echod-work"):
        for client in crowd:
            client.send(data)
    return crowd


@pytest.mark.parametrize("size", [4, 300_000], ids=["ping", "bulk"])
def test_others_are_served_while_a_burst_of_handshakes_goes_on(echod, with_crowd, size):
    daemon = echod.start(**with_crowd)
    other = daemon.connect("plain")
    crowd = send_all_at_once(daemon, client_hello())
    for _ in range(5):
        assert other.echoes(bytes(size))
    answered = count_readable(crowd)
    assert answered < CROWD / 2
    wait_until(lambda: count_readable(crowd) > answered, "the handshakes to go on")


def test_watchdog_is_fed_during_a_burst_of_handshakes(manager, with_crowd):
    daemon = manager.start({"WATCHDOG_USEC": "100000"}, **with_crowd)
    crowd = send_all_at_once(daemon, client_hello())
    manager.wait_for("WATCHDOG", len(manager.find("WATCHDOG")) + 4)
    assert count_readable(crowd) < CROWD


def test_restart_during_a_burst_of_handshakes_keeps_every_plain_connection(manager, with_crowd):
    daemon = manager.start(**with_crowd)
    plain = [daemon.connect("plain") for _ in range(9)]
    send_all_at_once(daemon, client_hello(), 2 * CROWD - 100)
    assert manager.hand_over(daemon)["connections"] == "10"
    manager.start(**with_crowd)
    assert all(client.echoes() for client in plain)


def test_a_restart_hands_over_before_it_closes_what_it_cannot_keep(manager, tls):
    """To close them first would lose every plain connection on a machine that is short of CPU."""
    daemon = manager.start(worker_threads=1, listeners=[{"name": "plain"}, {"name": "tls"} | tls])
    plain, blocked = daemon.connect("plain"), daemon.connect("tls")
    blocked.fill(bytes(100_000))
    assert manager.hand_over(daemon)["connections"] == "1"
    order = [(each.message, each.get("client")) for each in daemon.log.events]
    assert order.index(("handed over", None)) < order.index(("closed", blocked.name))
    manager.start()
    assert plain.echoes()


def test_connections_of_a_stuck_worker_are_logged_as_lost(manager):
    daemon = manager.start(worker_threads=2)
    assert all(daemon.connect().echoes() for _ in range(3))
    with daemon.process.stalled("echod-work-0", until_exit=True):
        daemon.send_signal(signal.SIGUSR2)
        lost = daemon.log.wait_for("cannot hand over", what="connections")
        assert (lost.level, lost["lost"]) == ("error", "2")
        assert daemon.log.wait_for("handed over")["connections"] == "1"


def test_pings_are_served_between_the_turns_of_clients_that_get_single_bytes(echod):
    require_descriptors(1000)
    daemon = echod.start(worker_threads=1, metrics_port=0, shutdown_timeout=0.1,
                         listeners=[{"name": "plain"}, {"name": "crowd", "fragment_size": 1}])
    pinger, http = daemon.connect("plain"), MetricsPort(daemon)
    crowd = send_all_at_once(daemon, bytes(20_000), 500)
    wait_until(lambda: count_readable(crowd) == len(crowd), "each of the crowd to move")
    before = http.total("sent_bytes_total", listener="crowd")
    for _ in range(100):
        assert pinger.echoes()
    # A ping that waited for each of the crowd would see 32 bytes go to each, 16,000 in all.
    assert http.total("sent_bytes_total", listener="crowd") - before < 100 * 4000


def test_time_in_the_queue_does_not_count_toward_any_time_out(echod, with_crowd):
    daemon = echod.start(**with_crowd, handshake_timeout=1, idle_timeout=1)
    hello = client_hello()
    with daemon.process.stalled("echod-work"):
        crowd = [daemon.connect_tcp("crowd") for _ in range(CROWD)]
        for client in crowd:
            client.send(hello)
        last = TlsClient(daemon.connect_tcp("crowd").socket, tls_context())
        last.send_hello()
    # A busy machine may need longer for the whole queue than any one wait allows.
    for client in crowd[::100]:
        wait_until(lambda: count_readable([client]), "the queue to move")
    last.handshake()
    assert last.echoes()


def test_idle_timeout_spares_a_client_that_read_while_the_process_stood_still(echod):
    daemon = echod.start(idle_timeout=2)
    client = daemon.connect()
    sent = client.fill(os.urandom(100_003))
    with daemon.process.stopped():
        client.read_for(2.5)
    is_whole = client.receive(len(sent)) == sent
    assert is_whole


@pytest.mark.parametrize("header", [b"", v2()], ids=["direct", "proxied"])
def test_handshake_timeout_spares_a_client_that_sent_while_the_process_stood_still(
        echod, tls, header):
    daemon = echod.start(handshake_timeout=1, **tls, **BEHIND_PROXY if header else {})
    silent, client = daemon.connect_tcp(), daemon.connect_tcp()
    with daemon.process.stopped():
        client.send(header)
        client = TlsClient(client.socket, tls_context())
        client.send_hello()
        time.sleep(1.5)
    # The client's own answer takes a while too.
    wait_until(lambda: count_readable([client]), "the server's hello")
    time.sleep(0.2)
    client.handshake()
    assert client.echoes()
    assert daemon.wait_for_close(silent)["reason"] == "handshake_timeout"


@pytest.mark.slow
def test_http_and_control_requests_outlive_a_process_that_stood_still(echod, socket_directory):
    daemon = echod.start(metrics_port=0, control_socket=socket_directory / "control")
    baseline = daemon.process.descriptors_at_rest()
    probe = MetricsPort(daemon).connect()
    with probe.socket, socket.socket(socket.AF_UNIX) as caller:
        caller.connect(str(socket_directory / "control"))
        daemon.process.wait_for_descriptors(baseline + 2)
        with daemon.process.stopped():
            probe.send(b"GET /healthz HTTP/1.1\r\n\r\n")
            caller.sendall(b"status\n")
            time.sleep(5.5)
        assert probe.receive_until_fin().startswith(b"HTTP/1.1 200")
        assert caller.recv(3) == b"ok\n"
