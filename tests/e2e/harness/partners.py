"""Other people's clients."""

import contextlib
import os
import select
import subprocess
import tempfile

from .waiting import PATIENCE, Stopwatch


def talk(command, line=b"hello, echod\n", repeat_after=PATIENCE, patience=PATIENCE):
    """Types a line into a client, again and again if asked, until it prints the line or exits.

    Returns whether it printed the line and exited 0 when input ended, and all that it printed.
    """
    with tempfile.TemporaryFile() as errors, subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors,
            bufsize=0) as client:
        try:
            output, is_due, stopwatch = b"", True, Stopwatch()
            # Input stays open meanwhile, since some clients quit at its end.
            while line not in output and stopwatch.seconds < patience:
                # A client that could not connect may be gone already.
                with contextlib.suppress(BrokenPipeError):
                    client.stdin.write(line * is_due)
                is_due = not select.select([client.stdout], [], [], repeat_after)[0]
                piece = b"" if is_due else os.read(client.stdout.fileno(), 65536)
                if not is_due and not piece:
                    break
                output += piece
            client.communicate(timeout=PATIENCE)
        finally:
            client.kill()
        errors.seek(0)
        text = (output + errors.read()).decode(errors="replace")
        # pytest shows this only for a test that failed.
        print(text)
        return line in output and client.returncode == 0, text


def converse(command, **options):
    return talk(command, **options)[0]
