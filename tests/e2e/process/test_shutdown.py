"""Signals and the drain."""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import termios
import time

import pytest

from harness.clients import is_refused
from harness.launcher import EXIT_FAILURE, binary
from harness.waiting import PATIENCE, TICK, Stopwatch, wait_until

# Longer than any test waits, so a test that passes did not sit it out.
NEVER = 600


@pytest.mark.parametrize("name", ["TERM", "INT"])
def test_signal_with_no_connections_exits_0_at_once(echod, name):
    daemon = echod.start(shutdown_quiet_period=NEVER, shutdown_timeout=NEVER)
    assert daemon.begin_drain(signal.Signals["SIG" + name])["signal"] == name
    assert daemon.wait() == 0
    assert daemon.log.events[-1].message == "stopped"


def terminate_while_starting(daemon, delay):
    # Before this, the program's own code has not begun to run.
    while not daemon.process.expects_signal(signal.SIGTERM):
        assert daemon.is_running()
    time.sleep(delay)
    daemon.send_signal(signal.SIGTERM)
    return daemon.wait()


def test_term_straight_after_start_exits_0_200_times(echod, transport):
    config = echod.config(worker_threads=4, **transport)
    for run in range(200):
        assert terminate_while_starting(echod.spawn("-c", config), run % 20 * 0.0002) == 0


def test_term_while_certificates_are_being_made_exits_0(echod):
    assert terminate_while_starting(echod.spawn("-c", echod.config(ssl=True)), 0.01) == 0


def test_drain_refuses_new_connections_and_serves_the_old(echod, transport):
    # An address of its own, so that no other test's daemon can take over the port.
    daemon = echod.start(address="127.0.0.78", shutdown_quiet_period=NEVER, shutdown_timeout=NEVER,
                         **transport)
    old = daemon.connect()
    assert old.echoes()
    daemon.begin_drain()
    wait_until(lambda: is_refused(daemon.port), "the port to close")
    assert old.echoes(os.urandom(1_000_000))
    old.close()
    assert daemon.wait() == 0


def test_quiet_connection_is_closed_cleanly_a_quiet_period_into_the_drain(echod, transport):
    daemon = echod.start(shutdown_quiet_period=0.4, shutdown_timeout=NEVER, **transport)
    client = daemon.connect()
    assert client.echoes() and client.stays_silent(0.5)
    stopwatch = Stopwatch()
    daemon.begin_drain()
    assert client.receive_to_end() == b""
    assert stopwatch.seconds > 0.4 - TICK
    # The client never closes its side, and that must not hold the daemon.
    assert daemon.wait() == 0
    assert daemon.wait_for_close(client)["reason"] == "shutdown"


def test_talking_client_outlasts_the_quiet_period(echod, transport):
    daemon = echod.start(shutdown_quiet_period=1.5, shutdown_timeout=NEVER, **transport)
    client = daemon.connect()
    assert client.echoes()
    daemon.begin_drain()
    for _ in range(20):
        assert client.stays_silent(0.1) and client.echoes()
    client.close()
    assert daemon.wait() == 0


def test_slow_reader_gets_the_megabytes_owed_then_fin(echod, transport):
    daemon = echod.start(shutdown_quiet_period=1, shutdown_timeout=NEVER, **transport)
    client = daemon.connect()
    sent = client.fill(os.urandom(100_003))
    daemon.begin_drain()
    # Silent for longer than the quiet period, but owed.
    time.sleep(1.2)
    is_intact = client.receive_to_end(pause=0.005) == sent
    assert is_intact
    client.close()
    assert daemon.wait() == 0


def test_bytes_in_the_kernels_send_queue_count_as_owed(echod, transport):
    daemon = echod.start(shutdown_quiet_period=0.1, shutdown_timeout=NEVER, **transport)
    client = daemon.connect(receive_buffer=4096)
    assert client.echoes()
    # Too much for the client's buffer, yet little enough for the daemon's kernel to take.
    sent = os.urandom(30_000)
    client.send(sent)
    daemon.begin_drain()
    time.sleep(1)
    assert daemon.is_running()
    # Had the daemon closed, this would draw a reset and destroy what is queued.
    client.send(b"more")
    is_intact = client.receive_to_end() == sent + b"more"
    assert is_intact


def test_client_that_never_reads_is_cut_off_at_shutdown_timeout(echod, transport):
    daemon = echod.start(shutdown_quiet_period=0.1, shutdown_timeout=0.7, **transport)
    client = daemon.connect()
    client.fill(os.urandom(100_003))
    stopwatch = Stopwatch()
    daemon.begin_drain()
    assert daemon.wait() == 0
    assert 0.7 - TICK < stopwatch.seconds < 10
    assert daemon.wait_for_close(client)["reason"] == "shutdown_timeout"


def test_cut_that_drops_bytes_is_a_reset_and_not_an_end(echod, transport):
    daemon = echod.start(shutdown_timeout=0.3, **transport)
    client = daemon.connect(receive_buffer=2048)
    assert client.echoes()
    daemon.process.shrink_send_buffer(client)
    # All in one read, since unread input would make the kernel reset it anyway.
    with daemon.process.stalled("echod-work"):
        client.send(os.urandom(8000))
    daemon.begin_drain()
    assert daemon.wait() == 0
    with pytest.raises(ConnectionError):
        client.receive_until_fin()


def test_half_closed_client_holds_the_drain_until_it_has_its_bytes(echod, transport):
    daemon = echod.start(shutdown_quiet_period=0.1, shutdown_timeout=NEVER, **transport)
    client = daemon.connect(receive_buffer=4096)
    sent = os.urandom(30_000)
    client.send(sent)
    client.half_close()
    daemon.begin_drain()
    time.sleep(1)
    assert daemon.is_running()
    is_intact = client.receive_to_end() == sent
    assert is_intact
    assert daemon.wait() == 0


def test_log_that_nobody_reads_cannot_keep_the_daemon_alive(echod):
    config = echod.config(log_level="trace", shutdown_timeout=0.1)
    with subprocess.Popen([binary(), "-c", config], stderr=subprocess.PIPE, text=True) as child:
        try:
            listening = next(line for line in child.stderr if " listening " in line)
            port = int(listening.rpartition(":")[2])
            with socket.create_connection(("127.0.0.1", port)) as client:
                # Its hex dump is far more than a pipe holds.
                client.sendall(bytes(60_000))
                wait_until(lambda: unread_bytes(child.stderr) > 50_000, "the pipe to fill")
                child.terminate()
                assert child.wait(PATIENCE) == 0
        finally:
            child.kill()


def unread_bytes(pipe):
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)


def test_client_that_never_stops_talking_is_cut_off_at_shutdown_timeout(echod, transport):
    daemon = echod.start(shutdown_quiet_period=0.5, shutdown_timeout=0.7, **transport)
    client = daemon.connect()
    assert client.echoes()
    daemon.begin_drain()
    wait_until(lambda: not client.is_served(), "the daemon to close", timeout=10)
    assert daemon.wait() == 0


def test_quiet_period_as_long_as_the_timeout_never_closes_early(echod, transport):
    daemon = echod.start(shutdown_quiet_period=0.7, shutdown_timeout=0.7, **transport)
    client = daemon.connect()
    assert client.echoes()
    stopwatch = Stopwatch()
    daemon.begin_drain()
    assert client.receive_until_fin() == b""
    assert stopwatch.seconds > 0.7 - TICK
    assert daemon.wait() == 0


def test_unfinished_handshake_does_not_hold_the_drain(echod, tls):
    daemon = echod.start(shutdown_quiet_period=0.1, shutdown_timeout=NEVER,
                         handshake_timeout=NEVER, **tls)
    client = daemon.connect_tcp()
    daemon.log.wait_for("opened", client=client.name)
    daemon.begin_drain()
    assert daemon.wait() == 0


def test_connections_still_in_an_inbox_are_served_in_the_drain(echod):
    daemon = echod.start(shutdown_quiet_period=NEVER, shutdown_timeout=NEVER)
    baseline = daemon.process.descriptors_at_rest()
    with daemon.process.stalled("echod-work"):
        clients = [daemon.connect() for _ in range(300)]
        daemon.process.wait_for_descriptors(baseline + 300)
        daemon.begin_drain()
    assert all(client.echoes() for client in clients)


def test_connections_still_in_the_backlog_are_served_in_the_drain(echod):
    daemon = echod.start(shutdown_quiet_period=NEVER, shutdown_timeout=NEVER)
    with daemon.process.stalled("echod-boss"):
        clients = [daemon.connect() for _ in range(300)]
        daemon.begin_drain()
    assert all(client.echoes() for client in clients)


def test_listener_that_fails_for_good_drains_the_daemon_which_exits_1(echod):
    daemon = echod.start(shutdown_quiet_period=NEVER, shutdown_timeout=NEVER)
    daemon.expected_status = EXIT_FAILURE
    client = daemon.connect()
    assert client.echoes()
    with daemon.process.borrow_listener() as listener:
        listener.shutdown(socket.SHUT_RDWR)
    assert daemon.log.wait_for("listener failed").level == "error"
    daemon.log.wait_for("stopping")
    assert client.echoes()
    client.close()
    assert daemon.wait() == EXIT_FAILURE


@pytest.mark.parametrize("second", [signal.SIGTERM, signal.SIGINT], ids=["TERM", "INT"])
def test_second_signal_stops_at_once(echod, transport, second):
    daemon = echod.start(shutdown_quiet_period=NEVER, shutdown_timeout=NEVER, **transport)
    client = daemon.connect()
    client.fill(os.urandom(100_003))
    daemon.begin_drain()
    assert daemon.is_running()
    daemon.send_signal(second)
    assert daemon.wait() == 0


def test_usr2_without_systemd_drains(echod):
    daemon = echod.start(shutdown_quiet_period=0.1)
    client = daemon.connect()
    sent = client.fill(os.urandom(100_003))
    assert daemon.begin_drain(signal.SIGUSR2)["signal"] == "USR2"
    is_whole = client.receive_to_end() == sent
    assert is_whole
    client.close()
    assert daemon.wait() == 0
    assert not daemon.log.find("handed over")
