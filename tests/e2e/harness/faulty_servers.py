"""Small echo servers that go wrong on purpose, to test a client against."""

import contextlib
import itertools
import socket
import socketserver
import struct
import threading


@contextlib.contextmanager
def _serving(server):
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    with server:
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
            thread.join()


class _StreamServer(socketserver.ThreadingTCPServer):
    request_queue_size = 128


class _DatagramServer(socketserver.UDPServer):
    max_packet_size = 65536


def stream_server(converse):
    """Calls converse(socket, number of the connection) on a thread each. Yields the port."""
    numbers = itertools.count()

    def handle(connection, *_):
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(ConnectionError):
            converse(connection, next(numbers))

    return _serving(_StreamServer(("127.0.0.1", 0), handle))


def datagram_server(answer, with_client=False):
    """Sends each datagram of answer(datagram, its number[, its client]). Yields the port."""
    numbers = itertools.count()

    def handle(request, client, _):
        for reply in answer(request[0], next(numbers), *[client] * with_client):
            request[1].sendto(reply, client)

    return _serving(_DatagramServer(("127.0.0.1", 0), handle))


def echo(connection):
    while data := connection.recv(65536):
        connection.sendall(data)


def swallow(connection):
    while connection.recv(65536):
        pass


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def tampering(offset, change):
    """A conversation that echoes change(byte) in place of the byte at the offset."""
    def converse(connection, _):
        left = offset
        while left and (data := connection.recv(min(left, 65536))):
            connection.sendall(data)
            left -= len(data)
        if byte := connection.recv(1):
            connection.sendall(change(byte))
        echo(connection)
    return converse


def flipped(byte):
    return bytes([byte[0] ^ 1])
