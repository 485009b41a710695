"""DTLS under load: the limits on sessions, floods of hellos, and crowds."""

import signal
import threading
import time

import pytest

from harness.crowds import count_readable
from harness.launcher import skip_memory_bound_if_sanitized
from harness.machine import require_descriptors
from harness.metrics_port import MetricsPort
from harness.waiting import Stopwatch, wait_until

MIB = 1024 * 1024


@pytest.mark.parametrize("key, value, room", [("max_connections", 3, 3),
                                              ("max_connections_per_client", 2, 2),
                                              ("max_buffer_mib", 1, 3 * 1024 // 4 // 80)])
def test_session_beyond_a_limit_gets_in_once_another_leaves(
        echod, dtls, dtls_client, psk, key, value, room):
    daemon = echod.start(**dtls, metrics_port=0, **{key: value})
    clients = [dtls_client(daemon.port, psk=psk).handshake() for _ in range(room)]
    late = dtls_client(daemon.port, psk=psk).pass_cookie_exchange()
    assert daemon.log.wait_for("limit reached", client=late.name)["key"] == key
    assert MetricsPort(daemon).total("connections_refused_total", reason=key) == 1
    assert all(client.echoes() for client in clients) and not late.receive_raw(0)
    clients[0].send_close_notify()
    assert late.handshake().echoes()


def test_sessions_and_connections_share_max_connections(echod, dtls, dtls_client):
    daemon = echod.start(**dtls | {"protocol": "tcp+udp"}, max_connections=1)
    assert dtls_client(daemon.port).handshake().echoes()
    assert not daemon.serves(daemon.connect_tcp())


def flood(client, count):
    """Each hello has random bytes of its own, and each is answered."""
    [hello] = client.advance()[1]
    for first in range(0, count, 100):
        for number in range(first, first + 100):
            client.socket.send(hello[:27] + number.to_bytes(8, "big") + hello[35:])
        for _ in range(100):
            client.socket.recv(2048)


@pytest.mark.slow
def test_100000_first_hellos_leave_memory_flat_and_tcp_served(echod, dtls, dtls_client):
    daemon = echod.start(**dtls | {"ssl": False, "protocol": "tcp+udp"}, worker_threads=1,
                         udp_rate=0)
    pinger, flooders = daemon.connect_tcp(), [dtls_client(daemon.port) for _ in range(2)]
    for flooder in flooders:
        flooder.socket.settimeout(30)
    flood(flooders[0], 1000)
    before = daemon.process.own_memory()
    thread = threading.Thread(target=flood, args=(flooders[1], 100_000))
    thread.start()
    times = []
    while thread.is_alive():
        stopwatch = Stopwatch()
        assert pinger.echoes()
        times.append(stopwatch.seconds)
        thread.join(0.005)
    growth = daemon.process.own_memory() - before
    print(f"{len(times)} pings, the slowest {1000 * max(times):.1f} ms; {growth} bytes more")
    # A worker that served only the flood would answer after all of it.
    assert len(times) > 20 and max(times) < 0.5
    assert daemon.log.find("opened", id=2) == []
    skip_memory_bound_if_sanitized()
    assert growth < MIB // 4


@pytest.mark.slow
def test_2000_sessions_echo_at_once_and_expire(echod, dtls, dtls_client, psk):
    require_descriptors(2200)
    daemon = echod.start(**dtls, udp_rate=0, idle_timeout=15, metrics_port=0)
    before = daemon.process.own_memory()
    clients = []
    for _ in range(10):
        clients += [dtls_client(daemon.port, psk=psk, ciphers="kPSK").handshake()
                    for _ in range(200)]
        assert all(client.echoes() for client in clients)
    for group in (clients[first:first + 200] for first in range(0, len(clients), 200)):
        for client in group:
            client.send(client.name.encode())
        assert all(client.receive() == client.name.encode() for client in group)
    metrics = MetricsPort(daemon)
    assert metrics.total("connections_open") == 2000
    each = (daemon.process.own_memory() - before) // 2000
    print(f"{each} bytes for each session")
    metrics.wait_for(2000, "connections_closed_total", reason="idle_timeout")
    assert metrics.total("buffered_bytes") == 0
    skip_memory_bound_if_sanitized()
    assert each < 100 * 1024


def test_a_crowd_of_handshakes_waits_behind_open_sessions_and_none_times_out(
        echod, authority, dtls_client):
    require_descriptors(1000)
    daemon = echod.start(**authority.issue("slow", kind="slow").settings, protocol="udp",
                         handshake_timeout=3, worker_threads=1, metrics_port=0)
    regular = dtls_client(daemon.port).handshake()
    crowd = [dtls_client(daemon.port) for _ in range(600)]
    for client in crowd:
        client.send_raw(*client.advance()[1])
    hellos = [client.advance(client.receive_raw())[1] for client in crowd]
    with daemon.process.stalled("echod-work"):
        for client, hello in zip(crowd, hellos):
            client.send_raw(*hello)
    assert all(regular.echoes() for _ in range(5))
    daemon.send_signal(signal.SIGSTOP)
    answered = count_readable(crowd)
    # The last one waits in the queue for longer than its time-out.
    time.sleep(3.5)
    daemon.send_signal(signal.SIGCONT)
    assert answered < len(crowd) / 2
    assert crowd[-1].handshake(crowd[-1].receive_raw()).echoes()
    assert not daemon.log.find("closed", client=crowd[-1].name)


def test_idle_timeout_spares_sessions_whose_datagrams_wait_or_overflowed(
        echod, dtls, dtls_client, psk):
    daemon = echod.start(**dtls, idle_timeout=3, socket_buffer=32768, metrics_port=0)
    clients = [dtls_client(daemon.port, psk=psk, ciphers="kPSK").handshake() for _ in range(200)]
    assert all(client.echoes() for client in clients)
    with daemon.process.stopped():
        for client in clients:
            client.send(b"ping")
        time.sleep(3.5)
    assert daemon.log.wait_for("datagram dropped", reason="socket_full")
    # Or the socket may still be full, and lose one of the next.
    daemon.process.wait_until_idle()
    for client in clients:
        client.send(b"next")
        # Each waits for its own echo, past that of the ping, so that these cannot overflow too.
        assert client.receive() == b"next" or client.receive() == b"next"
    assert MetricsPort(daemon).total("connections_closed_total") == 0


@pytest.mark.parametrize("limit", [{"max_connections": 9}, {"max_buffer_mib": 1}])
def test_a_full_table_evicts_from_the_address_that_crowds_it(echod, dtls, dtls_client, limit):
    daemon = echod.start(**dtls, metrics_port=0, **limit)
    hog = [dtls_client(daemon.port).handshake() for _ in range(9)]
    assert all(client.echoes() for client in hog[:3] + hog[4:])
    assert dtls_client(daemon.port, source=("127.0.0.2", 0)).handshake().echoes()
    assert daemon.log.wait_for("session evicted", client=hog[3].name).level == "warning"
    assert MetricsPort(daemon).total("connections_closed_total", reason="evicted") == 1
    with pytest.raises(EOFError):
        hog[3].receive()


def test_healthy_devices_and_half_done_handshakes_evict_nobody(echod, dtls, dtls_client):
    daemon = echod.start(**dtls, metrics_port=0, max_connections=3)
    devices = [dtls_client(daemon.port, source=(f"127.0.0.{host}", 0)).handshake()
               for host in (2, 3, 3)]
    assert dtls_client(daemon.port, source=("127.0.0.4", 0)).pass_cookie_exchange().receive_raw()
    late = dtls_client(daemon.port, source=("127.0.0.2", 0)).pass_cookie_exchange()
    assert daemon.log.wait_for("limit reached", client=late.name)
    assert all(device.echoes() for device in devices)
    assert MetricsPort(daemon).total("connections_closed_total") == 0


def test_max_connections_evicts_across_listeners_and_only_where_that_makes_room(
        echod, dtls, dtls_client):
    daemon = echod.start(**dtls, worker_threads=1, max_connections=6, metrics_port=0,
                         listeners=[{"name": "a"}, {"name": "b"}])
    port = daemon.listener("b").port
    for _ in range(6):
        dtls_client(daemon.listener("a").port).handshake()
    assert dtls_client(port, source=("127.0.0.2", 0)).handshake().echoes()
    daemon.reload(max_connections=3)
    late = dtls_client(port, source=("127.0.0.3", 0)).pass_cookie_exchange()
    assert daemon.log.wait_for("limit reached", client=late.name)
    assert MetricsPort(daemon).total("connections_closed_total") == 1


def test_overflows_now_and_then_do_not_keep_a_dead_session(echod, dtls, dtls_client, udp):
    daemon = echod.start(**dtls, idle_timeout=0.5, socket_buffer=4096, udp_rate=0)
    silent, stranger = dtls_client(daemon.port).handshake(), udp()

    def is_closed_despite_an_overflow():
        with daemon.process.stopped():
            for _ in range(60):
                stranger.send(daemon.port, bytes(500))
        time.sleep(0.05)
        return daemon.log.find("closed", client=silent.name, reason="idle_timeout")

    wait_until(is_closed_despite_an_overflow, "the time-out")
    assert daemon.log.find("datagram dropped", reason="socket_full")
