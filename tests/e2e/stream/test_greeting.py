"""The line that a client gets before any echo."""

import json
import os
import socket

import pytest

from harness.clients import TlsClient, tls_context


def test_the_greeting_comes_first_and_is_not_counted_as_echo(echod, transport):
    daemon = echod.start(greeting="hello", **transport)
    client, data = daemon.connect(), os.urandom(300_000)
    client.queue(data)
    client.half_close()
    assert client.receive_to_end() == b"hello\n" + data
    assert daemon.wait_for_close(client)["bytes"] == str(len(data))


@pytest.mark.parametrize("ending, sent", [("", "\n"), ("\n", "\n"), ("\r\n", "\r\n")])
def test_only_a_missing_newline_is_added(echod, ending, sent):
    client = echod.start(greeting=f"hello{ending}").connect()
    assert client.receive_line() == f"hello{sent}"
    assert client.echoes()


def test_the_fields_of_a_plain_connection(echod):
    daemon = echod.start(name="front", worker_threads=1, env={"POD": "pod\n7"}, greeting=(
        "{host} {listener} {worker} {client} {client_ip} {peer} {server} {env:POD} {env:NOT_SET} "
        "{tls_version} {tls_cipher} {sni} {alpn} {client_cert}"))
    client = daemon.connect(source="127.0.0.5")
    assert client.receive_line().split() == [
        socket.gethostname(), "front", "0", client.name, "127.0.0.5", client.name,
        f"127.0.0.1:{daemon.port}", r"pod\x0a7", *"------"]


def test_the_fields_of_a_tls_connection(echod, tls, authority):
    daemon = echod.start(**tls, ssl_alpn=["echo"], ssl_client_auth="any",
                         greeting="{tls_version} {tls_cipher} {sni} {alpn} {client_cert}")
    context, device = tls_context(), authority.issue("greeted").settings
    context.set_alpn_protocols(["echo"])
    context.load_cert_chain(device["ssl_certificate"], device["ssl_key"])
    client = daemon.connect(context=context)
    *fields, subject = client.receive_line().split(maxsplit=4)
    assert fields == [client.tls.version(), client.tls.cipher()[0], "localhost", "echo"]
    assert "CN=greeted" in subject


def test_a_clients_text_stays_on_one_line(echod, tls):
    daemon = echod.start(**tls, greeting="{sni}")
    client = TlsClient(daemon.connect_tcp().socket, tls_context(), hostname=b"a\r\nb\x1b{host}")
    client.handshake()
    assert client.receive_line() == "a\\x0d\\x0ab\\x1b{host}\n"
    assert client.echoes()


def test_a_very_long_greeting_reaches_a_small_window_whole(echod, transport):
    daemon = echod.start(**transport, greeting="{env:A}" * 146, env={"A": "a" * 500})
    client = daemon.connect(receive_buffer=2048)
    client.queue(b"after\n")
    assert client.receive_line() == "a" * 500 * 146 + "\n"
    assert client.receive_line() == "after\n"


def test_a_greeting_can_be_json(echod):
    client = echod.start(name="front", greeting='{"at":{"name":"{listener}"}}').connect()
    assert json.loads(client.receive_line()) == {"at": {"name": "front"}}


@pytest.mark.parametrize("greeting, advice", [("{hots}", "{host}"), ("a\nb", "one line")])
def test_a_bad_greeting_is_refused_with_advice(echod, greeting, advice):
    reason = echod.refusal("-c", echod.config(greeting=greeting))
    assert "greeting" in reason and advice in reason


def test_a_reload_changes_the_greeting_of_new_connections_only(echod):
    daemon = echod.start(greeting="old")
    early = daemon.connect()
    assert early.receive_line() == "old\n"
    daemon.reload(greeting="new")
    assert daemon.connect().receive_line() == "new\n"
    daemon.reload(greeting=None)
    assert daemon.connect().echoes() and early.echoes()


def test_a_listener_can_decline_the_top_level_greeting(echod):
    daemon = echod.start(greeting="hello", listeners=[{"name": "mute", "greeting": ""}])
    assert daemon.connect("mute").echoes()


@pytest.mark.parametrize("name", ['x"y', "x\\", "a\tb", 'x","admin":"yes'])
def test_a_json_greeting_stays_json_whatever_the_client_chose(echod, tls, name):
    daemon = echod.start(**tls, worker_threads=1, greeting='{"sni":"{sni}","worker":{worker}}')
    client = TlsClient(daemon.connect_tcp().socket, tls_context(), hostname=name)
    client.handshake()
    assert json.loads(client.receive_line()) == {"sni": name, "worker": 0}
