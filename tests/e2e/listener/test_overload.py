"""More connections than the daemon can take at once."""

import resource
import select
import socket
import struct

import pytest

from harness.clients import Client, open_socket
from harness.machine import descriptor_limit, require_backlog, require_descriptors
from harness.metrics_port import MetricsPort
from harness.waiting import wait_until

FEW_LINES = 10
TCPI_TOTAL_RETRANS = 100


def retransmissions(client):
    info = client.socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, TCPI_TOTAL_RETRANS + 4)
    return struct.unpack_from("I", info, TCPI_TOTAL_RETRANS)[0]


def is_connected(client):
    poller = select.poll()
    poller.register(client.socket, select.POLLOUT)
    return bool(poller.poll(0))


def test_connections_beyond_max_connections_are_closed_until_one_leaves(echod, transport):
    daemon = echod.start(max_connections=3, boss_threads=2, **transport)
    admitted = [daemon.connect() for _ in range(3)]
    assert all(client.echoes() for client in admitted)
    for _ in range(100):
        assert daemon.connect_tcp().wait_until_dropped() == b""
    assert daemon.log.wait_for("limit reached", key="max_connections").level == "warning"
    assert len(daemon.log.at_least("warning")) <= FEW_LINES

    leaver = admitted.pop()
    leaver.close()
    daemon.wait_for_close(leaver)
    admitted.append(wait_until(lambda: try_to_connect(daemon), "the freed place"))
    assert daemon.connect_tcp().wait_until_dropped() == b""
    assert all(client.echoes() for client in admitted)


def try_to_connect(daemon):
    try:
        client = daemon.connect()
    except (EOFError, ConnectionError):
        return None
    return client if client.is_served() else None


def test_max_connections_counts_all_listeners_together(echod):
    daemon = echod.start(max_connections=1, listeners=[{"name": "a"}, {"name": "b"}])
    assert daemon.connect("a").is_served()
    assert not daemon.connect("b").is_served()


def test_max_connections_holds_after_a_pause_in_accepting(echod, transport):
    daemon = echod.start(max_connections=10, boss_threads=2, **transport)
    with daemon.process.stalled("echod-boss"):
        clients = [daemon.connect_tcp() for _ in range(100)]
    assert sum(map(daemon.serves, clients)) == 10


def test_failed_handshakes_give_their_places_back(echod, tls):
    daemon = echod.start(max_connections=2, **tls)
    baseline = daemon.process.descriptors_at_rest()
    for _ in range(5):
        stranger = daemon.connect_tcp()
        stranger.send(b"this is not TLS\r\n")
        stranger.wait_until_dropped()
        stranger.close()
        daemon.wait_for_close(stranger)
        daemon.process.wait_for_descriptors(baseline)
    assert daemon.connect().echoes()


def test_soft_descriptor_limit_is_raised(echod):
    daemon = echod.start(wrapper=descriptor_limit(64, 512))
    assert all(daemon.connect().echoes() for _ in range(200))


def test_200_connections_against_a_limit_of_64_descriptors(echod, transport):
    daemon = echod.start(worker_threads=1, wrapper=descriptor_limit(64, 64), **transport)
    old = daemon.connect()
    assert old.echoes()
    baseline = daemon.process.descriptors_at_rest()
    crowd = [daemon.connect_tcp() for _ in range(200)]
    assert crowd[-1].wait_until_dropped() == b""
    daemon.process.wait_until_idle()
    assert old.echoes(bytes(1_000_000))
    assert 1 <= len(daemon.log.at_least("warning")) <= FEW_LINES

    for client in crowd:
        client.close()
    daemon.process.wait_for_descriptors(baseline)
    assert daemon.connect().echoes()


def test_running_out_of_descriptors_pauses_accepting_without_a_spin(echod, transport):
    daemon = echod.start(worker_threads=1, **transport)
    old = daemon.connect()
    assert old.echoes()
    # Lowered behind the daemon's back, so that accept itself fails.
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (64, 64))
    crowd = [daemon.connect_tcp() for _ in range(200)]
    assert daemon.log.wait_for("cannot accept").level == "warning"
    daemon.process.wait_until_idle()
    assert old.echoes(bytes(1_000_000))
    assert len(daemon.log.at_least("warning")) <= FEW_LINES

    for client in crowd:
        client.close()
    assert daemon.connect().echoes()


def test_1000_connects_at_once_need_no_syn_retransmit(echod, transport):
    require_descriptors(2048)
    require_backlog(1000)
    daemon = echod.start(**transport)
    with daemon.process.stalled("echod-boss"):
        clients = [daemon.connect_tcp(wait=False) for _ in range(1000)]
        wait_until(lambda: all(map(is_connected, clients)), "every connect to finish")
    assert sum(map(retransmissions, clients)) == 0
    # A thousand handshakes would only slow the suite.
    assert all(map(daemon.serves, clients[::10] if transport else clients))


def test_full_inbox_loses_no_connection(echod):
    require_descriptors(8192)
    require_backlog(4096)
    daemon = echod.start(worker_threads=1, log_level="info")
    with daemon.process.stalled("echod-work"):
        clients = [daemon.connect() for _ in range(4000)]
        daemon.process.wait_until_idle()
        waiting, _ = daemon.process.accept_queue()
        assert waiting > 0, "the inbox never filled"
    assert all(client.echoes() for client in clients)


def test_full_inbox_sends_connections_to_the_next_worker(echod):
    require_descriptors(10_000)
    require_backlog(4096)
    daemon = echod.start(worker_threads=2, log_level="info")
    with daemon.process.stalled("echod-work-0"):
        clients = [daemon.connect() for _ in range(8000)]
        # By rotation alone, one of any two would be the stalled worker's.
        assert clients[-1].echoes() and clients[-2].echoes()
    assert all(client.echoes() for client in clients)


@pytest.mark.parametrize("bosses", [1, 2])
def test_20000_quick_connects_against_stalled_workers_leak_nothing(echod, transport, bosses):
    daemon = echod.start(boss_threads=bosses, log_level="info", **transport)
    baseline = daemon.process.descriptors_at_rest()
    stayers = []
    with daemon.process.stalled("echod-work"):
        for count in range(20_000):
            if count % 200 == 0:
                stayers.append(daemon.connect_tcp(wait=False))
            else:
                # A reset leaves no TIME_WAIT behind to use up the machine's ports.
                Client(open_socket("127.0.0.1", daemon.port, wait=False)).reset()
    # One that is neither served nor closed times out here.
    assert sum(map(daemon.serves, stayers)) > 0
    for client in stayers:
        client.close()
    daemon.process.wait_for_descriptors(baseline)
    assert daemon.connect().echoes()


def test_reload_at_the_descriptor_limit_leaves_the_reserve_alone(echod, network, socket_directory):
    daemon = echod.start(port=9000, metrics_port=0, control_socket=socket_directory / "control",
                         wrapper=[*network.wrapper, *descriptor_limit(120, 120)])
    clients = []
    while not daemon.log.find("limit reached"):
        clients.append(network.connect(9000))
        clients[-1].is_served()
    assert "descriptor" in daemon.refused_reload(port="9000-9010")
    assert MetricsPort(daemon, network).ask("/healthz")[0] == 200
    assert echod.run("-c", daemon.config_path, "--status").returncode == 0
    daemon.reload(port=9000, idle_timeout=600)

    for client in clients[:15]:
        client.close()
        daemon.wait_for_close(client)
    daemon.reload(port="9000-9010")
    for client in clients:
        client.close()
