"""Each test gets a systemd of its own, so they all run side by side and use the real port."""

import pytest

from harness.debian_root import build_once, debian_root

from .container import boot, require_boot
from .package import build_package
from .unit import Service

PACKAGES = """systemd systemd-sysv dbus netcat-openbsd gcc libc6-dev make autoconf automake
    pkg-config libevent-dev libconfig-dev libssl-dev liburing-dev libjansson-dev
    libsystemd-dev""".split()


@pytest.fixture(scope="session")
def root():
    require_boot()
    return debian_root(PACKAGES)


@pytest.fixture(scope="session")
def package(root, shared_directory):
    return build_once(shared_directory / "package", build_package) / "echod.deb"


@pytest.fixture
def container(root, tmp_path):
    """Booted, without echod. The test's sockets are in its network."""
    with boot(root, tmp_path) as booted, booted.network():
        yield booted
        # pytest shows this when the test has failed.
        print(booted.output("journalctl --sync; journalctl --lines=30 --output=short-precise"))


@pytest.fixture
def service(package, container):
    """Installed from the package, and not started."""
    container.write("/root/echod.deb", package.read_bytes())
    container.run("dpkg --install /root/echod.deb")
    installed = Service(container)
    yield installed
    installed.close_clients()
