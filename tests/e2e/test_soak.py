"""Every kind of client at once, beside a reload each second. `make soak` runs it for longer."""

import contextlib
import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness import proxy_headers
from harness.chargen import is_pattern
from harness.datagrams import UdpClient
from harness.dtls import DtlsClient
from harness.launcher import skip_memory_bound_if_sanitized
from harness.metrics_port import MetricsPort

SECONDS = float(os.environ.get("SOAK_SECONDS", 4))
# Long enough, even on a busy machine, for each worker to have touched all its buffers.
WARM_UP_SECONDS = max(SECONDS / 10, 6)
NOISE = random.Random(0).randbytes(4 * 1024 * 1024)
# What malloc keeps of its peaks. Sixteen bytes lost for each connection pass it within minutes.
MEMORY_SLACK = 2 * 1024 * 1024
LOSSY_CLIENTS, DTLS_CLIENTS = itertools.count(), itertools.count()


def some_noise(rng, most):
    size = int(most ** rng.random())
    start = rng.randrange(len(NOISE) - size)
    return NOISE[start:start + size]


# Each kind of client holds one conversation, and returns the bytes that it compared.

def chatty(client, rng):
    messages = [some_noise(rng, 20_000) for _ in range(rng.randint(0, 50))]
    assert all(map(client.echoes, messages))
    return sum(map(len, messages))


def bulk(client, rng):
    data = NOISE[rng.randrange(len(NOISE)):]
    client.queue(data)
    client.half_close()
    is_exact = client.receive_to_end() == data
    assert is_exact
    return len(data)


def slow(client, rng):
    data = some_noise(rng, 500_000)
    client.queue(data)
    client.half_close()
    is_exact = client.receive_to_end(pause=0.005) == data
    assert is_exact
    return len(data)


def resetting(client, rng):
    data = some_noise(rng, 2_000_000)
    client.queue(data)
    wanted = rng.randint(0, len(data))
    is_exact = client.receive(wanted) == data[:wanted]
    assert is_exact
    client.reset()
    return wanted


def never_reading(client, rng):
    data = client.fill(NOISE[rng.randrange(1000):1024 * 1024])
    if rng.random() < 0.5:
        return 0
    is_exact = client.receive(len(data)) == data
    assert is_exact
    return len(data)


def converse(daemon, kind, rng):
    name = rng.choice(["plain", "tls", "proxied"] + ["faults"] * (kind is not never_reading))
    with contextlib.closing(daemon.connect(name)) as client:
        if name == "proxied":
            client.send(proxy_headers.v2(f"192.0.2.{rng.randrange(256)}"))
            assert client.receive_line() == "hello proxied\n"
        return kind(client, rng)


def send_datagrams(daemon, rng):
    with contextlib.closing(UdpClient()) as client:
        port = daemon.listener("plain").port
        datagrams = [some_noise(rng, 65_507) for _ in range(20)]
        assert all(client.echoes(port, each) for each in datagrams)
    return sum(map(len, datagrams))


def use_small_services(daemon, rng):
    name = rng.choice(["discard", "chargen", "chargen-tls", "daytime"])
    with contextlib.closing(daemon.connect(name)) as client:
        client.queue(some_noise(rng, 200_000))
        if name.startswith("chargen"):
            data = client.receive(int(4_000_000 ** rng.random()))
            assert is_pattern(data)
        else:
            client.half_close()
            data = client.receive_to_end()
            assert len(data) == (22 if name == "daytime" else 0)
    return len(data)


def use_lossy_link(daemon, rng):
    """Some replies are still held when it leaves."""
    # An address of its own, or a late reply could reach another client that got the same port.
    with contextlib.closing(UdpClient(f"127.1.{next(LOSSY_CLIENTS) % 256}.1")) as client:
        # The guard against loops drops a client whose port number is one that the daemon serves.
        if client.socket.getsockname()[1] in (daemon.listener(name).port
                                              for name in ("plain", "dtls", "lossy")):
            return 0
        datagrams = [some_noise(rng, 3000) for _ in range(30)]
        for each in datagrams:
            client.send(daemon.listener("lossy").port, each)
        replies = [client.receive()[0] for _ in range(5)]
    assert set(replies) <= set(datagrams)
    return sum(map(len, replies))


def use_dtls(daemon, rng):
    """Some leave without a word, and some begin again from the same port."""
    port, psk = daemon.listener("dtls").port, rng.choice([None, ("other", b"\0\x11\x22\x33")])
    with contextlib.ExitStack() as stack:
        # A socket that a later client gets must not receive the end of this session.
        source = (f"127.2.{next(DTLS_CLIENTS) % 256}.1", 0)
        client = stack.enter_context(contextlib.closing(DtlsClient(port, psk, source=source)))
        if rng.random() < 0.2:
            client = stack.enter_context(contextlib.closing(
                DtlsClient(port, psk, over=client.handshake().socket)))
        records = [some_noise(rng, 16_000) for _ in range(rng.randint(0, 20))]
        assert all(map(client.handshake().echoes, records))
        if rng.random() < 0.8:
            client.send_close_notify()
    return sum(map(len, records))


OWN_CLIENTS = [send_datagrams, use_small_services, use_lossy_link, use_dtls]


def keep_going(daemon, kind, stop):
    rng = random.Random(kind.__name__)
    rounds = compared = 0
    try:
        while not stop.is_set() or not rounds:
            compared += kind(daemon, rng) if kind in OWN_CLIENTS else converse(daemon, kind, rng)
            rounds += 1
    finally:
        stop.set()
    return rounds, compared


def reload_each_second(daemon, listeners, seconds, stop):
    metrics = MetricsPort(daemon)
    for turn in range(max(2, round(seconds))):
        began = time.monotonic()
        if turn % 5 == 1:
            assert "backlog" in daemon.refused_reload(backlog=0)
        else:
            daemon.reload(backlog=1000 + turn, log_level="info",
                          listeners=listeners + [{"name": "extra"}] * (turn % 2))
        assert metrics.total("connections_open") >= 0
        if stop.wait(1 - (time.monotonic() - began)):
            break


def soak(daemon, listeners, seconds):
    kinds = [chatty, bulk, slow, resetting, never_reading, *OWN_CLIENTS]
    stop = threading.Event()
    with ThreadPoolExecutor(len(kinds)) as pool:
        runs = [pool.submit(keep_going, daemon, kind, stop) for kind in kinds]
        try:
            reload_each_second(daemon, listeners, seconds, stop)
        finally:
            stop.set()
    for kind, run in zip(kinds, runs):
        print("{}: {:,} conversations, {:,} bytes compared".format(kind.__name__, *run.result()))


def memory_at_rest(daemon, listeners, descriptors):
    trims = len(daemon.log.find("memory trimmed"))
    daemon.reload(backlog=None, log_level="debug", listeners=listeners)
    daemon.process.wait_for_descriptors(descriptors)
    daemon.log.wait_for_many(trims + 1, "memory trimmed")
    return daemon.process.own_memory()


def test_mixed_clients_and_reloads_leave_memory_and_descriptors_where_they_stood(echod, tls, dtls):
    listeners = [{"name": "plain", "protocol": "tcp+udp", "udp_rate": 0}, {"name": "tls", **tls},
                 {"name": "faults", "delay_ms": 1, "jitter_ms": 2, "fragment_size": 8000},
                 {"name": "proxied", "greeting": "hello {listener}", **proxy_headers.BEHIND_PROXY},
                 *({"name": name, "service": name} for name in ("discard", "chargen", "daytime")),
                 {"name": "chargen-tls", "service": "chargen", **tls},
                 {"name": "dtls", **dtls, "udp_rate": 0, "idle_timeout": 3},
                 {"name": "lossy", "protocol": "udp", "udp_sockets": 2, "udp_rate": 0,
                  "allow": ["127.0.0.0/8"], "udp_loss_percent": 10, "udp_duplicate_percent": 10,
                  "udp_delay_ms": 1, "udp_jitter_ms": 5}]
    daemon = echod.start(listeners=listeners, boss_threads=2, worker_threads=3, metrics_port=0,
                         max_connections_per_client=1000, idle_timeout=600, log_level="info")
    descriptors = daemon.process.descriptors_at_rest()

    memory = []
    for title, seconds in ("warm-up", WARM_UP_SECONDS), ("soak", SECONDS):
        soak(daemon, listeners, seconds)
        memory.append(memory_at_rest(daemon, listeners, descriptors))
        print(f"after the {title}: {descriptors} descriptors, {memory[-1]:,} bytes of memory\n")
    assert {event.message for event in daemon.log.at_least("warning")} == {
        "reload failed; the old settings stay"}
    skip_memory_bound_if_sanitized()
    assert memory[1] - memory[0] < MEMORY_SLACK
