"""Earlier releases, taken from git history."""

import os
import subprocess

import pytest

from .launcher import SOURCE_ROOT
from .machine import require_program

RELEASES = {"0.1.0": "9e07b59", "0.2.0": "98029af"}
BUILD_PATIENCE = 900


def unpack_release(version, folder):
    commit = RELEASES[version]
    archive = subprocess.run([require_program("git"), "-C", SOURCE_ROOT, "archive", commit],
                             capture_output=True)
    if archive.returncode or not (SOURCE_ROOT / ".git").exists():
        pytest.skip(f"the source has no git history with the released commit {commit}")
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


def build_release(version, folder):
    """Leaves folder/echod, built without the flags of the build under test."""
    unpack_release(version, folder)
    # With these two set, the configure of 0.1.0 does not ask for liburing's version.
    for command in ([require_program("autoreconf"), "--install"],
                    ["./configure", "CFLAGS=-O0", "LIBURING_CFLAGS= ", "LIBURING_LIBS=-luring"],
                    ["make", "-j2", "echod"]):
        subprocess.run(command, cwd=folder, env={"PATH": os.environ["PATH"]}, check=True,
                       timeout=BUILD_PATIENCE)
