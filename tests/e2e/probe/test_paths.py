"""echoprobe ports and mtu, across a router."""

import itertools
import subprocess

import pytest

from harness import probe
from harness.faulty_servers import datagram_server, flipped, relay
from harness.machine import require_program
from harness.probe import EXIT_BAD_ECHO
from harness.recipes import command_on_the_page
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
            result = ask(path, *probe.recipe("mtu"), family, status=int(larger == "vanish"))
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
        output, _ = probe.text("mtu --timeout 0.5", 8007, host=SERVER[4], wrapper=path.client,
                               status=EXIT_BAD_ECHO)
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
        path.filter("forward", "th dport 20010-20019 drop", "th dport 20020 reject",
                    "th dport 20021 reject with icmpx host-unreachable",
                    "th dport 20022 reject with icmpx no-route")
        result = ask(path, f"{recipe} --timeout 2", "20000-20099", family, status=EXIT_BAD_ECHO)
    is_udp = "--udp" in recipe
    assert result["ports"] == {"echoed": ["20000-20009", "20023-20049", "20052-20098"],
                               "refused": ["20020-20022", "20099"],
                               "silent": ["20010-20019", *["20051"] * is_udp],
                               "intercepted": ["20050" if is_udp else "20050-20051"]}


def test_server_of_the_mtu_recipe_answers_its_client(echod, routed):
    flags = command_on_the_page("echod --udp -o")[1:]
    echod.spawn("-c", "/dev/null", *flags, wrapper=routed.server).wait_until_ready()
    assert ask(routed, *probe.recipe("mtu"))["ok"]


def test_ports_passes_only_if_all_echo(echod, network, tls):
    echod.start(**tls, port="7, 9000-9002", wrapper=network.wrapper)
    output, _ = probe.text("ports --insecure", "9002,7,9000\N{EN DASH}9001",
                           wrapper=network.wrapper)
    assert output.splitlines()[1:] == ["echoed      7,9000-9002"]
    output, errors = probe.text("ports", "7-8", wrapper=network.wrapper, status=EXIT_BAD_ECHO)
    assert "add --tls" in output and "refused     8" in output and "2 of 2 ports" in errors


def test_min_mtu_is_judged(echod):
    with RoutedPath(mtu=1300) as path:
        echod.start("--udp", **OPEN, port=8007, wrapper=path.server)
        ask(path, "mtu --min-mtu 1300")
        error = ask(path, "mtu --min-mtu 1301", status=EXIT_BAD_ECHO)["error"]
    assert error["kind"] == "threshold" and "is 1300" in error["message"]


CBC = {"ssl_ciphers": "ECDHE-ECDSA-AES128-SHA256"}


@pytest.mark.slow
def test_mtu_with_a_cipher_that_pads_gives_the_truth_or_a_range(echod, dtls):
    with RoutedPath(mtu=1400) as path:
        echod.start(**dtls, **CBC, address="*", port=8007, wrapper=path.server)
        result = ask(path, "mtu --dtls --insecure")
        assert (result["path_mtu"], result["larger"]) == (1400, "refused")
        path.filter("output", *DROP_TOO_BIG)
        error = ask(path, "mtu --dtls --insecure --timeout 0.5", status=EXIT_BAD_ECHO)["error"]
    assert error["kind"] == "unclear" and "from 1385 to 1400" in error["message"]


@pytest.mark.parametrize("family, fragments_pass", [(4, True), (6, None)])
def test_mtu_does_not_blame_fragments_for_a_server_with_jumbo_frames(echod, family, fragments_pass):
    with RoutedPath(mtu=9001) as path:
        path.filter("output", *DROP_TOO_BIG)
        echod.start("--udp", **OPEN, port=8007, wrapper=path.server)
        result = ask(path, "mtu", family=family)
    assert (result["path_mtu"], result["fragments_pass"]) == (1500, fragments_pass)


def test_dtls_handshake_survives_fragmentation_needed(echod, routed, dtls, authority, identity):
    routed.router.run("ip", "route", "add", SERVER[4], "dev", "far", "mtu", "576")
    echod.start(**dtls | {"ssl_client_auth": "require"}, ssl_client_ca=authority.root, address="*",
                port=8007, wrapper=routed.server)
    ask(routed, f"--dtls --insecure -c 1 --timeout 20 --cert {identity.certificate} "
                f"--key {identity.key}")


@pytest.mark.parametrize("cipher", [{}, CBC], ids=["GCM", "CBC"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1] + flipped(data[-1:]),
                                    lambda data: data[:11] + b"\0\1x"],
                         ids=["empty", "flipped", "short"])
def test_damaged_dtls_datagram_is_one_loss(echod, dtls, cipher, damage):
    echoes = itertools.count()

    def change(data):
        return [damage(data) if data[0] == 0x17 and next(echoes) == 1 else data]

    with relay(echod.start(**dtls, **cipher).port, True, change_reply=change) as port:
        result = probe.figures("--dtls --insecure -c 4 -i 0.01 --timeout 1.5 --max-loss 25", port)
    assert probe.counts(result) == (4, 3, 1, 0, 0)


def test_wrong_checksums_are_not_blamed_on_the_probes_buffer(echod, network):
    daemon = echod.start(protocol="udp", service="discard", port=8007, log_level="trace",
                         wrapper=network.wrapper)
    with probe.running("--udp -c 5 -i 0 --timeout 0.4 --json", 8007,
                       wrapper=network.wrapper) as child:
        port = int(daemon.log.wait_for("received")["client"].rpartition(":")[2])
        network.forge(("127.0.0.1", 8007), ("127.0.0.1", port), bytes(200), count=5, checksum=1)
        output, errors = probe.finish(child, EXIT_BAD_ECHO)
    assert probe.parse(output)["dropped_by_probe"] == 0
    assert "wrong checksum" in errors and "rmem_max" not in errors


@pytest.mark.slow
def test_idle_measures_an_established_flow_through_conntrack(echod, routed):
    routed.router.run(require_program("nft"), "table ip nat { chain out { type nat hook "
                      "postrouting priority 100; oifname far masquerade fully-random; }; }")
    routed.router.run("sh", "-c", "cd /proc/sys/net/netfilter && echo 1 >nf_conntrack_udp_timeout "
                                  "&& echo 30 >nf_conntrack_udp_timeout_stream")
    echod.start("--udp", address="*", port=8007, udp_greeting="{client}", wrapper=routed.server)
    result = ask(routed, "idle --udp --greeting --max 2")
    assert (result["flow"], result["ending"]) == ("established", None)


def test_spread_leaves_no_port_in_time_wait(echod, network):
    echod.start(port=8007, greeting="blue", wrapper=network.wrapper)
    probe.text("spread -c 50", 8007, wrapper=network.wrapper)
    assert network.run("ss", "-Htn", "state", "time-wait") == ""


@pytest.mark.slow
def test_mtu_finds_the_narrower_of_parallel_links(echod, routed):
    routed.filter("prerouting", 'iifname "near" udp sport & 1 == 1 meta length > 1400 drop')
    echod.start("--udp", **OPEN, port=8007, wrapper=routed.server)
    for _ in range(2):
        assert ask(routed, "mtu --timeout 0.5", status=1)["path_mtu"] == 1400


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["", "--udp"])
def test_guard_against_scans_is_not_taken_for_blocked_ports(echod, routed, flag):
    echod.start("--udp", "-p", "20000-20019", **OPEN, wrapper=routed.server)
    routed.filter("forward", "tcp flags != syn accept",
                  "th dport 20000-20019 limit rate over 1/hour burst 10 packets drop")
    result = ask(routed, f"ports {flag} --timeout 1 --blocked 20010-20019", "20000-20009",
                 status=1)
    assert result["error"]["kind"] == "unclear"
    assert "guard against scans" in result["error"]["message"]
