"""The kernel's buffers, which all clients of a UDP socket share, and what is lost in them."""

import socket
from pathlib import Path

import pytest

from harness.machine import require_program
from harness.metrics_port import MetricsPort
from harness.routed import SERVER

DROPPED = "datagram dropped"
MEBIBYTE = 1 << 20


def sysctl(name):
    return int(Path("/proc/sys/net/core", name).read_text())


def require_large_buffers():
    if min(sysctl("rmem_max"), sysctl("wmem_max")) < 2 * MEBIBYTE:
        pytest.skip("needs net.core.rmem_max and net.core.wmem_max of 2 MiB or more")


def start_behind_a_slow_link(echod, routed, queue_bytes):
    routed.far.run(require_program("tc"), "qdisc", "add", "dev", "uplink", "root", "tbf", "rate",
                   "100kbit", "burst", "4k", "limit", queue_bytes)
    return echod.start(protocol="udp", address="*", metrics_port=0, wrapper=routed.server)


def test_a_client_on_a_slow_link_costs_a_bystander_nothing(echod, routed):
    require_large_buffers()
    daemon = start_behind_a_slow_link(echod, routed, 500_000)
    slow, bystander = routed.router.udp("198.51.100.1"), routed.far.udp()
    for _ in range(100):
        for _ in range(10):
            slow.send(daemon.port, bytes(1200), SERVER[4])
        assert bystander.echoes(daemon.port)
    assert MetricsPort(daemon, routed.far).total("datagrams_dropped_total") == 0


def test_clients_that_answer_no_arp_cost_a_bystander_nothing(echod, routed):
    require_large_buffers()
    daemon = echod.start(protocol="udp", address="*", metrics_port=0, wrapper=routed.server)
    bystander = routed.far.udp()
    for last in range(70, 74):
        routed.router.forge((f"198.51.100.{last}", 40000), (SERVER[4], daemon.port), bytes(1200),
                            count=100)
        assert bystander.echoes(daemon.port)
    assert MetricsPort(daemon, routed.far).total("datagrams_dropped_total") == 0


def test_a_full_send_buffer_names_the_sysctl_that_keeps_it_small(echod, routed):
    if sysctl("wmem_max") >= 16 * MEBIBYTE:
        pytest.skip("net.core.wmem_max grants all that echod asks for")
    daemon = start_behind_a_slow_link(echod, routed, 100_000_000)
    slow, metrics = routed.router.udp("198.51.100.1"), MetricsPort(daemon, routed.far)
    for total in range(100, 100_000, 100):
        for _ in range(100):
            slow.send(daemon.port, bytes(1200), SERVER[4])
        metrics.wait_for(1200 * total, "received_bytes_total")
        if daemon.log.find(DROPPED):
            break
    assert "net.core.wmem_max" in daemon.log.wait_for(DROPPED, reason="send_failed")["remedy"]


def test_an_activated_socket_gets_the_large_buffers_that_its_unit_has_not_sized(manager):
    require_large_buffers()
    passed = socket.socket(type=socket.SOCK_DGRAM)
    passed.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 50_000)
    passed.bind(("127.0.0.1", 0))
    manager.pass_socket(passed)
    manager.start(protocol="udp", port=passed.getsockname()[1])
    assert passed.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) == 100_000
    assert passed.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF) >= 4 * MEBIBYTE


@pytest.mark.parametrize("socket_buffer", [None, 32768])
@pytest.mark.parametrize("good_count", [0, 3])
def test_a_wrong_checksum_is_not_called_a_full_buffer(echod, network, socket_buffer, good_count):
    daemon = echod.start(protocol="udp", metrics_port=0, socket_buffer=socket_buffer,
                         wrapper=network.wrapper)
    client, metrics = network.udp(), MetricsPort(daemon, network)
    with daemon.process.stopped():
        network.forge(("127.0.0.1", 40000), ("127.0.0.1", daemon.port), bytes(200), 5, checksum=1)
        for _ in range(good_count):
            client.send(daemon.port)
    metrics.wait_for(5, "datagrams_dropped_total")
    assert metrics.total("datagrams_dropped_total", reason="kernel") == 5
