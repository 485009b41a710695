"""A DTLS client whose every datagram is in the test's hands. Python's ssl has no DTLS."""

import ctypes
import functools
import select
import socket
import struct
from ctypes import c_char_p, c_int, c_long, c_uint, c_uint8, c_uint64, c_void_p

from .waiting import PATIENCE, Stopwatch

ALERT, HANDSHAKE, PAYLOAD = 21, 22, 23
HELLO_VERIFY_REQUEST = 3
HEADER_SIZE = 13

NO_QUERY_MTU, NO_TICKET = 0x1000, 0x4000
SET_MTU, HANDLE_TIMEOUT, WANT_READ, ZERO_RETURN = 17, 74, 2, 6
PSK_CALLBACK = ctypes.CFUNCTYPE(c_uint, c_void_p, c_char_p, c_void_p, c_uint, c_void_p, c_uint)
SIGNATURES = {
    "DTLS_client_method": [c_void_p], "SSL_CTX_new": [c_void_p, c_void_p],
    "SSL_new": [c_void_p, c_void_p], "SSL_free": [None, c_void_p],
    "BIO_s_mem": [c_void_p], "BIO_new": [c_void_p, c_void_p],
    "SSL_set_bio": [None, c_void_p, c_void_p, c_void_p],
    "SSL_set_options": [c_uint64, c_void_p, c_uint64],
    "SSL_set_cipher_list": [c_int, c_void_p, c_char_p],
    "SSL_set_psk_client_callback": [None, c_void_p, PSK_CALLBACK],
    "SSL_set_tlsext_max_fragment_length": [c_int, c_void_p, c_uint8],
    "SSL_ctrl": [c_long, c_void_p, c_int, c_long, c_void_p],
    "SSL_connect": [c_int, c_void_p], "SSL_shutdown": [c_int, c_void_p],
    "SSL_get1_session": [c_void_p, c_void_p], "SSL_set_session": [c_int, c_void_p, c_void_p],
    "SSL_renegotiate": [c_int, c_void_p],
    "SSL_get_error": [c_int, c_void_p, c_int], "ERR_clear_error": [None],
    **{name: [c_int, c_void_p, c_char_p, c_int]
       for name in ("SSL_read", "SSL_write", "BIO_read", "BIO_write")},
}


@functools.cache
def _library():
    library = ctypes.CDLL("libssl.so.3")
    for name, (result, *arguments) in SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


@functools.cache
def _context():
    return _library().SSL_CTX_new(_library().DTLS_client_method())


def split_records(data):
    records = []
    while data:
        size = HEADER_SIZE + int.from_bytes(data[11:HEADER_SIZE], "big")
        records.append(data[:size])
        data = data[size:]
    return records


def record(kind, body, epoch=1, number=1000):
    return struct.pack("!BHHHIH", kind, 0xfefd, epoch, 0, number, len(body)) + body


class DtlsClient:
    """It verifies nothing. `over` is the socket of an earlier client, which it takes."""

    def __init__(self, port, psk=None, ciphers=None, over=None, source=("127.0.0.1", 0),
                 host="127.0.0.1", mtu=1200, max_fragment_code=0):
        self.socket = over or socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET,
                                            socket.SOCK_DGRAM)
        if not over:
            self.socket.bind(source)
        self.socket.connect((host, port))
        self.name = "{}:{}".format(*self.socket.getsockname())
        self.sent, self.received = [], []
        self._lib = lib = _library()
        self._ssl = lib.SSL_new(_context())
        self._incoming, self._outgoing = lib.BIO_new(lib.BIO_s_mem()), lib.BIO_new(lib.BIO_s_mem())
        lib.SSL_set_bio(self._ssl, self._incoming, self._outgoing)
        lib.SSL_set_options(self._ssl, NO_QUERY_MTU)
        lib.SSL_ctrl(self._ssl, SET_MTU, mtu, None)
        lib.SSL_set_tlsext_max_fragment_length(self._ssl, max_fragment_code)
        assert not ciphers or lib.SSL_set_cipher_list(self._ssl, f"{ciphers}:@SECLEVEL=0".encode())
        if psk:
            self._use_psk(psk[0].encode() + b"\0", psk[1])

    def take_no_ticket(self, resuming=None):
        """Before the handshake. `resuming` is an earlier client, whose session this one offers."""
        self._lib.SSL_set_options(self._ssl, NO_TICKET)
        if resuming:
            self._lib.SSL_set_session(self._ssl, self._lib.SSL_get1_session(resuming._ssl))
        return self

    def ask_to_renegotiate(self):
        assert self._lib.SSL_renegotiate(self._ssl)
        self.send_raw(*self.advance()[1])

    def _use_psk(self, identity, key):
        def give_key(ssl, hint, identity_room, identity_size, key_room, key_size):
            ctypes.memmove(identity_room, identity, len(identity))
            ctypes.memmove(key_room, key, len(key))
            return len(key)

        self._callback = PSK_CALLBACK(give_key)
        self._lib.SSL_set_psk_client_callback(self._ssl, self._callback)

    def _take_output(self):
        room = ctypes.create_string_buffer(65536)
        size = self._lib.BIO_read(self._outgoing, room, len(room))
        return split_records(room.raw[:max(size, 0)])

    def _has_succeeded(self, result):
        problem = self._lib.SSL_get_error(self._ssl, result)
        self._lib.ERR_clear_error()
        if problem == ZERO_RETURN:
            raise EOFError("close_notify")
        if result <= 0 and problem != WANT_READ:
            raise ConnectionError(f"DTLS failed with {problem}")
        return result > 0

    def send_raw(self, *datagrams):
        for datagram in datagrams:
            self.sent.append(datagram)
            self.socket.send(datagram)

    def receive_raw(self, timeout=PATIENCE):
        """The next datagram, which the session does not get. None if none comes."""
        poll = select.poll()
        poll.register(self.socket, select.POLLIN)
        if not poll.poll(1000 * timeout):
            return None
        self.received.append(self.socket.recv(65536))
        return self.received[-1]

    def advance(self, datagram=b""):
        """Gives the handshake a datagram. Returns whether it is over, and the records to send."""
        self._lib.BIO_write(self._incoming, datagram, len(datagram))
        self._lib.SSL_ctrl(self._ssl, HANDLE_TIMEOUT, 0, None)
        return self._has_succeeded(self._lib.SSL_connect(self._ssl)), self._take_output()

    def pass_cookie_exchange(self):
        """Up to the hello with the cookie, which is sent."""
        self.send_raw(*self.advance()[1])
        self.send_raw(*self.advance(self.receive_raw())[1])
        return self

    def handshake(self, datagram=b""):
        stopwatch = Stopwatch()
        while stopwatch.seconds < PATIENCE:
            is_over, records = self.advance(datagram)
            self.send_raw(*records)
            if is_over:
                return self
            datagram = self.receive_raw(0.2) or b""
        raise TimeoutError("the DTLS handshake did not end")

    def seal(self, data):
        """The record for this payload, which is not sent."""
        assert self._has_succeeded(self._lib.SSL_write(self._ssl, data, len(data)))
        [sealed] = self._take_output()
        return sealed

    def send(self, data):
        self.send_raw(self.seal(data))

    def receive(self):
        """The payload of the next record. EOFError stands for close_notify."""
        room = ctypes.create_string_buffer(16384)
        while not self._has_succeeded(size := self._lib.SSL_read(self._ssl, room, len(room))):
            if not (datagram := self.receive_raw()):
                raise TimeoutError("no DTLS record came")
            self._lib.BIO_write(self._incoming, datagram, len(datagram))
        return room.raw[:size]

    def echoes(self, data=b"ping"):
        self.send(data)
        return self.receive() == data

    def send_close_notify(self):
        self._lib.SSL_shutdown(self._ssl)
        self.send_raw(*self._take_output())

    def close(self):
        self._lib.SSL_free(self._ssl)
        self._ssl = None
        self.socket.close()
