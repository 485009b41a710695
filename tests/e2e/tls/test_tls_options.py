"""Versions, ciphers and ALPN, and the line that a failed handshake logs."""

import ssl

import pytest

from harness.certificates import openssl
from harness.clients import TlsClient, client_hello, tls_context

FAILED = "tls handshake failed"
TLS_1_2, TLS_1_3 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3


def offering(*protocols):
    context = tls_context()
    context.set_alpn_protocols(protocols)
    return context


def failure_of(daemon, context):
    with pytest.raises(ssl.SSLError):
        daemon.connect(context=context)
    return daemon.log.wait_for(FAILED)


@pytest.mark.parametrize("bound, served, refused, offer", [
    ({"ssl_min_version": "1.3"}, "TLSv1.3", TLS_1_2, "1.2"),
    ({"ssl_max_version": "1.2"}, "TLSv1.2", TLS_1_3, "1.3"),
], ids=["min", "max"])
def test_version_bounds_hold(echod, tls, bound, served, refused, offer):
    daemon = echod.start(**tls, **bound)
    assert daemon.connect().tls.version() == served
    line = failure_of(daemon, tls_context(version=refused))
    assert (line["reason"], line["versions"]) == ("unsupported protocol", offer)


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion:DeprecationWarning")
@pytest.mark.parametrize("ciphers", [None, "@SECLEVEL=0"])
def test_tls_1_0_is_served_only_on_request(echod, tls, ciphers):
    old = tls_context(version=ssl.TLSVersion.TLSv1, ciphers="DEFAULT:@SECLEVEL=0")
    daemon = echod.start(**tls)
    assert failure_of(daemon, old)["versions"] == "1.0"
    daemon.reload(ssl_min_version="1.0", ssl_ciphers=ciphers)
    client = daemon.connect(context=old)
    assert client.echoes(bytes(range(256)) * 1000) and client.tls.version() == "TLSv1"


@pytest.mark.parametrize("oldest", ["1.0", "1.2"])
def test_system_cipher_list_does_not_narrow_the_default(echod, tls, tmp_path, oldest):
    system = tmp_path / "openssl.cnf"
    system.write_text("openssl_conf = init\n[init]\nssl_conf = ssl\n[ssl]\nsystem_default = all\n"
                      "[all]\nCipherString = aRSA\n")
    daemon = echod.start(**tls, ssl_min_version=oldest, env={"OPENSSL_CONF": str(system)})
    assert "ECDSA" in daemon.connect(context=tls_context(version=TLS_1_2)).tls.cipher()[0]


def test_cipher_lists_decide_the_cipher(echod, tls):
    ciphers = {TLS_1_2: "ECDHE-ECDSA-CHACHA20-POLY1305", TLS_1_3: "TLS_AES_128_GCM_SHA256"}
    daemon = echod.start(**tls, ssl_ciphers=ciphers[TLS_1_2], ssl_ciphersuites=ciphers[TLS_1_3])
    for version, cipher in ciphers.items():
        assert daemon.connect(context=tls_context(version=version)).tls.cipher()[0] == cipher


@pytest.mark.parametrize("settings, words", [
    ({"ssl_ciphers": "ECDHE-RSA-AES128-GCM-SHA256"}, ["ssl_ciphers", "ssl_certificate"]),
    ({"ssl_ciphers": "ECDHE+AESGCM", "ssl_min_version": "1.0", "ssl_max_version": "1.1"},
     ["ssl_ciphers", "ssl_max_version"]),
    ({"ssl_ciphers": "NONSENSE"}, ["ssl_ciphers", "NONSENSE"]),
    ({"ssl_ciphersuites": "NONSENSE"}, ["ssl_ciphersuites", "NONSENSE"]),
    ({"ssl_min_version": "1.3", "ssl_max_version": "1.2"}, ["ssl_min_version", "ssl_max_version"]),
    ({"ssl_client_auth": "require"}, ["ssl_client_auth", "ssl_client_ca"]),
])
def test_settings_that_cannot_work_are_refused(echod, tls, settings, words):
    message = echod.refusal("-c", echod.config(**tls, **settings))
    assert all(word in message for word in words), message


def test_dsa_key_is_refused_since_no_default_cipher_can_use_it(echod):
    parameters, key, certificate = (echod.directory / name for name in ("dsa", "key", "pem"))
    openssl("dsaparam", "-out", parameters, "2048")
    openssl("req", "-x509", "-config", "/dev/null", "-noenc", "-subj", "/CN=old",
            "-newkey", f"dsa:{parameters}", "-keyout", key, "-out", certificate)
    path = echod.config(ssl=True, ssl_certificate=certificate, ssl_key=key)
    assert "ssl_certificate (DSA)" in echod.refusal("--check", "-c", path)


def test_alpn_follows_the_order_of_the_server(echod, tls):
    daemon = echod.start(**tls, ssl_alpn=["mqtt", "echo"])
    for offers, chosen in [(["echo", "mqtt"], "mqtt"), (["h2", "echo"], "echo"), ([], None)]:
        assert daemon.connect(context=offering(*offers)).tls.selected_alpn_protocol() == chosen
    line = failure_of(daemon, offering("h2", "mqt"))
    assert (line["reason"], line["alpn"]) == ("no application protocol", "h2,mqt")


def test_text_from_a_client_stays_on_its_line(echod, tls):
    daemon = echod.start(**tls, ssl_alpn=["echo"])
    client = TlsClient(daemon.connect_tcp().socket, offering('a"\nb'), hostname='one\ntwo "x"')
    with pytest.raises(ssl.SSLError):
        client.handshake()
    line = daemon.log.wait_for(FAILED)
    assert "one" in line["sni"] and "two" in line["sni"] and line["alpn"].endswith("b")
    assert daemon.log.other_lines == []


def test_a_client_that_distrusts_the_server_is_logged_with_its_alert(echod, tls):
    daemon = echod.start(**tls)
    client = daemon.connect_tcp()
    with ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_socket(
            client.socket, server_hostname="localhost", do_handshake_on_connect=False) as wrapped:
        with pytest.raises(ssl.SSLCertVerificationError):
            wrapped.do_handshake(block=True)
        assert daemon.log.wait_for(FAILED)["alert_received"] == "unknown CA"


def test_a_client_that_stalls_or_hangs_up_is_logged(echod, tls):
    daemon = echod.start(**tls, handshake_timeout=1)
    staller, leaver = daemon.connect_tcp(), daemon.connect_tcp()
    staller.send(client_hello())
    leaver.send(client_hello())
    leaver.send_fin()
    assert "hung up" in daemon.log.wait_for(FAILED, client=leaver.name)["reason"]
    assert "handshake_timeout" in daemon.log.wait_for(FAILED, client=staller.name)["reason"]


def test_failures_are_logged_at_a_limited_rate(echod, tls):
    daemon = echod.start(**tls)
    for _ in range(100):
        client = daemon.connect_tcp()
        client.send(b"not a handshake\n")
        client.wait_until_dropped()
    assert 0 < len(daemon.log.find(FAILED)) < 50


@pytest.mark.parametrize("cipher", ["ECDHE-RSA-AES128-SHA256", "AES128-GCM-SHA256"])
@pytest.mark.parametrize("strict, lax", [
    (None, "DEFAULT"), ("@SECLEVEL=2", "@SECLEVEL=0"), ("@STRENGTH", "DEFAULT:@STRENGTH")])
def test_cbc_and_rsa_key_exchange_are_served_only_on_request(echod, cipher, strict, lax):
    old = tls_context(version=TLS_1_2, ciphers=cipher)
    daemon = echod.start(ssl=True, ssl_ciphers=strict)
    assert daemon.connect(context=tls_context(version=TLS_1_2)).echoes()
    with pytest.raises(ssl.SSLError):
        daemon.connect(context=old)
    assert daemon.log.wait_for("tls handshake failed")["reason"] == "no shared cipher"
    daemon.reload(ssl_ciphers=lax)
    assert daemon.connect(context=old).echoes()


@pytest.mark.parametrize("version, offered, chosen", [
    (TLS_1_3, None, "TLS_AES_128_GCM_SHA256"),
    (TLS_1_2, "AES256+AESGCM:CHACHA20:AESGCM", "ECDHE-ECDSA-AES128-GCM-SHA256"),
    (TLS_1_2, "CHACHA20:AESGCM", "ECDHE-ECDSA-CHACHA20-POLY1305"),
])
def test_server_prefers_aes_128_unless_the_client_puts_chacha_first(echod, tls, version, offered,
                                                                    chosen):
    client = echod.start(**tls).connect(context=tls_context(version=version, ciphers=offered))
    assert client.tls.cipher()[0] == chosen


@pytest.mark.parametrize("family, cipher", [("ECDHE:!aNULL", "ECDHE-ECDSA-NULL-SHA"),
                                            ("HIGH", "AECDH-AES128-SHA")])
def test_null_and_anonymous_ciphers_are_served_only_by_name(echod, tls, family, cipher):
    client = tls_context(version=TLS_1_2, ciphers=f"{cipher}:@SECLEVEL=0")
    daemon = echod.start(**tls, ssl_min_version="1.0", ssl_ciphers=family)
    assert failure_of(daemon, client)["reason"] == "no shared cipher"
    daemon.reload(ssl_ciphers=cipher)
    assert daemon.connect(context=client).echoes()
