"""What the tests of deploy/ share."""

import contextlib
import http.client
import subprocess

from harness.launcher import SOURCE_ROOT
from harness.waiting import PATIENCE

DEPLOY = SOURCE_ROOT / "deploy"
ECHO_PORT, METRICS_PORT = 8007, 9807


def http_status(host, path, port=METRICS_PORT):
    with contextlib.closing(http.client.HTTPConnection(host, port, timeout=PATIENCE)) as client:
        client.request("GET", path)
        return client.getresponse().status


@contextlib.contextmanager
def running(log_path, *command):
    with log_path.open("wb") as log, subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as child:
        try:
            yield child
        finally:
            child.kill()
            # pytest shows this only for a test that failed.
            print(log_path.read_text(errors="replace")[-3000:])
