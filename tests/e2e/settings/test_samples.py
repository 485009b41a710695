"""Every sample settings file, saved again as editors and people do."""

import re

import pytest

from harness.launcher import SOURCE_ROOT
from harness.settings import values

# certbot.conf is a drop-in for systemd.
SAMPLES = [path for folder in ("conf", "deploy") for path in sorted(SOURCE_ROOT.glob(
    f"{folder}/**/*.conf")) if path.name != "certbot.conf"]
KEY = re.compile(r"\b\w+(?= = )")

SAME = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "no last line end": lambda text: text.rstrip().encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n")).encode(),
    "tabs and trailing blanks": lambda text: text.replace(" = ", "\t=\t").replace(
        "\n", " \t\n  ").encode(),
    "no blanks": lambda text: text.replace(" = ", "=").encode(),
    "upper-case keys": lambda text: KEY.sub(lambda key: key[0].upper(), text).encode(),
    "capitalised keys": lambda text: KEY.sub(lambda key: key[0].title(), text).encode(),
    "accents in a comment": lambda text: f"# Geändert von José\n{text}".encode(),
    "latin-1 in a comment": lambda text: b"# Ge\xe4ndert von Jos\xe9\n" + text.encode(),
}


@pytest.fixture(params=SAMPLES, ids=lambda path: str(path.relative_to(SOURCE_ROOT)))
def sample(request):
    return request.param.read_text()


def test_ordinary_variants_give_the_clean_result(echod, sample):
    clean = echod.effective(sample)
    assert [name for name, save in SAME.items() if echod.effective(save(sample)) != clean] == []


def test_utf_16_is_refused_naming_it(echod, sample):
    assert "UTF-16" in echod.refusal("--print-config", "-c", echod.write(sample.encode("utf-16")))


def test_accents_in_a_greeting_are_kept(echod):
    assert values(echod.effective('greeting = "Grüße, José";'), "greeting") == ["Grüße, José"]
    assert echod.start(greeting="Grüße").connect().receive_line() == "Grüße\n"


def test_greeting_in_latin_1_is_refused_naming_the_encoding(echod):
    config = echod.write('greeting = "Grüße";'.encode("latin-1"))
    assert "UTF-8" in echod.refusal("-t", "-c", config)


def test_every_shipped_limit_on_connections_frees_the_places_of_clients_that_vanish():
    files = [*SAMPLES, *SOURCE_ROOT.glob("deploy/**/*.yaml")]
    limited = [text for text in (path.read_text() for path in files)
               if re.search(r"^ *max_connections\w* = [1-9]", text, re.M)]
    assert limited
    for text in limited:
        assert re.search(r"^ *(tcp_keepalive|idle_timeout) = [1-9]", text, re.M)
