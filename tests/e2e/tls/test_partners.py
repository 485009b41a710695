"""The clients that people reach for."""

import hashlib
import json
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.clients import tls_context
from harness.launcher import SOURCE_ROOT, skip_memory_bound_if_sanitized
from harness.libraries import mbedtls
from harness.machine import require_program
from harness.partners import converse
from harness.waiting import PATIENCE

MIB = 1024 * 1024
PARTNERS = SOURCE_ROOT / "tests/e2e/partners"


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


def test_python_ssl_socket_verifies_and_closes_properly(echod, tls, authority):
    plain = socket.create_connection(("127.0.0.1", echod.start(**tls).port), PATIENCE)
    with tls_context(authority.root).wrap_socket(plain, server_hostname="localhost") as client:
        client.sendall(b"hello")
        assert client.recv(5) == b"hello"
        assert client.unwrap().recv(1) == b""


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--ssl"]], ids=["plain", "tls"])
def test_ncat_gets_its_echo(echod, flags):
    assert converse([require_program("ncat"), *flags, "127.0.0.1", echod.start(*flags).port])


@pytest.mark.slow
@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
def test_java_gets_its_echo(echod, tls, authority, version):
    require_program("javac")
    assert converse([require_program("java"), PARTNERS / "JavaClient.java",
                     echod.start(**tls).port, authority.root, version])


@pytest.mark.slow
def test_mbedtls_gets_its_echo_from_a_pem_chain_and_from_the_ssl_flag_alone(echod, tls, authority):
    assert converse(mbedtls(echod.start(**tls).port, ca=authority.root))
    assert converse(mbedtls(echod.start("--ssl").port))


@pytest.mark.slow
def test_testssl_finds_nothing_but_the_self_signed_certificate(echod, tmp_path):
    report = tmp_path / "report.json"
    subprocess.run([require_program("testssl"), "--quiet", "--nodns", "none", "--warnings", "batch",
                    "--protocols", "--std", "--fs", "--server-defaults", "--server-preference",
                    "--vulnerable", "--jsonfile", report,
                    "--openssl", PARTNERS / "patient_openssl.sh",
                    f"127.0.0.1:{echod.start('--ssl', log_level='info').port}"],
                   stdin=subprocess.DEVNULL, timeout=900)
    verdicts = json.loads(report.read_text())
    assert {"TLS1_3", "heartbleed", "cert_chain_of_trust"} <= {
        each["id"].split()[0] for each in verdicts}
    about_the_scanner = ("engine_problem", "service")
    findings = {each["id"].split()[0]: each["finding"] for each in verdicts
                if each["severity"] not in ("OK", "INFO") and each["id"] not in about_the_scanner}
    # With no authority above it, the certificate has nobody to revoke it either.
    assert set(findings) == {"cert_chain_of_trust", "cert_revocation"}, findings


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
