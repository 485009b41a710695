"""The test authority, its directory, and echod --issue."""

import os
import shutil
import socket
import ssl
import stat
import subprocess

import pytest

from harness.certificates import openssl
from harness.clients import TlsClient, tls_context
from harness.launcher import EXIT_FAILURE, EXIT_USAGE
from harness.libraries import mbedtls
from harness.partners import converse

FILES = ["ca.der", "ca.key", "ca.pem"]
SERVER_FILES = ["server-ec.key", "server-ec.pem", "server-rsa.key", "server-rsa.pem"]


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "state/authority"


@pytest.fixture
def issuing(directory):
    return {"ssl": True, "ssl_authority": directory}


@pytest.fixture
def made(echod, issuing, directory, tls):
    """An authority. With a certificate from a file, the daemon spends no time on an RSA key."""
    echod.start(**issuing | tls, ssl_client_auth="require").stop()
    return directory


@pytest.fixture
def desk(tmp_path, monkeypatch):
    (tmp_path / "desk").mkdir()
    monkeypatch.chdir(tmp_path / "desk")
    return tmp_path / "desk"


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_first_start_makes_an_authority_that_later_ones_keep(echod, issuing, directory):
    first = echod.start(**issuing, wrapper=["sh", "-c", 'umask 077; exec "$0" "$@"'])
    assert first.log.wait_for("test authority made")["file"] == str(directory / "ca.pem")
    before = contents(directory)
    assert {name: mode(directory / name) for name in before} == {
        name: 0o600 if name.endswith(".key") else 0o644 for name in FILES + SERVER_FILES}
    assert ssl.PEM_cert_to_DER_cert(before["ca.pem"].decode()) == before["ca.der"]
    first.reload()
    for daemon in first, echod.start(**issuing):
        assert daemon.connect(context=tls_context(ca=directory / "ca.pem")).echoes()
    assert contents(directory) == before


@pytest.mark.parametrize("key, size", [("ECDSA", "(256 bit)"), ("RSA", "(2048 bit)")])
def test_server_certificates_pass_a_strict_check_from_2000_to_2049(
        echod, issuing, directory, tmp_path, key, size):
    daemon = echod.start(**issuing)
    context = tls_context(directory / "ca.pem", ssl.TLSVersion.TLSv1_2, "a" + key)
    client = daemon.connect(context=context)
    (served := tmp_path / "served.pem").write_text(
        ssl.DER_cert_to_PEM_cert(client.tls.getpeercert(binary_form=True)))
    for moment in "Jan  1 00:00:01 2000 GMT", "Dec 31 23:59:58 2049 GMT":
        openssl("verify", "-x509_strict", "-check_ss_sig", "-purpose", "sslserver", "-attime",
                str(ssl.cert_time_to_seconds(moment)), "-CAfile", directory / "ca.pem", served)
    assert size in subprocess.check_output(["openssl", "x509", "-text", "-in", served], text=True)


def names_served(daemon, directory, connection=None, hostname="localhost"):
    client = TlsClient(connection or daemon.connect_tcp().socket,
                       tls_context(ca=directory / "ca.pem"), hostname)
    client.handshake()
    return set(client.tls.getpeercert()["subjectAltName"])


def test_names_default_to_the_hosts_own_and_follow_a_reload(echod, issuing, directory, network):
    network.add_address("192.0.2.7")
    daemon = echod.start(**issuing, wrapper=network.wrapper)
    with network.open_socket(daemon.port) as connection:
        assert names_served(daemon, directory, connection) >= {
            ("DNS", "localhost"), ("DNS", socket.gethostname()), ("IP Address", "127.0.0.1"),
            ("IP Address", "192.0.2.7"), ("DNS", "192.0.2.7")}
    daemon.reload(ssl_names=["*.lab.example", "198.51.100.1"])
    with network.open_socket(daemon.port) as connection:
        assert names_served(daemon, directory, connection, "a.lab.example") == {
            ("DNS", "*.lab.example"), ("IP Address", "198.51.100.1"), ("DNS", "198.51.100.1")}


def test_self_signed_certificates_take_ssl_names_too(echod, tmp_path):
    daemon = echod.start(ssl=True, listeners=[{"name": "own", "ssl_names": ["echo.example"]},
                                              {"name": "default"}])
    served = daemon.connect("own").tls.getpeercert(binary_form=True)
    (tmp_path / "ca.pem").write_text(ssl.DER_cert_to_PEM_cert(served))
    daemon.reload()
    assert names_served(daemon, tmp_path, hostname="echo.example") == {("DNS", "echo.example")}
    assert daemon.connect("default").tls.getpeercert(binary_form=True) != served


@pytest.mark.slow
def test_mbedtls_verifies_an_address(echod, issuing, directory):
    daemon = echod.start(**issuing, ssl_names=["192.0.2.7"])
    assert converse(mbedtls(daemon.port, ca=directory / "ca.pem", host="192.0.2.7"))


def test_daemons_that_start_at_once_share_one_authority(echod, issuing, directory, tls):
    daemons = [echod.launch(issuing | tls | {"ssl_client_auth": "require"}) for _ in range(6)]
    assert sum(len(daemon.wait_until_ready().log.find("test authority made"))
               for daemon in daemons) == 1
    assert sorted(contents(directory)) == FILES


@pytest.mark.parametrize("renamed", [[], ["ca.key"], ["ca.key", "ca.der"]], ids=len)
def test_start_after_a_kill_ends_with_a_whole_authority(echod, issuing, made, renamed):
    before = contents(made)
    for name in set(FILES) - set(renamed):
        (made / name).rename(made / f"{name}.new")
    if not renamed:
        (made / "ca.pem.new").write_bytes(before["ca.pem"][:100])
    left = contents(made)
    assert echod.run("--check", "-c", echod.config(**issuing)).returncode == 0
    assert contents(made) == left
    assert echod.start(**issuing).connect(context=tls_context(ca=made / "ca.pem")).echoes()
    assert sorted(contents(made)) == FILES + SERVER_FILES
    assert (contents(made).items() >= before.items()) == bool(renamed)


@pytest.mark.parametrize("harm", ["missing", "empty", "cut", "another"])
@pytest.mark.parametrize("name", FILES)
def test_damaged_authority_is_an_error_that_names_the_file_and_stays(
        echod, issuing, made, identity, name, harm):
    path = made / name
    if harm == "missing":
        path.unlink()
    elif harm == "another":
        shutil.copy(identity.key if name == "ca.key" else identity.certificate, path)
    else:
        path.write_bytes(path.read_bytes()[:100 * (harm == "cut")])
    before, config = contents(made), echod.config(**issuing)
    for arguments in [], ["--check"]:
        assert f"ssl_authority {path} " in echod.refusal("-c", config, *arguments)
    assert contents(made) == before


def test_directory_that_cannot_be_made_names_the_remedy(echod, tmp_path):
    (tmp_path / "file").touch()
    config = echod.config(ssl=True, ssl_authority=tmp_path / "file/authority")
    assert "/var/lib/echod" in echod.refusal("-c", config)


def test_only_a_serving_daemon_creates_files(echod, issuing, tmp_path, desk):
    config = echod.config(**issuing, ssl_client_auth="require", ssl_fault="expired",
                          ssl_key_log=tmp_path / "keys.log")
    before = set(tmp_path.rglob("*"))
    for action in "--check", "--print-config":
        assert echod.run(action, "-c", config).returncode == 0
    assert "start echod" in echod.refusal("--issue", "device", "-c", config)
    assert set(tmp_path.rglob("*")) == before


def test_issued_client_gets_in_and_a_stranger_does_not(echod, issuing, desk, identity):
    daemon = echod.start(**issuing, ssl_client_auth="require", greeting="{client_cert}")
    for name in "device-1", "b.2_":
        assert echod.run("-c", daemon.config_path, "--issue", name).returncode == 0
        context = tls_context(ca=desk / "ca.pem")
        context.load_cert_chain(f"{name}.pem", f"{name}.key")
        assert daemon.connect(context=context).receive_line() == f"CN={name},O=echod\n"
        assert mode(desk / f"{name}.key") == 0o600
        openssl("verify", "-x509_strict", "-purpose", "sslclient", "-CAfile", "ca.pem",
                f"{name}.pem")
    assert len(contents(desk)) == 9
    context = tls_context()
    context.load_cert_chain(identity.certificate, identity.key)
    with pytest.raises(OSError):
        daemon.connect(context=context).receive_line()


@pytest.mark.parametrize("name", ["device.pem", "device.key", "ca.pem"])
@pytest.mark.parametrize("kind", ["file", "link"])
def test_issue_overwrites_nothing_and_leaves_no_half(echod, made, desk, name, kind):
    (desk / name).write_text("mine") if kind == "file" else (desk / name).symlink_to("elsewhere")
    message = echod.refusal("-c", os.devnull, "-o", f"ssl_authority={made}", "--issue", "device",
                            status=EXIT_FAILURE)
    assert name in message and "overwrites nothing" in message
    assert os.listdir(desk) == [name]
    assert kind == "link" or (desk / name).read_text() == "mine"


@pytest.mark.parametrize("name", ["", "a/b", "../a", "a b", "é", "x" * 65, "ca", "--check"])
def test_issue_refuses_a_bad_name(echod, desk, name):
    assert "--issue" in echod.refusal("--issue", name, status=EXIT_USAGE)


def test_issue_finds_a_listeners_authority_unless_there_are_two(echod, made, desk):
    own = {"ssl": True, "ssl_authority": made}
    assert "needs ssl_authority" in echod.refusal("-c", echod.config(), "--issue", "a")
    assert "more than one" in echod.refusal(
        "-c", echod.config(listeners=[own, own | {"ssl_authority": "other"}]), "--issue", "a")
    assert echod.run("-c", echod.config(listeners=[{}, own]), "--issue", "a").returncode == 0


def test_root_makes_the_files_for_the_owner_of_the_directory(echod, tmp_path):
    if os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    (directory := tmp_path / "service").mkdir()
    os.chown(directory, 65534, 65534)
    echod.start(ssl=True, ssl_authority=directory)
    assert [each.stat().st_uid for each in directory.iterdir()] == [65534] * 7
