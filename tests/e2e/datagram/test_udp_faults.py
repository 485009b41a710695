"""Loss, duplicates, delay and jitter over UDP."""

import collections
import socket

import pytest

from harness.metrics_port import MetricsPort
from harness.waiting import Stopwatch, wait_until

FAULTY = {"protocol": "udp", "udp_rate": 0, "metrics_port": 0, "allow": ["127.0.0.1"]}


def exchange(daemon, client, count):
    """Sends numbered datagrams, few at a time. Returns the numbers that came back, in order."""
    metrics, numbers = MetricsPort(daemon), []
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    for first in range(0, count, 100):
        for number in range(first, first + 100):
            client.send(daemon.port, b"%d" % number)
        wait_until(lambda: metrics.total("datagrams_total")
                   + metrics.total("datagrams_dropped_total") == first + 100, "the outcomes")
        numbers += map(int, client.take_waiting())
    # The last duplicate may follow the count of its original.
    daemon.process.descriptors_at_rest()
    return numbers + list(map(int, client.take_waiting()))


@pytest.mark.parametrize("percent, least, most", [(0.5, 1, 60), (20, 600, 1000), (100, 4000, 4000)])
def test_loss_drops_its_share_and_counts_it(echod, udp, percent, least, most):
    daemon = echod.start(udp_loss_percent=percent, fault_seed=1, **FAULTY)
    numbers = exchange(daemon, udp(), 4000)
    lost = 4000 - len(numbers)
    assert least <= lost <= most and numbers == sorted(set(numbers))
    assert MetricsPort(daemon).total("datagrams_dropped_total", reason="udp_loss") == lost
    assert daemon.log.at_least("warning") == []


def test_duplicates_come_twice(echod, udp):
    daemon = echod.start(udp_duplicate_percent=25, fault_seed=1, **FAULTY)
    copies = collections.Counter(exchange(daemon, udp(), 2000))
    assert set(copies) == set(range(2000)) and set(copies.values()) == {1, 2}
    assert 350 < list(copies.values()).count(2) < 650


def test_a_seed_repeats_the_faults_and_no_seed_does_not(echod, udp):
    def run(seed):
        return exchange(echod.start(udp_loss_percent=30, udp_duplicate_percent=30, fault_seed=seed,
                                    **FAULTY), udp(), 200)

    assert run(0) == run(0) != run(1)
    assert run(None) != run(None)


def test_each_port_of_a_range_has_its_own_faults_under_one_seed(echod, network):
    def answering_ports():
        daemon = echod.start(port="5000-5099", udp_loss_percent=50, fault_seed=1, **FAULTY,
                             wrapper=network.wrapper)
        client, metrics = network.udp(), MetricsPort(daemon, network)
        for port in range(5000, 5100):
            client.send(port, b"%d" % port)
        wait_until(lambda: metrics.total("datagrams_total")
                   + metrics.total("datagrams_dropped_total") == 100, "the outcomes")
        assert daemon.stop() == 0
        return set(client.take_waiting())

    first = answering_ports()
    assert 25 < len(first) < 75 and answering_ports() == first


def test_delay_is_never_early_keeps_the_order_and_does_not_add_up(echod, udp):
    daemon, client = echod.start(udp_delay_ms=400, **FAULTY), udp()
    stopwatch = Stopwatch()
    for number in range(100):
        client.send(daemon.port, b"%d" % number)
    assert client.receive()[0] == b"0" and stopwatch.seconds >= 0.4
    assert [int(client.receive()[0]) for _ in range(99)] == list(range(1, 100))
    assert stopwatch.seconds < 100 * 0.4 / 4


def test_jitter_reorders_and_loses_nothing(echod, udp):
    numbers = exchange(echod.start(udp_jitter_ms=200, **FAULTY), udp(), 100)
    assert numbers != sorted(numbers) == list(range(100))


def test_a_held_reply_outlasts_a_reload_and_leaves_from_the_address_asked(echod, network):
    daemon = echod.start(udp_delay_ms=1000, address="*", wrapper=network.wrapper, **FAULTY)
    client = network.udp()
    client.send(daemon.port, b"held", "127.0.0.5")
    MetricsPort(daemon, network).wait_for(4, "received_bytes_total")
    daemon.reload(udp_delay_ms=None)
    assert client.receive() == (b"held", ("127.0.0.5", daemon.port))


def test_held_replies_are_bounded_by_max_buffer_mib_and_go_with_their_socket(echod, udp):
    daemon, client = echod.start(udp_delay_ms=3_600_000, max_buffer_mib=1, **FAULTY), udp()
    metrics = MetricsPort(daemon)
    for count in range(1, 51):
        client.send(daemon.port, bytes(60_000))
        metrics.wait_for(count * 60_000, "received_bytes_total")
    assert 25 < metrics.total("datagrams_dropped_total", reason="max_buffer_mib") < 40
    assert 0.9 < metrics.total("buffered_bytes") / (1 << 20) < 1.2
    daemon.reload(name="on-another-port")
    metrics.wait_for(0, "buffered_bytes")


def test_a_stop_does_not_wait_for_held_replies(echod, udp):
    daemon = echod.start(udp_delay_ms=3_600_000, shutdown_timeout=600, **FAULTY)
    udp().send(daemon.port)
    MetricsPort(daemon).wait_for(4, "received_bytes_total")
    assert daemon.stop() == 0


@pytest.mark.parametrize("written, remedy", [("101", "0 to 100"), ("-1", "0 to 100"),
                                             ('"5%"', "no % sign"), ("5%", "without the % sign")])
def test_a_bad_percentage_names_the_remedy(echod, written, remedy):
    config = echod.write(f'protocol = "udp"; udp_loss_percent = {written};')
    assert remedy in echod.refusal("--check", "-c", config)
