"""echoprobe --via, through real egress proxies."""

import socket
import subprocess
from pathlib import Path

import pytest

from harness import peers, probe
from harness.faulty_servers import echo, stream_server
from harness.launcher import EXIT_USAGE, binary

PROXIES = {"http": peers.tinyproxy, "socks5": peers.microsocks}
each_proxy = pytest.mark.parametrize("scheme", PROXIES)


def refusal(url, port, host="127.0.0.1"):
    output, errors = probe.text("-c 1 --json --via", port, url, host=host,
                                status=probe.EXIT_NO_CONNECTION)
    assert "s3cret" not in output + errors
    return errors


@pytest.mark.slow
@pytest.mark.parametrize("login", [None, ("ci", "s3cret")], ids=["open", "password"])
@each_proxy
def test_recipe_checks_a_proxy(echod, transport, tmp_path, scheme, login):
    port = echod.start(**transport, greeting="blue").port
    flags = probe.recipe("check --via")[0].split()
    # microsocks writes one direction with a blocking call, so check rightly fails it on these.
    skipped = ["duplex", "back-pressure"] * (scheme == "socks5")
    flags[flags.index("--skip") + 1] += "".join("," + name for name in skipped)
    with PROXIES[scheme](tmp_path, login) as proxy:
        url = f"{scheme}://{'ci:s3cret@' * bool(login)}127.0.0.1:{proxy}"
        flags[flags.index("--via") + 1] = url
        result = probe.figures(" ".join(flags) + " --greeting" + " --insecure" * bool(transport),
                               port, host="localhost")
    assert result["via"] == f"{scheme}://127.0.0.1:{proxy}" and result["via_ms"]["min"] > 0
    assert len(result["tests"]) == 9 + bool(transport) - len(skipped)
    assert "s3cret" not in str(result)


@pytest.mark.slow
@each_proxy
def test_refusals_are_quoted_and_name_their_cause(echod, tmp_path, scheme):
    port = echod.start().port
    with PROXIES[scheme](tmp_path, ("ci", "right")) as proxy, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{proxy}"
        assert "user:password@" in refusal(f"{scheme}://{place}", port)
        assert {"http": '"HTTP/1.', "socks5": "refused the user or password"}[scheme] in refusal(
            f"{scheme}://ci:s3cret@{place}", port)
        assert {"http": "500", "socks5": "connection refused"}[scheme] in refusal(
            f"{scheme}://ci:right@{place}", closed.getsockname()[1])
        assert "the proxy" in probe.text(f"ports --via {scheme}://{place}", port, status=2)[1]
        assert "cannot connect to the proxy" in refusal(
            f"{scheme}://ci:s3cret@127.0.0.1:{closed.getsockname()[1]}", port)


@pytest.mark.slow
def test_ports_shows_which_ports_a_proxy_allows(echod, tmp_path):
    allowed, other = echod.start().port, echod.start().port
    with peers.tinyproxy(tmp_path, more=f"ConnectPort {allowed}") as proxy:
        result = probe.figures(f"ports --via http://127.0.0.1:{proxy} --blocked {other}", allowed)
    assert result["ports"]["refused"] == [str(other)] and "403" in result["details"]["refused"]


def connect_proxy(requests, answer):
    def converse(client, _):
        request = b""
        while not request.endswith(b"\r\n\r\n"):
            request += client.recv(1)
        requests.append(request.decode())
        client.sendall(answer)
        echo(client)

    return stream_server(converse)


@pytest.mark.parametrize("host, named", [("unknown.invalid", "unknown.invalid:7"),
                                         ("2001:db8::1", "[2001:db8::1]:7")])
@pytest.mark.parametrize("login", ["me:p%40s:s", "me:p@s:s"])
def test_proxy_gets_the_name_and_the_login_and_what_follows_its_answer_is_the_servers(
        host, named, login):
    requests, answer = [], b"HTTP/1.1 100 Wait\r\n\r\nHTTP/1.0 200 OK\nA: b\n\nblue\n"
    with connect_proxy(requests, answer) as proxy:
        result = probe.figures(f"-c 1 --greeting --via HTTP://{login}@localhost:{proxy}/", 7,
                               host=host)
    assert (result["greeting"], result["address"]) == ("blue", named)
    assert requests == [f"CONNECT {named} HTTP/1.1\r\nHost: {named}\r\n"
                        "Proxy-Authorization: Basic bWU6cEBzOnM=\r\n\r\n"]


@pytest.mark.parametrize("answer, cause", [
    (b"HTTP/1.1 403 \x1b[2J\xff\"no\r\n\r\n", r'"HTTP/1.1 403 \x1b[2J\xff\x22no"'),
    (b"HTTP/1.1 200 OK\r\n" + b"A: b\r\n" * 5000, "longer than 16 KiB")], ids=["controls", "long"])
def test_answer_is_bounded_and_stays_text(answer, cause):
    with connect_proxy([], answer) as proxy:
        assert cause in refusal(f"http://127.0.0.1:{proxy}", 7)


def test_password_is_in_neither_the_process_list_nor_the_plot(tmp_path):
    with connect_proxy([], b"HTTP/1.1 200 OK\r\n\r\n") as proxy, probe.running(
            f"--via=http://me:s3cret@127.0.0.1:{proxy} --plot", 7, tmp_path / "p.svg") as child:
        probe.read_until(child, "seq=1")
        assert b"s3cret" not in Path(f"/proc/{child.pid}/cmdline").read_bytes()
        child.terminate()
        probe.finish(child)
    plot = (tmp_path / "p.svg").read_text()
    assert f"--via=http://127.0.0.1:{proxy}" in plot and "s3cret" not in plot


def test_no_environment_variable_chooses_a_proxy(echod):
    names = ["http_proxy", "https_proxy", "all_proxy", "ALL_PROXY", "HTTPS_PROXY"]
    assert "via" not in probe.figures("-c 1", echod.start().port, wrapper=[
        "env", *(f"{name}=http://127.0.0.1:1" for name in names)])


@pytest.mark.parametrize("flags, cause", [
    ("--via me:s3cret@proxy:3128", "http:// or socks5://"), ("--via https://proxy:1", "http://"),
    ("--via http://me:s3cret@proxy", "port"), ("--via http://me:s3cret", "port"),
    ("--via http://proxy:1/path", "port"), ("--via http://:s3cret@proxy:1", "no user"),
    ("--via socks5://me:s3cret%00@proxy:1", "%00"), ("--udp --via socks5://proxy:1", "UDP"),
    ("ping socks5://me:s3cret@proxy:1", "is a URL"), ("--vai=http://me:s3cret@proxy:1", "--vai"),
    ("--via http://me:s3cret@a:1 --via http://me:s3cret@b:1", "twice")])
def test_bad_url_is_a_usage_error_that_shows_no_password(flags, cause):
    result = subprocess.run([binary().with_name("echoprobe"), *flags.split(), "localhost:7"],
                            capture_output=True, text=True)
    assert result.returncode == EXIT_USAGE and cause in result.stderr
    assert "s3cret" not in result.stderr
