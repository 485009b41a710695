"""Settings files, to and from Python values."""

import json
import re


def _render_value(value):
    if isinstance(value, dict):
        return "{ " + render(value, " ") + "}"
    if isinstance(value, list):
        return "( " + ", ".join(map(_render_value, value)) + " )"
    return json.dumps(value, default=str, ensure_ascii=False)


def render(settings, separator="\n"):
    """A key whose value is None is left out."""
    return "".join(f"{key} = {_render_value(value)};{separator}"
                   for key, value in settings.items() if value is not None)


def values(text, key):
    """Every value that printed settings give this key, at any depth."""
    found = re.findall(rf'^ *{key} = (.*);$', text, re.M)
    return [json.loads(value) for value in found]
