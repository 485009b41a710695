"""echoprobe ports and mtu, across a router."""

import re
import subprocess

import pytest

from harness import probe
from harness.faulty_servers import datagram_server
from harness.launcher import SOURCE_ROOT
from harness.probe import EXIT_BAD_ECHO
from harness.routed import CLIENT, SERVER, RoutedPath

HEADERS = {4: 28, 6: 48}
DROP_TOO_BIG = ["icmp type destination-unreachable drop", "icmpv6 type packet-too-big drop"]
OPEN = {"address": "*", "allow": list(CLIENT.values())}


def ask(path, flags, port=8007, family=4, **options):
    return probe.figures(flags, port, host=SERVER[family], wrapper=path.client, **options)


@pytest.mark.slow
@pytest.mark.parametrize("family", [4, 6])
@pytest.mark.parametrize("larger", ["refused", "vanish"])
def test_mtu_finds_a_narrow_link_with_or_without_icmp(echod, family, larger):
    with RoutedPath(mtu=1300) as path:
        if larger == "vanish":
            path.filter("output", *DROP_TOO_BIG)
        echod.start("--udp", **OPEN, port=8007, wrapper=path.server)
        # The second run meets what the kernels have learnt from the first.
        for _ in range(2):
            result = ask(path, *probe.recipe("mtu"), family)
            assert (result["path_mtu"], result["payload_bytes"]) == (1300, 1300 - HEADERS[family])
            assert (result["larger"], result["fragments_pass"]) == (larger, True)


@pytest.mark.slow
def test_mtu_sees_dropped_fragments_and_a_narrow_way_back(echod):
    with RoutedPath() as path:
        echod.start("--udp", **OPEN, port=8007, wrapper=path.server)
        result = ask(path, "mtu")
        assert (result["path_mtu"], result["larger"], result["fragments_pass"]) == (
            1500, "local", True)
        subprocess.run([*path.server, "ip", "route", "change", "default", "via", "198.51.100.1",
                        "mtu", "1400"], check=True)
        result = ask(path, "mtu")
        assert (result["path_mtu"], result["larger"]) == (1400, "fragmented")
        path.filter("prerouting", "ip frag-off & 0x3fff != 0 drop")
        output, _ = probe.text("mtu", 8007, host=SERVER[4], wrapper=path.client)
        assert "path MTU 1400" in output and "fragments do not pass" in output


@pytest.mark.slow
def test_mtu_works_over_dtls_and_on_a_lossy_path(echod, dtls):
    with RoutedPath(mtu=1300) as path:
        echod.start(**dtls, address="*", port=8007, wrapper=path.server)
        echod.start("--udp", **OPEN, port=8008, udp_loss_percent=30, fault_seed=1,
                    wrapper=path.server)
        assert ask(path, "mtu --dtls --insecure")["path_mtu"] == 1300
        assert ask(path, "mtu", 8008)["path_mtu"] == 1300


def test_mtu_does_not_take_the_servers_buffer_for_the_path():
    with datagram_server(lambda data, _: [data[:8192]]) as port:
        result = probe.figures("mtu", port)
    assert (result["payload_bytes"], result["larger"]) == (8192, "cut")


def test_mtu_that_only_the_protocol_limits_is_a_lower_bound(echod, dtls):
    output, _ = probe.text("mtu --dtls --insecure", echod.start(**dtls).port)
    assert "path MTU at least " in output


@pytest.mark.slow
def test_ping_goes_on_when_the_mtu_falls(echod):
    with RoutedPath() as path:
        echod.start("--udp", **OPEN, port=8007, wrapper=path.server)
        with probe.running("--udp -s 1400 -c 20 -i 0.05 --timeout 1 --max-loss 50", 8007,
                           host=SERVER[4], wrapper=path.client) as child:
            probe.read_until(child, "seq=1 time=")
            path.router.run("ip", "route", "add", SERVER[4], "dev", "far", "mtu", "1300")
            assert "20 sent, 19 received, 1 lost" in probe.finish(child)[0]


@pytest.mark.slow
@pytest.mark.parametrize("family", [4, 6])
@pytest.mark.parametrize("recipe", ["ports", "ports --udp"])
def test_ports_tells_the_four_results_apart(echod, recipe, family):
    with RoutedPath() as path:
        echod.start(protocol="tcp+udp", **OPEN, wrapper=path.server, listeners=[
            {"port": "20000-20049, 20052-20098"},
            {"port": 20050, "service": "daytime"},
            {"port": 20051, "service": "discard"}])
        path.filter("forward", "th dport 20010-20019 drop", "th dport 20020 reject")
        flags, ports = probe.recipe(recipe)
        result = ask(path, f"{flags} --timeout 2", ports, family, status=EXIT_BAD_ECHO)
    is_udp = "--udp" in recipe
    assert result["ports"] == {"echoed": ["20000-20009", "20021-20049", "20052-20098"],
                               "refused": ["20020", "20099"],
                               "silent": ["20010-20019", *["20051"] * is_udp],
                               "intercepted": ["20050" if is_udp else "20050-20051"]}


@pytest.mark.parametrize("start, recipe", [("--udp -p", "ports --udp"), ("--udp -o", "mtu")])
def test_server_of_the_recipe_answers_its_client(echod, routed, start, recipe):
    page = (SOURCE_ROOT / "docs/recipes.md").read_text()
    flags = re.search(rf"^    echod ({start} .*)$", page, re.M)[1].split()
    echod.spawn("-c", "/dev/null", *flags, wrapper=routed.server).wait_until_ready()
    assert ask(routed, *probe.recipe(recipe))["ok"]


def test_ports_passes_only_if_all_echo(echod, network, tls):
    echod.start(**tls, port="7, 9000-9002", wrapper=network.wrapper)
    output, _ = probe.text("ports --insecure", "9002,7,9000\N{EN DASH}9001",
                           wrapper=network.wrapper)
    assert output.splitlines()[1:] == ["echoed      7,9000-9002"]
    output, errors = probe.text("ports", "7-8", wrapper=network.wrapper, status=EXIT_BAD_ECHO)
    assert "add --tls" in output and "refused     8" in output and "2 of 2 ports" in errors


@pytest.mark.parametrize("flags", ["", "--udp"])
def test_socket_that_meets_itself_is_no_echo(network, flags):
    network.run("sh", "-c", "echo 40000 40001 >/proc/sys/net/ipv4/ip_local_port_range")
    result = probe.figures(f"ports --rate 10 {flags}", "40000-40001", wrapper=network.wrapper,
                           status=EXIT_BAD_ECHO)
    assert result["ports"]["refused"] == ["40000-40001"]
