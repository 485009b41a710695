"""busy_poll_us: a worker polls after work, and only then."""

import contextlib
import os
import time

import pytest

from harness.datagrams import UdpClient
from harness.waiting import wait_until

LONGEST = 1_000_000


def polls_between(daemon, echoes, count=20):
    """Looks at the thread's state. CPU time would depend on the machine's load, and the kernel's
    count of context switches includes waits for a page of memory."""
    [worker] = daemon.process.threads("echod-w")
    sleeps = 0
    for _ in range(count):
        assert echoes()
        time.sleep(0.02)
        sleeps += daemon.process.is_asleep(worker)
    return sleeps < count / 2


@pytest.mark.parametrize("span", [0, LONGEST])
def test_worker_stays_awake_between_messages_only_if_told(echod, transport, span):
    daemon = echod.start(worker_threads=1, busy_poll_us=span, **transport)
    assert polls_between(daemon, daemon.connect().echoes) == bool(span)


@pytest.mark.parametrize("span", [0, LONGEST])
def test_worker_stays_awake_between_datagrams_only_if_told(echod, span):
    daemon = echod.start(worker_threads=1, busy_poll_us=span, protocol="udp")
    with contextlib.closing(UdpClient()) as client:
        assert polls_between(daemon, lambda: client.echoes(daemon.port)) == bool(span)


def test_daemon_uses_no_cpu_before_work_nor_long_after(echod):
    daemon = echod.start(worker_threads=1, busy_poll_us=LONGEST)
    assert daemon.process.is_idle()
    client = daemon.connect()
    assert client.echoes()
    daemon.process.wait_until_idle()
    assert client.echoes()


def test_reload_switches_polling_for_an_open_connection(echod):
    daemon = echod.start(worker_threads=1)
    client = daemon.connect()
    for span in LONGEST, 0:
        daemon.reload(busy_poll_us=span)
        assert polls_between(daemon, client.echoes) == bool(span)


def test_timer_fires_while_the_worker_polls(echod):
    daemon = echod.start(worker_threads=1, busy_poll_us=LONGEST, idle_timeout=1)
    silent, busy = daemon.connect(), daemon.connect()
    wait_until(lambda: busy.echoes() and not silent.stays_silent(0.01), "the idle time-out")
    assert daemon.wait_for_close(silent)["reason"] == "idle_timeout"


def test_term_ends_a_worker_that_never_stops_polling(echod):
    daemon = echod.start(worker_threads=1, busy_poll_us=LONGEST, shutdown_timeout=1)
    client = daemon.connect()
    assert client.echoes()
    daemon.begin_drain()
    wait_until(lambda: not client.is_served(), "the end of the drain")
    assert daemon.wait() == 0


def test_clients_in_turn_each_get_their_own_bytes_while_the_worker_polls(echod, transport):
    daemon = echod.start(worker_threads=1, busy_poll_us=LONGEST, **transport)
    clients = [daemon.connect() for _ in range(3)]
    for size in 1, 64, 8191, 8192, 100_003, 64:
        for client in clients:
            assert client.echoes(os.urandom(size)) and client.echoes(os.urandom(size))


@pytest.mark.parametrize("reason", ["eof", "reset"])
def test_polling_worker_outlives_the_client_that_it_heard_last(echod, transport, reason):
    daemon = echod.start(worker_threads=1, busy_poll_us=LONGEST, **transport)
    staying, leaving = daemon.connect(), daemon.connect()
    assert staying.echoes() and leaving.echoes()
    if reason == "reset":
        leaving.reset()
    else:
        leaving.half_close()
        assert leaving.receive_to_end() == b""
    assert daemon.wait_for_close(leaving)["reason"] == reason
    assert staying.echoes()


def test_polling_worker_stops_reading_from_a_client_that_does_not_read(echod, transport):
    daemon = echod.start(worker_threads=1, busy_poll_us=LONGEST, **transport)
    client = daemon.connect(receive_buffer=4096)
    sent = client.fill(os.urandom(1009))
    is_whole = client.receive(len(sent)) == sent
    assert is_whole
