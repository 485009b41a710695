"""Short interleaved rounds, since a shared machine's speed drifts within seconds."""

import contextlib
import json
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from .contenders import Contender, Identity
from .server import Server, pinned, running

MEBIBYTE = 1 << 20


@dataclass(frozen=True)
class Workload:
    title: str
    connections: int
    mode: str = "ping"
    has_tls: bool = False
    is_udp: bool = False
    # Wall time where waiting is the cost. Otherwise CPU time, since the client may be the limit.
    counts_wall_time: bool = False
    stretch: int = 1
    flags: tuple[str, ...] = ()

    @property
    def unit(self) -> str:
        work = {"ping": "messages", "stream": "MiB", "connect": "connections"}[self.mode]
        return f"{work} per {'second' if self.counts_wall_time else 'CPU second'}"


@dataclass(frozen=True)
class Score:
    figure: float
    # The median over the rounds' own ratios to the first contender.
    ratio: float


@dataclass(frozen=True)
class Bench:
    echoprobe: Path
    identity: Identity
    server_cpus: list[int]
    client_cpus: list[int]
    rounds: int
    seconds: float

    def _command(self, workload: Workload, server: Server, *flags: str) -> list[str]:
        threads = min(len(self.client_cpus), workload.connections)
        return pinned(self.client_cpus, [
            str(self.echoprobe), "load", "--json", "--timeout=30", f"--mode={workload.mode}",
            f"--connections={workload.connections}", f"--threads={threads}",
            *(["--insecure"] if workload.has_tls else []), *(["--udp"] if workload.is_udp else []),
            *workload.flags, *flags, "127.0.0.1", str(server.port)])

    def _drive(self, workload: Workload, server: Server, limit: str) -> tuple[float, float, float]:
        """The work done, the server's CPU seconds, and the wall seconds."""
        with server.awake():
            before = server.settled_cpu_seconds()
            # It fails on any wrong, lost or late byte.
            report = json.loads(subprocess.run(self._command(workload, server, limit), check=True,
                                               stdout=subprocess.PIPE).stdout)
            used = server.settled_cpu_seconds() - before
        scale = report["size_bytes"] / MEBIBYTE if workload.mode == "stream" else 1
        return report["received"] * scale, used, report["elapsed_seconds"]

    def _figure(self, workload: Workload, server: Server) -> float:
        work, used, elapsed = self._drive(workload, server,
                                          f"--duration={self.seconds * workload.stretch}")
        if workload.counts_wall_time:
            return work / elapsed
        if workload.mode == "connect":
            return work / used
        # A run of one message shows what opening and closing the connections costs.
        _, overhead, _ = self._drive(workload, server, "--count=1")
        return work / max(used - overhead, used / 10)

    def _identity(self, workload: Workload) -> Identity:
        return self.identity if workload.has_tls else ()

    def compare(self, workload: Workload, contenders: list[Contender]) -> dict[str, Score]:
        with contextlib.ExitStack() as stack:
            servers = {}
            for each in contenders:
                server = stack.enter_context(
                    running(each, self._identity(workload), self.server_cpus))
                for seconds in each.warm_up_seconds:
                    self._drive(workload, server, f"--duration={seconds}")
                servers[each.name] = server
            names = list(servers)
            rounds = [{name: self._figure(workload, servers[name])
                       for name in (reversed(names) if number % 2 else names)}
                      for number in range(self.rounds)]
        return {name: Score(statistics.median(each[name] for each in rounds),
                            statistics.median(each[name] / each[names[0]] for each in rounds))
                for name in names}

    def bytes_per_connection(self, workload: Workload, contender: Contender) -> float:
        """The growth of a fresh server's anonymous memory, at its peak, under one echo each."""
        with running(contender, self._identity(workload), self.server_cpus) as server:
            server.settled_cpu_seconds()
            before = peak = server.anonymous_bytes()
            command = self._command(workload, server, "--interval=1", "--duration=1")
            with subprocess.Popen(command, stdout=subprocess.DEVNULL) as client:
                while client.poll() is None:
                    peak = max(peak, server.anonymous_bytes())
                    time.sleep(0.1)
            if client.returncode:
                raise subprocess.CalledProcessError(client.returncode, command)
        return (peak - before) / workload.connections
