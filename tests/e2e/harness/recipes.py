"""The commands of docs/recipes.md, so that the tests run what the page says."""

from .launcher import SOURCE_ROOT

PAGE = (SOURCE_ROOT / "docs/recipes.md").read_text()


def command_on_the_page(part):
    """The words of the first command that has this text."""
    return next(line.split() for line in PAGE.splitlines() if line[:4] == "    " and part in line)
