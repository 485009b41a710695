"""echoprobe watch --metrics, and the alert rules that go with it."""

import contextlib
import json
import re
import socket
import subprocess

import pytest

from harness import peers, probe
from harness.faulty_servers import echo, flipped, stream_server, tampering
from harness.launcher import EXIT_USAGE, SOURCE_ROOT
from harness.machine import own_mounts, require_program
from harness.metrics_port import MetricsPort
from harness.waiting import wait_until

ALERTS = SOURCE_ROOT / "deploy/monitor/alerts.yml"


class Monitor(MetricsPort):
    def __init__(self, child):
        self.child = child
        self.address, port = re.fullmatch(r"serving http://(.*):(\d+)/metrics\n",
                                          child.stdout.readline()).groups()
        self.port = int(port)

    def value(self, name, label=""):
        found = re.search(rf"^echoprobe_{name}{{.*{label}.*}} (\S+)$", self.page(), re.M)
        return found and float(found[1])

    def wait_until_up(self, is_up=True):
        wait_until(lambda: self.value("up") == is_up, f"up = {is_up}")


@contextlib.contextmanager
def monitoring(port, flags="watch --metrics 0 -i 0.05 --timeout 10", **options):
    with probe.running(flags, port, **options) as child:
        yield Monitor(child)


@pytest.fixture
def port():
    """It refuses clients until a daemon listens on it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def test_monitor_outlasts_a_target_that_is_down_at_the_start(echod, port):
    with monitoring(port) as monitor:
        assert monitor.address == "127.0.0.1"
        monitor.wait_until_up(False)
        wait_until(lambda: monitor.value("outage_seconds_total") > 0, "time in the outage")
        assert monitor.value("outages_total") == 1
        echod.start(port=port, delay_ms=30)
        monitor.wait_until_up()
        wait_until(lambda: monitor.value("messages_total", '"ok"') > 0, "a message")
        assert monitor.value("connections_total", '"failed"') > 0
        assert monitor.value("connections_total", '"ok"') > 0
        assert monitor.value("round_trip_seconds_bucket", '"0.025"') == 0
        assert monitor.value("round_trip_seconds_bucket", '"5"') > 0
        assert f'echoprobe_up{{target="127.0.0.1:{port}"}} 1\n' in monitor.page()


def test_monitor_outlasts_a_name_that_does_not_resolve_yet(echod, tmp_path):
    (hosts := tmp_path / "hosts").touch()
    (sources := tmp_path / "nsswitch.conf").write_text("hosts: files\n")
    wrapper = own_mounts(f"mount --bind {hosts} /etc/hosts && "
                         f"mount --bind {sources} /etc/nsswitch.conf")
    with monitoring(port := echod.start().port, host='a"b\\c', wrapper=wrapper) as monitor:
        monitor.wait_until_up(False)
        assert "cannot resolve" in monitor.child.stdout.readline()
        assert rf'echoprobe_up{{target="a\"b\\c:{port}"}} 0' in monitor.page()
    with monitoring(port, host="late.test", wrapper=wrapper) as monitor:
        monitor.wait_until_up(False)
        hosts.write_text("127.0.0.1 late.test\n")
        monitor.wait_until_up()


def test_wrong_byte_is_an_outage_and_the_verdict_at_the_end():
    wrong = tampering(3, flipped)
    with (stream_server(lambda client, number: wrong(client, 0) if number == 6 else echo(client))
          as port, monitoring(port, "watch --metrics 0 -i 0.05") as monitor):
        wait_until(lambda: monitor.value("outages_total") and monitor.value("up"), "its end")
        monitor.child.terminate()
        assert "wrong byte" in probe.finish(monitor.child, probe.EXIT_BAD_ECHO)[1]


def test_100_scrapers_that_never_read_cause_no_outage(echod):
    with monitoring(echod.start().port) as monitor, contextlib.ExitStack() as stack:
        monitor.wait_until_up()
        for number in range(100):
            scraper = stack.enter_context(socket.create_connection(("127.0.0.1", monitor.port)))
            scraper.sendall(b"GET /metrics HTTP/1.1\r\n\r\n" * (number % 2))
        assert monitor.value("outages_total") == 0
        monitor.child.terminate()
        assert "no outage" in probe.finish(monitor.child)[0]


def test_address_that_is_bad_or_taken_is_an_error(echod):
    port = echod.start().port
    for value in ":9808", "host.example:9808", "70000", "9808-9809", "127.0.0.1":
        assert value in probe.text("watch --metrics", port, value, status=EXIT_USAGE)[1]
    assert "Address already in use" in probe.text(f"watch --metrics {port}", port, status=2)[1]


@pytest.mark.slow
def test_recipe_fires_an_alert_in_prometheus_and_clears_it(echod, port, tmp_path):
    (rules := tmp_path / "alerts.yml").write_text(ALERTS.read_text().replace("for: 1m", "for: 1s"))
    daemon = echod.start(port=port, shutdown_timeout=0)
    with (monitoring(port, probe.recipe("watch --metrics")[0].replace("9808", "0")) as monitor,
          peers.prometheus(tmp_path, monitor.port, rules) as prometheus):
        def has(query):
            status, text = MetricsPort.at(prometheus).ask(f"/api/v1/query?query={query}")
            return status == 200 and json.loads(text)["data"]["result"]

        firing = 'ALERTS{alertname="EchoPathDown",alertstate="firing"}'
        wait_until(lambda: has("echoprobe_up==1"), "a scrape")
        assert not has(firing)
        daemon.stop()
        wait_until(lambda: has(firing), "the alert")
        echod.start(port=port)
        wait_until(lambda: not has(firing) and has("echoprobe_up==1"), "the alert's end")
        subprocess.run([require_program("promtool"), "check", "metrics"], input=monitor.page(),
                       text=True, check=True)


@pytest.mark.slow
def test_promtool_tests_the_rules():
    subprocess.run([require_program("promtool"), "test", "rules",
                    SOURCE_ROOT / "tests/e2e/probe/alerts.test.yml"], check=True)
