"""Many connections that are ready in one turn, with io_uring and where it is forbidden."""

import os
import random
import signal

import pytest

from harness.machine import kernel_without
from harness.waiting import wait_until

BATCH_CAPACITY, MESSAGE_SIZE = 32, 8192
CROWD = 2 * BATCH_CAPACITY + 1


def count_rings(daemon):
    return sum(os.readlink(f"/proc/{daemon.process.pid}/fd/{number}") == "anon_inode:[io_uring]"
               for number in daemon.process.descriptors())


@pytest.fixture(params=["ring", "no ring"])
def start(request, echod, transport):
    def start_daemon(**settings):
        wrapper = kernel_without("io_uring") if request.param == "no ring" else ()
        daemon = echod.start(wrapper=wrapper, worker_threads=1, **transport, **settings)
        if request.param == "ring" and (refusals := daemon.log.find("io_uring unused")):
            pytest.skip(f"this machine gives no io_uring: {refusals[0]['cause']}")
        assert count_rings(daemon) == (request.param == "ring")
        return daemon

    return start_daemon


def gather_crowd(daemon, count=CROWD, **options):
    clients = [daemon.connect(**options) for _ in range(count)]
    assert all(client.echoes() for client in clients)
    return clients


def one_turn(daemon):
    """Whatever the clients do meanwhile, the worker finds it all at once."""
    return daemon.process.stalled("echod-work")


def test_a_forbidden_ring_is_logged_with_its_cause(echod):
    daemon = echod.start(wrapper=kernel_without("io_uring"), worker_threads=1)
    assert daemon.log.wait_for("io_uring unused")["cause"] == "Operation not permitted"
    assert daemon.connect().echoes()


def test_each_of_a_crowd_gets_its_own_bytes_whatever_their_size(start):
    daemon = start()
    clients = gather_crowd(daemon)
    chance = random.Random(1)
    sizes = [1, 64, 1400, MESSAGE_SIZE - 22, MESSAGE_SIZE - 1, MESSAGE_SIZE, MESSAGE_SIZE + 1,
             40000]
    for _ in range(4):
        messages = [chance.randbytes(chance.choice(sizes)) for _ in clients]
        with one_turn(daemon):
            for client, message in zip(clients, messages):
                client.send(message)
        assert all(client.receive(len(message)) == message
                   for client, message in zip(clients, messages))


def test_endings_in_a_crowd_leave_their_neighbours_alone(start):
    daemon = start()
    clients = gather_crowd(daemon)
    finishing, resetting, staying = clients[0::3], clients[1::3], clients[2::3]
    with one_turn(daemon):
        for client in clients:
            client.send(client.name.encode())
            if client in finishing:
                client.half_close()
            elif client in resetting:
                client.reset()
    for client in finishing:
        assert client.receive_to_end() == client.name.encode()
        assert daemon.wait_for_close(client)["reason"] == "eof"
    for client in resetting:
        assert daemon.wait_for_close(client)["reason"] == "reset"
    for client in staying:
        assert client.receive(len(client.name)) == client.name.encode()
        assert client.echoes()


@pytest.mark.parametrize("size", [500, 1000, 3000])
def test_answers_that_a_crowd_does_not_read_wait_in_order(start, size):
    """The sizes differ in whether the last send finds some room or none."""
    daemon = start()
    clients = gather_crowd(daemon, 4, receive_buffer=2048)
    for client in clients:
        daemon.process.shrink_send_buffer(client)
    chance = random.Random(2)
    sent = {client: b"" for client in clients}
    for _ in range(36_000 // size):
        with one_turn(daemon):
            for client in clients:
                message = chance.randbytes(size)
                client.send(message)
                sent[client] += message
    assert daemon.connect().echoes()
    assert all(client.receive(len(sent[client])) == sent[client] for client in clients)


def test_a_stop_in_the_turn_of_a_crowd_loses_no_byte(start):
    daemon = start(shutdown_quiet_period=0.2)
    clients = gather_crowd(daemon)
    with one_turn(daemon):
        for client in clients:
            client.send(client.name.encode())
        daemon.begin_drain()
        wait_until(lambda: not daemon.process.threads("echod-boss"), "the boss to end")
    for client in clients:
        assert client.receive_to_end() == client.name.encode()
        client.close()
    assert daemon.wait() == 0


def test_a_second_signal_in_the_turn_of_a_crowd_stops_cleanly(start):
    daemon = start(shutdown_quiet_period=60, shutdown_timeout=120)
    clients = gather_crowd(daemon)
    daemon.begin_drain()
    with one_turn(daemon):
        for client in clients:
            client.send(client.name.encode())
        daemon.begin_drain(signal.SIGINT)
    for client in clients:
        assert client.name.encode().startswith(client.wait_until_dropped())
    assert daemon.wait() == 0
