"""What echod tells of a PROXY header: its fields in the greeting, and why it was refused."""

import json
import struct

import pytest

from harness.metrics_port import MetricsPort
from harness.proxy_headers import BEHIND_PROXY, V2_LOCAL, V2_PROXY, v1, v2, v2_frame

REFUSED = "PROXY header refused"


def tlv(kind, value):
    return struct.pack("!BH", kind, len(value)) + value


def greeting_after(daemon, header):
    client = daemon.connect_tcp()
    client.send(header)
    client = daemon.begin_session(client)
    line = client.receive_line()
    assert client.echoes()
    return line.rstrip("\n")


@pytest.mark.parametrize("header, told", [
    (b"PROXY TCP4 198.51.100.4 203.0.113.9 50000 443\r\n", "198.51.100.4:50000 203.0.113.9:443"),
    (b"PROXY TCP4 198.51.100.4 2001:db8::2 50000 8007\r\n",
     "198.51.100.4:50000 [2001:db8::2]:8007"),
    (b"PROXY TCP6 2001:db8::1 203.0.113.9 50000 8007\r\n", "[2001:db8::1]:50000 203.0.113.9:8007"),
    (v2_frame(V2_PROXY, 0x11, bytes([192, 0, 2, 7, 203, 0, 113, 9, 0, 1, 1, 187])),
     "192.0.2.7:1 203.0.113.9:443"),
])
def test_destination_is_the_headers_even_in_another_family(echod, transport, header, told):
    daemon = echod.start(greeting="{client} {destination}", **BEHIND_PROXY, **transport)
    assert greeting_after(daemon, header) == told


@pytest.mark.parametrize("header", [b"", b"PROXY UNKNOWN\r\n", v2_frame(V2_LOCAL)])
def test_destination_is_the_server_where_no_header_names_one(echod, header):
    daemon = echod.start(greeting="{destination}", **BEHIND_PROXY if header else {})
    assert greeting_after(daemon, header) == f"127.0.0.1:{daemon.port}"


@pytest.mark.parametrize("header, told", [
    (v2(extra=tlv(0xEA, b"vpce-1") + tlv(2, b"example.com")), "example.com vpce-1"),
    (v2("2001:db8::1", extra=tlv(4, bytes(60_000)) + tlv(0xEA, b"far")), "- far"),
    (v2(extra=tlv(2, b"first") + tlv(2, b"second")), "first -"),
    (v2(extra=tlv(2, b"a\r\nb\0\xff{host}")), r"a\x0d\x0ab\x00\xff{host} -"),
    (v2(extra=tlv(2, b"cut short")[:-1]), "- -"),
    (v1(), "- -"),
], ids=["both", "far", "twice", "bytes", "short", "v1"])
def test_a_tlv_is_shown_as_text(echod, transport, header, told):
    daemon = echod.start(greeting="{proxy_tlv:02} {proxy_tlv:EA}", **BEHIND_PROXY, **transport)
    assert greeting_after(daemon, header) == told


def test_a_tlv_cannot_break_a_json_greeting(echod):
    daemon = echod.start(greeting='{"id": "{proxy_tlv:05}"}', **BEHIND_PROXY)
    value = b'", "admin": "\\\n\xff'
    assert json.loads(greeting_after(daemon, v2(extra=tlv(5, value)))) == {
        "id": value.decode("latin-1")}


@pytest.mark.parametrize("field", ["{proxy_tlv}", "{proxy_tlv:}", "{proxy_tlv:100}",
                                   "{proxy_tlv:xy}"])
def test_a_bad_tlv_field_shows_the_right_form(echod, field):
    assert "{proxy_tlv:HH}" in echod.refusal("--check", "-c", echod.config(greeting=field))


@pytest.mark.parametrize("header, cause", [
    (b"GET / HTTP/1.0\r\n", "does not begin with one"),
    (b"PROXY TCP5 192.0.2.7 192.0.2.1 1 2\r\n", "the protocol is not"),
    (b"PROXY TCP4 192.0.2.777 192.0.2.1 1 2\r\n", "an address is malformed"),
    (b"PROXY TCP4 192.0.2.7 192.0.2.1 1 65536\r\n", "a port is not"),
    (b"PROXY TCP4 192.0.2.7 192.0.2.1 1 2\n", "CRLF"),
    (v2_frame(0x31), "the version or the command"),
    (v2_frame(V2_PROXY, 0x11, b"short"), "too short"),
    (v2()[:-1], "ended within the header"),
])
def test_a_refused_header_gets_a_warning_with_its_cause(echod, header, cause):
    daemon = echod.start(log_level="info", **BEHIND_PROXY)
    client = daemon.connect()
    client.send(header)
    client.socket.close()
    warning = daemon.log.wait_for(REFUSED, client=client.name)
    assert warning.level == "warning" and cause in warning["cause"]


def test_warnings_of_headers_are_limited_and_a_bare_connection_gets_none(echod):
    daemon = echod.start(**BEHIND_PROXY)
    daemon.connect().close()
    daemon.log.wait_for("closed")
    assert daemon.log.find(REFUSED) == []
    for _ in range(100):
        daemon.connect().send(b"hello")
    daemon.log.wait_for_many(101, "closed")
    assert 0 < len(daemon.log.find(REFUSED)) < 50


def health(daemon, *pieces):
    client = MetricsPort(daemon).connect()
    for piece in pieces:
        client.send(piece)
    status = client.receive_line().split()[1]
    client.close()
    return status


@pytest.mark.parametrize("path", [b"/healthz", b"/readyz"])
@pytest.mark.parametrize("header", [b"", b"PROXY UNKNOWN\r\n", v1(), v2_frame(V2_LOCAL),
                                    v2(extra=tlv(4, bytes(300)))], ids=range(5))
def test_the_http_port_takes_a_header_from_a_trusted_proxy(echod, header, path):
    daemon = echod.start(metrics_port=0, listeners=[{}, BEHIND_PROXY])
    request = header + b"GET " + path + b" HTTP/1.0\r\n\r\n"
    assert health(daemon, request) == "200"
    assert health(daemon, *(request[i:i + 1] for i in range(len(request)))) == "200"


@pytest.mark.parametrize("padding", [12_000, 20_000])
def test_the_http_port_refuses_a_header_and_request_that_overfill_its_buffer(echod, padding):
    daemon = echod.start(metrics_port=0, **BEHIND_PROXY)
    request = b"GET /healthz HTTP/1.0\r\nName: " + b"a" * 6000 + b"\r\n\r\n"
    assert health(daemon, v2(extra=tlv(4, bytes(padding))) + request) == "400"


def test_the_http_port_takes_no_header_from_another_peer(echod):
    daemon = echod.start(metrics_port=0, proxy_protocol=True, proxy_trusted=["192.0.2.1"])
    assert health(daemon, v1() + b"GET /healthz HTTP/1.0\r\n\r\n") == "400"


def test_a_tlv_inside_the_one_for_ssl_is_found(echod):
    daemon = echod.start(**BEHIND_PROXY, greeting="{proxy_tlv:21} {proxy_tlv:22} {proxy_tlv:23}")
    inner = bytes(5) + tlv(0x21, b"TLSv1.3") + tlv(0x22, b"device")
    assert greeting_after(daemon, v2(extra=tlv(0x20, inner))) == "TLSv1.3 device -"
    assert greeting_after(daemon, v2(extra=tlv(0x20, inner[:-1]) + tlv(4, b"x"))) == "TLSv1.3 - -"
    assert greeting_after(daemon, v2(extra=tlv(0x20, bytes(4)))) == "- - -"
