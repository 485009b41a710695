"""What each log level says, and what it keeps quiet about."""

import os
import subprocess

import pytest

from harness.log import LEVELS
from harness.machine import network_of, own_network, require_program
from harness.partners import converse
from harness.waiting import PATIENCE, wait_until

TWO_CLIENTS = "exec 3<>/dev/tcp/127.0.0.1/8007 4<>/dev/tcp/127.0.0.1/8007; cat <&4"


@pytest.mark.parametrize("level", LEVELS)
def test_each_level_shows_itself_and_the_graver_ones(echod, level):
    # A quiet daemon does not announce its port, so it gets a known one in a network of its own.
    daemon = echod.launch({"log_level": level, "port": 8007, "max_connections": 1},
                          wrapper=own_network())
    wait_until(lambda: daemon.process.threads("echod-boss"), "the daemon to start")
    if level not in ("error", "warning"):
        daemon.wait_until_ready()
    assert converse([*network_of(daemon), require_program("nc"), "-N", "127.0.0.1", 8007])
    daemon.config_path.write_text("port = ;")
    daemon.refused_reload()
    # The second client is over the cap, which is a warning.
    subprocess.run([*network_of(daemon), "bash", "-c", TWO_CLIENTS], check=True, timeout=PATIENCE)
    assert daemon.stop() == 0
    assert {event.level for event in daemon.log.events} == set(LEVELS[:LEVELS.index(level) + 1])


def test_default_level_tells_only_of_start_and_stop(echod):
    daemon = echod.start(log_level=None, listeners=[{"name": "a"}, {"name": "b"}])
    assert daemon.connect().echoes()
    assert daemon.stop() == 0
    assert [(event.level, event.message) for event in daemon.log.events] == [
        ("info", message) for message in ("listening", "listening", "ready", "stopping", "stopped")]


@pytest.mark.parametrize("ending", ["close", "reset"])
def test_1000_health_checks_log_nothing_at_info(echod, transport, ending):
    daemon = echod.start(log_level="info", **transport)
    baseline = daemon.process.descriptors_at_rest()
    before = daemon.log.text
    for _ in range(1000):
        getattr(daemon.connect_tcp(), ending)()
    last = daemon.connect()
    assert last.echoes()
    daemon.process.wait_for_descriptors(baseline + 1)
    assert daemon.log.text == before


@pytest.mark.parametrize("size", [5, 3_000_000])
def test_debug_has_one_line_at_open_and_one_at_close(echod, transport, size):
    daemon = echod.start(name="front", worker_threads=1, **transport)
    client = daemon.connect()
    assert client.echoes(bytes(size)) and client.stays_silent(0.1)
    client.half_close()
    assert client.receive_to_end() == b""
    assert daemon.stop() == 0

    opened, *between, closed = [event for event in daemon.log.events
                                if event.get("client") == client.name]
    assert [event.message for event in between] == ["tls established"] * bool(transport)
    common = {"listener": "front", "client": client.name, "worker": "0", "id": "1"}
    assert (opened.level, opened.message, opened) == ("debug", "opened", common)
    assert 0.09 < float(closed.pop("seconds")) < 60
    assert (closed.level, closed.message) == ("debug", "closed")
    assert list(closed) == ["listener", "client", "worker", "bytes", "reason", "received", "rtt_ms",
                            "retransmits", "id"]
    assert 0 < float(closed.pop("rtt_ms")) < 1000 and int(closed.pop("retransmits")) >= 0
    assert closed == common | {"bytes": str(size), "reason": "eof", "received": str(size)}


def test_reset_is_given_as_the_reason(echod, transport):
    daemon = echod.start(**transport)
    client = daemon.connect()
    assert client.echoes()
    client.reset()
    assert daemon.wait_for_close(client)["reason"] == "reset"


def test_trace_dumps_16_bytes_a_line_with_running_offsets(echod, transport):
    daemon = echod.start(log_level="trace", **transport)
    client = daemon.connect()
    assert client.echoes(b"0123456789abcdefhi") and client.echoes(b'\n\x00"\x1b\xff')
    rows = daemon.log.wait_for_many(3, "received", client=client.name)
    assert [(row["offset"], row["hex"], row["text"]) for row in rows] == [
        ("0", b"0123456789abcdef".hex(" "), "0123456789abcdef"),
        ("16", "68 69", "hi"),
        ("18", "0a 00 22 1b ff", "....."),
    ]


def test_trace_misses_no_byte_of_bulk_traffic(echod, transport):
    daemon = echod.start(log_level="trace", **transport)
    data = os.urandom(300_000)
    assert daemon.connect().echoes(data)
    assert daemon.stop() == 0
    is_whole = b"".join(bytes.fromhex(row["hex"]) for row in daemon.log.find("received")) == data
    assert is_whole


def test_inherited_journal_variable_does_not_change_the_format(echod):
    daemon = echod.start(env={"JOURNAL_STREAM": "1:1"})
    assert daemon.log.text[:4].isdigit()
