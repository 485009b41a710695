"""echoprobe watch: the length of an outage, and whom it hit."""

import itertools
import re
import signal
import time

import pytest

from harness import probe
from harness.faulty_servers import datagram_server, echo, stream_server
from harness.launcher import skip_memory_bound_if_sanitized
from harness.machine import own_mounts
from harness.probe import EXIT_BAD_ECHO
from harness.process import Process
from harness.waiting import Stopwatch


def next_outage(child):
    """Its start must have been announced."""
    events = (event for event in map(probe.parse, iter(child.stdout.readline, ""))
              if event["event"] != "backend_changed")
    start, end = next(events), next(events)
    assert (start["event"], end["event"]) == ("outage_start", "outage")
    assert start["start_seconds"] == end["start_seconds"]
    return end


def interrupt(child, status):
    child.send_signal(signal.SIGINT)
    return probe.parse(probe.finish(child, status)[0].splitlines()[-1])


def wait_for_ticks(daemon, count=2):
    daemon.log.wait_for_many(len(daemon.log.find("closed")) + count, "closed")


def test_stop_of_the_server_is_timed(echod):
    daemon = echod.start()
    with probe.running("watch --json-lines --max-outage 1", daemon.port) as child:
        wait_for_ticks(daemon)
        with daemon.process.stopped():
            stopwatch = Stopwatch()
            time.sleep(2)
            length = stopwatch.seconds
        outage = next_outage(child)
        summary = interrupt(child, EXIT_BAD_ECHO)
    print(f"a stop of {length:.3f} s was timed as {outage['seconds']:.3f} s")
    # Counting from the time-out, or up to it, would be a second off.
    assert abs(outage["seconds"] - length) < 0.5
    assert (outage["kind"], outage["affected"], outage["ended"]) == ("silence", "both", True)
    assert "--max-outage 1" in summary["error"]["message"] and len(summary["outages"]) == 1


def test_closed_listener_hits_only_new_connections(echod, network):
    daemon = echod.start(port=8007, wrapper=network.wrapper)
    with probe.running("watch --json-lines --timeout 5 --max-outage 25", 8007,
                       wrapper=network.wrapper) as child:
        wait_for_ticks(daemon)
        daemon.reload(port=8008)
        time.sleep(0.5)
        daemon.reload(port=8007)
        outage = next_outage(child)
        assert interrupt(child, 0)["outage_count"] == 1
    assert (outage["kind"], outage["affected"]) == ("connect", "new") and outage["seconds"] > 0.3


def test_outage_that_outlasts_the_run_fails_it(echod):
    daemon = echod.start(shutdown_timeout=0)
    with probe.running("watch -d 2 --max-outage 25", daemon.port) as child:
        wait_for_ticks(daemon)
        daemon.stop()
        output, errors = probe.finish(child, EXIT_BAD_ECHO)
    assert "for at least" in output and "open and new" in output and "had not ended" in errors


def test_connection_that_is_closed_between_two_messages_is_an_outage(echod):
    result = probe.figures("watch -C 1 -i 0.5 -c 2 --timeout 5", echod.start(idle_timeout=0.1).port,
                           status=EXIT_BAD_ECHO)
    assert {(each["kind"], each["affected"]) for each in result["outages"]} == {("fin", "open")}


@pytest.mark.slow
def test_memory_stays_flat(echod):
    daemon = echod.start(close_after=192, log_level="info")
    with probe.running("watch -i 0.001 --timeout 0.5 --json-lines", daemon.port) as child:
        sizes = []
        for count in 1100, 1500:
            for _ in range(count):
                next_outage(child)
            sizes.append(Process(child.pid).own_memory())
        summary = interrupt(child, EXIT_BAD_ECHO)
    assert len(summary["outages"]) == 1000 < summary["outage_count"]
    skip_memory_bound_if_sanitized()
    assert sizes[1] - sizes[0] < 512 * 1024


def test_stall_between_max_outage_and_timeout_fails_the_run(echod):
    daemon = echod.start()
    with probe.running("watch --json-lines --timeout 4 --max-outage 0.3", daemon.port) as child:
        wait_for_ticks(daemon)
        with daemon.process.stopped():
            time.sleep(1)
        next_outage(child)
        assert "--max-outage 0.3" in interrupt(child, EXIT_BAD_ECHO)["error"]["message"]


def test_loss_in_the_last_interval_is_not_lengthened_by_the_timeout():
    numbers = itertools.count()
    # The first tick opens two connections, and the second is on one open and one new connection.
    with datagram_server(lambda data, _: [data] * (next(numbers) != 3)) as port:
        result = probe.figures("watch --udp -C 1 -c 2 -i 1 --timeout 3 --max-outage 2", port,
                               status=EXIT_BAD_ECHO)
    assert result["longest_outage_seconds"] < 1 and "had not ended" in result["error"]["message"]


def test_repeated_datagrams_get_a_note():
    with datagram_server(lambda data, _: [data, data]) as port:
        assert "repeated" in "".join(probe.text("watch --udp -c 5 --timeout 10", port))


def test_cut_connections_and_a_short_freeze_are_in_the_summary(echod):
    daemon = echod.start(close_after=64 * 4, delay_ms=100)
    flags = "watch -C 10 -c 7 -i 0.15 --timeout 5 --max-outage 25"
    result = probe.figures(flags, daemon.port)
    assert result["connections_dropped"] >= 10 and result["slowest_ms"] >= 100
    assert result["new_connections"] > 18 and result["new_connections_failed"] == 0
    error = probe.figures(f"{flags} --max-dropped 9", daemon.port, status=EXIT_BAD_ECHO)["error"]
    assert error["kind"] == "threshold" and "--max-dropped 9" in error["message"]


@pytest.mark.parametrize("limit, status", [(10, EXIT_BAD_ECHO), (50, 0)])
def test_max_loss_allows_a_share_of_new_connections_to_fail(limit, status):
    with stream_server(lambda client, number: number % 3 == 2 or echo(client)) as port:
        probe.figures(f"watch -C 1 -c 17 -i 0.02 --timeout 1 --max-outage 25 --max-loss {limit}",
                      port, status=status)


@pytest.fixture
def hosts(tmp_path):
    """A file, and a wrapper under which it is /etc/hosts."""
    (path := tmp_path / "hosts").touch()
    return path, own_mounts(f"mount --bind {path} /etc/hosts")


def test_new_connections_follow_the_name(echod, hosts):
    path, wrapper = hosts
    first = echod.start(greeting="first", shutdown_timeout=0)
    echod.start(greeting="second", address="127.0.0.2", port=first.port)
    path.write_text("127.0.0.1 moving.test\n")
    with probe.running("watch -4 --greeting --json-lines --max-outage 25", first.port,
                       host="moving.test", wrapper=wrapper) as child:
        wait_for_ticks(first)
        first.stop()
        with path.open("r+") as file:
            file.write("127.0.0.2")
        assert next_outage(child)["greeting_after"] == "second"
        summary = interrupt(child, 0)
    assert [each["instance"] for each in summary["backend_changes"] if each["answers"]] == [
        "first", "second"]


def test_spread_takes_the_addresses_of_a_name_in_turn(echod, hosts):
    path, wrapper = hosts
    port = echod.start(greeting="a").port
    echod.start(greeting="b", address="127.0.0.2", port=port)
    path.write_text("127.0.0.1 many.test\n127.0.0.2 many.test\n::1 many.test\n")
    probe.text("spread -c 100 --expect-share a,b", port, host="many.test", wrapper=wrapper)
    path.write_text("127.0.0.1 many.test\n127.0.0.3 many.test\n")
    assert "127.0.0.3" in probe.text("spread -4", port, host="many.test", wrapper=wrapper,
                                     status=probe.EXIT_NO_CONNECTION)[1]


def test_switch_of_backend_with_no_loss_shows():
    def converse(client, number):
        client.sendall(b"active\n" if number < 4 else b"spare\n")
        echo(client)

    with stream_server(converse) as port:
        output, _ = probe.text("watch --greeting -C 1 -c 8 -i 0.02 --timeout 5", port)
    assert "no outage" in output and re.search(r"backends: active from .*, spare from", output)


def test_instance_that_is_no_longer_reached_is_said_to_have_stopped():
    def converse(client, number):
        client.sendall(b"active\n" if number == 3 else b"spare\n")
        echo(client)

    with stream_server(converse) as port, \
            probe.running("watch --greeting -C 1 -i 0.02 -d 25 --json-lines", port) as child:
        probe.read_until(child, '"instance": "active", "answers": false')
