"""Notifications, the watchdog and socket activation, against a stand-in for systemd."""

import socket
import time

import pytest

from harness.clients import Client, echoes_on, open_socket
from harness.launcher import EXIT_FAILURE, EXIT_SETTINGS

WATCHDOG = {"WATCHDOG_USEC": "200000"}


def test_ready_names_the_listener(manager):
    daemon = manager.start()
    assert manager.messages == [
        {"READY": "1", "STATUS": f"Listening on 127.0.0.1:{daemon.port}, 0 connections open"}]


def test_daemon_that_cannot_listen_is_never_ready(manager, echod):
    assert "Address already in use" in manager.refusal(EXIT_FAILURE, port=echod.start().port)
    manager.start()
    assert len(manager.find("READY")) == 1


def test_every_reload_ends_ready_and_the_status_tells_of_a_failure(manager):
    daemon = manager.start()
    daemon.refused_reload(backlog=0)
    assert manager.wait_for("READY", 2)["STATUS"].endswith("the last reload failed")
    daemon.reload(backlog=1)
    assert "failed" not in manager.wait_for("READY", 3)["STATUS"]
    assert [next(iter(message)) for message in manager.messages] == [
        "READY", "RELOADING", "READY", "RELOADING", "READY"]


def test_stop_asks_for_the_time_of_delay_and_drain_and_stores_nothing(manager):
    daemon = manager.start(shutdown_delay=200, shutdown_timeout=300)
    daemon.begin_drain()
    assert int(manager.wait_for("EXTEND_TIMEOUT_USEC")["EXTEND_TIMEOUT_USEC"]) > 500_000_000
    assert manager.find("STOPPING")
    assert daemon.stop() == 0
    assert not manager.store


@pytest.mark.parametrize("threads", ["echod-boss", "echod-work"])
def test_watchdog_is_fed_only_while_every_loop_turns(manager, threads):
    daemon = manager.start(env=WATCHDOG, worker_threads=1)
    manager.wait_for("WATCHDOG", 2)
    with daemon.process.stalled(threads):
        before = len(manager.find("WATCHDOG"))
        # Twenty beats. A pulse from before the stall may earn a feed, and one may be on its way.
        time.sleep(1)
        after = len(manager.find("WATCHDOG"))
    assert after - before <= 3
    manager.wait_for("WATCHDOG", after + 2)


def test_client_that_caused_the_start_is_echoed(manager):
    port = manager.activate()
    with open_socket("127.0.0.1", port) as connection:
        daemon = manager.start(port=port, address="*")
        assert Client(connection).echoes()
    assert [event["activated"] for event in daemon.log.find("listening")] == ["true"]


def test_port_in_the_file_is_served_beside_the_activated_one(manager):
    port = manager.activate()
    daemon = manager.start()
    assert len(daemon.listeners) == 2 and port in [each.port for each in daemon.listeners]
    assert all(echoes_on(each.port) for each in daemon.listeners)
    assert "echod.socket" in daemon.log.at_least("warning")[0].message


def test_activated_socket_takes_the_settings_of_its_listener(manager, tls):
    port = manager.activate()
    daemon = manager.start(listeners=[{"name": "own"}, {"name": "passed", "port": port} | tls])
    assert (daemon.listener("passed").port, daemon.listener("passed").is_tls) == (port, True)
    assert daemon.connect("passed").echoes() and daemon.connect("own").echoes()


def test_activated_socket_keeps_its_reuse_port(manager):
    port = manager.activate(reuse_port=True)
    manager.start(port=port).reload()
    with socket.create_server(("127.0.0.1", port), reuse_port=True) as beside:
        assert beside.getsockname()[1] == port


def test_activated_socket_wider_than_address_is_refused(manager):
    said = manager.refusal(EXIT_SETTINGS, port=manager.activate("0.0.0.0"))
    assert "echod.socket" in said and 'address = "127.0.0.1"' in said


def test_activated_socket_that_no_listener_has_is_refused(manager):
    manager.activate()
    said = manager.refusal(EXIT_SETTINGS, listeners=[{"name": "a"}])
    assert "echod.socket" in said and "listeners" in said


def test_reload_holds_an_activated_socket_to_the_same_rules(manager):
    port = manager.activate("0.0.0.0")
    daemon = manager.start(port=port, address="*")
    daemon.reload()
    assert "echod.socket" in daemon.refused_reload(address="127.0.0.1")
    assert echoes_on(port)


def test_activated_socket_is_not_stored_but_its_connections_are(manager):
    daemon = manager.start(port=manager.activate())
    client = daemon.connect()
    assert client.echoes()
    manager.hand_over(daemon)
    assert list(manager.store) == ["connections"]
    successor = manager.start(**daemon.settings)
    assert client.echoes() and successor.connect().echoes()
