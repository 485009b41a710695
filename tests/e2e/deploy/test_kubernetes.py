"""The ConfigMap's settings, on a daemon outside any pod. .ci/cluster/run runs the pods."""

import re
import subprocess
import textwrap

import pytest

from harness import probe
from harness.crowds import push_until_blocked
from harness.machine import require_descriptors, require_program

from .support import DEPLOY, http_status

pytestmark = pytest.mark.slow

MANIFESTS = DEPLOY / "kubernetes"


@pytest.fixture
def settings(control):
    _, block = (MANIFESTS / "configmap.yaml").read_text().split("echod.conf: |\n")
    return textwrap.dedent(block).replace("/run/echod/control", str(control))


def test_config_map_gives_the_ports_probes_and_grace_that_the_deployment_expects(
        network, echod, settings):
    deployment = (MANIFESTS / "deployment.yaml").read_text()
    ports = dict(re.findall(r"name: (\w+)\s+containerPort: (\d+)", deployment))
    probes = re.findall(r"path: (\S+)\s+port: (\w+)", deployment)
    network("192.0.2.1")

    daemon = echod.spawn("-c", echod.write(settings)).wait_until_ready()
    assert daemon.port == int(ports["echo"])
    client = daemon.connect(host="192.0.2.1")
    client.receive_line()
    client.send(b"hello")
    assert client.receive(5) == b"hello"

    def ask():
        return {path: http_status("192.0.2.1", path, int(ports[port])) for path, port in probes}

    assert ask() == {"/readyz": 200, "/healthz": 200}
    daemon.begin_drain()
    assert ask() == {"/readyz": 503, "/healthz": 200}

    times = dict(re.findall(r"^shutdown_(\w+) = ([\d.]+);", echod.effective(settings), re.M))
    [grace] = re.findall(r"terminationGracePeriodSeconds: (\d+)", deployment)
    assert float(times["delay"]) + float(times["timeout"]) < int(grace)


def test_jobs_command_passes_against_the_config_maps_settings(network, echod, settings):
    *flags, host, port = re.search(r"exec echoprobe (.*)",
                                   (MANIFESTS / "check-job.yaml").read_text())[1].split()
    assert (host, port) == re.search(r"name: (\w+).* port: (\d+)",
                                     (MANIFESTS / "service.yaml").read_text(), re.S).groups()
    echod.spawn("-c", echod.write(settings), "-o", "shutdown_delay=0").wait_until_ready()
    assert "10 passed" in probe.text(" ".join(flags), port)[0]


def is_greeted(client):
    try:
        return client.receive_line()
    except (EOFError, ConnectionError):
        return False


def test_clients_cannot_drive_the_pod_past_its_memory_limit(
        network, echod, settings):
    """The kernel's share is what `ss` shows for the daemon's sockets, accepted or waiting."""
    require_descriptors(3000)
    [limit] = re.findall(r"limits:\s+memory: (\d+)Mi", (MANIFESTS / "deployment.yaml").read_text())
    config = echod.write(settings)
    daemon = echod.spawn("-c", config, "-o", "shutdown_delay=0").wait_until_ready()
    clients = [client for client in (daemon.connect() for _ in range(1100)) if is_greeted(client)]
    with daemon.process.stalled("echod-boss"):
        waiting = [daemon.connect() for _ in range(256)]
        push_until_blocked(clients + waiting, bytes(16 * 1024 * 1024))
        sockets = subprocess.check_output(
            [require_program("ss"), "-tmnH", f"sport = :{daemon.port}"], text=True)
    sizes = re.findall(r"skmem:\(r(\d+),.*?,f(\d+),w(\d+)", sockets)
    used = daemon.process.peak_memory() + sum(int(each) for row in sizes for each in row)
    print(f"{len(sizes)} sockets and echod took {used / 2**20:.0f} MiB")
    assert len(clients) == 1000 and len(sizes) == 1256
    assert used < 0.9 * int(limit) * 2**20
