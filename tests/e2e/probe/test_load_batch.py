"""load batches its system calls, and that changes neither a count, a time nor a pace."""

import os
import signal
import socket
import threading

import pytest

from harness import probe
from harness.faulty_servers import flipped, reset, stream_server, tampering
from harness.machine import kernel_without
from harness.waiting import PATIENCE

# More than two batches of 32.
CROWD = 70


@pytest.fixture(params=["ring", "no ring"])
def wrapper(request):
    return kernel_without("io_uring") if request.param == "no ring" else ()


@pytest.mark.parametrize("flags", ["", "-s 60000", "-s 200000", "--udp", "--udp -s 3000",
                                   "--mode stream -s 100", "--udp --mode stream"])
def test_every_message_of_a_crowd_is_counted_once(echod, wrapper, flags):
    port = echod.start(protocol="tcp+udp").port
    result = probe.figures(f"load -C {CROWD} -c 701 {flags}", port, wrapper=wrapper)
    assert probe.counts(result) == (701, 701, 0, 0, 0)


@pytest.mark.parametrize("flags", ["", "--udp"])
def test_rate_and_round_trip_are_kept(echod, wrapper, flags):
    port = echod.start(protocol="tcp+udp", delay_ms=100, udp_delay_ms=100).port
    result = probe.figures(f"load -C {CROWD} --rate 1000 -d 0.5 {flags}", port, wrapper=wrapper)
    assert result["sent"] == 500 and result["elapsed_seconds"] > 0.59
    assert result["latency_ms"]["min"] >= 99 and result["latency_ms"]["p50"] < 500


def test_a_reset_in_a_batch_is_named(echod, wrapper):
    port = echod.start(close_after=640, close_with="reset").port
    result = probe.figures(f"load -C {CROWD} -d 5", port, wrapper=wrapper, status=1)
    assert (result["error"]["kind"], result["received"]) == ("reset", 10 * CROWD)


def test_a_wrong_byte_in_a_batch_is_named(wrapper):
    with stream_server(tampering(700, flipped)) as port:
        error = probe.figures("load -C 4 -d 5", port, wrapper=wrapper, status=1)["error"]
    assert (error["kind"], error["offset_bytes"]) == ("wrong_byte", 700)


def test_echoes_before_a_reset_count_on_blocked_connections(wrapper):
    may_echo, done = (threading.Barrier(3, timeout=PATIENCE) for _ in range(2))

    def converse(connection, _):
        may_echo.wait()
        connection.sendall(connection.recv(30_000, socket.MSG_WAITALL))
        reset(connection)
        done.wait()

    with stream_server(converse) as port, probe.running(
            "load --json-lines -C 2 --rate 5000 -s 10000 -d 20 --timeout 20", port,
            wrapper=wrapper) as child:
        # By then, far more has fallen due than the sockets hold.
        probe.read_until(child, '"second"')
        child.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, child.pid, os.WSTOPPED)
        may_echo.wait()
        done.wait()
        child.send_signal(signal.SIGCONT)
        result = probe.parse(probe.finish(child, 1)[0].splitlines()[-1])
    assert (result["received"], result["error"]["offset_bytes"]) == (6, 30_000)
