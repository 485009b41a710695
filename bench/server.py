"""One running server, and what it has used."""

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from .contenders import Contender, Identity

START_PATIENCE = 30
SETTLE_INTERVAL = 0.02
SETTLE_TRIES = 500


def pinned(cpus: list[int], command: list[str]) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, cpus)), *command]


class Server:
    def __init__(self, pid: int, port: int) -> None:
        self.pid = pid
        self.port = port
        clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
        self._clock = clock.value

    def _cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        ticks_of_ended_children = int(fields[13]) + int(fields[14])
        return time.clock_gettime(self._clock) + ticks_of_ended_children / os.sysconf("SC_CLK_TCK")

    def _compiling_seconds(self) -> float:
        """A JVM pays this once in its life, but in a short round it would outweigh the work."""
        nanoseconds = 0
        for task in Path(f"/proc/{self.pid}/task").iterdir():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                if "CompilerThre" in (task / "comm").read_text():
                    nanoseconds += int((task / "schedstat").read_text().split()[0])
        return nanoseconds / 1e9

    def _has_children(self) -> bool:
        return bool(Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text())

    def settled_cpu_seconds(self) -> float:
        """Waits until it has done with its clients, since a child counts only once it has ended."""
        used = self._cpu_seconds()
        for _ in range(SETTLE_TRIES):
            time.sleep(SETTLE_INTERVAL)
            before, used = used, self._cpu_seconds()
            if used - before < SETTLE_INTERVAL / 10 and not self._has_children():
                break
        if self._has_children():
            raise RuntimeError("a server's children do not end, so their CPU time is unknown")
        return used - self._compiling_seconds()

    def anonymous_bytes(self) -> int:
        rollup = Path(f"/proc/{self.pid}/smaps_rollup").read_text()
        return int(rollup.partition("Pss_Anon:")[2].split()[0]) * 1024

    @contextlib.contextmanager
    def awake(self) -> Iterator[None]:
        """The others stay stopped, or one that polls or compiles would take this one's CPU."""
        os.killpg(self.pid, signal.SIGCONT)
        try:
            yield
        finally:
            os.killpg(self.pid, signal.SIGSTOP)


def _await_port(port: int, child: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + START_PATIENCE
    while child.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(SETTLE_INTERVAL)
    raise RuntimeError(f"it did not start: {child.args!r}")


@contextlib.contextmanager
def running(contender: Contender, identity: Identity, cpus: list[int]) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as placeholder:
        port = placeholder.getsockname()[1]
    with subprocess.Popen(pinned(cpus, contender.command(port, identity)), start_new_session=True,
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
        try:
            _await_port(port, child)
            yield Server(child.pid, port)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
