"""Listening on an address that the machine gets only later."""

import pytest

from harness.launcher import EXIT_FAILURE, SOURCE_ROOT
from harness.machine import require_ipv6

LATE = "198.51.100.4"
WARNING = "listening on an address that this machine does not have yet"


def test_freebind_warns_and_serves_once_the_address_is_there(echod, network):
    daemon = echod.start(address=LATE, port=7, protocol="tcp+udp", freebind=True,
                         metrics_address=LATE, metrics_port=9807, wrapper=network.wrapper)
    assert [each.level for each in daemon.log.find(WARNING)] == ["warning"] * 2
    network.add_address(LATE)
    assert network.connect(7, LATE).echoes() and network.udp().echoes(7, host=LATE)
    probe = network.connect(9807, LATE)
    probe.send(b"GET /healthz HTTP/1.0\r\n\r\n")
    assert probe.receive_line().split()[1] == "200"


def test_freebind_covers_ipv6(echod, network):
    require_ipv6()
    daemon = echod.start(address="2001:db8::4", protocol="udp", freebind=True,
                         wrapper=network.wrapper)
    assert daemon.log.find(WARNING)
    network.add_address("2001:db8::4")
    assert network.udp("::1").echoes(daemon.port, host="2001:db8::4")


def test_freebind_is_silent_about_an_address_that_is_there(echod):
    assert echod.start(freebind=True).log.at_least("warning") == []


@pytest.mark.parametrize("settings", [{"address": LATE},
                                      {"metrics_address": LATE, "metrics_port": 9807}])
def test_without_freebind_the_start_fails_and_names_it(echod, network, settings):
    message = echod.refusal("-c", echod.config(**settings), status=EXIT_FAILURE,
                            wrapper=network.wrapper)
    assert LATE in message and "freebind = true" in message


def test_the_unit_waits_for_the_network():
    lines = (SOURCE_ROOT / "systemd/echod.service.in").read_text().splitlines()
    for key in "Wants=", "After=":
        assert any(each.startswith(key) and "network-online.target" in each for each in lines)
