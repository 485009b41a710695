"""A stand-in for systemd: the notify socket, the descriptor store and LISTEN_FDS."""

import contextlib
import fcntl
import os
import signal
import socket
import threading

import pytest

from .launcher import binary
from .machine import require_program
from .waiting import wait_until

FIRST_PASSED = 3
# Above the numbers that the descriptors are then moved to.
PARKED = 100


class Manager:
    def __init__(self, path):
        if b"sd_notify" not in binary().read_bytes():
            pytest.skip("this echod was built without libsystemd")
        self.launcher = None
        self.wrapper = []
        self.messages = []
        self.store = {}
        self._activated = []
        self._reserved = []
        self.path = str(path)
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(self.path)
        self._reader = threading.Thread(target=self._read)

    def __enter__(self):
        self._reader.start()
        return self

    def __exit__(self, *_):
        self._socket.sendto(b"", self.path)
        self._reader.join()
        for each in [self._socket, *self._activated, *self._reserved]:
            each.close()
        for descriptor in self.store.values():
            os.close(descriptor)

    def _read(self):
        while True:
            text, descriptors, _, _ = socket.recv_fds(self._socket, 4096, 16)
            if not text:
                return
            message = dict(line.split("=", 1) for line in text.decode().splitlines())
            if "FDSTORE" in message:
                self.store[message["FDNAME"]] = descriptors.pop()
            elif "FDSTOREREMOVE" in message:
                descriptors.append(self.store.pop(message["FDNAME"]))
            self.messages.append(message)
            # This also answers a barrier.
            for descriptor in descriptors:
                os.close(descriptor)

    def find(self, key):
        return [message for message in self.messages if key in message]

    def wait_for(self, key, count=1):
        """The nth message with this key."""
        wait_until(lambda: len(self.find(key)) >= count, f"{count} of {key}")
        return self.find(key)[count - 1]

    def catch_up(self):
        """Returns once all that was sent so far has been acted on."""
        count = len(self.find("CAUGHT_UP"))
        self._socket.sendto(b"CAUGHT_UP=1", self.path)
        self.wait_for("CAUGHT_UP", count + 1)

    def pass_socket(self, bound):
        """Adds a socket to those of echod.socket."""
        self._activated.append(bound)

    def activate(self, host="127.0.0.1", reuse_port=False):
        """Listens as echod.socket would. Returns the port."""
        self._activated.append(socket.create_server((host, 0), reuse_port=reuse_port))
        return self._activated[-1].getsockname()[1]

    def activate_udp(self, host="127.0.0.1"):
        """Binds as ListenDatagram= would. Returns the port."""
        self._activated.append(socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET,
                                             socket.SOCK_DGRAM))

        def bind():
            # Another test may have the same number for UDP.
            with contextlib.suppress(OSError):
                self._activated[-1].bind((host, self._reserve_tcp_port(host)))
            return self._activated[-1].getsockname()[1]

        return wait_until(bind, "a port that is free for both protocols")

    def _reserve_tcp_port(self, host):
        """Keeps other tests' clients off it, yet lets a daemon listen there."""
        holder = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        self._reserved.append(holder)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((host, 0))
        return holder.getsockname()[1]

    def launch(self, settings, env=None):
        """Starts a daemon with the activated and the stored descriptors, and does not wait."""
        passed = [("echod.socket", each.fileno()) for each in self._activated]
        passed += self.store.items()
        parked = [fcntl.fcntl(descriptor, fcntl.F_DUPFD, PARKED) for _, descriptor in passed]
        moves = " ".join(f"{to}<&{at}-" for to, at in enumerate(parked, FIRST_PASSED))
        environment = {"NOTIFY_SOCKET": self.path} | (env or {})
        if passed:
            environment |= {"LISTEN_FDS": str(len(passed)),
                            "LISTEN_FDNAMES": ":".join(name for name, _ in passed)}
        wrapper = [require_program("bash"), "-c", f'LISTEN_PID=$$ exec "$@" {moves}', "bash",
                   *self.wrapper]
        try:
            return self.launcher.launch(settings, wrapper=wrapper, env=environment,
                                        pass_fds=parked)
        finally:
            for descriptor in parked:
                os.close(descriptor)

    def start(self, env=None, **settings):
        count = len(self.find("READY"))
        daemon = self.launch(settings, env).wait_until_ready()
        self.wait_for("READY", count + 1)
        return daemon

    def refusal(self, status, **settings):
        """Insists that the daemon gives up with this status and one reason, which it returns."""
        daemon = self.launch(settings)
        daemon.expected_status = status
        assert daemon.wait() == status
        return daemon.log.take_other_lines(1)[0]

    def hand_over(self, daemon):
        """The first half of a restart."""
        daemon.send_signal(signal.SIGUSR2)
        assert daemon.wait() == 0
        return daemon.log.wait_for("handed over")

    def restart(self, daemon, **changes):
        self.hand_over(daemon)
        return self.start(**daemon.settings | changes)
