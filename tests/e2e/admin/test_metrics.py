"""The HTTP port: counters, health, and the limits that keep it from hurting the echo."""

import contextlib
import json
import socket
import ssl
import subprocess

import pytest

from harness.certificates import PAST
from harness.clients import Client, is_refused, open_socket
from harness.machine import require_descriptors, require_program
from harness.metrics_port import MetricsPort
from harness.waiting import PATIENCE, Stopwatch, wait_until

CONNECTIONS_MAX = 32
REFUSED = "connections_refused_total"
EXPECTING = b"POST /healthz HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\n"
CHUNKED = b"POST /healthz HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
def daemon(echod):
    return echod.start(metrics_port=0)


@pytest.fixture
def http(daemon):
    return MetricsPort(daemon)


@pytest.fixture
def visit(http):
    """Opens a raw connection to the HTTP port, and sends these bytes."""
    with contextlib.ExitStack() as clients:
        def begin(request=b""):
            client = clients.enter_context(contextlib.closing(http.connect()))
            client.send(request)
            return client

        yield begin


@pytest.mark.slow
def test_promtool_accepts_the_page(echod, tls):
    promtool = require_program("promtool")
    daemon = echod.start(metrics_port=0, listeners=[
        {"name": 'a "b" \\ c', "protocol": "tcp+udp"}, {"name": "metrics", **tls}])
    assert daemon.connect().echoes() and daemon.connect("metrics").echoes()
    result = subprocess.run([promtool, "check", "metrics"], input=MetricsPort(daemon).page(),
                            capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")


@pytest.mark.parametrize("faults", [{}, {"delay_ms": 1}], ids=["direct", "shaped"])
def test_counters_equal_the_traffic_across_a_reload(echod, transport, faults):
    daemon = echod.start(**transport, **faults, metrics_port=0, name="main")
    http = MetricsPort(daemon)
    old, brief = daemon.connect(), daemon.connect()
    assert old.echoes(bytes(3_000_000)) and brief.echoes(bytes(10))
    brief.half_close()
    assert brief.receive_to_end() == b""
    daemon.wait_for_close(brief)
    daemon.reload(idle_timeout=600)
    daemon.refused_reload(idle_timeout="soon")
    assert old.echoes(bytes(200)) and daemon.connect().echoes(bytes(3))

    for family in ("received_bytes_total", "sent_bytes_total"):
        http.wait_for(3_000_213, family, listener="main")
    assert [http.total("connections_accepted_total", worker=each) for each in "01"] == [2, 1]
    assert http.total("connections_open") == 2
    assert http.total("connections_closed_total") == 1
    assert http.total("connections_closed_total", reason="eof") == 1
    assert http.total("tls_handshakes_total", result="success") == (3 if transport else 0)
    assert [http.total("reloads_total", result=each) for each in ("success", "failure")] == [1, 1]
    assert http.total(REFUSED) == 0


def test_only_a_handshake_that_began_counts_as_failed(echod, tls):
    daemon = echod.start(**tls, metrics_port=0)
    daemon.connect_tcp().close()
    daemon.connect_tcp().send(b"not a handshake\n")
    daemon.log.wait_for_many(2, "closed")
    assert MetricsPort(daemon).total("tls_handshakes_total", result="failure") == 1


def test_certificate_expiry_follows_a_reload(echod, tls, authority):
    daemon = echod.start(**tls, metrics_port=0)
    daemon.reload(**authority.issue("outdated", dates=PAST).settings)
    assert (MetricsPort(daemon).total("tls_certificate_expiry_timestamp_seconds")
            == ssl.cert_time_to_seconds("Jan 2 00:00:00 2020 GMT"))


def test_routes(http):
    assert http.ask("/healthz") == http.ask("/readyz?probe") == (200, "ok\n")
    assert http.ask("/healthz", "OPTIONS")[0] == 200
    assert http.ask("/")[0] == http.ask("*", "OPTIONS")[0] == 404
    assert http.ask("/metrics", "POST")[0] == 405
    assert http.total(REFUSED) == 0


def test_head_has_no_body(visit):
    answer = visit(b"HEAD /metrics HTTP/1.1\r\n\r\n").receive_until_fin()
    assert answer.startswith(b"HTTP/1.1 200") and answer.endswith(b"\r\n\r\n")


def test_a_client_that_half_closes_gets_its_answer(daemon, visit):
    for _ in range(20):
        client = visit(b"GET /metrics HTTP/1.0\r\n\r\n")
        client.send_fin()
        assert b"echod_build_info{" in client.receive_until_fin()


@pytest.mark.parametrize("version", [b"1.0", b"1.1"])
def test_a_connection_carries_one_request(visit, version):
    request = b"GET /healthz HTTP/%s\r\nConnection: keep-alive\r\n\r\n" % version
    answer = visit(request * 3).wait_until_dropped()
    assert answer.count(b" 200 ") == 1 and b"keep-alive" not in answer


def test_readiness_fails_in_a_drain_and_health_does_not(echod):
    daemon = echod.start(metrics_port=0, shutdown_quiet_period=600, shutdown_timeout=600)
    http = MetricsPort(daemon)
    assert daemon.connect().echoes()
    daemon.begin_drain()
    assert (http.ask("/readyz")[0], http.ask("/healthz")[0]) == (503, 200)
    assert http.total("connections_open") == 1


@pytest.mark.slow
def test_health_fails_while_a_worker_is_stuck(daemon, http):
    with daemon.process.stalled("echod-work-0"):
        wait_until(lambda: http.ask("/healthz")[0] == 503, "health to fail")
    wait_until(lambda: http.ask("/healthz")[0] == 200, "health to return")


@pytest.mark.parametrize("request_bytes, reason", [
    (b"GET /" + b"a" * 20_000, "http_too_large"),
    (b"GET / HTTP/1.1\r\n" + b"Name: value\r\n" * 2000, "http_too_large"),
    (b"hello, echod\r\n\r\n", "http_malformed"),
    (b"GET / HTTP/1.1\r\nno colon\r\n\r\n", "http_malformed"),
], ids=["path", "headers", "text", "header"])
def test_a_bad_request_ends_alone_and_is_counted(daemon, http, visit, request_bytes, reason):
    client = daemon.connect()
    assert b" 200 " not in visit(request_bytes).wait_until_dropped()
    assert http.total(REFUSED, reason=reason) == http.total(REFUSED) == 1
    assert client.echoes()


@pytest.mark.parametrize("request_bytes, status", [
    (EXPECTING, b"405"), (CHUNKED + b"0" * 40_000, b"405"),
    (b"GET /healthz HTTP/1.1\r\nContent-Length: 1000000\r\n\r\n" + bytes(40_000), b"200")],
    ids=["expecting", "chunked", "unfinished"])
def test_a_request_is_answered_whatever_its_body(http, visit, request_bytes, status):
    assert visit(request_bytes).receive_until_fin().startswith(b"HTTP/1.1 " + status)
    assert http.total(REFUSED) == 0


@pytest.mark.slow
def test_a_trickling_request_is_ended(http, visit):
    client = visit(b"GET /")
    watch = Stopwatch()
    with contextlib.suppress(ConnectionError):
        while client.stays_silent(0.2):
            assert watch.seconds < PATIENCE
            client.send(b"a")
    assert http.total(REFUSED, reason="http_timeout") == 1


@pytest.mark.parametrize("start", [b"", EXPECTING], ids=["silent", "expecting"])
def test_a_crowd_takes_few_descriptors_and_lets_a_probe_in(daemon, http, visit, start):
    client = daemon.connect()
    assert client.echoes()
    before = daemon.process.descriptors_at_rest()
    for _ in range(3 * CONNECTIONS_MAX + 10):
        visit(start)
    watch = Stopwatch()
    probe = visit(b"GET /healthz HTTP/1.1\r\n\r\n")
    while probe.stays_silent(0.02):
        assert len(daemon.process.descriptors()) <= before + CONNECTIONS_MAX
        assert client.echoes()
        # Waiting out each slow client would take 15 s.
        assert watch.seconds < 8
    assert probe.receive_until_fin().startswith(b"HTTP/1.1 200")


def test_clients_that_vanish_leave_nothing_behind(daemon, http, visit):
    before = daemon.process.descriptors_at_rest()
    for request in [b"", b"GET /met", b"GET /metrics HTTP/1.1\r\n\r\n", b"?\r\n", CHUNKED] * 20:
        visit(request).reset()
        visit(request).close()
        assert http.ask("/healthz")[0] == 200
    daemon.process.wait_for_descriptors(before)


def test_open_requests_do_not_hold_up_a_stop(daemon, http, visit):
    for _ in range(CONNECTIONS_MAX + 5):
        visit(b"GET /met")
    assert daemon.stop() == 0


def test_a_slow_client_that_half_closes_gets_the_whole_of_a_long_page(echod):
    daemon = echod.start(metrics_port=0, listeners=[{}] * 200, log_level="info")
    with open_socket("127.0.0.1", MetricsPort(daemon).port, receive_buffer=4096) as connection:
        client = Client(connection)
        client.send(b"GET /metrics HTTP/1.1\r\n\r\nand more")
        client.send_fin()
        head, _, page = client.receive_until_fin(pause=0.001).partition(b"\r\n\r\n")
    assert b"Content-Length: %d\r\n" % len(page) in head and len(page) > 300_000


@pytest.mark.parametrize("request_bytes, status", [
    (b"GET http://localhost/healthz HTTP/1.1\r\n\r\n", b"HTTP/1.1 200"),
    (b"\r\nGET /healthz HTTP/1.0\nA: b\n c\n\n", b"HTTP/1.0 200"),
    (CHUNKED + b"5\r\nhello\r\n0\r\nName: value\r\n\r\n", b"HTTP/1.1 405"),
    (b"BREW /healthz HTTP/1.1\r\n\r\n", b"HTTP/1.1 501"),
])
def test_other_forms_of_a_request(visit, request_bytes, status):
    assert visit(request_bytes).receive_until_fin().startswith(status)


def test_a_page_of_many_series_leaves_out_the_zeros(echod):
    require_descriptors(2000)
    daemon = echod.start(metrics_port=0, listeners=[{}] * 1000, worker_threads=16, log_level="info")
    assert daemon.connect().echoes()
    http = MetricsPort(daemon)
    page = http.page()
    assert len(page) < 10_000 and "# TYPE echod_datagrams_total counter\n" in page
    assert http.total("connections_open", listener=daemon.listener().name, worker="0") == 1


def test_turns_are_counted_by_their_length(daemon, http):
    client = daemon.connect()
    assert all(client.echoes() for _ in range(50))
    daemon.process.wait_until_idle()
    turns = http.total("worker_turn_seconds_count")
    assert http.total("worker_turn_seconds_bucket", le="+Inf") == turns >= 50
    assert http.total("worker_turn_seconds_bucket", le="0.1") > turns / 2


def test_a_reload_opens_moves_and_closes_the_port(echod):
    daemon = echod.start()
    daemon.reload(metrics_port=0)
    http = MetricsPort(daemon)
    assert http.total("reloads_total", result="success") == 1
    for address, is_elsewhere_refused in ("*", False), ("127.0.0.1", True):
        daemon.reload(metrics_address=address)
        assert http.ask("/healthz")[0] == 200
        assert is_refused(http.port, "127.0.0.2") == is_elsewhere_refused
    daemon.reload(metrics_port=None, metrics_address=None)
    assert is_refused(http.port)


def test_a_reload_to_a_port_in_use_keeps_the_old_one(daemon, http):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        assert "metrics_port" in daemon.refused_reload(metrics_port=holder.getsockname()[1])
    assert http.ask("/healthz")[0] == 200


def test_status_gives_the_port_that_the_kernel_chose(echod, socket_directory):
    daemon = echod.start(metrics_port=0, control_socket=socket_directory / "control")
    status, port = ["-c", daemon.config_path, "--status"], MetricsPort(daemon).port
    assert json.loads(echod.run(*status, "--json").stdout)["metrics_port"] == port
    assert f" metrics_port={port}\n" in echod.run(*status).stdout
