"""shutdown_delay gives a load balancer time to turn away before the drain begins."""

import signal

from harness.waiting import TICK, Stopwatch


def test_new_clients_are_served_until_a_second_signal(echod):
    daemon = echod.start(shutdown_delay=600, shutdown_quiet_period=0)
    client = daemon.connect()
    daemon.begin_drain()
    assert client.stays_silent(0.3)
    assert client.echoes() and daemon.connect().echoes()
    daemon.send_signal(signal.SIGTERM)
    assert daemon.wait() == 0


def test_drain_and_its_timeout_begin_after_the_delay(echod):
    daemon = echod.start(shutdown_delay=0.7, shutdown_timeout=0.3)
    client = daemon.connect()
    assert client.echoes()
    stopwatch = Stopwatch()
    daemon.begin_drain()
    assert client.receive_to_end() == b""
    assert stopwatch.seconds > 1 - 2 * TICK
    assert daemon.wait() == 0


def test_hup_is_ignored_while_stopping(echod):
    daemon = echod.start(shutdown_delay=600)
    daemon.begin_drain()
    daemon.send_signal(signal.SIGHUP)
    assert daemon.log.wait_for("reload ignored", cause="stopping").level == "warning"
    assert daemon.connect().echoes()
