"""Whom UDP answers by default: no stranger, no other server, and a load test without a limit."""

import pytest

from harness.metrics_port import MetricsPort
from harness.routed import CLIENT, SERVER
from harness.waiting import Stopwatch, wait_until

DROPPED = "datagram dropped"
DEFAULT_RATE = 10_000
both_families = pytest.mark.parametrize("family", [4, 6])


def assert_dropped(daemon, client, reason, remedy):
    warning = daemon.log.wait_for(DROPPED, client=client.name)
    assert (warning.level, warning["reason"]) == ("warning", reason)
    assert remedy in warning["remedy"] and client.take_waiting() == []


@both_families
def test_a_stranger_is_answered_only_once_allow_is_set(echod, routed, family):
    daemon = echod.start(protocol="tcp+udp", address="*", wrapper=routed.server)
    assert daemon.log.wait_for("listening", protocol="udp")["clients"] == "local"
    stranger = routed.near.udp(CLIENT[family])
    stranger.send(daemon.port, host=SERVER[family])
    assert_dropped(daemon, stranger, "not_local", "allow")
    assert routed.near.connect(daemon.port, SERVER[4]).echoes()
    daemon.reload(allow="*")
    assert stranger.echoes(daemon.port, host=SERVER[family])
    assert "clients" not in daemon.log.find("listening")[-1]


@pytest.mark.parametrize("neighbour, family", [("198.51.100.1", 4), ("2001:db8:2::1", 6)])
def test_a_neighbour_on_a_public_subnet_is_local(echod, routed, neighbour, family):
    daemon = echod.start(protocol="udp", address="*", wrapper=routed.server)
    assert routed.router.udp(neighbour).echoes(daemon.port, host=SERVER[family])


def test_a_new_subnet_counts_from_the_next_reload(echod, network):
    daemon = echod.start(protocol="udp", wrapper=network.wrapper)
    network.add_address("203.0.113.1/24")
    client = network.udp("203.0.113.1")
    client.send(daemon.port)
    assert_dropped(daemon, client, "not_local", "allow")
    daemon.reload()
    assert client.echoes(daemon.port)


def test_private_blocks_are_local_to_their_edges(echod, network):
    local = ["10.255.255.254", "172.16.0.1", "172.31.255.254", "192.168.9.9", "100.64.0.1",
             "100.127.255.254", "169.254.1.1", "fc00::1", "fdff::1"]
    others = ["11.0.0.1", "172.15.255.254", "172.32.0.1", "192.169.0.1", "100.63.255.254",
              "100.128.0.1", "fbff::1", "fe00::1"]
    daemon = echod.start(protocol="udp", address="*", metrics_port=0, wrapper=network.wrapper)
    network.run("sh", "-ec", 'for each; do ip address add "$each" dev lo nodad; done 2>&1', "sh",
                *local, *others)
    for host in others:
        network.udp(host).send(daemon.port)
    assert all(network.udp(host).echoes(daemon.port) for host in local)
    assert MetricsPort(daemon, network).total("datagrams_dropped_total",
                                              reason="not_local") == len(others)


def test_dtls_answers_a_stranger(echod, routed, dtls, dtls_client):
    daemon = echod.start(**dtls, address="*", wrapper=routed.server)
    client = dtls_client(daemon.port, over=routed.near.udp(CLIENT[4]).socket, host=SERVER[4])
    assert client.handshake().echoes()


@pytest.mark.parametrize("allow", [None, "*", "127.0.0.5"])
@pytest.mark.parametrize("port, reason", [(19, "low_source_port"), (1023, "low_source_port"),
                                          (8007, "own_source_port"), (9000, "own_source_port")])
def test_only_udp_any_source_port_lifts_the_rules_on_ports(echod, network, allow, port, reason):
    daemon = echod.start(protocol="udp", port=9000, allow=allow, wrapper=network.wrapper,
                         udp_any_source_port="127.0.0.6")
    client = network.udp("127.0.0.5", port)
    client.send(9000, b"unanswered")
    assert_dropped(daemon, client, reason, "udp_any_source_port")
    assert network.udp("127.0.0.5", 1024).echoes(9000)
    daemon.reload(udp_any_source_port="127.0.0.5")
    assert client.echoes(9000)


@pytest.mark.parametrize("amplifier", [{"service": "chargen"}, {"udp_duplicate_percent": 1}])
def test_nothing_lifts_them_on_a_listener_that_amplifies(echod, network, amplifier):
    daemon = echod.start(protocol="udp", allow="127.0.0.1", udp_any_source_port="127.0.0.1",
                         wrapper=network.wrapper, **amplifier)
    client = network.udp(port=7)
    client.send(daemon.port)
    assert_dropped(daemon, client, "low_source_port", "amplifies")


@pytest.mark.parametrize("ports, reason", [
    ((8007, 8007), "own_source_port"), ((8007, 9000), "own_source_port"),
    ((7, 9000), "low_source_port"), ((8008, 9000), "udp_rate"), ((8008, 40000), "udp_rate")])
def test_a_loop_between_two_servers_that_allow_each_other_dies(echod, network, ports, reason):
    ends = [("127.0.0.2", ports[0]), ("127.0.0.3", ports[1])]
    pages = [MetricsPort(echod.start(protocol="udp", address=host, port=port, metrics_port=0,
                                     allow="127.0.0.0/8", wrapper=network.wrapper), network)
             for host, port in ends]
    # Many at once, so that the loop is a fast one on a busy machine too.
    network.forge(*ends, count=200)
    wait_until(lambda: sum(page.total("datagrams_dropped_total", reason=reason)
                           for page in pages) == 200, "every datagram of the loop to be dropped")


def test_a_range_does_not_loop_through_a_local_ipv6_route(echod, network):
    network.run("ip", "route", "add", "local", "fd09::/64", "dev", "lo")
    daemon = echod.start(protocol="udp", address="*", port="40000-40001", wrapper=network.wrapper)
    daemon.process.send_from_udp_port(40000, 40001, "fd09::1")
    assert daemon.log.wait_for(DROPPED)["reason"] == "own_source_port"


@pytest.mark.parametrize("source, settings, is_limited", [
    (("127.0.0.1", 32768), {}, False),
    (("127.0.0.1", 32768), {"allow": "127.0.0.1"}, False),
    (("127.0.0.1", 32767), {}, True),
    (("203.0.113.1", 32768), {"allow": "*"}, True),
    (("127.0.0.1", 32768), {"udp_rate": DEFAULT_RATE}, True),
    (("127.0.0.1", 32768), {"service": "daytime", "allow": "127.0.0.1"}, True)], ids=str)
def test_default_rate_spares_only_a_local_client_on_an_ephemeral_port(
        echod, network, source, settings, is_limited):
    daemon = echod.start(protocol="udp", port=8007, metrics_port=0, wrapper=network.wrapper,
                         **settings)
    network.add_address("203.0.113.1")
    client, metrics, stopwatch = network.udp(*source), MetricsPort(daemon, network), Stopwatch()

    def has_passed_the_rate():
        for _ in range(DEFAULT_RATE):
            client.send(8007)
        return (metrics.total("datagrams_dropped_total", reason="udp_rate")
                or metrics.total("datagrams_total") > DEFAULT_RATE * (stopwatch.seconds + 1))

    wait_until(has_passed_the_rate, "more datagrams than the limit lets through")
    assert bool(metrics.total("datagrams_dropped_total", reason="udp_rate")) == is_limited
