"""Each of echoprobe's commands, over each transport, on paths with one known property."""

import itertools
import re
import signal
import socket
import subprocess
import threading
import time
from dataclasses import dataclass

import pytest

from harness import probe
from harness.faulty_servers import datagram_server, flipped, relay, stream_server, swallow
from harness.launcher import binary
from harness.routed import SERVER, RoutedPath
from harness.waiting import PATIENCE

TRANSPORTS = {"tcp": "", "tls": "--insecure", "udp": "--udp", "dtls": "--dtls --insecure"}
# For each command, a run that ends soon. A second name is another way to run it.
RUNS = {"ping": "-c 12 -i 0.01", "check": "--skip back-pressure,half-close",
        "load": "-C 6 -c 60 --rate 500", "load 2": "-C 6 -c 60 --rate 500 --threads 2",
        "watch": "-C 2 -c 9 -i 0.02", "idle": "-C 6 --max 0.06 --resolution 0.01",
        "spread": "-c 12 -C 6", "ports": "", "mtu": ""}
# The kinds that mean that a connection did not open.
OPENING = {"connect", "handshake", "greeting"}


@dataclass
class Cell:
    run: str
    transport: str

    @property
    def command(self):
        return self.run.split()[0]

    @property
    def is_datagram(self):
        return self.transport in ("udp", "dtls")

    @property
    def is_encrypted(self):
        return self.transport.endswith("tls")

    @property
    def flags(self):
        assert self.run in RUNS, "add a short run of the command to RUNS"
        own = "" if self.command == "check" and self.is_datagram else RUNS[self.run]
        return f"{self.command} {own} {TRANSPORTS[self.transport]}"

    def settings(self, tls):
        greeting = "udp_greeting" if self.transport == "udp" else "greeting"
        return ({"protocol": "udp" if self.is_datagram else "tcp", "worker_threads": 1,
                 greeting: "blue" if self.command == "spread" else None, "log_level": "info",
                 "shutdown_timeout": 0}
                | (tls if self.is_encrypted else {}))

    def judge(self, port, kind, more="", timeout=10, **options):
        """`kind` is the right kind of error, or a set of them. The exit status follows from it."""
        with probe.running(f"{self.flags} {more} --timeout {timeout} --json", port,
                           **options) as child:
            return verdict_of(child, kind)


def verdict_of(child, kind):
    output, errors = child.communicate(timeout=2 * PATIENCE)
    result = probe.parse(output)
    found = result["error"] and result["error"]["kind"]
    assert found in (kind if isinstance(kind, set) else {kind}), result
    assert child.returncode == (2 if found in OPENING else 1 if found else 0)
    assert (result["ok"], errors) == (
        (False, f"echoprobe: {result['error']['message']}\n") if found else (True, ""))
    # No path here is mended by another flag.
    assert "add --" not in output
    return result


def path(**exemptions):
    """Runs a test on each cell. A keyword is a command or transport, and says why it is exempt."""
    overview = subprocess.check_output([binary().with_name("echoprobe"), "--help"], text=True)
    runs = dict.fromkeys([*re.findall(r"^  (\w+) ", overview, re.M), *RUNS])
    cells = [Cell(run, transport) for run in runs for transport in TRANSPORTS]

    def marks(cell):
        reason = exemptions.get(cell.command) or exemptions.get(cell.transport)
        return [pytest.mark.skip(reason=f"does not apply: {reason}")] if reason else []

    return pytest.mark.parametrize("cell", [
        pytest.param(cell, id=f"{cell.run}-{cell.transport}", marks=marks(cell))
        for cell in cells if cell.is_datagram or cell.command != "mtu"])


ONE_CONNECTION = dict.fromkeys(["ping", "ports", "mtu"], "it makes one connection")
TOO_SHORT = dict.fromkeys(["ports", "mtu"], "it is over after a few messages")


@pytest.mark.parametrize("delay_ms", [0, pytest.param(30, marks=pytest.mark.slow)],
                         ids=["healthy", "slow"])
@path()
def test_sound_path_passes_and_shows_its_greeting(echod, tls, cell, delay_ms):
    port = echod.start(**cell.settings(tls) | {
        "udp_greeting" if cell.transport == "udp" else "greeting": "blue",
        "udp_delay_ms" if cell.is_datagram else "delay_ms": delay_ms}).port
    result = cell.judge(port, None, "--expect-greeting bl*")
    assert result["greetings"] == ["blue"] and "greeting_ms" in result
    assert ("handshake_ms" in result, "connect_ms" in result) == (
        cell.is_encrypted, not cell.is_datagram)


@pytest.mark.slow
@path()
def test_wrong_instance(echod, tls, cell):
    port = echod.start(**cell.settings(tls) | {
        "udp_greeting" if cell.transport == "udp" else "greeting": "us-1"}).port
    message = cell.judge(port, "threshold", "--expect-greeting eu-*")["error"]["message"]
    assert "us-1" in message and "eu-*" in message


@path()
def test_absent_server(cell):
    with socket.socket(type=socket.SOCK_DGRAM if cell.is_datagram else socket.SOCK_STREAM) as held:
        held.bind(("127.0.0.1", 0))
        port = held.getsockname()[1]
        if cell.is_datagram:
            # Connected to itself, it keeps the port and refuses everyone else.
            held.connect(("127.0.0.1", port))
        result = cell.judge(port, "verdict" if cell.command == "ports" else "connect")
    assert (result["ports"]["refused"] == [str(port)] if cell.command == "ports" else
            re.search(rf"127.0.0.1:{port}.*refused", result["error"]["message"]))


@pytest.mark.parametrize("host", ["0.0.0.0", "127.0.0.1"])
@path(tls="as over TCP", dtls="as over UDP")
def test_absent_server_on_a_port_that_the_probe_gets_itself(network, cell, host):
    network.run("sh", "-c", "echo 40000 40000 >/proc/sys/net/ipv4/ip_local_port_range")
    cell.judge(40000, "verdict" if cell.command == "ports" else "connect", host=host,
               wrapper=network.wrapper)


@pytest.mark.slow
@path()
def test_silent_from_the_start(echod, tls, cell):
    port = echod.start(**cell.settings(tls), service="discard").port
    lenient = "--max-loss 100" if cell.command in ("ping", "load", "watch") else ""
    cell.judge(port, "verdict" if cell.command == "ports" else "silence", lenient, timeout=1.5)


def falling_silent(cell, after, has_fallen):
    """Passes so many messages, and every handshake and request for a greeting."""
    numbers = itertools.count()

    def change(data, _):
        is_message = data[0] == 0x17 if cell.is_encrypted else data[:4] != b"WHO?"
        # A relay that is late gets many of ping's messages in one read.
        count = max(len(data) // 64, 1) if cell.command == "ping" else 1
        if is_message and max(itertools.islice(numbers, count)) >= after:
            has_fallen.set()
        return b"" if is_message and has_fallen.is_set() else data
    return change


@pytest.mark.slow
@path(**TOO_SHORT)
def test_silent_midway(echod, tls, cell):
    with relay(echod.start(**cell.settings(tls)).port, cell.is_datagram,
               falling_silent(cell, 4, threading.Event())) as port:
        cell.judge(port, "verdict" if cell.command in ("watch", "check") else "silence",
                   timeout=1.5)


@pytest.mark.slow
@path(**TOO_SHORT)
def test_interrupted_on_a_path_that_has_gone_silent(echod, tls, cell):
    has_fallen = threading.Event()
    with (relay(echod.start(**cell.settings(tls)).port, cell.is_datagram,
                falling_silent(cell, 4, has_fallen)) as port,
          probe.running(f"{cell.flags} {'-i 0.1' * (cell.command == 'watch')} --timeout 25 --json",
                        port) as child):
        assert has_fallen.wait(PATIENCE)
        time.sleep(2)
        child.send_signal(signal.SIGINT)
        result = verdict_of(child, "unclear" if cell.command in ("check", "idle") else "silence")
    assert result["unanswered"] > 0 or cell.command == "check"


@pytest.mark.slow
@path(**ONE_CONNECTION)
def test_one_dead_backend_of_three(echod, tls, cell):
    with relay(echod.start(**cell.settings(tls)).port, cell.is_datagram,
               lambda data, number: b"" if number % 3 == 2 else data) as port:
        asks_who = (cell.command, cell.transport) == ("spread", "udp")
        unopened = "handshake" if cell.is_encrypted else "greeting" if asks_who else "silence"
        kind = {"watch": "threshold", "check": "verdict"}.get(cell.command, unopened)
        cell.judge(port, kind, "--max-outage 20 -c 15" * (cell.command == "watch"), timeout=1.5)


@path(tls="TLS itself would refuse the record", dtls="DTLS itself would drop the record")
def test_changed_byte(echod, tls, cell):
    def change(data, _):
        return data if data[:4] == b"WHO?" else data[:-1] + flipped(data[-1:])

    with relay(echod.start(**cell.settings(tls)).port, cell.is_datagram, change) as port:
        by_its_lines = cell.command == "ports" or (cell.command, cell.transport) == ("check", "tcp")
        cell.judge(port, "verdict" if by_its_lines else "wrong_byte")


@path(dtls="DTLS drops what is no record, so that is silence")
def test_wrong_protocol(cell):
    answer = b"HTTP/1.1 400 Bad Request\r\n\r\n"

    def converse(client, _):
        if cell.command == "spread" and not cell.is_encrypted:
            client.sendall(b"blue\n")
        client.recv(1)
        client.sendall(answer)
        swallow(client)

    with (datagram_server(lambda data, _: [b"blue" if data[:4] == b"WHO?" else answer])
          if cell.is_datagram else stream_server(converse)) as port:
        result = cell.judge(port, "verdict" if cell.command == "ports" else
                            "handshake" if cell.is_encrypted else "wrong_byte")
    message = result.get("details", {}).get("intercepted") or result["error"]["message"]
    assert "HTTP/1.1 400 Bad Request" in message and "HTTP mode" in message


@pytest.mark.parametrize("scheme, answer, cause", [
    ("http", b"HTTP/1.1 403 Forbidden\r\n\r\n", 'it answered "HTTP/1.1 403 Forbidden"'),
    ("socks5", b"\5\0\5\2", "not allowed by its rules"),
    ("http", b"SSH-2.0\r\n", r'not HTTP; its first bytes were "SSH-2.0\r\n"'),
    ("socks5", b"\0\xff", r'not SOCKS5; its first bytes were "\x00\xff"'),
    pytest.param("http", b"", "did not answer in time", marks=pytest.mark.slow),
    pytest.param("socks5", b"\5", "did not end in time", marks=pytest.mark.slow),
], ids=["refuses", "refuses-socks", "rubbish", "rubbish-socks", "hangs", "hangs-socks"])
@path(udp="a proxy carries only streams", dtls="a proxy carries only streams")
def test_bad_egress_proxy(cell, scheme, answer, cause):
    hangs = "in time" in cause
    is_of_port = cell.command == "ports" and "first bytes" not in cause
    with stream_server(lambda client, _: (client.sendall(answer), swallow(client))) as proxy:
        result = cell.judge(7, "verdict" if is_of_port else "connect",
                            f"--via {scheme}://127.0.0.1:{proxy}", timeout=0.3 if hangs else 10)
    assert cause in (result["details"]["silent" if hangs else "refused"] if is_of_port
                     else result["error"]["message"])


@pytest.mark.slow
@path()
def test_mtu_black_hole(echod, tls, cell):
    with RoutedPath() as routed:
        # The router gets merged TCP segments, which it would take for one packet.
        routed.near.run("ip", "link", "set", "uplink", "gso_max_segs", "1")
        routed.filter("prerouting", 'iifname "near" meta length > 1300 drop')
        echod.start(**cell.settings(tls), address="*", allow="*", port=8007, wrapper=routed.server)
        has_own_sizes = cell.command in ("check", "mtu")
        result = cell.judge(8007, "verdict" if has_own_sizes or cell.command == "ports" else
                            "silence", "" if has_own_sizes else "-s 1400", timeout=1.5,
                            host=SERVER[4], wrapper=routed.client)
    if cell.command == "check":
        [failure] = [test for test in result["tests"] if test["result"] == "FAIL"]
        assert "echoprobe mtu" in failure["detail"]


@path()
def test_probe_runs_out_of_ports(echod, network, tls, cell):
    echod.start(**cell.settings(tls), port=8007, wrapper=network.wrapper)
    network.run("sh", "-c", "cd /proc/sys/net/ipv4 && echo 40000 40001 >ip_local_port_range && "
                            "echo 40000-40001 >ip_local_reserved_ports")
    result = cell.judge(8007, "connect", wrapper=network.wrapper)
    assert "no local port" in result["error"]["message"]
    assert not result.get("ports", {}).get("refused")
