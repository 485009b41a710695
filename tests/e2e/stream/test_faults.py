"""Faults on request: the timing and the ending change, the bytes do not."""

import os
import socket
import struct
import time

import pytest

from harness.launcher import skip_memory_bound_if_sanitized
from harness.waiting import TICK, Stopwatch

MIB = 1024 * 1024
TCP_INFO_DATA_SEGMENTS_IN = 152


def test_delay_holds_pipelined_messages_side_by_side(echod, transport):
    client = echod.start(**transport, delay_ms=200).connect()
    messages = [b"message %03d\n" % number for number in range(100)]
    whole = Stopwatch()
    for message in messages[:-1]:
        client.send(message)
        # Apart, so that the daemon reads them one by one.
        time.sleep(0.0002)
    watch = Stopwatch()
    client.send(messages[-1])
    assert client.receive(len(b"".join(messages))) == b"".join(messages)
    print(f"the last took {watch.seconds:.3f} s, and all {whole.seconds:.3f} s")
    assert watch.seconds >= 0.2 - TICK and whole.seconds < 5


def test_jitter_varies_the_delay(echod):
    client = echod.start(jitter_ms=60).connect()
    times = []
    for _ in range(20):
        watch = Stopwatch()
        assert client.echoes()
        times.append(watch.seconds)
    assert max(times) > 0.025 and max(times) - min(times) > 0.015


def test_jitter_keeps_the_order(echod, transport):
    client = echod.start(**transport, jitter_ms=50).connect()
    for byte in range(200):
        client.send(bytes([byte]))
        time.sleep(0.0002)
    assert client.receive(200) == bytes(range(200))


def test_rate_limit_paces_the_echo(echod, transport):
    client = echod.start(**transport, rate_limit=100_000).connect()
    watch = Stopwatch()
    assert client.echoes(os.urandom(50_000))
    print(f"half a second's worth took {watch.seconds:.3f} s")
    assert 0.4 < watch.seconds < 5


def test_fragments_travel_in_segments_of_their_own(echod, transport):
    client = echod.start(**transport, fragment_size=10, rate_limit=10_000).connect()

    def count_segments():
        info = client.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256)
        return struct.unpack_from("I", info, TCP_INFO_DATA_SEGMENTS_IN)[0]

    before = count_segments()
    assert client.echoes(os.urandom(1000))
    # The kernel may join a few. The rate alone would make ten.
    assert count_segments() - before > 30


@pytest.mark.parametrize("faults, size", [
    ({"delay_ms": 20, "jitter_ms": 20}, 4 * MIB), ({"fragment_size": 1}, 5000),
    ({"delay_ms": 5, "fragment_size": 1001, "rate_limit": 50_000_000, "close_on": "STOP",
      "close_after": 10 * MIB}, 4 * MIB),
], ids=["delay", "fragments", "all"])
def test_bytes_stay_exact_past_a_half_close(echod, transport, faults, size):
    daemon = echod.start(**transport, **faults)
    client = daemon.connect()
    data = b"STO!" + os.urandom(size)
    client.queue(data)
    client.half_close()
    is_intact = client.receive_to_end() == data
    assert is_intact
    assert daemon.wait_for_close(client)["reason"] == "eof"


@pytest.mark.parametrize("faults", [{"delay_ms": 600_000}, {"rate_limit": 10}, {"jitter_ms": 1}],
                         ids=["delay", "rate", "jitter"])
def test_a_client_that_never_reads_costs_bounded_memory(echod, transport, faults):
    daemon = echod.start(**transport, **faults, shutdown_timeout=0.1)
    client = daemon.connect()
    before = daemon.process.memory()
    client.fill(os.urandom(65536))
    daemon.process.wait_until_idle()
    growth = daemon.process.peak_memory() - before
    skip_memory_bound_if_sanitized()
    assert growth < 3 * MIB


@pytest.mark.parametrize("limit", [0, 5, 300_000])
def test_close_after_echoes_exactly_so_much(echod, transport, limit):
    daemon = echod.start(**transport, close_after=limit)
    client = daemon.connect()
    data = os.urandom(limit + 100_000)
    if limit:
        client.queue(data)
    is_intact = client.receive_to_end() == data[:limit]
    assert is_intact
    assert daemon.wait_for_close(client)["reason"] == "close_after"


def test_reset_comes_after_the_echoed_bytes(echod, transport):
    client = echod.start(**transport, close_after=300_000, close_with="reset").connect(
        receive_buffer=8192)
    data = os.urandom(300_000)
    assert client.echoes(data)
    with pytest.raises(ConnectionResetError):
        client.receive_until_fin()
    assert not getattr(client, "saw_close_notify", False)


def test_reset_waits_no_longer_than_idle_timeout_for_a_client_that_never_reads(echod, transport):
    daemon = echod.start(**transport, close_after=30_000, close_with="reset", idle_timeout=0.5)
    client = daemon.connect(receive_buffer=2048)
    client.send(bytes(30_000))
    assert daemon.wait_for_close(client)["reason"] == "close_after"


def test_silence_stays_open_until_the_client_leaves(echod, transport):
    daemon = echod.start(**transport, close_after=4, close_with="silence")
    client = daemon.connect()
    assert client.echoes(b"ping")
    client.send(bytes(8 * MIB))
    assert client.stays_silent(0.2)
    client.half_close()
    assert client.receive_to_end() == b""
    assert daemon.wait_for_close(client)["reason"] == "close_after"


def test_close_on_matches_across_reads(echod, transport):
    daemon = echod.start(**transport, close_on="DISCONNECT")
    client = daemon.connect()
    for piece in (b"D", b"ISCON"):
        client.send(piece)
        assert client.stays_silent(0.05)
    client.send(b"NECT and more")
    assert client.receive_to_end() == b""
    assert daemon.wait_for_close(client)["reason"] == "close_on"


def test_close_on_gives_back_a_false_start(echod, transport):
    daemon = echod.start(**transport, close_on="DISCONNECT")
    talker, leaver = daemon.connect(), daemon.connect()
    for client in (talker, leaver):
        client.send(b"DISC")
        assert client.stays_silent(0.05)
    talker.send(b"O!")
    assert talker.receive(6) == b"DISCO!"
    assert talker.echoes(b"DISCONNECT")
    leaver.half_close()
    assert leaver.receive_to_end() == b"DISC"


@pytest.mark.parametrize("ending", ["idle_timeout", "shutdown"])
def test_close_on_gives_back_a_false_start_before_a_silent_client_is_closed(echod, ending):
    daemon = echod.start(close_on="DISCONNECT", shutdown_quiet_period=0.1,
                         idle_timeout=0.5 if ending == "idle_timeout" else 0)
    client = daemon.connect()
    client.send(b"DISC")
    if ending == "shutdown":
        daemon.begin_drain()
    assert client.receive_to_end() == b"DISC"
    assert daemon.wait_for_close(client)["reason"] == ending


def test_a_delay_is_not_idleness(echod):
    assert echod.start(delay_ms=1200, idle_timeout=0.5).connect().echoes()


def test_a_reload_changes_the_faults_of_new_connections_only(echod):
    daemon = echod.start(close_after=8)
    old = daemon.connect()
    assert old.echoes(b"ping")
    daemon.reload(close_after=None)
    assert daemon.connect().echoes(bytes(100))
    old.send(b"pong and more")
    assert old.receive_to_end() == b"pong"


@pytest.mark.parametrize("faults", [{"delay_ms": 600}, {"rate_limit": 2000}], ids=["delay", "rate"])
def test_a_drain_delivers_what_is_held(echod, transport, faults):
    daemon = echod.start(**transport, **faults, shutdown_quiet_period=0.1)
    client = daemon.connect()
    daemon.log.wait_for("opened")
    data = os.urandom(1200)
    client.send(data)
    daemon.begin_drain()
    assert client.receive_to_end() == data
    assert daemon.wait() == 0


def test_a_drain_that_cannot_deliver_ends_in_a_reset(echod, transport):
    daemon = echod.start(**transport, delay_ms=600_000, shutdown_timeout=0.5)
    client = daemon.connect()
    daemon.log.wait_for("opened")
    client.send(b"held")
    daemon.begin_drain()
    with pytest.raises(ConnectionResetError):
        client.receive_until_fin()
    assert daemon.wait() == 0


def test_a_drain_does_not_wait_for_a_silenced_connection(echod, transport):
    daemon = echod.start(**transport, close_after=4, close_with="silence",
                         shutdown_quiet_period=0.1, shutdown_timeout=600)
    client = daemon.connect()
    assert client.echoes(b"ping")
    daemon.begin_drain()
    assert client.receive_to_end() == b""
    assert daemon.wait() == 0


def test_a_delay_is_never_early(echod):
    client = echod.start(delay_ms=2.5).connect()
    for _ in range(100):
        watch = Stopwatch()
        assert client.echoes() and watch.seconds >= 0.0025
