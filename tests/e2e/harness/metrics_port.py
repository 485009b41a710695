"""A client of the daemon's HTTP port."""

import contextlib
import http.client
import re

from .clients import Client, open_socket
from .waiting import PATIENCE, wait_until

SAMPLE = re.compile(r"^echod_(\w+)(?:\{(.*)\})? (\d+)$", re.M)
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


class MetricsPort:
    """For a daemon that was started with metrics_port = 0."""

    network = None

    def __init__(self, daemon, network=None):
        self.network = network
        self.port = int(daemon.log.wait_for_many(1, "serving metrics")[-1]["address"]
                        .rpartition(":")[2])

    @classmethod
    def at(cls, port):
        made = cls.__new__(cls)
        made.port = port
        return made

    def connect(self):
        """A raw client, for the caller to close."""
        return Client(open_socket("127.0.0.1", self.port))

    def ask(self, path, method="GET"):
        """The status and the body."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        if self.network:
            connection.sock = self.network.open_socket(self.port)
        with contextlib.closing(connection):
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def page(self):
        status, text = self.ask("/metrics")
        assert status == 200
        return text

    def total(self, family, **labels):
        """The sum of the samples with these labels, of which there must be some."""
        values = [int(value) for name, found, value in SAMPLE.findall(self.page())
                  if name == family and labels.items() <= dict(LABEL.findall(found)).items()]
        assert values, f"no sample of {family} {labels}"
        return sum(values)

    def wait_for(self, value, family, **labels):
        wait_until(lambda: self.total(family, **labels) == value, f"{family} {labels} = {value}")
