"""The fixtures that every suite shares."""

import resource

import pytest

pytest.register_assert_rewrite("harness")

from harness.certificates import Authority  # noqa: E402
from harness.launcher import Launcher  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def raised_descriptor_limit():
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


@pytest.fixture
def echod(tmp_path):
    """Starts daemons. Afterwards each must stop with status 0 and no sanitizer report."""
    with Launcher(tmp_path) as launcher:
        yield launcher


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


@pytest.fixture(params=["plain", "tls"])
def transport(request):
    """Settings that run a test twice: over plain TCP and over TLS."""
    return request.getfixturevalue("tls") if request.param == "tls" else {}
