"""Runs the workloads, and writes results.md and performance.svg."""

import argparse
import dataclasses
import os
import platform
import resource
import signal
import sys
from pathlib import Path

from . import contenders, drawing
from .contenders import Contender
from .crowds import Crowds
from .measuring import Bench, Workload

BUSY_POLL_US = 200
SPARE_DESCRIPTORS = 100
CHURN = Workload("Connect, echo, close", 32, "connect")
SPEED = [
    Workload("100 connections, 64 B", 100),
    Workload("16 streams", 16, "stream"),
    CHURN,
    Workload("TLS, handshake, echo, close", 8, "connect", has_tls=True),
    Workload("TLS, 100 connections, 64 B", 100, has_tls=True),
    Workload("TLS, 16 streams", 16, "stream", has_tls=True),
    Workload("UDP, 100 flows, 64 B", 100, is_udp=True),
    Workload("UDP, trains of 32 x 1,200 B", 2, "stream", is_udp=True,
             flags=("--size=1200", "--window=38400")),
]
LATENCY = Workload("One connection, 64 B", 1, counts_wall_time=True)
GROWTH = [Workload(f"{count:,} connections, 64 B", count, stretch=stretch)
          for count, stretch in ((100, 1), (1000, 1), (10_000, 4))]
WORKERS = [Workload("100 connections, 64 B", 100, counts_wall_time=wall) for wall in (True, False)]
MEMORY = [Workload("Plain, 5,000 connections", 5000),
          Workload("TLS, 2,000 connections", 2000, has_tls=True)]
PARTS = ["speed", "latency", "growth", "workers", "lists", "crowds", "memory"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(), help="holds echod and echoprobe")
    parser.add_argument("--out", type=Path, default=Path("bench-results"))
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--seconds", type=float, default=0.25, help="for each server in a round")
    parser.add_argument("--crowd-scale", type=float, default=1, help="shrinks the crowds")
    parser.add_argument("--peers", nargs="*", choices=contenders.PEER_BUILDERS,
                        default=list(contenders.PEER_BUILDERS))
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    return parser.parse_args()


def describe_machine(everyone: list[Contender]) -> str:
    model = next((line.partition(":")[2].strip() for line in Path("/proc/cpuinfo").open()
                  if line.startswith("model name")), platform.machine())
    return (f"{len(os.sched_getaffinity(0))} CPUs ({model}), Linux {platform.release()}. "
            f"{'; '.join(each.version for each in everyone)}.\n")


def able_to_serve(workload: Workload, everyone: list[Contender]) -> list[Contender]:
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    able = []
    for each in everyone:
        if workload.connections * each.descriptors_per_connection + SPARE_DESCRIPTORS > limit:
            print(f"skipped, since the descriptor limit is too low: {each.name}, {workload.title}")
        elif (each.has_tls or not workload.has_tls) and (each.has_udp or not workload.is_udp):
            able.append(each)
    return able


def compare_all(bench: Bench, workloads: list[Workload],
                everyone: list[Contender]) -> drawing.Results:
    results = {}
    for workload in workloads:
        if able := able_to_serve(workload, everyone):
            print(f"measuring: {workload.title}", flush=True)
            results[workload] = bench.compare(workload, able)
    return results


def compare_workers(bench: Bench, binary: Path, cpus: list[int]) -> drawing.Results:
    has_room = len(cpus) >= 4
    shared = dataclasses.replace(bench, server_cpus=cpus[:2],
                                 client_cpus=cpus[2:4] if has_room else cpus[:2])
    return compare_all(shared, WORKERS, [contenders.echod(binary, "1 worker"),
                                         contenders.echod(binary, "2 workers", workers=2)])


def compare_lists(bench: Bench, binary: Path, out: Path) -> drawing.Results:
    return compare_all(bench, [CHURN], [
        contenders.echod_with_long_lists(binary, out, "1 listener"),
        contenders.echod_with_long_lists(binary, out, "1,000 listeners", listeners=1000),
        contenders.echod_with_long_lists(binary, out, "10,000 blocks in allow", blocks=10_000)])


def memory_table(bench: Bench, everyone: list[Contender]) -> str:
    # A JVM would show the sizing of its heap, and a forking server nothing.
    measurable = [each for each in everyone if each.name in ("echod", "Go")]
    return drawing.table(["Bytes for each connection", *(each.name for each in measurable)], [
        [workload.title, *(f"{bench.bytes_per_connection(workload, each):,.0f}"
                           if able_to_serve(workload, [each]) else "-"
                           for each in measurable)] for workload in MEMORY])


def main() -> None:
    arguments = parse_arguments()
    # As an exception, so that the servers, which are stopped, are not left behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        sys.exit("the benchmark needs two CPUs: one for the server, one for the client")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    out, binary = arguments.out.resolve(), arguments.build.resolve() / "echod"
    out.mkdir(exist_ok=True)

    everyone = [contenders.echod(binary)]
    for name in arguments.peers:
        if peer := contenders.PEER_BUILDERS[name](out):
            everyone.append(peer)
        else:
            print(f"skipped, since it is not installed (see ./bootstrap bench): {name}")
    bench = Bench(binary.with_name("echoprobe"), contenders.make_identity(out), cpus[:1], cpus[-1:],
                  arguments.rounds, arguments.seconds)

    polling = contenders.echod(binary, "echod, polling", busy_poll_us=BUSY_POLL_US)
    speed = compare_all(bench, SPEED, everyone) if "speed" in arguments.parts else {}
    if "latency" in arguments.parts:
        speed |= compare_all(bench, [LATENCY], everyone + [polling])
    sections = [describe_machine(everyone)]
    if speed:
        sections.append(drawing.score_table(speed))
        (out / "performance.svg").write_text(drawing.chart(speed))
    if "growth" in arguments.parts:
        unforking = [each for each in everyone if not each.forks]
        sections.append(drawing.score_table(compare_all(bench, GROWTH, unforking)))
    if "workers" in arguments.parts:
        sections.append(drawing.score_table(compare_workers(bench, binary, cpus)))
    if "lists" in arguments.parts:
        sections.append(drawing.score_table(compare_lists(bench, binary, out)))
    if "crowds" in arguments.parts:
        sections.append(Crowds(binary.parent, out, cpus[:1], cpus[-1:],
                               arguments.rounds * arguments.seconds, arguments.crowd_scale).table())
    if "memory" in arguments.parts:
        sections.append(memory_table(bench, everyone))
    text = "\n".join(sections)
    (out / "results.md").write_text(text)
    print(f"\n{text}\nWritten to {out}")


if __name__ == "__main__":
    main()
