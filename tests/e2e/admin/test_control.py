"""The control socket, and --reload and --status, which use it."""

import fcntl
import json
import os
import re
import shutil
import signal
import socket
import stat
import subprocess
import time

import pytest

from harness.daemon import RELOAD_FAILED
from harness.launcher import EXIT_FAILURE, EXIT_USAGE, binary
from harness.log import FIELD
from harness.machine import require_descriptors
from harness.waiting import PATIENCE, wait_until

NOBODY = 65534


def call(path):
    caller = socket.socket(socket.AF_UNIX)
    caller.settimeout(PATIENCE)
    try:
        caller.connect(str(path))
    except OSError:
        caller.close()
        raise
    return caller


def call_as_nobody(path):
    os.seteuid(NOBODY)
    try:
        return call(path)
    finally:
        os.seteuid(0)


def command(echod, daemon, *flags):
    """The path is given too, so that no fault can lead to the machine's own daemon."""
    return echod.run("-c", daemon.config_path, *flags,
                     "-o", f"control_socket={daemon.settings['control_socket']}")


def test_reload_returns_once_the_settings_apply(echod, control):
    daemon = echod.start(control_socket=control)
    daemon.edit(backlog=17)
    result = command(echod, daemon, "--reload")
    assert (result.returncode, result.stdout, result.stderr) == (0, "reloaded\n", "")
    assert daemon.process.accept_queue() == (0, 17)


def test_reload_that_outlasts_the_patience_for_callers_is_answered(echod, control):
    daemon = echod.start(control_socket=control)
    # Opening a file waits for its lease, as it might for a slow disk.
    with open(daemon.config_path) as file, call(control) as caller:
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        caller.sendall(b"reload\n")
        time.sleep(5.5)
        assert not daemon.log.find("reloaded")
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        assert caller.makefile().read().endswith("reloaded\n")


def test_reload_refuses_settings_that_it_cannot_pass_on(echod, control):
    daemon = echod.start(control_socket=control)
    message = echod.refusal("--reload", "-o", f"control_socket={control}", "-p", "9000",
                            status=EXIT_USAGE)
    assert "port=9000" in message and "settings file" in message
    assert not daemon.log.find("reloaded")


@pytest.mark.parametrize("flag, override, status, cause", [
    ("--reload", "control_sockt=/elsewhere", EXIT_USAGE, "control_sockt"),
    ("--status", "control_sockt=/elsewhere", EXIT_FAILURE, "control_sockt"),
    *((flag, override, EXIT_FAILURE, cause) for flag in ("--reload", "--status")
      for override, cause in [("control_socket", "has no value"),
                              ("control_socket=", "is empty"),
                              ('control_socket=""', "is empty"),
                              ("control_socket=/" + "x" * 110, "control_socket")]),
])
def test_bad_flag_does_not_lead_to_another_daemon(echod, control, flag, override, status, cause):
    daemon = echod.start(control_socket=control)
    result = echod.run("-c", daemon.config_path, "-o", override, flag)
    assert (result.returncode, result.stdout) == (status, "")
    assert cause in result.stderr
    assert not daemon.log.find("reloaded")


def test_request_with_a_nul_in_it_is_unknown(echod, control):
    echod.start(control_socket=control)
    with call(control) as caller:
        caller.sendall(b"status\0x\n")
        assert "unknown request" in caller.makefile().read()


@pytest.mark.parametrize("line", ["backlog = = 1;", "backlog = 0;", "boss_threads = 2;"])
def test_failed_reload_gives_the_caller_the_logged_reason(echod, control, line):
    daemon = echod.start(control_socket=control)
    daemon.config_path.write_text(daemon.config_path.read_text() + line)
    result = command(echod, daemon, "--reload")
    assert (result.returncode, result.stdout) == (EXIT_FAILURE, "")
    assert result.stderr.splitlines() == [*daemon.log.take_other_lines(1), RELOAD_FAILED]
    assert result.stderr.startswith(f"{daemon.config_path}:6: ")
    assert daemon.connect().echoes()


@pytest.mark.parametrize("tail", ["", "backlog = = 1;"], ids=["good", "broken"])
def test_settings_file_leads_to_the_daemon(echod, control, tail):
    daemon = echod.start(control_socket=control)
    daemon.config_path.write_text(daemon.config_path.read_text() + tail)
    # Should the file be passed over, this stands in for the default path.
    elsewhere = ["env", f"RUNTIME_DIRECTORY={echod.directory}"]
    result = echod.run("-c", daemon.config_path, "--status", wrapper=elsewhere)
    assert result.returncode == 0, result.stderr
    assert f" pid={daemon.process.pid} " in result.stdout


def test_status_shows_listeners_uptime_and_each_worker(echod, control, tls):
    daemon = echod.start(control_socket=control, listeners=[{"name": "a"}, {"name": "b"} | tls])
    assert all(daemon.connect(name).echoes() for name in "aab")
    result = command(echod, daemon, "--status")
    assert (result.returncode, result.stderr) == (0, "")
    head, *rest = result.stdout.splitlines()
    assert re.fullmatch(rf"echod version=\S+ pid={daemon.process.pid} state=running "
                        r"uptime=\d+\.\d connections=3", head)
    assert rest == [
        f"listener name=a protocol=tcp address=127.0.0.1:{daemon.listener('a').port}",
        f"listener name=b protocol=tcp address=127.0.0.1:{daemon.listener('b').port} ssl=true",
        "worker=0 connections=2", "worker=1 connections=1"]


def test_stopping_daemon_gives_its_status_and_reloads_nothing(echod, control):
    daemon = echod.start(control_socket=control, shutdown_delay=600)
    daemon.begin_drain()
    assert " state=stopping " in command(echod, daemon, "--status").stdout
    result = command(echod, daemon, "--reload")
    assert result.returncode == EXIT_FAILURE and "stopping" in result.stderr


@pytest.mark.parametrize("flag", ["--reload", "--status"])
def test_without_a_daemon_the_path_is_named(echod, control, flag):
    result = echod.run("-c", echod.config(), "-o", f"control_socket={control}", flag)
    assert (result.returncode, result.stdout) == (EXIT_FAILURE, "")
    assert f"cannot reach the daemon on {control}" in result.stderr


def test_without_a_daemon_no_flag_is_advised_for_what_the_file_sets(echod, control):
    result = echod.run("-c", echod.config(control_socket=control), "--status")
    assert result.returncode == EXIT_FAILURE
    assert "started with this control_socket" in result.stderr and "-o " not in result.stderr


def test_socket_is_private_whatever_the_umask_and_goes_with_the_daemon(echod, control):
    daemon = echod.start(control_socket=control, wrapper=["sh", "-c", 'umask 0; exec "$@"', "sh"])
    assert stat.filemode(control.stat().st_mode) == "srw-------"
    assert daemon.stop() == 0
    assert not control.exists()


def test_runtime_directory_gives_the_default(echod, socket_directory):
    echod.start(env={"RUNTIME_DIRECTORY": str(socket_directory)})
    assert (socket_directory / "control").is_socket()


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")
def test_another_user_is_refused_even_if_the_mode_is_widened(echod, control):
    daemon = echod.start(control_socket=control)
    control.parent.chmod(0o755)
    with pytest.raises(PermissionError):
        call_as_nobody(control)
    control.chmod(0o666)
    with call_as_nobody(control) as caller:
        assert caller.recv(100) == b""
    assert daemon.log.wait_for("control request refused", uid=NOBODY)


def test_file_of_a_killed_daemon_is_replaced(echod, control):
    killed = echod.start(control_socket=control)
    killed.expected_status = -signal.SIGKILL
    killed.send_signal(signal.SIGKILL)
    killed.wait()
    assert control.is_socket()
    assert command(echod, echod.start(control_socket=control), "--status").returncode == 0


def test_socket_of_a_live_daemon_is_left_alone(echod, control):
    daemon = echod.start(control_socket=control)
    said = echod.refusal("-c", daemon.config_path, status=EXIT_FAILURE)
    assert f"cannot open control_socket {control}" in said
    assert f" pid={daemon.process.pid} " in command(echod, daemon, "--status").stdout


def test_ordinary_file_is_left_alone(echod, control):
    control.write_text("precious")
    said = echod.refusal("-c", echod.config(control_socket=control), status=EXIT_FAILURE)
    assert f"cannot open control_socket {control}" in said
    assert control.read_text() == "precious"


@pytest.mark.parametrize("request_bytes", [b"\n", b"stop\n", b"reload now\n", b"\xff" * 20_000],
                         ids=["empty", "unknown", "argument", "long"])
def test_bad_request_is_answered(echod, control, request_bytes):
    daemon = echod.start(control_socket=control)
    with call(control) as caller, caller.makefile("rb") as answer:
        caller.sendall(request_bytes)
        assert b"unknown request" in answer.read()
    assert not daemon.log.find("reloaded")


def test_callers_that_hang_up_free_their_places(echod, control):
    daemon = echod.start(control_socket=control)
    baseline = daemon.process.descriptors_at_rest()
    for request in [b"", b"sta", b"status\n"] * 10:
        with call(control) as caller:
            caller.sendall(request)
    assert command(echod, daemon, "--status").returncode == 0
    daemon.process.wait_for_descriptors(baseline)


def test_status_as_json_has_the_same_facts(echod, control, tls):
    daemon = echod.start(control_socket=control, listeners=[{"name": 'a "1"'}, {"name": "2"} | tls])
    assert daemon.connect("2").echoes()
    status = json.loads(command(echod, daemon, "--status", "--json").stdout)
    assert status.pop("uptime") >= 0 and status.pop("version")
    assert status == {
        "pid": daemon.process.pid, "state": "running", "connections": 1,
        "listeners": [{"name": name, "protocol": "tcp", "address": f"127.0.0.1:{each.port}",
                       "ssl": each.is_tls, "activated": False}
                      for name, each in zip(['a "1"', "2"], daemon.listeners)],
        "workers": [{"worker": 0, "connections": 1}, {"worker": 1, "connections": 0}]}


def list_clients(echod, daemon):
    return json.loads(command(echod, daemon, "--clients", "--json").stdout)


def test_clients_lists_each_open_connection_as_text_and_as_json(echod, control, tls):
    daemon = echod.start(control_socket=control, shutdown_timeout=0.1, listeners=[
        {"name": "secure"} | tls, {"name": "slow", "delay_ms": 600_000}])
    assert command(echod, daemon, "--clients").stdout == "" and list_clients(echod, daemon) == []
    secure, slow = daemon.connect("secure"), daemon.connect("slow")
    assert secure.echoes(bytes(10))
    slow.send(bytes(7))
    wait_until(lambda: list_clients(echod, daemon)[1]["received"], "the daemon to read")

    rows = list_clients(echod, daemon)
    lines = [dict(FIELD.findall(" " + line))
             for line in command(echod, daemon, "--clients").stdout.splitlines()]
    for row, line in zip(rows, lines, strict=True):
        assert list(row) == list(line)
        assert row.pop("seconds") >= 0 and row.pop("rtt_ms") > 0
        assert all(str(value) == line[key] for key, value in row.items())
    assert rows == [
        {"id": 1, "listener": "secure", "client": secure.name, "worker": 0, "received": 10,
         "sent": 10, "buffered": 0, "tls_version": "TLSv1.3"},
        {"id": 2, "listener": "slow", "client": slow.name, "worker": 1, "received": 7, "sent": 0,
         "buffered": 7}]


def test_clients_misses_nobody_while_others_leave(echod, control):
    require_descriptors(2000)
    daemon = echod.start(control_socket=control, log_level="info")
    clients = [daemon.connect() for _ in range(1500)]
    assert clients[-1].echoes() and clients[-2].echoes()
    with call(control) as caller:
        caller.sendall(b"clients json\n")
        for client in reversed(clients[::3]):
            client.reset()
        rows = json.loads(caller.makefile().read().removeprefix("ok\n"))
    names = [row["client"] for row in rows]
    assert len(set(names)) == len(names)
    assert set(names) >= {client.name for client in clients[1::3] + clients[2::3]}


def test_a_stuck_worker_holds_up_the_list_of_clients_but_not_the_status(echod, control):
    daemon = echod.start(control_socket=control)
    assert daemon.connect().echoes()
    with call(control) as caller:
        with daemon.process.stalled("echod-work-0"):
            caller.sendall(b"clients\n")
            assert command(echod, daemon, "--status").returncode == 0
        assert caller.makefile().read().startswith("ok\nid=1 ")


@pytest.mark.parametrize("flags", [[], ["--check"], ["--reload"]])
def test_json_needs_status_or_clients(echod, flags):
    assert "--status, --clients" in echod.refusal("-c", echod.config(), "--json", *flags,
                                                  status=EXIT_USAGE)


def test_status_finds_a_socket_beside_the_program(echod, socket_directory):
    program = shutil.copy(binary(), socket_directory)
    daemon = echod.start(control_socket=socket_directory / "control")
    result = subprocess.run([program, "--status", "-c", "/dev/null"], capture_output=True,
                            text=True, timeout=PATIENCE)
    assert result.returncode == 0 and str(daemon.port) in result.stdout
