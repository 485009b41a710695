"""The pattern of RFC 864, built here from the text of that document."""

import collections

PRINTABLE = bytes(range(0x20, 0x7f))


def pattern(size):
    ring = collections.deque(PRINTABLE)
    lines = []
    for _ in PRINTABLE:
        lines.append(bytes(ring)[:72] + b"\r\n")
        ring.rotate(-1)
    period = b"".join(lines)
    return (period * (size // len(period) + 1))[:size]


def is_pattern(data):
    """A plain verdict, which spares pytest from comparing megabytes for its report."""
    return data == pattern(len(data))
