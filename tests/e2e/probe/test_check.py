"""echoprobe check: sound paths pass, and each test catches the fault that it is for."""

import select
import socket
import time

import pytest

from harness import peers, probe
from harness.faulty_servers import datagram_server, echo, stream_server
from harness.probe import EXIT_BAD_ECHO
from harness.proxy_headers import BEHIND_PROXY
from harness.recipes import PAGE
from harness.waiting import Stopwatch

STREAM_TESTS = ["bytes", "sizes", "trickle", "duplex", "back-pressure", "half-close", "cross-talk",
                "look-alikes", "small-delay"]


def results(figures):
    return {test["name"]: test["result"] for test in figures["tests"]}


def test_echod_passes_with_a_greeting_and_a_proxy_header(echod, transport, authority):
    port = echod.start(**transport, **BEHIND_PROXY, greeting="hello").port
    figures = probe.figures("check --greeting --proxy-protocol", port,
                            *["--ca", authority.root] * bool(transport))
    assert results(figures) == dict.fromkeys(
        [*STREAM_TESTS, *["split-hello"] * bool(transport), "server-first"], "ok")


def test_only_and_skip_choose_the_tests_and_text_has_a_line_for_each(echod):
    output, _ = probe.text("check --only half_close,bytes,trickle --skip trickle",
                           echod.start().port)
    assert [line.split()[:2] for line in output.splitlines()[1:]] == [
        ["ok", "bytes"], ["ok", "half-close"], ["2", "passed,"]]


def test_greeting_that_was_not_announced_gets_a_hint_and_no_verdicts(echod):
    output, errors = probe.text("check", echod.start(greeting="hello").port, status=EXIT_BAD_ECHO)
    assert output == "" and "add --greeting" in errors


def test_large_datagrams_that_are_slow_are_not_called_lost():
    delayed = set()

    def answer(data, _):
        if len(data) == 1233 and not delayed:
            delayed.add(data)
            time.sleep(2)
        return [data]

    with datagram_server(answer) as port:
        figures = probe.figures("check --udp --only sizes --timeout 20", port)
    assert delayed and results(figures) == {"sizes": "ok"}


@pytest.mark.slow
@pytest.mark.parametrize("peer", ["socat", "xinetd", "haproxy", "nginx"])
def test_sound_peer_passes(echod, tmp_path, peer):
    port = echod.start().port
    start = {"socat": lambda: peers.socat(tmp_path), "xinetd": lambda: peers.xinetd(tmp_path),
             "haproxy": lambda: peers.haproxy(tmp_path, f"server a 127.0.0.1:{port}"),
             "nginx": lambda: peers.nginx(tmp_path, port, "proxy_half_close on;")}[peer]
    with start() as front:
        for recipe in "check", "load":
            probe.text(probe.recipe(recipe)[0], front)


@pytest.mark.slow
def test_nginx_fails_half_close_every_time_unless_told_otherwise(echod, tmp_path):
    with peers.nginx(tmp_path, echod.start().port) as port:
        assert [name for name, result in results(probe.figures("check", port, status=1)).items()
                if result == "FAIL"] == ["half-close"]
        for _ in range(20):
            output, _ = probe.text("check --only half-close", port, status=EXIT_BAD_ECHO)
    line = output.splitlines()[1].partition(": ")[0]
    assert line in PAGE


@pytest.mark.slow
def test_slow_link_passes_within_a_minute(echod):
    stopwatch = Stopwatch()
    figures = probe.figures("check", echod.start(delay_ms=200, rate_limit=100_000).port)
    print(f"it took {stopwatch.seconds:.1f} s")
    assert results(figures) == dict.fromkeys(STREAM_TESTS, "ok")


def changing(change):
    def converse(client, _):
        while data := client.recv(65536):
            client.sendall(change(data))
    return converse


def line_by_line(client, _):
    for line in client.makefile("rb"):
        client.sendall(line)


def half_duplex(client, _):
    """It answers only when the client has been quiet for a while."""
    while data := client.recv(65536):
        while select.select([client], [], [], 0.3)[0] and (more := client.recv(65536)):
            data += more
        client.sendall(data)


def dropping_when_full(client, _):
    while data := client.recv(65536):
        if select.select([], [client], [], 0.2)[1]:
            client.sendall(data)
        else:
            client.recv(1)


def closing_at_fin(client, _):
    """As a proxy does, whose server's echo comes a moment after the FIN."""
    while data := client.recv(65536):
        if select.select([client], [], [], 0.02)[0] and not client.recv(1, socket.MSG_PEEK):
            return
        client.sendall(data)


def sharing_a_buffer():
    last = [None, b""]

    def converse(client, number):
        while data := client.recv(65536):
            earlier, last[:] = tuple(last), (number, data)
            is_mixed_up = earlier[0] not in (None, 0, number) and len(earlier[1]) == len(data)
            client.sendall(earlier[1] if is_mixed_up else data)
    return converse


def intercepting(start):
    def converse(client, _):
        if client.recv(100, socket.MSG_PEEK).startswith(start):
            client.sendall(b"HTTP/1.1 403 Forbidden\r\n\r\n")
        echo(client)
    return converse


@pytest.mark.parametrize("name, converse, cause", [
    ("bytes", changing(lambda data: bytes(byte & 0x7f for byte in data)), "top bit is cleared"),
    ("bytes", changing(lambda data: data.replace(b"\n", b"\r\n")), "a byte is inserted"),
    ("bytes", changing(lambda data: data.replace(b"\0", b"")), "bytes are missing"),
    ("sizes", changing(lambda data: data[:4096]), "message of 4097 bytes"),
    ("trickle", line_by_line, "holds a single byte back"),
    ("duplex", half_duplex, "one direction at a time"),
    ("back-pressure", dropping_when_full, "when the client does not read"),
    ("half-close", closing_at_fin, "closed both directions"),
    ("cross-talk", sharing_a_buffer(), "bytes of another"),
    ("look-alikes", intercepting(b"GET "), "starts like HTTP"),
    ("look-alikes", intercepting(b"\x16\x03"), "starts like TLS"),
    ("look-alikes", intercepting(b"PROXY "), "PROXY header of version 1"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_each_test_fails_against_its_fault_and_names_it(name, converse, cause):
    with stream_server(converse) as port:
        figures = probe.figures(f"check --only {name} --timeout 1.5", port, status=EXIT_BAD_ECHO)
    [test] = figures["tests"]
    assert test["result"] == "FAIL" and cause in test["detail"], test
    assert name in figures["error"]["message"]


def discarding_slowly_when_full(client, _):
    while (data := client.recv(65536)) and select.select([], [client], [], 0.2)[1]:
        client.sendall(data)
    while client.recv(65536):
        time.sleep(0.05)


@pytest.mark.slow
def test_back_pressure_ends_against_a_path_that_never_blocks_but_drains_slowly():
    with stream_server(discarding_slowly_when_full) as port:
        figures = probe.figures("check --only back-pressure --timeout 1.5", port,
                                status=EXIT_BAD_ECHO)
    assert "when the client does not read" in figures["tests"][0]["detail"]


def with_nagle(client, _):
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 0)
    while data := client.recv(1024):
        client.sendall(data)


def never_closing(client, _):
    echo(client)
    time.sleep(2)


@pytest.mark.parametrize("name, converse, cause", [("small-delay", with_nagle, "TCP_NODELAY"),
                                                   ("half-close", never_closing, "stayed open")])
def test_lesser_fault_is_a_warning(name, converse, cause):
    with stream_server(converse) as port:
        [test] = probe.figures(f"check --only {name} --timeout 1", port)["tests"]
    assert test["result"] == "warn" and cause in test["detail"], test


def swapping_pairs():
    held = []

    def answer(data, number):
        if number == 50:
            held.append(data)
            return []
        return [data, held.pop()] if held else [data]
    return answer


@pytest.mark.parametrize("name, answer, cause", [
    ("empty", lambda data, _: [data] * bool(data), "drops an empty datagram"),
    ("sizes", lambda data, _: [data[:1024]], "1025 bytes came back cut to 1024"),
    ("sizes", lambda data, _: [data] * (len(data) <= 1472), "1473 bytes is lost"),
    ("burst", lambda data, number: [data] * (number < 40), "lost 6"),
    ("burst", lambda data, number: [data] * (1 + (number == 40)), "repeated 1 of"),
    ("order", swapping_pairs(), "1 of 100 datagrams came back out of order"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_each_test_of_datagrams_fails_against_its_fault_and_names_it(name, answer, cause):
    with datagram_server(answer) as port:
        [test] = probe.figures(f"check --udp --only {name} --timeout 2", port,
                               status=EXIT_BAD_ECHO)["tests"]
    assert test["result"] == "FAIL" and cause in test["detail"], test


def test_later_tests_are_skipped_where_they_would_repeat_a_failure():
    with stream_server(changing(lambda data: bytes(byte & 0x7f for byte in data))) as port:
        found = results(probe.figures("check", port, status=EXIT_BAD_ECHO))
    assert found == dict.fromkeys(STREAM_TESTS, "skipped") | {"bytes": "FAIL", "trickle": "ok"}


@pytest.mark.parametrize("seconds, result, status", [(1.3, "warn", 0), (60, "FAIL", EXIT_BAD_ECHO)])
def test_server_first_finds_a_greeting_that_is_held_back(echod, tmp_path, seconds, result, status):
    with peers.haproxy(tmp_path, f"tcp-request inspect-delay {seconds * 1000:.0f}ms",
                       "tcp-request content accept if { req.len gt 0 }",
                       f"server a 127.0.0.1:{echod.start(greeting='blue').port}") as port:
        figures = probe.figures("check --greeting --only server-first --timeout 3", port,
                                status=status)
    assert results(figures) == {"server-first": result}


@pytest.mark.parametrize("backends", [3, 10])
def test_dead_backend_is_not_taken_for_the_fault_that_a_test_looks_for(backends):
    with stream_server(lambda client, number: number % backends == 2 * (backends // 3)
                       or echo(client)) as port:
        tests = probe.figures("check --skip duplex,back-pressure", port,
                              status=EXIT_BAD_ECHO)["tests"]
    [detail] = [test["detail"] for test in tests if test["result"] == "FAIL"]
    assert "dead backend" in detail


def test_skipping_a_test_does_not_excuse_a_fault_in_the_measuring():
    with stream_server(lambda client, number: echo(client) if number else
                       client.sendall(client.recv(16))) as port:
        result = probe.figures("check --skip duplex,back-pressure", port, status=EXIT_BAD_ECHO)
    assert result["error"]["kind"] in ("fin", "reset")
