"""The fixtures that every suite shares."""

import contextlib
import os
import resource
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness.certificates import Authority  # noqa: E402
from harness.datagrams import UdpClient  # noqa: E402
from harness.dtls import DtlsClient  # noqa: E402
from harness.launcher import Launcher  # noqa: E402
from harness.manager import Manager  # noqa: E402
from harness.network import Network  # noqa: E402
from harness.routed import RoutedPath  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def raised_descriptor_limit():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


@pytest.fixture
def socket_directory():
    """tmp_path can be too long for the address of a Unix socket."""
    with tempfile.TemporaryDirectory(prefix="echod-") as directory:
        yield Path(directory)


@pytest.fixture
def control(socket_directory):
    """A path for control_socket."""
    return socket_directory / "control"


@pytest.fixture(scope="session")
def shared_directory(tmp_path_factory):
    """One for all the processes of a run."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture
def manager(tmp_path, socket_directory):
    """A stand-in for systemd. Its daemons are held to the same checks as those of `echod`."""
    directory = tmp_path / "managed"
    directory.mkdir()
    with Manager(socket_directory / "notify") as stand_in, Launcher(directory) as launcher:
        stand_in.launcher = launcher
        yield stand_in


@pytest.fixture
def echod(tmp_path):
    """Starts daemons. Afterwards each must stop with status 0 and no sanitizer report."""
    with Launcher(tmp_path) as launcher:
        yield launcher


@pytest.fixture
def network():
    """For fixed ports. Start a daemon in it with wrapper=network.wrapper."""
    with Network() as namespace:
        yield namespace


@pytest.fixture
def routed():
    """A client and a server in two networks, with a router between them."""
    with RoutedPath() as path:
        yield path


@pytest.fixture
def udp():
    """Makes UDP clients, and closes them afterwards."""
    with contextlib.ExitStack() as stack:
        yield lambda *where, **options: stack.enter_context(
            contextlib.closing(UdpClient(*where, **options)))


@pytest.fixture
def dtls_client():
    """Makes DTLS clients that have sent nothing yet, and closes them afterwards."""
    with contextlib.ExitStack() as stack:
        yield lambda port, **options: stack.enter_context(
            contextlib.closing(DtlsClient(port, **options)))


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session")
def identity(authority):
    return authority.issue("server")


@pytest.fixture(scope="session")
def tls(identity):
    """Settings for TLS, from files: making the self-signed RSA key would slow every start."""
    return identity.settings


@pytest.fixture(scope="session")
def psk():
    """An identity and its key."""
    return "device-1", b"sixteen byte key"


@pytest.fixture(scope="session")
def psk_file(tmp_path_factory, psk):
    path = tmp_path_factory.mktemp("keys") / "keys.psk"
    path.write_text(f"other:00112233\n{psk[0]}:{psk[1].hex()}\n")
    return path


@pytest.fixture(scope="session")
def dtls(tls, psk_file):
    """Settings for DTLS, for clients with a key and without."""
    return tls | {"ssl": None, "protocol": "udp", "dtls": True, "ssl_psk_file": psk_file,
                  "ssl_client_auth": "none"}


@pytest.fixture(params=["plain", "tls"])
def transport(request):
    """Settings that run a test twice: over plain TCP and over TLS."""
    return request.getfixturevalue("tls") if request.param == "tls" else {}
