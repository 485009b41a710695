"""Bosses, workers and the rotation between them."""

import os
from collections import Counter

import pytest

from harness.launcher import EXIT_FAILURE, is_sanitized
from harness.machine import descriptor_limit, require_descriptors, require_program


def test_each_loop_is_one_named_thread(echod):
    daemon = echod.start(boss_threads=2, worker_threads=3)
    assert sorted(daemon.process.threads("echod-").values()) == [
        "echod-boss-0", "echod-boss-1", "echod-log", "echod-work-0", "echod-work-1",
        "echod-work-2"]
    assert daemon.log.wait_for("ready") == {"bosses": "2", "workers": "3", "backend": "epoll"}


def test_default_is_one_boss_and_two_workers_for_each_usable_cpu(echod):
    one_cpu = [require_program("taskset"), "--cpu-list", str(min(os.sched_getaffinity(0)))]
    ready = echod.start(worker_threads=None, wrapper=one_cpu).log.wait_for("ready")
    assert (ready["bosses"], ready["workers"]) == ("1", "2")


@pytest.mark.parametrize("bosses", [1, 2])
@pytest.mark.parametrize("workers", [3, 4])
def test_1200_connections_spread_exactly_evenly(echod, bosses, workers):
    require_descriptors(2048)
    daemon = echod.start(boss_threads=bosses, worker_threads=workers)
    clients = [daemon.connect() for _ in range(1200)]
    assert all(client.echoes() for client in clients)
    spread = Counter(event["worker"] for event in daemon.log.wait_for_many(1200, "opened"))
    assert spread == {str(worker): 1200 // workers for worker in range(workers)}


@pytest.mark.parametrize("bosses", [1, 2])
@pytest.mark.parametrize("workers", [1, 3, 4])
def test_connections_one_at_a_time_go_to_workers_in_strict_rotation(echod, bosses, workers):
    daemon = echod.start(boss_threads=bosses, worker_threads=workers)
    for count in range(1, 25):
        client = daemon.connect()
        assert client.echoes()
        client.close()
        daemon.log.wait_for_many(count, "closed")
    order = [int(event["worker"]) for event in daemon.log.find("opened")]
    assert order == [turn % workers for turn in range(24)]


def test_stalled_worker_holds_up_only_its_own_connections(echod):
    daemon = echod.start(worker_threads=2)
    on_first, on_second = daemon.connect(), daemon.connect()
    assert on_first.echoes() and on_second.echoes()
    with daemon.process.stalled("echod-work-0"):
        on_first.send(b"later")
        assert on_second.echoes()
        assert on_first.stays_silent(0.1)
    assert on_first.receive(5) == b"later"


def test_each_boss_serves_every_listener(echod):
    daemon = echod.start(boss_threads=2, listeners=[{"name": "a"}, {"name": "b"}])
    for boss in ("echod-boss-0", "echod-boss-1"):
        with daemon.process.stalled(boss):
            assert daemon.connect("a").echoes() and daemon.connect("b").echoes()


def test_too_few_descriptors_for_the_threads_is_one_clear_error(echod):
    message = echod.refusal("-c", echod.config(worker_threads=100), status=EXIT_FAILURE,
                            wrapper=descriptor_limit(64, 64))
    assert len(message.splitlines()) == 1
    assert "worker_threads" in message and "64" in message


def test_thread_that_cannot_start_ends_the_others_and_exits_1(echod):
    if is_sanitized():
        pytest.skip("a sanitizer cannot run with its address space limited")
    require_descriptors(10_000)
    little_memory = [require_program("prlimit"), f"--as={200 * 1024 * 1024}"]
    message = echod.refusal("-c", echod.config(worker_threads=1024, log_level="info"),
                            status=EXIT_FAILURE, wrapper=little_memory)
    assert len(message.splitlines()) == 1
    assert "echod-work-" in message or "memory" in message


def test_thread_that_cannot_start_names_the_key_and_the_limits(echod):
    if is_sanitized() or os.geteuid() != 0:
        pytest.skip("needs root, to become a user with no other process, and no sanitizer")
    few_threads = [require_program("setpriv"), "--reuid=61234", "--inh-caps=+dac_override",
                   "--ambient-caps=+dac_override", require_program("prlimit"), "--nproc=20"]
    message = echod.refusal("-c", echod.config(worker_threads=64), status=EXIT_FAILURE,
                            wrapper=few_threads)
    assert all(word in message for word in ("worker_threads", "ulimit -u", "TasksMax=", "pids"))
