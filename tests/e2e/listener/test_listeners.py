"""Addresses, ports and lists of listeners."""

import socket

import pytest

from harness import machine
from harness.launcher import EXIT_FAILURE, SOURCE_ROOT
from harness.partners import converse

DISABLE_IPV6 = "echo 1 > /proc/sys/net/ipv6/conf/all/disable_ipv6"


def netcat_echoes(daemon, host, port):
    return converse([*machine.network_of(daemon), machine.require_program("nc"), "-N", host, port])


@pytest.mark.parametrize("address", ["*", "localhost"])
def test_both_loopback_addresses_echo_on_one_port(echod, transport, address):
    machine.require_ipv6()
    daemon = echod.start(address=address, **transport)
    assert {listener.port for listener in daemon.listeners} == {daemon.port}
    for host in ("127.0.0.1", "::1"):
        client = daemon.connect(host=host)
        assert client.echoes()
        daemon.log.wait_for("opened", client=client.name)


@pytest.mark.parametrize("address, served, refused", [
    ("127.0.0.1", "127.0.0.1", "127.0.0.2"),
    ("localhost", "127.0.0.1", "127.0.0.2"),
    ("127.0.0.2", "127.0.0.2", "127.0.0.1"),
    ("::1", "::1", "127.0.0.1"),
    ("0.0.0.0", "127.0.0.1", "::1"),
])
def test_listener_serves_only_its_address(echod, address, served, refused):
    machine.require_ipv6()
    # Apart, since another test could hold the same port on the other address.
    daemon = echod.start(address=address, wrapper=machine.own_network())
    assert netcat_echoes(daemon, served, daemon.port)
    assert not netcat_echoes(daemon, refused, daemon.port)


@pytest.mark.parametrize("address", ["*", "localhost"])
def test_starts_on_a_kernel_without_ipv6(echod, address):
    daemon = echod.start(address=address, wrapper=machine.kernel_without("ipv6"))
    assert "[" not in daemon.log.wait_for("listening")["address"]
    assert daemon.connect(host="127.0.0.1").echoes()


@pytest.mark.parametrize("address", ["*", "localhost"])
def test_starts_where_ipv6_is_switched_off(echod, address):
    daemon = echod.start(address=address, wrapper=machine.own_network(DISABLE_IPV6))
    assert netcat_echoes(daemon, "127.0.0.1", daemon.port)


def test_wildcard_serves_ipv4_where_ipv6_sockets_default_to_ipv6_only(echod):
    network = machine.own_network("echo 1 > /proc/sys/net/ipv6/bindv6only")
    daemon = echod.start(address="*", wrapper=network)
    assert netcat_echoes(daemon, "127.0.0.1", daemon.port)


@pytest.mark.parametrize("config", ["/dev/null", SOURCE_ROOT / "conf/echod.conf"],
                         ids=["built-in", "shipped"])
def test_default_settings_serve_nc_localhost_8007(echod, config):
    machine.require_ipv6()
    daemon = echod.spawn("-c", config, wrapper=machine.own_network()).wait_until_ready()
    assert daemon.log.find("listening") == [
        {"name": "tcp-8007", "protocol": "tcp", "address": "[::]:8007"}]
    assert netcat_echoes(daemon, "localhost", 8007)


def test_port_0_shows_the_chosen_port_in_the_default_name(echod):
    daemon = echod.start(port=0)
    assert daemon.port != 0
    assert daemon.listener().name == f"tcp-{daemon.port}"


def test_default_names_add_the_address_where_ports_are_equal(echod):
    daemon = echod.start(port=8007, listeners=[{"address": "127.0.0.1"}, {"address": "127.0.0.2"}],
                         wrapper=machine.own_network())
    first, second = daemon.listeners
    assert first.name != second.name
    assert "127.0.0.2" in second.name


def test_only_the_entries_of_a_list_listen_and_each_has_its_transport(echod, tls):
    daemon = echod.start(listeners=[{"name": "plain"}, {"name": "secure", **tls}])
    assert [(each.name, each.is_tls) for each in daemon.listeners] == [
        ("plain", False), ("secure", True)]
    for name in ("plain", "secure"):
        client = daemon.connect(name)
        assert client.echoes()
        daemon.log.wait_for("opened", client=client.name, listener=name)


def test_top_level_keys_are_the_defaults_of_each_entry(echod, tls):
    daemon = echod.start(address="127.0.0.2", **tls, listeners=[
        {"name": "heir"}, {"name": "own", "ssl": False, "address": "127.0.0.3"}])
    assert [(each.host, each.is_tls) for each in daemon.listeners] == [
        ("127.0.0.2", True), ("127.0.0.3", False)]
    assert daemon.connect("heir").echoes() and daemon.connect("own").echoes()


@pytest.mark.parametrize("setting, expected", [(None, 4096), (7, 7)])
def test_backlog_reaches_the_socket(echod, setting, expected):
    machine.require_backlog(expected)
    assert echod.start(backlog=setting).process.accept_queue() == (0, expected)


def test_port_in_use_is_one_clear_error_and_nothing_starts(echod):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        config = echod.config(listeners=[{"port": 0}, {"port": port}])
        message = echod.refusal("-c", config, status=EXIT_FAILURE)
    assert len(message.splitlines()) == 1
    assert f"127.0.0.1:{port}" in message and "in use" in message


def test_second_daemon_cannot_share_the_port(echod):
    first = echod.start()
    assert "in use" in echod.refusal("-c", echod.config(port=first.port), status=EXIT_FAILURE)
    assert first.connect().echoes()


def test_address_of_another_machine_is_one_clear_error(echod):
    message = echod.refusal("-c", echod.config(address="192.0.2.1"), status=EXIT_FAILURE,
                            wrapper=machine.own_network())
    assert len(message.splitlines()) == 1
    assert "192.0.2.1" in message


def test_port_can_be_bound_again_straight_after_a_stop(echod):
    # An address of its own, so that no other test can take the port in between.
    first = echod.start(address="127.0.0.77", shutdown_quiet_period=0)
    client = first.connect()
    assert client.echoes()
    # The side that closes first keeps the port in TIME_WAIT.
    first.begin_drain()
    assert client.receive_to_end() == b""
    client.close()
    assert first.wait() == 0
    assert echod.start(address="127.0.0.77", port=first.port).connect().echoes()
