"""The benchmark runs, and its output has the right shape. No speed is tested."""

import os
import re
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from harness.launcher import SOURCE_ROOT, binary
from harness.machine import require_program

SVG = "{http://www.w3.org/2000/svg}"


@pytest.mark.slow
def test_smallest_run_writes_a_table_and_a_chart(tmp_path):
    for program in "socat", "openssl", "taskset":
        require_program(program)
    if not binary().with_name("echoprobe").exists():
        pytest.skip("echoprobe is not beside ECHOD")
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("the benchmark needs two CPUs")
    subprocess.run([sys.executable, "-B", "-m", "bench", "--build", binary().parent,
                    "--out", tmp_path, "--peers", "socat", "--parts", "latency", "workers",
                    "crowds", "--crowd-scale", "0.05",
                    "--rounds", "1", "--seconds", "0.3"], cwd=SOURCE_ROOT, check=True, timeout=120)

    machine, *tables = (tmp_path / "results.md").read_text().strip().split("\n\n")
    assert re.search(r"CPUs .* Linux .* echod \d.*; socat \d", machine)
    latency, workers, crowds = ([line.strip("| ").split(" | ") for line in table.splitlines()]
                                for table in tables)
    assert latency[0] == ["Workload", "Unit", "echod", "echod / socat", "echod / echod, polling"]
    assert workers[0] == ["Workload", "Unit", "1 worker", "1 worker / 2 workers"]
    rows = latency[2:] + workers[2:]
    assert [row[1] for row in rows] == ["messages per second"] * 2 + ["messages per CPU second"]
    for _, _, first, *others in rows:
        assert re.fullmatch(r"[1-9][\d,]*", first)
        assert others and all(re.fullmatch(r"\d+\.\d\d", each) for each in others)

    assert [row[0].split()[1] for row in crowds[2:]] == ["ClientHellos", "clients", "streams",
                                                         "UDP", "DTLS"]
    for _, median, percentile, longest, progress in crowds[2:]:
        assert float(median) <= float(percentile) <= float(longest)
        assert progress.endswith("a second")

    chart = ElementTree.parse(tmp_path / "performance.svg")
    assert {"echod", "socat", "echod, polling"} < {label.text for label in chart.iter(f"{SVG}text")}
    assert len(chart.findall(f"{SVG}rect[@x]")) == 3
