"""ssl and dtls each cover a whole listener: nothing is in clear text unless the settings say so."""

import contextlib
import itertools
import socket

import pytest

from harness.clients import Client, TlsClient, open_socket, tls_context
from harness.dtls import DtlsClient
from harness.launcher import EXIT_SETTINGS

PROTOCOLS = ["tcp", "udp", "tcp+udp"]
KEY_OF = {"tcp": "ssl", "udp": "dtls"}
# Each way to set the two keys at one level. None leaves a key out.
PAIRS = [{"ssl": ssl, "dtls": dtls}
         for ssl, dtls in itertools.product([None, False, True], repeat=2)]


def may_be_clear(half, *levels):
    """The manual's rule. The levels go from the widest to the narrowest."""
    def narrowest(key):
        return max(((number, level[key]) for number, level in enumerate(levels)
                    if level[key] is not None), default=(-1, False))

    own_level, own = narrowest(KEY_OF[half])
    other_level, other = narrowest("dtls" if half == "tcp" else "ssl")
    return not own and (not other or own_level >= other_level)


def is_clear(half, port):
    """Anything but an echo must be the answer of a working TLS or DTLS server."""
    if half == "udp":
        with contextlib.closing(DtlsClient(port)) as client:
            client.send_raw(b"clear text", *client.advance()[1])
            return client.receive_raw() == b"clear text"
    with open_socket("127.0.0.1", port) as connection:
        Client(connection).send(b"clear text")
        connection.settimeout(30)
        with contextlib.suppress(ConnectionResetError):
            if connection.recv(10) == b"clear text":
                return True
    with open_socket("127.0.0.1", port) as connection:
        TlsClient(connection, tls_context()).handshake()
    return False


def flags_for(pair):
    return [word for key, value in pair.items() if value is not None
            for word in (["--tls"] if (key, value) == ("ssl", True) else ["-o", f"{key}={value}"])]


def find_clear_halves(daemon):
    return {(each["name"], each["protocol"])
            for each in daemon.log.find("listening")
            if is_clear(each["protocol"], int(each["address"].rpartition(":")[2]))}


@pytest.mark.parametrize("top", PAIRS, ids=str)
def test_every_combination_in_a_list_of_listeners(echod, tls, top):
    entries = [{"name": str(number), "protocol": protocol, **pair}
               for number, (protocol, pair) in enumerate(itertools.product(PROTOCOLS, PAIRS))]
    for flag in PAIRS:
        daemon = echod.start(*flags_for(flag), **tls | top, listeners=entries, log_level="info")
        assert find_clear_halves(daemon) == {
            (entry["name"], half) for entry in entries for half in entry["protocol"].split("+")
            if may_be_clear(half, top, flag, entry)}, flag
        assert daemon.stop() == 0


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("top", PAIRS, ids=str)
def test_every_combination_in_the_only_listener(echod, tls, protocol, top):
    for flag in PAIRS:
        halves = protocol.split("+")
        clear = {("only", half) for half in halves if may_be_clear(half, top, flag)}
        daemon = echod.start(*flags_for(flag), **(tls if len(clear) < len(halves) else {}) | top,
                             name="only", protocol=protocol)
        assert find_clear_halves(daemon) == clear, flag
        assert daemon.stop() == 0


@pytest.mark.parametrize("key, protocol", [("ssl", "tcp"), ("dtls", "udp")])
def test_an_activated_socket_of_the_other_protocol_is_covered(manager, tls, key, protocol):
    port = manager.activate_udp() if protocol == "tcp" else manager.activate()
    manager.start(**tls | {"ssl": None, key: True}, protocol=protocol)
    assert not is_clear("udp" if protocol == "tcp" else "tcp", port)


def test_an_activated_udp_socket_does_not_undercut_ssl_min_version(manager, tls):
    manager.activate_udp()
    daemon = manager.launch(tls | {"ssl_min_version": "1.3"})
    daemon.expected_status = EXIT_SETTINGS
    assert daemon.wait() == EXIT_SETTINGS
    assert "dtls = false" in daemon.log.take_other_lines(2)[1]


def test_the_check_of_clients_covers_both_halves(echod, tls, authority, dtls_client):
    daemon = echod.start("--udp", **tls, ssl_client_ca=authority.root)
    with pytest.raises(ConnectionError):
        dtls_client(daemon.port).handshake()
    assert "certificate" in daemon.log.wait_for("tls handshake failed")["reason"]


@pytest.mark.parametrize("settings", [{"ssl_min_version": "1.3"},
                                      {"ssl_groups": "ffdhe2048"}], ids=str)
def test_settings_that_only_tls_can_serve_name_the_line_to_add(echod, tls, settings):
    settings = tls | settings | {"protocol": "tcp+udp"}
    assert "add dtls = false;" in echod.refusal("--check", "-c", echod.config(**settings))
    assert echod.run("--check", "-c", echod.config(**settings, dtls=False)).returncode == 0


def test_a_clear_datagram_is_logged_with_the_setting_that_lets_it_in(echod, tls, udp):
    daemon = echod.start("--udp", **tls, log_level=None)
    udp().send(daemon.port)
    assert "dtls = false" in daemon.log.wait_for("datagram dropped")["remedy"]


@pytest.mark.parametrize("text", [b"hello, echod\n", b"hi\n", b"", "\u00e9cho, echod\n".encode()])
def test_a_clear_connection_is_logged_with_the_setting_that_lets_it_in(echod, dtls, text):
    daemon = echod.start("--udp", **dtls, handshake_timeout=0.2, log_level=None)
    with socket.create_connection(("127.0.0.1", daemon.port)) as connection:
        connection.send(text)
        assert "ssl = false" in daemon.log.wait_for("tls handshake failed")["remedy"]


@pytest.mark.parametrize("text, advice", [
    ('ssl = true; ssl_client_auth = "none"; listeners = ({ ssl_client_ca = "ca"; });',
     'add ssl_client_auth = "require";'),
    ('ssl_client_ca = "ca"; listeners = ({ port = 1; });', "without ssl = true"),
    ('ssl_psk_file = "keys"; listeners = ({ port = 1; });', "without ssl = true"),
    ('ssl = true; ssl_client_auth = "require"; listeners = ({ protocol = "udp"; });',
     "add dtls = false;")])
def test_a_check_of_clients_that_would_not_happen_is_an_error(echod, text, advice):
    assert advice in echod.refusal("--check", "-c", echod.write(text))
