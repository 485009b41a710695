"""How a connection ends while bytes are still on their way to the client."""

import os
import socket
import subprocess
import time

import pytest

from harness.clients import Client
from harness.datagrams import bind_beside
from harness.machine import (kernel_without, network_of, own_network, require_descriptors,
                             require_program)
from harness.proxy_headers import BEHIND_PROXY

DATA = os.urandom(1_500_000)
NEVER_MS = 600_000


def half_close_without_reading(daemon):
    client = daemon.connect(receive_buffer=4096)
    client.send(DATA[:30_000])
    client.half_close()
    return client


@pytest.mark.slow
def test_a_half_closed_client_keeps_its_connection_for_as_long_as_it_takes_to_read(echod):
    daemon = echod.start()
    client = half_close_without_reading(daemon)
    # The kernel would give up on a closed socket, minutes later.
    time.sleep(33)
    assert not daemon.log.find("closed")
    assert client.receive_to_end() == DATA[:30_000]
    assert daemon.wait_for_close(client)["reason"] == "eof"


def test_idle_timeout_gives_up_on_a_half_closed_client_that_never_reads(echod, transport):
    daemon = echod.start(idle_timeout=0.5, **transport)
    assert daemon.wait_for_close(half_close_without_reading(daemon))["reason"] == "idle_timeout"


def test_a_restart_keeps_a_half_closed_client_that_has_yet_to_read(manager):
    daemon = manager.start()
    client = half_close_without_reading(daemon)
    daemon.process.descriptors_at_rest()
    successor = manager.restart(daemon)
    assert client.receive_to_end() == DATA[:30_000]
    closed = successor.wait_for_close(client)
    assert (closed["reason"], closed["bytes"]) == ("eof", "30000")


@pytest.mark.parametrize("case", ["half-closed", "full queue", "close_after"])
def test_a_reset_frees_a_delayed_connection_at_once(echod, transport, case):
    daemon = echod.start(delay_ms=NEVER_MS, close_after=1 if case == "close_after" else None,
                         **transport)
    client = daemon.connect()
    if case == "full queue":
        client.fill(DATA[:100_000])
    else:
        client.send(b"x")
    if case == "half-closed":
        client.half_close()
    daemon.process.wait_until_idle()
    client.reset()
    assert daemon.wait_for_close(client)["reason"] == (case if case == "close_after" else "reset")


def test_a_bad_record_that_costs_delayed_bytes_ends_in_a_reset(echod, tls):
    daemon = echod.start(delay_ms=NEVER_MS, **tls)
    client = daemon.connect()
    client.send(b"held")
    daemon.process.wait_until_idle()
    client.socket.send(b"\x17\x03\x03\x00\x20" + bytes(32))
    assert daemon.wait_for_close(client)["reason"] == "tls_error"
    client.socket.setblocking(True)
    with pytest.raises(ConnectionResetError):
        while client.socket.recv(4096):
            pass


def test_a_crowd_that_does_not_read_its_last_bytes_costs_no_cpu(echod):
    require_descriptors(3000)
    daemon = echod.start(close_after=20_000, close_with="reset", log_level="info")
    clients = [daemon.connect(receive_buffer=2048) for _ in range(2500)]
    for client in clients:
        client.send(DATA[:20_000])
    daemon.process.wait_until_idle()
    assert clients[0].receive(20_000) == DATA[:20_000]
    with pytest.raises(ConnectionResetError):
        clients[0].receive_until_fin()


def test_a_reset_waits_for_a_client_that_is_unreachable_for_a_while(echod):
    """On the dead link no neighbour answers, which TCP notes as an error and outlives."""
    ip = require_program("ip")
    daemon = echod.start(
        address="192.0.2.1", close_after=1000, close_with="reset", delay_ms=500,
        wrapper=own_network(
            f"{ip} address add 192.0.2.1 dev lo && {ip} address add 192.0.2.2 dev lo && "
            f"{ip} link add dead up type veth peer other && {ip} link set other up arp off && "
            "echo 100 >/proc/sys/net/ipv4/neigh/dead/retrans_time_ms"))

    def route_client(*route):
        subprocess.run([*network_of(daemon), ip, "route", "replace", "table", "local", *route],
                       check=True)

    with bind_beside(daemon, socket.AF_INET, "192.0.2.2", 0, socket.SOCK_STREAM) as connection:
        connection.connect(("192.0.2.1", daemon.port))
        client = Client(connection)
        client.send(DATA[:1000])
        route_client("192.0.2.2", "dev", "dead")
        assert client.stays_silent(2) and not daemon.log.find("closed")
        route_client("local", "192.0.2.2", "dev", "lo")
        assert client.receive(1000) == DATA[:1000]
        with pytest.raises(ConnectionResetError):
            client.receive_until_fin()


def test_a_reset_lingers_where_the_kernel_hides_its_send_queue(echod):
    daemon = echod.start(close_after=len(DATA), close_with="reset",
                         wrapper=kernel_without("send_queue"))
    client = daemon.connect(receive_buffer=16384)
    client.queue(DATA)
    received = b""
    while len(received) < len(DATA):
        received += client.receive(50_000)
        time.sleep(0.005)
    is_whole = received == DATA
    assert is_whole
    with pytest.raises(ConnectionResetError):
        client.receive_until_fin()


def test_a_half_close_is_answered_where_the_kernel_hides_its_send_queue(echod):
    daemon = echod.start(wrapper=kernel_without("send_queue"))
    client = half_close_without_reading(daemon)
    assert client.receive_to_end() == DATA[:30_000]
    assert daemon.wait_for_close(client)["reason"] == "eof"


@pytest.mark.parametrize("close_with", ["silence", "fin"])
def test_the_closing_line_counts_bytes_that_were_received_and_not_echoed(echod, close_with):
    daemon = echod.start(close_after=0, close_with=close_with)
    with daemon.process.stalled("echod-work"):
        client = daemon.connect()
        client.send(bytes(5000))
        client.half_close()
    closed = daemon.wait_for_close(client)
    assert (closed["bytes"], closed["received"]) == ("0", "5000")


@pytest.mark.parametrize("close_with", ["reset", "fin"])
def test_idle_timeout_ends_a_closing_client_that_sends_and_never_reads(echod, close_with):
    daemon = echod.start(close_after=30_000, close_with=close_with, idle_timeout=0.5)
    client = daemon.connect(receive_buffer=2048)
    client.send(bytes(30_000))
    with pytest.raises(ConnectionError):
        for _ in range(200):
            client.send(b"x")
            time.sleep(0.05)


def test_an_idle_connection_lingers_so_that_a_late_word_draws_no_reset(echod, transport):
    daemon = echod.start(idle_timeout=0.2, **transport)
    client = daemon.connect()
    assert client.receive_to_end() == b""
    assert float(daemon.wait_for_close(client)["seconds"]) >= 0.7


def test_payload_behind_a_bad_proxy_header_draws_a_reset(echod):
    client = echod.start(**BEHIND_PROXY).connect()
    client.send(b"hello, echod\n")
    with pytest.raises(ConnectionResetError):
        client.receive_until_fin()
