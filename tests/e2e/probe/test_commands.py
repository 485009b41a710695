"""echoprobe's commands and flags, against sound servers."""

import os
import pty
import re
import signal
import socket
import threading

import pytest

from harness import peers, probe
from harness.faulty_servers import stream_server, swallow
from harness.launcher import EXIT_USAGE
from harness.machine import descriptor_limit
from harness.probe import EXIT_BAD_ECHO, EXIT_NO_CONNECTION
from harness.process import Process
from harness.waiting import PATIENCE


def flags_for(kind, authority):
    return {"tcp": [], "tls": ["--ca", authority.root], "udp": ["--udp"],
            "dtls": ["--dtls", "--ca", authority.root]}[kind]


@pytest.fixture(params=["echod-tcp", "echod-tls", "echod-udp", "echod-dtls",
                        "socat-tcp", "socat-tls", "socat-udp"])
def server(request, echod, identity, authority, dtls, tmp_path):
    """The port and the flags for it. socat serves one connection."""
    program, kind = request.param.split("-")
    if program == "socat":
        with peers.socat(tmp_path, kind, identity) as port:
            yield port, *flags_for(kind, authority)
    else:
        settings = {"tcp": {}, "tls": identity.settings, "udp": {"protocol": "udp"},
                    "dtls": dtls}[kind]
        yield echod.start(**settings).port, *flags_for(kind, authority)


def test_ping_gives_each_round_trip(server):
    result = probe.figures("ping -c 3 -i 0 -s 1000", *server)
    assert probe.counts(result) == (3, 3, 0, 0, 0)
    assert [trip["seq"] for trip in result["round_trips"]] == [1, 2, 3]
    assert result["rtt_ms"]["max"] == max(trip["time_ms"] for trip in result["round_trips"])
    assert ("handshake_ms" in result) == ("--ca" in server)
    assert ("connect_ms" in result) == (result["transport"] in ("tcp", "tls"))


def test_load_gives_figures_that_agree(server):
    result = probe.figures("load -C 1 -c 50", *server)
    assert probe.counts(result) == (50, 50, 0, 0, 0)
    assert sum(row["count"] for row in result["histogram"]) == 50
    times = [result["latency_ms"][key] for key in ("min", "p50", "p90", "p99", "p99_9", "max")]
    assert times == sorted(times)
    assert result["bytes_per_second"] * result["elapsed_seconds"] == pytest.approx(50 * 64)


def test_idle_says_when_no_silence_was_too_long(server):
    result = probe.figures("idle -C 1 --max 0.1", *server)
    assert (result["longest_silence_seconds"], result["ending"]) == (0.1, None)


@pytest.mark.parametrize("mode, opened", [("ping", 5), ("stream", 5), ("connect", 41)])
def test_load_shares_its_count_among_threads(echod, transport, mode, opened):
    result = probe.figures(f"load --mode {mode} -C 5 --threads 2 -c 41 -s 300000",
                           echod.start(**transport).port, *(["--insecure"] if transport else []))
    assert (probe.counts(result), result["connections_opened"]) == ((41, 41, 0, 0, 0), opened)


def test_a_greeting_is_shown_if_expected_and_else_explained(echod):
    port = echod.start(greeting="hello there").port
    assert probe.figures("-c 1 --greeting", port)["greeting"] == "hello there"
    assert "add --greeting" in probe.text("-c 1", port, status=EXIT_BAD_ECHO)[1]


def test_tls_is_verified_unless_insecure(echod, tls, authority):
    port = echod.start(**tls).port
    trust = ("--ca", authority.root)
    assert "does not verify" in probe.text("--tls -c 1", port, status=EXIT_NO_CONNECTION)[1]
    for name in ("other.example", "127.0.0.2"):
        assert "mismatch" in probe.text(f"--sni {name} -c 1", port, *trust,
                                        status=EXIT_NO_CONNECTION)[1]
    probe.text("--sni localhost -c 1", port, *trust)
    probe.text("--insecure -c 1", port)


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_a_client_certificate_is_presented(echod, tls, authority, identity, version):
    port = echod.start(ssl_client_ca=authority.root, ssl_max_version=version, **tls).port
    refused = probe.figures("--insecure -c 1", port, status=EXIT_NO_CONNECTION)
    assert refused["error"]["kind"] == "handshake"
    result = probe.figures("--insecure -c 1", port, "--cert", identity.certificate,
                           "--key", identity.key)
    assert result["tls_version"] == f"TLSv{version}"


@pytest.mark.parametrize("flag", ["", "--proxy-protocol", "--proxy-protocol=2"])
def test_the_server_sees_the_source_address(echod, transport, flag):
    proxy = {"proxy_protocol": True, "proxy_trusted": ["127.0.0.9"]} if flag else {}
    daemon = echod.start(**proxy, **transport)
    probe.text(f"-c 1 --source 127.0.0.9 {flag}", daemon.port,
               *(["--insecure"] if transport else []))
    assert daemon.log.wait_for("closed")["client"].startswith("127.0.0.9:")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_ping_prints_its_summary_when_interrupted(echod, number):
    with probe.running("-i 0.2 -d 25", echod.start().port) as child:
        probe.read_until(child, "seq=1 time=")
        child.send_signal(number)
        output, _ = probe.finish(child)
    assert int(re.search(r"(\d+) sent, \1 received, 0 lost", output)[1]) < 100
    assert "rtt min/avg/max/mdev" in output


@pytest.mark.parametrize("command", ["ping", "load", "idle", "check", "watch -i 1"])
def test_a_run_that_is_interrupted_before_any_echo_has_failed(command):
    has_message = threading.Event()

    def converse(connection, _):
        connection.recv(1)
        has_message.set()
        swallow(connection)

    with stream_server(converse) as port, probe.running(f"{command} --timeout 25 --json",
                                                        port) as child:
        assert has_message.wait(PATIENCE)
        # ThreadSanitizer can lose a signal that comes as a thread first goes to sleep.
        Process(child.pid).wait_until_asleep(child.pid)
        child.send_signal(signal.SIGINT)
        output, complaint = probe.finish(child, EXIT_BAD_ECHO)
    assert "before" in complaint
    if command in ("idle", "check"):
        assert probe.parse(output)["error"]["kind"] == "unclear"


def test_ping_ends_when_nobody_reads_its_output(echod):
    with probe.running("-i 0.01 -d 60", echod.start().port) as child:
        probe.read_until(child, "seq=1 time=")
        child.stdout.close()
        assert child.wait(PATIENCE) == 1
        assert "cannot write" in child.stderr.read()


def test_load_shows_progress_only_on_a_terminal(echod):
    port = echod.start().port
    flags = "load -C 1 --rate 50 -d 1.2"
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb"), \
            probe.running(flags, port, stderr=terminal) as watched:
        output, errors = probe.text(flags, port)
        assert "\r" not in output + errors and "p99.9" in output and "#" in output
        assert watched.wait(PATIENCE) == 0
        os.write(terminal, b"end")
        assert re.search(rb"\r +[\d.]+ s +\d+ messages", shown.read(4096))


def test_a_handshake_that_times_out_is_named():
    with stream_server(lambda connection, _: swallow(connection)) as port:
        _, errors = probe.text("--tls --timeout 0.5", port, status=EXIT_NO_CONNECTION)
    assert f"TLS handshake with 127.0.0.1:{port} timed out" in errors


@pytest.mark.parametrize("flags, words", [
    ("-c 0", "--count"), ("-i 1s", "no unit"), ("--rate 5", "does not apply to ping"),
    ("idle -c 1", "does not apply to idle"), ("--udp --tls", "cannot go with"),
    ("--udp -s 65508", "at most 65507"), ("load --mode fast", "ping, stream or connect"),
    ("load -C 1 --threads 2", "--threads"), ("--key key.pem", "needs --cert"),
    ("--ca /dev/null", "not usable"), ("--source here", "IP address"), ("pong", "unexpected"),
    ("--udp --insecure", "--dtls"), ("--dtls -s 16385", "at most 16384"),
    ("check --only bytse", '"bytes"'), ("check --udp --skip duplex", '"burst"'),
    ("check --only bytes --skip bytes", "no test"), ("--json --json-lines", "give one"),
    ("load --window 10 -s 11", "at least --size"), ("load --direction up --udp", "cannot go"),
    ("load --direction up --rate 1", "full speed"), ("watch -i 0", "--interval"),
    ("--alpn a,,b", "--alpn"), ("--tls-version 1.4", "1.2 or 1.3"),
    ("--psk-file /dev/null", "--psk-file"), ("mtu --proxy-protocol", "cannot go"),
    ("--max-loss 1 --max-loss 50", 'twice, as "1" and "50"'), ("check -s 10", "at least 64"),
    ("--expect-greeting a --expect-greeting b", "twice"), ("--expect-greeting eu-[12", '"eu-[12"'),
    ("--expect-greeting eu\\", "backslash"), ("spread --tolerance 1", "needs --expect-share"),
    ("spread --expect-share a=70,b=40", '"a=70,b=40"; the shares must add up'),
    ("spread --expect-share a=70,b", "or to none"), ("spread --expect-share a,a", "once"),
    ("spread --expect-share a=x", "percentage"), ("spread --expect-share a,,b", "first word"),
    ("spread --expect-share a=70;b=30", "commas"), ("spread --expect-share a=1e2", "percentage"),
    ("ports --blocked 1-65535", "must echo, but --blocked has it too"),
    ("--expect-greeting []", "close the ["),
    ("spread --expect-share a,b --expect-greeting a*", "has b, which --expect-greeting"),
    ("ports --blocked 9-7", '--blocked is "9-7"'), ("mtu --min-mtu 1.5k", '"1.5k"')])
def test_bad_usage_is_explained(flags, words):
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        output, errors = probe.text(flags, holder.getsockname()[1], status=EXIT_USAGE)
    assert output == "" and words in errors


def test_too_few_descriptors_are_refused_at_once_with_the_limit(echod):
    result = probe.figures("load -C 32 --threads 16", echod.start().port,
                           wrapper=descriptor_limit(64, 64), status=EXIT_NO_CONNECTION)
    assert "the limit is 64" in result["error"]["message"]
