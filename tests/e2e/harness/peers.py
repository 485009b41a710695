"""Other people's echo servers and proxies. Each is a context that yields its port."""

import contextlib
import getpass
import json
import os
import re
import signal
import socket
import subprocess

import pytest

from .machine import require_program
from .waiting import wait_until

XINETD = """
service echo
{{
    type = INTERNAL UNLISTED
    id = echo-stream
    socket_type = stream
    protocol = tcp
    wait = no
    user = {user}
    bind = 127.0.0.1
    port = {port}
}}
"""
HAPROXY = """
global
    maxconn 200
    nbthread 1
    max-spread-checks 10ms
listen echo
    mode tcp
    timeout connect 30s
    timeout client 30s
    timeout server 30s
    bind fd@{front} {bind_options}
{backends}
"""
SOCAT_ADDRESSES = {
    "forking": "TCP4-LISTEN:0,fork,backlog=64", "tcp": "TCP4-LISTEN:0", "udp": "UDP4-LISTEN:0",
    "tls": "OPENSSL-LISTEN:0,pf=ip4,verify=0,cert={0.certificate},key={0.key}"}
NGINX_STREAM_MODULE = "/usr/lib/nginx/modules/ngx_stream_module.so"
NGINX = """
load_module {module};
daemon off;
master_process off;
pid {directory}/nginx.pid;
events {{}}
stream {{ server {{ listen 127.0.0.1:{port}; proxy_pass 127.0.0.1:{backend}; {options} }} }}
"""


@contextlib.contextmanager
def _running(*command, **options):
    """In a process group of its own, so that the children of a forking server end with it."""
    with subprocess.Popen(list(map(str, command)), start_new_session=True, **options) as child:
        try:
            yield child
        finally:
            os.killpg(child.pid, signal.SIGKILL)


@contextlib.contextmanager
def _on_a_free_port(command_for):
    """For a program that cannot take port 0. A socket that does not listen reserves the port."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        port = holder.getsockname()[1]

        def listens():
            assert child.poll() is None
            with socket.socket() as client:
                return client.connect_ex(("127.0.0.1", port)) == 0

        with _running(*command_for(port)) as child:
            wait_until(listens, f"port {port}")
            yield port


@contextlib.contextmanager
def socat(directory, kind="forking", identity=None):
    """Each kind but the first serves one client. Over TLS it needs an identity."""
    address = SOCAT_ADDRESSES[kind].format(identity)
    (log := directory / "socat.log").touch()
    with _running(require_program("socat"), "-d", "-d", "-lf", log, address + ",bind=127.0.0.1",
                  "EXEC:cat" if kind == "forking" else "PIPE"):
        yield int(wait_until(lambda: re.search(r"listening on .*:(\d+)\n", log.read_text()),
                             "socat's port")[1])


def xinetd(directory, service="echo"):
    def command(port):
        (path := directory / "xinetd.conf").write_text(
            XINETD.replace("echo", service).format(port=port, user=getpass.getuser()))
        return require_program("xinetd"), "-dontfork", "-filelog", os.devnull, "-f", path

    return _on_a_free_port(command)


def nginx(directory, backend, options=""):
    if not os.path.exists(NGINX_STREAM_MODULE):
        pytest.skip("nginx's stream module is not installed")

    def command(port):
        (path := directory / "nginx.conf").write_text(NGINX.format(
            module=NGINX_STREAM_MODULE, directory=directory, port=port, backend=backend,
            options=options))
        return require_program("nginx"), "-e", "stderr", "-c", path

    return _on_a_free_port(command)


def tinyproxy(directory, login=None, more=""):
    """`login` is a user and a password."""
    def command(port):
        (path := directory / "tinyproxy.conf").write_text(
            f"Listen 127.0.0.1\nPort {port}\nTimeout 60\nMaxClients 200\nLogLevel Critical\n"
            + f"{more}\n" + ("BasicAuth {} {}\n".format(*login) if login else ""))
        return require_program("tinyproxy"), "-d", "-c", path

    return _on_a_free_port(command)


def microsocks(_directory, login=None):
    return _on_a_free_port(lambda port: [
        require_program("microsocks"), "-i", "127.0.0.1", "-p", port,
        *(["-u", login[0], "-P", login[1]] if login else [])])


def prometheus(directory, target_port, rules):
    def command(port):
        (path := directory / "prometheus.yml").write_text(json.dumps({
            "global": {"scrape_interval": "200ms", "evaluation_interval": "200ms"},
            "rule_files": [str(rules)],
            "scrape_configs": [{"job_name": "test", "static_configs": [
                {"targets": [f"127.0.0.1:{target_port}"]}]}]}))
        return (require_program("prometheus"), f"--config.file={path}", "--log.level=error",
                f"--storage.tsdb.path={directory}/data", f"--web.listen-address=127.0.0.1:{port}")

    return _on_a_free_port(command)


@contextlib.contextmanager
def haproxy(directory, *backends, bind_options=""):
    """Each of `backends` is a line of its settings. The port listens before HAProxy starts."""
    program, path = require_program("haproxy"), directory / "haproxy.cfg"
    with socket.create_server(("127.0.0.1", 0)) as front:
        path.write_text(HAPROXY.format(front=front.fileno(), bind_options=bind_options,
                                       backends="\n".join(backends)))
        with _running(program, "-db", "-f", path, pass_fds=[front.fileno()]):
            yield front.getsockname()[1]
