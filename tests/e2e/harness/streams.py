"""Bulk traffic in the background."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

from .waiting import Stopwatch, wait_until

LONGEST_RUN = 120


class Streams:
    """Within a with block, each client streams its own random bytes and compares the echo."""

    def __init__(self, clients, block_size=1024 * 1024):
        self._blocks_done = [0] * len(clients)
        self._stop = threading.Event()
        self._pool = ThreadPoolExecutor(len(clients))
        self._runs = [self._pool.submit(self._stream, index, client, os.urandom(block_size))
                      for index, client in enumerate(clients)]

    def _stream(self, index, client, block):
        stopwatch = Stopwatch()
        # One block ahead, so that the daemon always has something to read.
        client.queue(block)
        while not self._stop.is_set():
            assert stopwatch.seconds < LONGEST_RUN
            assert client.echoes(block), f"{client.name} got other bytes than it sent"
            self._blocks_done[index] += 1

    def wait_for_progress(self):
        """Returns once every stream has had one more block back."""
        before = list(self._blocks_done)

        def all_moved():
            for run in self._runs:
                if run.done():
                    run.result()
            return all(now > then for now, then in zip(self._blocks_done, before))

        wait_until(all_moved, "every stream to move")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        for run in self._runs:
            run.result()
