"""The test authority and the devices that are hard to serve: RSA only, no clock, a secure element,
and one that pins the server."""

import os
import re
import shutil
import subprocess

import pytest

from harness.certificates import openssl
from harness.clients import tls_context
from harness.launcher import EXIT_USAGE, SOURCE_ROOT
from harness.libraries import mbedtls
from harness.machine import own_mounts, require_program
from harness.partners import converse, talk
from harness.recipes import command_on_the_page


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def issuing(tmp_path):
    return {"ssl": True, "ssl_authority": tmp_path / "authority"}


def describe(path, form="PEM"):
    return subprocess.check_output(["openssl", "x509", "-noout", "-text", "-inform", form, "-in",
                                    path], text=True)


def presented(daemon, name=None):
    return daemon.connect(name).tls.getpeercert(True)


def public_key(certificate):
    return subprocess.check_output(["openssl", "x509", "-inform", "DER", "-noout", "-pubkey"],
                                   input=certificate)


@pytest.mark.slow
def test_rsa_only_device_without_a_clock_does_mutual_tls(echod, tmp_path):
    flags = command_on_the_page("ssl_authority_key=rsa")[1:]
    daemon = echod.spawn("-c", "/dev/null", "-a", "127.0.0.1", "-p", "0", *flags).wait_until_ready()
    assert echod.run("-c", "/dev/null", *command_on_the_page("--issue sensor")[1:]).returncode == 0
    expired = echod.start(ssl=True, ssl_authority=tmp_path / "rsa", ssl_ciphers="DEFAULT",
                          ssl_fault="expired")

    def device(port):
        return [require_program("faketime"), "1970-01-01 00:00:05 UTC",
                *mbedtls(port, ca="rsa/ca.der"), "rsa", "cert=sensor.der", "certkey=sensor.key.der"]

    assert converse(device(daemon.port))
    assert "validity has expired" in talk(device(expired.port))[1]
    assert not list(tmp_path.glob("rsa/*-ec*"))


@pytest.mark.slow
@pytest.mark.parametrize("fault", ["none", "unknown-authority", "missing-intermediate",
                                   "bad-signature", "self-signed"])
def test_nothing_of_an_rsa_authority_needs_a_curve(echod, issuing, tmp_path, fault):
    daemon = echod.start(**issuing, ssl_authority_key="rsa", ssl_fault=fault)
    (tmp_path / "leaf.der").write_bytes(presented(daemon))
    assert not re.search("ecdsa|ecPublicKey", describe("leaf.der", "DER"))


def test_key_that_differs_from_the_authority_is_an_error_only_if_it_is_set(echod, issuing, tls):
    settings = issuing | tls | {"ssl_client_auth": "require"}
    echod.start(**settings, ssl_authority_key="rsa").stop()
    printed = echod.run("--print-config", "-c", echod.config(**settings)).stdout
    assert echod.run("--check", "-c", echod.write(printed)).returncode == 0
    assert 'has an "rsa" key' in echod.refusal("-c", echod.config(**settings,
                                                                  ssl_authority_key="ec"))


def test_keys_and_certificates_survive_a_restart_while_their_names_stay(echod, issuing):
    def start(second_name):
        return echod.start(**issuing, listeners=[{"name": "a", "ssl_names": ["a.example"]},
                                                 {"name": "b", "ssl_names": [second_name]},
                                                 {"name": "own"}])

    before, after = ([presented(daemon, name) for name in ("a", "b", "own")]
                     for daemon in (start("b.example"), start("c.example")))
    assert [first == second for first, second in zip(before, after)] == [True, False, True]
    assert public_key(before[1]) == public_key(after[1])
    assert not any(path.stat().st_mode & 0o077 for path in issuing["ssl_authority"].glob("*.key"))


def test_daemons_that_start_at_once_present_the_same(echod, issuing):
    daemons = [echod.launch(issuing) for _ in range(3)]
    assert len({presented(each.wait_until_ready()) for each in daemons}) == 1
    assert not list(issuing["ssl_authority"].glob("*.new"))


def test_damaged_certificate_is_replaced_but_a_damaged_key_is_an_error(echod, issuing):
    directory, first = issuing["ssl_authority"], presented(echod.start(**issuing))
    (directory / "server-ec.pem").write_text("rubbish")
    assert public_key(presented(echod.start(**issuing))) == public_key(first)
    for path in directory.glob("ca.*"):
        path.unlink()
    assert echod.start(**issuing).connect(context=tls_context(ca=directory / "ca.pem")).echoes()
    (directory / "server-ec.key").write_text("")
    assert "server-ec.key cannot be used" in echod.refusal("-c", echod.config(**issuing))


def test_directory_that_cannot_be_written_still_serves(echod, issuing, tls):
    directory = issuing["ssl_authority"]
    echod.start(**issuing | tls, ssl_client_auth="require").stop()
    daemon = echod.start(**issuing, wrapper=own_mounts(
        f"mount --bind {directory} {directory} && mount -o remount,bind,ro {directory}"))
    assert daemon.connect(context=tls_context(ca=directory / "ca.pem")).echoes()
    assert "cannot keep the server's key" in daemon.log.text and len(os.listdir(directory)) == 3


def make_request(form):
    openssl("req", "-new", "-config", "/dev/null", "-noenc", "-newkey", "ec", "-pkeyopt",
            "ec_paramgen_curve:P-256", "-subj", "/CN=root", "-keyout", "inside.key", "-outform",
            form, "-out", "element.csr", "-addext", "basicConstraints=CA:TRUE", "-addext",
            "subjectAltName=DNS:bank.example")


@pytest.mark.parametrize("form", ["PEM", "DER"])
def test_request_of_a_secure_element_gives_only_its_key(echod, issuing, tmp_path, form):
    daemon = echod.start(**issuing, ssl_client_auth="require")
    shutil.copy(SOURCE_ROOT / "conf/examples/device.conf", tmp_path)
    make_request(form)
    assert echod.run(*command_on_the_page("--csr")[1:]).returncode == 0
    assert sorted(path.name for path in tmp_path.glob("element.*")) == [
        "element.csr", "element.der", "element.pem"]
    text = describe("element.der", "DER")
    assert re.search("CN ?= ?element", text) and "CA:FALSE" in text and "bank" not in text
    context = tls_context(ca="ca.pem")
    context.load_cert_chain("element.pem", "inside.key")
    assert daemon.connect(context=context).echoes()


def test_requested_key_is_made_usable_or_gets_a_warning(echod, issuing, tls):
    config = echod.start(**issuing | tls, ssl_client_auth="require").config_path
    for name, key in [("weak", ["rsa:1024"]), ("explicit", [
            "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-pkeyopt", "ec_param_enc:explicit"])]:
        openssl("req", "-new", "-noenc", "-subj", "/CN=a", "-keyout", "key", "-out", "request",
                "-newkey", *key)
        result = echod.run("-c", config, "--issue", name, "--csr", "request")
        assert (result.returncode, "only 1024 bits" in result.stderr) == (0, name == "weak")
    assert "prime256v1" in describe("explicit.pem")


def test_request_that_is_wrong_is_refused(echod, issuing, tls, tmp_path):
    config = echod.start(**issuing | tls, ssl_client_auth="require").config_path
    make_request("DER")
    good = (tmp_path / "element.csr").read_bytes()
    for content, cause in [(good.replace(b"root", b"boot"), "wrong signature"),
                           (good[:-9], "no certificate request"), (b"", "element.csr"),
                           (tls["ssl_certificate"].read_bytes(), "no certificate request")]:
        (tmp_path / "element.csr").write_bytes(content)
        assert cause in echod.refusal("-c", config, "--issue", "element", "--csr", "element.csr")
    assert not (tmp_path / "element.pem").exists()


def test_server_certificate_is_for_a_gateway(echod, issuing, tls, tmp_path):
    config = echod.start(**issuing | tls, ssl_client_auth="require").config_path
    assert echod.run("-c", config, "--issue", "localhost", "--server").returncode == 0
    gateway = echod.start(ssl=True, ssl_certificate=tmp_path / "localhost.der",
                          ssl_key=tmp_path / "localhost.key.der")
    assert gateway.connect(context=tls_context(ca="ca.pem")).echoes()
    assert "host name" in echod.refusal("-c", config, "--server", "--issue", "a/b",
                                        status=EXIT_USAGE)
