"""The files in conf/examples/ do what docs/recipes.md says."""

import itertools
import os
import re
import shutil
import socket
import subprocess
import sys

import pytest

from harness import probe
from harness.chargen import is_pattern, pattern
from harness.clients import Client, TlsClient, open_socket, tls_context
from harness.faulty_servers import reset
from harness.launcher import SOURCE_ROOT, binary
from harness.libraries import LIBRARIES, client_on
from harness.machine import require_program
from harness.metrics_port import MetricsPort
from harness.partners import converse, talk
from harness.recipes import PAGE, command_on_the_page
from harness.waiting import PATIENCE, Stopwatch

EXAMPLES = SOURCE_ROOT / "conf/examples"
RECIPES = ["balancer", "udp", "device", "bad-certificates", "dtls", "freertos", "mbed", "faults",
           "lossy", "inetd", "fleet"]


@pytest.fixture
def certificates(tmp_path):
    """Made by the page's own commands, beside the settings files."""
    require_program("openssl")
    for script in re.findall(r"```sh\n(.*?)```", PAGE, re.S):
        subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True, capture_output=True,
                       timeout=PATIENCE)
    return tmp_path


def example(name):
    return (EXAMPLES / f"{name}.conf").read_text()


def start(echod, text, *arguments):
    """On free ports of the loopback address."""
    path = echod.write(re.sub(r"port = \d+", "port = 0", text))
    return echod.spawn("-c", path, "-a", "127.0.0.1", "-o", "worker_threads=1",
                       *arguments).wait_until_ready()


def device(directory, certificate=None, ca="authority/ca.pem"):
    context = tls_context(ca=directory / ca)
    if certificate:
        context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    return context


def read_line(client):
    line = b""
    while not line.endswith(b"\n"):
        byte = client.receive(1)
        assert byte, line
        line += byte
    return line.decode()


def probe_as_on_the_page(arguments, port):
    assert f"echoprobe {arguments} localhost " in PAGE
    program = binary().with_name("echoprobe")
    return subprocess.run([program if program.exists() else require_program("echoprobe"),
                           *arguments.split(), "127.0.0.1", str(port)], text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, timeout=PATIENCE)


def test_page_links_each_example():
    assert re.findall(r"\(\.\./conf/examples/([\w-]+)\.conf\)", PAGE) == RECIPES
    assert {path.stem for path in EXAMPLES.iterdir()} == set(RECIPES)


@pytest.mark.parametrize("name", RECIPES)
def test_example_passes_the_check_as_shipped(echod, certificates, name):
    result = echod.run("--check", "-c", shutil.copy(EXAMPLES / f"{name}.conf", certificates))
    assert result.returncode == 0, result.stderr
    assert "warning" not in result.stderr


def test_balancer_greets_with_the_host_first(echod):
    client = start(echod, example("balancer")).connect()
    assert read_line(client) == f"{socket.gethostname()} sees {client.name} from {client.name}\n"


def test_echoprobe_counts_the_balancers_hosts_and_shows_the_line(echod):
    port = start(echod, example("balancer")).port
    spread = probe_as_on_the_page("spread", port)
    assert spread.returncode == 0, spread.stdout
    assert f"100.0%  {socket.gethostname()}\n" in spread.stdout
    ping = probe_as_on_the_page("-c 1 --greeting", port)
    assert f"{socket.gethostname()} sees 127.0.0.1:" in ping.stdout


def test_balancer_shows_the_real_client_with_its_last_lines_switched_on(echod):
    text = example("balancer").replace("#proxy", "proxy")
    client = start(echod, text, "-o", "proxy_trusted=127.0.0.1").connect()
    client.send(b"PROXY TCP4 192.0.2.7 192.0.2.1 50312 8007\r\n")
    assert read_line(client).endswith(f" sees 192.0.2.7:50312 from {client.name}\n")


def test_three_commands_lead_to_mutual_tls(echod, network, tmp_path, monkeypatch, authority):
    monkeypatch.chdir(tmp_path)
    shutil.copy(EXAMPLES / "device.conf", tmp_path)
    assert "    echod -c device.conf\n" in PAGE
    daemon = echod.spawn("-c", "device.conf", wrapper=network.wrapper).wait_until_ready()
    assert echod.run(*command_on_the_page("--issue device")[1:]).returncode == 0
    client = [*network.wrapper, *command_on_the_page("localhost:8445"), "-no_ign_eof"]
    has_echo, output = talk(client)
    assert has_echo and "cert=CN=device,O=echod" in output

    (tmp_path / "device.conf").write_text(example("device").replace("#ssl_names", "ssl_names"))
    daemon.reload()
    assert "hostname mismatch" in talk(client)[1]
    shutil.copy(authority.root, "ca.pem")
    assert not converse(client)


@pytest.mark.parametrize("dtls", [False, True], ids=["TLS", "DTLS"])
@pytest.mark.parametrize("library", LIBRARIES)
def test_each_library_refuses_each_bad_certificate_as_the_table_says(
        echod, network, tmp_path, library, dtls):
    def run(port):
        return talk([*network.wrapper,
                     *client_on(library, port, dtls=dtls, ca=tmp_path / "authority/ca.pem")])

    daemon = start_as_shipped(echod, network, "bad-certificates")
    table = [line.strip("| ").split(" | ") for line in PAGE.splitlines()
             if line.startswith(("| Port | Fault", "| 845"))]
    rows = [dict(zip(table[0], row, strict=True)) for row in table[1:]]
    assert [("good", 8450), *((row["Fault"].strip("`"), int(row["Port"])) for row in rows)] == [
        (each.name, each.port) for each in daemon.listeners[::2]]
    assert run(8450)[0]
    for row in rows:
        has_echo, output = run(row["Port"])
        assert not has_echo and row[library] in output, row
    daemon.log.wait_for_many(len(rows), "tls handshake failed")

    daemon.config_path.write_text(re.sub(r"ssl_fault = .*?;", "", example("bad-certificates")))
    daemon.reload()
    assert all(run(row["Port"])[0] for row in rows)


def test_dtls_example_admits_only_the_key(echod, network, certificates):
    start_as_shipped(echod, network, "dtls")
    key = (certificates / "keys.psk").read_text().partition(":")[2].strip()
    client = [*network.wrapper, *command_on_the_page("-dtls1_2"), "-no_ign_eof"]
    has_echo, output = talk([key if word == '"$key"' else word for word in client])
    assert has_echo and "DTLSv1.2 PSK-AES128-CCM8 identity=device-1" in output
    assert not converse([*client[:client.index("-psk_identity")], "-no_ign_eof"])


def test_each_port_for_a_device_asks_for_more(echod, certificates, authority, monkeypatch):
    daemon = start(echod, example("device"))
    monkeypatch.chdir(certificates)
    echod.run("-c", echod.write(example("device")), "--issue", "device")
    own = device(certificates, certificates / "device.pem")
    foreign = device(certificates, authority.issue("foreign").certificate)
    for name, context, subject in [("no-certificate", device(certificates), "-"),
                                   ("any-certificate", foreign, "CN=foreign"),
                                   ("good-certificate", own, "CN=device,O=echod")]:
        client = daemon.connect(name, context=context)
        assert read_line(client).endswith(f" sni=localhost cert={subject}\n")
        assert client.echoes()

    for name, context, field in [("any-certificate", device(certificates), "reason"),
                                 ("good-certificate", foreign, "verify")]:
        with pytest.raises(OSError):
            daemon.connect(name, context=context).echo(b"ping")
        cause = daemon.log.wait_for("tls handshake failed", listener=name)[field]
        assert cause in PAGE


@pytest.mark.parametrize("name", ["plain", "tls"])
def test_freertos_server_echoes_and_resets_on_disconnect(echod, certificates, name):
    daemon = start(echod, example("freertos"))
    context = device(certificates, certificates / "client.pem", ca="server.pem")
    assert daemon.connect(name, context=context).echoes()
    client = daemon.connect(name, context=context)
    with pytest.raises(ConnectionResetError):
        client.echo(b"DISCONNECT")


def test_zephyrs_board_is_answered_over_udp_and_tcp(echod, network):
    for address in "192.0.2.1", "192.0.2.2", "2001:db8::1", "2001:db8::2":
        network.add_address(address)
    echod.spawn("-c", "/dev/null", *command_on_the_page("-p 4242")[1:],
                wrapper=network.wrapper).wait_until_ready()
    for net in "192.0.2.", "2001:db8::":
        for flags in "--udp -c 1", "-c 1":
            probe.text(f"{flags} --source {net}2", 4242, host=f"{net}1", wrapper=network.wrapper)


def test_no_server_hello_comes(echod, network):
    echod.spawn("-c", "/dev/null", *command_on_the_page("-p 8023")[1:],
                wrapper=network.wrapper).wait_until_ready()
    assert "handshake with 127.0.0.1:8023 timed out" in probe.text(
        "--insecure --timeout 0.3", 8023, wrapper=network.wrapper, status=2)[1]


def test_freertos_server_verifies_its_clients_unless_told_to_take_any(
        echod, certificates, identity):
    stranger = device(certificates, identity.certificate, ca="server.pem")
    with pytest.raises(OSError):
        start(echod, example("freertos")).connect("tls", context=stranger).echo(b"ping")
    lenient = example("freertos").replace('ssl_client_ca = "server.pem"', 'ssl_client_auth = "any"')
    assert start(echod, lenient).connect("tls", context=stranger).echoes()


@pytest.mark.parametrize("name, size", [("slow", 1), ("narrow", 2400), ("fragments", 13)])
def test_slow_peers_return_every_byte_late(echod, name, size):
    client = start(echod, example("faults")).connect(name)
    stopwatch = Stopwatch()
    assert client.echoes(b"x" * size)
    assert stopwatch.seconds > 0.15


def test_ending_peers_stop_after_four_bytes(echod):
    daemon = start(echod, example("faults"))
    closes, resets, hangs = map(daemon.connect, ["closes", "resets", "hangs"])
    for client in closes, resets, hangs:
        client.send(b"hello, world\n")
        assert client.receive(4) == b"hell"
    assert closes.receive_to_end() == b""
    with pytest.raises(ConnectionResetError):
        resets.receive_to_end()
    assert hangs.stays_silent(0.2)


def test_echoprobe_notices_the_peer_that_closes(echod):
    port = start(echod, example("faults")).listener("closes").port
    result = probe_as_on_the_page("-c 1 --timeout 2", port)
    assert result.returncode == 1
    assert "closed" in result.stdout


def start_as_shipped(echod, network, name):
    path = echod.write(example(name))
    daemon = echod.spawn("-c", path, "-o", "metrics_port=0", wrapper=network.wrapper)
    daemon.config_path = path
    return daemon.wait_until_ready()


def assert_small_services(connect, base):
    echo, discard, daytime, chargen = (connect(base + port) for port in (7, 9, 13, 19))
    assert echo.echoes()
    discard.queue(b"lost")
    discard.half_close()
    assert discard.receive_to_end() == b""
    assert re.fullmatch(rb"20\S+Z\r\n", daytime.receive_to_end())
    assert is_pattern(chargen.receive(100_000))
    for client in echo, discard, daytime, chargen:
        client.close()


@pytest.mark.parametrize("name", ["inetd", "mbed"])
def test_small_services_are_on_their_well_known_ports(echod, certificates, network, name):
    start_as_shipped(echod, network, name)
    assert_small_services(network.connect, 0)
    client = network.udp()
    client.send(9)
    assert client.echoes(7)
    client.send(19)
    assert client.receive()[0] == pattern(512)
    client.send(13)
    assert client.receive()[0].endswith(b"Z\r\n")


def test_mbed_server_has_the_same_over_tls(echod, certificates, network):
    start_as_shipped(echod, network, "mbed")

    def connect(port):
        client = TlsClient(network.open_socket(port), device(certificates))
        client.handshake()
        return client

    assert_small_services(connect, 2000)


def test_no_two_of_the_inetd_ports_start_a_loop(echod, network):
    daemon = start_as_shipped(echod, network, "inetd")
    pairs = list(itertools.product((7, 9, 13, 19), repeat=2))
    for source, destination in pairs:
        daemon.process.send_from_udp_port(source, destination)
    metrics = MetricsPort(daemon, network)
    metrics.wait_for(len(pairs), "datagrams_dropped_total")
    assert metrics.total("sent_bytes_total") == 0


def test_udp_flag_is_all_that_the_first_datagram_needs(echod):
    assert "    echod --udp\n" in PAGE
    result = probe_as_on_the_page("--udp -c 1", start(echod, "port = 0;", "--udp").port)
    assert result.returncode == 0, result.stdout


def test_udp_example_says_who_answered(echod, udp):
    client = udp()
    assert "printf 'WHO?%96s'" in PAGE
    client.send(start(echod, example("udp") + "port = 0;").port, b"WHO?".ljust(100))
    assert client.receive()[0].decode() == f"{socket.gethostname()} sees {client.name}\n"


def test_echoprobe_reports_the_lossy_link(echod):
    port = start(echod, example("lossy") + "port = 0;").port
    result = probe_as_on_the_page("--udp -c 100 -i 0.01 --timeout 1", port)
    assert result.returncode == 1
    for word in "lost", "repeated":
        assert re.search(rf"[1-9]\d* {word}", result.stdout), result.stdout


def test_fleet_member_still_echoes_once_it_is_not_ready(echod):
    daemon = start(echod, example("fleet"), "-o", "metrics_address=127.0.0.1",
                   "-o", "shutdown_delay=600")
    port = int(daemon.log.wait_for("serving metrics")["address"].rpartition(":")[2])

    def readiness():
        probe = Client(open_socket("127.0.0.1", port))
        probe.send(b"GET /readyz HTTP/1.0\r\n\r\n")
        answer = probe.receive_to_end()
        probe.close()
        return int(answer.split()[1])

    assert readiness() == 200
    daemon.begin_drain()
    assert readiness() == 503
    client = daemon.connect()
    assert read_line(client) == f"{socket.gethostname()} sees {client.name}\n"
    assert client.echoes()


def test_handshakes_are_slow_split_and_cut(echod, tls):
    daemon = start(echod, example("faults"), "--ssl", "-o",
                   f"ssl_certificate={tls['ssl_certificate']}", "-o", f"ssl_key={tls['ssl_key']}")
    for name, least in ("slow-handshake", 1), ("split-handshake", 0.3):
        stopwatch = Stopwatch()
        client = daemon.connect(name)
        assert stopwatch.seconds > least and client.echoes()
    with pytest.raises((EOFError, OSError)):
        daemon.connect("cut-handshake")


@pytest.mark.parametrize("name", ["stalls", "reads-slowly"])
def test_send_times_out(echod, name):
    port = start(echod, example("faults")).listener(name).port
    with socket.create_connection(("127.0.0.1", port), timeout=0.5) as client:
        with pytest.raises(TimeoutError):
            client.sendall(bytes(50_000_000))
        reset(client)


def test_pytest_fixture_breaks_and_heals_a_connection(tmp_path):
    (path := tmp_path / "test_page.py").write_text(re.search(r"```python\n(.*?)```", PAGE, re.S)[1])
    result = subprocess.run([sys.executable, "-m", "pytest", "-p", "no:cacheprovider", path],
                            env=os.environ | {"PATH": f"{binary().parent}:{os.environ['PATH']}"},
                            cwd=tmp_path, capture_output=True, text=True, timeout=2 * PATIENCE)
    assert "1 passed" in result.stdout, result.stdout
