"""echoprobe against servers and paths that go wrong."""

import socket
import time

import pytest

from harness import probe
from harness.faulty_servers import (datagram_server, echo, flipped, reset, stream_server, swallow,
                                    tampering)
from harness.probe import EXIT_BAD_ECHO, EXIT_NO_CONNECTION

CHANGES = {"lost": (lambda byte: b"", 0), "altered": (flipped, 0),
           "repeated": (lambda byte: byte * 2, 1)}


def verdict(result):
    return result["error"]["kind"], result["error"].get("offset_bytes")


@pytest.mark.parametrize("fault", CHANGES)
@pytest.mark.parametrize("flags, offset", [("ping -c 3 -i 0", 100),
                                           ("load --mode stream -C 1 -c 20", 300_000),
                                           ("load --mode connect -C 1 -c 3", 10),
                                           ("idle -C 1 --max 0.05", 70)])
def test_a_wrong_byte_is_caught_at_its_offset(flags, offset, fault):
    change, shift = CHANGES[fault]
    with stream_server(tampering(offset, change)) as port:
        result = probe.figures(flags, port, status=EXIT_BAD_ECHO)
    assert verdict(result) == ("wrong_byte", offset + shift)
    assert f"offset {offset + shift}:" in result["error"]["message"]


def test_a_repeat_of_the_very_last_byte_is_caught():
    with stream_server(tampering(63, lambda byte: byte * 2)) as port:
        assert verdict(probe.figures("-c 1", port, status=EXIT_BAD_ECHO)) == ("wrong_byte", 64)


def test_the_loss_of_the_very_last_byte_is_placed():
    with stream_server(tampering(63, lambda byte: b"")) as port:
        result = probe.figures("-c 1 --timeout 1", port, status=EXIT_BAD_ECHO)
    assert (verdict(result), probe.counts(result)) == (("silence", 63), (1, 0, 1, 0, 0))


def test_a_late_byte_is_told_from_a_lost_one_and_placed():
    def converse(connection, _):
        message = connection.recv(64, socket.MSG_WAITALL)
        connection.sendall(message[:40])
        # The second message is sent only once the first has timed out.
        connection.sendall(message[40:] + connection.recv(64))
        echo(connection)

    with stream_server(converse) as port:
        result = probe.figures("-c 2 -i 0 --timeout 1", port, status=EXIT_BAD_ECHO)
    assert (verdict(result), probe.counts(result)) == (("silence", 40), (2, 1, 0, 1, 0))
    assert [trip["result"] for trip in result["round_trips"]] == ["timeout", "late", "received"]
    assert "time_ms" not in result["round_trips"][0]


def test_a_wrong_byte_ends_the_run_in_every_thread():
    def converse(connection, number):
        return echo(connection) if number else tampering(5, flipped)(connection, number)

    with stream_server(converse) as port:
        result = probe.figures("load -C 2 --threads 2 -i 0.01 -d 20", port, status=EXIT_BAD_ECHO)
    assert verdict(result) == ("wrong_byte", 5)
    assert result["elapsed_seconds"] < 10


@pytest.mark.parametrize("replies, kind, offset, counts", [
    (lambda data: [], "silence", None, (3, 2, 1, 0, 0)),
    (lambda data: [data, data], "broken", None, (3, 3, 0, 0, 1)),
    (lambda data: [data[:9] + flipped(data[9:]) + data[10:]], "wrong_byte", 9, (2, 1, 1, 0, 0)),
    (lambda data: [data[:-1]], "wrong_byte", 63, (2, 1, 1, 0, 0)),
], ids=["lost", "repeated", "altered", "cut"])
def test_a_bad_datagram_is_caught(replies, kind, offset, counts):
    with datagram_server(lambda data, number: replies(data) if number == 1 else [data]) as port:
        result = probe.figures("--udp -c 3 -i 0 --timeout 1", port, status=EXIT_BAD_ECHO)
    assert (verdict(result), probe.counts(result)) == ((kind, offset), counts)


@pytest.mark.parametrize("limit, status", [(49, EXIT_BAD_ECHO), (50, 0)])
def test_a_late_datagram_counts_against_max_loss(limit, status):
    held = []

    def answer(data, number):
        held.append(data)
        return held if number else []

    with datagram_server(answer) as port:
        result = probe.figures(f"--udp -c 2 -i 0 --timeout 1 --max-loss {limit}", port,
                               status=status)
    assert probe.counts(result) == (2, 1, 0, 1, 0)


@pytest.mark.parametrize("ending", ["fin", "reset", "silence"])
def test_echods_own_endings_are_named_and_placed(echod, transport, authority, ending):
    daemon = echod.start(close_after=100, close_with=ending, **transport)
    result = probe.figures("-c 2 -i 0 --timeout 1.5", daemon.port,
                           *(["--ca", authority.root] if transport else []), status=EXIT_BAD_ECHO)
    assert verdict(result) == (ending, 100)


def test_a_reset_that_meets_a_write_is_not_called_a_fin():
    def converse(connection, _):
        connection.recv(1)
        reset(connection)

    with stream_server(converse) as port:
        for _ in range(5):
            result = probe.figures("load --mode stream -C 1 -c 4 -s 10000000", port,
                                   status=EXIT_BAD_ECHO)
            assert verdict(result) == ("reset", 0)


def test_a_delayed_echo_in_fragments_is_whole_and_its_delay_shows(echod):
    daemon = echod.start(delay_ms=100, fragment_size=7)
    result = probe.figures("-c 3 -i 0.01", daemon.port)
    assert probe.counts(result) == (3, 3, 0, 0, 0)
    assert result["rtt_ms"]["min"] > 80


@pytest.mark.parametrize("flags, shows", [("--rate 200", True), ("", False)])
def test_rate_counts_a_stall_against_every_message_that_it_held_up(flags, shows):
    def stall(byte):
        time.sleep(1)
        return byte

    with stream_server(tampering(0, stall)) as port:
        latency = probe.figures(f"load -C 1 -c 100 {flags}", port)["latency_ms"]
    assert latency["max"] >= 1000
    assert (latency["p50"] > 400) == shows


def test_rate_counts_the_wait_for_a_free_connection():
    def converse(connection, number):
        time.sleep(0 if number else 1)
        echo(connection)

    with stream_server(converse) as port:
        result = probe.figures("load --mode connect -C 1 -c 40 --rate 200", port)
    assert result["latency_ms"]["p50"] > 400


def test_idle_finds_echods_idle_timeout(echod):
    result = probe.figures("idle --max 4 --resolution 0.25", echod.start(idle_timeout=2).port)
    passed, failed = result["longest_silence_seconds"], result["ended_after_seconds"]
    assert result["ending"] == "fin"
    assert 0 < failed - passed <= 0.25
    assert passed - 0.25 <= 2 <= failed + 0.25


@pytest.mark.parametrize("ending, end", [("fin", socket.socket.close), ("reset", reset),
                                         ("silence", swallow)])
def test_idle_tells_how_the_connection_ended(ending, end):
    def converse(connection, _):
        connection.settimeout(0.5)
        try:
            echo(connection)
        except TimeoutError:
            connection.settimeout(None)
            end(connection)

    with stream_server(converse) as port:
        result = probe.figures("idle --max 1.2 --resolution 0.4 --timeout 1", port)
    assert result["ending"] == ending
    assert result["longest_silence_seconds"] < result["ended_after_seconds"] < 1.2


def test_spread_tallies_by_the_first_word_and_goes_on_past_a_dead_instance():
    def converse(connection, number):
        if number % 4:
            connection.sendall(b"blue %d\n" % number if number % 2 else b"green\r\n")
            echo(connection)

    with stream_server(converse) as port:
        result = probe.figures("spread -c 12", port, status=EXIT_NO_CONNECTION)
    assert [(each["name"], each["connections"]) for each in result["instances"]] == [
        ("blue", 6), ("green", 3)]
    assert result["connections_failed"] == 3


def test_spread_gives_up_on_a_server_that_never_greets(echod):
    result = probe.figures("spread --timeout 0.2", echod.start().port, status=EXIT_NO_CONNECTION)
    assert result["error"]["kind"] == "greeting"
    assert result["connections_failed"] <= 4
