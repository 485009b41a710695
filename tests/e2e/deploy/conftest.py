"""The shipped files name fixed ports and addresses, so each test gets a network of its own."""

import ctypes
import os
import subprocess

import pytest

from harness.machine import require_program

CLONE_NEWNET = 0x40000000


@pytest.fixture
def network():
    """Moves the test and all that it starts to a bare loopback. Gives a way to add addresses."""
    ip = require_program("ip")
    libc = ctypes.CDLL(None, use_errno=True)

    def add_address(address):
        subprocess.run([ip, "address", "add", address, "dev", "lo"], check=True)

    with open("/proc/thread-self/ns/net") as home:
        if libc.unshare(CLONE_NEWNET):
            pytest.skip(f"needs root for a network namespace: {os.strerror(ctypes.get_errno())}")
        try:
            subprocess.run([ip, "link", "set", "lo", "up"], check=True)
            yield add_address
        finally:
            assert libc.setns(home.fileno(), CLONE_NEWNET) == 0
