"""What configure makes of libraries that are old, missing or wrongly labelled."""

import os
import subprocess

import pytest

from harness.launcher import SOURCE_ROOT
from harness.machine import require_program

pytestmark = pytest.mark.slow


@pytest.fixture
def configure(tmp_path):
    """Runs configure with one library described as having this version and these flags."""
    if not (SOURCE_ROOT / "configure").exists() or (SOURCE_ROOT / "config.status").exists():
        pytest.skip("needs a source tree with a configure script and no build in it")
    require_program("pkg-config")

    def run(module, version, flags="", search="PKG_CONFIG_PATH"):
        (tmp_path / f"{module}.pc").write_text(
            f"Name: {module}\nDescription: stand-in\nVersion: {version}\nCflags: {flags}\n")
        return subprocess.run([SOURCE_ROOT / "configure", "--quiet"], cwd=tmp_path, text=True,
                              env={"PATH": os.environ["PATH"], search: str(tmp_path)},
                              capture_output=True, timeout=300)

    return run


def test_liburing_that_understates_its_version_is_taken(configure):
    """Ubuntu 22.04 has liburing 2.1, whose pkg-config file says 2.0."""
    result = configure("liburing", "2.0")
    assert result.returncode == 0, result.stderr


def test_liburing_that_lacks_what_echod_uses_is_too_old(configure, tmp_path):
    (tmp_path / "liburing.h").write_text("")
    assert "liburing is too old" in configure("liburing", "2.0", f"-I{tmp_path}").stderr


def test_old_library_is_named_with_both_versions(configure):
    assert "libconfig 1.4 is too old; echod needs 1.5" in configure("libconfig", "1.4").stderr


def test_missing_library_is_named_with_its_package(configure):
    result = configure("libevent", "2.1", search="PKG_CONFIG_LIBDIR")
    assert "libconfig is missing; install libconfig-dev" in result.stderr
