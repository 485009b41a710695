"""PROXY protocol headers, as a balancer would write them."""

import ipaddress
import struct

V2_SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
V2_LOCAL, V2_PROXY = 0x20, 0x21
BEHIND_PROXY = {"proxy_protocol": True, "proxy_trusted": ["127.0.0.1"]}


def v1(host="192.0.2.7", port=4242):
    family, server = ("TCP6", "::1") if ":" in host else ("TCP4", "127.0.0.1")
    return f"PROXY {family} {host} {server} {port} 7\r\n".encode()


def v2_frame(command, family=0, body=b""):
    return V2_SIGNATURE + struct.pack("!BBH", command, family, len(body)) + body


def v2(host="192.0.2.7", port=4242, extra=b""):
    source = ipaddress.ip_address(host).packed
    return v2_frame(V2_PROXY, 0x21 if ":" in host else 0x11,
                    source + bytes(len(source)) + struct.pack("!HH", port, 7) + extra)
