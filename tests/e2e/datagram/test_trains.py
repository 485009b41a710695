"""Trains: datagrams that cross the kernel as one buffer stay datagrams of their own."""

import collections
import random
import socket

import pytest

from harness import probe
from harness.datagrams import UDP_GRO, send_train
from harness.machine import require_program
from harness.metrics_port import MetricsPort
from harness.routed import CLIENT, SERVER, RoutedPath
from harness.waiting import wait_until

UDP = {"protocol": "udp", "udp_rate": 0, "metrics_port": 0}
ON_PATH = {"protocol": "udp", "address": "*", "udp_rate": 0, "allow": list(CLIENT.values())}
STREAM = "load --udp --mode stream -C 2 -s 1200 --window 38400 -c 5000"


def train(count, size, last=None):
    chance = random.Random(size * count)
    return [chance.randbytes(each) for each in [size] * (count - 1) + [last or size]]


# Equal sizes follow each other, so that replies could be joined where they must not be.
MIXED = [train(32, 1200, 77), train(2, 77), train(64, 1), train(3, 1400, 1399), train(2, 1400, 1),
         [b""], [b""], train(1, 500), train(64, 500, 499), train(5, 600)]
ALL = sum(MIXED, [])


def send_mixed(client, port, host=None):
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    for each in MIXED:
        client.send_train(port, each, host)


def receive(client, count):
    return [client.receive()[0] for _ in range(count)]


def assert_mixed_come_back(daemon, client, host=None):
    with daemon.process.stopped():
        send_mixed(client, daemon.port, host)
    assert receive(client, len(ALL)) == ALL
    assert client.echoes(daemon.port, b"and nothing else", host)


def set_offloads(path, state):
    for network, device in (path.near, "uplink"), (path.far, "uplink"), (path.router, "near"), (
            path.router, "far"):
        network.run(require_program("ethtool"), "-K", device, "tx", state, "gso", state,
                    "gro", state, "tx-udp-segmentation", state)


def test_each_datagram_comes_back_and_is_counted(echod, udp):
    daemon = echod.start(**UDP)
    assert_mixed_come_back(daemon, udp())
    metrics = MetricsPort(daemon)
    metrics.wait_for(len(ALL) + 1, "datagrams_total")
    assert metrics.total("received_bytes_total") == metrics.total("sent_bytes_total") == len(
        b"".join(ALL) + b"and nothing else")


def test_only_a_train_gets_a_train_and_only_its_own(echod, udp):
    daemon, first, second = echod.start(**UDP), udp(), udp()
    first.socket.setsockopt(socket.SOL_UDP, UDP_GRO, 1)
    with daemon.process.stopped():
        first.send(daemon.port, b"aa")
        first.send(daemon.port, b"bb")
        first.send_train(daemon.port, [b"cc", b"dd"])
        second.send_train(daemon.port, [b"ee", b"ff"])
    assert receive(first, 3) + receive(second, 2) == [b"aa", b"bb", b"ccdd", b"ee", b"ff"]


@pytest.mark.parametrize("version", [4, 6])
def test_across_veth_pairs_with_and_without_offloads_and_with_a_smaller_mtu(echod, version):
    with RoutedPath() as path:
        daemon = echod.start(wrapper=path.server, **ON_PATH)
        client, host = path.near.udp(CLIENT[version]), SERVER[version]
        for state in "off", "on":
            set_offloads(path, state)
            assert_mixed_come_back(daemon, client, host)
            assert probe.counts(probe.figures(STREAM, daemon.port, host=host,
                                              wrapper=path.client)) == (5000, 5000, 0, 0, 0)
        # veth lets a train into a smaller MTU, but the replies must leave in fragments.
        path.far.run("ip", "link", "set", "uplink", "mtu", 1280)
        path.far.run("ethtool", "-K", "uplink", "gro", "off")
        assert_mixed_come_back(daemon, client, host)
        assert daemon.log.at_least("warning") == []


@pytest.mark.parametrize("program, words", [
    ("ip", "link set lo mtu 1000"),
    ("nft", "add table inet t; add chain inet t c { type filter hook output priority 0; "
            "udp length gt 1500 drop; }")], ids=["mtu", "firewall"])
def test_echoprobe_sends_singly_where_its_trains_are_refused(echod, network, program, words):
    network.run(require_program(program), *words.split())
    daemon = echod.start(wrapper=network.wrapper, **UDP)
    result = probe.figures(STREAM, daemon.port, wrapper=network.wrapper)
    assert probe.counts(result) == (5000, 5000, 0, 0, 0)


@pytest.mark.parametrize("fault", [{"udp_loss_percent": 30}, {"udp_duplicate_percent": 30},
                                   {"udp_delay_ms": 50}, {"udp_jitter_ms": 50}],
                         ids=lambda fault: next(iter(fault)))
def test_a_fault_hits_each_datagram_as_if_it_had_come_alone(echod, udp, fault):
    def answers(send):
        daemon, client = echod.start(allow=["127.0.0.1"], fault_seed=1, **fault, **UDP), udp()
        send(client, daemon.port)
        metrics = MetricsPort(daemon)
        wait_until(lambda: metrics.total("datagrams_total")
                   + metrics.total("datagrams_dropped_total") == len(ALL), "the outcomes")
        assert daemon.stop() == 0
        return client.take_waiting()

    def send_singly(client, port):
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        for each in ALL:
            client.send(port, each)

    got = answers(send_mixed)
    if "udp_jitter_ms" in fault:
        assert got != ALL and collections.Counter(got) == collections.Counter(ALL)
    else:
        assert got == answers(send_singly)
        assert (got == ALL) == ("udp_delay_ms" in fault)


def test_udp_rate_counts_each_datagram(echod, udp):
    daemon, client, sent = echod.start(**UDP | {"udp_rate": 10}), udp(), train(32, 100)
    client.send_train(daemon.port, sent)
    MetricsPort(daemon).wait_for(22, "datagrams_dropped_total", reason="udp_rate")
    assert receive(client, 10) == sent[:10]


def test_who_and_chargen_are_answered_within_a_train(echod, udp):
    daemon = echod.start(protocol="udp", allow=["127.0.0.1"], listeners=[
        {"name": "echo", "udp_greeting": "hi"}, {"name": "chargen", "service": "chargen"}])
    client = udp()
    client.send_train(daemon.listener("echo").port, [b"1111", b"WHO?", b"3333", b"4"])
    assert receive(client, 4) == [b"1111", b"hi\n", b"3333", b"4"]
    client.send_train(daemon.listener("chargen").port, train(64, 1))
    assert [len(each) for each in receive(client, 64)] == [512] * 64


def test_trains_that_wait_through_a_restart_or_a_reload_come_back(manager, udp):
    daemon, client = manager.start(**UDP), udp()
    port = daemon.port
    assert client.echoes(port)
    manager.hand_over(daemon)
    send_mixed(client, port)
    daemon = manager.start(**UDP)
    assert receive(client, len(ALL)) == ALL
    for change in {"udp_rate": 1000000}, {"udp_sockets": 2}:
        with daemon.process.stalled("echod-work"):
            send_mixed(client, port)
            daemon.reload(**change)
        assert receive(client, len(ALL)) == ALL


def test_an_activated_socket_is_left_without_udp_gro(manager, udp):
    with socket.socket(type=socket.SOCK_DGRAM) as passed:
        passed.bind(("127.0.0.1", 0))
        manager.pass_socket(passed)
        daemon = manager.start(port=passed.getsockname()[1], **UDP)
        assert_mixed_come_back(daemon, udp())
        assert passed.getsockopt(socket.SOL_UDP, UDP_GRO) == 0


def test_dtls_takes_each_datagram_of_a_train(echod, dtls, dtls_client):
    daemon = echod.start(**dtls)
    client, sent = dtls_client(daemon.port).handshake(), train(20, 300, 7)
    send_train(client.socket, [client.seal(each) for each in sent], ("127.0.0.1", daemon.port))
    assert [client.receive() for _ in sent] == sent


def test_a_queue_of_trains_does_not_hold_up_another_socket(echod, udp):
    daemon = echod.start(protocol="udp", worker_threads=1, udp_rate=0,
                         listeners=[{"name": "busy"}, {"name": "quiet"}])
    client = udp()
    client.socket.setsockopt(socket.SOL_UDP, UDP_GRO, 1)
    with daemon.process.stopped():
        for _ in range(100):
            client.send_train(daemon.listener("busy").port, train(64, 1))
        client.send(daemon.listener("quiet").port, b"quiet")
    assert receive(client, 101).index(b"quiet") < 50


@pytest.mark.parametrize("fault", [{"udp_loss_percent": 10}, {"udp_duplicate_percent": 10}],
                         ids=lambda fault: next(iter(fault)))
def test_echoprobe_counts_each_datagram_of_its_trains(echod, fault):
    daemon = echod.start(allow=["127.0.0.1"], **fault, **UDP)
    result = probe.figures("load --udp --mode stream -C 1 -s 100 --window 30000 -c 300 --timeout 1",
                           daemon.port, status=1)
    metrics = MetricsPort(daemon)
    assert result["lost"] == metrics.total("datagrams_dropped_total", reason="udp_loss")
    assert (result["received"] + result["repeated"]) * 100 == metrics.total("sent_bytes_total")
    assert result["lost"] + result["repeated"] > 0
