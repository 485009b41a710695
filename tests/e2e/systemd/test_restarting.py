"""systemctl restart keeps every plain connection, or frees them all if no successor comes."""

import contextlib
import os
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import probe
from harness.clients import Client, open_socket, tls_context
from harness.launcher import binary
from harness.machine import require_descriptors
from harness.release import unpack_release
from harness.streams import LONGEST_RUN, Streams
from harness.waiting import Stopwatch, wait_until

from .package import build_package
from .unit import PORT, Service

pytestmark = pytest.mark.slow

# The promise is 30 s. Without the unit's limits it would be 90 s, or for ever.
FAILURE_PATIENCE = 45
UPGRADE = """cd /root; dpkg-deb --raw-extract echod.deb newer
    sed -i '/^Version:/s/$/+1/' newer/DEBIAN/control
    dpkg-deb -Znone --build newer newer.deb; dpkg --install newer.deb"""


@contextlib.contextmanager
def steady_arrivals():
    """Meanwhile 100 clients a second connect and send. Afterwards each must have its echo."""
    done = threading.Event()
    unanswered = []

    def collect(client):
        assert client.receive(4) == b"ping"
        client.close()

    def arrive():
        stopwatch, count = Stopwatch(), 0
        while not done.wait(max(0, count / 100 - stopwatch.seconds)):
            assert stopwatch.seconds < LONGEST_RUN
            unanswered.append(Client(open_socket("127.0.0.1", PORT)))
            unanswered[-1].send(b"ping")
            count += 1
            # Far behind the newest, so that waiting for an echo never slows the arrivals.
            if len(unanswered) > 300:
                collect(unanswered.pop(0))
        return count

    with ThreadPoolExecutor(1) as pool:
        arrivals = pool.submit(arrive)
        try:
            yield
        finally:
            done.set()
        assert arrivals.result() > 0
    for client in unanswered:
        collect(client)


def test_a_stream_lives_through_reloads_restarts_and_an_upgrade(service):
    service.systemctl("start")
    pids = {service["MainPID"]}
    with Streams([service.served_client()]) as streams, steady_arrivals():
        service.configure(listeners=[{"port": PORT}, {"port": 8008}])
        service.systemctl("reload")
        assert service.connect(8008).echoes()
        streams.wait_for_progress()

        service.container.write("/etc/echod.conf", "port = ;\n")
        assert service.fails_to("reload")
        streams.wait_for_progress()

        service.configure(port=PORT)
        for _ in range(10):
            service.systemctl("restart")
            pids.add(service["MainPID"])
            streams.wait_for_progress()

        service.container.run(UPGRADE)
        pids.add(service["MainPID"])
        streams.wait_for_progress()
    assert len(pids) == 12
    assert service.container.output(f"readlink /proc/{service['MainPID']}/exe") == "/usr/sbin/echod"
    assert service.container.output("cat /etc/echod.conf") == f"port = {PORT};"
    assert service.systemctl("show --value -p ActiveState", "echod.socket") == "inactive"


def test_upgrade_from_the_released_package_keeps_settings_and_connections(package, container,
                                                                          tmp_path):
    build_package(tmp_path / "built", unpack_release("0.2.0", tmp_path / "release"))
    container.write("/root/old.deb", (tmp_path / "built/echod.deb").read_bytes())
    container.write("/root/new.deb", package.read_bytes())
    container.run("dpkg --install /root/old.deb")
    container.run("sed -i 's/^port = 8007/port = 8008/' /etc/echod.conf")
    edited = container.output("cat /etc/echod.conf")
    service = Service(container)
    service.systemctl("start")
    assert container.output("echod --version") == "echod 0.2.0"

    with Streams([service.served_client(8008) for _ in range(3)]) as streams:
        # An empty line is the default answer when dpkg asks about the edited file.
        container.run("dpkg --install /root/new.deb", stdin=b"\n")
        service.wait_for_line("took over connections=3 refused=0")
        streams.wait_for_progress()
    running = container.output(f"/proc/{service['MainPID']}/exe --version")
    assert running == subprocess.check_output([binary(), "--version"], text=True).strip()
    assert running != "echod 0.2.0"
    assert container.output("cat /etc/echod.conf") == edited
    assert "dtls = false" in container.output("zcat /usr/share/doc/echod/NEWS*.gz")
    service.close_clients()


def test_5000_idle_connections_outlive_a_restart(service):
    require_descriptors(6000)
    service.start()
    clients = [service.served_client() for _ in range(5000)]
    stopwatch = Stopwatch()
    service.systemctl("restart")
    print(f"the restart took {stopwatch.seconds:.2f} s")
    service.wait_for_line("took over connections=5000 refused=0")
    assert all(client.echoes(client.name.encode()) for client in clients)

    # A copy left in systemd's store would hold back the FIN.
    clients[0].half_close()
    assert clients[0].receive_to_end() == b""
    service.wait_for("NFileDescriptorStore", "0")


def test_200_clients_with_full_windows_get_every_byte(service):
    # For the container's network alone. The default buffers would use up the kernel's TCP memory.
    for name in "tcp_rmem", "tcp_wmem":
        Path("/proc/sys/net/ipv4", name).write_text("4096 131072 262144")
    service.start()
    clients = [service.served_client() for _ in range(200)]
    blocks = [os.urandom(65521) for _ in clients]

    def fill(client, block):
        return len(client.fill(block)) // len(block)

    with ThreadPoolExecutor(25) as pool:
        counts = list(pool.map(fill, clients, blocks))
    service.systemctl("restart")
    service.wait_for_line("took over connections=200 refused=0")
    for client, block, count in zip(clients, blocks, counts):
        client.half_close()
        is_whole = client.receive_to_end() == block * count
        assert is_whole, f"{client.name} got other bytes than it sent"


def test_a_restart_ends_tls_connections_properly(service):
    service.start(ssl=True)
    client = service.served_client(tls=tls_context())
    service.systemctl("restart")
    assert client.receive_to_end() == b""
    assert service.connect(tls=tls_context()).echoes()


def break_the_settings(service, _):
    service.configure(port=70000)


def take_the_new_port(service, stack):
    stack.enter_context(socket.create_server(("127.0.0.1", 8009)))
    service.configure(port=8009)


def fail_slowly(service, stack):
    take_the_new_port(service, stack)
    service.drop_in("[Service]\nExecStartPre=sleep 0.6\n")


def hang_on_the_settings(service, _):
    service.container.run("rm /etc/echod.conf; mkfifo -m 644 /etc/echod.conf")


@pytest.mark.parametrize("spoil", [hang_on_the_settings, break_the_settings, take_the_new_port,
                                   fail_slowly])
def test_without_a_successor_the_unit_fails_and_frees_its_clients(service, spoil):
    service.start()
    client = service.served_client()
    with contextlib.ExitStack() as stack:
        spoil(service, stack)
        stopwatch = Stopwatch()
        service.systemctl("restart --no-block")
        assert not client.stays_silent(FAILURE_PATIENCE)
        print(f"{spoil.__name__}: freed after {stopwatch.seconds:.1f} s")
        assert client.receive_to_end() == b""
        service.wait_for("ActiveState", "failed")
    service.wait_for_line("handed over", "connections=1")
    wait_until(service.refuses, "the port to close")


def test_clients_outlive_a_successor_that_fails_at_first(service):
    service.start()
    client = service.served_client()
    with contextlib.ExitStack() as stack:
        take_the_new_port(service, stack)
        service.systemctl("restart --no-block")
        service.wait_for_line("in use")
    assert client.echoes()
    assert service.connect(8009).echoes()


def test_echoprobe_watch_sees_no_outage_across_restarts(service):
    service.start(log_level="debug")
    with probe.running("watch --json", PORT) as child:
        service.wait_for_line("closed")
        for _ in range(3):
            service.systemctl("restart")
        service.wait_for_line("took over", "connections=")
        child.send_signal(signal.SIGINT)
        assert probe.parse(probe.finish(child)[0])["outages"] == []
