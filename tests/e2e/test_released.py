"""Whatever worked against the last release works against today's programs."""

import os
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from harness.launcher import SOURCE_ROOT, binary
from harness.release import build_release, unpack_release

pytestmark = pytest.mark.slow

SUITE_PATIENCE = 1200

NO_NEW_KEY = "it pins the absence of new keys"

# The released tests that do not run, each with its reason.
LEFT_OUT = {
    "test_failing_calls.py": "it drives a test build, and pins the calls that echod makes inside",
    "test_listener_settings.py::test_entry_inherits_only_the_keys_of_its_protocol": NO_NEW_KEY,
    "test_listener_settings.py::test_printed_settings_hold_every_key_and_load_back_the_same":
        NO_NEW_KEY,
    "test_properties.py::test_random_settings_use_every_key": NO_NEW_KEY,
    "test_log.py::test_debug_has_one_line_at_open_and_one_at_close":
        "it pins the absence of id and the other new fields",
    "test_settings.py::test_bad_setting_is_refused_naming_the_cause['port = [1, 2];'":
        "a list of ports is now served",
    "test_proxy.py::test_a_malformed_header_ends_that_connection_alone":
        "it pins the absence of the warning that names the cause",
    "test_manual.py::test_manual_has_every_reason": "it pins the absence of new reasons",
    "test_manual.py::test_manual_of_echoprobe_has_the_flags_of_its_help":
        "it pins one page of help for all commands",
    "test_install.py::test_install_fills_destdir_as_configured_and_uninstall_empties_it":
        "it pins the comments in the installed settings file",
    "test_probe_commands.py::test_bad_usage_is_explained[spread --udp":
        "spread now works over UDP",
}


def test_released_light_tests_pass(tmp_path, socket_directory):
    tests = unpack_release(tmp_path) / "tests/e2e"
    # The released tests allow only the JSON keys that the manual has, and there are new ones.
    shutil.copy(SOURCE_ROOT / "man/echoprobe.1.in", tmp_path / "man")
    for name in LEFT_OUT:
        file, _, function = name.partition("[")[0].partition("::")
        assert f"def {function}" in (tests / file).read_text(), f"{name} is no released test"
    report = tmp_path / "report.xml"
    environment = {name: value for name, value in os.environ.items()
                   if not name.startswith("PYTEST_")}
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-n", "4", "-m", "not slow", f"--junitxml={report}",
         f"--basetemp={socket_directory}", *(f"--deselect={name}" for name in LEFT_OUT)],
        cwd=tests, env=environment | {"ECHOD": str(binary())}, capture_output=True, text=True,
        timeout=SUITE_PATIENCE)
    assert result.returncode == 0, result.stdout[-20_000:] + result.stderr
    counts = ElementTree.parse(report).find("testsuite").attrib
    assert int(counts["tests"]) - int(counts["skipped"]) > 800


def test_restart_from_the_release_and_back_keeps_connections_that_are_owed_bytes(manager, tmp_path):
    (tmp_path / "release").mkdir()
    released = manager.launcher.program = build_release(tmp_path / "release")
    daemon = manager.start(listeners=[{"name": "front", "protocol": "tcp+udp"}])
    port, clients = daemon.port, [daemon.connect() for _ in range(3)]
    totals = [0] * len(clients)
    for program in binary(), released, binary():
        owed = [client.fill(os.urandom(100_003)) for client in clients]
        manager.launcher.program = program
        daemon = manager.restart(daemon)
        assert daemon.log.wait_for("took over") == {"connections": "3", "refused": "0"}
        is_whole = [client.receive(len(sent)) for client, sent in zip(clients, owed)] == owed
        assert is_whole and daemon.port == port
        totals = [total + len(sent) for total, sent in zip(totals, owed)]
    for client, total in zip(clients, totals):
        client.half_close()
        assert client.receive_to_end() == b""
        closed = daemon.wait_for_close(client)
        assert (closed["listener"], closed["bytes"]) == ("front", str(total))


def test_downgrade_keeps_echo_and_closes_a_service_that_the_release_lacks(manager, tmp_path):
    daemon = manager.start(listeners=[{"name": "echo"}, {"name": "other", "service": "discard"}])
    echo, other = daemon.connect("echo"), daemon.connect("other")
    daemon.log.wait_for_many(2, "opened")
    manager.launcher.program = build_release(tmp_path)
    daemon = manager.restart(daemon, listeners=[{"name": "echo"}, {"name": "other"}])
    assert daemon.log.wait_for("cannot read the hand-over record")
    assert echo.echoes() and not other.is_served()
