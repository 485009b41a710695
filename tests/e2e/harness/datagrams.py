"""UDP clients, also inside a daemon's own network namespace."""

import select
import socket
import struct
import subprocess
import sys

from .machine import network_of
from .waiting import PATIENCE

UDP_SEGMENT, UDP_GRO = 103, 104

MAKE_SOCKET = """
import socket, sys
kind = int(sys.argv[4])
made = socket.socket(int(sys.argv[1]), kind, socket.IPPROTO_RAW * (kind == socket.SOCK_RAW))
made.bind((sys.argv[2], int(sys.argv[3])))
socket.send_fds(socket.socket(fileno=0), [b"."], [made.fileno()])
"""


def bind_beside(daemon, family, host, port, kind=socket.SOCK_DGRAM):
    """A socket stays in the namespace where it was made, whoever holds it."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        subprocess.run([*network_of(daemon), sys.executable, "-c", MAKE_SOCKET, str(int(family)),
                        host, str(port), str(int(kind))], stdin=theirs, check=True,
                       timeout=PATIENCE)
        return socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])


def send_train(sender, datagrams, address):
    """Datagrams of one size, but for the last, in one buffer."""
    size = socket.SOL_UDP, UDP_SEGMENT, struct.pack("H", len(datagrams[0]))
    sender.sendmsg(datagrams, [size], 0, address)


class UdpClient:
    """Bound to host and port; with `beside`, in that daemon's own_network()."""

    def __init__(self, host="127.0.0.1", port=0, beside=None):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        if beside:
            self.socket = bind_beside(beside, family, host, port)
        else:
            self.socket = socket.socket(family, socket.SOCK_DGRAM)
            self.socket.bind((host, port))
        self.socket.settimeout(PATIENCE)
        self._loopback = "::1" if ":" in host else "127.0.0.1"
        port = self.socket.getsockname()[1]
        self.name = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

    def send(self, port, data=b"ping", host=None):
        self.socket.sendto(data, (host or self._loopback, port))

    def send_train(self, port, datagrams, host=None):
        send_train(self.socket, datagrams, (host or self._loopback, port))

    def receive(self):
        """The payload, and the host and port that it came from."""
        data, sender = self.socket.recvfrom(65536)
        return data, sender[:2]

    def echoes(self, port, data=b"ping", host=None):
        """Whether the next datagram is this one, from the address that was asked."""
        self.send(port, data, host)
        return self.receive() == (data, (host or self._loopback, port))

    def take_waiting(self):
        """The payloads that have arrived by now."""
        payloads = []
        while select.select([self.socket], [], [], 0)[0]:
            payloads.append(self.receive()[0])
        return payloads

    def close(self):
        self.socket.close()
