"""A slow reload or a stuck loop holds up neither health checks, the watchdog nor a stop."""

import contextlib
import fcntl
import signal
import socket

import pytest

from harness.clients import is_refused
from harness.metrics_port import MetricsPort
from harness.waiting import PATIENCE, wait_until


@contextlib.contextmanager
def reload_that_waits(daemon, path):
    """Opening a file waits for its lease, as it might for a slow disk."""
    with open(path) as file:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        daemon.send_signal(signal.SIGHUP)
        wait_until(lambda: fcntl.fcntl(file, fcntl.F_GETLEASE) != fcntl.F_WRLCK, "the open")
        yield


def test_health_and_the_watchdog_go_on_while_a_certificate_loads(manager, tls, authority, tmp_path):
    authorities = tmp_path / "ca.pem"
    authorities.write_bytes(authority.root.read_bytes())
    daemon = manager.start({"WATCHDOG_USEC": "200000"}, metrics_port=0, **tls,
                           ssl_client_ca=authorities, ssl_client_auth="optional")
    with reload_that_waits(daemon, authorities):
        assert MetricsPort(daemon).ask("/healthz") == (200, "ok\n")
        manager.wait_for("WATCHDOG", len(manager.find("WATCHDOG")) + 3)
        assert daemon.connect().echoes() and not daemon.log.find("reloaded")
    daemon.log.wait_for("reloaded")


def test_signals_during_a_reload_lead_to_one_more(echod):
    daemon = echod.start(metrics_port=0)
    with reload_that_waits(daemon, daemon.config_path):
        for _ in range(5):
            daemon.send_signal(signal.SIGHUP)
            assert MetricsPort(daemon).ask("/healthz")[0] == 200
    daemon.log.wait_for_many(2, "reloaded")
    daemon.process.wait_until_idle()
    assert len(daemon.log.find("reloaded")) == 2


def test_a_stop_does_not_wait_for_a_reload(echod, socket_directory):
    daemon = echod.start(control_socket=socket_directory / "control")
    with reload_that_waits(daemon, daemon.config_path):
        assert daemon.stop() == 0
    assert daemon.log.events[-1].message == "stopped"
    assert not (socket_directory / "control").exists()


def test_a_reload_that_ends_during_a_drain_changes_nothing(echod):
    daemon = echod.start(shutdown_delay=600)
    with reload_that_waits(daemon, daemon.config_path):
        daemon.begin_drain()
    daemon.log.wait_for("reload ignored")
    assert not daemon.log.find("reloaded")


def test_reloads_that_pile_up_are_refused_and_leave_the_status_free(echod, socket_directory):
    daemon = echod.start(control_socket=socket_directory / "control")

    def call(request):
        caller = stack.enter_context(socket.socket(socket.AF_UNIX))
        caller.settimeout(PATIENCE)
        caller.connect(str(socket_directory / "control"))
        caller.sendall(request)
        return stack.enter_context(caller.makefile())

    with contextlib.ExitStack() as stack:
        with reload_that_waits(daemon, daemon.config_path):
            waiting = [call(b"reload\n") for _ in range(24)]
            assert call(b"status\n").read().startswith("ok\n")
            assert "try again later" in call(b"reload\n").read()
            daemon.log.take_other_lines(1)
        assert all(each.read() == "ok\nreloaded\n" for each in waiting)


@pytest.mark.parametrize("thread", ["echod-work-0", "echod-boss-0"])
def test_a_reload_health_and_a_stop_are_answered_while_a_loop_is_stuck(echod, thread):
    daemon = echod.start(protocol="tcp+udp", udp_sockets=2, metrics_port=0, shutdown_timeout=0.1)
    with daemon.process.stalled(thread, until_exit=True):
        daemon.reload(idle_timeout=99)
        assert daemon.log.find("a thread has yet to take the new settings")
        wait_until(lambda: MetricsPort(daemon).ask("/healthz")[0] == 503, "the stall to show")
        daemon.begin_drain()
        daemon.log.wait_for("stopped without a thread that does not answer")


def test_a_worker_that_was_stuck_catches_up_with_every_reload(echod, udp):
    daemon = echod.start(worker_threads=1, listeners=[{"name": "a", "protocol": "tcp+udp"}])
    old_port = daemon.port
    with daemon.process.stalled("echod-work-0"):
        for name in "bc":
            daemon.reload(listeners=[{"name": name, "protocol": "tcp+udp"}])
        assert is_refused(old_port)
    assert udp().echoes(daemon.port) and daemon.connect().echoes()
    with socket.socket(type=socket.SOCK_DGRAM) as freed:
        freed.bind(("127.0.0.1", old_port))
