"""Ranges and lists of ports, which are one listener."""

import json
import socket

import pytest

from harness.launcher import EXIT_FAILURE, skip_memory_bound_if_sanitized
from harness.machine import descriptor_limit, require_descriptors
from harness.metrics_port import MetricsPort
from harness.settings import values
from harness.waiting import Stopwatch

MEBIBYTE = 1 << 20


@pytest.mark.parametrize("written, meant", [
    ('"20000-20999"', "20000-20999"),
    ("[7, 8007]", "7, 8007"),
    ("(8007, 7)", "7, 8007"),
    ('[7, "9000-9010"]', "7, 9000-9010"),
    ('["7", "9000-9010",]', "7, 9000-9010"),
    ('"7, 9000-9010"', "7, 9000-9010"),
    ('" 9000 - 9010 ,7"', "7, 9000-9010"),
    ('"9000\N{EN DASH}9010"', "9000-9010"),
    ('"9000\N{NO-BREAK SPACE}\N{EN DASH}\N{NO-BREAK SPACE}9010"', "9000-9010"),
    ('"9000-9010, 9005-9020, 9021, 9007"', "9000-9021"),
    ('"1-65535"', "1-65535"),
    ('"7-7"', 7),
    ("[7, 7]", 7),
    ("[0]", 0),
])
def test_ports_are_read_as_meant_and_print_back(echod, written, meant):
    printed = echod.effective(f"port = {written};")
    assert values(printed, "port") == [meant]
    assert echod.effective(printed) == printed


@pytest.mark.parametrize("flags", [["-p", "7,9000-9010"], ["-o", 'port=[7, "9000-9010"]']])
def test_flags_take_ranges_and_lists(echod, flags):
    assert values(echod.effective("", *flags), "port") == ["7, 9000-9010"]


@pytest.mark.parametrize("written, named, remedy", [
    ('"9010-9000"', "9010-9000", '"9000-9010"'),
    ('"65000-65536"', "65000-65536", "1 to 65535"),
    ('"1-99999999999999999999999"', "1-99999999999999999999999", "1 to 65535"),
    ("[7, 70000]", "70000", "1 to 65535"),
    ('["7, 8", 9]', "7, 8", "its own quotes"),
    ("[0, 7]", "0", "must stand alone"),
    ('"0-10"', "0-10", "must stand alone"),
    ('"9000-"', "9000-", "both its ends"),
    ('"9000-9010-9020"', "9000-9010-9020", "both its ends"),
    ('"9000:9010"', "9000:9010", '"9000-9010"'),
    ('"7 8007"', "7 8007", '"7, 8007"'),
    ("[]", "port", "give a port"),
    ("9000-9010", "port", "double quotes"),
])
def test_bad_ports_get_one_line_with_the_value_and_the_remedy(echod, written, named, remedy):
    (line,) = echod.refusal("--check", "-c", echod.write(f"port = {written};")).splitlines()
    assert named in line and remedy in line


@pytest.mark.parametrize("settings, message", [
    ({"listeners": [{"port": "9000-9010"}, {"port": [7, 9005]}]}, "two listeners have port 9005"),
    ({"port": "9000-9010", "metrics_port": 9010}, "metrics_port"),
])
def test_a_port_inside_another_listeners_range_is_refused(echod, settings, message):
    assert message in echod.refusal("--check", "-c", echod.config(**settings))


def test_more_sockets_than_descriptors_get_one_line_before_any_is_bound(echod, network):
    config = echod.config(port="20000-20999", protocol="tcp+udp")
    (line,) = echod.refusal("-c", config, status=EXIT_FAILURE,
                            wrapper=network.wrapper + descriptor_limit(1024, 1024)).splitlines()
    assert all(part in line for part in ("20000-20999", "2000 sockets", "1024", "ulimit -n"))


@pytest.mark.parametrize("kind, suffix", [(socket.SOCK_STREAM, ":"), (socket.SOCK_DGRAM, " (UDP)")])
def test_a_port_in_use_is_named_and_fails_the_whole(echod, network, kind, suffix):
    network.bind(9005, kind)
    config = echod.config(port="9000-9010", protocol="tcp+udp")
    assert f"127.0.0.1:9005{suffix}" in echod.refusal("-c", config, status=EXIT_FAILURE,
                                                      wrapper=network.wrapper)


def test_a_list_is_one_listener_with_a_line_for_each_range(echod, network, socket_directory):
    daemon = echod.start("--udp", port="7, 9000-9010", metrics_port=0, wrapper=network.wrapper,
                         control_socket=socket_directory / "control")
    name = "tcp+udp-7,9000-9010"
    rows = [{"name": name, "protocol": protocol, **where} for protocol in ("tcp", "udp") for where
            in ({"address": "127.0.0.1:7"}, {"address": "127.0.0.1:9000", "ports": "9000-9010"})]
    for row in rows[2:]:
        row["clients"] = "local"
    assert daemon.log.find("listening") == rows
    status = json.loads(echod.run("-c", daemon.config_path, "--status", "--json").stdout)
    assert status["listeners"] == [row | {"ssl": False, "activated": False} for row in rows]

    assert network.all_echo(7, 7) and network.all_echo(9000, 9010)
    metrics = MetricsPort(daemon, network)
    metrics.wait_for(12, "connections_accepted_total", listener=name)
    metrics.wait_for(12, "datagrams_total", listener=name)


def test_the_greeting_tells_which_port_was_reached(echod, network):
    echod.start(port="9000-9010", greeting="{listener} {server}", wrapper=network.wrapper)
    assert network.connect(9004).receive_line() == "tcp-9000-9010 127.0.0.1:9004\n"


def test_a_reload_keeps_the_sockets_that_stay(echod, network):
    daemon = echod.start(port="9000-9010", protocol="tcp+udp", wrapper=network.wrapper)
    client, before = network.connect(9000), daemon.process.socket_inodes()
    daemon.reload(port="9005-9020")
    assert len(before - daemon.process.socket_inodes()) == 2 * 5
    assert client.echoes() and network.all_echo(9005, 9020)
    with pytest.raises(ConnectionRefusedError):
        network.connect(9004)


def test_a_reload_that_meets_a_port_in_use_changes_nothing(echod, network):
    daemon = echod.start(port="9000-9010", protocol="tcp+udp", wrapper=network.wrapper)
    network.bind(9015)
    before = daemon.process.socket_inodes()
    assert "127.0.0.1:9015" in daemon.refused_reload(port="9005-9020")
    assert daemon.process.socket_inodes() == before and network.all_echo(9000, 9010)


def test_a_reload_that_moves_a_range_past_the_descriptor_limit_says_why(echod, network):
    daemon = echod.start(port="20000-20899",
                         wrapper=network.wrapper + descriptor_limit(1024, 1024))
    reason = daemon.refused_reload(port="21000-21899")
    assert '"21000-21899"' in reason and "stop echod first" in reason
    assert network.connect(20_899).echoes()


def test_a_restart_keeps_the_connections_and_the_backlog_of_a_range(manager, network):
    manager.wrapper = network.wrapper
    daemon = manager.start(port="9000-9010", protocol="tcp+udp")
    kept = network.connect(9003)
    assert kept.echoes()
    manager.hand_over(daemon)
    waiting = network.connect(9007)
    daemon = manager.start(port="9000-9020", protocol="tcp+udp")
    assert kept.echoes() and waiting.echoes() and network.all_echo(9000, 9020)


def test_an_activated_socket_serves_its_port_of_a_range(manager, network):
    manager.wrapper = network.wrapper
    passed = network.bind(9005)
    passed.listen()
    manager.pass_socket(passed)
    early = network.connect(9005)
    daemon = manager.start(address="*", port="9000-9010", protocol="tcp+udp")
    assert early.echoes() and network.all_echo(9000, 9010)
    assert {each.name for each in daemon.listeners} == {"tcp+udp-9000-9010"}
    assert [each["address"] for each in daemon.log.find("listening", activated="true")] == [
        "0.0.0.0:9005"]


@pytest.mark.slow
def test_7000_ports_start_reload_and_restart_in_time_that_grows_with_their_number(manager, network):
    require_descriptors(15_000)
    manager.wrapper = network.wrapper
    seconds = {}
    for count in 700, 7000:
        last = 20_000 + count - 1
        watch = Stopwatch()
        daemon = manager.start(port=f"20000-{last}", protocol="tcp+udp", log_level="info")
        started = watch.seconds
        daemon.reload(backlog=100)
        reloaded = watch.seconds
        daemon = manager.restart(daemon)
        seconds[count] = watch.seconds
        assert network.all_echo(20_000, last)
        peak = daemon.process.peak_memory()
        print(f"{count} ports: start {started:.3f} s, reload {reloaded - started:.3f} s, "
              f"restart {seconds[count] - reloaded:.3f} s, {peak / MEBIBYTE:.1f} MiB")
        assert daemon.stop() == 0
    # Work that grew with the square of the count would take 100 times as long.
    assert seconds[7000] < 40 * seconds[700]
    skip_memory_bound_if_sanitized()
    assert peak < 40 * MEBIBYTE
