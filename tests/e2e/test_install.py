"""What a packager gets from the release tarball's tree."""

import os
import re
import subprocess

import pytest

from harness.launcher import SOURCE_ROOT, binary
from harness.machine import require_program

# The flags of the build under test, such as a sanitizer's, must not reach a default build.
INHERITED = {"MAKEFLAGS", "MFLAGS", "MAKELEVEL", "CC", "CFLAGS", "CPPFLAGS", "LDFLAGS"}


def run(directory, *command):
    environment = {name: value for name, value in os.environ.items() if name not in INHERITED}
    result = subprocess.run(command, cwd=directory, env=environment | {"LC_ALL": "C"},
                            capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def check_layout(root, sbindir, sysconfdir, unitdir):
    program = root / sbindir.lstrip("/") / "echod"
    config = root / sysconfdir.lstrip("/") / "echod.conf"
    assert config.read_text() == (SOURCE_ROOT / "conf/echod.conf").read_text()
    assert run(root, program, "-t", "-c", config) == f"{config}: settings are valid\n"
    assert f"{sysconfdir}/echod.conf" in run(root, program, "--help")
    if unitdir != "no":
        unit = (root / unitdir.lstrip("/") / "echod.service").read_text()
        assert re.search(rf"^ExecStart={re.escape(sbindir)}/echod\b", unit, re.M)


def describe(program):
    return run("/", require_program("readelf"), "--wide", "--program-headers", "--dynamic",
               "--dyn-syms", program)


def check_hardening(description):
    assert re.search(r"FLAGS_1.*\bPIE\b", description)
    assert "GNU_RELRO" in description and "BIND_NOW" in description
    assert re.search(r"GNU_STACK.* RW ", description)
    assert "__stack_chk_fail" in description


def test_install_fills_destdir_as_configured(tmp_path):
    build = binary().parent
    if not (build / "config.status").exists():
        pytest.skip("ECHOD is not in a build directory")
    show = "show: ; @printf '%s\\n' '$(sbindir)' '$(sysconfdir)' '$(systemdsystemunitdir)'"
    directories = run(build, "make", "-s", "--eval", show, "show").splitlines()
    run(build, "make", "install", f"DESTDIR={tmp_path}")
    check_layout(tmp_path, *directories)


def test_binary_is_hardened():
    check_hardening(describe(binary()))


@pytest.mark.slow
def test_default_build_of_the_distribution_installs_a_fortified_daemon(tmp_path):
    if not (binary().parent / "config.status").exists():
        pytest.skip("ECHOD is not in a build directory")
    source, root = tmp_path / "source", tmp_path / "root"
    run(binary().parent, "make", "distdir", f"distdir={source}")
    run(source, "./configure", "--prefix=/usr", "--sysconfdir=/etc")
    run(source, "make", "-j2")
    run(source, "make", "install", f"DESTDIR={root}")
    check_layout(root, "/usr/sbin", "/etc", "/usr/lib/systemd/system")
    description = describe(root / "usr/sbin/echod")
    check_hardening(description)
    assert re.search(r"__\w*printf_chk", description)
