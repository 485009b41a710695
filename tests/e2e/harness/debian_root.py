"""Root file systems from this machine's own apt sources, built once."""

import fcntl
import hashlib
import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest

from .machine import require_program

CACHE = Path(os.environ.get("ECHOD_TEST_CACHE", "/var/cache/echod-tests"))
BUILD_PATIENCE = 600
APT_OPTIONS = ("Acquire::Check-", "Acquire::Retries", "Acquire::http::", "Acquire::https::")


def build_once(target, build):
    """Calls build(path) unless target exists. Other test processes wait for the result."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{target}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not target.exists():
            unfinished = Path(f"{target}.unfinished")
            shutil.rmtree(unfinished, ignore_errors=True)
            build(unfinished)
            unfinished.rename(target)
    return target


def _lines_of(program, *arguments):
    return subprocess.check_output([require_program(program), *arguments], text=True).splitlines()


def _sources(origin, own_suite, suite):
    found = _lines_of("apt-get", "indextargets", "--format",
                      "deb $(REPO_URI) $(RELEASE) $(COMPONENT)", "Created-By: Packages",
                      f"Origin: {origin}")
    if not found:
        pytest.skip(f"apt knows no source of {origin}")
    return sorted({line.replace(f" {own_suite}", f" {suite}") for line in found})


def debian_root(packages=(), debian_suite=None):
    """A folder that holds apt and the packages, of this machine's release unless a suite is named.
    It is shared, so never write to it."""
    if os.geteuid() != 0:
        pytest.skip("only root can build a root file system")
    release = platform.freedesktop_os_release()
    own_suite = release.get("VERSION_CODENAME")
    if not own_suite:
        pytest.skip("this is no release of Debian or Ubuntu")
    suite = debian_suite or own_suite
    sources = _sources("Debian" if debian_suite else release["ID"].title(), own_suite, suite)

    def build(path):
        options = [f"--aptopt={line}" for line in _lines_of("apt-config", "dump")
                   if line.startswith(APT_OPTIONS)]
        # In a mount namespace, so that an interrupted build leaves nothing mounted.
        subprocess.run(["unshare", "--mount", "--pid", "--kill-child", "--mount-proc",
                        require_program("mmdebstrap"), "--mode=root", "--variant=apt",
                        "--format=directory", "--dpkgopt=force-unsafe-io", *options,
                        *(f"--include={name}" for name in packages), suite, path, "-"],
                       input="\n".join(sources) + "\n", text=True, check=True,
                       timeout=BUILD_PATIENCE)

    digest = hashlib.sha256(" ".join(sorted(packages)).encode()).hexdigest()[:12]
    return build_once(CACHE / f"{suite}-{digest}", build)
