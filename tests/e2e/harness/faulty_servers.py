"""Small echo servers that go wrong on purpose, to test a client against."""

import contextlib
import itertools
import selectors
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


def _relay_stream(port, change):
    def converse(client, number):
        with socket.create_connection(("127.0.0.1", port)) as server:
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

            def carry_back():
                with contextlib.suppress(OSError):
                    while data := server.recv(65536):
                        client.sendall(data)
                    client.shutdown(socket.SHUT_WR)

            (thread := threading.Thread(target=carry_back)).start()
            with contextlib.suppress(OSError):
                while data := client.recv(65536):
                    server.sendall(change(data, number))
            with contextlib.suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)
            thread.join()

    return stream_server(converse)


@contextlib.contextmanager
def _relay_datagrams(port, change, change_reply):
    flows, is_done = {}, threading.Event()

    def carry(ready, client):
        data, source = ready.recvfrom(65536)
        if client:
            for reply in change_reply(data):
                front.sendto(reply, client)
            return
        if source not in flows:
            flows[source] = len(flows), stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            selector.register(flows[source][1], selectors.EVENT_READ, source)
        number, back = flows[source]
        if changed := change(data, number):
            back.sendto(changed, ("127.0.0.1", port))

    def serve():
        while not is_done.is_set():
            for key, _ in selector.select(0.01):
                carry(key.fileobj, key.data)

    with contextlib.ExitStack() as stack:
        front = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        front.bind(("127.0.0.1", 0))
        selector = stack.enter_context(selectors.DefaultSelector())
        selector.register(front, selectors.EVENT_READ)
        (thread := threading.Thread(target=serve)).start()
        try:
            yield front.getsockname()[1]
        finally:
            is_done.set()
            thread.join()


def relay(port, is_datagram, change=lambda data, _: data, change_reply=lambda data: [data]):
    """Passes on change(what a client sent, the number of its connection), unless that is empty.
    Over UDP it passes back each of change_reply(a reply). It passes on no half-close."""
    return (_relay_datagrams(port, change, change_reply) if is_datagram
            else _relay_stream(port, change))
