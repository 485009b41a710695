"""A network namespace that outlasts the daemons in it. All its ports are free."""

import contextlib
import socket
import struct
import subprocess
import sys

from .clients import Client
from .datagrams import UdpClient, bind_beside
from .machine import network_of, own_network, require_program
from .process import Process
from .waiting import PATIENCE

SWEEP = """
import socket, sys
socket.setdefaulttimeout(30)
for port in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
    for kind in socket.SOCK_STREAM, socket.SOCK_DGRAM:
        with socket.socket(type=kind) as client:
            client.connect(("127.0.0.1", port))
            client.send(b"%d" % port)
            print(client.recv(100).decode())
"""


class Network(contextlib.ExitStack):
    def __init__(self, beside=None):
        """One that is made `beside` another can be linked to it."""
        super().__init__()
        wrapper = [*beside.wrapper, "unshare", "--net"] if beside else own_network()
        holder = self.enter_context(subprocess.Popen(
            [*wrapper, "sh", "-c", "echo && exec cat"], stdin=subprocess.PIPE,
            stdout=subprocess.PIPE))
        assert holder.stdout.readline()
        self.process = Process(holder.pid)
        self.wrapper = network_of(self)

    def run(self, *command):
        return subprocess.run([*self.wrapper, *map(str, command)], check=True, text=True,
                              stdout=subprocess.PIPE, timeout=4 * PATIENCE).stdout

    def add_address(self, address):
        self.run(require_program("ip"), "address", "add", address, "dev", "lo")

    def bind(self, port, kind=socket.SOCK_STREAM):
        return self.enter_context(bind_beside(self, socket.AF_INET, "0.0.0.0", port, kind))

    def open_socket(self, port, host="127.0.0.1"):
        connection = self.bind(0)
        connection.settimeout(PATIENCE)
        connection.connect((host, port))
        return connection

    def connect(self, port, host="127.0.0.1"):
        return Client(self.open_socket(port, host))

    def udp(self, host="127.0.0.1", port=0):
        return self.enter_context(contextlib.closing(UdpClient(host, port, beside=self)))

    def forge(self, source, destination, payload=b"ping", count=1, checksum=0):
        """Sends IPv4 datagrams between two (host, port) pairs. A checksum of 0 is never wrong."""
        header = struct.pack("!BBHIBBH4s4s", 0x45, 0, 0, 0, 64, socket.IPPROTO_UDP, 0,
                             socket.inet_aton(source[0]), socket.inet_aton(destination[0]))
        datagram = struct.pack("!4H", source[1], destination[1], 8 + len(payload), checksum)
        with bind_beside(self, socket.AF_INET, "0.0.0.0", 0, socket.SOCK_RAW) as raw:
            for _ in range(count):
                raw.sendto(header + datagram + payload, destination)

    def all_echo(self, first, last):
        """Whether each of these ports echoes over TCP and over UDP."""
        answers = self.run(sys.executable, "-c", SWEEP, first, last).split()
        return answers == [str(port) for port in range(first, last + 1) for _ in range(2)]
