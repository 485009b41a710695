"""echoprobe names the real cause of a failure, and advises only where the evidence points."""

import contextlib
import socket
import subprocess

import pytest

from harness import peers, probe
from harness.faulty_servers import echo, stream_server
from harness.machine import require_program
from harness.probe import EXIT_BAD_ECHO, EXIT_NO_CONNECTION
from harness.waiting import wait_until

COMMANDS = ["-c 1", "check", "load -c 1", "watch -c 1"]


def complaint(flags, port, *more, status=EXIT_BAD_ECHO, **options):
    return probe.text(flags, port, *more, status=status, **options)[1]


@pytest.mark.parametrize("command", COMMANDS)
def test_encrypted_port_gets_its_flag(echod, tls, dtls, command):
    assert "add --tls" in complaint(command, echod.start(**tls).port)
    assert "add --dtls" in complaint(f"{command} --udp --timeout 1", echod.start(**dtls).port)


@pytest.mark.parametrize("command", COMMANDS)
def test_refusal_and_dead_backend_are_not_taken_for_tls(echod, tmp_path, command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with peers.haproxy(tmp_path, "retries 0",
                           f"server a 127.0.0.1:{closed.getsockname()[1]}") as front:
            for port in front, echod.start(allow=["192.0.2.1"]).port:
                said = complaint(f"{command} --timeout 10", port)
                assert "backend is down or the server refuses" in said and "--tls" not in said


@pytest.mark.parametrize("option, flags, status, cause", [
    ("send-proxy", "", EXIT_BAD_ECHO, "a gateway on the path sends"),
    ("send-proxy-v2", "", EXIT_BAD_ECHO, "a gateway on the path sends"),
    ("send-proxy", "--greeting", EXIT_NO_CONNECTION, "a gateway on the path sends"),
    ("send-proxy-v2", "--greeting", EXIT_NO_CONNECTION, "a gateway on the path sends"),
    ("\nmode http", "", EXIT_BAD_ECHO, "HTTP mode"),
    ("\nmode http", "--insecure", EXIT_NO_CONNECTION, "HTTP mode")])
def test_gateway_that_is_set_up_wrongly_is_named(echod, tmp_path, option, flags, status, cause):
    with peers.haproxy(tmp_path, f"server a 127.0.0.1:{echod.start().port} {option}") as port:
        said = complaint(f"-c 1 {flags}", port, status=status)
    assert cause in said and "add --" not in said


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("flags, status", [("-c 1", EXIT_BAD_ECHO), ("spread", EXIT_NO_CONNECTION),
                                           ("-c 1 --greeting", EXIT_NO_CONNECTION)])
def test_own_proxy_header_is_no_greeting(echod, version, flags, status):
    said = complaint(f"{flags} --proxy-protocol={version}", echod.start().port, status=status)
    assert "own PROXY header came back" in said and "add --" not in said


def test_ssh_server_is_named():
    with stream_server(lambda client, _: (client.sendall(b"SSH-2.0-x\r\n"), echo(client))) as port:
        said = complaint("-c 1", port)
    assert r'"SSH-2.0-x\r\n' in said and "SSH server" in said and "add --" not in said


def test_certificate_for_another_name_is_described(echod, tls):
    said = complaint("--sni eu.example", echod.start(**tls).port, status=EXIT_NO_CONNECTION)
    assert '"CN=server"' in said and '"CN=intermediate"' in said and "not for eu.example" in said


@pytest.mark.parametrize("flags", ["--tls-version 1.2", "--tls-version 1.3", "--dtls --timeout 1"])
def test_wrong_pre_shared_key_is_named(echod, dtls, tmp_path, flags):
    (wrong := tmp_path / "wrong.psk").write_text("other:ffffffff\n")
    port = echod.start(**dtls | {"protocol": "tcp+udp", "ssl": True}).port
    assert "pre-shared key" in complaint(flags, port, "--psk-file", wrong,
                                         status=EXIT_NO_CONNECTION)


def test_server_without_secure_renegotiation_needs_insecure(network, identity, authority):
    def listens():
        with contextlib.suppress(ConnectionRefusedError):
            return network.open_socket(8007).close() or True

    with subprocess.Popen([*network.wrapper, require_program("gnutls-serv"), "--echo", "-p", "8007",
                           "-a", "--x509certfile", identity.certificate, "--x509keyfile",
                           identity.key, "--priority",
                           "NORMAL:-VERS-TLS1.3:%DISABLE_SAFE_RENEGOTIATION"],
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(listens, "gnutls-serv")
            said = complaint("-c 1", 8007, "--ca", authority.root, status=EXIT_NO_CONNECTION,
                             wrapper=network.wrapper)
            result = probe.figures("-c 1 --insecure", 8007, wrapper=network.wrapper)
        finally:
            server.kill()
    assert "RFC 5746" in said and "--insecure" in said and result["tls_version"] == "TLSv1.2"
