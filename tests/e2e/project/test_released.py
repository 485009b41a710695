"""What users stored with an earlier release opens, whole, in this one."""

import os
import re
import subprocess

import pytest

from harness.chargen import is_pattern
from harness.clients import tls_context
from harness.debian_root import build_once
from harness.launcher import binary
from harness.libraries import openssl
from harness.partners import converse
from harness.release import RELEASES, build_release
from harness.waiting import PATIENCE

pytestmark = pytest.mark.slow
each_release = pytest.mark.parametrize("version", RELEASES)


@pytest.fixture
def release(shared_directory):
    """Gives the folder of a version's sources, in which its echod is built."""
    return lambda version: build_once(shared_directory / version,
                                      lambda folder: build_release(version, folder))


def print_settings(program, path):
    return subprocess.run([program, "-c", path, "--print-config"], check=True, text=True,
                          stdout=subprocess.PIPE, timeout=PATIENCE).stdout


@each_release
def test_settings_files_load_with_the_values_that_the_release_read(echod, release, version):
    source = release(version)
    paths = [path for folder in ("conf", "deploy") for path in source.glob(f"{folder}/**/*.conf")
             if "[Service]" not in path.read_text()]
    assert len(paths) > 5
    for path in paths:
        then = print_settings(source / "echod", path)
        # People also store what --print-config has printed.
        for stored in path, echod.write(then):
            now = iter(re.sub(r"(?m)^( *)#", r"\1", print_settings(binary(), stored)).splitlines())
            assert [line for line in then.splitlines() if line not in now] == [], stored


@each_release
def test_restart_from_the_release_keeps_connections_that_are_owed_bytes(manager, release, version,
                                                                        udp):
    manager.launcher.program = release(version) / "echod"
    daemon = manager.start(listeners=[{"name": "front", "protocol": "tcp+udp"}])
    port, clients = daemon.port, [daemon.connect() for _ in range(3)]
    owed = [client.fill(os.urandom(100_003)) for client in clients]
    manager.launcher.program = binary()
    daemon = manager.restart(daemon)
    assert daemon.log.wait_for("took over") == {"connections": "3", "refused": "0"}
    for client, sent in zip(clients, owed):
        client.half_close()
        is_whole = client.receive_to_end() == sent
        closed = daemon.wait_for_close(client)
        assert is_whole and (closed["listener"], closed["bytes"]) == ("front", str(len(sent)))
    assert daemon.port == port and udp().echoes(port)


def test_restart_from_0_2_0_keeps_the_place_of_chargen(manager, release):
    manager.launcher.program = release("0.2.0") / "echod"
    daemon = manager.start(service="chargen")
    client = daemon.connect()
    start = client.receive(1000)
    manager.launcher.program = binary()
    manager.restart(daemon).log.wait_for("took over", connections=1)
    assert is_pattern(start + client.receive(30_000_000))


def test_authority_and_keys_of_0_2_0_serve_its_clients_and_stay_unchanged(
        echod, release, tmp_path, psk, psk_file):
    settings = {"ssl": True, "ssl_authority": "authority", "ssl_client_auth": "require",
                "ssl_psk_file": psk_file}

    def stored_files():
        return {path.name: (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)
                for path in (tmp_path / "authority").glob("ca.*")}

    echod.program = release("0.2.0") / "echod"
    old = echod.start(**settings)
    subprocess.run([echod.program, "-c", old.config_path, "--issue", "device"], cwd=tmp_path,
                   check=True, timeout=PATIENCE)
    before = stored_files()

    echod.program = binary()
    daemon = echod.start(**settings)
    context = tls_context(ca=tmp_path / "ca.pem")
    context.load_cert_chain(tmp_path / "device.pem", tmp_path / "device.key")
    assert daemon.connect(context=context).echoes() and converse(openssl(daemon.port, psk=psk))
    first = daemon.connect(context=context).tls.getpeercert(True)
    daemon.stop()
    assert echod.start(**settings).connect(context=context).tls.getpeercert(True) == first
    assert stored_files() == before and len(before) == 3
