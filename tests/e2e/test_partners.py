"""The clients that people reach for."""

import hashlib
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.launcher import skip_memory_bound_if_sanitized
from harness.machine import require_program
from harness.partners import converse

MIB = 1024 * 1024


def test_nc_gets_its_echo(echod):
    assert converse([require_program("nc"), "-N", "127.0.0.1", echod.start().port])


@pytest.mark.parametrize("version", ["-tls1_2", "-tls1_3"])
def test_openssl_s_client_gets_its_echo_from_the_ssl_flag_alone(echod, version):
    port = echod.start("--ssl").port
    assert converse([require_program("openssl"), "s_client", version, "-brief",
                     "-connect", f"127.0.0.1:{port}"])


@pytest.mark.parametrize("version", ["TLS1.2", "TLS1.3"])
def test_gnutls_cli_gets_its_echo_from_the_ssl_flag_alone(echod, version):
    port = echod.start("--ssl").port
    assert converse([require_program("gnutls-cli"), "--insecure", "--port", port,
                     f"--priority=NORMAL:-VERS-ALL:+VERS-{version}", "127.0.0.1"])


def test_gnutls_cli_verifies_a_pem_chain(echod, tls, authority):
    assert converse([require_program("gnutls-cli"), "--x509cafile", authority.root,
                     "--port", echod.start(**tls).port, "127.0.0.1"])


def feed_random(pipe, mebibytes):
    digest = hashlib.sha256()
    with pipe:
        for _ in range(mebibytes):
            block = os.urandom(MIB)
            digest.update(block)
            pipe.write(block)
    return digest.hexdigest()


@pytest.mark.parametrize("mebibytes", [16, pytest.param(1024, marks=pytest.mark.slow)])
def test_random_bytes_come_back_identical_through_socat_under_32_mib(echod, transport, mebibytes):
    daemon = echod.start(worker_threads=4, **transport)
    target = "OPENSSL:127.0.0.1:{},verify=0" if transport else "TCP:127.0.0.1:{}"
    command = ["timeout", "300", require_program("socat"), "-t30", "-", target.format(daemon.port)]
    returned = hashlib.sha256()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as socat, \
            ThreadPoolExecutor(1) as pool:
        sent = pool.submit(feed_random, socat.stdin, mebibytes)
        while block := socat.stdout.read(MIB):
            returned.update(block)
    assert socat.returncode == 0
    assert returned.hexdigest() == sent.result()
    skip_memory_bound_if_sanitized()
    assert daemon.process.peak_memory() < 32 * MIB
