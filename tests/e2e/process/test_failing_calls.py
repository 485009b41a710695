"""Each allocation, and each call for a descriptor, a base or a thread, fails in turn.

The fixtures insist on a clean exit of every daemon, so under ASan a leak fails these too.
"""

import os
import re
import signal
import socket

import pytest

from harness import proxy_headers
from harness.clients import TlsClient, tls_context
from harness.datagrams import UdpClient
from harness.fuse import Fuse
from harness.launcher import EXIT_FAILURE
from harness.machine import kernel_without
from harness.metrics_port import MetricsPort
from harness.waiting import PATIENCE, wait_until

BLOCK = os.urandom(256 * 1024)
NAMES_THE_SHORTAGE = re.compile(
    "out of memory|Cannot allocate memory|Too many open files|temporarily unavailable")


@pytest.fixture
def fuse(tmp_path, echod):
    made = Fuse(tmp_path)
    echod.program = made.program
    return made


@pytest.fixture
def everything(tls, authority, psk_file, socket_directory):
    """Settings that use each feature which takes anything from the machine."""
    return {
        "boss_threads": 2, "max_connections_per_client": 10, "metrics_port": 0,
        "control_socket": socket_directory / "control", "deny": ["10.0.0.0/8", "2001:db8::/32"],
        "listeners": [{"name": "plain", "protocol": "tcp+udp"},
                      {"name": "tls", **tls, "ssl_alpn": ["echo"], "ssl_client_ca": authority.root,
                       "ssl_client_auth": "optional", "ssl_psk_file": psk_file},
                      {"greeting": "hello", "deny": "::2, ::4"}]}


def assert_serves_everything(daemon):
    assert daemon.connect("plain").echoes()
    assert daemon.connect("tls").echoes()
    client = UdpClient()
    assert client.echoes(daemon.listener("plain").port)
    client.close()


def has_started(daemon):
    """Otherwise it must exit 1, and say why."""
    wait_until(lambda: daemon.log.find("ready") or not daemon.is_running(), "the start's verdict")
    if daemon.log.find("ready"):
        daemon.wait_until_ready()
        return True
    reasons = daemon.log.take_other_lines(len(daemon.log.other_lines))
    assert reasons and all(map(NAMES_THE_SHORTAGE.search, reasons)), reasons
    daemon.expected_status = EXIT_FAILURE
    return False


def gets(client, expected):
    """False if the connection ends first. What came before that must be right."""
    try:
        assert client.receive(len(expected)) == expected
    except (EOFError, ConnectionError):
        assert expected.startswith(client.wait_until_dropped())
        return False
    return True


def test_start_serves_or_exits_1_naming_the_shortage(echod, fuse, everything):
    for _ in fuse.each_call():
        fuse.light()
        daemon = echod.launch(everything, "-o", "backlog=100", env=fuse.env)
        is_ready = has_started(daemon)
        fuse.put_out()
        if is_ready:
            assert_serves_everything(daemon)
        echod.close()
        assert not everything["control_socket"].exists()
    assert fuse.failed_calls >= {"calloc", "aligned_alloc", "socket", "pipe2", "signalfd",
                                 "event_base_new", "pthread_create", "SSL_CTX_new",
                                 "event_base_new_with_config", "timerfd_create"}


def test_making_a_certificate_fails_cleanly(echod, fuse):
    # The keys take too long to make for a start for each of the other calls too.
    for _ in fuse.each_call(only={"BN_new", "X509_new"}):
        fuse.light()
        is_ready = has_started(echod.launch({"ssl": True}, env=fuse.env))
        fuse.put_out()
        assert is_ready == (not fuse.failed_call)
        echod.close()
    assert fuse.failed_calls == {"BN_new", "X509_new"}


def test_making_the_authority_leaves_it_whole_or_absent(echod, fuse, tls, tmp_path):
    for number, _ in enumerate(fuse.each_call(only={"X509_new", "BIO_new_fd"})):
        directory = tmp_path / f"authority-{number}"
        settings = tls | {"ssl_authority": directory, "ssl_client_auth": "require"}
        fuse.light()
        is_ready = has_started(echod.launch(settings, env=fuse.env))
        fuse.put_out()
        assert sorted(os.listdir(directory)) == ["ca.der", "ca.key", "ca.pem"] * is_ready
        echod.close()
    assert fuse.failed_calls == {"X509_new", "BIO_new_fd"}


def test_dtls_client_gets_in_by_trying_again(echod, fuse, dtls, dtls_client):
    for _ in fuse.each_call():
        daemon = echod.start(env=fuse.env, worker_threads=1, max_connections_per_client=1, **dtls)
        fuse.light()
        assert dtls_client(daemon.port).handshake().echoes()
        fuse.put_out()
        echod.close()
    assert fuse.failed_calls >= {"SSL_new", "malloc", "tsearch"}


def talk(daemon, settings):
    """True if the whole stream came back. False if the connection ended before that."""
    try:
        client = daemon.connect_tcp(receive_buffer=4096)
    except ConnectionResetError:
        return False
    expected = (b"hi\n" if "greeting" in settings else b"") + BLOCK[:settings.get("close_after")]
    try:
        if "proxy_protocol" in settings:
            client.send(proxy_headers.v2())
        if daemon.listener().is_tls:
            client = TlsClient(client.socket, tls_context())
            client.handshake()
    except (EOFError, ConnectionError):
        client.close()
        return False
    client.queue(BLOCK)
    client.half_close()
    received = client.wait_until_dropped()
    client.close()
    assert expected.startswith(received)
    # A client that was refused has no bytes to lose. For any other, a clean end would be a lie.
    assert received == expected or not client.saw_fin or daemon.log.find("limit reached")
    return received == expected


@pytest.mark.parametrize("settings", [
    {},
    {"idle_timeout": 60, "max_connections_per_client": 5},
    {"greeting": "hi", **proxy_headers.BEHIND_PROXY},
    {"delay_ms": 1, "close_after": 100_000},
    {"close_after": 100_000, "close_with": "reset"},
], ids=lambda settings: "+".join(settings) or "direct")
def test_accepting_loses_one_connection_at_most(echod, fuse, transport, settings):
    for _ in fuse.each_call():
        daemon = echod.start(env=fuse.env, worker_threads=1, **settings, **transport)
        baseline = daemon.process.descriptors_at_rest()
        fuse.light()
        is_whole = talk(daemon, settings)
        daemon.process.wait_for_descriptors(baseline)
        fuse.put_out()
        assert is_whole or fuse.failed_call
        assert talk(daemon, settings)
        echod.close()
    assert fuse.failed_calls >= {"accept4", "malloc", "event_add",
                                 *(["SSL_new", "BIO_new"] if transport else [])}


def test_failure_to_hold_back_bytes_gives_none_of_them_to_another_client(echod, fuse, transport):
    """The worker's pipe and buffers are shared."""
    for _ in fuse.each_call():
        daemon = echod.start(env=fuse.env, worker_threads=1, **transport)
        blocked, bystander = daemon.connect(receive_buffer=4096), daemon.connect()
        assert blocked.echoes(BLOCK[:4096]) and bystander.echoes()
        fuse.light()
        try:
            blocked.fill(BLOCK)
        except ConnectionError:
            assert fuse.failed_call
        fuse.put_out()
        assert bystander.echoes(os.urandom(len(BLOCK)))
        echod.close()
    assert "realloc" in fuse.failed_calls


def test_a_batch_loses_no_connection_and_outlives_its_ring(echod, fuse, transport):
    for _ in fuse.each_call():
        daemon = echod.start(env=fuse.env, worker_threads=1, **transport)
        if daemon.log.find("io_uring unused"):
            pytest.skip("this machine gives no io_uring")
        clients = [daemon.connect() for _ in range(3)]
        assert all(client.echoes() for client in clients)
        with daemon.process.stalled("echod-work"):
            for client in clients:
                client.send(client.name.encode())
            fuse.light()
        assert all(gets(client, client.name.encode()) for client in clients)
        fuse.put_out()
        assert all(client.echoes() for client in clients)
        echod.close()
    assert "io_uring_submit" in fuse.failed_calls


def test_reload_is_applied_whole_or_not_at_all(echod, fuse, everything):
    more = [*everything["listeners"], {"name": "new", "protocol": "tcp+udp"}]
    for _ in fuse.each_call():
        daemon = echod.start(env=fuse.env, **everything)
        baseline = daemon.process.descriptors_at_rest()
        held = daemon.connect("tls")
        assert held.echoes()
        daemon.edit(listeners=more)
        fuse.light()
        reasons = daemon.try_reload()
        fuse.put_out()
        assert all(map(NAMES_THE_SHORTAGE.search, reasons)), reasons
        assert held.echoes()
        daemon.process.wait_for_descriptors(baseline + (1 if reasons else 3))
        assert_serves_everything(daemon)
        if not reasons:
            assert daemon.connect("new").echoes()
        echod.close()
    assert fuse.failed_calls >= {"calloc", "reallocarray", "fopen", "socket", "SSL_CTX_new"}


def ask(path, request):
    with socket.socket(socket.AF_UNIX) as caller:
        caller.settimeout(PATIENCE)
        caller.connect(str(path))
        try:
            caller.sendall(request)
            return caller.makefile().read()
        except ConnectionError:
            return ""


@pytest.mark.parametrize("request_line, start", [(b"status\n", "ok\nechod "),
                                                 (b"clients\n", "ok\nid=1 ")])
def test_control_socket_loses_one_request_at_most(echod, fuse, everything, request_line, start):
    for _ in fuse.each_call():
        daemon = echod.start(env=fuse.env, **everything)
        assert daemon.connect().echoes()
        baseline = daemon.process.descriptors_at_rest()
        fuse.light()
        answer = ask(everything["control_socket"], request_line)
        fuse.put_out()
        assert answer.startswith(start) or (
            fuse.failed_call and (answer == "" or NAMES_THE_SHORTAGE.search(answer)))
        assert ask(everything["control_socket"], request_line).startswith(start)
        daemon.process.wait_for_descriptors(baseline)
        echod.close()
    assert fuse.failed_calls >= {"accept4", "calloc", "evbuffer_new", "event_add"}


def test_http_port_loses_one_request_at_most(echod, fuse, everything):
    for _ in fuse.each_call():
        daemon = echod.start(env=fuse.env, **everything)
        baseline = daemon.process.descriptors_at_rest()
        fuse.light()
        try:
            assert MetricsPort(daemon).total("connections_accepted_total") == 0
        except ConnectionError:
            assert fuse.failed_call
        daemon.process.wait_for_descriptors(baseline)
        fuse.put_out()
        assert MetricsPort(daemon).ask("/healthz") == (200, "ok\n")
        echod.close()
    assert fuse.failed_calls >= {"accept4", "calloc", "evbuffer_new", "event_add"}


def largest_splice_of_a_bulk_echo(daemon, fuse):
    fuse.light()
    assert daemon.connect().echoes(BLOCK * 64)
    fuse.put_out()
    return fuse.largest_splice_out


def test_without_a_ring_bulk_data_is_spliced_in_pieces_that_gvisor_gets_right(echod, fuse):
    daemon = echod.start(env=fuse.env, worker_threads=1, wrapper=kernel_without("io_uring"))
    assert largest_splice_of_a_bulk_echo(daemon, fuse) == 64 * 1024


def test_with_a_ring_bulk_data_is_spliced_in_larger_pieces(echod, fuse):
    daemon = echod.start(env=fuse.env, worker_threads=1)
    if daemon.log.find("io_uring unused"):
        pytest.skip("this machine gives no io_uring")
    assert largest_splice_of_a_bulk_echo(daemon, fuse) > 64 * 1024


def count_survivors(clients):
    """Each client has bytes on their way, and gets those back or an ending."""
    survivors = 0
    for number, client in enumerate(clients):
        survivors += gets(client, BLOCK[number:] + BLOCK[:number]) and client.is_served()
        client.close()
    return survivors


def is_served(daemon):
    try:
        return daemon.connect().is_served()
    except ConnectionResetError:
        return False


def start_with_clients(manager, fuse):
    manager.launcher.program = fuse.program
    daemon = manager.start(fuse.env, listeners=[{"name": "stays"}, {"name": "goes"}])
    clients = [daemon.connect(name) for name in ("stays", "stays", "goes", "goes")]
    for number, client in enumerate(clients):
        assert client.echoes()
        client.queue(BLOCK[number:] + BLOCK[:number])
    return daemon, clients


def test_leaving_process_hands_over_what_it_can_and_logs_the_rest(manager, fuse):
    for _ in fuse.each_call():
        daemon, clients = start_with_clients(manager, fuse)
        fuse.light()
        daemon.send_signal(signal.SIGUSR2)
        assert daemon.wait() == 0
        fuse.put_out()
        successor = manager.start(fuse.env, **daemon.settings)
        lost = sum(int(event["lost"])
                   for event in daemon.log.find("cannot hand over", what="connections"))
        assert count_survivors(clients) == len(clients) - lost
        assert successor.connect().echoes()
        manager.launcher.close()
    assert fuse.failed_calls >= {"memfd_create", "fdopen", "socketpair"}


def test_successor_takes_what_it_can_and_logs_the_rest(manager, fuse):
    settings = {"listeners": [{"name": "stays"}]}
    for _ in fuse.each_call():
        daemon, clients = start_with_clients(manager, fuse)
        manager.hand_over(daemon)
        fuse.light()
        successor = manager.launch(settings, fuse.env)
        if is_ready := has_started(successor):
            wait_until(lambda: not manager.store, "the store to be emptied")
            # One for each worker, whose pipe then holds no inherited connection any more.
            served = [is_served(successor) for _ in range(2)]
        fuse.put_out()
        if not is_ready:
            manager.catch_up()
            successor, served = manager.start(fuse.env, **settings), []
        lost = len(clients) - count_survivors(clients) + served.count(False)
        unread = successor.log.find("cannot read the hand-over record", what="connections")
        assert lost <= (len(clients) if unread else 1)
        assert lost == 0 or successor.log.at_least("warning")
        assert successor.connect().echoes()
        manager.launcher.close()
    assert fuse.failed_calls >= {"mmap", "malloc", "aligned_alloc", "pthread_create"}
