"""How datagrams are spread over workers, batched, counted and told who answered."""

import collections
import socket

import pytest

from harness.launcher import EXIT_FAILURE, skip_memory_bound_if_sanitized
from harness.machine import require_descriptors, require_program
from harness.metrics_port import MetricsPort
from harness.waiting import wait_until

WHO = b"WHO?".ljust(200)
WITH_WORKER = {"udp_greeting": "{worker}", "worker_threads": 4}


def ask(client, port):
    client.send(port, WHO)
    return client.receive()[0].decode().strip()


def workers_by_port(daemon, client):
    return {each.port: ask(client, each.port) for each in daemon.listeners}


def test_udp_flag_serves_both_protocols(echod, udp):
    daemon = echod.start("--udp")
    assert daemon.connect().echoes() and udp().echoes(daemon.port)


def test_ports_spread_evenly_and_stay_with_their_workers_across_a_reload(echod, udp):
    listeners = [{"name": f"port-{i}"} for i in range(12)]
    daemon, client = echod.start(protocol="tcp+udp", listeners=listeners, **WITH_WORKER), udp()
    before = workers_by_port(daemon, client)
    assert collections.Counter(before.values()) == dict.fromkeys("0123", 3)

    of_first = [each.name for each in daemon.listeners if before[each.port] == "0"]
    daemon.reload(listeners=[{"name": f"new-{i}"} for i in range(3)]
                  + [each for each in listeners if each["name"] not in of_first])
    for each in daemon.listeners:
        expected = "0" if each.name.startswith("new") else before[each.port]
        assert ask(client, each.port) == expected


def test_udp_sockets_spread_one_port_and_keep_each_flow_on_one_worker(echod, udp):
    daemon = echod.start(protocol="udp", udp_sockets=4, **WITH_WORKER)
    assert daemon.log.wait_for("listening")["udp_sockets"] == "4"
    clients = [udp(f"127.0.0.{i}") for i in range(1, 101)]
    first = [ask(each, daemon.port) for each in clients]
    assert set(first) == set("0123")
    daemon.reload(udp_rate=0)
    assert [ask(each, daemon.port) for each in clients] == first


def test_udp_sockets_follow_a_reload_and_a_restart(manager, udp):
    daemon = manager.start(protocol="udp", **WITH_WORKER)
    port, clients = daemon.port, [udp() for _ in range(100)]
    for count in 3, 2, 1, 4:
        daemon.reload(udp_sockets=count)
        assert len({ask(each, port) for each in clients}) == count
    for count in 4, 2, 3:
        daemon = manager.restart(daemon, udp_sockets=count)
        assert len({ask(each, port) for each in clients}) == count


@pytest.mark.parametrize("second", [1, 4])
def test_a_second_daemon_cannot_share_a_port_with_udp_sockets(echod, second):
    port = echod.start(protocol="udp", udp_sockets=4).port
    config = echod.config(protocol="udp", port=port, udp_sockets=second)
    assert "Address already in use" in echod.refusal("-c", config, status=EXIT_FAILURE)


def test_a_long_queue_on_one_socket_does_not_hold_up_another(echod, udp):
    daemon = echod.start(protocol="udp", worker_threads=1, udp_rate=0,
                         listeners=[{"name": "busy"}, {"name": "quiet"}])
    client = udp()
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    with daemon.process.stopped():
        for _ in range(200):
            client.send(daemon.listener("busy").port, b"busy")
        client.send(daemon.listener("quiet").port, b"quiet")
    order = [client.receive()[0] for _ in range(201)]
    assert order.index(b"quiet") < 150


def test_a_batch_keeps_each_reply_with_its_own_client_and_address(echod, network):
    daemon = echod.start(protocol="udp", address="*", wrapper=network.wrapper)
    clients = [network.udp() for _ in range(3)]
    asked = [(each, f"127.0.0.{i + 1}", b"%d" % i * i) for i in range(30) for each in clients]
    with daemon.process.stopped():
        for client, host, data in asked:
            client.send(daemon.port, data, host)
    for client, host, data in asked:
        assert client.receive() == (data, (host, daemon.port))


@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_bad_destination_in_a_batch_costs_the_others_nothing(echod, network, place):
    network.add_address("198.51.100.4")
    daemon = echod.start(protocol="udp", metrics_port=0, wrapper=network.wrapper)
    clients = [network.udp(), network.udp()]
    unreachable = network.udp("198.51.100.4")
    with daemon.process.stopped():
        for client in clients[:place] + [unreachable] + clients[place:]:
            client.send(daemon.port)
        network.run(require_program("ip"), "address", "del", "198.51.100.4/32", "dev", "lo")
    assert [each.receive()[0] for each in clients] == [b"ping"] * 2
    MetricsPort(daemon, network).wait_for(1, "datagrams_dropped_total", reason="send_failed")


def test_every_datagram_is_echoed_or_counted_when_the_socket_is_full(echod, udp):
    daemon = echod.start(protocol="udp", udp_rate=0, metrics_port=0, socket_buffer=65536)
    client, metrics = udp(), MetricsPort(daemon)
    for sent in 2500, 5000:
        with daemon.process.stopped():
            for _ in range(2500):
                client.send(daemon.port, bytes(1000))
        wait_until(lambda: metrics.total("datagrams_total")
                   + metrics.total("datagrams_dropped_total", reason="socket_full") == sent,
                   "every datagram to be counted")
    assert 0 < metrics.total("datagrams_total") < 1000


def test_a_restart_does_not_count_the_kernels_old_drops_again(manager, udp):
    daemon = manager.start(protocol="udp", udp_rate=0, metrics_port=0, socket_buffer=4096)
    with daemon.process.stopped():
        flooder = udp()
        for _ in range(100):
            flooder.send(daemon.port, bytes(1000))
    daemon.log.wait_for("datagram dropped", reason="socket_full")
    daemon, client = manager.restart(daemon), udp()
    assert client.echoes(daemon.port) and client.echoes(daemon.port)
    assert MetricsPort(daemon).total("datagrams_dropped_total", reason="socket_full") == 0


def test_an_idle_udp_listener_takes_a_few_kibibytes(echod):
    require_descriptors(3000)
    memory = [echod.start(protocol="udp", listeners=[{}] * count).process.own_memory()
              for count in (1, 2001)]
    skip_memory_bound_if_sanitized()
    assert (memory[1] - memory[0]) / 2000 < 8192


def test_the_port_is_closed_while_tcp_connections_drain(echod, udp):
    daemon = echod.start(protocol="tcp+udp", shutdown_quiet_period=600, shutdown_timeout=600)
    held, client = daemon.connect(), udp()
    assert held.echoes()
    client.socket.connect(("127.0.0.1", daemon.port))
    daemon.begin_drain()

    def datagram_is_refused():
        try:
            client.send(daemon.port)
            client.take_waiting()
        except ConnectionRefusedError:
            return True
        return False

    wait_until(datagram_is_refused, "the port to be closed")
    assert held.echoes()


def test_who_gets_the_greeting_cut_to_its_own_size(echod, network):
    daemon = echod.start(protocol="udp", address="*", name="front", wrapper=network.wrapper,
                         udp_greeting="{listener} {client} {server} {destination} {sni}")
    client, asked = network.udp(), f"127.0.0.9:{daemon.port}"
    line = f"front {client.name} {asked} {asked} -\n".encode()
    for size in 4, 10, len(line), 1000:
        client.send(daemon.port, b"WHO?".ljust(size), "127.0.0.9")
        assert client.receive()[0] == line[:size]
    assert all(client.echoes(daemon.port, other) for other in (b"WHO", b"who?", b" WHO?", b""))


def test_who_is_echoed_without_udp_greeting(echod, udp):
    assert udp().echoes(echod.start(protocol="tcp+udp", greeting="hello").port, WHO)


def test_a_range_answers_a_client_whose_own_port_lies_in_it(echod, network):
    daemon = echod.start(protocol="udp", port="5000-5010", wrapper=network.wrapper)
    client = network.udp("127.0.0.2", 5003)
    assert client.echoes(5004)
    client.send(5003)
    assert daemon.log.wait_for("datagram dropped")["reason"] == "own_source_port"
    assert client.take_waiting() == []


@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0", "*"])
def test_a_range_does_not_answer_its_own_sockets(echod, network, address):
    daemon = echod.start(protocol="udp", address=address, port="5000-5010", metrics_port=0,
                         wrapper=network.wrapper)
    daemon.process.send_from_udp_port(5003, 5004)
    metrics = MetricsPort(daemon, network)
    metrics.wait_for(1, "datagrams_dropped_total", reason="own_source_port")
    assert metrics.total("datagrams_total") == 0
