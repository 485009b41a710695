"""A restart keeps listeners and plain connections, against a stand-in for systemd's store."""

import os
import signal
import socket
import struct
import time

import pytest

from harness.clients import Client, open_socket
from harness.launcher import EXIT_FAILURE, EXIT_SETTINGS
from harness.machine import descriptor_limit, require_descriptors
from harness.proxy_headers import BEHIND_PROXY, v2
from harness.streams import Streams


def served(daemon, name=None, **options):
    client = daemon.connect(name, **options)
    assert client.echoes()
    return client


def record(name=b"", owed=b"", echoed=0, age=0, port=0, flags=0, version=1):
    """Written from docs/hand-over.md. If this stops working, so does an upgrade."""
    opened_at = time.clock_gettime_ns(time.CLOCK_MONOTONIC) - age * 10**9
    body = (struct.pack("<QQ", echoed, opened_at)
            + socket.inet_pton(socket.AF_INET6, "::ffff:127.0.0.9")
            + struct.pack("<IHBB", 0, port, flags, len(name)) + name + owed)
    return struct.pack("<II", version, len(body)) + body


def parcel(records, sockets):
    """Takes the sockets, and returns the descriptor to store."""
    sending, receiving = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with sending, open(os.memfd_create("records"), "wb", buffering=0) as file:
        file.write(b"".join(records))
        socket.send_fds(sending, [b"R"], [file.fileno()])
        socket.send_fds(sending, [b"D"], [each.fileno() for each in sockets])
    for each in sockets:
        each.close()
    return receiving.detach()


@pytest.fixture
def pairs():
    """Three clients, and the server's ends of their connections."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        clients = [Client(open_socket(*server.getsockname())) for _ in range(3)]
        ends = [server.accept()[0] for _ in clients]
    for end in ends:
        end.setblocking(False)
    yield clients, ends
    for client in clients:
        client.close()


def test_streams_live_through_restarts(manager):
    daemon = manager.start()
    port, clients = daemon.port, [served(daemon), served(daemon)]
    with Streams(clients) as streams:
        for workers in (1, 3, 2):
            daemon = manager.restart(daemon, worker_threads=workers)
            streams.wait_for_progress()
    assert daemon.port == port and not manager.store
    for client in clients:
        client.close()


@pytest.mark.parametrize("half_closes", [False, True])
def test_owed_bytes_arrive_after_two_restarts(manager, half_closes):
    daemon = manager.start()
    client = daemon.connect()
    sent = client.fill(os.urandom(100_003))
    if half_closes:
        client.half_close()
    successor = manager.restart(manager.restart(daemon))
    is_whole = client.receive(len(sent)) == sent
    assert is_whole
    if not half_closes:
        client.half_close()
    assert client.receive_to_end() == b""
    assert successor.wait_for_close(client)["bytes"] == str(len(sent))


def test_what_clients_do_between_the_processes_is_not_lost(manager):
    daemon = manager.start()
    leaving, resetting = served(daemon), served(daemon)
    manager.hand_over(daemon)
    leaving.send(b"last words")
    leaving.half_close()
    resetting.reset()
    newcomer = daemon.connect()
    successor = manager.start()
    assert leaving.receive_to_end() == b"last words"
    assert successor.wait_for_close(resetting)["reason"] == "reset"
    assert newcomer.echoes()
    newcomer.close()


def test_more_connections_than_one_message_holds_keep_their_own_records(manager):
    require_descriptors(1000)
    daemon = manager.start()
    clients = [daemon.connect() for _ in range(300)]
    assert all(client.echoes(b"x" * size) for size, client in enumerate(clients, 1))
    successor = manager.restart(daemon)
    for client in clients:
        assert client.echoes(b"y")
        client.close()
    closed = successor.log.wait_for_many(len(clients), "closed")
    assert {event["client"]: int(event["bytes"]) for event in closed} == {
        client.name: size for size, client in enumerate(clients, 2)}


def test_tls_is_ended_properly_and_plain_is_kept(manager, tls):
    daemon = manager.start(listeners=[{"name": "plain"}, {"name": "tls"} | tls],
                           shutdown_delay=600, shutdown_quiet_period=600, shutdown_timeout=900)
    plain, secure = served(daemon, "plain"), served(daemon, "tls")
    assert manager.hand_over(daemon)["connections"] == "1"
    assert secure.receive_to_end() == b""
    successor = manager.start(listeners=daemon.settings["listeners"])
    assert plain.echoes() and successor.connect("tls").echoes()
    plain.close()


@pytest.mark.parametrize("fate", ["renamed", "gone", "gone, and the rest is TLS"])
def test_connection_outlives_its_listener(manager, fate):
    daemon = manager.start(listeners=[{"name": "old"}])
    client = served(daemon)
    successor = manager.restart(
        daemon, listeners=[{"name": "new", "port": daemon.port if fate == "renamed" else 0}],
        ssl=fate.endswith("TLS"))
    assert client.echoes()
    client.close()
    expected = "new" if fate == "renamed" else "unlisted"
    assert successor.wait_for_close(client)["listener"] == expected
    if fate != "renamed":
        with pytest.raises(ConnectionRefusedError):
            daemon.connect()


@pytest.mark.parametrize("before, after", [("*", "127.0.0.1"), ("127.0.0.1", "*")])
def test_address_changes_without_losing_a_waiting_client(manager, before, after):
    daemon = manager.start(address=before)
    manager.hand_over(daemon)
    waiting = daemon.connect()
    successor = manager.start(address=after)
    assert waiting.echoes() and successor.port == daemon.port
    waiting.close()
    if after == "*":
        assert successor.connect(host="127.0.0.2").echoes()
    else:
        with pytest.raises(ConnectionRefusedError):
            successor.connect(host="127.0.0.2")


@pytest.mark.parametrize("status", [EXIT_SETTINGS, EXIT_FAILURE])
def test_successor_that_fails_leaves_everything_for_the_next(manager, echod, status):
    daemon = manager.start(listeners=[{"name": "a"}])
    client = served(daemon)
    manager.hand_over(daemon)
    waiting = daemon.connect()
    bad_port = -1 if status == EXIT_SETTINGS else echod.start().port
    manager.refusal(status, listeners=[{"name": "a"}, {"port": bad_port}])
    successor = manager.start(**daemon.settings)
    with client.socket, waiting.socket:
        assert client.echoes()
        assert waiting.is_served() and successor.port == daemon.port


def test_version_1_as_documented_opens(manager, pairs):
    clients, ends = pairs
    server = socket.create_server(("127.0.0.1", 0))
    port = server.getsockname()[1]
    manager.store["listeners"] = parcel([record(b"front", flags=1)], [server])
    manager.store["connections"] = parcel(
        [record(b"front", b"owed\0%d" % index, 2**32 + index, 5, 4000 + index)
         for index in range(3)], ends)
    daemon = manager.start(listeners=[{"name": "front"}])
    assert daemon.port == port
    for index, client in enumerate(clients):
        assert client.receive(6) == b"owed\0%d" % index and client.echoes(b"more")
        client.close()
        closed = daemon.log.wait_for("closed", client=f"127.0.0.9:{4000 + index}")
        assert (closed["listener"], int(closed["bytes"])) == ("front", 2**32 + index + 4)
        assert 5 <= float(closed["seconds"]) < 600


@pytest.mark.parametrize("unreadable", [record(version=2), record(b"n" * 101),
                                        struct.pack("<II", 1, 3) + b"cut"],
                         ids=["newer", "long name", "short"])
def test_unreadable_record_closes_only_its_connection(manager, pairs, unreadable):
    (first, lost, last), ends = pairs
    manager.store["connections"] = parcel([record(owed=b"1"), unreadable, record(owed=b"3")], ends)
    daemon = manager.start()
    assert lost.receive_to_end() == b""
    assert (first.receive(1), last.receive(1)) == (b"1", b"3")
    assert first.echoes() and last.echoes()
    assert daemon.log.wait_for("cannot read the hand-over record", closed=1).level == "warning"


def test_connection_whose_proxy_header_is_read_during_the_hand_over_is_kept(manager):
    daemon = manager.start(worker_threads=1, **BEHIND_PROXY)
    baseline = daemon.process.descriptors_at_rest()
    with daemon.process.stalled("echod-work"):
        client = daemon.connect()
        client.send(v2())
        daemon.process.wait_for_descriptors(baseline + 1)
        daemon.begin_drain(signal.SIGUSR2)
    assert daemon.wait() == 0
    manager.start(**daemon.settings)
    assert client.echoes()


@pytest.mark.parametrize("workers, limit", [(1, 28), (1, 31), (1, 35), (3, 46), (3, 52)])
def test_restart_works_with_every_descriptor_taken(manager, workers, limit):
    manager.wrapper = descriptor_limit(limit, limit)
    daemon = manager.start(worker_threads=workers)
    clients = []
    while (client := daemon.connect()).is_served():
        clients.append(client)
    manager.restart(daemon)
    assert clients and all(client.echoes() for client in clients)
