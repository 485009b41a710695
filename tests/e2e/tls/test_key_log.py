"""ssl_key_log, read by the program that it is for."""

import contextlib
import os
import ssl
import stat
import subprocess

import pytest

from harness.clients import TlsClient, tls_context
from harness.machine import require_program
from harness.waiting import PATIENCE, wait_until


def test_each_session_appends_the_secrets_that_its_client_has(echod, tls, tmp_path):
    (ours := tmp_path / "ours").write_text("# earlier\n")
    ours.chmod(0o644)
    daemon = echod.start(**tls, ssl_key_log=ours)
    [warning] = daemon.log.at_least("warning")
    assert warning.message.startswith("ssl_key_log is on") and warning["file"] == str(ours)
    for version in ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3:
        context = tls_context(version=version)
        context.keylog_filename = tmp_path / "theirs"
        assert daemon.connect(context=context).echoes()
    first, *secrets = ours.read_text().splitlines()
    assert first == "# earlier" and len(secrets) == 6
    assert set(secrets) <= set((tmp_path / "theirs").read_text().splitlines())
    assert stat.S_IMODE(ours.stat().st_mode) == 0o600

    ours.unlink()
    assert daemon.connect().echoes()
    assert ours.read_text() and stat.S_IMODE(ours.stat().st_mode) == 0o600


@pytest.mark.parametrize("mode, owner, cause", [(0o644, None, "chmod 600"),
                                                (0o640, None, "chmod 600"),
                                                (0o600, 65534, "another user")])
def test_no_secret_goes_to_a_file_that_others_can_read(echod, tls, tmp_path, mode, owner, cause):
    if owner and os.geteuid() != 0:
        pytest.skip("only root can give a file away")
    daemon = echod.start(**tls, ssl_key_log=(path := tmp_path / "keys"))
    path.chmod(mode)
    os.chown(path, owner or -1, -1)
    assert daemon.connect().echoes() and path.read_text() == ""
    assert cause in daemon.log.wait_for("cannot write to ssl_key_log")["cause"]
    path.chmod(0o600)
    os.chown(path, os.geteuid(), -1)
    assert daemon.connect().echoes() and path.read_text()


@pytest.mark.parametrize("path", ["missing/keys.log", "."])
@pytest.mark.parametrize("flags", [[], ["--check"]])
def test_file_that_cannot_be_written_is_refused(echod, tls, path, flags):
    assert "cannot write ssl_key_log" in echod.refusal(
        "-c", echod.config(**tls, ssl_key_log=path), *flags)


@contextlib.contextmanager
def capturing(network, port, path):
    command = [*network.wrapper, require_program("dumpcap"), "-q", "-i", "lo", "-f", f"port {port}",
               "-a", f"duration:{4 * PATIENCE}", "-w", "-"]
    with path.open("wb") as file, subprocess.Popen(command, stdout=file) as dumpcap:
        try:
            # It writes the file's header once the filter is in place.
            wait_until(lambda: path.stat().st_size, "the capture to begin")
            yield
        finally:
            dumpcap.terminate()


def decrypted(capture, *options):
    return subprocess.run([require_program("tshark"), "-r", capture, "-x", *options], text=True,
                          capture_output=True, timeout=PATIENCE).stdout


@pytest.mark.slow
def test_tshark_decrypts_tls_and_dtls(echod, dtls, dtls_client, network, tmp_path):
    keys, capture = tmp_path / "keys.log", tmp_path / "capture.pcapng"
    echod.start(**dtls | {"ssl": True, "protocol": "tcp+udp"}, port=8007, ssl_key_log=keys,
                wrapper=network.wrapper)
    as_tls = ["-d", "tcp.port==8007,tls", "-d", "udp.port==8007,dtls"]
    words = ["over TLSv1_2", "over TLSv1_3", "over DTLS"]
    with capturing(network, 8007, capture):
        for version in ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3:
            with network.open_socket(8007) as connection:
                client = TlsClient(connection, tls_context(version=version))
                client.handshake()
                assert client.echoes(f"over {version.name}".encode())
        assert dtls_client(8007, over=network.udp().socket).handshake().echoes(b"over DTLS")

        def has_each_word_both_ways():
            text = decrypted(capture, *as_tls, "-o", f"tls.keylog_file:{keys}")
            return all(text.count(word) == 2 for word in words)

        wait_until(has_each_word_both_ways, "the decrypted echoes")
    assert "over " not in decrypted(capture, *as_tls)
