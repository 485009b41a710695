"""What systemd shows of echod, and what it does when echod ends or sticks."""

import contextlib
import os
import re
import syslog

import pytest

from harness.process import WAIT_ALL
from harness.streams import Streams
from harness.waiting import Stopwatch, wait_until

pytestmark = pytest.mark.slow

SHORT_WATCHDOG = "[Service]\nWatchdogSec=3\n"


def wait_for_new_start(service):
    service.wait_for("NRestarts", "1")
    service.wait_for("ActiveState", "active")
    assert service.connect().echoes()


def test_the_status_line_follows_the_connections(service):
    service.start(address="127.0.0.1")
    assert '"Listening on 127.0.0.1:8007, 0 connections open"' in service.systemctl("status")
    service.served_client()
    service.wait_for("StatusText", "Listening on 127.0.0.1:8007, 1 connection open")
    assert "connections=1" in service.container.output("echod --status")


def test_the_journal_has_priorities_and_no_second_time_stamp(service):
    service.start(log_level="debug")
    client = service.served_client()
    service.configure(no_such_key=1)
    assert service.fails_to("reload")

    assert service.wait_for_line(client.name)[0] == syslog.LOG_DEBUG
    assert service.wait_for_line("no_such_key")[0] == syslog.LOG_ERR
    priority, message = service.wait_for_line("bosses=")
    assert priority == syslog.LOG_INFO
    assert message.startswith("info ready ")
    assert not [line for _, line in service.journal() if re.search(r"\d\d:\d\d:\d\d|^<\d>", line)]


def test_bad_settings_fail_the_unit_without_a_new_start(service):
    service.configure(port=70000)
    assert service.fails_to("start")
    service.wait_for("ActiveState", "failed")
    assert (service["ExecMainStatus"], service["NRestarts"]) == ("78", "0")
    service.wait_for_line("/etc/echod.conf:1", "port")


def test_kill_9_is_followed_by_a_new_start(service):
    service.start()
    service.container.run(f"kill -9 {service['MainPID']}")
    wait_for_new_start(service)


def test_only_a_stuck_worker_trips_the_watchdog(service):
    assert service["Type"] == "notify"
    service.start(worker_threads=2)
    assert service["WatchdogUSec"] == "10s"
    service.drop_in(SHORT_WATCHDOG)
    service.systemctl("restart")
    assert service.served_client().stays_silent(5)
    assert service["NRestarts"] == "0"

    process = service.process
    thread, name = min(process.threads("echod-w").items())
    # The thread dies while it is traced, so it cannot be let go and has to be reaped.
    with contextlib.suppress(ProcessLookupError), process.stalled(name):
        wait_until(lambda: os.waitpid(thread, WAIT_ALL | os.WNOHANG)[0], "the thread to be killed")
    service.wait_for_line("Watchdog timeout")
    wait_for_new_start(service)


@pytest.mark.parametrize("settings", [{"shutdown_timeout": 4},
                                      {"shutdown_delay": 3, "shutdown_timeout": 1}], ids=str)
def test_a_drain_longer_than_the_stop_timeout_is_a_success(service, settings):
    service.drop_in("[Service]\nTimeoutStopSec=1\n")
    service.start(shutdown_quiet_period=30, **settings)
    client = service.served_client()
    stopwatch = Stopwatch()
    with Streams([client], block_size=1024) as streams:
        service.systemctl("stop --no-block")
        wait_until(lambda: stopwatch.seconds > 2, "the stop timeout to pass")
        streams.wait_for_progress()
    service.wait_for("ActiveState", "inactive")
    assert service["Result"] == "success"
    service.wait_for_line("stopped")
    assert service.refuses()
