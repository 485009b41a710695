"""Waiting for events."""

import time

# Only a failing test waits this long, so it can be generous to a loaded machine.
PATIENCE = 30
# The main thread's clock is coarse, so its timers may fire this early.
TICK = 0.02


def wait_until(condition, what, timeout=PATIENCE):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    pause = 0.0005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.02)
    return value


class Stopwatch:
    def __init__(self):
        self._start = time.monotonic()

    @property
    def seconds(self):
        return time.monotonic() - self._start
