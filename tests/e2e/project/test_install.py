"""What a packager gets from the release tarball's tree."""

import os
import re
import subprocess

import pytest

from harness.launcher import SOURCE_ROOT, binary
from harness.machine import require_program

# The flags of the build under test, such as a sanitizer's, must not reach a default build.
INHERITED = {"MAKEFLAGS", "MFLAGS", "MAKELEVEL", "CC", "CFLAGS", "CPPFLAGS", "LDFLAGS"}
SHIPPED_SETTINGS = (SOURCE_ROOT / "conf/echod.conf").read_text()


def run(directory, *command, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in INHERITED}
    environment |= variables | {"LC_ALL": "C"}
    result = subprocess.run(command, cwd=directory, env=environment,
                            capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def check_layout(root, sbindir, sysconfdir, unitdir):
    program = root / sbindir.lstrip("/") / "echod"
    config = root / sysconfdir.lstrip("/") / "echod.conf"
    assert config.read_text() == SHIPPED_SETTINGS
    assert run(root, program, "-t", "-c", config).splitlines()[0] == f"{config}: settings are valid"
    assert f"{sysconfdir}/echod.conf" in run(root, program, "--help")
    for page in ("man8/echod.8", "man5/echod.conf.5"):
        [path] = root.rglob(page)
        assert f"\\fB{sysconfdir}/echod.conf" in path.read_text()
    probe = program.parent.with_name("bin") / "echoprobe"
    assert run(root, probe, "--version").split() == [
        "echoprobe", run(root, program, "--version").split()[1]]
    assert len(list(root.rglob("man1/echoprobe.1"))) == 1
    assert {path.name for path in root.rglob("bash-completion/completions/*")} == {"echod",
                                                                                   "echoprobe"}
    [readme] = root.rglob("doc/echod/README.md")
    for name in "docs/recipes.md", "docs/reference/echod.conf.md", "examples/udp.conf":
        assert (readme.parent / name).is_file()
    for page in readme, readme.parent / "docs/recipes.md":
        for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"
    for example in (readme.parent / "examples").iterdir():
        assert "[Service]" not in example.read_text()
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


def directories(build):
    show = "show: ; @printf '%s\\n' '$(sbindir)' '$(sysconfdir)' '$(systemdsystemunitdir)'"
    return run(build, "make", "-s", "--eval", show, "show").splitlines()


def files_under(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


@pytest.fixture
def build():
    if not (binary().parent / "config.status").exists():
        pytest.skip("ECHOD is not in a build directory")
    return binary().parent


@pytest.fixture
def source(build, tmp_path):
    run(build, "make", "distdir", f"distdir={tmp_path / 'source'}")
    return tmp_path / "source"


def test_install_fills_destdir_as_configured_and_uninstall_empties_it(build, tmp_path):
    run(build, "make", "install", f"DESTDIR={tmp_path}")
    check_layout(tmp_path, *directories(build))
    run(build, "make", "uninstall", f"DESTDIR={tmp_path}")
    assert files_under(tmp_path) == set()
    assert list(tmp_path.rglob("doc/*")) == []


def test_edited_settings_outlive_install_and_uninstall(build, tmp_path):
    config = tmp_path / directories(build)[1].lstrip("/") / "echod.conf"
    config.parent.mkdir(parents=True)
    config.write_text("port = 7;\n")
    for target in ("install", "uninstall"):
        assert f"Keeping {config}" in run(build, "make", target, f"DESTDIR={tmp_path}")
        assert config.read_text() == "port = 7;\n"


def test_dangling_link_to_settings_outlives_install_and_uninstall(build, tmp_path):
    config = tmp_path / directories(build)[1].lstrip("/") / "echod.conf"
    config.parent.mkdir(parents=True)
    config.symlink_to(tmp_path / "not-mounted")
    for target in ("install", "uninstall"):
        run(build, "make", target, f"DESTDIR={tmp_path}")
        assert config.is_symlink() and not config.exists()


def test_binary_is_hardened():
    check_hardening(describe(binary()))


def test_echoprobe_is_hardened(build):
    check_hardening(describe(build / "echoprobe"))


@pytest.mark.slow
def test_distribution_holds_every_file_but_those_for_git_and_ci(source):
    if not (SOURCE_ROOT / ".git").exists():
        pytest.skip("the source is not a git checkout")
    tracked = run(SOURCE_ROOT, require_program("git"), "ls-files").splitlines()
    assert {name for name in tracked if not name.startswith(".")} - files_under(source) == set()


@pytest.mark.slow
def test_default_build_reads_etc_and_follows_a_second_configure(source, tmp_path):
    run(source, "./configure")
    run(source, "make", "-j2", "install", f"DESTDIR={tmp_path}/plain")
    check_layout(tmp_path / "plain", "/usr/local/sbin", "/etc", "/usr/local/lib/systemd/system")
    assert "(default /etc/echod.conf)" in run(source, "./echod", "--help")
    description = describe(source / "echod")
    check_hardening(description)
    assert re.search(r"__\w*printf_chk", description)

    run(source, "./configure", "--prefix=/opt/e", "--with-systemdsystemunitdir=/units")
    run(source, "make", "-j2", "install", f"DESTDIR={tmp_path}/moved")
    check_layout(tmp_path / "moved", "/opt/e/sbin", "/opt/e/etc", "/units")


@pytest.mark.slow
@pytest.mark.parametrize("flag, sysconfdir", [("--prefix=/usr/local", "/usr/local/etc"),
                                              ("--sysconfdir=${prefix}/etc", "/usr/local/etc"),
                                              ("--sysconfdir=/settings", "/settings")])
def test_given_directories_follow_the_gnu_rules(source, flag, sysconfdir):
    run(source, "./configure", flag)
    assert directories(source)[1] == sysconfdir


@pytest.mark.slow
def test_debian_package_passes_lintian_and_keeps_the_settings_as_a_conffile(source, tmp_path):
    lintian = require_program("lintian")
    require_program("dh")
    run(source, require_program("dpkg-buildpackage"), "--no-sign", "--build-profiles=nocheck",
        "--jobs=2", DEB_BUILD_OPTIONS="nocheck noautodbgsym")
    [changes] = tmp_path.glob("*.changes")
    run(tmp_path, lintian, "--fail-on", "error,warning", changes)

    [package] = tmp_path.glob("echod_*.deb")
    version = run(tmp_path, "dpkg-deb", "--field", package, "Version")
    assert run(tmp_path, binary(), "--version") == f"echod {version}"
    assert run(tmp_path, "dpkg-deb", "--info", package, "conffiles") == "/etc/echod.conf\n"
    contents = run(tmp_path, "dpkg-deb", "--contents", package)
    for name in ("system/echod.service", "system/echod.socket", "echod.8.gz", "echod.conf.5.gz",
                 "usr/bin/echoprobe", "echoprobe.1.gz"):
        assert f"/{name}\n" in contents

    scripts = tmp_path / "scripts"
    run(tmp_path, "dpkg-deb", "--control", package, scripts)
    actions = {(script.name, action) for script in scripts.iterdir()
               for action in re.findall(r"deb-systemd-invoke (.*?) >", script.read_text())}
    assert actions == {("postinst", "try-restart echod.service"),
                       ("prerm", "stop echod.socket echod.service")}
