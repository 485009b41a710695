"""discard, chargen and daytime."""

import datetime
import re

import pytest

from harness import proxy_headers
from harness.chargen import is_pattern, pattern
from harness.launcher import skip_memory_bound_if_sanitized
from harness.machine import require_descriptors
from harness.metrics_port import MetricsPort
from harness.waiting import wait_until

TEN_MB = 10_000_000
NAMED = {"allow": ["127.0.0.1"]}


def assert_is_now(line):
    assert re.fullmatch(rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ\r\n", line)
    told = datetime.datetime.strptime(line.decode().strip(), "%Y-%m-%dT%H:%M:%S%z")
    assert abs(told - datetime.datetime.now(datetime.timezone.utc)).total_seconds() < 300


def test_the_check_of_the_pattern_has_the_first_lines_of_rfc_864():
    first, second = pattern(2 * 74).splitlines()
    assert first.startswith(b" !\"#$%&'()*+,-./0123") and first.endswith(b"_`abcdefg")
    assert second.startswith(b"!\"#$%&'()*+,-./01234") and second.endswith(b"`abcdefgh")


@pytest.mark.parametrize("faults", [{}, {"fragment_size": 997}, {"delay_ms": 1, "jitter_ms": 2}],
                         ids=["whole", "fragments", "late"])
def test_chargen_sends_the_pattern_of_rfc_864(echod, transport, faults):
    client = echod.start(service="chargen", **faults, **transport).connect()
    client.queue(b"ignored" * 100_000)
    assert is_pattern(client.receive(TEN_MB))


def test_chargen_stops_at_close_after(echod, transport):
    client = echod.start(service="chargen", close_after=100_001, **transport).connect()
    assert client.receive_to_end() == pattern(100_001)


def test_chargen_follows_the_proxy_header_and_the_greeting(echod, transport):
    daemon = echod.start(service="chargen", greeting="{client}", **proxy_headers.BEHIND_PROXY,
                         **transport)
    client = daemon.connect_tcp()
    client.send(proxy_headers.v2())
    client = daemon.begin_session(client)
    assert client.receive_line() == "192.0.2.7:4242\n"
    assert is_pattern(client.receive(100_000))


def test_chargen_holds_no_memory_for_clients_that_do_not_read(echod):
    require_descriptors(1000)
    daemon = echod.start(service="chargen", metrics_port=0, socket_buffer=16384, log_level="info")
    assert is_pattern(daemon.connect().receive(TEN_MB))
    before = daemon.process.own_memory()
    clients = [daemon.connect(receive_buffer=4096) for _ in range(500)]
    assert all(each.receive(1) == b" " for each in clients)
    daemon.process.wait_until_idle()
    assert MetricsPort(daemon).total("buffered_bytes") == 0
    skip_memory_bound_if_sanitized()
    assert daemon.process.own_memory() - before < 500 * 2048


def test_chargen_shares_its_worker(echod):
    daemon = echod.start(worker_threads=1, listeners=[{"name": "chargen", "service": "chargen"},
                                                      {"name": "echo"}])
    readers = [daemon.connect("chargen") for _ in range(8)]
    talker = daemon.connect("echo")
    received = [b""] * len(readers)
    for _ in range(20):
        received = [data + reader.receive(200_000) for data, reader in zip(received, readers)]
        assert talker.echoes()
    assert all(map(is_pattern, received))


def test_a_stop_does_not_wait_for_chargen_to_end(echod):
    daemon = echod.start(service="chargen", shutdown_timeout=0.2)
    client = daemon.connect()
    assert is_pattern(client.receive(1000))
    daemon.begin_drain()
    assert daemon.wait() == 0


def test_daytime_sends_one_line_in_utc_and_closes(echod, transport):
    daemon = echod.start(service="daytime", env={"TZ": "UTC-9"}, **transport)
    client = daemon.connect()
    assert_is_now(client.receive_to_end())
    client.close()
    assert daemon.wait_for_close(client)["reason"] == "completed"


def test_daytime_reaches_a_client_that_talks(echod, transport):
    client = echod.start(service="daytime", delay_ms=20, fragment_size=3, **transport).connect()
    client.send(b"What time is it?\r\n")
    assert_is_now(client.receive_to_end())


def test_a_reload_changes_the_service_for_new_connections_only(echod):
    daemon = echod.start()
    old = daemon.connect()
    assert old.echoes()
    daemon.reload(service="daytime")
    assert_is_now(daemon.connect().receive_to_end())
    assert old.echoes()


@pytest.mark.parametrize("successor", ["chargen", "echo"])
def test_chargen_goes_on_across_restarts(manager, successor):
    daemon = manager.start(service="chargen")
    client = daemon.connect()
    received = client.receive(TEN_MB + 1)
    for _ in range(2):
        daemon = manager.restart(daemon, service=successor)
        assert daemon.log.wait_for("took over")["connections"] == "1"
        client.queue(b"ignored")
        received += client.receive(TEN_MB + 1)
    assert is_pattern(received)
    client.close()


@pytest.mark.parametrize("successor", ["discard", "echo"])
def test_discard_goes_on_across_a_restart(manager, successor):
    daemon = manager.start(service="discard", metrics_port=0)
    client = daemon.connect()
    client.send(b"before")
    MetricsPort(daemon).wait_for(6, "received_bytes_total")
    daemon = manager.restart(daemon, service=successor)
    client.send(b"after")
    client.half_close()
    assert client.receive_to_end() == b""
    assert daemon.wait_for_close(client)["received"] == "11"


def test_echo_goes_on_across_a_restart_that_changes_the_service(manager):
    daemon = manager.start()
    client = daemon.connect()
    assert client.echoes()
    manager.restart(daemon, service="discard")
    assert client.echoes()


@pytest.mark.parametrize("size", [0, 1, 2000])
def test_chargen_and_daytime_answer_a_datagram_of_any_size(echod, udp, size):
    daemon = echod.start(protocol="udp", **NAMED, listeners=[
        {"name": name, "service": name} for name in ("chargen", "daytime")])
    client = udp()
    for _ in range(2):
        client.send(daemon.listener("chargen").port, bytes(size))
        assert client.receive()[0] == pattern(512)
    client.send(daemon.listener("daytime").port, bytes(size))
    assert_is_now(client.receive()[0])


def test_discard_counts_datagrams_at_any_rate_and_answers_none(echod, udp):
    daemon, client = echod.start(protocol="udp", service="discard", metrics_port=0, udp_rate=1,
                                 udp_greeting="hello"), udp()
    for _ in range(3):
        client.send(daemon.port, b"12345")
    metrics = MetricsPort(daemon)
    metrics.wait_for(3, "datagrams_total")
    assert (metrics.total("received_bytes_total"), client.take_waiting()) == (15, [])


AMPLIFIERS = [{"service": "chargen"}, {"service": "daytime"}, {"udp_duplicate_percent": 0.5}]


@pytest.mark.parametrize("allow", [None, ["*"], ["0.0.0.0/0", "::/0"]])
@pytest.mark.parametrize("settings", AMPLIFIERS, ids=str)
def test_sending_more_than_came_over_udp_needs_named_clients(echod, settings, allow):
    config = echod.config(protocol="tcp+udp", allow=allow, **settings)
    (line,) = echod.refusal("--check", "-c", config).splitlines()
    assert "sends more than it receives" in line and "allow" in line


@pytest.mark.parametrize("settings", AMPLIFIERS, ids=str)
def test_an_amplifier_answers_only_named_clients_on_high_ports(echod, network, settings):
    daemon = echod.start(protocol="udp", port=5000, allow=["*", "127.0.0.0/24"], **settings,
                         wrapper=network.wrapper)
    for where, reason in [(("127.0.1.1", 0), "allow"), (("127.0.0.1", 7), "low_source_port"),
                          (("127.0.0.2", 5000), "own_source_port")]:
        client = network.udp(*where)
        client.send(5000)
        assert daemon.log.wait_for("datagram dropped", client=client.name)["reason"] == reason
        assert client.take_waiting() == []
    client = network.udp()
    client.send(5000)
    assert wait_until(client.take_waiting, "an answer")
