"""echoprobe's command line: hosts as people type them, the flags for TLS, help and completion."""

import re
import shlex
import subprocess

import pytest

from harness import probe
from harness.certificates import openssl
from harness.launcher import EXIT_USAGE, SOURCE_ROOT, binary
from harness.machine import require_ipv6, require_program
from harness.probe import EXIT_NO_CONNECTION
from harness.proxy_headers import BEHIND_PROXY
from harness.waiting import PATIENCE

COMMANDS = ["ping", "check", "load", "watch", "idle", "spread", "ports", "mtu"]


def run(*arguments, status=0):
    result = subprocess.run([binary().with_name("echoprobe"), *arguments], text=True,
                            stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE)
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr


@pytest.mark.parametrize("words", [["localhost:{}"], ["127.0.0.1:{}"], [" localhost ", " {}"],
                                   ["[::1]:{}"], ["[::1]", "{}"], ["::1", "{}"]], ids=" ".join)
def test_host_and_port_work_as_they_are_pasted(echod, words):
    require_ipv6()
    port = echod.start(address="localhost").port
    assert "1 received" in run("-c", "1", *(word.format(port) for word in words))


@pytest.mark.parametrize("words, hint", [
    ("--udp fe80::2", "fe80::2%eth0"), ("fe80::2%nosuch0", "interface"), ("8007", "name a host"),
    ("8007 localhost", "name a host"), ("tcp://localhost:8007", "URL"), ("me@localhost", "user"),
    ("127.0.0.1/8", "prefix"), ("127.0.0.010", "leading zeros"), ("bücher.invalid", "xn--"),
    ("localhost:1 2", "give one"), ("localhost 1-2", "echoprobe ports"), ("localhost:", "PORT"),
    ("chek localhost", "no command"), ("ports localhost", "name the ports"),
    ("ports localhost 9-7", "9000-9010"), ("ports localhost 7, 9", "no spaces")])
def test_slip_in_the_host_or_port_gets_a_hint(words, hint):
    assert hint in run(*words.split(), status=EXIT_USAGE)


@pytest.mark.parametrize("words", ["--proxy-protocol 2 127.0.0.1 {}", "127.0.0.1 {} --proxy v2",
                                   "127.0.0.1:{} --proxy-protocol 2"])
def test_word_after_proxy_protocol_is_its_version(echod, words):
    daemon = echod.start(**BEHIND_PROXY)
    assert "1 received" in run("-c", "1", *words.format(daemon.port).split())


def test_abbreviation_that_fits_several_flags_is_refused_naming_them():
    said = run("load", "--ra", "100", "localhost", status=EXIT_USAGE)
    assert "--rate" in said and "--ramp" in said


def test_long_flag_with_one_dash_is_named():
    assert "write --count" in run("-count", "2", "localhost", status=EXIT_USAGE)


def test_both_programs_take_both_names_for_tls(echod):
    port = echod.start("--tls").port
    assert "does not verify" in probe.text("--ssl", port, status=EXIT_NO_CONNECTION)[1]
    assert "may not speak TLS" in probe.text("--tls", echod.start().port,
                                             status=EXIT_NO_CONNECTION)[1]


@pytest.mark.parametrize("version", ["1.0", "1.1", "1.2", "1.3"])
def test_every_version_of_echod_can_be_reached(echod, tls, version):
    port = echod.start(**tls, ssl_min_version=version, ssl_max_version=version).port
    result = probe.figures(f"-c 1 --insecure --tls-version {version}", port)
    assert result["tls_version"] == f"TLSv{version}".removesuffix(".0")
    if version < "1.2":
        assert "--tls-version 1.0" in probe.text("--insecure", port, status=EXIT_NO_CONNECTION)[1]


def test_cipher_of_a_small_device_can_be_reached(echod, tls):
    port = echod.start(**tls, ssl_ciphers="ECDHE-ECDSA-AES128-CCM8", ssl_max_version="1.2").port
    assert probe.figures("-c 1 --insecure", port)["tls_cipher"].endswith("CCM8")


def test_ca_may_be_a_directory(echod, tls, authority, tmp_path):
    (directory := tmp_path / "trusted").mkdir()
    (directory / "root.pem").write_text(authority.root.read_text())
    openssl("rehash", directory)
    probe.text("-c 1", echod.start(**tls).port, "--ca", directory)


def test_encrypted_key_is_refused_without_a_prompt(identity, tmp_path):
    openssl("pkey", "-in", identity.key, "-aes128", "-passout", "pass:x",
            "-out", both := tmp_path / "both.pem")
    both.write_text(identity.certificate.read_text() + both.read_text())
    assert re.fullmatch(r"echoprobe: .* is encrypted; remove the passphrase with openssl pkey\n",
                        run("--cert", both, "localhost", status=EXIT_USAGE))


def test_alpn_is_offered_and_the_choice_is_shown(echod, tls):
    daemon = echod.start(**tls, listeners=[{"name": "with", "ssl_alpn": ["b"]}, {"name": "none"}])
    for name, agreed in ("with", "b"), ("none", None):
        assert probe.figures("-c 1 --insecure --alpn a,b",
                             daemon.listener(name).port)["alpn"] == agreed


@pytest.mark.parametrize("flags", ["--tls-version 1.2", "--tls-version 1.3", "--dtls"])
def test_first_key_of_the_file_is_used(echod, dtls, psk_file, flags):
    port = echod.start(**dtls | {"protocol": "tcp+udp", "ssl": True},
                       greeting="{psk_identity}").port
    assert probe.figures(f"-c 1 --greeting {flags}", port, "--psk-file",
                         psk_file)["greeting"] == "other"


@pytest.mark.parametrize("flags", ["", "--insecure"])
def test_server_that_answers_a_key_with_its_certificate_fails(echod, tls, psk_file, flags):
    assert "did not take the key" in probe.text(flags, echod.start(**tls).port, "--psk-file",
                                                psk_file, status=EXIT_NO_CONNECTION)[1]


def test_overview_fits_a_screen():
    lines = run("--help").splitlines()
    assert len(lines) <= 23 and max(map(len, lines)) <= 80
    assert re.findall(r"^  (\w+) ", "\n".join(lines), re.M) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_help_of_a_command_has_an_example_that_parses(network, command):
    text = run(command, "--help")
    assert max(map(len, text.splitlines())) <= 80
    assert ("--only" in text) == (command == "check")
    words = re.sub(r"\w+\.example", "192.0.2.1", text.partition("Example: echoprobe ")[2]).split()
    # No route leads there, so the run gets as far as its first connection.
    result = subprocess.run([*network.wrapper, binary().with_name("echoprobe"), *words], text=True,
                            capture_output=True, timeout=PATIENCE)
    assert (words[0], result.returncode) == (command, EXIT_NO_CONNECTION), result.stderr


@pytest.mark.parametrize("line, expected", [
    ("echoprobe che", ["check"]), ("echoprobe load --r", ["--ramp", "--rate"]),
    ("echoprobe --ma", ["--max-loss", "--max-p99"]), ("echoprobe check --skip ha", ["half-close"]),
    ("echoprobe load --mode s", ["stream"]), ("echoprobe check --ud", ["--udp"]),
    ("echod --c", ["--config", "--check", "--csr", "--clients"])])
def test_bash_completes(line, expected):
    name, *rest = line.split()
    words = [str(binary().with_name(name)), *rest]
    script = (f"source {shlex.quote(str(SOURCE_ROOT / 'completion' / name))};"
              f"COMP_WORDS=({shlex.join(words)}); COMP_CWORD={len(rest)};"
              f"_{name} {shlex.join([words[0], words[-1], words[-2]])}; echo ${{COMPREPLY[@]}}")
    assert subprocess.check_output([require_program("bash"), "-c", script],
                                   text=True).split() == expected
