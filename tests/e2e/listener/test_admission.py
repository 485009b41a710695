"""Who gets in, and which worker serves them."""

import pytest

from harness.machine import require_ipv6

REFUSED = "limit reached"


def is_served(daemon, source, **options):
    return daemon.connect_tcp(source=source, **options).is_served()


def leave(client):
    client.half_close()
    assert client.receive_to_end() == b""


def test_a_listeners_allow_replaces_the_top_level_one_and_its_deny_adds_to_it(echod, udp):
    daemon = echod.start(protocol="tcp+udp", allow=["127.0.0.0/30"], deny=["127.0.0.2"], listeners=[
        {"name": "inherits"}, {"name": "empty", "allow": [], "deny": []},
        {"name": "own", "deny": ["127.0.0.3"]}])
    assert daemon.log.at_least("warning") == []
    for name, served in ("inherits", [1, 3]), ("empty", [1, 3, 4]), ("own", [1]):
        assert [last for last in range(1, 5)
                if is_served(daemon, f"127.0.0.{last}", name=name)] == served
    udp("127.0.0.2").send(daemon.listener("own").port)
    daemon.log.wait_for("datagram dropped", reason="deny")


@pytest.mark.parametrize("block, served", [("0.0.0.0/0", "::1"), ("::/0", "127.0.0.1"),
                                           ("::ffff:127.0.0.1", "::1")])
def test_a_block_holds_one_family_on_a_socket_for_both(echod, block, served):
    require_ipv6()
    daemon = echod.start(address="*", deny=[block])
    assert [host for host in ("127.0.0.1", "::1") if is_served(daemon, host, host=host)] == [served]


@pytest.mark.parametrize("block", ["10.0.0.0/33", "10.0.0.1/8", "gateway", "10.0.0", "::/"])
def test_a_bad_block_is_refused_at_load(echod, block):
    reason = echod.refusal("-c", echod.config(allow=[block]))
    assert "allow" in reason and block in reason


def test_a_reload_changes_the_lists_and_evicts_nobody(echod):
    daemon = echod.start()
    early = daemon.connect()
    assert early.echoes()
    daemon.reload(deny=["127.0.0.1"])
    assert not is_served(daemon, "127.0.0.1")
    assert early.echoes()
    daemon.reload(deny=None)
    assert is_served(daemon, "127.0.0.1")


def test_the_client_limit_spans_listeners_and_frees_a_place_on_close(echod):
    daemon = echod.start(max_connections_per_client=2, boss_threads=2,
                         listeners=[{"name": "one"}, {"name": "two"}])
    first, second = daemon.connect("one"), daemon.connect("two")
    assert first.echoes() and second.echoes()
    assert not is_served(daemon, "127.0.0.1")
    daemon.log.wait_for(REFUSED, key="max_connections_per_client", limit=2)
    assert is_served(daemon, "127.0.0.2")
    leave(first)
    assert is_served(daemon, "127.0.0.1")
    assert not is_served(daemon, "127.0.0.1")


def test_a_burst_at_several_bosses_gets_exactly_the_client_limit(echod):
    daemon = echod.start(max_connections_per_client=7, boss_threads=4)
    clients = [daemon.connect() for _ in range(100)]
    assert sum(client.is_served() for client in clients) == 7


def test_a_refusal_by_the_total_costs_the_client_no_place(echod):
    daemon = echod.start(max_connections=1, max_connections_per_client=1)
    holder = daemon.connect()
    assert holder.echoes()
    assert not is_served(daemon, "127.0.0.2")
    daemon.reload(max_connections=2)
    assert is_served(daemon, "127.0.0.2")


def test_a_reload_moves_the_client_limit_and_evicts_nobody(echod):
    daemon = echod.start(max_connections_per_client=3)
    clients = [daemon.connect() for _ in range(3)]
    assert all(client.echoes() for client in clients)
    daemon.reload(max_connections_per_client=1)
    leave(clients.pop())
    assert not is_served(daemon, "127.0.0.1")
    assert all(client.echoes() for client in clients)
    daemon.reload(max_connections_per_client=0)
    assert is_served(daemon, "127.0.0.1")


def test_connections_that_were_handed_over_count_against_their_client(manager):
    daemon = manager.start(max_connections_per_client=1)
    client = daemon.connect()
    assert client.echoes()
    successor = manager.restart(daemon)
    assert client.echoes()
    assert not is_served(successor, "127.0.0.1")
    client.close()


@pytest.mark.parametrize("at_start", ["least-connections", "round-robin"])
def test_least_connections_refills_the_worker_that_emptied(echod, at_start):
    daemon = echod.start(worker_threads=3, chooser=at_start, greeting="{worker}")
    by_worker = {b"0\n": [], b"1\n": [], b"2\n": []}
    for client in [daemon.connect() for _ in range(9)]:
        by_worker[client.receive(2)].append(client)
    assert [len(each) for each in by_worker.values()] == [3, 3, 3]
    daemon.reload(chooser="least-connections")
    for client in by_worker[b"1\n"]:
        leave(client)
    assert [daemon.connect().receive(2) for _ in range(3)] == [b"1\n"] * 3
