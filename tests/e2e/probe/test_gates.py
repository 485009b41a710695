"""The recipes that use echoprobe as a gate, each with a healthy and a broken set-up."""

import contextlib
import signal
import threading

import pytest

from harness import peers, probe
from harness.faulty_servers import datagram_server, echo, stream_server
from harness.recipes import command_on_the_page
from harness.routed import SERVER

pytestmark = pytest.mark.slow


def error_of(flags, port, *more, status=probe.EXIT_BAD_ECHO, **options):
    error = probe.figures(flags, port, *more, status=status, **options)["error"]
    return error and f"{error['kind']}: {error['message']}"


def assert_error(found, cause):
    assert cause in found if cause else found is None


@pytest.mark.parametrize("recipe", ["ports --blocked", "ports --udp --blocked"])
@pytest.mark.parametrize("rules, cause", [
    (["th dport 20050-20089 drop", "th dport 20090-20099 reject"], None),
    ([], "threshold: 50 of the ports in --blocked are not blocked: 20050-20099"),
    (["th dport 20077 accept", "th dport 20050-20099 drop"], "is not blocked: 20077"),
    (["drop"], "threshold: 50 of 50 ports did not echo"),
], ids=["correct", "empty", "one leak", "blocks all"])
def test_firewall(echod, routed, recipe, rules, cause):
    echod.spawn("-c", "/dev/null", *command_on_the_page("echod --udp -p")[1:],
                wrapper=routed.server).wait_until_ready()
    routed.filter("forward", *rules)
    flags, ports = probe.recipe(recipe)
    assert_error(error_of(f"{flags} --timeout 2", ports, host=SERVER[4], wrapper=routed.client,
                          status=int(bool(cause))), cause)


@pytest.mark.parametrize("waits_for, eu_route, eu_weight, cause", [
    ("req.ssl_hello_type 1", "eu", 0, None),
    ("req.ssl_hello_type 1", "us", 0, 'do not match --expect-greeting "eu-*", such as "us-1"'),
    ("req.len gt 0", "eu", 0, "routes by the first segment of a ClientHello"),
    ("req.len gt 0", "eu", 1, "routes by the first segment of a ClientHello"),
], ids=["healthy", "wrong backend", "first segment", "first segment, and a pool by default"])
def test_routes_by_sni(echod, tls, tmp_path, waits_for, eu_route, eu_weight, cause):
    eu, us = (echod.start(**tls, greeting=name).port for name in ("eu-1", "us-1"))
    with peers.haproxy(tmp_path, "tcp-request inspect-delay 5s",
                       f"tcp-request content accept if {{ {waits_for} }}",
                       f"use-server {eu_route} if {{ req.ssl_sni -i eu.example }}",
                       f"server eu 127.0.0.1:{eu} weight {eu_weight}", "balance roundrobin",
                       f"server us 127.0.0.1:{us}") as port:
        said = "".join(probe.text(probe.recipe("check --insecure --sni")[0], port,
                                  status=int(bool(cause))))
    assert (cause or "0 failed") in said


@pytest.mark.parametrize("balance, options, cause", [
    ("roundrobin", ("weight 50", "weight 30", "weight 20"), None),
    ("random(1)", ("weight 250", "weight 150", "weight 100"), None),
    ("roundrobin", ("", "", ""), "threshold: a has 33.4% and not 50.0%"),
    ("roundrobin", ("", "weight 0", "weight 0"), "threshold: b served no connection"),
], ids=["healthy", "healthy at random", "weights ignored", "two drained"])
def test_weights_of_a_balancer(echod, tmp_path, balance, options, cause):
    servers = [f"server {name} 127.0.0.1:{echod.start(greeting=name, log_level='info').port} {each}"
               for name, each in zip("abc", options)]
    with peers.haproxy(tmp_path, f"balance {balance}", *servers) as port:
        assert_error(error_of(probe.recipe("spread --expect-share")[0], port,
                              status=int(bool(cause))), cause)


@pytest.mark.parametrize("checks, cause", [
    ("option redispatch 1", None), ("retries 0", "as with a dead backend")],
    ids=["healthy", "dead backend stays in use"])
def test_fail_over_drill(echod, tmp_path, checks, cause):
    daemons = [echod.start(greeting=name) for name in "abc"]
    servers = [f"server {name} 127.0.0.1:{each.port}" for name, each in zip("abc", daemons)]
    flags = probe.recipe("watch")[0] + " -d 4 --timeout 2 --json"
    with peers.haproxy(tmp_path, "balance roundrobin", checks, *servers) as port, \
            probe.running(flags, port) as child:
        daemons[0].log.wait_for_many(2, "closed")
        daemons[0].expected_status = -signal.SIGKILL
        daemons[0].send_signal(signal.SIGKILL)
        result = probe.parse(probe.finish(child, int(bool(cause)))[0])
    assert_error(result["error"] and result["error"]["message"], cause)
    assert result["connections_dropped"] > 0


def small_device(slots):
    """A connection beyond its slots waits a moment for one, as for a SYN that is sent again."""
    free = threading.Semaphore(slots)

    def converse(client, _):
        if free.acquire(timeout=0.5):
            with contextlib.suppress(ConnectionError):
                echo(client)
            free.release()

    return stream_server(converse)


def details(result):
    return {test["name"]: test["detail"] for test in result["tests"] if test["result"] == "FAIL"}


def test_small_device_over_tcp():
    flags, _ = probe.recipe("check -C")
    with small_device(5) as port:
        [detail] = details(probe.figures("check", port, status=1)).values()
        assert "served 5 connections at once" in detail and "give -C 5" in detail
        probe.figures(flags, port)
    with small_device(4) as port:
        assert list(details(probe.figures(flags, port, status=1))) == ["cross-talk"]


def test_small_device_over_udp():
    flags, _ = probe.recipe("check --udp -s")
    with datagram_server(lambda data, _: [data] * (len(data) < 8000)) as port:
        [detail] = details(probe.figures("check --udp --timeout 1", port, status=1)).values()
        assert "give -s 4097" in detail and "mtu" not in detail
        probe.figures(flags, port)
    with datagram_server(lambda data, _: [data[:1024]]) as port:
        assert list(details(probe.figures(flags, port, status=1))) == ["sizes"]
