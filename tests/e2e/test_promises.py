"""echod's promises, each tried on every transport and with every service of the product's table."""

import contextlib
import os
import re
import socket
import subprocess
import threading
import time
from dataclasses import dataclass

import pytest

from harness.chargen import pattern
from harness.clients import open_socket
from harness.dtls import DtlsClient
from harness.launcher import binary, skip_memory_bound_if_sanitized
from harness.metrics_port import MetricsPort
from harness.waiting import PATIENCE, wait_until

MIB = 1024 * 1024
TRANSPORTS = {"tcp": {"protocol": "tcp"}, "tls": {"protocol": "tcp", "ssl": True},
              "udp": {"protocol": "udp"}, "dtls": {"protocol": "udp", "dtls": True}}
DAYTIME = rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ\r\n"

# For a request: how many bytes of a stream to read, and whether they, or one datagram, are right.
RIGHT_ANSWERS = {
    "echo": lambda request: (len(request), request.__eq__),
    "discard": lambda request: (0, b"".__eq__),
    "chargen": lambda request: (300_000, lambda got: got in (pattern(300_000), pattern(512))),
    "daytime": lambda request: (22, lambda got: re.fullmatch(DAYTIME, got) is not None),
}


@dataclass
class Cell:
    transport: str
    service: str
    handlers: list

    @property
    def is_stream(self):
        return TRANSPORTS[self.transport]["protocol"] == "tcp"

    @property
    def is_encrypted(self):
        return self.transport.endswith("tls")

    @property
    def answers(self):
        kinds = {"open", "input", "writable"} if self.is_stream else {"datagram"}
        return bool(kinds.intersection(self.handlers))

    @property
    def closes_at_once(self):
        return self.is_stream and set(self.handlers) - {"datagram"} == {"open"}


def promise(exemption=lambda cell: None):
    """Runs a test on each cell. `exemption` gives the reason why a cell does not apply."""
    table = binary().parent / "tests/settings_table"
    rows = subprocess.check_output([table, "services"], text=True) if table.exists() else ""
    cells = [Cell(transport, name, handlers)
             for name, *handlers in map(str.split, rows.splitlines()) for transport in TRANSPORTS]
    return pytest.mark.parametrize("cell", [
        pytest.param(cell, id=f"{cell.transport}-{cell.service}",
                     marks=[pytest.mark.skip(reason=f"does not apply: {exemption(cell)}")]
                     if exemption(cell) else [])
        for cell in cells])


def needs_a_lasting_client(cell):
    return cell.closes_at_once and "the service closes each connection at once"


class PlainDatagrams:
    """With the verbs of DtlsClient."""

    def __init__(self, port, source):
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.settimeout(PATIENCE)
        self.socket.bind(source)
        self.socket.connect(("127.0.0.1", port))
        self.name = "{}:{}".format(*self.socket.getsockname())
        self.send, self.close = self.socket.send, self.socket.close

    def receive(self):
        return self.socket.recv(65536)


class Bench:
    """One worker, with the cell's listener "tested" and an echo on the same transport, "other"."""

    def __init__(self, cell, echod, identity, stack):
        self.cell, self._echod, self._stack = cell, echod, stack
        self._top = TRANSPORTS[cell.transport] | {
            "worker_threads": 1, "metrics_port": 0, "shutdown_timeout": 0.1,
            "allow": ["127.0.0.0/8"], "udp_rate": None if cell.is_stream else 0}
        if cell.is_encrypted:
            self._top = identity.settings | {"ssl": None} | self._top

    def listeners(self, tested=None, other=None):
        return [{"name": "tested", "service": self.cell.service} | (tested or {}),
                {"name": "other"} | (other or {})]

    def start(self, tested=None, other=None, **top):
        self.daemon = self._echod.start(**self._top | top, listeners=self.listeners(tested, other))
        self.metrics = MetricsPort(self.daemon)
        return self.daemon

    def reach(self, name="tested", source="127.0.0.1"):
        """A client that has sent nothing yet."""
        if self.cell.is_stream:
            return self.daemon.connect_tcp(name, source=source, receive_buffer=65536)
        kind = DtlsClient if self.cell.is_encrypted else PlainDatagrams
        return self._stack.enter_context(
            contextlib.closing(kind(self.daemon.listener(name).port, source=(source, 0))))

    def join(self, name="tested", source="127.0.0.1"):
        client = self.reach(name, source)
        if self.cell.is_stream:
            return self.daemon.begin_session(client, name)
        return client.handshake() if self.cell.is_encrypted else client

    def count(self, family, **labels):
        return self.metrics.total(family, listener="tested", **labels)

    def other_echoes(self, client, data=b"ping"):
        client.send(data)
        return (client.receive(len(data)) if self.cell.is_stream else client.receive()) == data

    def exchange(self, client):
        """Insists that the service takes a request, and answers if it ever does."""
        before = self.count("received_bytes_total")
        client.send(b"ping")
        if self.cell.answers:
            assert client.receive(4) if self.cell.is_stream else client.receive()
        if not self.cell.closes_at_once:
            wait_until(lambda: self.count("received_bytes_total") > before, "the request")


@pytest.fixture
def bench(cell, echod, identity):
    with contextlib.ExitStack() as stack:
        yield Bench(cell, echod, identity, stack)


@promise()
def test_every_byte_is_right(bench, cell):
    assert cell.service in RIGHT_ANSWERS, "add what the service must answer to RIGHT_ANSWERS"
    bench.start()
    for request in b"x", bytes(range(256)), os.urandom(300_001 if cell.is_stream else 1100):
        client, (size, is_right) = bench.join(), RIGHT_ANSWERS[cell.service](request)
        if cell.is_stream:
            client.queue(request)
            client.half_close()
            is_endless = "writable" in cell.handlers
            answer = client.receive(size) if is_endless else client.receive_to_end()
        else:
            before = bench.count("datagrams_total")
            client.send(request)
            bench.metrics.wait_for(before + 1, "datagrams_total")
            answer = client.receive() if bench.count("sent_bytes_total") else b""
        verdict = is_right(answer)
        assert verdict, f"{len(answer)} bytes for {len(request)}: {answer[:80]}"


@promise(needs_a_lasting_client)
def test_a_crowd_does_not_stall_a_bystander(bench, cell):
    """The dump of the data shows in which order the worker read it."""
    daemon = bench.start(log_level="trace")
    crowd, bystander = [bench.join() for _ in range(8)], bench.join("other")
    piece, pieces = (bytes(40_000), 1) if cell.is_stream else (bytes(16), 25)
    with daemon.process.stalled("echod-work"):
        for client in crowd * pieces:
            client.send(piece)
        bystander.send(b"bystander")
    assert (bystander.receive(9) if cell.is_stream else bystander.receive()) == b"bystander"
    wait_until(lambda: bench.count("received_bytes_total") == len(crowd) * pieces * len(piece),
               "the crowd to be read")
    order = [each["client"] for each in daemon.log.find("received")]
    assert order.index(bystander.name) < len(order) / 2


@promise(lambda cell: needs_a_lasting_client(cell)
         or (cell.transport == "udp" and "plain UDP has no time-out"))
def test_no_time_out_fires_for_the_servers_own_delay(bench, cell):
    daemon = bench.start({"idle_timeout": 1.5})
    talker, silent = bench.join(), bench.join()
    bench.exchange(talker)
    with daemon.process.stopped():
        talker.send(b"in time")
        time.sleep(2)

    def has_closed_the_silent_one():
        bench.exchange(talker)
        return daemon.log.find("closed", client=silent.name, reason="idle_timeout")

    wait_until(has_closed_the_silent_one, "the time-out")
    assert not daemon.log.find("closed", client=talker.name)


@promise(needs_a_lasting_client)
def test_injecting_and_healing_changes_no_byte_and_fires_no_time_out(bench, cell, echod, control):
    daemon = bench.start({"idle_timeout": 1 if cell.transport != "udp" else None},
                         control_socket=control)
    faults = [f"{key} fault_layer={layer}" for layer in ("wire", "payload") for key in (
        "delay_ms=600000", "close_after=1000 close_with=stall", "read_rate_limit=1",
        "fragment_size=7 rate_limit=1")] if cell.is_stream else ["udp_delay_ms=5"]
    request = os.urandom(300_001 if cell.is_stream else 1100)
    size, is_right = RIGHT_ANSWERS[cell.service](request)
    client = bench.join()
    if cell.is_stream:
        echod.tell(daemon, "--inject", "tested", "close_after=0", "close_with=stall")
        client.offer(request)
        time.sleep(1.5)
    for words in faults:
        echod.tell(daemon, "--inject", "tested", *words.split())
    if not cell.is_stream:
        client.send(request)
    assert daemon.log.find("closed") == []
    echod.tell(daemon, "--heal", "all")
    if cell.is_stream:
        client.half_close()
        answer = client.receive(size) if "writable" in cell.handlers else client.receive_to_end()
    else:
        answer = client.receive() if cell.answers else b""
    verdict = is_right(answer)
    assert verdict
    if "writable" not in cell.handlers:
        bench.metrics.wait_for(len(request), "received_bytes_total")


def flood_with_datagrams(bench, crowd, count):
    for _ in range(count // 100):
        goal = bench.count("received_bytes_total") + 100 * 1000
        for number in range(100):
            crowd[number % len(crowd)].send(bytes(1000))
        wait_until(lambda: bench.count("received_bytes_total") == goal, "the datagrams")


@promise()
def test_memory_is_bounded_and_fairly_shared(bench, cell):
    budget, delay = 2 * MIB, "delay_ms" if cell.is_stream else "udp_delay_ms"
    # The delay would hold up a DTLS handshake too, so there it begins after that.
    daemon = bench.start({delay: 600_000 if cell.is_stream else 0}, {delay: 1}, max_buffer_mib=2,
                         log_level="info")
    assert bench.other_echoes(bench.join("other"))
    before = daemon.process.peak_memory()
    crowd = [bench.join() for _ in range(100 if cell.is_stream else 10)]
    if cell.is_stream:
        # In pieces, since each TLS client may hold one whole record beyond the budget.
        for client in crowd:
            for _ in range(15):
                client.send(bytes(4000))
    else:
        daemon.reload(listeners=bench.listeners({delay: 600_000}, {delay: 1}))
        flood_with_datagrams(bench, crowd, 10_000)
    daemon.process.wait_until_idle()
    assert bench.metrics.total("buffered_bytes") < 1.5 * budget

    bystander = bench.join("other")
    assert all(bench.other_echoes(bystander, os.urandom(100_000 if cell.is_stream else 1000))
               for _ in range(20))
    assert bench.count("connections_closed_total") == 0
    skip_memory_bound_if_sanitized()
    # 100 TLS sessions take 2 MiB, and the worker has buffers of its own.
    assert daemon.process.peak_memory() - before < budget + 6 * MIB


@contextlib.contextmanager
def steady_requests(client):
    """Yields a list whose length is the number sent."""
    sent, is_done = [], threading.Event()

    def keep_sending():
        while not is_done.wait(0.0002) and len(sent) < 100_000:
            client.send(b"ping")
            sent.append(None)

    (thread := threading.Thread(target=keep_sending)).start()
    try:
        yield sent
    finally:
        is_done.set()
        thread.join()


@promise(needs_a_lasting_client)
def test_a_reload_good_or_failed_loses_nothing(bench, cell):
    daemon = bench.start({"address": "*"}, log_level="info")
    moves = [{"address": "127.0.0.1"}, {"address": "*"}]
    if not cell.is_stream:
        moves += [{"address": "*", "udp_sockets": 4}, {"address": "*"}]
    # By the manual, a DTLS session ends when its socket changes.
    good_moves = [{"address": "*", "idle_timeout": 99}] if cell.transport == "dtls" else moves
    with socket.create_server(("127.0.0.1", 0)) as taken, steady_requests(bench.join()) as sent:
        for move in moves * 3:
            daemon.refused_reload(listeners=bench.listeners(move),
                                  metrics_port=taken.getsockname()[1])
        for move in good_moves * 3:
            daemon.reload(listeners=bench.listeners(move), metrics_port=0)
    bench.metrics.wait_for(4 * len(sent), "received_bytes_total")
    assert bench.count("connections_closed_total") == bench.count("datagrams_dropped_total") == 0
    assert cell.is_stream or bench.count("datagrams_total") == len(sent)


def first_flight(cell, client):
    if cell.transport == "dtls":
        client.send_raw(*client.advance()[1])
    else:
        client.send(b"ping")


def take_waiting(connection):
    connection.setblocking(False)
    with contextlib.suppress(BlockingIOError, ConnectionResetError):
        return connection.recv(65536)
    return b""


@promise()
def test_allow_and_deny_hold(bench, cell):
    bench.start({"allow": ["127.0.0.0/30"], "deny": ["127.0.0.2"]})
    family = "connections_refused_total" if cell.is_stream else "datagrams_dropped_total"
    for source, reason in ("127.0.0.2", "deny"), ("127.0.0.9", "allow"):
        stranger = bench.reach(source=source)
        with contextlib.suppress(ConnectionError):
            first_flight(cell, stranger)
        bench.metrics.wait_for(1, family, reason=reason)
        bench.exchange(bench.join())
        assert take_waiting(stranger.socket) == b""


@promise(lambda cell: not cell.is_encrypted and "the listener asks for no encryption")
@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_a_listener_that_asks_for_encryption_never_answers_in_clear_text(bench, cell, protocol):
    port = bench.start(protocol="tcp+udp").listener("tested").port
    with (open_socket("127.0.0.1", port) if protocol == "tcp"
          else PlainDatagrams(port, ("127.0.0.1", 0)).socket) as connection:
        connection.send(b"clear text, and long enough for a record's header\n")
        family = "connections_closed_total" if protocol == "tcp" else "datagrams_dropped_total"
        bench.metrics.wait_for(1, family)
        is_alert_or_nothing = take_waiting(connection)[:1] in (b"", b"\x15")
    assert is_alert_or_nothing and bench.count("sent_bytes_total") == 0
