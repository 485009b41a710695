"""A client, a router and a server, each in a network namespace of its own."""

import contextlib
import subprocess

from .machine import require_program
from .network import Network

CLIENT = {4: "192.0.2.2", 6: "2001:db8:1::2"}
SERVER = {4: "198.51.100.2", 6: "2001:db8:2::2"}


class RoutedPath(contextlib.ExitStack):
    """`near` and `far` are the networks of the client and the server, and `client` and `server`
    their wrappers. The link between router and server has this MTU."""

    def __init__(self, mtu=1500):
        super().__init__()
        self.router = self.enter_context(Network())
        self.near = self._attach("near", "192.0.2", "2001:db8:1:", 1500)
        self.far = self._attach("far", "198.51.100", "2001:db8:2:", mtu)
        self.client, self.server = self.near.wrapper, self.far.wrapper
        self.router.run("sh", "-c", "cd /proc/sys/net && echo 1 >ipv4/ip_forward && "
                                    "echo 1 >ipv6/conf/all/forwarding")

    def _attach(self, name, ipv4, ipv6, mtu):
        host = self.enter_context(Network(beside=self.router))
        self.router.run("ip", "link", "add", name, "mtu", mtu, "type", "veth", "peer", "name",
                        "uplink", "mtu", mtu, "netns", host.process.pid)

        def configure(device, host):
            # Neighbour discovery needs a link-local address that is usable at once.
            return (f"echo 0 >/proc/sys/net/ipv6/conf/{device}/accept_dad;"
                    f"ip link set {device} up; ip address add {ipv4}.{host}/24 dev {device};"
                    f"ip address add {ipv6}:{host}/64 dev {device} nodad;")

        self.router.run("sh", "-ec", configure(name, 1))
        host.run("sh", "-ec", configure("uplink", 2) +
                 f"ip link set lo up; ip route add default via {ipv4}.1;"
                 f"ip route add default via {ipv6}:1")
        return host

    def filter(self, hook, *rules):
        """Adds nftables rules to the router."""
        subprocess.run([*self.router.wrapper, require_program("nft"), "-f", "-"], check=True,
                       text=True, input="table inet test { chain %s { type filter hook %s priority "
                                        "-450;\n%s\n}\n}\n" % (hook, hook, "\n".join(rules)))
