"""Running echoprobe, which lies beside the echod under test."""

import contextlib
import functools
import json
import re
import subprocess

from .launcher import _environment, binary
from .recipes import command_on_the_page
from .reference import section
from .waiting import PATIENCE

EXIT_BAD_ECHO, EXIT_NO_CONNECTION = 1, 2


@contextlib.contextmanager
def running(flags, port, *more, host="127.0.0.1", stderr=subprocess.PIPE, wrapper=()):
    """`flags` is split at spaces. Paths go in `more`."""
    command = [*wrapper, binary().with_name("echoprobe"), *flags.split(), *more, host, port]
    with subprocess.Popen(list(map(str, command)), env=_environment(None), text=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=stderr) as child:
        try:
            yield child
        finally:
            child.kill()


def finish(child, status=0, patience=2 * PATIENCE):
    """Insists on the status, and on one complaint exactly if it is not 0. Returns both outputs."""
    output, errors = child.communicate(timeout=patience)
    assert child.returncode == status, (output, errors)
    assert re.fullmatch(r"echoprobe: .+\n" if status else "", errors), errors
    return output, errors


def text(flags, port, *more, status=0, **options):
    with running(flags, port, *more, **options) as child:
        return finish(child, status)


def _keys(value):
    if isinstance(value, dict):
        return set(value) | _keys(list(value.values()))
    return set().union(*map(_keys, value)) if isinstance(value, list) else set()


@functools.cache
def _keys_in_manual():
    return set(re.findall(r"`(\w+)`", section("echoprobe", "JSON")))


def parse(output):
    """Every object that a test sees is held against the manual."""
    result = json.loads(output)
    assert _keys(result) - _keys_in_manual() == set()
    return result


def figures(flags, port, *more, status=0, **options):
    output, errors = text(flags + " --json", port, *more, status=status, **options)
    result = parse(output)
    assert result["ok"] == (status == 0)
    assert errors == (f"echoprobe: {result['error']['message']}\n" if status else "")
    return result


def counts(result):
    return tuple(result[key] for key in ("sent", "received", "lost", "late", "repeated"))


def read_until(child, word):
    assert any(word in line for line in iter(child.stdout.readline, ""))


def recipe(start):
    """The flags of a command in docs/recipes.md, and its port. The host is left out."""
    _, *flags, _, port = command_on_the_page(f"echoprobe {start}")
    return " ".join(flags).replace("'", ""), port
