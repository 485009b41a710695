"""The pages of docs/reference/, so that the tests can hold them against the programs."""

import re

from .launcher import SOURCE_ROOT


def section(page, title):
    """The text under a heading, with its subsections."""
    text = (SOURCE_ROOT / f"docs/reference/{page}.md").read_text()
    return re.search(rf"^(#+) {title}\n(.*?)(?=^(?!\1#)#+ |\Z)", text, re.M | re.S)[2]
