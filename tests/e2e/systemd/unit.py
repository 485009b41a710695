"""echod.service in a container, as its admin and its clients see it."""

import json

from harness.clients import Client, TlsClient, open_socket
from harness.process import Process
from harness.settings import render
from harness.waiting import wait_until

PORT = 8007


class Service:
    def __init__(self, container):
        self.container = container
        self._clients = []

    def configure(self, **settings):
        self.container.write("/etc/echod.conf", render(settings))

    def drop_in(self, text, unit="echod.service"):
        self.container.write(f"/etc/systemd/system/{unit}.d/test.conf", text)
        self.container.run("systemctl daemon-reload")

    def systemctl(self, verb, unit="echod.service"):
        return self.container.output(f"systemctl {verb} {unit}")

    def fails_to(self, verb):
        return self.container.run(f"systemctl {verb} echod.service", check=False).returncode != 0

    def start(self, **settings):
        self.configure(**settings)
        self.systemctl("start")

    def __getitem__(self, name):
        return self.systemctl(f"show --value --property={name}")

    def wait_for(self, name, value, **patience):
        wait_until(lambda: self[name] == value, f"{name}={value}", **patience)

    @property
    def process(self):
        [pid] = self.container.host_pids("echod.service")
        return Process(pid)

    def journal(self):
        """(priority, message) for each line by echod, or by systemd about it."""
        # By identifier too: the journal cannot tell the unit of a process that has already ended.
        lines = self.container.output("journalctl --sync; journalctl --all --output=json "
                                      "SYSLOG_IDENTIFIER=echod + UNIT=echod.service")
        return [(int(entry["PRIORITY"]), entry["MESSAGE"])
                for entry in map(json.loads, lines.splitlines())]

    def wait_for_line(self, *parts):
        """The first line of the journal that holds all the parts."""
        return wait_until(lambda: next((line for line in self.journal()
                                        if all(part in line[1] for part in parts)), None),
                          f"{parts} in the journal")

    def connect(self, port=PORT, host="127.0.0.1", tls=None, **options):
        connection = open_socket(host, port, **options)
        client = TlsClient(connection, tls) if tls else Client(connection)
        self._clients.append(client)
        if tls:
            client.handshake()
        return client

    def served_client(self, *where, **options):
        client = self.connect(*where, **options)
        assert client.echoes()
        return client

    def refuses(self, *where):
        try:
            self.connect(*where).close()
        except ConnectionRefusedError:
            return True
        return False

    def close_clients(self):
        for client in self._clients:
            client.close()
