"""The log as JSON, and a log that nobody reads."""

import contextlib
import json
import os
import re
import resource
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from harness.clients import Client, echoes_on, open_socket
from harness.launcher import binary
from harness.machine import own_mounts, require_program
from harness.metrics_port import MetricsPort
from harness.waiting import PATIENCE, Stopwatch, wait_until


class Piped:
    """A daemon whose standard error the test reads only when it wants to."""

    def __init__(self, config, kind, env=None):
        ours, theirs = os.pipe() if kind == "pipe" else map(socket.socket.detach,
                                                            socket.socketpair())
        self.child = subprocess.Popen([binary(), "-c", config], stderr=theirs,
                                      env=os.environ | (env or {}))
        os.close(theirs)
        self.lines = open(ours, errors="strict")

    def read_until(self, text):
        return next(line for line in self.lines if text in line)

    def port_of(self, message):
        return int(re.search(r'address\W+127.0.0.1:(\d+)', self.read_until(message))[1])

    def close(self):
        self.child.kill()
        self.child.wait()
        self.lines.close()


@pytest.fixture
def piped(echod):
    with contextlib.ExitStack() as stack:
        def start(kind="pipe", env=None, **settings):
            config = echod.config(**settings)
            return stack.enter_context(contextlib.closing(Piped(config, kind, env))), config
        yield start


def flood_log(port):
    """At level trace, the dump of this is far more than the queue and a pipe hold."""
    assert echoes_on(port, bytes(500_000))


@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_daemon_echoes_accepts_reloads_and_stops_while_nobody_reads(piped, kind):
    daemon, config = piped(kind, log_level="trace", metrics_port=0, deny=["127.0.0.2"])
    port, http = daemon.port_of("listening"), MetricsPort.at(daemon.port_of("serving metrics"))
    flood_log(port)
    open_socket("127.0.0.1", port, source="127.0.0.2").close()
    assert all(echoes_on(port) for _ in range(500))
    daemon.child.send_signal(signal.SIGHUP)
    http.wait_for(1, "reloads_total", result="success")
    assert http.total("log_lines_dropped_total") > 1000
    stopwatch = Stopwatch()
    daemon.child.terminate()
    assert daemon.child.wait(PATIENCE) == 0
    # The last resort, an alarm, would take 20 s.
    print(f"the exit took {stopwatch.seconds:.2f} s")
    assert stopwatch.seconds < 8


def test_daemon_restarts_while_nobody_reads(piped, manager):
    daemon, _ = piped(env={"NOTIFY_SOCKET": manager.path}, log_level="trace")
    port = daemon.port_of("listening")
    with open_socket("127.0.0.1", port) as connection:
        flood_log(port)
        daemon.child.send_signal(signal.SIGUSR2)
        assert daemon.child.wait(PATIENCE) == 0
        manager.start()
        assert Client(connection).echoes()


def test_next_line_after_a_gap_says_how_many_were_dropped(piped):
    daemon, _ = piped(log_level="trace", metrics_port=0)
    port, http = daemon.port_of("listening"), MetricsPort.at(daemon.port_of("serving metrics"))
    flood_log(port)
    http.wait_for(0, "connections_open")
    assert http.total("log_lines_dropped_total") > 0
    lines = []
    reader = threading.Thread(target=lambda: lines.extend(daemon.lines))
    reader.start()

    def has_told_of_all():
        assert echoes_on(port)
        told = sum(map(int, re.findall(r" dropped=(\d+)$", "".join(lines), re.M)))
        return told == http.total("log_lines_dropped_total")

    try:
        wait_until(has_told_of_all, "the log to tell of every dropped line")
    finally:
        daemon.child.terminate()
        reader.join()


@pytest.mark.parametrize("cause", ["ulimit", "full disk"])
def test_lines_that_a_file_cannot_take_are_counted_and_echod_serves_on(echod, tmp_path, cause):
    limit = 65536
    (folder := tmp_path / "disk").mkdir()
    into_file = ["sh", "-c", f'exec "$@" 2>>{folder}/log', "sh"]
    daemon = echod.spawn("-c", echod.config(log_level="trace", metrics_port=0), wrapper=[
        *(own_mounts(f"mount -t tmpfs -o size={limit} none {folder}") if cause == "full disk"
          else []), *into_file])
    log = Path(f"/proc/{daemon.process.pid}/root{folder}/log")
    wait_until(lambda: log.exists() and " ready " in log.read_text(), "the start")
    if cause == "ulimit":
        # Only now, since ThreadSanitizer writes a larger file as it starts.
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (limit, limit))
    port, metrics_port = map(int, re.findall(r"address=127.0.0.1:(\d+)", log.read_text()))
    http = MetricsPort.at(metrics_port)
    assert echoes_on(port, bytes(50_000))
    http.wait_for(0, "connections_open")
    assert http.total("log_lines_dropped_total") > 2000

    log.write_text("")
    assert echoes_on(port)
    assert wait_until(lambda: re.search(r" dropped=\d{4}\n", log.read_text()), "the count")


def test_a_disk_that_hangs_stops_no_echo_and_one_that_keeps_up_loses_no_line(echod, tmp_path):
    """A write to a file waits while its file system is frozen."""
    image, folder = tmp_path / "disk.img", tmp_path / "disk"
    folder.mkdir()
    subprocess.run([require_program("mkfs.ext4"), "-q", image, "64M"], check=True)
    mount = [require_program("unshare"), "--mount", "sh", "-c",
             f'mount -o loop {image} {folder} && exec "$@" 2>>{folder}/log', "sh"]
    if subprocess.run([*mount, "true"], capture_output=True).returncode:
        pytest.skip("needs a loop device, and the right to mount it")
    daemon = echod.spawn("-c", echod.config(log_level="trace", metrics_port=0), wrapper=mount)
    log = Path(f"/proc/{daemon.process.pid}/root{folder}/log")
    wait_until(lambda: log.exists() and " ready " in log.read_text(), "the start")
    port, metrics_port = map(int, re.findall(r"address=127.0.0.1:(\d+)", log.read_text()))
    http = MetricsPort.at(metrics_port)
    flood_log(port)
    assert http.total("log_lines_dropped_total") == 0

    subprocess.run([require_program("fsfreeze"), "--freeze", log.parent], check=True)
    try:
        flood_log(port)
        assert all(echoes_on(port) for _ in range(10))
        assert http.total("log_lines_dropped_total") > 0
    finally:
        subprocess.run([require_program("fsfreeze"), "--unfreeze", log.parent], check=True)


def test_json_lines_have_the_fields_of_text_with_numbers_as_numbers(piped):
    daemon, _ = piped(log_format="json", name='7 "é"', worker_threads=1)
    assert echoes_on(daemon.port_of("listening"))
    closed = json.loads(daemon.read_until('"closed"'))
    assert list(closed) == ["time", "level", "message", "listener", "client", "worker", "bytes",
                            "seconds", "reason", "received", "rtt_ms", "retransmits", "id"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]{12}Z", closed["time"])
    assert isinstance(closed["seconds"], float)
    assert closed.items() >= {"level": "debug", "listener": '7 "é"', "worker": 0, "bytes": 4,
                              "id": 1}.items()


def test_every_line_is_json_whatever_clients_send_and_a_reload_reports(piped, tls):
    daemon, config = piped(log_format="json", log_level="trace", ssl_alpn=["h2"],
                           listeners=[{"name": "1"}, tls], ssl_certificate="/unused")
    ports = [daemon.port_of("listening") for _ in range(2)]
    assert echoes_on(ports[0], bytes(range(256)))
    subprocess.run(["openssl", "s_client", "-connect", f"127.0.0.1:{ports[1]}", "-alpn", "no",
                    "-servername", b'a"\xff\n\\'], stdin=subprocess.DEVNULL, capture_output=True,
                   timeout=PATIENCE)
    config.write_text('port = "a\\"b";')
    daemon.child.send_signal(signal.SIGHUP)
    events = {}
    while not {"tls handshake failed", "reload failed; the old settings stay"} <= events.keys():
        event = json.loads(next(daemon.lines))
        events[event["message"]] = event
    assert events["tls handshake failed"]["sni"] == 'a"\xff\n\\'
    assert events["received"]["listener"] == "1"
    [reason] = [each for message, each in events.items() if message.startswith(str(config))]
    assert reason["level"] == "error" and 'a"b' in reason["message"]


def test_a_reload_changes_the_format(piped):
    daemon, config = piped()
    daemon.read_until(" info ready ")
    config.write_text(config.read_text() + 'log_format = "json";')
    daemon.child.send_signal(signal.SIGHUP)
    assert json.loads(daemon.read_until("reloaded"))["listeners"] == 1


def test_each_line_about_a_connection_ends_with_its_own_id(echod, tls):
    daemon = echod.start(log_level="trace", max_connections=2, **tls)
    good, bad = daemon.connect(), daemon.connect_tcp()
    assert good.echoes()
    refused = daemon.connect_tcp()
    daemon.log.wait_for("limit reached")
    bad.send(b"no handshake\n")
    good.socket.send(b"\x17\x03\x03\x00\x20" + bytes(32))
    daemon.log.wait_for_many(2, "closed")
    events = [event for event in daemon.log.events if "client" in event]
    assert {event.message for event in events} == {
        "opened", "received", "limit reached", "tls established", "tls handshake failed",
        "tls failed", "closed"}
    assert {(event["client"], event.line.rpartition(" ")[2]) for event in events} == {
        (good.name, "id=1"), (bad.name, "id=2"), (refused.name, "id=3")}


def test_the_reasons_for_a_failed_start_are_json_too(echod):
    reason = json.loads(echod.refusal("-c", echod.config(log_format="json", backlog=0)))
    assert reason["level"] == "error" and "backlog is 0" in reason["message"]
