"""Making one call fail in tests/failing/echod, which is echod with its calls wrapped."""

import itertools
import mmap
import struct

from .launcher import built

LAYOUT = struct.Struct("i60s")


class Fuse:
    def __init__(self, directory):
        self.program = built("tests/failing/echod")
        path = directory / "fuse"
        path.write_bytes(bytes(LAYOUT.size))
        self.env = {"ECHOD_FAILING": str(path)}
        with path.open("r+b") as file:
            self._shared = mmap.mmap(file.fileno(), 0)
        self.failed_calls = set()
        self._count = 0

    def each_call(self):
        """Runs the loop's body once for each call between its `light` and `put_out`."""
        for self._count in itertools.count(1):
            yield
            if not self.failed_call:
                return
            self.failed_calls.add(self.failed_call)

    def light(self):
        LAYOUT.pack_into(self._shared, 0, self._count, b"")

    def put_out(self):
        self._shared[:4] = bytes(4)
        # pytest shows this only for a test that failed.
        print(f"call {self._count}: {self.failed_call}")

    @property
    def failed_call(self):
        return LAYOUT.unpack_from(self._shared)[1].rstrip(b"\0").decode()
