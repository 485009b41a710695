"""A ping's round trip while a crowd keeps the same worker busy."""

import contextlib
import json
import math
import os
import signal
import socket
import ssl
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from . import drawing
from .contenders import Contender, output_of
from .server import pinned, running

PATIENCE = 120
PING_INTERVAL = 0.005

# Runs beside the ping, and says what it achieved.
Crowd = Callable[[], str]


@dataclass(frozen=True)
class Crowds:
    build: Path
    folder: Path
    server_cpus: list[int]
    client_cpus: list[int]
    seconds: float
    # 1 for the full crowds.
    scale: float

    def _size(self, full: int) -> int:
        return math.ceil(full * self.scale)

    def _probe(self, port: int, *flags: str) -> list[str]:
        return pinned(self.client_cpus, [str(self.build / "echoprobe"), *flags, "--json",
                                         f"--timeout={PATIENCE}", "127.0.0.1", str(port)])

    @contextlib.contextmanager
    def _handshakes(self, port: int) -> Iterator[Crowd]:
        outgoing = ssl.MemoryBIO()
        with contextlib.suppress(ssl.SSLWantReadError):
            ssl.create_default_context().wrap_bio(
                ssl.MemoryBIO(), outgoing, server_hostname="localhost").do_handshake()
        hello = outgoing.read()

        def send_all_and_wait() -> str:
            began = time.monotonic()
            for client in clients:
                client.sendall(hello)
            for client in clients:
                if not client.recv(1):
                    raise RuntimeError("a ClientHello got no answer")
            return f"{len(clients) / (time.monotonic() - began):,.0f} answered a second"

        with contextlib.ExitStack() as stack:
            clients = [stack.enter_context(socket.create_connection(("127.0.0.1", port), PATIENCE))
                       for _ in range(self._size(2000))]
            yield send_all_and_wait

    def _load(self, *flags: str) -> Callable[[int], contextlib.AbstractContextManager[Crowd]]:
        def run(port: int) -> str:
            command = self._probe(port, "load", f"--duration={self.seconds}", *flags)
            report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            return f"{report['bytes_per_second'] / 1e6:,.2f} MB echoed a second"

        return lambda port: contextlib.nullcontext(lambda: run(port))

    @contextlib.contextmanager
    def _dtls_clients(self, port: int) -> Iterator[Crowd]:
        def connect_all() -> str:
            began = time.monotonic()
            subprocess.run(self._probe(port, "load", "--dtls", "--insecure", "--duration=0.01",
                                       f"--connections={self._size(2400)}", "--size=16",
                                       # A thread opens only 100 connections at a time.
                                       f"--threads={self._size(24)}"),
                           check=True, stdout=subprocess.DEVNULL)
            return f"{self._size(2400) / (time.monotonic() - began):,.0f} let in a second"

        yield connect_all

    def _echod(self, crowd_port: int, crowd_settings: str) -> Contender:
        def command(port: int, _: object) -> list[str]:
            settings = self.folder / "echod-crowd.conf"
            settings.write_text(
                'address = "127.0.0.1"; worker_threads = 1;\n'
                f"listeners = ( {{ port = {crowd_port}; {crowd_settings} }}, "
                f"{{ port = {port}; }} );\n")
            return [str(self.build / "echod"), "-c", str(settings)]

        return Contender("echod", "", command)

    def _certificate(self, bits: int) -> str:
        file = self.folder / f"rsa-{bits}.pem"
        output_of("openssl", "req", "-x509", "-newkey", f"rsa:{bits}", "-nodes", "-subj",
                  "/CN=localhost", "-out", file, "-keyout", file)
        return f'ssl = true; ssl_certificate = "{file}";'

    def _row(self, title: str, settings: str,
             prepare: Callable[[int], contextlib.AbstractContextManager[Crowd]],
             *ping_flags: str) -> list[str]:
        """With flags, the ping goes to the crowd's own listener."""
        print(f"measuring: a ping beside {title}", flush=True)
        with socket.create_server(("127.0.0.1", 0)) as placeholder:
            crowd_port = placeholder.getsockname()[1]
        with (running(self._echod(crowd_port, settings), (), self.server_cpus) as server,
              prepare(crowd_port) as crowd,
              subprocess.Popen(self._probe(crowd_port if ping_flags else server.port, *ping_flags,
                                           f"--interval={PING_INTERVAL}", f"--duration={PATIENCE}"),
                               stdout=subprocess.PIPE) as ping):
            try:
                time.sleep(0.1)
                progress = crowd()
            finally:
                ping.send_signal(signal.SIGINT)
            trips = json.loads(ping.communicate()[0])["round_trips"]
        times = sorted(each["time_ms"] for each in trips if each["result"] == "received")
        return [title, *(f"{times[int(share * (len(times) - 1))]:.1f}" for share in (0.5, 0.99, 1)),
                progress]

    def table(self) -> str:
        everywhere = os.sched_getaffinity(0)
        os.sched_setaffinity(0, self.client_cpus)
        try:
            rows = [
                self._row(f"{self._size(2000):,} ClientHellos at once",
                          "handshake_timeout = 0; " + self._certificate(3072), self._handshakes),
                self._row(f"{self._size(500)} clients of fragment_size = 1", "fragment_size = 1;",
                          self._load(f"--connections={self._size(500)}", "--size=1000")),
                self._row(f"{self._size(200)} streams", "",
                          self._load(f"--connections={self._size(200)}", "--mode=stream")),
                self._row(f"{self._size(20)} UDP flows of trains", 'protocol = "udp";',
                          self._load(f"--connections={self._size(20)}", "--udp", "--size=1200",
                                     "--window=38400")),
                self._row(f"{self._size(2400):,} DTLS clients at once",
                          'protocol = "udp"; ' + self._certificate(4096), self._dtls_clients,
                          "--dtls", "--insecure")]
        finally:
            os.sched_setaffinity(0, everywhere)
        return drawing.table(["A ping beside", "Median, ms", "99th percentile, ms", "Longest, ms",
                              "The crowd"], rows)
