"""echoprobe check on paths whose fault shows only across connections."""

import socket

from harness import probe
from harness.faulty_servers import datagram_server, echo, reset, stream_server


def failure_of(flags, port):
    tests = probe.figures(f"check {flags}", port, status=probe.EXIT_BAD_ECHO)["tests"]
    [detail] = [test["detail"] for test in tests if test["result"] == "FAIL"]
    return detail


def test_one_node_of_several_that_breaks_a_half_close():
    def converse(client, number):
        if number < 4:
            return echo(client)
        client.sendall(client.recv(16, socket.MSG_WAITALL))
        while client.recv(65536):
            pass

    with stream_server(converse) as port:
        assert "only some nodes" in failure_of("--only half-close", port)


def test_limit_on_a_connections_bytes_is_not_taken_for_one_on_a_message():
    def converse(client, _):
        total = 0
        while (data := client.recv(65536)) and (total := total + len(data)) < 200_000:
            client.sendall(data)
        reset(client)

    with stream_server(converse) as port:
        detail = failure_of("--only sizes", port)
    assert "each connection's bytes" in detail and "-s" not in detail


def test_udp_relay_that_answers_the_client_that_spoke_last():
    held = []

    def answer(data, _):
        if data[:1] not in (b"a", b"b") or any(data[2:]):
            return [data]
        held.append(data)
        return [held.pop(0), held.pop(0)] if len(held) == 2 else []

    with datagram_server(answer) as port:
        assert "that another had sent" in failure_of("--udp --only cross-talk", port)
