"""Promises that hold for any input, tried on seeded random ones. A test's id is its seed."""

import random
import subprocess
import time

import pytest

from harness import proxy_headers
from harness.clients import TlsClient, tls_context
from harness.launcher import built
from harness.settings import render, values

SEEDS = range(40)


def sometimes(chance, settings, rng):
    return settings if rng.random() < chance else {}


def random_faults(rng, size):
    """Scaled to the stream, so that no case takes long."""
    return (sometimes(0.4, {"delay_ms": rng.randint(1, 20)}, rng)
            | sometimes(0.4, {"jitter_ms": rng.randint(1, 20)}, rng)
            | sometimes(0.3, {"rate_limit": 1000 + size * rng.randint(10, 100)}, rng)
            | sometimes(0.4, {"fragment_size": rng.randint(1 + size // 2000, 1 + size)}, rng)
            | sometimes(0.3, {"close_after": rng.randint(0, 2 * size)}, rng))


def send_in_pieces(client, data, rng):
    cuts = sorted(rng.randint(0, len(data)) for _ in range(rng.randint(0, 12)))
    for start, end in zip([0, *cuts], [*cuts, len(data)]):
        client.send_while_reading(data[start:end])
        time.sleep(rng.choice([0, 0, 0.001, 0.01]))


@pytest.mark.parametrize("seed", SEEDS)
def test_any_split_with_any_pauses_and_faults_comes_back_exact(echod, transport, seed):
    rng = random.Random(seed)
    stream = rng.randbytes(int(2 ** rng.uniform(0, 21)))
    faults = sometimes(0.7, random_faults(rng, len(stream)), rng)
    header = rng.choice([b"", proxy_headers.v1(), proxy_headers.v2(extra=rng.randbytes(300))])
    daemon = echod.start(greeting="{client_ip}", **faults, **transport,
                         **proxy_headers.BEHIND_PROXY if header else {})

    client = daemon.connect_tcp(receive_buffer=rng.choice([None, 16384]))
    send_in_pieces(client, header, rng)
    if transport:
        client = TlsClient(client.socket, tls_context())
        client.handshake()
    assert client.receive_line() == ("192.0.2.7\n" if header else "127.0.0.1\n")
    send_in_pieces(client, stream, rng)
    if not client.saw_fin:
        client.half_close()
    is_exact = client.receive_to_end() == stream[:faults.get("close_after")]
    assert is_exact, faults


@pytest.mark.parametrize("seed", SEEDS[:10])
def test_close_on_gives_one_verdict_however_the_bytes_are_split(echod, transport, seed):
    rng = random.Random(seed)
    word = "".join(rng.choices("ab", k=rng.randint(1, 6)))
    daemon = echod.start(close_on=word, **transport)
    for _ in range(8):
        stream = (word[:rng.randint(0, 8)] + "".join(rng.choices("ab", k=rng.randint(0, 4))))
        client = daemon.connect()
        send_in_pieces(client, stream.encode(), rng)
        if not client.saw_fin:
            client.half_close()
        assert client.receive_to_end().decode() == ("" if stream.startswith(word) else stream)


def random_text(rng, alphabet="az \"\\#/*;=@,é€%"):
    return "x" + "".join(rng.choices(alphabet, k=rng.randint(0, 20)))


def random_seconds(rng, most):
    return rng.choice([0, most, rng.randint(0, most), rng.randint(1, 99999) / 1000])


def random_blocks(rng):
    return [rng.choice([f"10.{rng.randrange(256)}.0.0/16", f"2001:db8::{rng.randrange(9999)}",
                        "localhost", "*"]) for _ in range(rng.randint(1, 4))]


def random_process_settings(rng):
    """Groups of keys that make sense together."""
    return [
        {"boss_threads": rng.randint(1, 64), "worker_threads": rng.randint(0, 1024)},
        {"chooser": rng.choice(["round-robin", "least-connections"])},
        {"max_connections": rng.getrandbits(31), "max_connections_per_client": rng.getrandbits(9)},
        {"busy_poll_us": rng.randint(0, 10**6), "log_level": rng.choice(["error", "trace"])},
        *({key: random_seconds(rng, 86400)}
          for key in ("shutdown_delay", "shutdown_quiet_period", "shutdown_timeout")),
        {"log_format": rng.choice(["text", "json"]), "max_buffer_mib": rng.getrandbits(20)},
        {"control_socket": "/" + random_text(rng)},
        {"metrics_port": 9, "metrics_address": rng.choice(["*", "::1", "localhost"])}]


def random_listener_settings(rng):
    return [
        {"address": rng.choice(["*", "localhost", "192.0.2.7", "::"])},
        {"protocol": "tcp+udp", "udp_rate": rng.getrandbits(31), "udp_sockets": rng.randint(1, 99),
         "udp_greeting": random_text(rng) + "{server}", "udp_duplicate_percent": 0,
         "udp_any_source_port": random_blocks(rng),
         "udp_loss_percent": rng.randint(0, 100_000) / 1000,
         "udp_delay_ms": random_seconds(rng, 3600_000), "udp_jitter_ms": rng.randint(0, 3600_000)},
        {"freebind": rng.random() < 0.5, "fault_seed": rng.getrandbits(31)},
        {"backlog": rng.randint(1, 65535), "idle_timeout": random_seconds(rng, 365 * 86400)},
        {"service": rng.choice(["echo", "discard"]), "socket_buffer": rng.getrandbits(30)},
        {"tcp_keepalive": random_seconds(rng, 32767)},
        {"ssl": True, "ssl_certificate": "/" + random_text(rng), "ssl_key": "/" + random_text(rng),
         "ssl_client_ca": "/ca", "ssl_client_auth": rng.choice(["optional", "require", "any"]),
         "ssl_min_version": rng.choice(["1.0", "1.1", "1.2"]), "ssl_max_version": "1.3",
         "ssl_ciphers": random_text(rng), "ssl_ciphersuites": random_text(rng),
         "ssl_alpn": [random_text(rng, "h2/\"\\é")], "handshake_timeout": random_seconds(rng, 99)},
        {"ssl": True, "protocol": "tcp+udp", "dtls": rng.random() < 0.5,
         "ssl_groups": random_text(rng), "ssl_signature_algorithms": random_text(rng),
         "ssl_psk_file": "/" + random_text(rng), "ssl_key_log": "/" + random_text(rng)},
        {"ssl": True, "protocol": "tcp+udp", "dtls": True, "dtls_mtu": rng.randint(256, 16384)},
        {"allow": random_blocks(rng)}, {"deny": random_blocks(rng)},
        {"proxy_protocol": True, "proxy_trusted": random_blocks(rng)},
        {"greeting": random_text(rng) + "{client}" + rng.choice(["", "\n", "\r\n"])},
        {"delay_ms": random_seconds(rng, 3600_000), "jitter_ms": rng.randint(0, 3600_000)},
        {"rate_limit": rng.getrandbits(31), "fragment_size": rng.getrandbits(31)},
        {"close_after": rng.randint(0, 10**15), "close_on": random_text(rng, "a\r\n\"\\"),
         "close_with": rng.choice(["fin", "reset", "silence", "stall"])},
        {"fault_layer": rng.choice(["payload", "wire"]), "read_rate_limit": rng.getrandbits(31)},
        {"ssl": True, "ssl_record_size": rng.choice(["match", rng.randint(512, 16384)])}]


def random_authority(rng):
    """In place of ssl_certificate, which rules these out."""
    return {"ssl": True, "ssl_certificate": None, "ssl_key": None,
            "ssl_authority": "/" + random_text(rng), "ssl_names": [random_text(rng, "az-_9")],
            "ssl_authority_key": rng.choice(["ec", "rsa"]),
            "ssl_fault": rng.choice(["none", "expired", "wrong-name"])}


def some_of(groups, rng):
    return {key: value for group in groups for key, value in sometimes(0.5, group, rng).items()}


def test_random_settings_use_every_key():
    table = subprocess.check_output([built("tests/settings_table")], text=True)
    groups = random_process_settings(random.Random()) + random_listener_settings(random.Random())
    assert {"port", "name"}.union(*groups, random_authority(random.Random())) == {
        line.split()[0] for line in table.splitlines()}


@pytest.mark.parametrize("seed", SEEDS)
def test_printed_settings_hold_what_was_given_and_load_back_the_same(echod, seed):
    rng = random.Random(seed)
    top = some_of(random_process_settings(rng), rng)
    shared = some_of(random_listener_settings(rng), rng)
    entries = [some_of(random_listener_settings(rng), rng)
               | {"port": 1000 + number, "name": f"{number}{random_text(rng)}"}
               for number in range(rng.randint(0, 3))]
    if not entries:
        shared |= sometimes(0.5, random_authority(rng), rng)
        shared = {key: value for key, value in shared.items() if value is not None}
    printed = echod.effective(render(top | shared | {"listeners": entries or None}))
    assert echod.effective(printed) == printed

    head, *bodies = printed.split("\n  {\n")
    for entry in entries:
        if "deny" in entry:
            entry["deny"] = shared.get("deny", []) + entry["deny"]
        # A listener's own ssl is narrower than the top level's dtls.
        if "ssl" in entry and "dtls" in shared:
            entry.setdefault("dtls", True)
    given = [top, *(shared | entry for entry in entries)] if entries else [top | shared]
    for settings in given:
        if not settings.get("dtls"):
            settings.pop("dtls_mtu", None)
    for text, settings in zip([head, *bodies], given, strict=True):
        assert {key: values(text, key) for key in settings} == {
            key: [value] for key, value in settings.items()}
