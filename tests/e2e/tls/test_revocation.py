"""A certificate that any CRL of its issuer lists is refused, and no other is."""

import pytest

from harness import probe
from harness.certificates import PAST, Authority, gets_in, openssl, run_ca
from harness.libraries import openssl as s_client
from harness.partners import converse

CURRENT = ["-crl_lastupdate", "20190101000000Z", "-crl_nextupdate", "20490101000000Z"]
NEWER_BUT_EXPIRED = ["-crl_lastupdate", PAST[0], "-crl_nextupdate", PAST[1]]
DELTA = [*CURRENT, "-crlexts", "delta"]
# The extension that makes a CRL a delta of the base with the number 1.
DELTA_SECTION = "[delta]\n2.5.29.27 = critical,ASN1:INTEGER:1\n"


@pytest.fixture(scope="module")
def revoked(authority):
    return authority.issue("revoked")


@pytest.fixture
def crl(tmp_path_factory):
    def make(issuer, flags, *certificates):
        folder = tmp_path_factory.mktemp("crl")
        for each in certificates:
            run_ca(issuer, folder / "index", "-revoke", each)
        run_ca(issuer, folder / "index", "-gencrl", *flags, "-out", folder / "crl",
               config=DELTA_SECTION)
        return folder / "crl"

    return make


def join(path, *files):
    path.write_text("".join(each.read_text() for each in files))
    return path


@pytest.mark.parametrize("has_empty_base", [False, True])
@pytest.mark.parametrize("flags", [CURRENT, NEWER_BUT_EXPIRED, DELTA],
                         ids=["current", "expired", "delta"])
def test_each_crl_refuses_whom_it_lists_and_nobody_else(
        echod, tls, identity, revoked, authority, crl, tmp_path, flags, has_empty_base):
    crls = [*[crl(authority.issuer, CURRENT)] * has_empty_base,
            crl(authority.issuer, flags, revoked.certificate)]
    daemon = echod.start("--udp", **tls, ssl_client_ca=join(tmp_path / "ca", *crls, authority.root))
    assert gets_in(daemon, identity) and not gets_in(daemon, revoked)
    assert [converse([*s_client(daemon.port, dtls=True, ca=authority.root), "-key", each.key,
                      "-cert", each.certificate, "-cert_chain", authority.intermediate])
            for each in (identity, revoked)] == [True, False]
    daemon.log.wait_for_many(2, "tls handshake failed", verify="certificate revoked")


@pytest.mark.parametrize("revokes", [True, False])
def test_roots_crl_counts_though_the_intermediate_is_trusted_too(
        echod, tls, identity, authority, crl, tmp_path, revokes):
    listed = crl(authority.root_identity, CURRENT, *[authority.intermediate] * revokes)
    trusted = join(tmp_path / "ca", authority.root, authority.intermediate, listed)
    assert gets_in(echod.start(**tls, ssl_client_ca=trusted), identity) != revokes


def test_crl_of_another_authority_with_the_same_name_refuses_nobody(
        echod, tls, identity, authority, crl, tmp_path):
    namesake = Authority(tmp_path)
    trusted = join(tmp_path / "ca", authority.root, namesake.intermediate, authority.intermediate,
                   crl(namesake.issuer, CURRENT, identity.certificate))
    assert gets_in(echod.start(**tls, ssl_client_ca=trusted), identity)


@pytest.mark.parametrize("name, size, cause", [("list.der", 100, "is damaged"),
                                               ("ca.crl", 0, "named as a CRL")])
def test_crl_that_a_download_cut_short_is_an_error(
        echod, tls, revoked, authority, crl, tmp_path, name, size, cause):
    (folder := tmp_path / "ca").mkdir()
    join(folder / "root.pem", authority.root)
    openssl("crl", "-in", crl(authority.issuer, CURRENT, revoked.certificate), "-outform", "der",
            "-out", folder / name)
    daemon = echod.start(**tls, ssl_client_ca=folder)
    (folder / name).write_bytes((folder / name).read_bytes()[:size])
    assert cause in daemon.refused_reload()
    assert not gets_in(daemon, revoked)


def test_serial_file_of_openssl_ca_is_no_crl(echod, tls, identity, authority, tmp_path):
    (folder := tmp_path / "ca").mkdir()
    join(folder / "root.pem", authority.root)
    (folder / "crlnumber").write_text("01\n")
    assert gets_in(echod.start(**tls, ssl_client_ca=folder), identity)


def test_der_crl_joined_to_pem_is_an_error(echod, tls, revoked, authority, crl, tmp_path):
    openssl("crl", "-in", crl(authority.issuer, CURRENT, revoked.certificate), "-outform", "der",
            "-out", der := tmp_path / "der")
    der.write_bytes(authority.root.read_bytes() + der.read_bytes())
    assert "mixes PEM with DER" in echod.refusal("--check", "-c",
                                                 echod.config(**tls, ssl_client_ca=der))


def test_echoprobe_refuses_a_server_that_a_crl_beside_its_authority_lists(
        echod, tls, revoked, authority, crl, tmp_path):
    trusted = join(tmp_path / "ca", authority.root,
                   crl(authority.issuer, DELTA, revoked.certificate))
    probe.text("-c 1 --ca", echod.start(**tls).port, trusted)
    assert "certificate revoked" in probe.text("-c 1 --ca", echod.start(**revoked.settings).port,
                                               trusted, status=probe.EXIT_NO_CONNECTION)[1]
