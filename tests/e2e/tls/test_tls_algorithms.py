"""Groups, signature algorithms and rare ciphers: the trial at load, and the log of a handshake."""

import ssl

import pytest

from harness.certificates import openssl
from harness.clients import tls_context
from harness.machine import require_cipher
from harness.partners import converse, talk

WARNING = "a client with default settings cannot connect; it must offer these"


def s_client(daemon, flags):
    return ["openssl", "s_client", "-brief", "-connect", f"127.0.0.1:{daemon.port}", *flags.split()]


@pytest.fixture
def own_key(tmp_path):
    def make(*kind):
        openssl("req", "-x509", "-config", "/dev/null", "-noenc", "-subj", "/CN=own", "-newkey",
                *kind, "-keyout", tmp_path / "own.key", "-out", tmp_path / "own.pem")
        return {"ssl": True, "ssl_certificate": "own.pem", "ssl_key": "own.key"}

    return make


def test_established_line_has_what_was_agreed(echod, tls, authority, identity):
    daemon = echod.start(**tls, ssl_alpn=["echo"], ssl_groups="P-384, X25519",
                         ssl_client_ca=authority.intermediate)
    assert converse(s_client(daemon, f"-groups P-256:P-384 -servername lab.example -alpn echo "
                                     f"-cert {identity.certificate} -key {identity.key}"))
    established = daemon.log.wait_for("tls established")
    assert established.level == "debug" and list(established.items())[2:] == [
        ("version", "TLSv1.3"), ("cipher", "TLS_AES_128_GCM_SHA256"), ("group", "secp384r1"),
        ("sni", "lab.example"), ("alpn", "echo"), ("resumed", "false"), ("subject", "CN=server"),
        ("id", "1")]


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_name_outlasts_a_resumption(echod, tls, version):
    daemon, context = echod.start(**tls, greeting="{sni}"), tls_context(version=version)
    first = daemon.connect(context=context)
    assert first.receive_line() == "localhost\n"
    second = daemon.connect(context=context, session=first.tls.session)
    assert second.receive_line() == "localhost\n" and second.tls.session_reused
    assert daemon.log.wait_for("tls established", resumed="true")["sni"] == "localhost"


@pytest.mark.parametrize("flags, group", [("-tls1_2 -groups X25519:P-256", "secp256r1"),
                                          ("-tls1_3 -groups X25519:P-256", "x25519"),
                                          ("-tls1_3 -groups X448:X25519:P-256", "secp256r1")])
def test_order_of_groups_holds_unless_a_key_share_saves_a_round_trip(echod, tls, flags, group):
    daemon = echod.start(**tls, ssl_groups="P-256:X25519")
    assert converse(s_client(daemon, flags))
    assert daemon.log.wait_for("tls established")["group"] == group


def test_signature_algorithms_choose_the_certificate(echod):
    daemon = echod.start(ssl=True, ssl_signature_algorithms="rsa_pss_rsae_sha384")
    has_echo, output = talk(s_client(daemon, ""))
    assert has_echo and "Hash used: SHA384" in output and "rsa" in output.lower()


@pytest.mark.parametrize("settings, flags, reason, field, value", [
    ({}, "-tls1_2 -groups brainpoolP384r1", "no shared groups", "groups", "brainpoolP384r1"),
    ({}, "-tls1_2 -groups X25519", "no shared groups", "groups", "x25519"),
    ({"ssl_groups": "P-256"}, "-tls1_3 -groups X448:P-521", "no shared groups", "groups",
     "x448,secp521r1"),
    *(({}, f"{version} -sigalgs rsa_pss_rsae_sha256:ed25519", "no shared signature algorithms",
       "signature_algorithms", "rsa_pss_rsae_sha256,ed25519")
      for version in ("-tls1_2", "-tls1_3")),
    ({"ssl_signature_algorithms": "ECDSA+SHA256:ed25519"}, "-tls1_2 -sigalgs ECDSA+SHA384",
     "no shared signature algorithms", "signature_algorithms", "ecdsa_secp384r1_sha384"),
    ({}, "-tls1_2 -cipher aRSA -groups P-256", "no shared cipher", "groups", "secp256r1"),
])
def test_reason_names_the_list_that_had_no_match(echod, tls, settings, flags, reason, field, value):
    daemon = echod.start(**tls, **settings)
    assert not converse(s_client(daemon, flags))
    failure = daemon.log.wait_for("tls handshake failed")
    assert (failure["reason"], failure[field]) == (reason, value)


@pytest.mark.parametrize("settings, flags", [
    ({"ssl_ciphers": "ECDHE+AESCCM"}, "-tls1_2 -cipher ECDHE-ECDSA-AES128-CCM8:@SECLEVEL=0"),
    ({"ssl_ciphersuites": "TLS_AES_128_CCM_8_SHA256"},
     "-ciphersuites TLS_AES_128_CCM_8_SHA256 -cipher ALL:@SECLEVEL=0"),
    ({"ssl_groups": "brainpoolP384r1"}, "-tls1_2 -groups brainpoolP384r1"),
    ({"ssl_ciphers": "eNULL:@SECLEVEL=0"}, "-tls1_2 -cipher eNULL:@SECLEVEL=0"),
])
def test_naming_a_rare_algorithm_makes_it_work(echod, settings, flags):
    assert converse(s_client(echod.start(ssl=True, **settings), flags))


def test_old_versions_bring_dhe_with_them(echod):
    require_cipher("DHE-RSA-AES128-SHA")
    daemon = echod.start(ssl=True, ssl_min_version="1.0")
    assert converse(s_client(daemon, "-tls1_2 -cipher DHE-RSA-AES128-SHA"))


@pytest.mark.parametrize("settings, words", [
    ({"ssl_ciphers": "eNULL", "ssl_max_version": "1.2"}, ["ssl_ciphers", "@SECLEVEL=0"]),
    ({"ssl_ciphers": "aNULL", "ssl_max_version": "1.2"}, ["ssl_ciphers", "@SECLEVEL=0"]),
    ({"ssl_ciphers": "PSK-AES128-CCM8"}, ["ssl_ciphers", "ssl_psk_file"]),
    ({"ssl_signature_algorithms": "ed25519"}, ["ssl_signature_algorithms", "(EC)"]),
    ({"ssl_groups": "ffdhe2048", "ssl_max_version": "1.2"}, ["ssl_groups (ffdhe2048)"]),
    ({"ssl_groups": "P-256:P256"}, ['ssl_groups has "P256"']),
    ({"ssl_signature_algorithms": "SHA256"}, ['ssl_signature_algorithms has "SHA256"']),
])
def test_what_no_client_could_use_is_refused(echod, tls, settings, words):
    message = echod.refusal("--check", "-c", echod.config(**tls, **settings))
    assert all(word in message for word in words), message


def test_ed25519_with_tls_1_1_is_refused(echod, own_key):
    config = echod.config(**own_key("ed25519"), ssl_min_version="1.0", ssl_max_version="1.1")
    assert "(ED25519)" in echod.refusal("--check", "-c", config)


def test_rare_cipher_is_served_with_a_warning_that_names_it(echod, tls, dtls):
    for settings in tls | {"ssl_max_version": "1.2"}, dtls:
        daemon = echod.start(**settings | {"ssl_psk_file": None},
                             ssl_ciphers="ECDHE-ECDSA-AES128-CCM8")
        assert daemon.log.wait_for(WARNING)["cipher"] == "ECDHE-ECDSA-AES128-CCM8"


def test_rare_curve_is_served_with_a_warning_that_names_it(echod, own_key):
    daemon = echod.start(**own_key("ec", "-pkeyopt", "ec_paramgen_curve:brainpoolP256r1"),
                         ssl_max_version="1.2")
    assert daemon.log.wait_for(WARNING)["curve"] == "brainpoolP256r1"
    assert converse(s_client(daemon, "-groups P-256:brainpoolP256r1"))
