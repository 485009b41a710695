"""The Debian package, built from a copy of the source tree."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.machine import require_program

SOURCE = Path(__file__).resolve().parents[3]
BUILD_PATIENCE = 600
LEFT_OUT = shutil.ignore_patterns(".git", "build", "build-ci", "build-debian", "build-releases",
                                  "build-static", "build-cluster", "autom4te.cache",
                                  "config.status", "Makefile", "*.o", "*.a")


def build_package(folder, source=SOURCE):
    """Leaves folder/echod.deb."""
    if not (source / "debian").is_dir():
        pytest.skip("this source tree has no debian folder")
    require_program("dh")
    shutil.copytree(source, folder / "source", ignore=LEFT_OUT)
    # The flags of the make that runs the tests must not reach this build.
    environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
                   "DEB_BUILD_OPTIONS": f"nocheck noopt noautodbgsym parallel={os.cpu_count()}"}
    subprocess.run([require_program("dpkg-buildpackage"), "--build=binary", "--no-sign"],
                   cwd=folder / "source", env=environment, check=True, timeout=BUILD_PATIENCE)
    [package] = folder.glob("echod_*.deb")
    package.rename(folder / "echod.deb")
