"""Client certificates: who gets in, and what the log says of the others."""

import ssl

import pytest

from harness.certificates import PAST, Authority
from harness.clients import tls_context
from harness.machine import require_program
from harness.partners import converse

FAILED = "tls handshake failed"
VERSIONS = {"1.2": ssl.TLSVersion.TLSv1_2, "1.3": ssl.TLSVersion.TLSv1_3}
both_versions = pytest.mark.parametrize("version", VERSIONS)


@pytest.fixture(scope="module")
def other_authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("other"), prefix="other-")


@pytest.fixture(scope="module")
def devices(authority, other_authority):
    return {"good": authority.issue("good"), "stranger": other_authority.issue("stranger"),
            "expired": authority.issue("expired", dates=PAST), "none": None}


def s_client(port, ca, version, device, only_aes_128=False):
    return [require_program("openssl"), "s_client", "-connect", f"127.0.0.1:{port}", "-brief",
            "-servername", "localhost", "-CAfile", ca, "-verify_return_error",
            "-tls" + version.replace(".", "_"),
            *(["-cert", device.certificate, "-cert_chain", device.certificate, "-key", device.key]
              if device else []),
            *(["-cipher", "ECDHE-ECDSA-AES128-GCM-SHA256", "-ciphersuites",
               "TLS_AES_128_GCM_SHA256"] if only_aes_128 else [])]


def gnutls_cli(port, ca, version, device, only_aes_128=False):
    ciphers = ":-CIPHER-ALL:+AES-128-GCM" if only_aes_128 else ""
    return [require_program("gnutls-cli"), "--port", port, "--x509cafile", ca,
            "--sni-hostname", "localhost", "--verify-hostname", "localhost",
            "--priority", f"NORMAL:-VERS-ALL:+VERS-TLS{version}{ciphers}",
            *(["--x509certfile", device.certificate, "--x509keyfile", device.key]
              if device else []), "127.0.0.1"]


both_partners = pytest.mark.parametrize("partner", [s_client, gnutls_cli])


def context_of(device, version="1.3"):
    context = tls_context(version=VERSIONS[version])
    if device:
        context.load_cert_chain(device.certificate, device.key)
    return context


def gets_in(daemon, context, session=None):
    """In TLS 1.3 a refusal shows only at the first read."""
    try:
        return daemon.connect(context=context, session=session).echoes()
    except ssl.SSLError:
        return False


@both_partners
@both_versions
def test_good_certificate_gets_in(echod, tls, authority, devices, partner, version):
    daemon = echod.start(**tls, ssl_client_ca=authority.root)
    assert converse(partner(daemon.port, authority.root, version, devices["good"]))
    daemon.log.wait_for("closed")
    assert daemon.log.at_least("warning") == []


@both_partners
@both_versions
@pytest.mark.parametrize("device, evidence", [
    ("expired", {"verify": "certificate has expired", "subject": "CN=expired",
                 "alert_sent": "certificate expired"}),
    ("stranger", {"verify": "unable to get local issuer certificate", "subject": "CN=stranger",
                  "issuer": "CN=other-intermediate", "alert_sent": "unknown CA"}),
    ("none", {"reason": "peer did not return a certificate"}),
], ids=["expired", "stranger", "none"])
def test_log_names_what_is_wrong_with_the_certificate(echod, tls, authority, devices, partner,
                                                      version, device, evidence):
    daemon = echod.start(**tls, ssl_client_ca=authority.root)
    assert not converse(partner(daemon.port, authority.root, version, devices[device]))
    daemon.log.wait_for("closed", reason="tls_error")
    [line] = daemon.log.find(FAILED)
    assert {key: line.get(key) for key in evidence} == evidence, line
    assert (line["sni"], line["versions"]) == ("localhost", version)


@both_partners
@both_versions
def test_log_names_the_lack_of_a_shared_cipher(echod, tls, authority, devices, partner, version):
    daemon = echod.start(**tls, ssl_client_ca=authority.root, ssl_ciphers="ECDHE+AES256",
                         ssl_ciphersuites="TLS_AES_256_GCM_SHA384")
    assert not converse(partner(daemon.port, authority.root, version, devices["good"], True))
    line = daemon.log.wait_for(FAILED)
    assert line["reason"] == "no shared cipher"
    offer = "TLS_AES_128_GCM_SHA256" if version == "1.3" else "ECDHE-ECDSA-AES128-GCM-SHA256"
    assert offer in line["ciphers"].split(",")


@both_versions
@pytest.mark.parametrize("mode, admitted", [
    ("require", {"good"}), ("optional", {"good", "none"}), ("any", {"good", "expired", "stranger"}),
], ids=["require", "optional", "any"])
def test_each_mode_admits_its_own(echod, tls, authority, devices, version, mode, admitted):
    daemon = echod.start(**tls, ssl_client_auth=mode,
                         ssl_client_ca=None if mode == "any" else authority.root)
    assert {name for name, device in devices.items()
            if gets_in(daemon, context_of(device, version))} == admitted


def test_an_intermediate_alone_can_be_the_authority(echod, tls, authority, devices):
    daemon = echod.start(**tls, ssl_client_ca=authority.intermediate)
    assert gets_in(daemon, context_of(devices["good"]))
    assert not gets_in(daemon, context_of(devices["stranger"]))


@both_versions
@pytest.mark.parametrize("has_tickets", [True, False], ids=["tickets", "no-tickets"])
def test_resumption_works_until_a_reload_removes_the_authority(
        echod, tls, authority, other_authority, devices, tmp_path, version, has_tickets):
    bundle = tmp_path / "clients.pem"
    bundle.write_text(authority.root.read_text() + other_authority.root.read_text())
    daemon = echod.start(**tls, ssl_client_ca=bundle)
    context = context_of(devices["good"], version)
    if not has_tickets:
        context.options |= ssl.OP_NO_TICKET
    first = daemon.connect(context=context)
    assert first.echoes()
    second = daemon.connect(context=context, session=first.tls.session)
    assert second.echoes() and second.tls.session_reused

    bundle.write_text(other_authority.root.read_text())
    daemon.reload()
    assert not gets_in(daemon, context, second.tls.session)
    assert daemon.log.wait_for(FAILED)["subject"] == "CN=good"
    assert gets_in(daemon, context_of(devices["stranger"], version))
    assert first.echoes()


def test_listeners_that_differ_only_in_their_authority_each_admit_their_own(
        echod, tls, authority, other_authority, devices):
    daemon = echod.start(**tls, listeners=[{"ssl_client_ca": authority.root},
                                           {"ssl_client_ca": other_authority.root}])
    for listener, admitted in zip(daemon.listeners, ["good", "stranger"]):
        daemon.listeners = [listener]
        assert [name for name in ("good", "stranger")
                if gets_in(daemon, context_of(devices[name]))] == [admitted]
