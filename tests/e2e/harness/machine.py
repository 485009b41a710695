"""What a test needs from the machine. Whatever is missing skips the test, with the reason."""

import contextlib
import os
import resource
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from . import without
from .waiting import PATIENCE


def require_program(name):
    path = shutil.which(name, path=os.environ["PATH"] + ":/usr/sbin:/sbin")
    return path or pytest.skip(f"{name} is not installed")


def require_cipher(name):
    """Some builds of OpenSSL leave out whole families."""
    if subprocess.run([require_program("openssl"), "ciphers", "-ciphersuites", "", name],
                      capture_output=True).stdout.strip() == b"":
        pytest.skip(f"this OpenSSL has no {name}")


def require_descriptors(count):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < count:
        pytest.skip(f"needs {count} descriptors, and the hard limit is {hard}")


def require_backlog(length):
    if int(Path("/proc/sys/net/core/somaxconn").read_text()) < length:
        pytest.skip(f"needs net.core.somaxconn of {length} or more")


def require_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this machine has no IPv6 loopback address")


def descriptor_limit(soft, hard):
    """A wrapper."""
    return [require_program("prlimit"), f"--nofile={soft}:{hard}"]


def _checked(wrapper, need):
    trial = subprocess.run([*wrapper, "true"], capture_output=True, text=True, timeout=PATIENCE)
    if trial.returncode:
        pytest.skip(f"needs {need}: {trial.stderr.strip()}")
    return wrapper


def own_network(setup="true"):
    """A wrapper: a new network namespace with only a loopback device, after a shell command."""
    script = f'{require_program("ip")} link set lo up && {setup} && exec "$@"'
    return _checked([require_program("unshare"), "--map-root-user", "--net", "sh", "-c", script,
                     "sh"], "a network namespace")


def own_mounts(setup):
    """A wrapper: a new mount namespace, after a shell command."""
    return _checked([require_program("unshare"), "--map-root-user", "--mount", "sh", "-c",
                     f'{setup} && exec "$@"', "sh"], "a mount namespace")


@contextlib.contextmanager
def memory_limit(mebibytes):
    """Yields a wrapper: a new cgroup inside this process's own, of either version."""
    memberships = dict(line.split(":", 2)[1:]
                       for line in Path("/proc/self/cgroup").read_text().splitlines())
    parent, file = (("/sys/fs/cgroup/memory" + memberships["memory"], "memory.limit_in_bytes")
                    if "memory" in memberships
                    else ("/sys/fs/cgroup" + memberships.get("", ""), "memory.max"))
    try:
        cgroup = Path(tempfile.mkdtemp(prefix="echod-test-", dir=parent))
    except OSError as error:
        pytest.skip(f"needs a cgroup of its own: {error}")
    try:
        yield _checked(["sh", "-c", f'echo {mebibytes}M >{cgroup}/{file} && '
                        f'echo $$ >{cgroup}/cgroup.procs && exec "$@"', "sh"], "a memory limit")
    finally:
        cgroup.rmdir()


def network_of(daemon):
    """A wrapper for a client of a daemon in own_network()."""
    return [require_program("nsenter"), f"--target={daemon.process.pid}", "--user", "--net",
            "--preserve-credentials"]


def kernel_without(feature):
    """A wrapper. The feature is ipv6, io_uring or send_queue."""
    return _checked([sys.executable, without.__file__, feature], "a seccomp filter")
