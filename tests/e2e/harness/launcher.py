"""Starting the binary under test, which the variable ECHOD names."""

import contextlib
import functools
import itertools
import json
import os
import subprocess
from pathlib import Path

import pytest

from . import settings as settings_file
from .daemon import Daemon
from .waiting import PATIENCE

SOURCE_ROOT = Path(__file__).resolve().parents[3]
DEFAULTS = {"address": "127.0.0.1", "port": 0, "worker_threads": 2, "log_level": "debug"}
SANITIZER_OPTIONS = {
    "UBSAN_OPTIONS": "print_stacktrace=1",
    "TSAN_OPTIONS": "atexit_sleep_ms=0",
}
# The tests may themselves run in a service, whose manager the daemon must not reach.
SYSTEMD_VARIABLES = ("NOTIFY_SOCKET", "LISTEN_", "WATCHDOG_", "RUNTIME_DIRECTORY")

EXIT_FAILURE, EXIT_USAGE, EXIT_SETTINGS = 1, 64, 78


def binary():
    if "ECHOD" not in os.environ:
        pytest.exit("set ECHOD to the binary to test, or run make check", returncode=2)
    return Path(os.environ["ECHOD"]).resolve()


def built(path):
    """Another product of the build that made the binary."""
    if not (binary().parent / "config.status").exists():
        pytest.skip("ECHOD is not in a build directory")
    return binary().parent / path


@functools.cache
def is_sanitized():
    image = binary().read_bytes()
    return b"__asan_init" in image or b"__tsan_init" in image


def skip_memory_bound_if_sanitized():
    """Call it last, so that the rest of the test still runs under the sanitizers."""
    if is_sanitized():
        pytest.skip("only the memory bound is skipped: a sanitizer's own memory would swamp it")


def _environment(extra):
    environment = {name: value for name, value in os.environ.items()
                   if not name.startswith(SYSTEMD_VARIABLES)} | (extra or {})
    for name, options in SANITIZER_OPTIONS.items():
        environment[name] = f"{environment.get(name, '')}:{options}"
    return environment


class Launcher(contextlib.ExitStack):
    """Runs echod in one test's directory. A wrapper is a command that ends by executing echod."""

    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self.program = binary()
        self._serial = itertools.count()

    def write(self, content):
        """A new settings file with exactly this text or these bytes."""
        path = self.directory / f"echod-{next(self._serial)}.conf"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def config(self, **settings):
        """A new settings file, on top of DEFAULTS. None removes one of those."""
        return self.write(settings_file.render(DEFAULTS | settings))

    def spawn(self, *arguments, wrapper=(), env=None, pass_fds=()):
        """Starts a daemon with exactly these arguments, and does not wait for it."""
        daemon = Daemon([*wrapper, self.program, *map(str, arguments)],
                        self.directory / f"echod-{next(self._serial)}.log", env=_environment(env),
                        pass_fds=pass_fds)
        self.callback(daemon.check_clean_exit)
        return daemon

    def launch(self, settings, *arguments, **options):
        """Starts a daemon on a file of its own, which it can `edit`, and does not wait for it."""
        path = self.config(**settings)
        daemon = self.spawn("-c", path, *arguments, **options)
        daemon.config_path, daemon.settings = path, DEFAULTS | settings
        return daemon

    def start(self, *arguments, wrapper=(), env=None, **settings):
        """A daemon that is ready to serve."""
        return self.launch(settings, *arguments, wrapper=wrapper, env=env).wait_until_ready()

    def run(self, *arguments, wrapper=()):
        """Runs an echod that is expected to end by itself."""
        result = subprocess.run([*wrapper, binary(), *map(str, arguments)], env=_environment(None),
                                stdin=subprocess.DEVNULL, capture_output=True, errors="replace",
                                timeout=PATIENCE)
        assert "Sanitizer" not in result.stderr and "runtime error" not in result.stderr
        return result

    def tell(self, daemon, *words):
        """Runs a command on the daemon's control_socket, and returns its JSON answer."""
        result = self.run("-c", daemon.config_path, *words, "--json")
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout)

    def refusal(self, *arguments, status=EXIT_SETTINGS, wrapper=()):
        """Insists that echod refuses to start. Returns what it said."""
        result = self.run(*arguments, wrapper=wrapper)
        assert result.returncode == status, result.stderr
        assert result.stdout == ""
        assert "info listening" not in result.stderr
        return result.stderr

    def effective(self, content, *arguments):
        """What --print-config makes of a file with this content."""
        result = self.run("-c", self.write(content), "--print-config", *arguments)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout
