"""Many connections, listeners and blocks. bench/ shows what they cost."""

import time

import pytest

from harness.launcher import skip_memory_bound_if_sanitized
from harness.machine import require_descriptors
from harness.waiting import Stopwatch

LISTENERS_MAX = 4096
# Between one pass and a pass for each item, which would take minutes.
QUICK = 10
LONGER_THAN_TRIM_INTERVAL = 3


def blocks(count):
    """With gaps, so that no two can be joined."""
    return [f"127.{1 + number // 128}.{number % 128 * 2}.0/24" for number in range(count)]


@pytest.mark.slow
def test_15000_connections_are_served_at_once(echod):
    """Plain only: so many handshakes would take minutes."""
    require_descriptors(15_200)
    daemon = echod.start(log_level="info")
    baseline = daemon.process.descriptors_at_rest()
    clients = [daemon.connect() for _ in range(15_000)]
    for client in clients:
        client.send(client.name.encode())
    assert all(client.receive(len(client.name)).decode() == client.name for client in clients)
    assert daemon.process.descriptors_at_rest() == baseline + len(clients)
    for client in clients:
        client.reset()
    daemon.process.wait_for_descriptors(baseline)
    assert daemon.log.at_least("warning") == []


def test_memory_of_a_burst_goes_back_once_its_clients_have_left(echod, tls):
    daemon = echod.start(**tls)
    before = daemon.process.own_memory()
    clients = [daemon.connect() for _ in range(400)]
    assert all(client.echoes() for client in clients)
    burst = daemon.process.own_memory() - before
    trims = len(daemon.log.find("memory trimmed"))
    for client in clients:
        client.close()
    daemon.log.wait_for_many(trims + 1, "memory trimmed")
    skip_memory_bound_if_sanitized()
    # libevent keeps a few bytes for each descriptor number, and they pin a page of the five.
    assert daemon.process.own_memory() - before < burst / 2


@pytest.mark.slow
def test_memory_is_trimmed_neither_beside_a_client_nor_twice_for_the_same_work(echod):
    daemon = echod.start()
    client = daemon.connect()
    assert client.echoes()
    time.sleep(LONGER_THAN_TRIM_INTERVAL)
    assert not daemon.log.find("memory trimmed")
    client.close()
    daemon.log.wait_for("memory trimmed")
    time.sleep(LONGER_THAN_TRIM_INTERVAL)
    assert len(daemon.log.find("memory trimmed")) == 1


def test_1000_listeners_that_share_10000_blocks_start_reload_and_serve(echod, transport):
    require_descriptors(1200)
    stopwatch = Stopwatch()
    daemon = echod.start(listeners=[{}] * 1000, allow=blocks(10_000), log_level="info", **transport)
    ports = [each.port for each in daemon.listeners]
    daemon.reload()
    assert stopwatch.seconds < QUICK
    assert [each.port for each in daemon.listeners] == ports and len(set(ports)) == 1000
    for listener in daemon.listeners[::37]:
        assert daemon.connect(listener.name, source="127.79.30.1").echoes()
        assert not daemon.connect_tcp(listener.name, source="127.79.29.1").is_served()


def test_listeners_past_the_limit_are_refused_at_once_naming_it(echod):
    def config(count):
        return echod.config(listeners=[{"port": 1 + number} for number in range(count)])

    assert echod.run("-t", "-c", config(LISTENERS_MAX)).returncode == 0
    for count in LISTENERS_MAX + 1, 50_000:
        path = config(count)
        stopwatch = Stopwatch()
        assert f"has {count} entries; the limit is 4096" in echod.refusal("-c", path)
        assert stopwatch.seconds < QUICK


def test_blocks_past_the_size_of_a_file_are_refused_naming_the_limit(echod):
    assert "limit of 1 MiB" in echod.refusal("-c", echod.config(allow=blocks(60_000)))
