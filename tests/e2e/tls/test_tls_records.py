"""A device with a small buffer must be able to take back whatever it can send."""

import os
import socket
import ssl
import subprocess

import pytest

from harness.clients import tls_context
from harness.dtls import HEADER_SIZE, split_records
from harness.libraries import openssl
from harness.waiting import PATIENCE

FAULTS = [{}, {"delay_ms": 5}, {"rate_limit": 200_000}, {"fragment_size": 3000}]


def read_records(client, total):
    """The payloads, which OpenSSL hands out one record at a time."""
    records = []
    while sum(map(len, records)) < total:
        records.append(client.recv(16384))
        assert records[-1]
    return records


@pytest.fixture
def connect():
    opened = []

    def make(daemon, version=None):
        plain = socket.create_connection(("127.0.0.1", daemon.port), PATIENCE)
        opened.append(tls_context(version=version).wrap_socket(plain))
        return opened[-1]

    yield make
    for client in opened:
        client.close()


def send_as_one(client, messages):
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
    for message in messages:
        client.sendall(message)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("faults", FAULTS, ids=str)
@pytest.mark.parametrize("sizes", [[1024] * 8, [500] * 2, [10] * 300, [100, 4000, 100, 3000]],
                         ids=lambda sizes: f"{len(sizes)} records")
def test_no_record_comes_back_larger_than_the_clients_own(
        echod, tls, connect, version, faults, sizes):
    client = connect(echod.start(**tls, **faults), version)
    messages = [os.urandom(size) for size in sizes]
    send_as_one(client, messages)
    records = read_records(client, sum(sizes))
    assert b"".join(records) == b"".join(messages)
    assert max(map(len, records)) <= max(*sizes, 512)


def test_large_record_comes_back_whole_and_raises_only_its_own_clients_bound(echod, tls, connect):
    daemon = echod.start(**tls, worker_threads=1)
    large, small = connect(daemon), connect(daemon)
    large.sendall(bytes(16384))
    assert list(map(len, read_records(large, 16384))) == [16384]
    send_as_one(small, [bytes(600)] * 4)
    assert max(map(len, read_records(small, 2400))) == 600


@pytest.mark.parametrize("faults", [{}, {"delay_ms": 5}], ids=str)
def test_ssl_record_size_fills_records_and_bounds_them(echod, tls, connect, faults):
    client = connect(echod.start(**tls, **faults, ssl_record_size=2048))
    send_as_one(client, [bytes(100)] * 30)
    assert max(map(len, read_records(client, 3000))) > 512
    client.sendall(bytes(16384))
    assert max(map(len, read_records(client, 16384))) == 2048


@pytest.mark.parametrize("size, largest", [("match", 16384), (4096, 4096), (512, 512)])
def test_ssl_record_size_bounds_chargen(echod, tls, connect, size, largest):
    client = connect(echod.start(**tls, service="chargen", ssl_record_size=size))
    assert max(map(len, read_records(client, 200_000))) == largest


def test_long_greeting_comes_in_small_records(echod, tls, connect):
    records = read_records(connect(echod.start(**tls, greeting="x" * 1000)), 1001)
    assert list(map(len, records)) == [512, 489]


def test_max_fragment_length_bounds_even_a_stream(echod, tls):
    daemon = echod.start(**tls, service="chargen", close_after=20_000)
    # A client that asked for the limit ends the connection at a record beyond it.
    result = subprocess.run([*map(str, openssl(daemon.port)[:5]), "-maxfraglen", "512", "-ign_eof"],
                            stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE)
    assert len(result.stdout) == 20_000, result.stderr


def test_max_fragment_length_bounds_a_dtls_handshake(echod, dtls, dtls_client):
    client = dtls_client(echod.start(**dtls).port, max_fragment_code=1).handshake()
    assert client.echoes(bytes(400))
    assert max(len(each) for datagram in client.received
               for each in split_records(datagram)) == HEADER_SIZE + 512


def test_no_handshake_datagram_exceeds_dtls_mtu(echod, dtls, dtls_client):
    """At some of these sizes, the last flight fits but for the encryption of its last record."""
    sizes = range(256, 336, 8)
    daemon = echod.start(**dtls, listeners=[{"name": str(size), "dtls_mtu": size}
                                            for size in sizes])
    for size in sizes:
        client = dtls_client(daemon.listener(str(size)).port).handshake()
        assert max(map(len, client.received)) <= size
