"""Under a cgroup's memory limit and with default settings, no crowd gets echod killed."""

import contextlib
import ssl

import pytest

from harness.clients import client_hello, tls_context
from harness.launcher import is_sanitized
from harness.machine import memory_limit, require_descriptors
from harness.metrics_port import MetricsPort
from harness.waiting import wait_until

pytestmark = pytest.mark.slow
MIB = 1024 * 1024
LIMIT_MIB = 96
HELLO = client_hello()
# A system's openssl.cnf may prefer a slow key exchange, and these tests make thousands.
QUICK_HANDSHAKES = {"OPENSSL_CONF": "/dev/null"}


@pytest.fixture
def limited(echod):
    """Starts a daemon under the limit. Its exit status shows whether it was killed."""
    if is_sanitized():
        pytest.skip("a sanitizer's own memory would swamp the limit")
    with memory_limit(LIMIT_MIB) as wrapper:
        try:
            yield lambda **settings: echod.start(
                wrapper=wrapper, worker_threads=None, metrics_port=0, log_level=None,
                env=QUICK_HANDSHAKES, **settings)
        finally:
            echod.close()


def stay_idle(daemon):
    return [daemon.connect()]


def stall_in_the_handshake(daemon):
    client = daemon.connect_tcp()
    client.send(HELLO)
    return [client]


def never_read(daemon):
    """Eight at once, with a small window, so that their echo waits in the daemon."""
    clients = [daemon.connect(receive_buffer=4096) for _ in range(8)]
    for client in clients:
        client.offer(bytes(400_000))
    return clients


@pytest.mark.parametrize("kind, join, tries", [
    ("tcp", stay_idle, 15_000), ("tcp", never_read, 250), ("tls", stay_idle, 6000),
    ("tls", stall_in_the_handshake, 3000), ("tls", never_read, 220)])
def test_a_crowd_of_streams_is_turned_away_in_time(limited, tls, kind, join, tries):
    require_descriptors(16_000)
    daemon = limited(socket_buffer=16384 if join is never_read else None,
                     **tls if kind == "tls" else {})
    regular, crowd = daemon.connect(), []
    for number in range(tries):
        with contextlib.suppress(ConnectionError, EOFError, ssl.SSLError):
            crowd += join(daemon)
        assert number % 50 or regular.echoes()
    daemon.process.wait_until_idle()
    assert regular.echoes()
    print(f"{MetricsPort(daemon).total('connections_open')} open, "
          f"{daemon.process.peak_memory() / MIB:.0f} MiB at most")
    # Plain clients that never read stay within max_buffer_mib, and all fit.
    assert daemon.log.find("limit reached", key="memory") or (kind, join) == ("tcp", never_read)

    for client in crowd:
        client.reset()
    wait_until(lambda: daemon.serves(daemon.connect_tcp()), "a new client to get in")


@pytest.mark.parametrize("finishes", [True, False], ids=["idle", "half done"])
def test_a_crowd_of_dtls_clients_is_turned_away_in_time(limited, dtls, dtls_client, finishes):
    require_descriptors(3000)
    daemon = limited(**dtls)
    regular, crowd = dtls_client(daemon.port).handshake(), []
    for number in range(1500):
        client = dtls_client(daemon.port).pass_cookie_exchange()
        # A client that is turned away gets no answer.
        patience = 0 if daemon.log.find("limit reached") else 1
        if finishes and (flight := client.receive_raw(patience)):
            crowd.append(client.handshake(flight))
        assert number % 50 or regular.echoes()
    http = MetricsPort(daemon)
    print(f"{http.total('connections_open')} open, "
          f"{daemon.process.peak_memory() / MIB:.0f} MiB at most")
    assert daemon.log.find("limit reached")

    for client in crowd:
        client.send_close_notify()
        assert regular.echoes()
    assert dtls_client(daemon.port).handshake().echoes()


def test_sessions_of_clients_without_tickets_do_not_pile_up(limited, tls, authority):
    daemon = limited(**tls, ssl_client_ca=authority.root)
    device, context = authority.issue("device"), tls_context(version=ssl.TLSVersion.TLSv1_2)
    context.load_cert_chain(device.certificate, device.key)
    context.options |= ssl.OP_NO_TICKET

    def visit(count):
        for _ in range(count):
            client = daemon.connect(context=context)
            client.send_close_notify()
            client.receive_to_end()
            client.close()
        return daemon.process.own_memory()

    full = visit(1500)
    # Each would add 5 KiB.
    assert visit(1500) - full < 2 * MIB
