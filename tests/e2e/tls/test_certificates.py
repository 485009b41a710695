"""Self-signed certificates, PEM files, and the ways that those go wrong."""

import hashlib
import os
import shutil
import ssl

import pytest

from harness.certificates import FUTURE, LEAF_EXTENSIONS, PAST, Authority, openssl
from harness.clients import tls_context
from harness.metrics_port import MetricsPort


def served_certificate(daemon, **context_options):
    client = daemon.connect(context=tls_context(**context_options))
    assert client.echoes()
    return client.tls.getpeercert(binary_form=True)


@pytest.mark.parametrize("key", ["ECDSA", "RSA"])
def test_ssl_alone_serves_a_trustable_certificate_with_the_logged_fingerprint(echod, tmp_path, key):
    daemon = echod.start(ssl=True)
    only_this_key = {"version": ssl.TLSVersion.TLSv1_2, "ciphers": "a" + key}
    certificate = served_certificate(daemon, **only_this_key)
    logged = daemon.log.wait_for("self-signed certificate", key=key)
    assert logged["sha256"] == hashlib.sha256(certificate).digest().hex(":").upper()

    trusted = tmp_path / "trusted.pem"
    trusted.write_text(ssl.DER_cert_to_PEM_cert(certificate))
    assert served_certificate(daemon, ca=trusted, **only_this_key) == certificate


def test_each_daemon_makes_its_own_self_signed_certificate(echod):
    assert served_certificate(echod.start(ssl=True)) != served_certificate(echod.start(ssl=True))


@pytest.mark.parametrize("kind", ["ec", "rsa"])
def test_pem_chain_is_served_whole(echod, authority, kind):
    daemon = echod.start(**authority.issue(f"chain-{kind}", kind).settings)
    assert daemon.connect(context=tls_context(ca=authority.root)).echoes()
    assert daemon.log.find("self-signed certificate") == []


@pytest.mark.parametrize("order", [("certificate", "key"), ("key", "certificate")], ids="-".join)
def test_key_may_be_in_the_chains_file(echod, tmp_path, authority, identity, order):
    both = tmp_path / "both.pem"
    both.write_text("".join(getattr(identity, part).read_text() for part in order))
    daemon = echod.start(ssl=True, ssl_certificate=both)
    assert daemon.connect(context=tls_context(ca=authority.root)).echoes()


def test_relative_paths_start_at_the_settings_file(echod, authority, identity):
    shutil.copy(identity.certificate, echod.directory / "beside.pem")
    shutil.copy(identity.key, echod.directory / "beside.key")
    daemon = echod.start(ssl=True, ssl_certificate="beside.pem", ssl_key="beside.key")
    assert daemon.connect(context=tls_context(ca=authority.root)).echoes()


def test_each_listener_serves_its_own_certificate(echod, authority):
    daemon = echod.start(listeners=[{"name": name, **authority.issue(name).settings}
                                    for name in ("first", "second")])
    for name in ("first", "second"):
        client = daemon.connect(name, context=tls_context(ca=authority.root))
        assert client.tls.getpeercert()["subject"] == ((("commonName", name),),)


def test_expired_intermediate_draws_a_warning_and_sets_the_metric(echod, tmp_path):
    daemon = echod.start(**Authority(tmp_path, intermediate_dates=PAST).issue("leaf").settings,
                         metrics_port=0)
    assert daemon.log.wait_for("certificate has expired")["subject"] == "CN=intermediate"
    assert (MetricsPort(daemon).total("tls_certificate_expiry_timestamp_seconds")
            == ssl.cert_time_to_seconds("Jan 2 00:00:00 2020 GMT"))


@pytest.mark.parametrize("options, cause", [
    ({"dates": FUTURE}, "not yet valid"),
    ({"extensions": [*LEAF_EXTENSIONS, "extendedKeyUsage=clientAuth"]}, "purpose"),
    ({"extensions": LEAF_EXTENSIONS[:1]}, "subjectAltName")], ids=["date", "purpose", "name"])
def test_certificate_that_clients_refuse_draws_a_warning(echod, tmp_path, options, cause):
    config = echod.config(**Authority(tmp_path).issue("leaf", **options).settings)
    [warning] = echod.run("--check", "-c", config).stderr.splitlines()
    assert "clients will refuse" in warning and cause in warning


@pytest.mark.parametrize("prefix", ["", "other-"], ids=["same name", "another name"])
def test_wrong_intermediate_draws_a_warning(echod, identity, tmp_path, prefix):
    openssl("x509", "-in", identity.certificate, "-out", chain := tmp_path / "chain")
    chain.write_text(chain.read_text() + Authority(tmp_path, prefix).intermediate.read_text())
    daemon = echod.start(**identity.settings | {"ssl_certificate": chain})
    assert daemon.log.wait_for("clients will refuse the certificate")["subject"] == "CN=server"


def test_good_chain_draws_no_warning_with_its_root_or_without_its_intermediate(
        echod, identity, authority, tmp_path):
    openssl("x509", "-in", identity.certificate, "-out", tmp_path / "alone")
    (tmp_path / "all").write_text(authority.root.read_text() + identity.certificate.read_text())
    for name in "alone", "all":
        config = echod.config(**identity.settings | {"ssl_certificate": name})
        assert echod.run("--check", "-c", config).stderr == ""


def test_full_name_loses_its_last_dot(echod):
    daemon = echod.start(ssl=True, ssl_authority="ca", ssl_names=["localhost."])
    client = daemon.connect(context=tls_context(ca=echod.directory / "ca/ca.pem"))
    assert client.tls.getpeercert()["subjectAltName"] == (("DNS", "localhost"),)


@pytest.mark.parametrize("key", ["ssl_key", "ssl_psk_file"])
@pytest.mark.parametrize("folder_mode, file_mode, is_public", [
    (0o711, 0o604, True), (0o750, 0o644, False), (0o755, 0o640, False)])
def test_secret_that_everyone_can_reach_and_read_draws_a_warning(
        echod, tls, psk_file, socket_directory, key, folder_mode, file_mode, is_public):
    (inner := socket_directory / "inner").mkdir(0o755)
    settings = tls | {"ssl_psk_file": psk_file}
    os.chmod(path := shutil.copy(settings[key], inner), file_mode)
    socket_directory.chmod(folder_mode)
    if not all(folder.stat().st_mode & 1 for folder in socket_directory.parents):
        pytest.skip("the temporary folder is private")
    (link := echod.directory / "link").symlink_to(path)
    said = echod.run("--check", "-c", echod.config(**settings | {key: link})).stderr
    assert (f"can read a secret key={key} " in said) == is_public


@pytest.fixture(scope="module")
def bad_files(tmp_path_factory, authority, identity):
    directory = tmp_path_factory.mktemp("bad")
    (directory / "directory").mkdir()
    os.mkfifo(directory / "fifo")
    (directory / "empty").touch()
    (directory / "text").write_text("not a certificate\n")
    (directory / "truncated").write_text(identity.certificate.read_text()[:300])
    shutil.copy(identity.certificate, directory / "certificate")
    shutil.copy(identity.key, directory / "key")
    shutil.copy(authority.issue("other-ec").key, directory / "other-ec")
    shutil.copy(authority.issue("other-rsa", "rsa").key, directory / "other-rsa")
    openssl("pkey", "-in", identity.key, "-aes256", "-passout", "pass:secret",
            "-out", directory / "locked")
    return directory


@pytest.mark.parametrize("key, file, cause", [
    ("ssl_certificate", "missing", "No such file"),
    ("ssl_certificate", "directory", "not a file"),
    ("ssl_certificate", "fifo", "not a file"),
    ("ssl_certificate", "empty", "PEM"),
    ("ssl_certificate", "text", "PEM"),
    ("ssl_certificate", "truncated", "PEM"),
    ("ssl_certificate", "key", "PEM"),
    ("ssl_key", "missing", "No such file"),
    ("ssl_key", "certificate", "no PEM private key"),
    ("ssl_key", "other-ec", "does not match"),
    ("ssl_key", "other-rsa", "does not match"),
    ("ssl_key", "locked", "passphrase"),
])
def test_bad_file_is_one_line_with_place_path_and_cause(echod, tls, bad_files, key, file, cause):
    config = echod.config(**tls | {key: bad_files / file})
    line_number = 1 + [line.split()[0] for line in config.read_text().splitlines()].index(key)
    message = echod.refusal("-c", config)
    assert len(message.splitlines()) == 1
    assert message.startswith(f"{config}:{line_number}: ")
    assert f"{key} {bad_files / file}" in message and cause in message
    assert echod.refusal("-c", config, "--check") == message


def test_certificate_with_no_key_anywhere_asks_for_ssl_key(echod, tls):
    assert "ssl_key" in echod.refusal("-c", echod.config(**tls | {"ssl_key": None}))


def test_key_with_no_certificate_asks_for_ssl_certificate(echod, tls):
    assert "ssl_certificate" in echod.refusal("-c", echod.config(**tls | {"ssl_certificate": None}))
