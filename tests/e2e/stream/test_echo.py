"""Every byte comes back, in order, whatever the client and its neighbours do."""

import os
import socket
import time

import pytest

from harness.launcher import skip_memory_bound_if_sanitized
from harness.streams import Streams
from harness.waiting import Stopwatch

MIB = 1024 * 1024
TURN_SIZE = 128 * 1024


def test_small_and_bulk_messages_alternate_on_one_connection(echod, transport):
    client = echod.start(**transport).connect()
    edges = [2 ** power + step for power in (12, 14, 16, 17, 18, 20) for step in (-1, 0, 1)]
    for size in edges:
        assert client.echoes(os.urandom(size)), size
        assert client.echoes(b"x"), size


def test_half_close_returns_every_byte_to_a_slow_reader_then_fin(echod, transport):
    client = echod.start(**transport).connect()
    data = os.urandom(1_000_000) * 100
    client.queue(data)
    client.half_close()
    is_intact = client.receive_to_end(pause=0.001) == data
    assert is_intact


def test_half_close_before_any_data_is_answered_with_fin(echod, transport):
    client = echod.start(**transport).connect()
    client.half_close()
    assert client.receive_to_end() == b""


def test_client_that_never_reads_blocks_alone_and_loses_nothing(echod, transport):
    daemon = echod.start(worker_threads=1, **transport)
    glutton = daemon.connect()
    sent = glutton.fill(os.urandom(100_003))
    daemon.process.wait_until_idle()
    assert daemon.connect().echoes(os.urandom(MIB))
    is_intact = glutton.receive(len(sent)) == sent
    assert is_intact


def test_client_that_never_reads_costs_bounded_memory(echod, transport):
    daemon = echod.start(worker_threads=1, **transport)
    assert daemon.connect().echoes(os.urandom(4 * MIB))
    before = daemon.process.memory()
    daemon.connect().fill(os.urandom(100_003))
    skip_memory_bound_if_sanitized()
    assert daemon.process.memory() - before < 2 * MIB


def test_reset_of_a_blocked_client_frees_its_connection(echod, transport):
    daemon = echod.start(**transport)
    baseline = daemon.process.descriptors_at_rest()
    client = daemon.connect()
    client.fill(os.urandom(100_003))
    client.reset()
    assert daemon.wait_for_close(client)["reason"] == "reset"
    daemon.process.wait_for_descriptors(baseline)


def test_reset_in_mid_transfer_ends_only_that_client(echod, transport):
    daemon = echod.start(worker_threads=1, **transport)
    with Streams([daemon.connect() for _ in range(3)]) as neighbours:
        for _ in range(20):
            quitter = daemon.connect()
            quitter.queue(b"\xee" * 4 * MIB)
            quitter.receive(200_000)
            quitter.reset()
            daemon.wait_for_close(quitter)
        neighbours.wait_for_progress()
    assert daemon.log.at_least("warning") == []


@pytest.mark.parametrize("size", [100, 48 * 1024])
def test_writing_to_a_closed_peer_raises_no_sigpipe(echod, transport, size):
    daemon = echod.start(worker_threads=1, **transport)
    quitter, neighbour = daemon.connect(), daemon.connect()
    assert quitter.echoes(os.urandom(size)) and neighbour.echoes()
    # A reset that follows a FIN makes the next write fail with EPIPE.
    with daemon.process.stalled("echod-work"):
        quitter.send(b"\xee" * size)
        quitter.send_fin()
        quitter.reset()
    daemon.wait_for_close(quitter)
    assert neighbour.echoes(os.urandom(MIB))


@pytest.mark.parametrize("size", [10, MIB])
def test_urgent_byte_is_dropped_and_the_stream_goes_on(echod, transport, size):
    daemon = echod.start(**transport)
    client = daemon.connect()
    assert client.echoes(os.urandom(size))
    before, after = os.urandom(min(size, 32768)), os.urandom(size)
    # Held still, the worker meets the byte in the middle of what it reads.
    with daemon.process.stalled("echod-work"):
        client.send(before)
        client.socket.send(b"!", socket.MSG_OOB)
        client.send(after[:1000])
    client.queue(after[1000:])
    is_intact = client.receive(len(before + after)) == before + after
    assert is_intact
    daemon.process.wait_until_idle()


def test_urgent_byte_with_nothing_after_it_causes_no_spin(echod, transport):
    daemon = echod.start(**transport)
    client = daemon.connect()
    assert client.echoes(os.urandom(MIB))
    client.socket.send(b"!", socket.MSG_OOB)
    daemon.process.wait_until_idle()
    assert client.echoes()


def test_idle_connections_do_not_occupy_workers(echod, transport):
    daemon = echod.start(worker_threads=2, **transport)
    idlers = [daemon.connect() for _ in range(20)]
    assert daemon.connect().echoes()
    assert all(idler.echoes() for idler in idlers)


def test_two_small_writes_do_not_wait_for_a_delayed_ack(echod, transport):
    daemon = echod.start(**transport)
    client = daemon.connect()
    stalls = 0
    for _ in range(100):
        stopwatch = Stopwatch()
        client.send(b"head")
        client.send(b"body")
        assert client.receive(8) == b"headbody"
        stalls += stopwatch.seconds > 0.035
    assert stalls < 50
    # The stall needs a race to go one way, so check its cure as well.
    assert daemon.process.socket_option(client, socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_a_backlog_is_read_one_turn_at_a_time_with_a_ping_between(echod, transport):
    daemon = echod.start(worker_threads=1, log_level="trace", **transport)
    hose, pinger = daemon.connect(), daemon.connect()
    assert pinger.echoes() and hose.echoes(bytes(16_000))
    backlog = os.urandom(2 * TURN_SIZE + 16_000)
    with daemon.process.stalled("echod-work"):
        hose.send(backlog)
        pinger.send(b"between")
    assert pinger.receive(7) == b"between" and hose.receive(len(backlog)) == backlog
    texts = [row["text"] for row in daemon.log.find("received")]
    assert len(texts) - texts.index("between") > TURN_SIZE // 16


def test_pings_are_answered_beside_eight_fire_hoses_on_one_worker(echod, transport):
    daemon = echod.start(worker_threads=1, **transport)
    pinger = daemon.connect()
    with Streams([daemon.connect() for _ in range(8)]) as hoses:
        hoses.wait_for_progress()
        for _ in range(25):
            stopwatch = Stopwatch()
            assert pinger.echoes()
            assert stopwatch.seconds < 5
            time.sleep(0.01)
        hoses.wait_for_progress()
