"""Echo clients, with the same verbs over plain TCP and TLS."""

import select
import socket
import ssl
import struct
import time

from .waiting import PATIENCE

CHUNK = 256 * 1024
# Far more than the socket buffers of both ends can hold.
FILL_LIMIT = 256 * 1024 * 1024


def tls_context(ca=None, version=None, ciphers=None):
    """Verifies the server only when given a CA."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca:
        context.load_verify_locations(ca)
    else:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    if version:
        context.minimum_version = context.maximum_version = version
    if ciphers:
        context.set_ciphers(ciphers)
    return context


def open_socket(host, port, receive_buffer=None, wait=True, source=None):
    connection = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if receive_buffer:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        if source:
            connection.bind((source, 0))
        connection.settimeout(PATIENCE if wait else 0)
        connection.connect((host, port))
    except BlockingIOError:
        pass
    except OSError:
        connection.close()
        raise
    return connection


class Client:
    """Plain TCP. It reads while it writes, or it would deadlock against back-pressure."""

    def __init__(self, connection):
        self.socket = connection
        self.socket.setblocking(False)
        host, port = connection.getsockname()[:2]
        # As the log spells it.
        self.name = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        self.saw_fin = False
        self._unsent = bytearray()
        self._received = bytearray()
        self._owes_fin = False

    def _encode(self, data):
        return data

    def _decode(self, wire):
        return wire

    def _write(self):
        if self._unsent:
            del self._unsent[:self.socket.send(self._unsent)]
        if self._owes_fin and not self._unsent:
            self._owes_fin = False
            try:
                self.socket.shutdown(socket.SHUT_WR)
            except OSError as error:
                raise ConnectionResetError(f"{self.name} was reset before its FIN") from error

    def _read(self):
        wire = self.socket.recv(CHUNK)
        self.saw_fin = not wire
        self._received += self._decode(wire)

    def _step(self, read=True, timeout=PATIENCE):
        """Moves what bytes it can. False: none moved in time."""
        wanted = select.POLLIN if read and not self.saw_fin else 0
        if self._unsent or self._owes_fin:
            wanted |= select.POLLOUT
        poller = select.poll()
        poller.register(self.socket, wanted)
        ready = sum(events for _, events in poller.poll(timeout * 1000))
        if wanted & select.POLLIN and ready & ~select.POLLOUT:
            self._read()
        if wanted & select.POLLOUT and ready & ~select.POLLIN:
            self._write()
        return bool(ready)

    def _run_until(self, is_done, read=True):
        while not is_done():
            if read and self.saw_fin:
                raise EOFError(f"{self.name} was closed with {len(self._received)} bytes in hand")
            if not self._step(read):
                raise TimeoutError(f"{self.name} stalled with {len(self._received)} bytes in hand "
                                   f"and {len(self._unsent)} to send")

    def _take(self, size):
        data = bytes(self._received[:size])
        del self._received[:size]
        return data

    def queue(self, data):
        """The data goes out during later calls."""
        self._unsent += self._encode(data)

    def send(self, data):
        """Writes without reading, so the data must fit the socket buffers."""
        self.queue(data)
        self._run_until(lambda: not self._unsent, read=False)

    def offer(self, data):
        """Writes as much as the socket takes at once."""
        self.queue(data)
        while self._unsent and self._step(read=False, timeout=0):
            continue

    def send_while_reading(self, data):
        """What comes back is kept for a later call. Gives up once the daemon has sent its FIN."""
        self.queue(data)
        self._run_until(lambda: not self._unsent or self.saw_fin)

    def receive(self, size):
        self._run_until(lambda: len(self._received) >= size)
        return self._take(size)

    def receive_line(self):
        """As text, with its ending."""
        self._run_until(lambda: b"\n" in self._received)
        return self._take(self._received.index(b"\n") + 1).decode()

    def echo(self, data):
        self.queue(data)
        return self.receive(len(data))

    def echoes(self, data=b"ping"):
        """A plain verdict, which spares pytest from comparing megabytes for its report."""
        return self.echo(data) == data

    def is_served(self):
        """False if the daemon closes the connection instead of echoing."""
        try:
            assert self.echoes()
        except (EOFError, ConnectionError):
            return False
        return True

    def fill(self, block):
        """Writes the block over and over, never reading, until blocked. Returns all of it."""
        for count in range(1, FILL_LIMIT // len(block)):
            self.queue(block)
            while self._unsent:
                if not self._step(read=False, timeout=0.3):
                    return block * count
        raise AssertionError(f"no back-pressure after {FILL_LIMIT} bytes")

    def send_fin(self):
        """Follows whatever is queued."""
        self._owes_fin = True
        if not self._unsent:
            self._write()

    def half_close(self):
        """Ends the sending side in the transport's proper way."""
        self.send_fin()

    def receive_until_fin(self, pause=0):
        """A reset raises ConnectionError. A pause between reads makes a slow reader."""
        def has_ended():
            time.sleep(pause)
            return self.saw_fin

        self._run_until(has_ended)
        return self._take(len(self._received))

    def receive_to_end(self, pause=0):
        """Also insists on the transport's proper ending."""
        return self.receive_until_fin(pause)

    def wait_until_dropped(self):
        """Takes a FIN and a reset alike. Returns what came before it."""
        try:
            return self.receive_until_fin()
        except ConnectionError:
            return self._take(len(self._received))

    def read_for(self, seconds):
        """What comes is kept for a later call."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._step(timeout=left)

    def stays_silent(self, seconds):
        """True if neither data nor an ending arrives in that time."""
        deadline = time.monotonic() + seconds
        while not (self._received or self.saw_fin) and (left := deadline - time.monotonic()) > 0:
            self._step(timeout=left)
        return not (self._received or self.saw_fin)

    def reset(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def close(self):
        self.socket.close()


class TlsClient(Client):
    """TLS through memory buffers, since an SSLSocket cannot half-close."""

    def __init__(self, connection, context, hostname="localhost", session=None):
        super().__init__(connection)
        self.saw_close_notify = False
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=hostname,
                                    session=session)
        self._is_established = False

    def send_hello(self):
        self._decode(b"")
        self.send(b"")

    def handshake(self):
        self._decode(b"")
        self._run_until(lambda: self._is_established and not self._unsent)

    def _encode(self, data):
        if data:
            self.tls.write(data)
        return self._outgoing.read()

    def _decode(self, wire):
        self._incoming.write(wire)
        plain = bytearray()
        try:
            if not self._is_established:
                self.tls.do_handshake()
                self._is_established = True
            while record := self.tls.read(16384):
                plain += record
            self.saw_close_notify = True
        except ssl.SSLZeroReturnError:
            self.saw_close_notify = True
        except ssl.SSLWantReadError:
            pass
        self._unsent += self._outgoing.read()
        return plain

    def send_close_notify(self):
        try:
            self.tls.unwrap()
        except ssl.SSLWantReadError:
            pass
        self._unsent += self._outgoing.read()

    def half_close(self):
        self.send_close_notify()
        self.send_fin()

    def receive_to_end(self, pause=0):
        data = self.receive_until_fin(pause)
        assert self.saw_close_notify, "a FIN came with no close_notify before it"
        return data


def client_hello():
    outgoing = ssl.MemoryBIO()
    try:
        tls_context().wrap_bio(ssl.MemoryBIO(), outgoing).do_handshake()
    except ssl.SSLWantReadError:
        pass
    return outgoing.read()


def echoes_on(port, data=b"ping"):
    with open_socket("127.0.0.1", port) as connection:
        return Client(connection).echoes(data)


def is_refused(port, host="127.0.0.1"):
    """A port that is closing may reset the client instead, which does not count."""
    try:
        open_socket(host, port).close()
    except ConnectionError as error:
        return isinstance(error, ConnectionRefusedError)
    return False
