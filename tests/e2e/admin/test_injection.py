"""echod --inject, --heal and --drop."""

import itertools
import os
import random
import socket
from urllib.parse import quote

import pytest

from harness.launcher import EXIT_FAILURE, EXIT_USAGE
from harness.machine import require_descriptors
from harness.streams import Streams

HOLD = "delay_ms=600000"
STALL = ["close_after=0", "close_with=stall"]


@pytest.fixture
def daemon(echod, control, transport):
    return echod.start(**transport, control_socket=control, shutdown_quiet_period=0.1, listeners=[
        {"name": "a"}, {"name": "b"}, {"name": "u", "protocol": "udp", "ssl": False}])


def served(daemon, name="a"):
    client = daemon.connect(name)
    assert client.echoes()
    return client


def id_of(daemon, client):
    return daemon.log.wait_for("opened", client=client.name)["id"]


def is_held(client):
    client.send(b"held")
    return client.stays_silent(0.2)


def test_a_listener_is_its_open_and_its_new_connections(echod, daemon):
    before, other = served(daemon), served(daemon, "b")
    assert echod.tell(daemon, "--inject", "a", HOLD) == {"command": "inject", "target": "a",
                                                         "clients": 1}
    after = daemon.connect("a")
    assert is_held(before) and is_held(after) and other.echoes()
    status = echod.tell(daemon, "--status")
    assert [each.get("injected") for each in status["listeners"]] == [HOLD, None, None]
    assert status["injected_connections"] == 2
    assert echod.run("-c", daemon.config_path, "--heal", "a").stdout == "healed: 2 clients\n"
    assert before.receive(4) == after.receive(4) == b"held" and daemon.connect("a").echoes()
    assert "injected" not in str(echod.tell(daemon, "--status"))
    assert daemon.log.wait_for("injected")["faults"] == HOLD and daemon.log.wait_for("healed")


def test_an_id_is_one_connection_and_comes_before_a_name(echod, control):
    daemon = echod.start(control_socket=control, listeners=[{"name": "1"}, {"name": "99"}])
    first, second, third = served(daemon, "99"), served(daemon, "1"), served(daemon, "99")
    assert echod.tell(daemon, "--inject", "1", HOLD)["clients"] == 1
    assert is_held(first) and second.echoes() and third.echoes()
    assert [each.get("injected") for each in echod.tell(daemon, "--clients")] == [True, None, None]
    assert echod.tell(daemon, "--drop", "99")["clients"] == 2


def test_all_gives_each_key_to_the_listeners_that_it_fits(echod, daemon, udp):
    client, sender, port = served(daemon), udp(), daemon.listener("u").port
    echod.tell(daemon, "--inject", "all", HOLD, "udp_loss_percent=100")
    sender.send(port, b"lost")
    assert is_held(client)
    echod.tell(daemon, "--heal", "all")
    assert sender.echoes(port) and client.receive(4) == b"held"


@pytest.mark.parametrize("words, cause", [
    (["a", "delay_ms=5", "delay=5"], "unknown key delay; did you mean delay_ms?"),
    (["a", "delay_ms=5", "rate_limit=1,000"], "separator"), (["a", "delay_ms=5s"], "delay_ms is"),
    (["a", "delay_ms=5", "port=9"], "port cannot be"), (["a", "delay_ms"], "KEY=VALUE"),
    (["a", "delay_ms=5", "udp_delay_ms=5"], 'udp_delay_ms does not apply to protocol = "tcp"'),
    (["1", "delay_ms=5", "udp_delay_ms=5"], 'udp_delay_ms does not apply to protocol = "tcp"'),
    (["all", "delay_ms=5", "close_with=reset"], "no effect without close_after or close_on"),
    (["all", "delay_ms=5", "udp_duplicate_percent=1"], "list its clients in allow"),
    (["nobody", "delay_ms=5"], "  a\n  b\n  u\n"), (["77", "delay_ms=5"], "  a\n")])
@pytest.mark.parametrize("transport", [{}])
def test_a_wrong_word_changes_nothing(echod, daemon, words, cause):
    served(daemon)
    assert cause in echod.refusal("-c", daemon.config_path, "--inject", *words, status=EXIT_FAILURE)
    assert "injected" not in str(echod.tell(daemon, "--status"))


@pytest.mark.parametrize("words, cause", [
    ("--inject all", "needs a target and a fault"), ("--heal all now", "unexpected argument"),
    ("--drop all fin fin", "unexpected argument"), ("--heal a --drop b", "only one"),
    ("--inject all a=1 -o delay_ms=5", "after the target"), ("--csr x", "go with --issue")])
def test_bad_usage_is_explained(echod, words, cause):
    assert cause in echod.refusal(*words.split(), status=EXIT_USAGE)


def test_injected_duplicates_follow_the_rules_against_amplification(echod, control, udp):
    daemon = echod.start(protocol="udp", control_socket=control, allow=["127.0.0.2", "*"])
    echod.tell(daemon, "--inject", "all", "udp_duplicate_percent=100")
    named, stranger = udp("127.0.0.2"), udp()
    stranger.send(daemon.port)
    assert daemon.log.wait_for("datagram dropped", client=stranger.name)["reason"] == "allow"
    named.send(daemon.port, b"twice")
    assert named.receive()[0] == named.receive()[0] == b"twice"


def test_close_after_counts_from_now_and_close_on_takes_any_text(echod, daemon):
    client = served(daemon)
    echod.tell(daemon, "--inject", "a", "close_after=3", "close_on=b y%e\n")
    client.send(b"hello")
    assert client.receive_to_end() == b"hel"
    newcomer = daemon.connect("a")
    newcomer.send(b"b y%e\n")
    assert newcomer.receive_to_end() == b""


def test_healing_resets_a_silenced_connection_and_restores_the_files_faults(echod, control):
    daemon = echod.start(control_socket=control, close_after=12)
    silenced, spared = served(daemon, None), served(daemon, None)
    echod.tell(daemon, "--inject", id_of(daemon, silenced), "close_after=0", "close_with=silence")
    echod.tell(daemon, "--inject", id_of(daemon, spared), "close_after=none")
    assert is_held(silenced) and spared.echoes()
    echod.tell(daemon, "--heal", "all")
    with pytest.raises(ConnectionResetError):
        silenced.receive_to_end()
    spared.send(b"abcdefgh")
    assert spared.receive_to_end() == b"abcd"


@pytest.mark.parametrize("manner", [[], ["fin"], ["silence"], ["stall"]], ids=str)
def test_drop_ends_open_connections_for_good_and_serves_new_ones(echod, daemon, manner):
    client = served(daemon)
    assert echod.tell(daemon, "--drop", "a", *manner)["clients"] == 1
    echod.tell(daemon, "--inject", "a", "close_after=none")
    echod.tell(daemon, "--heal", "all")
    if manner == ["fin"]:
        assert client.receive_to_end() == b""
    elif manner:
        assert is_held(client)
    else:
        with pytest.raises(ConnectionResetError):
            client.receive_to_end()
    assert daemon.connect("a").echoes()
    client.reset()
    assert daemon.wait_for_close(client)["reason"] in ("dropped", *["reset"] * bool(manner))


def test_drop_sends_dtls_sessions_a_close_notify(echod, control, dtls, dtls_client):
    daemon = echod.start(**dtls, control_socket=control)
    client = dtls_client(daemon.port).handshake()
    assert echod.tell(daemon, "--drop", "all")["clients"] == 1
    with pytest.raises(EOFError):
        client.receive()
    assert dtls_client(daemon.port).handshake().echoes()


def test_a_reload_heals_and_a_failed_one_does_not(echod, daemon):
    client = served(daemon)
    echod.tell(daemon, "--inject", "all", *STALL)
    daemon.refused_reload(backlog=0)
    assert is_held(client)
    daemon.reload(backlog=None)
    assert client.receive(4) == b"held" and daemon.connect("a").echoes()


def test_a_restart_heals_and_hands_over(echod, manager, control):
    daemon = manager.start(control_socket=control)
    client, data = served(daemon, None), os.urandom(100_000)
    echod.tell(daemon, "--inject", "all", "close_after=10", "close_with=stall", "delay_ms=600000")
    client.offer(data)
    manager.restart(daemon)
    assert client.receive(len(data)) == data and client.echoes()


def test_new_connections_of_a_stalled_listener_take_in_little_until_it_is_healed(echod, control):
    daemon = echod.start(control_socket=control)

    def receive_buffer():
        client = served(daemon, None)
        return daemon.process.socket_option(client, socket.SOL_SOCKET, socket.SO_RCVBUF)

    usual = receive_buffer()
    echod.tell(daemon, "--inject", "all", "close_after=100", "close_with=stall")
    assert receive_buffer() <= 32768 < usual
    echod.tell(daemon, "--heal", "all")
    assert receive_buffer() == usual


def ask(control, *words):
    with socket.socket(socket.AF_UNIX) as caller:
        caller.connect(str(control))
        caller.sendall(" ".join(map(quote, words)).encode() + b"\n")
        answer = caller.makefile().read()
    assert answer.startswith("ok\n"), answer


def test_1000_injections_and_heals_change_no_byte_of_running_streams(daemon, control):
    rng = random.Random(862)
    faults = [["delay_ms=2"], ["jitter_ms=3", "delay_ms=0.1"], ["fragment_size=1000"], [HOLD],
              ["rate_limit=5000000"], ["read_rate_limit=2000000"], ["rate_limit=1"],
              ["close_after=70000", "close_with=stall"], STALL]
    layers = itertools.cycle(["wire", "payload", "payload", "wire", "wire"])
    with Streams([daemon.connect("a") for _ in range(3)], block_size=100_000) as streams:
        for number in range(500):
            for _ in range(rng.choice([1, 1, 2])):
                ask(control, "inject", "text", "a", f"fault_layer={next(layers)}",
                    *rng.choice(faults))
            ask(control, "heal", "text", "all")
            if number % 50 == 0:
                streams.wait_for_progress()


@pytest.mark.slow
def test_injection_reaches_each_of_15000_connections(echod, control):
    require_descriptors(16_000)
    daemon = echod.start(control_socket=control, log_level="info")
    clients = [daemon.connect() for _ in range(15_000)]
    assert clients[-1].echoes() and clients[-2].echoes()
    assert echod.tell(daemon, "--inject", "all", HOLD)["clients"] == len(clients)
    assert is_held(clients[0]) and is_held(clients[-1])
    assert echod.tell(daemon, "--drop", "all")["clients"] == len(clients)


def test_other_faults_disturb_neither_a_half_matched_close_on_nor_the_count_of_close_after(
        echod, control):
    daemon = echod.start(control_socket=control, close_on="BYE")
    leaver, counted = daemon.connect(), daemon.connect()
    leaver.send(b"BY")
    assert counted.echoes()
    daemon.process.wait_until_idle()
    echod.tell(daemon, "--inject", id_of(daemon, counted), "close_after=10")
    assert counted.echoes(b"12345678")
    echod.tell(daemon, "--inject", "all", "fault_layer=payload", "delay_ms=1")
    leaver.send(b"E")
    counted.send(b"12345678")
    assert (leaver.receive_to_end(), counted.receive_to_end()) == (b"", b"12")


def test_dtls_session_is_named_as_one_whatever_the_key(echod, control, dtls, dtls_client):
    daemon = echod.start(**dtls, control_socket=control)
    assert dtls_client(daemon.port).handshake().echoes(b"hello")
    for fault in "delay_ms=1", "udp_delay_ms=1":
        assert "DTLS session" in echod.run("-c", daemon.config_path, "--inject", "1", fault).stderr


def test_dtls_handshake_is_not_charged_for_an_injected_delay(echod, dtls, dtls_client):
    daemon = echod.start(**dtls, udp_delay_ms=900, handshake_timeout=0.8)
    assert dtls_client(daemon.port).handshake().echoes(b"hello")
