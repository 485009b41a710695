"""The image, built by buildah on a bare root of the release that it names."""

import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness.clients import Client, open_socket
from harness.daemon import Daemon
from harness.debian_root import debian_root
from harness.launcher import SOURCE_ROOT
from harness.machine import require_program

from .support import DEPLOY, ECHO_PORT, http_status

pytestmark = pytest.mark.slow

BUILD_PATIENCE = 600
# Chroot isolation and vfs need no cgroups and no overlay, so they work inside a container too.
BUILD = """
buildah() { command buildah --root "$PWD/storage" --runroot "$PWD/run" --storage-driver vfs "$@"; }
base=$(buildah from scratch)
buildah add --quiet "$base" "$1" /
buildah commit --quiet --rm "$base" localhost/base
buildah bud --isolation chroot --pull-never --build-arg BASE=localhost/base \\
    --file "$2/deploy/Containerfile" --tag localhost/echod "$2"
buildah inspect --type image localhost/echod >image.json
ln -s "$(buildah mount "$(buildah from --pull-never localhost/echod)")" root
"""


@pytest.fixture
def image(tmp_path):
    """The image's file system and its configuration."""
    require_program("buildah")
    [suite] = re.findall(r"BASE=debian:(\w+)", (DEPLOY / "Containerfile").read_text())
    base = debian_root(debian_suite=suite)
    try:
        # In namespaces, so that an interrupted build leaves nothing mounted or running.
        subprocess.run(["unshare", "--mount", "--pid", "--kill-child", "--mount-proc",
                        "sh", "-ec", BUILD, "sh", base, SOURCE_ROOT],
                       cwd=tmp_path, check=True, timeout=BUILD_PATIENCE)
        description = json.loads((tmp_path / "image.json").read_text())
        yield (tmp_path / "root").resolve(), description["OCIv1"]["config"]
    finally:
        shutil.rmtree(tmp_path / "storage", ignore_errors=True)


def status_of(pid):
    lines = Path(f"/proc/{pid}/status").read_text()
    return {key: value.split() for key, value in re.findall(r"^(\w+):(.*)$", lines, re.M)}


# One test, since the build is dear. The image comes first: apt needs the machine's network.
def test_image_echoes_without_root_and_drains_on_term_as_pid_1(image, network, tmp_path):
    root, config = image
    assert not (root / "usr/bin/gcc").exists() and not (root / "source").exists()
    user, group = config["User"].split(":")
    # buildah run would not make the program PID 1.
    container = Daemon(["unshare", "--pid", "--kill-child", "--mount-proc", f"--root={root}",
                        f"--setuid={user}", f"--setgid={group}", *config["Entrypoint"]],
                       tmp_path / "container.log", env={"PATH": os.environ["PATH"]})
    outer = container.process.pid
    children = Path(f"/proc/{outer}/task/{outer}/children")
    try:
        container.wait_until_ready()
        pid = int(children.read_text())
        status = status_of(pid)
        assert (status["Name"], status["NSpid"][-1]) == (["echod"], "1")
        assert "0" not in status["Uid"] + status["Gid"]

        network("192.0.2.1")
        assert http_status("192.0.2.1", "/readyz") == 200
        client = Client(open_socket("192.0.2.1", ECHO_PORT))
        with client.socket:
            client.send(b"before")
            assert client.receive(6) == b"before"
            os.kill(pid, signal.SIGTERM)
            container.log.wait_for("stopping")
            client.send(b"during")
            client.half_close()
            assert client.receive_to_end() == b"during"
        assert container.wait() == 0
        assert container.log.at_least("warning") == container.log.other_lines == []
    finally:
        if container.is_running():
            # The change of user cancels --kill-child.
            for child in children.read_text().split():
                os.kill(int(child), signal.SIGKILL)
            container.wait()
