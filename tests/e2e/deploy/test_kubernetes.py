"""The manifests, before a real API server. There is no kubelet, so no pod runs."""

import contextlib
import json
import re
import secrets
import subprocess
import textwrap

import pytest

from harness import probe
from harness.crowds import push_until_blocked
from harness.machine import require_descriptors, require_program
from harness.waiting import PATIENCE, wait_until

from .support import DEPLOY, http_status, running

pytestmark = pytest.mark.slow

MANIFESTS = DEPLOY / "kubernetes"
START_PATIENCE = 120
ETCD = "http://127.0.0.1:2379"


@pytest.fixture
def kubectl(network, tmp_path):
    """Runs kubectl in a namespace that enforces the restricted level."""
    etcd, server, client, openssl = map(require_program,
                                        ("etcd", "kube-apiserver", "kubectl", "openssl"))
    key, tokens, token = tmp_path / "accounts.key", tmp_path / "tokens.csv", secrets.token_hex()
    subprocess.run([openssl, "genrsa", "-out", key, "2048"], check=True)
    tokens.write_text(f"{token},tester,1,system:masters\n")

    def run(*arguments, text=None, check=True):
        result = subprocess.run(
            [client, "--kubeconfig=/dev/null", "--server=https://127.0.0.1:6443",
             f"--token={token}", f"--certificate-authority={tmp_path}/apiserver.crt",
             f"--cache-dir={tmp_path}/cache", "--namespace=echod", "--warnings-as-errors",
             *arguments], input=text, capture_output=True, text=True, timeout=PATIENCE)
        assert not (check and result.returncode), result.stderr
        return result

    with contextlib.ExitStack() as stack:
        children = [
            stack.enter_context(running(
                tmp_path / "etcd.log", etcd, f"--data-dir={tmp_path}/etcd",
                f"--listen-client-urls={ETCD}", f"--advertise-client-urls={ETCD}")),
            stack.enter_context(running(
                tmp_path / "server.log", server, f"--etcd-servers={ETCD}",
                f"--cert-dir={tmp_path}", f"--token-auth-file={tokens}", "--allow-privileged",
                "--bind-address=127.0.0.1", "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
                "--service-account-issuer=tests", f"--service-account-key-file={key}",
                f"--service-account-signing-key-file={key}"))]

        def is_ready():
            assert [child.poll() for child in children] == [None, None]
            return run("get", "--raw=/readyz", check=False).returncode == 0

        wait_until(is_ready, "the API server", START_PATIENCE)
        run("create", "namespace", "echod")
        run("label", "namespace", "echod", "pod-security.kubernetes.io/enforce=restricted",
            "pod-security.kubernetes.io/warn=restricted")
        # No controller runs to make it.
        run("create", "serviceaccount", "default")
        yield run


def test_api_server_admits_the_manifests_and_their_pod_but_no_privileged_one(kubectl):
    created = kubectl("apply", "--validate=strict", "--output=json", "--filename", MANIFESTS)
    specs = {item["kind"]: item.get("spec") for item in json.loads(created.stdout)["items"]}
    assert specs.keys() == {"ConfigMap", "Deployment", "Job", "PodDisruptionBudget", "Service"}
    template = specs["Deployment"]["template"]
    assert (template["metadata"]["labels"] == specs["Service"]["selector"]
            == specs["PodDisruptionBudget"]["selector"]["matchLabels"])

    assert specs["Service"]["selector"].items().isdisjoint(
        specs["Job"]["template"]["metadata"]["labels"].items())

    def offer_pod():
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "echod"},
               "spec": template["spec"]}
        return kubectl("create", "--dry-run=server", "--filename=-", text=json.dumps(pod),
                       check=False)

    admitted = offer_pod()
    assert admitted.returncode == 0, admitted.stderr
    template["spec"]["containers"][0]["securityContext"] |= {"privileged": True,
                                                             "allowPrivilegeEscalation": True}
    refused = offer_pod()
    assert refused.returncode != 0
    assert re.search(r'forbidden: violates PodSecurity "restricted.*privileged', refused.stderr)


def test_config_map_gives_the_ports_probes_and_grace_that_the_deployment_expects(network, echod):
    _, block = (MANIFESTS / "configmap.yaml").read_text().split("echod.conf: |\n")
    settings = textwrap.dedent(block)
    deployment = (MANIFESTS / "deployment.yaml").read_text()
    ports = dict(re.findall(r"name: (\w+)\s+containerPort: (\d+)", deployment))
    probes = re.findall(r"path: (\S+)\s+port: (\w+)", deployment)
    network("192.0.2.1")

    daemon = echod.spawn("-c", echod.write(settings)).wait_until_ready()
    assert daemon.port == int(ports["echo"])
    client = daemon.connect(host="192.0.2.1")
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


def test_jobs_command_passes_against_the_config_maps_settings(network, echod):
    _, block = (MANIFESTS / "configmap.yaml").read_text().split("echod.conf: |\n")
    [command] = re.findall(r"command: (.*)", (MANIFESTS / "check-job.yaml").read_text())
    program, verb, host, port = json.loads(command)
    assert (program, host, port) == ("/usr/bin/echoprobe", *re.search(
        r"name: (\w+).* port: (\d+)", (MANIFESTS / "service.yaml").read_text(), re.S).groups())
    echod.spawn("-c", echod.write(textwrap.dedent(block)), "-o",
                "shutdown_delay=0").wait_until_ready()
    assert "9 passed" in probe.text(verb, port)[0]


def test_clients_cannot_drive_the_pod_past_its_memory_limit(network, echod):
    """The kernel's share is what `ss` shows for the daemon's sockets, accepted or waiting."""
    require_descriptors(3000)
    _, block = (MANIFESTS / "configmap.yaml").read_text().split("echod.conf: |\n")
    [limit] = re.findall(r"limits:\s+memory: (\d+)Mi", (MANIFESTS / "deployment.yaml").read_text())
    config = echod.write(textwrap.dedent(block))
    daemon = echod.spawn("-c", config, "-o", "shutdown_delay=0").wait_until_ready()
    clients = [client for client in (daemon.connect() for _ in range(1100)) if client.is_served()]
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
