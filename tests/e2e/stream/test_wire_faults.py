"""Faults below TLS, and on the side that reads."""

import contextlib
import fcntl
import os
import socket
import struct
import termios

import pytest

from harness.clients import client_hello
from harness.faulty_servers import reset
from harness.libraries import LIBRARIES, client_on
from harness.partners import converse, talk
from harness.waiting import Stopwatch

WIRE = {"fault_layer": "wire"}


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_library_finishes_a_handshake_that_comes_a_byte_at_a_time(echod, tls, authority,
                                                                       library):
    daemon = echod.start(**tls, **WIRE, fragment_size=1, rate_limit=20_000)
    assert converse(client_on(library, daemon.port, ca=authority.root))


@pytest.mark.slow
@pytest.mark.parametrize("library", LIBRARIES)
def test_each_library_reports_a_handshake_that_is_cut_at_every_50th_byte(echod, tls, authority,
                                                                         control, library):
    daemon = echod.start(**tls, control_socket=control)
    for size in range(0, 5000, 50):
        echod.tell(daemon, "--inject", "all", "fault_layer=wire", f"close_after={size}")
        stopwatch = Stopwatch()
        _, output = talk(client_on(library, daemon.port, ca=authority.root), line=b"is it whole?\n")
        assert stopwatch.seconds < 20
        if daemon.log.find("tls established"):
            break
        assert "is it whole?" not in output
        assert any(word in output.lower() for word in ("error", "fail", "unexpected eof")), output
    assert 800 < size < 4950


def test_delay_on_the_wire_slows_the_handshake_and_is_not_charged_to_the_client(echod, tls):
    daemon = echod.start(**tls, **WIRE, delay_ms=1500, handshake_timeout=1, idle_timeout=1)
    stopwatch = Stopwatch()
    client = daemon.connect()
    assert stopwatch.seconds >= 1.5 and client.echoes()


def test_client_that_stalls_after_an_injected_delay_still_times_out(echod, tls):
    daemon = echod.start(**tls, **WIRE, delay_ms=100, handshake_timeout=0.3)
    client = daemon.connect_tcp()
    client.send(client_hello())
    assert daemon.wait_for_close(client)["reason"] == "handshake_timeout"


@pytest.mark.parametrize("manner", ["fin", "reset", "silence", "stall"])
def test_close_after_on_the_wire_counts_the_handshake(echod, tls, manner):
    daemon = echod.start(**tls, **WIRE, close_after=100, close_with=manner, handshake_timeout=0.2)
    client = daemon.connect_tcp()
    client.send(client_hello())
    assert client.receive(100)[:2] == b"\x16\x03"
    if manner in ("silence", "stall"):
        assert client.stays_silent(0.5) and not client.saw_fin
    else:
        with pytest.raises(ConnectionResetError) if manner == "reset" else contextlib.nullcontext():
            assert client.receive_to_end() == b""
    assert not daemon.log.find("tls handshake failed")


def test_wire_layer_ends_with_close_notify_and_covers_the_greeting(echod, transport):
    client = echod.start(**transport, **WIRE, delay_ms=20, greeting="hi").connect()
    client.send(b"ping")
    client.half_close()
    assert client.receive_to_end() == b"hi\nping"


def push_until_blocked(connection):
    """Returns how much the peer has acknowledged."""
    connection.settimeout(0.5)
    sent = 0
    with pytest.raises(TimeoutError):
        while sent < 100_000_000:
            sent += connection.send(bytes(65536))
    return sent - struct.unpack("i", fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)))[0]


@pytest.mark.parametrize("service", ["echo", "discard", "chargen"])
@pytest.mark.parametrize("fault", [
    {"read_rate_limit": 10}, {"close_after": 0, "close_with": "stall"}], ids=["slow", "stall"])
def test_little_is_taken_in_unread(echod, service, fault):
    daemon = echod.start(service=service, **fault)
    with socket.create_connection(("127.0.0.1", daemon.port)) as connection:
        assert 0 < push_until_blocked(connection) <= 65536
        reset(connection)


def test_read_rate_limit_paces_any_service_and_loses_nothing(echod, transport):
    daemon = echod.start(**transport, service="discard", read_rate_limit=20_000, idle_timeout=0.3)
    client, stopwatch = daemon.connect(), Stopwatch()
    client.queue(os.urandom(20_000))
    client.half_close()
    assert client.receive_to_end() == b"" and stopwatch.seconds > 0.9
    assert daemon.wait_for_close(client)["received"] == "20000"


def test_stalled_connection_uses_no_cpu_notices_a_reset_and_holds_up_no_stop(echod):
    daemon = echod.start(close_after=2, close_with="stall", shutdown_timeout=600)
    leaver, stayer = daemon.connect(), daemon.connect()
    for client in leaver, stayer:
        client.offer(bytes(1_000_000))
    daemon.process.wait_until_idle()
    leaver.reset()
    assert daemon.wait_for_close(leaver)["bytes"] == "2"
    daemon.begin_drain()
    assert daemon.wait() == 0
