"""echoprobe watch: the length of an outage, and whom it hit."""

import itertools
import signal
import time

import pytest

from harness import peers, probe
from harness.faulty_servers import datagram_server
from harness.launcher import skip_memory_bound_if_sanitized
from harness.probe import EXIT_BAD_ECHO
from harness.process import Process
from harness.waiting import Stopwatch


def next_outage(child):
    event = probe.parse(child.stdout.readline())
    assert event["event"] == "outage"
    return event


def interrupt(child, status):
    child.send_signal(signal.SIGINT)
    return probe.parse(probe.finish(child, status)[0].splitlines()[-1])


def wait_for_beats(daemon, count=2):
    daemon.log.wait_for_many(len(daemon.log.find("closed")) + count, "closed")


@pytest.mark.parametrize("flags", ["", "--udp", "--dtls --insecure", "--insecure"])
def test_sound_server_has_no_outage(echod, tls, dtls, flags):
    settings = {"": {}, "--udp": {"protocol": "udp"}, "--insecure": tls}.get(flags, dtls)
    result = probe.figures(f"watch -c 3 --timeout 10 {flags}", echod.start(**settings).port)
    assert (result["outages"], result["outage_count"]) == ([], 0)


def test_stop_of_the_server_is_timed(echod):
    daemon = echod.start()
    with probe.running("watch --json-lines --max-outage 1", daemon.port) as child:
        wait_for_beats(daemon)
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
        wait_for_beats(daemon)
        daemon.reload(port=8008)
        time.sleep(0.5)
        daemon.reload(port=8007)
        outage = next_outage(child)
        assert interrupt(child, 0)["outage_count"] == 1
    assert (outage["kind"], outage["affected"]) == ("connect", "new") and outage["seconds"] > 0.3


def test_outage_that_outlasts_the_run_fails_it(echod):
    daemon = echod.start(shutdown_timeout=0)
    with probe.running("watch -d 2 --max-outage 25", daemon.port) as child:
        wait_for_beats(daemon)
        daemon.stop()
        output, errors = probe.finish(child, EXIT_BAD_ECHO)
    assert "for at least" in output and "open and new" in output and "had not ended" in errors


def test_connection_that_is_closed_between_two_messages_is_an_outage(echod):
    result = probe.figures("watch -C 1 -i 0.5 -c 2 --timeout 5", echod.start(idle_timeout=0.1).port,
                           status=EXIT_BAD_ECHO)
    assert {(each["kind"], each["affected"]) for each in result["outages"]} == {("fin", "open")}


@pytest.mark.slow
def test_fail_over_behind_haproxy_hits_the_open_connections(echod, tmp_path):
    active, spare = (echod.start(greeting=name) for name in ("active", "spare"))
    flags, _ = probe.recipe("watch")
    with peers.haproxy(tmp_path, "balance first", "option redispatch 1",
                       f"server active 127.0.0.1:{active.port} maxconn 100",
                       f"server spare 127.0.0.1:{spare.port} maxconn 100") as port, \
            probe.running(f"{flags} --json-lines --timeout 3", port) as child:
        # Just after a new connection has closed, so that none is under way.
        wait_for_beats(active)
        active.expected_status = -signal.SIGKILL
        active.send_signal(signal.SIGKILL)
        outage = next_outage(child)
        interrupt(child, 0)
    assert (outage["greeting_before"], outage["greeting_after"]) == ("active", "spare")
    assert outage["affected"] == "open"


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
        wait_for_beats(daemon)
        with daemon.process.stopped():
            time.sleep(1)
        next_outage(child)
        assert "--max-outage 0.3" in interrupt(child, EXIT_BAD_ECHO)["error"]["message"]


def test_loss_in_the_last_interval_is_not_lengthened_by_the_timeout():
    numbers = itertools.count()
    # The first beat opens two connections, and the second is on one open and one new connection.
    with datagram_server(lambda data, _: [data] * (next(numbers) != 3)) as port:
        result = probe.figures("watch --udp -C 1 -c 2 -i 1 --timeout 3 --max-outage 2", port,
                               status=EXIT_BAD_ECHO)
    assert result["longest_outage_seconds"] < 1 and "had not ended" in result["error"]["message"]


def test_repeated_datagrams_get_a_note():
    with datagram_server(lambda data, _: [data, data]) as port:
        assert "repeated" in "".join(probe.text("watch --udp -c 5 --timeout 10", port))
