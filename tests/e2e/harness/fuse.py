"""Making one call fail in tests/failing/echod, which is echod with its calls wrapped."""

import mmap
import re

from .launcher import SOURCE_ROOT, built

FUNCTIONS = re.findall(r"^WRAP\((\w+)", (SOURCE_ROOT / "tests/failing/failing_calls.c").read_text(),
                       re.M)
MOST_FUNCTIONS = 64


class Fuse:
    def __init__(self, directory):
        self.program = built("tests/failing/echod")
        path = directory / "fuse"
        path.write_bytes(bytes(mmap.PAGESIZE))
        self.env = {"ECHOD_FAILING": str(path)}
        with path.open("r+b") as file:
            self._shared = memoryview(mmap.mmap(file.fileno(), 0)).cast("i")
        self.failed_calls = set()
        self._function = self._turn = 0
        self._counts = None

    def each_call(self, only=FUNCTIONS):
        """Runs the loop's body whole, then once for each call between `light` and `put_out`.

        Each function has a count of its own, so that timing cannot make one hide another.
        """
        yield
        for self._function, count in enumerate(self._counts):
            for self._turn in range(1, count + 1) if FUNCTIONS[self._function] in only else ():
                yield
                if self.failed_call:
                    self.failed_calls.add(self.failed_call)

    def light(self):
        self._counts = None
        for index in range(len(FUNCTIONS)):
            self._shared[2 + index] = 0
        self._shared[0], self._shared[1] = self._function, self._turn

    def put_out(self):
        self._shared[1] = 0
        self._counts = self._shared[2:2 + len(FUNCTIONS)].tolist()
        print(f"failed call: {self.failed_call}, number {self._turn}")

    @property
    def failed_call(self):
        count = (self._counts or self._shared[2:])[self._function]
        return FUNCTIONS[self._function] if 0 < self._turn <= count else None

    @property
    def largest_splice_out(self):
        return self._shared[2 + MOST_FUNCTIONS]
