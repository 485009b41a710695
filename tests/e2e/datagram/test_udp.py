"""Echo over UDP, and the datagrams that must get no answer."""

import os
import socket

import pytest

from harness.launcher import EXIT_FAILURE
from harness.machine import own_network, require_ipv6, require_program
from harness.waiting import Stopwatch, wait_until

DROPPED = "datagram dropped"


def assert_dropped(daemon, client, reason):
    assert daemon.log.wait_for(DROPPED, client=client.name)["reason"] == reason
    assert client.take_waiting() == []


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_datagrams_of_every_size_come_back_whole(echod, udp, host):
    if ":" in host:
        require_ipv6()
    daemon, client = echod.start(protocol="udp", address=host), udp(host)
    for size in (0, 1, 1472, 9000, 65507, 0):
        assert client.echoes(daemon.port, os.urandom(size)), size


def test_tcp_and_udp_share_one_free_port(echod, udp):
    daemon = echod.start(protocol="tcp+udp", greeting="hello")
    assert {each.port for each in daemon.listeners} == {daemon.port}
    assert daemon.connect().receive(6) == b"hello\n"
    assert udp().echoes(daemon.port)


def test_a_second_daemon_cannot_take_the_port(echod):
    config = echod.config(protocol="udp", port=echod.start(protocol="udp").port)
    assert "UDP" in echod.refusal("-c", config, status=EXIT_FAILURE)


@pytest.mark.parametrize("address", ["*", "0.0.0.0"])
def test_a_wildcard_answers_from_the_address_that_was_asked(echod, udp, address):
    daemon = echod.start(protocol="udp", address=address, wrapper=own_network())
    client = udp(beside=daemon)
    for host in ("127.0.0.2", "127.0.0.1", "127.9.9.9"):
        assert client.echoes(daemon.port, host=host)


def start_with_a_link(echod):
    require_ipv6()
    ip = require_program("ip")
    steps = ["link add near type veth peer name far", "link set near up", "link set far up",
             "address add fd00::1/64 dev near nodad", "address add fd00::2/64 dev near nodad",
             "-6 route add multicast ff05::/16 dev near table local"]
    return echod.start(protocol="udp", address="*",
                       wrapper=own_network(" && ".join(f"{ip} {step}" for step in steps)))


def test_ipv6_answers_from_the_address_that_was_asked(echod, udp):
    daemon = start_with_a_link(echod)
    assert udp("fd00::1", beside=daemon).echoes(daemon.port, host="fd00::2")


@pytest.mark.parametrize("protocol", ["udp", "dtls"])
def test_an_address_in_a_local_ipv6_route_answers(echod, network, dtls, dtls_client, protocol):
    require_ipv6()
    network.run("ip", "route", "add", "local", "fd09::/64", "dev", "lo")
    daemon = echod.start(**dtls if protocol == "dtls" else {"protocol": "udp"}, address="*",
                         wrapper=network.wrapper)
    client = network.udp("::1")
    if protocol == "dtls":
        assert dtls_client(daemon.port, over=client.socket, host="fd09::5").handshake().echoes()
    else:
        assert client.echoes(daemon.port, host="fd09::5")


def test_an_ipv6_multicast_gets_no_answer(echod, udp):
    daemon = start_with_a_link(echod)
    client = udp("fd00::1", beside=daemon)
    client.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_JOIN_GROUP,
                             socket.inet_pton(socket.AF_INET6, "ff05::7") + bytes(4))
    client.send(daemon.port, host="ff05::7")
    assert_dropped(daemon, client, "broadcast")


@pytest.mark.parametrize("address", ["*", "0.0.0.0"])
@pytest.mark.parametrize("group", ["127.255.255.255", "255.255.255.255", "224.0.0.1"])
def test_a_datagram_for_many_gets_no_answer_even_if_allowed(echod, udp, address, group):
    daemon = echod.start(protocol="udp", address=address, allow=["127.0.0.1"],
                         wrapper=own_network())
    client = udp(beside=daemon)
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
    client.send(daemon.port, b"for many", group)
    assert client.echoes(daemon.port)
    # The kernel gives an IPv6 socket no IPv4 multicast that it has not joined.
    if (address, group) != ("*", "224.0.0.1"):
        assert_dropped(daemon, client, "broadcast")


@pytest.mark.parametrize("port", [8007, 8008])
def test_a_loop_with_any_of_its_own_ports_dies(echod, udp, port):
    daemon = echod.start(protocol="udp", listeners=[{"port": 8007}, {"port": 8008}],
                         wrapper=own_network())
    client = udp("127.0.0.2", port, beside=daemon)
    client.send(8007)
    assert_dropped(daemon, client, "own_source_port")


def test_allow_and_deny_apply_and_each_kind_of_drop_is_logged_once(echod, udp):
    daemon = echod.start(protocol="udp", allow=["127.0.0.0/30"], deny=["127.0.0.2"])
    denied, stranger = udp("127.0.0.2"), udp("127.0.0.4")
    for client in [denied, stranger] * 5:
        client.send(daemon.port)
    assert udp().echoes(daemon.port)
    assert [each["reason"] for each in daemon.log.find(DROPPED)] == ["deny", "allow"]
    assert denied.take_waiting() == stranger.take_waiting() == []


def test_udp_rate_bounds_one_address_for_a_second_and_spares_the_others(echod, udp):
    daemon = echod.start(protocol="udp", udp_rate=5)
    ports = [udp("127.0.0.2"), udp("127.0.0.2")]
    watch = Stopwatch()
    for client in ports * 50:
        client.send(daemon.port)
    assert udp().echoes(daemon.port)
    answers = sum(len(client.take_waiting()) for client in ports)
    assert 5 <= answers <= 5 * (1 + int(watch.seconds + 0.1))
    daemon.log.wait_for(DROPPED, reason="udp_rate")
    wait_until(lambda: ports[0].send(daemon.port) or ports[0].take_waiting(), "the next second")


def test_a_reload_lifts_udp_rate(echod, udp):
    daemon, client = echod.start(protocol="udp", udp_rate=1), udp()
    daemon.reload(udp_rate=0)
    assert all(client.echoes(daemon.port) for _ in range(50))


def test_a_reload_adds_and_removes_udp(echod, udp):
    daemon = echod.start(port=8007, wrapper=own_network())
    client = udp(beside=daemon)
    client.socket.connect(("127.0.0.1", 8007))
    for _ in range(3):
        daemon.reload(protocol="tcp+udp")
        assert client.echoes(8007)
        daemon.reload(protocol="tcp")
        with pytest.raises(ConnectionRefusedError):
            client.echoes(8007)


def test_a_reload_moves_udp_to_an_overlapping_address(echod, udp):
    daemon = echod.start(protocol="udp", port=8007, wrapper=own_network())
    client = udp(beside=daemon)
    for address, host in [("*", "127.0.0.2"), ("127.0.0.3", "127.0.0.3")] * 2:
        daemon.reload(address=address)
        assert client.echoes(8007, host=host)


def test_udp_is_answered_during_the_shutdown_delay(echod, udp):
    daemon = echod.start(protocol="udp", shutdown_delay=60)
    daemon.begin_drain()
    assert udp().echoes(daemon.port)


def test_an_activated_socket_answers_the_datagram_that_woke_the_daemon(manager, udp):
    port, client = manager.activate_udp(), udp()
    client.send(port, b"first")
    daemon = manager.start(protocol="tcp+udp", port=port, worker_threads=1)
    assert client.receive() == (b"first", ("127.0.0.1", port))
    # A socket left blocking would hold the only worker.
    assert daemon.connect().echoes()
    assert client.echoes(manager.restart(daemon).port)


def test_datagrams_sent_during_a_hand_over_are_answered_by_the_successor(manager, udp):
    daemon, client = manager.start(protocol="tcp+udp"), udp()
    manager.hand_over(daemon)
    client.send(daemon.port, b"meanwhile")
    successor = manager.start(**daemon.settings)
    assert client.receive() == (b"meanwhile", ("127.0.0.1", daemon.port))
    assert {each.port for each in successor.listeners} == {daemon.port}


def test_a_successor_without_udp_frees_the_port(manager, udp):
    daemon = manager.start(protocol="tcp+udp")
    assert manager.restart(daemon, protocol="tcp").connect().echoes()
    assert udp(port=daemon.port).name == f"127.0.0.1:{daemon.port}"
