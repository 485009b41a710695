"""The daemon's log, as events that a test can wait for."""

import re

from .waiting import wait_until

LEVELS = ["error", "warning", "info", "debug", "trace"]
FIELD = re.compile(r' (\w+)=("(?:[^"\\]|\\.)*"|\S+)')
LINE = re.compile(
    r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z "
    rf"(?P<level>{'|'.join(LEVELS)}) (?P<message>[^=]+?)(?P<fields>(?:{FIELD.pattern})*)"
)


class Event(dict):
    """One line: a level, a message, and its key=value pairs as items."""

    def __init__(self, match):
        super().__init__((key, value.removeprefix('"').removesuffix('"'))
                         for key, value in FIELD.findall(match["fields"]))
        self.level = match["level"]
        self.message = match["message"]
        self.line = match[0]

    def __bool__(self):
        return True

    def __repr__(self):
        return self.line


class Log:
    """Follows a file, to which the daemon drops no line."""

    def __init__(self, path, is_finished, await_writer=lambda: None):
        self._await_writer = await_writer
        self._path = path
        self._is_finished = is_finished
        self._offset = 0
        self._events = []
        self._other_lines = []

    def _catch_up(self):
        self._await_writer()
        with self._path.open("rb") as file:
            file.seek(self._offset)
            fresh = file.read()
        whole_lines = fresh[:fresh.rfind(b"\n") + 1]
        self._offset += len(whole_lines)
        for line in whole_lines.decode(errors="replace").splitlines():
            if match := LINE.fullmatch(line):
                self._events.append(Event(match))
            else:
                self._other_lines.append(line)

    @property
    def text(self):
        self._await_writer()
        return self._path.read_text(errors="replace")

    @property
    def events(self):
        self._catch_up()
        return list(self._events)

    @property
    def other_lines(self):
        """What is not in the log's format: start-up errors and sanitizer reports."""
        self._catch_up()
        return list(self._other_lines)

    def take_other_lines(self, count):
        """Exactly so many, so that a sanitizer report cannot leave with them."""
        lines = self.other_lines
        assert len(lines) == count, lines
        self._other_lines.clear()
        return lines

    def find(self, message, **fields):
        return [event for event in self.events if event.message == message
                and all(event.get(key) == str(value) for key, value in fields.items())]

    def at_least(self, level):
        """The events of this level and the graver ones."""
        wanted = LEVELS[:LEVELS.index(level) + 1]
        return [event for event in self.events if event.level in wanted]

    def wait_for(self, message, **fields):
        return self.wait_for_many(1, message, **fields)[0]

    def wait_for_many(self, count, message, **fields):
        what = f"{count} of '{message}' {fields}"

        def enough():
            was_finished = self._is_finished()
            found = self.find(message, **fields)
            if len(found) >= count:
                return found
            assert not was_finished, f"echod ended before {what}:\n{self.text[-4000:]}"
            return None

        return wait_until(enough, what)
