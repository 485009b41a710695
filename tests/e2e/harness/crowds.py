"""Many plain clients that one thread moves at once."""

import selectors

from .waiting import PATIENCE

CHUNK = 256 * 1024


def push_until_blocked(clients, data):
    """Writes the data to each without reading, as far as it goes. Returns how far that was."""
    sent = dict.fromkeys(clients, 0)
    with selectors.DefaultSelector() as selector:
        for client in clients:
            selector.register(client.socket, selectors.EVENT_WRITE, client)
        while selector.get_map() and (ready := selector.select(0.3)):
            for key, _ in ready:
                sent[key.data] += key.fileobj.send(memoryview(data)[sent[key.data]:][:CHUNK])
                if sent[key.data] == len(data):
                    selector.unregister(key.fileobj)
    return sent


def finish_echoes(sent, data):
    """Takes the result of push_until_blocked. Writes the rest, and compares all that comes back."""
    received = dict.fromkeys(sent, 0)
    with selectors.DefaultSelector() as selector:
        for client in sent:
            selector.register(client.socket, selectors.EVENT_READ | selectors.EVENT_WRITE, client)
        while selector.get_map():
            ready = selector.select(PATIENCE)
            assert ready, f"{len(selector.get_map())} clients have stalled"
            for (connection, _, _, client), events in ready:
                if events & selectors.EVENT_WRITE:
                    sent[client] += connection.send(memoryview(data)[sent[client]:][:CHUNK])
                    if sent[client] == len(data):
                        selector.modify(connection, selectors.EVENT_READ, client)
                if events & selectors.EVENT_READ:
                    piece = connection.recv(CHUNK)
                    is_right = piece and data.startswith(piece, received[client])
                    assert is_right, f"{client.name} went wrong after {received[client]} bytes"
                    received[client] += len(piece)
                    if received[client] == len(data):
                        selector.unregister(connection)


def count_readable(clients):
    with selectors.DefaultSelector() as selector:
        for client in clients:
            selector.register(client.socket, selectors.EVENT_READ)
        return len(selector.select(0))
