"""One running echod."""

import signal
import subprocess

from . import settings as settings_file
from .clients import Client, TlsClient, open_socket, tls_context
from .log import Log
from .process import Process
from .waiting import PATIENCE, wait_until

LOOPBACK_FOR = {"::": "127.0.0.1", "0.0.0.0": "127.0.0.1"}
RELOAD_FAILED = "reload failed; the old settings stay"


class Listener:
    """One listening socket, as the log announced it."""

    def __init__(self, event):
        host, _, port = event["address"].rpartition(":")
        self.name = event["name"]
        self.host = LOOPBACK_FOR.get(host.strip("[]"), host.strip("[]"))
        self.port = int(port)
        self.is_tls = event.get("ssl") == "true"


class Sockets:
    """Keeps the clients' sockets open until the daemon stops, and forgets the closed ones."""

    def __init__(self):
        self._by_descriptor = {}

    def add(self, connection):
        self._by_descriptor[connection.fileno()] = connection

    def close(self):
        for connection in self._by_descriptor.values():
            connection.close()


class Daemon:
    def __init__(self, command, log_path, **popen_options):
        with log_path.open("wb") as output:
            self._child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output,
                                           stderr=output, **popen_options)
        self.process = Process(self._child.pid)
        self.log = Log(log_path, lambda: not self.is_running(), self.process.await_log_writer)
        self.listeners = []
        self.expected_status = 0
        self.config_path = None
        self.settings = {}
        self._sockets = Sockets()
        self._context = tls_context()

    def wait_until_ready(self):
        self.log.wait_for("ready")
        self.listeners = [Listener(event) for event in self.log.find("listening")]
        return self

    def listener(self, name=None):
        """The first, unless named."""
        return next(each for each in self.listeners if name in (None, each.name))

    @property
    def port(self):
        return self.listener().port

    def connect_tcp(self, name=None, host=None, **socket_options):
        """A plain client, even to a TLS listener."""
        listener = self.listener(name)
        client = Client(open_socket(host or listener.host, listener.port, **socket_options))
        self._sockets.add(client.socket)
        return client

    def connect(self, name=None, host=None, context=None, session=None, **socket_options):
        """A client of the listener's transport, past any handshake."""
        return self.begin_session(self.connect_tcp(name, host, **socket_options), name, context,
                                  session)

    def begin_session(self, client, name=None, context=None, session=None):
        """Takes a client from `connect_tcp` past any handshake."""
        if self.listener(name).is_tls:
            client = TlsClient(client.socket, context or self._context, session=session)
            client.handshake()
        return client

    def serves(self, client):
        """For a client from `connect_tcp`. False if the daemon closes it instead."""
        try:
            return self.begin_session(client).is_served()
        except (EOFError, ConnectionError):
            return False

    def wait_for_close(self, client):
        """The connection's closing line. Needs log_level debug."""
        return self.log.wait_for("closed", client=client.name)

    def is_running(self):
        return self._child.poll() is None

    def send_signal(self, number):
        self._child.send_signal(number)

    def edit(self, **changes):
        """Rewrites the settings file. None removes a key."""
        self.settings |= changes
        self.config_path.write_text(settings_file.render(self.settings))

    def try_reload(self):
        """Sends HUP. Returns the reasons for a refusal, or none after a reload."""
        seen = len(self.log.events)
        self.send_signal(signal.SIGHUP)

        def find_verdict():
            assert self.is_running(), self.log.text[-4000:]
            return next((event for event in self.log.events[seen:]
                         if event.message in ("reloaded", RELOAD_FAILED)), None)

        verdict = wait_until(find_verdict, "the reload's verdict")
        announced = [Listener(event) for event in self.log.events[seen:]
                     if event.message == "listening"]
        if verdict.message == "reloaded":
            self.listeners = announced
            return []
        assert (verdict.level, announced) == ("error", []) and int(verdict["problems"]) > 0
        return self.log.take_other_lines(int(verdict["problems"]))

    def reload(self, **changes):
        """Edits the file, sends HUP, and insists on success."""
        if changes:
            self.edit(**changes)
        assert self.try_reload() == []

    def refused_reload(self, **changes):
        """Edits the file, sends HUP, and insists on failure. Returns the reasons."""
        if changes:
            self.edit(**changes)
        reasons = self.try_reload()
        assert reasons, "the reload was applied"
        return "\n".join(reasons)

    def begin_drain(self, number=signal.SIGTERM):
        self.send_signal(number)
        return self.log.wait_for("stopping")

    def wait(self):
        """Returns the exit status."""
        return self._child.wait(PATIENCE)

    def stop(self):
        """Closes the clients, so that nothing is left to drain, and returns the exit status."""
        self._sockets.close()
        self.send_signal(signal.SIGTERM)
        try:
            return self.wait()
        finally:
            self._child.kill()
            self._child.wait()

    def check_clean_exit(self):
        try:
            status = self.stop()
        finally:
            # pytest shows this only for a test that failed.
            print(self.log.text[-4000:])
        assert not self.log.other_lines, "\n".join(self.log.other_lines)
        assert status == self.expected_status
