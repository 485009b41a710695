"""Pre-shared keys, and their file."""

import base64
import ssl
import subprocess

import pytest

from harness.clients import tls_context
from harness.libraries import LIBRARIES, client_on, openssl
from harness.machine import require_cipher, require_program
from harness.partners import converse, talk

VERSIONS = ["-tls1_2", "-tls1_3"]
AGE_ADDEND_TAG = 0xae
SECRET = "5ec2e75ec2e75ec2e7"


@pytest.fixture
def keys(tls, psk_file):
    return tls | {"ssl_psk_file": psk_file, "greeting": "identity={psk_identity};",
                  "ssl_client_auth": "none"}


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_library_gets_in_by_its_key(echod, keys, psk, library):
    daemon = echod.start(**keys | {"greeting": None})
    assert converse(client_on(library, daemon.port, psk=psk))
    established = daemon.log.wait_for("tls established")
    assert (established["psk_identity"], established["resumed"]) == (psk[0], "false")


@pytest.mark.parametrize("flags, cipher", [
    (["-tls1_2", "-cipher", "PSK-AES128-CCM8:@SECLEVEL=0"], "PSK-AES128-CCM8"),
    (["-tls1_2", "-cipher", "PSK-AES128-CBC-SHA256"], "PSK-AES128-CBC-SHA256"),
    (["-tls1_2", "-cipher", "DHE-PSK-AES128-GCM-SHA256"], "DHE-PSK-AES128-GCM-SHA256"),
    (["-tls1_2", "-cipher", "ECDHE+CHACHA20:PSK-AES128-GCM-SHA256"], "PSK-AES128-GCM-SHA256"),
    (["-tls1_3"], "TLS_AES_128_GCM_SHA256"),
    (["-tls1_3", "-ciphersuites", "TLS_AES_128_CCM_8_SHA256", "-cipher", "ALL:@SECLEVEL=0"],
     "TLS_AES_128_CCM_8_SHA256"),
])
def test_ciphers_for_keys_are_offered_and_come_first(echod, keys, psk, flags, cipher):
    if cipher.startswith("DHE"):
        require_cipher(cipher)
    daemon = echod.start(**keys)
    has_echo, output = talk([*openssl(daemon.port, psk=psk), *flags])
    assert has_echo and f"identity={psk[0]};" in output
    assert daemon.log.wait_for("tls established")["cipher"] == cipher


@pytest.mark.parametrize("ciphers, served, refused", [
    ("DEFAULT", "PSK-AES128-CCM8", "RSA-PSK-AES128-CBC-SHA"),
    ("ECDHE+AESGCM:PSK-AES256-CCM", "PSK-AES256-CCM", "PSK-AES128-CCM8")])
def test_ssl_ciphers_chooses_the_ciphers_for_keys_only_if_it_names_some(
        echod, keys, psk, ciphers, served, refused):
    client = [*openssl(echod.start(**keys, ssl_ciphers=ciphers).port, psk=psk), "-tls1_2"]
    assert converse([*client, "-cipher", f"ECDHE+AESGCM:{served}:@SECLEVEL=0"])
    assert not converse([*client, "-cipher", f"{refused}:@SECLEVEL=0"])


@pytest.mark.parametrize("version", VERSIONS)
def test_identity_outlasts_a_resumption(echod, keys, psk, tmp_path, version):
    daemon = echod.start(**keys)
    assert converse([*openssl(daemon.port, psk=psk), version, "-sess_out", tmp_path / "session"])
    has_echo, output = talk([*openssl(daemon.port, psk=psk), version,
                             "-sess_in", tmp_path / "session"])
    assert has_echo and f"identity={psk[0]};" in output
    assert [event["resumed"] for event in daemon.log.find("tls established")] == ["false", "true"]


@pytest.mark.parametrize("version", VERSIONS)
def test_listener_without_keys_serves_a_client_that_has_one_by_certificate(
        echod, tls, psk, authority, version):
    daemon = echod.start(**tls)
    assert converse([*openssl(daemon.port, ca=authority.root, psk=psk), version])
    assert "psk_identity" not in daemon.log.wait_for("tls established")


def test_key_gets_a_suite_with_its_hash_or_the_log_says_that_there_is_none(echod, keys, psk):
    daemon = echod.start(**keys, ssl_ciphersuites="TLS_AES_256_GCM_SHA384:TLS_AES_128_GCM_SHA256")
    assert converse(openssl(daemon.port, psk=psk))
    assert daemon.connect().tls.cipher()[0] == "TLS_AES_256_GCM_SHA384"
    assert not converse([*openssl(daemon.port, psk=psk), "-ciphersuites", "TLS_AES_256_GCM_SHA384"])
    assert "hash" in daemon.log.wait_for("tls handshake failed")["reason"]


def test_old_ticket_is_no_unknown_identity(echod, keys):
    daemon, context = echod.start(**keys), tls_context(version=ssl.TLSVersion.TLSv1_3)
    first = daemon.connect(context=context)
    assert first.receive_line() == "identity=-;\n"
    daemon.reload()
    second = daemon.connect(context=context, session=first.tls.session)
    assert second.receive_line() == "identity=-;\n" and not second.tls.session_reused


def with_age_0(session):
    """OpenSSL sends a ticket's age in whole seconds, plus a number that came with the ticket."""
    head, *body, tail = session.splitlines()
    fields = base64.b64decode("".join(body))[4:]
    kept = b""
    while fields:
        length_size = fields[1] - 0x80 if fields[1] > 0x80 else 0
        size = 2 + length_size + int.from_bytes(fields[2:2 + length_size] or fields[1:2], "big")
        kept += fields[:size] * (fields[0] != AGE_ADDEND_TAG)
        fields = fields[size:]
    encoded = base64.encodebytes(b"\x30\x82" + len(kept).to_bytes(2, "big") + kept).decode()
    return f"{head}\n{encoded}{tail}\n"


def test_ticket_of_age_0_resumes_and_after_a_reload_is_passed_over(echod, keys, authority,
                                                                   tmp_path):
    daemon, path = echod.start(**keys), tmp_path / "session"
    client = [*openssl(daemon.port, ca=authority.root), "-tls1_3"]
    assert converse([*client, "-sess_out", path])
    path.write_text(with_age_0(path.read_text()))
    assert converse([*client, "-sess_in", path])
    daemon.reload()
    assert converse([*client, "-sess_in", path])
    assert [each["resumed"] for each in daemon.log.find("tls established")] == [
        "false", "true", "false"]


def test_dhe_has_2048_bits_though_old_versions_are_allowed(echod, keys, psk):
    require_cipher(cipher := "DHE-PSK-AES128-GCM-SHA256")
    daemon = echod.start(**keys, ssl_min_version="1.0")
    has_echo, output = talk([*openssl(daemon.port, psk=psk), "-tls1_2", "-cipher", cipher])
    assert has_echo and "DH, 2048 bits" in output


@pytest.mark.parametrize("version", [*VERSIONS, "-dtls1_2"])
@pytest.mark.parametrize("with_ca", [True, False])
def test_keys_keep_out_a_client_that_has_none_and_the_log_names_the_setting(
        echod, keys, psk, authority, version, with_ca):
    daemon = echod.start(**keys | {"ssl_client_auth": None}, protocol="tcp+udp",
                         ssl_client_ca=authority.root if with_ca else None)
    assert converse([*openssl(daemon.port, psk=psk), version])
    assert not converse([*openssl(daemon.port, ca=authority.root), version])
    assert "ssl_client_auth" in daemon.log.wait_for("tls handshake failed")["remedy"]


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name, reason", [("device-1", "wrong pre-shared key"),
                                          ("device-2", "unknown PSK identity")])
def test_log_tells_a_wrong_key_from_an_unknown_identity(
        echod, keys, authority, version, name, reason):
    daemon = echod.start(**keys)
    # It would take the certificate too.
    client = openssl(daemon.port, ca=authority.root, psk=(name, b"another key"))
    assert not converse([*client, version])
    failure = daemon.log.wait_for("tls handshake failed")
    assert (failure["reason"], failure["psk_identity"]) == (reason, name)


def test_over_dtls_an_unknown_identity_gets_an_alert_and_a_wrong_key_is_probable(
        echod, dtls, dtls_client, psk):
    daemon = echod.start(**dtls, handshake_timeout=2)
    with pytest.raises(ConnectionError):
        dtls_client(daemon.port, psk=('new\n"line', psk[1])).handshake()
    assert daemon.log.wait_for("tls handshake failed", reason="unknown PSK identity")[
        "psk_identity"] == r"new\x0a\"line"
    client = dtls_client(daemon.port, psk=(psk[0], b"another key")).pass_cookie_exchange()
    client.send_raw(*client.advance(client.receive_raw())[1])
    failure = daemon.log.wait_for("tls handshake failed", client=client.name)
    assert failure["reason"].startswith("probably a wrong pre-shared key")


def test_no_key_reaches_the_log_or_the_printed_settings(echod, keys, psk):
    daemon = echod.start(**keys, log_level="trace")
    assert converse(openssl(daemon.port, psk=psk))
    printed = echod.run("--print-config", "-c", daemon.config_path).stdout
    assert "ssl_psk_file" in printed
    for text in daemon.log.text, printed:
        assert psk[1].hex() not in text.lower() and psk[1].decode() not in text


def test_reload_reads_the_keys_again(echod, dtls, dtls_client, tmp_path):
    (path := tmp_path / "keys").write_text("old:0101\n")
    daemon = echod.start(**dtls | {"ssl_psk_file": path})
    old = dtls_client(daemon.port, psk=("old", b"\1\1")).handshake()
    path.write_text("new:0202\n")
    daemon.reload()
    assert old.echoes() and dtls_client(daemon.port, psk=("new", b"\2\2")).handshake().echoes()
    with pytest.raises(ConnectionError):
        dtls_client(daemon.port, psk=("old", b"\1\1")).handshake()


@pytest.mark.parametrize("name, content", [
    ("dev", "dev:aabb"), ("dev", "\ufeffdev:AABB\r\nother:0102\r\n"), ("dev", "x:0102\rdev:aabb\r"),
    ("dev", "# keys: all\n\n  dev : 0xaabb \t\n#dev:0102\n"), ("dev", "dev:aabb  # lab: desk 3\n"),
    ("dev", "dev:aabb\ndev:AABB\n"), ("urn:imei:49", "urn:imei:49:aabb\n"),
    ("gerät #1", "gerät #1:aabb\n"), ("i" * 255, "i" * 255 + ":aabb\n"),
], ids=lambda value: repr(value)[:24])
def test_file_as_people_save_it_gives_the_same_key(
        echod, dtls, dtls_client, tmp_path, name, content):
    (path := tmp_path / "keys").write_bytes(content.encode())
    daemon = echod.start(**dtls | {"ssl_psk_file": path})
    assert dtls_client(daemon.port, psk=(name, b"\xaa\xbb")).handshake().echoes()


@pytest.mark.parametrize("name", ["plain", "urn:dev:1"])
def test_file_from_psktool_loads(echod, dtls, dtls_client, tmp_path, name):
    subprocess.run([require_program("psktool"), "-u", name, "-p", path := tmp_path / "keys"],
                   check=True, capture_output=True)
    key = bytes.fromhex(path.read_text().rpartition(":")[2])
    daemon = echod.start(**dtls | {"ssl_psk_file": path})
    assert dtls_client(daemon.port, psk=(name, key)).handshake().echoes()


@pytest.mark.parametrize("line, cause", [
    (SECRET, "no colon"), (f"dev {SECRET}", "no colon"), (f":{SECRET}", "identity"),
    ("i" * 257 + f":{SECRET}", "identity"), (f"dev:{SECRET}0", "hexadecimal"),
    (f"dev:{SECRET}zz", "hexadecimal"), ("dev:", "2 to 512"), ("dev:5e:c2:e7", "no colons"),
    ("dev:" + "ab" * 513, "2 to 512"), (f"first:{SECRET}", "two keys"), ("d\0v:aabb", "not text"),
], ids=lambda value: repr(value)[:24])
def test_bad_line_is_named_by_its_number_and_not_shown(echod, tls, tmp_path, line, cause):
    (path := tmp_path / "keys").write_text(f"first:0102\n\n{line}\n")
    message = echod.refusal("--check", "-c", echod.config(**tls, ssl_psk_file=path))
    assert f"ssl_psk_file {path}: " in message and "line 3" in message and cause in message
    assert SECRET not in message


@pytest.mark.parametrize("content, cause", [(b"# none\n", "holds no key"),
                                            ("dev:aabb".encode("utf-16"), "UTF-16")])
def test_file_without_keys_is_refused(echod, tls, tmp_path, content, cause):
    (path := tmp_path / "keys").write_bytes(content)
    assert cause in echod.refusal("--check", "-c", echod.config(**tls, ssl_psk_file=path))
