"""Other people's clients."""

import contextlib
import os
import select
import subprocess
import tempfile

from .waiting import PATIENCE


def converse(command, line=b"hello, echod\n"):
    """Types a line into a client. True if it prints the line, and exits 0 when input ends."""
    with tempfile.TemporaryFile() as errors, subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors,
            bufsize=0) as client:
        try:
            # A client that could not connect may be gone already.
            with contextlib.suppress(BrokenPipeError):
                client.stdin.write(line)
            output = b""
            # Input stays open meanwhile, since some clients quit at its end.
            while line not in output and select.select([client.stdout], [], [], PATIENCE)[0]:
                if not (piece := os.read(client.stdout.fileno(), 65536)):
                    break
                output += piece
            client.communicate(timeout=PATIENCE)
        finally:
            client.kill()
        errors.seek(0)
        # pytest shows this only for a test that failed.
        print((output + errors.read()).decode(errors="replace"))
        return line in output and client.returncode == 0
