"""echoprobe neither passes a broken path, nor blames a sound one for its own limits."""

import contextlib
import itertools
import re
import socket
import threading
import time

import pytest

from harness import peers, probe
from harness.chargen import pattern
from harness.faulty_servers import datagram_server, echo, relay, stream_server, swallow
from harness.machine import kernel_without
from harness.probe import EXIT_BAD_ECHO
from harness.process import Process
from harness.waiting import Stopwatch


def limits(result):
    return [note["limit"] for note in result.get("notes", [])]


def connections(result):
    return tuple(result[f"connections_{word}"] for word in ("opened", "failed", "ended"))


def test_connection_counts_only_once_it_has_echoed(echod):
    flags = "load -C 100 -c 10 --timeout 1"
    with stream_server(lambda client, number: (echo if number < 10 else swallow)(client)) as port:
        result = probe.figures(flags, port, status=EXIT_BAD_ECHO)
    assert connections(result) == (10, 90, 0) and "90 of 100" in result["error"]["message"]
    result = probe.figures("load -C 100 -c 10", echod.start().port)
    assert connections(result) == (100, 0, 0) and probe.counts(result) == (10, 10, 0, 0, 0)


def test_summary_counts_the_connections_that_ended():
    def converse(client, number):
        return client.sendall(client.recv(64)) if number % 10 < 4 else echo(client)

    with stream_server(converse) as port:
        assert "10 opened, 4 failed (4 ended" in probe.text("load -C 10 -i 0.1 -d 1", port,
                                                            status=EXIT_BAD_ECHO)[0]


def test_slow_link_is_not_called_stalled(echod):
    port = echod.start(rate_limit=9600).port
    _, errors = probe.text("-c 1 -s 65536 --timeout 2", port, status=EXIT_BAD_ECHO)
    assert "too slow for this --timeout" in errors and "stalled" not in errors


def test_own_receive_buffer_holds_a_stream_of_large_datagrams(echod):
    port = echod.start(protocol="udp", udp_rate=0).port
    with open("/proc/sys/net/core/rmem_max") as most:
        if int(most.read()) < 2 * 1024 * 1024:
            pytest.skip("net.core.rmem_max leaves echod's own socket too small")
    assert probe.figures("load --udp --mode stream -C 4 -s 65000 -c 400", port)["lost"] == 0


def test_what_the_probes_own_socket_drops_is_called_its_own():
    held = []
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(30)
        # On a busy machine this socket drops datagrams too, so it gets room and many spares.
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 * 1024 * 1024)
        with probe.running("--udp -c 1500 -i 0.002 -s 65000 --timeout 3 --json",
                           server.getsockname()[1]) as child:
            while len(held) < 300:
                held.append(server.recvfrom(65536))
            with Process(child.pid).stopped():
                for datagram, client in held:
                    server.sendto(datagram, client)
            output, errors = probe.finish(child, EXIT_BAD_ECHO)
    result = probe.parse(output)
    assert result["dropped_by_probe"] > 0 and "socket_buffer" in limits(result)
    assert f"own receive buffer dropped {result['dropped_by_probe']} " in errors


def test_udp_rate_is_named_only_where_the_loss_looks_like_a_limit(echod):
    flags = "--udp -c 20 -i 0.01 --timeout 0.5"
    assert "udp_rate" in probe.text(flags, echod.start(protocol="udp", udp_rate=5).port,
                                    status=EXIT_BAD_ECHO)[1]
    for lost in [0], [19], [3, 9, 10, 15], range(20):
        with datagram_server(lambda data, number: [data] * (number not in lost)) as port:
            assert "udp_rate" not in probe.text(flags, port, status=EXIT_BAD_ECHO)[1]


def test_window_grows_to_fill_a_long_path_or_is_named_as_the_limit(echod):
    port, flags = echod.start(delay_ms=200).port, "load -C 1 -s 16384 -d 2"
    fixed = probe.figures(f"{flags} --window 65536", port)
    grown = probe.figures(f"{flags} --mode stream", port)
    assert "window" in limits(fixed) and "window" not in limits(grown)
    assert fixed["sent"] <= 44 and grown["sent"] > 100


def test_window_is_not_blamed_for_a_narrow_link(echod):
    port = echod.start(rate_limit=1_000_000).port
    assert "window" not in limits(probe.figures("load -C 1 --window 262144 -c 16", port))


def test_ping_holds_its_connection_for_the_duration(echod):
    stopwatch = Stopwatch()
    assert probe.counts(probe.figures("-i 10 -d 1", echod.start().port)) == (1, 1, 0, 0, 0)
    assert stopwatch.seconds >= 1
    assert probe.figures("-i 10 -d 20", echod.start(idle_timeout=0.2).port,
                         status=EXIT_BAD_ECHO)["error"]["kind"] == "fin"


def test_reordered_datagrams_are_counted():
    held = []

    def answer(data, number):
        held.insert(0, data)
        return held[:2] if number % 2 else []

    with datagram_server(answer) as port:
        assert probe.figures("--udp -c 2 -i 0.01", port)["reordered"] == 1
        assert " 1 reordered" in probe.text("--udp -c 2 -i 0.01", port)[0]


def test_old_repeat_is_not_taken_for_a_late_answer():
    seen = []

    def answer(data, number):
        seen.append(data)
        return {9: [], 89: [data, seen[1 % len(seen)]]}.get(number, [data])

    with datagram_server(answer) as port:
        result = probe.figures("load --udp -C 1 -c 100 --timeout 1", port, status=EXIT_BAD_ECHO)
    assert probe.counts(result) == (100, 99, 1, 0, 1)


def test_time_ends_at_the_last_answer():
    with datagram_server(lambda data, number: [data] * (number < 49)) as port:
        result = probe.figures("load --udp -C 1 --rate 100 -c 50 --timeout 3 --max-loss 2", port)
    assert result["elapsed_seconds"] < 2 and 25 < result["messages_per_second"] <= 100


@pytest.mark.parametrize("command", ["load --rate 1000 -d 1", "ping -i 0.01 -d 1", "watch -d 1",
                                     "check --only back-pressure"])
def test_own_pause_is_not_blamed_on_the_server(echod, command):
    daemon = echod.start(delay_ms=50)
    with probe.running(f"{command} --timeout 1 --json", daemon.port) as child:
        daemon.log.wait_for("opened")
        time.sleep(0.2)
        with Process(child.pid).stopped():
            time.sleep(2)
        result = probe.parse(probe.finish(child)[0])
    assert "pause" in limits(result) and "fell behind" in result["notes"][0]["message"]


def test_rate_beyond_the_probes_own_cpu_is_called_so(echod):
    port = echod.start(log_level="info").port
    assert "cpu" in limits(probe.figures("load --rate 10000000 -c 1500000 --timeout 25", port))
    assert "cpu" not in limits(probe.figures("load --rate 20 -c 10", port))


def test_idle_does_not_take_one_cut_for_a_limit():
    clients = []

    def cut():
        # A copy, since echoprobe opens new connections while these are being cut.
        for each in list(clients):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def converse(client, number):
        clients.append(client)
        if number == 0:
            threading.Timer(0.5, cut).start()
        echo(client)

    with stream_server(converse) as port:
        result = probe.figures("idle --max 1.2 --resolution 0.4", port)
    assert (result["ending"], result["longest_silence_seconds"]) == (None, 1.2)
    assert "chance" in limits(result)


@pytest.mark.slow
def test_idle_does_not_take_one_lost_datagram_for_a_limit():
    heard_at, lost = {}, []

    def answer(data, number, client):
        silence, heard_at[client] = time.monotonic() - heard_at.get(client, 0), time.monotonic()
        if number == 0 or (0.55 < silence < 0.7 and len(lost) == 1):
            lost.append(number)
            return []
        return [data]

    with datagram_server(answer, with_client=True) as port:
        result = probe.figures("idle --udp --max 0.9 --resolution 0.3 --timeout 1", port)
    assert (result["ending"], result["longest_silence_seconds"]) == (None, 0.9)


def test_idle_does_not_take_a_limit_on_age_for_one_on_silence():
    def converse(client, _):
        threading.Timer(0.5, lambda: client.fileno() < 0 or client.shutdown(socket.SHUT_RDWR)
                        ).start()
        echo(client)

    with stream_server(converse) as port:
        error = probe.figures("idle --max 1.2 --resolution 0.4", port,
                              status=EXIT_BAD_ECHO)["error"]
    assert error["kind"] == "unclear" and "kept talking" in error["message"]


@pytest.mark.slow
def test_idle_sees_a_nat_make_a_new_mapping():
    flows = {}

    def answer(data, number, client):
        last, mapping = flows.get(client, (0, None))
        flows[client] = time.monotonic(), mapping if time.monotonic() - last < 0.6 else number
        return [b"you are 192.0.2.1:%d\n" % flows[client][1] if data[:4] == b"WHO?" else data]

    with datagram_server(answer, with_client=True) as port:
        result = probe.figures("idle --udp --greeting --max 1.6 --resolution 0.4", port)
        assert (result["ending"], result["ended_after_seconds"]) == ("remapped", 0.8)
        assert "mapping" in limits(probe.figures("idle --udp --max 0.1", port))


def test_spread_credits_only_an_echo_and_names_who_failed():
    def converse(client, number):
        client.sendall(b"%c\n" % b"abc"[number % 3])
        (swallow if number % 3 == 1 else echo)(client)

    with stream_server(converse) as port:
        result = probe.figures("spread -c 6 --timeout 0.5", port, status=EXIT_BAD_ECHO)
        output, _ = probe.text("spread -c 6 --timeout 0.5", port, status=EXIT_BAD_ECHO)
    assert [(each["name"], each["percent"], each.get("failed")) for each in result["instances"]
            ] == [("a", 50, None), ("c", 50, None), ("b", 0, 2)]
    assert re.search(r"0\.0%  b  \(2 failed\)", output)


def test_spread_asks_who_over_udp(echod, dtls):
    daemon = echod.start(protocol="udp", udp_greeting="blue {client}")
    for flags, port in [("--udp", daemon.port),
                        ("--dtls --insecure", echod.start(**dtls, greeting="blue").port)]:
        assert probe.figures(f"spread {flags} -c 5", port)["instances"] == [
            {"name": "blue", "connections": 5, "percent": 100}]
    daemon.reload(udp_greeting=None)
    assert "udp_greeting" in probe.text("spread --udp", daemon.port, status=2)[1]


def test_thresholds_fail_the_run_and_are_named(echod):
    port = echod.start(delay_ms=20).port
    probe.text("load -c 32 --max-p99 25000 --min-rate 0.5 --max-loss 1", port)
    error = probe.figures("load -c 32 --max-p99 10 --min-rate 1000", port,
                          status=EXIT_BAD_ECHO)["error"]
    assert error["kind"] == "threshold"
    assert "--max-p99 10" in error["message"] and "--min-rate 1000" in error["message"]
    assert "--max-p99" in probe.text("-c 1 --max-p99 10", port, status=EXIT_BAD_ECHO)[1]


def test_ramp_spaces_the_connections(echod):
    stopwatch = Stopwatch()
    result = probe.figures("load -C 11 --ramp 10 -c 11", echod.start().port)
    assert connections(result) == (11, 0, 0)
    assert stopwatch.seconds >= 1


@pytest.mark.parametrize("flags, events", [("ping -c 2 -i 0", ["open", "round_trip", "round_trip"]),
                                           ("load -C 1 --rate 20 -d 1.5", ["second"])])
def test_json_lines_has_each_event_and_then_the_summary(echod, flags, events):
    lines = list(map(probe.parse, probe.text(f"{flags} --json-lines",
                                             echod.start().port)[0].splitlines()))
    assert [line["event"] for line in lines][:len(events)] == events
    assert (lines[-1]["event"], lines[-1]["ok"]) == ("summary", True)


@pytest.mark.parametrize("direction, service, counted", [("up", "discard", "received"),
                                                         ("down", "chargen", "bytes")])
def test_one_way_counts_what_travelled(echod, transport, direction, service, counted):
    daemon = echod.start(service=service, **transport)
    result = probe.figures(f"load --direction {direction} -C 2 --threads 2 -c 100", daemon.port,
                           *["--insecure"] * bool(transport))
    assert result["bytes"] == 100 * 65536 and connections(result) == (2, 0, 0)
    assert sum(int(each[counted]) for each in daemon.log.wait_for_many(2, "closed")) >= 100 * 65536


def test_up_does_not_count_what_lies_in_its_own_socket():
    with socket.create_server(("127.0.0.1", 0)) as unread:
        unread.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        result = probe.figures("load --direction up -C 1 --timeout 0.5", unread.getsockname()[1],
                               status=EXIT_BAD_ECHO)
    assert result["bytes"] < 65536 and "stalled" in result["error"]["message"]


def test_up_is_not_called_stalled_where_the_kernel_hides_its_send_queue(echod):
    result = probe.figures("load --direction up -C 1 -c 100", echod.start(service="discard").port,
                           wrapper=kernel_without("send_queue"))
    assert result["bytes"] == 100 * 65536


def test_one_way_names_the_wrong_service_and_a_wrong_byte(echod):
    port = echod.start().port
    for direction, service in ("up", "discard"), ("down", "chargen"):
        assert service in probe.text(f"load --direction {direction} -C 1 --timeout 0.5", port,
                                     status=EXIT_BAD_ECHO)[1]
    with stream_server(lambda client, _: (client.sendall(pattern(9000) + b"\0"), swallow(client))
                       ) as port:
        assert probe.figures("load --direction down -C 1", port,
                             status=EXIT_BAD_ECHO)["error"]["offset_bytes"] == 9000


@pytest.mark.slow
def test_down_takes_the_chargen_of_xinetd(tmp_path):
    with peers.xinetd(tmp_path, "chargen") as port:
        assert probe.figures("load --direction down -C 1 -c 10", port)["bytes"] == 655360


@pytest.mark.parametrize("threads", [1, 2])
def test_threads_start_and_end_together(echod, threads):
    turn = threading.Lock()

    def converse(client, _):
        while data := client.recv(64):
            with turn:
                time.sleep(0.01)
            client.sendall(data)

    flags = f"load --threads {threads} -C 3 --ramp 2 -d 0.5"
    with stream_server(converse) as port:
        assert probe.figures(flags, port)["messages_per_second"] <= 100
    probe.figures(flags, echod.start(max_connections=2).port, status=EXIT_BAD_ECHO)


@pytest.mark.parametrize("threads", [1, 2])
def test_server_that_dies_is_not_called_a_rate_limit(threads):
    flags = f"load --udp --threads {threads} -C 2 --rate 100 -d 2.2 --timeout 0.5"
    with datagram_server(lambda data, number: [data] * (number < 50)) as port:
        assert "udp_rate" not in probe.text(flags, port, status=EXIT_BAD_ECHO)[1]


@pytest.mark.parametrize("is_datagram", [False, True], ids=["tcp", "udp"])
@pytest.mark.parametrize("answered", [0, 5])
def test_max_loss_does_not_excuse_a_dead_connection(echod, is_datagram, answered):
    seen = itertools.count()
    with relay(echod.start(protocol="udp" if is_datagram else "tcp").port, is_datagram,
               lambda data, number: data * (number != 2 or next(seen) < answered)) as port:
        error = probe.figures(f"load {'--udp' * is_datagram} -C 3 -d 0.3 --timeout 1 --max-loss 20",
                              port, status=EXIT_BAD_ECHO)["error"]
    assert "1 of 3 connections" in error["message"]


def test_one_way_stream_that_stalls_before_the_end_fails():
    with stream_server(lambda client, _: (client.sendall(pattern(9000)), swallow(client))) as port:
        assert "stalled" in probe.text("load --direction down -C 1 -d 0.3 --timeout 1", port,
                                       status=EXIT_BAD_ECHO)[1]


def test_wait_for_the_greeting_shows():
    def converse(client, _):
        time.sleep(0.3)
        client.sendall(b"blue\n")
        echo(client)

    with stream_server(converse) as port:
        assert probe.figures("-c 1 --greeting", port)["greeting_ms"] > 250
        assert re.search(r"wait for it: time=\d{3}", probe.text("-c 1 --greeting", port)[0])


def test_idle_gives_two_different_figures_for_a_limit_on_a_step(echod):
    result = probe.figures("idle --max 1 --resolution 0.5", echod.start(idle_timeout=0.5).port)
    assert round(result["longest_silence_seconds"], 3) < round(result["ended_after_seconds"], 3)


def test_short_upload_to_a_proxy_without_a_backend_fails(echod, tmp_path):
    flags = "load --direction up -C 2 -c 2 --timeout"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with peers.haproxy(tmp_path, "retries 1",
                           f"server a 127.0.0.1:{closed.getsockname()[1]}") as port:
            probe.figures(f"{flags} 20", port, status=EXIT_BAD_ECHO)
    assert probe.figures(f"{flags} 1", echod.start(service="discard").port)["elapsed_seconds"] < 1


def test_max_loss_does_not_excuse_a_path_that_dies_near_the_end():
    with datagram_server(lambda data, number: [data] * (number < 46)) as port:
        assert "silent at the end" in probe.text(
            "load --udp -C 2 --rate 500 -c 50 --timeout 1 --max-loss 20", port,
            status=EXIT_BAD_ECHO)[1]
