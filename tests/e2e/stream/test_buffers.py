"""max_buffer_mib and socket_buffer: the bounds on what clients can make echod hold."""

import fcntl
import os
import resource
import socket
import termios
from pathlib import Path

import pytest

from harness.crowds import finish_echoes, push_until_blocked
from harness.launcher import is_sanitized, skip_memory_bound_if_sanitized
from harness.machine import require_descriptors
from harness.metrics_port import MetricsPort
from harness.waiting import wait_until

MIB = 1024 * 1024
DATA = os.urandom(2 * MIB)
CHUNKS_MAX = 4096


def test_clients_over_the_budget_are_slowed_and_a_fresh_one_is_served(echod):
    daemon = echod.start(max_buffer_mib=2, metrics_port=0, socket_buffer=32768,
                         listeners=[{"name": "slow", "delay_ms": 600_000}, {"name": "plain"}],
                         shutdown_timeout=0.1)
    http, clients = MetricsPort(daemon), [daemon.connect("slow") for _ in range(50)]
    push_until_blocked(clients, DATA)
    daemon.process.wait_until_idle()
    assert 2 * MIB - 200_000 < http.total("buffered_bytes") < 3 * MIB
    assert daemon.connect("plain").echoes(DATA)
    assert http.total("connections_closed_total") == 0
    for client in clients:
        client.reset()
    http.wait_for(0, "buffered_bytes")


def test_a_reload_changes_the_budget_and_0_lifts_it(echod):
    daemon = echod.start(max_buffer_mib=1, metrics_port=0, delay_ms=600_000, shutdown_timeout=0.1)
    daemon.reload(max_buffer_mib=0)
    push_until_blocked([daemon.connect() for _ in range(5)], DATA)
    wait_until(lambda: MetricsPort(daemon).total("buffered_bytes") >= 5 * MIB, "full queues")


@pytest.mark.parametrize("budget, count, settings", [
    (1, 20, {"delay_ms": 5}),
    (1, 20, {"socket_buffer": 32768}),
    pytest.param(32, 1000, {"delay_ms": 200}, marks=pytest.mark.slow),
    # More clients would put the kernel under TCP memory pressure, where it drops segments.
    pytest.param(16, 100, {}, marks=pytest.mark.slow),
])
def test_every_client_gets_its_bytes_within_the_budget(echod, budget, count, settings):
    require_descriptors(count + 100)
    daemon = echod.start(max_buffer_mib=budget, log_level="info", **settings)
    before = daemon.process.peak_memory()
    data = DATA if "delay_ms" in settings or budget == 1 else DATA * 4
    finish_echoes(push_until_blocked([daemon.connect() for _ in range(count)], data), data)
    print(f"peak memory: {daemon.process.peak_memory() / MIB:.1f} MiB")
    skip_memory_bound_if_sanitized()
    assert daemon.process.peak_memory() - before < (2 * budget + 3) * MIB


def test_a_fault_queue_stops_reading_at_its_cap_on_chunks(echod):
    daemon = echod.start(delay_ms=600_000, metrics_port=0, shutdown_timeout=0.1)
    client = daemon.connect()
    daemon.log.wait_for("opened")
    with daemon.process.borrow_other_end(client) as end:
        for _ in range(CHUNKS_MAX):
            client.send(b"x")
            wait_until(lambda: fcntl.ioctl(end, termios.FIONREAD, bytes(4)) == bytes(4), "a read")
    client.send(b"one too many")
    daemon.process.wait_until_idle()
    assert MetricsPort(daemon).total("received_bytes_total") == CHUNKS_MAX


def test_an_idle_tls_connection_holds_no_record_buffers(echod, tls):
    daemon = echod.start(worker_threads=1, log_level="info", **tls)
    assert daemon.connect().echoes(DATA)
    before = daemon.process.own_memory()
    assert all(daemon.connect().echoes(DATA[:16384]) for _ in range(200))
    skip_memory_bound_if_sanitized()
    # The two buffers would add 33 KiB to about 16.
    assert (daemon.process.own_memory() - before) / 200 < 30 * 1024


def test_a_client_whose_bytes_are_lost_for_lack_of_memory_sees_a_reset(echod):
    if is_sanitized():
        pytest.skip("a sanitizer cannot run with its memory limited")
    daemon = echod.start(delay_ms=1000, log_level="info", worker_threads=1)
    clients = [daemon.connect() for _ in range(250)]
    assert clients[-1].echoes()
    limit = daemon.process.data_size() + MIB
    resource.prlimit(daemon.process.pid, resource.RLIMIT_DATA, (limit, limit))
    for client in clients:
        client.send(DATA[:16_000])
    resets = 0
    for client in clients:
        try:
            assert client.receive(16_000) == DATA[:16_000]
        except ConnectionResetError:
            resets += 1
    assert 0 < resets < len(clients)
    assert daemon.log.wait_for("connection dropped")["id"]


def buffers_of(daemon):
    client = daemon.connect()
    assert client.echoes()
    return [daemon.process.socket_option(client, socket.SOL_SOCKET, option)
            for option in (socket.SO_RCVBUF, socket.SO_SNDBUF)]


def test_socket_buffer_sizes_new_connections_until_a_reload_takes_it_away(echod):
    daemon = echod.start()
    default = buffers_of(daemon)
    daemon.reload(socket_buffer=20_000)
    # The kernel doubles the size, for its bookkeeping.
    assert buffers_of(daemon) == [40_000, 40_000]
    daemon.reload(socket_buffer=None)
    assert buffers_of(daemon) == default
    assert daemon.log.at_least("warning") == []


def test_a_socket_buffer_that_the_kernel_caps_is_logged_with_the_sysctl(echod):
    daemon = echod.start(socket_buffer=2**30 - 1, protocol="tcp+udp")
    warnings = daemon.log.find("the kernel grants less than socket_buffer")
    assert {each["sysctl"]: each["granted"] for each in warnings} == {
        f"net.core.{name}": Path("/proc/sys/net/core", name).read_text().strip()
        for name in ("rmem_max", "wmem_max")}
