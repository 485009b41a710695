"""echoprobe load --ping, and the figures that a record of a load needs."""

import re
import signal
import statistics
import subprocess

import pytest

from harness import probe
from harness.faulty_servers import datagram_server
from harness.machine import require_program
from harness.recipes import command_on_the_page
from harness.routed import SERVER


@pytest.mark.slow
@pytest.mark.parametrize("queue_ms", [5, 400])
def test_recipe_finds_bufferbloat_as_icmp_does(echod, routed, queue_ms):
    routed.router.run("tc", "qdisc", "add", "dev", "far", "root", "tbf", "rate", "20mbit", "burst",
                      "5kb", "latency", f"{queue_ms}ms")
    routed.near.run("ip", "link", "set", "uplink", "gso_max_segs", "1")
    # BBR keeps a queue short by itself. Every kernel has Reno.
    routed.near.run("sh", "-c", "echo reno >/proc/sys/net/ipv4/tcp_congestion_control")
    for start in "echod -p 8007 -o service=echo", "echod -p 8009 -o service=discard":
        echod.spawn("-c", "/dev/null", *command_on_the_page(start)[1:],
                    wrapper=routed.server).wait_until_ready()
    flags, port = probe.recipe("load --ping")
    with probe.running(f"{flags} -d 5 --json-lines", port, host=SERVER[4],
                       wrapper=routed.client) as child:
        probe.read_until(child, "second")
        pings = subprocess.check_output([*routed.client, require_program("ping"), "-n", "-i",
                                         "0.05", "-w", "4", SERVER[4]], text=True)
        result = probe.parse(child.stdout.readlines()[-1])
    icmp = statistics.median(map(float, re.findall(r"time=([\d.]+)", pings)))
    loaded = result["loaded_latency_ms"]["p50"]
    print(f"ICMP {icmp} ms, echoprobe {loaded} ms")
    assert result["idle_latency_ms"]["p50"] < 50 and 5e6 < result["bits_per_second"] < 21e6
    if queue_ms == 400:
        assert icmp > 150 and 0.5 < loaded / icmp < 2
        assert "of the ping under load" in result["error"]["message"]
    else:
        assert loaded < 50 and result["retransmits"] > 0


def test_max_p99_judges_the_ping_and_not_the_load(echod, transport):
    slow, quick = echod.start(**transport, delay_ms=600).port, echod.start(**transport).port
    flags = "load -C 2 -c 2 --max-p99 500" + " --insecure" * bool(transport)
    result = probe.figures(f"{flags} --ping {quick}", slow)
    assert result["sent"] == 2 and result["latency_ms"]["min"] >= 600 > result[
        "loaded_latency_ms"]["p50"]
    error = probe.figures(f"{flags} -c 6 -i 0.2 --ping {slow}", quick, status=1)["error"]
    assert "of the ping under load" in error["message"]


def test_ping_port_that_does_not_echo_is_found_before_any_load(echod):
    daemon, mute = echod.start(), echod.start(service="discard").port
    error = probe.figures(f"load --timeout 0.3 --ping {mute}", daemon.port, status=1)["error"]
    assert f"the ping to port {mute} failed" in error["message"]
    # The one is the trial of whether the server speaks TLS. The load would have 16.
    assert len(daemon.log.find("opened")) <= 1


def test_lost_pings_fail_the_run(echod):
    port = echod.start("--udp").port
    with datagram_server(lambda data, number: [data] * (number != 3)) as lossy:
        result = probe.figures(f"load --udp -C 1 -c 5 --timeout 1 --ping {lossy}", port, status=1)
    assert result["pings_lost"] == 1 and "pings to port" in result["error"]["message"]


def test_idle_pings_do_not_dilute_the_loss_under_load(echod):
    with datagram_server(lambda data, number: [data] * (number < 20)) as dying:
        probe.figures(f"load --udp -d 0.4 --rate 50 --timeout 1 --max-loss 60 --ping {dying}",
                      echod.start("--udp").port, status=1)


def test_each_line_has_a_time_and_each_second_its_latency(echod):
    with probe.running("load -C 2 --threads 2 --mode stream -s 100 --json-lines",
                       echod.start(delay_ms=20).port) as child:
        second = probe.parse(child.stdout.readline())
        child.send_signal(signal.SIGINT)
        summary = probe.parse(probe.finish(child)[0].splitlines()[-1])
    assert 19 < second["latency_ms"]["p50"] <= second["latency_ms"]["p99"]
    for line in second, summary:
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", line["time"])
        assert line["bits_per_second"] == pytest.approx(8 * line["bytes_per_second"])
    assert summary["latency_includes_window"] and summary["retransmits"] >= 0
