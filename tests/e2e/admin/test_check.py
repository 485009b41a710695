"""echod --check asks the daemon that runs with the file to try it."""

import os
import shutil
import socket
import threading

import pytest

from harness.launcher import EXIT_SETTINGS, binary
from harness.machine import descriptor_limit, require_program
from harness.metrics_port import MetricsPort

ALONE = "so the files were read only with your permissions"
NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")


def notes_of(echod, config, *flags, wrapper=()):
    result = echod.run("--check", "-c", config, *flags, wrapper=wrapper)
    assert (result.returncode, result.stderr) == (0, "")
    verdict, *notes = result.stdout.splitlines()
    assert verdict == f"{config}: settings are valid"
    return notes


def test_the_trial_changes_binds_creates_and_logs_nothing(echod, control, tmp_path):
    daemon = echod.start(control_socket=control, metrics_port=0)
    lines, sockets = len(daemon.log.events), daemon.process.socket_inodes()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        daemon.edit(port=taken.getsockname()[1], ssl=True, ssl_authority=tmp_path / "authority",
                    ssl_key_log=tmp_path / "keys.log")
        result = echod.run("--check", "-c", daemon.config_path)
    assert result.stdout.splitlines()[1:] == ["the running daemon can use them too"]
    assert not (tmp_path / "authority").exists() and not (tmp_path / "keys.log").exists()
    assert [each for each in daemon.log.events[lines:] if each.message != "memory trimmed"] == []
    assert daemon.process.socket_inodes() == sockets and daemon.connect().echoes()
    assert MetricsPort(daemon).total("reloads_total") == 0


def test_each_key_that_needs_a_restart_is_named(echod, control):
    daemon = echod.start(control_socket=control)
    daemon.edit(worker_threads=3, boss_threads=2)
    assert [note.split(": ")[1] for note in notes_of(echod, daemon.config_path)[1:]] == [
        "boss_threads changed from 1 to 2, which needs a restart",
        "worker_threads changed from 2 to 3, which needs a restart"]


def test_the_file_is_known_by_any_of_its_names(echod, control, tmp_path, monkeypatch):
    daemon = echod.start(control_socket=control)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a link.conf").symlink_to(daemon.config_path)
    for name in daemon.config_path.name, "a link.conf":
        assert notes_of(echod, name) == ["the running daemon can use them too"]
    shutil.copy(daemon.config_path, "copy.conf")
    assert notes_of(echod, "copy.conf") == [f"the running daemon uses another file, {ALONE}"]


def test_a_flag_that_overrides_the_file_leaves_the_daemon_out(echod, control):
    assert notes_of(echod, echod.start(control_socket=control).config_path, "-p", "9") == []


def test_without_a_daemon_it_says_so(echod, control):
    assert notes_of(echod, echod.config(control_socket=control)) == [
        f"no daemon answers on the control socket, {ALONE}"]


@pytest.mark.parametrize("answer, excuse", [
    (b"refused\nunknown request; use reload, status or clients\n",
     "the running daemon is too old to be asked"), (b"", "the daemon did not answer")])
def test_a_daemon_that_cannot_try_does_not_fail_the_check(echod, control, answer, excuse):
    def serve():
        with listener.accept()[0] as caller:
            caller.recv(8192)
            caller.sendall(answer)

    with socket.create_server(str(control), family=socket.AF_UNIX) as listener:
        threading.Thread(target=serve, daemon=True).start()
        assert notes_of(echod, echod.config(control_socket=control)) == [f"{excuse}, {ALONE}"]


@needs_root
@pytest.mark.parametrize("key", ["ssl_key", "ssl_certificate", "ssl_psk_file", "settings"])
def test_a_file_that_only_root_can_read_fails_the_check(echod, control, identity, psk_file, key):
    folder = echod.directory = control.parent
    os.chown(folder, NOBODY, NOBODY)
    echod.program = shutil.copy(binary(), folder)
    files = {name: shutil.copy(path, folder) for name, path in [
        ("ssl_key", identity.key), ("ssl_certificate", identity.certificate),
        ("ssl_psk_file", psk_file)]}
    for path in files.values():
        os.chown(path, NOBODY, NOBODY)
    daemon = echod.start(control_socket=control, ssl=True, **files, wrapper=[
        require_program("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"])
    secret = files.get(key, daemon.config_path)
    os.chown(secret, 0, 0)
    os.chmod(secret, 0o600)
    said = echod.refusal("--check", "-c", daemon.config_path, status=EXIT_SETTINGS)
    assert str(secret) in said and "Permission denied; let the user that runs echod read it" in said
    assert "a restart would fail" in said
    echod.close()


def test_more_ports_than_the_daemon_has_descriptors_fail_the_check(echod, control):
    daemon = echod.start(control_socket=control, wrapper=descriptor_limit(100, 100))
    daemon.edit(port="30000-30200")
    assert "the limit is 100" in echod.refusal("--check", "-c", daemon.config_path)


@needs_root
def test_an_authority_that_the_daemon_could_not_make_fails_the_check(echod, control):
    folder = echod.directory = control.parent
    os.chown(folder, NOBODY, NOBODY)
    (folder / "roots").mkdir(0o755)
    echod.program = shutil.copy(binary(), folder)
    daemon = echod.start(control_socket=control, wrapper=[
        require_program("setpriv"), f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"])
    daemon.edit(ssl=True, ssl_authority=folder / "roots/new/authority")
    assert "cannot make ssl_authority" in echod.refusal("--check", "-c", daemon.config_path)
    echod.close()
