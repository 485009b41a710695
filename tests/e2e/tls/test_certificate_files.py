"""Certificates, keys and authorities in the forms that tools write them."""

import re
import shutil
import ssl
import subprocess

import pytest

from harness.certificates import gets_in, openssl
from harness.clients import tls_context
from harness.libraries import openssl as s_client
from harness.machine import require_program
from harness.partners import converse

NEW = "openssl req -x509 -config /dev/null -noenc -days 2"
EC = "-newkey ec -pkeyopt ec_paramgen_curve:P-256"
P12 = "openssl pkcs12 -export -in chain.pem -inkey key.pem"


@pytest.fixture(scope="module")
def rsa_identity(authority):
    return authority.issue("forms", "rsa")


@pytest.fixture
def make(tmp_path, authority, rsa_identity):
    """Runs shell commands beside the settings file, and the usual files."""
    for name, path in [("chain", rsa_identity.certificate), ("key", rsa_identity.key),
                       ("middle", authority.intermediate), ("root", authority.root)]:
        shutil.copy(path, tmp_path / f"{name}.pem")
    openssl("x509", "-in", rsa_identity.certificate, "-out", tmp_path / "leaf.pem")
    return lambda script: subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True,
                                         capture_output=True)


def served_chain(port):
    output = subprocess.run(["openssl", "s_client", "-connect", f"127.0.0.1:{port}"], text=True,
                            stdin=subprocess.DEVNULL, capture_output=True).stdout
    return [line.rpartition("=")[2].strip() for line in output.splitlines() if " s:" in line]


FORMS = {
    "reversed": "cat middle.pem leaf.pem key.pem >cert",
    "DER": "for f in leaf middle; do openssl x509 -in $f.pem -outform der; done >cert;"
           "openssl pkey -in key.pem -outform der >key",
    "DER and key": "(openssl pkcs8 -topk8 -nocrypt -in key.pem -outform der;"
                   "for f in leaf middle; do openssl x509 -in $f.pem -outform der; done) >cert",
    "PKCS#12": f"{P12} -passout pass: >cert",
    "PKCS#12 as both": f"{P12} -passout pass: | tee key >cert",
    "PKCS#12 with 3DES": f"{P12} -passout pass: -certpbe PBE-SHA1-3DES -macalg sha1 >cert",
    "bag attributes": f"{P12} -passout pass: | openssl pkcs12 -passin pass: -noenc >cert",
    "PKCS#1": "cp chain.pem cert; openssl rsa -in key.pem -traditional >key",
    "as text too": "(openssl x509 -text -in leaf.pem; cat middle.pem) >cert;"
                   "openssl pkey -text -in key.pem >key",
    "trusted": "(openssl x509 -trustout -in leaf.pem; cat middle.pem key.pem) >cert",
    "with parameters": "(openssl ecparam -name prime256v1; cat key.pem chain.pem) >cert",
    "from Windows": r"(printf '\357\273\277'; cat chain.pem key.pem) | sed 's/$/\r/' >cert",
    "indented": "cat chain.pem key.pem | sed 's/^/    /;G' >cert",
    "joined without newlines": 'for f in leaf middle key; do printf %s "$(cat $f.pem)"; done >cert',
}


@pytest.mark.parametrize("form", FORMS)
def test_form_loads_and_is_served_in_order(echod, make, tmp_path, authority, form):
    make(FORMS[form])
    daemon = echod.start(ssl=True, ssl_certificate="cert",
                         ssl_key="key" if (tmp_path / "key").exists() else None)
    assert daemon.connect(context=tls_context(ca=authority.root)).echoes()
    assert served_chain(daemon.port) == ["forms", "intermediate"]


def test_chain_from_the_root_down_is_turned_around(echod, make):
    make("cat root.pem middle.pem leaf.pem >cert")
    daemon = echod.start(ssl=True, ssl_certificate="cert", ssl_key="key.pem")
    assert served_chain(daemon.port) == ["forms", "intermediate", "root"]


def test_files_of_certtool_load(echod, make):
    require_program("certtool")
    make("certtool --generate-privkey --key-type ecdsa --outfile key; echo 'cn = tool' >template;"
         "certtool --generate-self-signed --load-privkey key --template template --outfile cert")
    assert served_chain(echod.start(ssl=True, ssl_certificate="cert", ssl_key="key").port) == [
        "tool"]


@pytest.mark.parametrize("key, script, remedy", [
    ("ssl_certificate", f"{P12} -passout pass:secret >bad", "needs a password"),
    ("ssl_certificate", f"{P12} -passout pass: -legacy >bad", "openssl pkcs12 -legacy"),
    ("ssl_certificate", f"(echo -----BEGIN PKCS12-----; {P12} -passout pass: | base64) >bad",
     "--outder"),
    ("ssl_certificate", "openssl crl2pkcs7 -nocrl -certfile chain.pem >bad", "-print_certs"),
    ("ssl_client_ca", "openssl crl2pkcs7 -nocrl -certfile root.pem -outform der >bad", "PKCS#7"),
    ("ssl_certificate", "openssl x509 -x509toreq -in leaf.pem -key key.pem >bad", "REQUEST"),
    ("ssl_certificate", "(cat leaf.pem; sed 3d middle.pem) >bad", "block number 2"),
    ("ssl_client_ca", "(head -n 4 middle.pem; cat root.pem) >bad", "block number 1"),
    ("ssl_client_ca", "(openssl x509 -in root.pem -outform der;"
                      "openssl x509 -in middle.pem -outform der | head -c 99) >bad", "damaged"),
    ("ssl_certificate", "iconv -t UTF-16 chain.pem >bad", "UTF-16"),
    ("ssl_certificate", r"printf '\376\355\376\355\0\0\0\2' >bad", "keytool"),
    ("ssl_certificate", "truncate -s 65M bad", "64 MiB"),
    ("ssl_key", "openssl pkcs8 -topk8 -in key.pem -passout pass:x -outform der >bad", "passphrase"),
    ("ssl_key", "openssl rsa -in key.pem -traditional -aes128 -passout pass:x >bad", "passphrase"),
    ("ssl_key", "openssl pkey -in key.pem -pubout >bad", "no PEM private key"),
    ("ssl_client_ca", "mkdir bad", "holds no certificate"),
])
def test_item_that_cannot_be_read_is_an_error_with_its_remedy(
        echod, make, tmp_path, key, script, remedy):
    make(script)
    settings = {"ssl": True, "ssl_certificate": "chain.pem", "ssl_key": "key.pem", key: "bad"}
    message = echod.refusal("--check", "-c", echod.config(**settings))
    assert f"{key} {tmp_path / 'bad'} " in message and remedy in message


def test_authoritys_key_does_not_make_the_authority_the_server(echod, tls, authority):
    config = echod.config(**tls | {"ssl_key": authority.intermediate.with_suffix(".key")})
    assert "does not match" in echod.refusal("--check", "-c", config)


@pytest.mark.parametrize("with_keys", [False, True])
@pytest.mark.parametrize("script, remedy", [
    (f"{NEW} -subj /CN=weak -newkey rsa:1536 -keyout key -out cert", "2048 bits"),
    (f"{NEW} -subj /CN=top {EC} -keyout top.key -out top.pem;"
     f"{NEW} -subj /CN=weak {EC} -keyout m.key -out m.pem -CA top.pem -CAkey top.key -sha1;"
     f"{NEW} -subj /CN=leaf {EC} -keyout key -out cert -CA m.pem -CAkey m.key; cat m.pem >>cert",
     "SHA-256")], ids=["key", "signature"])
def test_weak_certificate_names_both_remedies(
        echod, make, tmp_path, psk_file, script, remedy, with_keys):
    make(script)
    settings = {"ssl": True, "ssl_certificate": "cert", "ssl_key": "key",
                "ssl_psk_file": psk_file if with_keys else None}
    result = echod.run("--check", "-c", echod.config(**settings))
    # OpenSSL's release and security level decide whether it serves such a chain at all.
    if result.returncode == 0:
        assert re.search('clients will refuse.*subject="CN=weak" cause=".*weak', result.stderr)
    else:
        assert all(part in result.stderr for part in ("CN=weak", remedy, "@SECLEVEL=0"))
    assert echod.run("--check", "-c",
                     echod.config(**settings, ssl_ciphers="@SECLEVEL=0")).returncode == 0


@pytest.mark.parametrize("script", [
    "openssl x509 -in root.pem -outform der >ca",
    "openssl pkcs12 -export -nokeys -in root.pem -passout pass: >ca",
    "mkdir ca ca/old; cp root.pem ca; openssl rehash ca; echo notes >ca/.notes",
], ids=["DER", "PKCS#12", "directory"])
def test_client_ca_in_another_form_verifies(echod, make, tls, identity, script):
    make(script)
    daemon = echod.start(**tls, ssl_client_ca="ca")
    assert gets_in(daemon, identity) and daemon.log.at_least("warning") == []


def test_file_in_a_ca_directory_is_never_passed_over_in_silence(echod, make, tls, tmp_path):
    make("mkdir ca; cp root.pem ca; echo notes >ca/README")
    daemon = echod.start(**tls, ssl_client_ca="ca")
    assert daemon.log.wait_for("file holds no certificate")["file"] == str(tmp_path / "ca/README")
    make("head -n 4 middle.pem >ca/cut.pem")
    assert "ca/cut.pem is damaged" in daemon.refused_reload()


@pytest.mark.parametrize("version", ["-tls1_2", "-tls1_3"])
def test_700_authorities_verify_clients(echod, make, tls, identity, tmp_path, authority, version):
    make(f"{NEW} -subj /O={'o' * 60}/CN={'n' * 56}ZZZZ {EC} -keyout many.key -outform der >many")
    pattern = (tmp_path / "many").read_bytes()
    (tmp_path / "ca").write_text(authority.root.read_text() + "".join(
        ssl.DER_cert_to_PEM_cert(pattern.replace(b"ZZZZ", b"%04d" % number))
        for number in range(700)))
    daemon = echod.start(**tls, ssl_client_ca="ca")
    assert converse([*s_client(daemon.port, ca=authority.root), version, "-key", identity.key,
                     "-cert", identity.certificate, "-cert_chain", authority.intermediate])


@pytest.mark.parametrize("edit", ["1s/^/#/", "s/^/# /", "s/^/-- /"])
def test_authority_that_is_commented_out_is_not_trusted(echod, make, tls, identity, edit):
    make(f"{NEW} -subj /CN=other {EC} -keyout other.key >other.pem;"
         f"(sed '{edit}' root.pem; cat other.pem; sed '{edit}' middle.pem) >ca")
    assert not gets_in(echod.start(**tls, ssl_client_ca="ca"), identity)
