"""Looking into a process that the test started, through /proc and ptrace."""

import contextlib
import ctypes
import os
import re
import signal
import socket
import struct
import time
from pathlib import Path

import pytest

from .waiting import wait_until

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_ALL = 0x40000000
SYS_PIDFD_GETFD = 438

libc = ctypes.CDLL(None, use_errno=True)


def _ptrace(request, thread):
    if libc.ptrace(ctypes.c_long(request), ctypes.c_long(thread), None, None) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _stat_fields(directory):
    return (directory / "stat").read_text().rpartition(")")[2].split()


class Process:
    def __init__(self, pid):
        self.pid = pid
        self._root = Path(f"/proc/{pid}")
        self._log_writers = {}

    def _status(self, key):
        return re.search(rf"^{key}:\s*(\S+)", (self._root / "status").read_text(), re.M)[1]

    def memory(self):
        return int(self._status("VmRSS")) * 1024

    def own_memory(self):
        """Without the pages of files, which the kernel maps and drops as it likes."""
        return int(self._status("RssAnon")) * 1024

    def data_size(self):
        return int(self._status("VmData")) * 1024

    def peak_memory(self):
        return int(self._status("VmHWM")) * 1024

    def expects_signal(self, number):
        """True once the signal is blocked or caught."""
        mask = int(self._status("SigBlk"), 16) | int(self._status("SigCgt"), 16)
        return bool(mask >> (number - 1) & 1)

    def _cpu_seconds(self):
        user, system = _stat_fields(self._root)[11:13]
        return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")

    def is_idle(self, seconds=0.5):
        """A spinning thread gets more than a tenth of a core even on a loaded machine."""
        before = self._cpu_seconds()
        time.sleep(seconds)
        return self._cpu_seconds() - before < seconds / 10

    def wait_until_idle(self):
        wait_until(self.is_idle, "the daemon to stop using the CPU", timeout=10)

    def is_asleep(self, thread):
        return _stat_fields(self._root / "task" / str(thread))[0] == "S"

    def wait_until_asleep(self, thread):
        wait_until(lambda: self.is_asleep(thread), "the thread to sleep")

    def await_log_writer(self):
        """Lets the lines that were logged before now reach their file."""
        deadline = time.monotonic() + 1
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            self._log_writers = self._log_writers or self.threads("echod-log")
            for thread in self._log_writers:
                while (_stat_fields(self._root / "task" / str(thread))[0] in "RD"
                       and time.monotonic() < deadline):
                    time.sleep(0.0005)

    def descriptors(self):
        return [int(name) for name in os.listdir(self._root / "fd")]

    def socket_inodes(self):
        self.descriptors_at_rest()
        targets = (os.readlink(self._root / "fd" / str(each)) for each in self.descriptors())
        return {each for each in targets if each.startswith("socket:")}

    def descriptors_at_rest(self):
        """How many stay open: a running thread may hold one for a moment, as sd_notify does."""
        def count():
            before = self.descriptors()
            asleep = all(map(self.is_asleep, self.threads("")))
            return asleep and self.descriptors() == before and len(before)
        return wait_until(count, "every thread to sleep")

    def wait_for_descriptors(self, count):
        wait_until(lambda: len(self.descriptors()) == count, f"{count} open descriptors")

    def threads(self, prefix):
        """Names by thread id."""
        names = {}
        for task in (self._root / "task").iterdir():
            # A thread may end after it was listed.
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                names[int(task.name)] = (task / "comm").read_text().strip()
        return {thread: name for thread, name in names.items() if name.startswith(prefix)}

    @contextlib.contextmanager
    def stalled(self, prefix, until_exit=False):
        """Holds the threads so named still, while the others run on."""
        threads = self.threads(prefix)
        assert threads
        with contextlib.ExitStack() as held:
            for thread in threads:
                # A sleeping thread holds no lock that the others need.
                self.wait_until_asleep(thread)
                try:
                    _ptrace(PTRACE_SEIZE, thread)
                except PermissionError:
                    pytest.skip("stalling a thread needs ptrace, which this machine forbids")
                _ptrace(PTRACE_INTERRUPT, thread)
                os.waitpid(thread, WAIT_ALL)
                if until_exit:
                    held.callback(os.waitpid, thread, WAIT_ALL)
                else:
                    held.callback(_ptrace, PTRACE_DETACH, thread)
            yield

    @contextlib.contextmanager
    def stopped(self):
        """Holds the whole process still, as a suspended machine would."""
        self.descriptors_at_rest()
        os.kill(self.pid, signal.SIGSTOP)
        try:
            tasks = self._root / "task"
            wait_until(lambda: all(_stat_fields(each)[0] == "T" for each in tasks.iterdir()),
                       "every thread to stop")
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)

    def _copy_descriptor(self, number):
        handle = os.pidfd_open(self.pid)
        copy = libc.syscall(SYS_PIDFD_GETFD, handle, number, 0)
        os.close(handle)
        if copy < 0:
            pytest.skip("reading the daemon's socket options needs pidfd_getfd: "
                        + os.strerror(ctypes.get_errno()))
        return copy

    def _borrow_socket(self, is_wanted):
        for number in self.descriptors():
            if os.readlink(self._root / "fd" / str(number)).startswith("socket:"):
                copy = socket.socket(fileno=self._copy_descriptor(number))
                if is_wanted(copy):
                    return copy
                copy.close()
        raise LookupError("the daemon has no such socket")

    def borrow_other_end(self, client):
        """A copy of the daemon's end of this client's connection, for the caller to close."""
        return self._borrow_socket(lambda copy: not _is_listening(copy)
                                   and copy.getpeername() == client.socket.getsockname())

    def socket_option(self, client, level, option):
        """An option of the daemon's end of this client's connection."""
        with self.borrow_other_end(client) as copy:
            return copy.getsockopt(level, option)

    def shrink_send_buffer(self, client):
        with self.borrow_other_end(client) as copy:
            copy.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1)

    def send_from_udp_port(self, source, destination, ipv6_host=None):
        """Sends a datagram to a loopback port through one of the daemon's own sockets. An IPv6 host
        is both its source and its destination."""
        with self._borrow_socket(lambda copy: copy.type == socket.SOCK_DGRAM
                                 and copy.getsockname()[1:2] == (source,)) as copy:
            prefix = "::ffff:" if copy.family == socket.AF_INET6 else ""
            origin = [(socket.IPPROTO_IPV6, socket.IPV6_PKTINFO,
                       socket.inet_pton(socket.AF_INET6, host) + bytes(4))
                      for host in [ipv6_host] if host]
            copy.sendmsg([b"ping"], origin, 0, (ipv6_host or prefix + "127.0.0.1", destination))

    def borrow_listener(self):
        """A copy of the first listening socket, for the caller to close."""
        return self._borrow_socket(_is_listening)

    def accept_queue(self):
        """The length and the capacity of the first listener's backlog."""
        with self.borrow_listener() as copy:
            info = copy.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 32)
        # On a listener these are what tcpi_unacked and tcpi_sacked hold.
        return struct.unpack_from("II", info, 24)


def _is_listening(candidate):
    return candidate.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN)
