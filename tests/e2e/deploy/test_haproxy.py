"""A fleet behind HAProxy, with both shipped files as they are."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.machine import require_program
from harness.waiting import PATIENCE, wait_until

from .support import DEPLOY, ECHO_PORT, running

pytestmark = pytest.mark.slow

BALANCER, CLIENT = "192.0.2.10", "192.0.2.99"
SERVERS = {"echod1": "192.0.2.11", "echod2": "192.0.2.12", "echod3": "192.0.2.13"}
MOST_CONNECTIONS = 20000
PAUSE = 0.003


def round_trip(message):
    with socket.create_connection((BALANCER, ECHO_PORT), PATIENCE, (CLIENT, 0)) as connection:
        connection.sendall(message)
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as answer:
            return answer.read()


def is_serving():
    try:
        return round_trip(b"hello") == b"hello"
    except ConnectionRefusedError:
        return False


def connect_until(finished):
    """Returns the number of connections, and what went wrong."""
    count, failures = 0, []
    while count < MOST_CONNECTIONS and not finished.wait(PAUSE):
        count += 1
        message = b"connection %d\n" % count
        try:
            if (answer := round_trip(message)) != message:
                failures.append((count, answer))
        except OSError as error:
            failures.append((count, error))
    return count, failures


def test_no_connection_fails_while_three_instances_restart_in_turn(network, echod, tmp_path):
    haproxy = require_program("haproxy")
    for address in (BALANCER, CLIENT, *SERVERS.values()):
        network(address)
    log = tmp_path / "haproxy.log"

    def start(address):
        return echod.spawn("-c", DEPLOY / "haproxy/echod.conf", "-a", address,
                           "-o", f"metrics_address={address}", "-o", "worker_threads=1",
                           "-o", "log_level=debug").wait_until_ready()

    def wait_for_traffic(daemon):
        closed = daemon.log.wait_for("closed")
        assert closed["client"].startswith(f"{CLIENT}:")

    fleet = {name: start(address) for name, address in SERVERS.items()}
    finished = threading.Event()
    with running(log, haproxy, "-db", "-f", DEPLOY / "haproxy/haproxy.cfg"), \
            ThreadPoolExecutor(1) as pool:
        wait_until(is_serving, "HAProxy")
        stream = pool.submit(connect_until, finished)
        try:
            for name, old in fleet.items():
                wait_for_traffic(old)
                old.begin_drain()
                assert old.wait() == 0
                # Or redispatch alone could have hidden a port that closed without warning.
                assert f"{name} is DOWN, reason: Layer7 wrong status, code: 503" in log.read_text()
                fleet[name] = start(SERVERS[name])
                wait_for_traffic(fleet[name])
        finally:
            finished.set()
        count, failures = stream.result()
    # The fixture's TERM is then the second, which spares three more delays.
    for daemon in fleet.values():
        daemon.begin_drain()
    print(f"{len(failures)} of {count} connections failed")
    assert failures == []
    assert count < MOST_CONNECTIONS, "the stream ended before the restarts did"
