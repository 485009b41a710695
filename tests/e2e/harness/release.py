"""The last release, taken from git history."""

import os
import subprocess

import pytest

from .launcher import SOURCE_ROOT
from .machine import require_program

RELEASE = "9e07b59"
BUILD_PATIENCE = 900


def unpack_release(folder):
    archive = subprocess.run([require_program("git"), "-C", SOURCE_ROOT, "archive", RELEASE],
                             capture_output=True)
    if archive.returncode or not (SOURCE_ROOT / ".git").exists():
        pytest.skip(f"the source has no git history with the released commit {RELEASE}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def build_release(folder):
    """Returns its echod, built without the flags of the build under test."""
    unpack_release(folder)
    # With these two set, the released configure does not ask for liburing's version.
    for command in ([require_program("autoreconf"), "--install"],
                    ["./configure", "CFLAGS=-O0", "LIBURING_CFLAGS= ", "LIBURING_LIBS=-luring"],
                    ["make", "-j2", "echod"]):
        subprocess.run(command, cwd=folder, env={"PATH": os.environ["PATH"]}, check=True,
                       timeout=BUILD_PATIENCE)
    return folder / "echod"
