"""Command lines for a client on each TLS library, with the same options."""

import functools
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from .launcher import SOURCE_ROOT
from .machine import require_program

LIBRARIES = ["OpenSSL", "GnuTLS", pytest.param("Mbed TLS", marks=pytest.mark.slow)]


@functools.cache
def _build_mbedtls_client():
    if not os.path.exists("/usr/include/mbedtls/ssl.h"):
        pytest.skip("the headers of Mbed TLS are not installed")
    directory = tempfile.TemporaryDirectory(prefix="echod-")
    subprocess.run([require_program("cc"), "-o", Path(directory.name, "client"),
                    SOURCE_ROOT / "tests/e2e/partners/mbedtls_client.c",
                    "-lmbedtls", "-lmbedx509", "-lmbedcrypto"], check=True)
    return directory


def mbedtls(port, dtls=False, ca=None, psk=None, host="localhost"):
    return [Path(_build_mbedtls_client().name, "client"), port, f"host={host}", *["dtls"] * dtls,
            *([f"ca={ca}"] if ca else []),
            *([f"identity={psk[0]}", f"key={psk[1].decode()}"] if psk else [])]


def gnutls(port, dtls=False, ca=None, psk=None, host="localhost"):
    return [require_program("gnutls-cli"), "--port", port, *["--udp"] * dtls,
            *(["--x509cafile", ca, "--verify-hostname", host] if ca else []),
            *(["--pskusername", psk[0], "--pskkey", psk[1].hex(),
               "--priority", "NORMAL:+ECDHE-PSK:+DHE-PSK:+PSK"] if psk else []), "127.0.0.1"]


def openssl(port, dtls=False, ca=None, psk=None, host="localhost"):
    return [require_program("openssl"), "s_client", "-brief", "-connect", f"127.0.0.1:{port}",
            "-verify_return_error", *["-dtls1_2"] * dtls,
            *(["-CAfile", ca, "-verify_hostname", host] if ca else []),
            *(["-psk_identity", psk[0], "-psk", psk[1].hex()] if psk else [])]


def client_on(library, port, **options):
    """It verifies the server by `ca`, or by `psk`, which is an identity and a key."""
    command = {"OpenSSL": openssl, "GnuTLS": gnutls, "Mbed TLS": mbedtls}[library]
    return list(map(str, command(port, **options)))
