"""The manual pages and the sample file, held against the daemon."""

import re
import subprocess
from collections import namedtuple

import pytest

from harness.clients import Client, open_socket
from harness.launcher import SOURCE_ROOT, built
from harness.machine import require_program
from harness.waiting import PATIENCE

Key = namedtuple("Key", "name default range scope applied_by")

SAMPLE = (SOURCE_ROOT / "conf/echod.conf").read_text()


def section(page, title):
    text = built(f"man/{page}").read_text()
    return re.search(rf"^\.(S[hs]) {title}\n(.*?)^\.(Sh|\1) ", text, re.M | re.S)[2]


@pytest.fixture
def table():
    text = subprocess.check_output([built("tests/settings_table")], text=True, timeout=PATIENCE)
    return {line.split("\t")[0]: Key(*line.split("\t")) for line in text.splitlines()}


@pytest.fixture
def entries():
    return re.findall(r"^\.It Ic (\w+)\n(.*?)(?=^\.(?:It Ic|El))",
                      section("echod.conf.5", "SETTINGS"), re.M | re.S)


@pytest.mark.parametrize("page", ["echod.8", "echod.conf.5", "echoprobe.1"])
def test_page_is_clean_mdoc(page):
    path = built(f"man/{page}")
    assert not re.search(r"@\w+@", path.read_text())
    result = subprocess.run([require_program("mandoc"), "-Tlint", path], capture_output=True,
                            text=True, timeout=PATIENCE)
    # These depend on the pages that the machine has installed, and on its clock.
    findings = [line for line in (result.stdout + result.stderr).splitlines()
                if not re.search("manual not found|outdated mandoc.db|date in the future", line)]
    assert findings == []


def test_manual_has_one_entry_for_each_key(table, entries):
    assert "port" in table
    assert sorted(name for name, _ in entries) == sorted(table)


def test_each_entry_has_a_meaning_the_facts_of_the_table_and_advice(table, entries):
    assert entries
    for name, text in entries:
        meaning, facts, advice = (" ".join(part.split()) for part in text.split(".br\n"))
        key = table[name]
        assert facts == (f"Default: {key.default}; range: {key.range}; scope: {key.scope}; "
                         f"applied by: {key.applied_by}."), name
        assert meaning and advice, name


def test_manual_has_the_flags_of_the_help(echod):
    in_help = re.findall(r"^  (?:-(\w), |    )--([\w-]+)", echod.run("--help").stdout, re.M)
    in_manual = re.findall(r"^\.It Fl (?:(\w) , )?-([\w-]+)", section("echod.8", "DESCRIPTION"),
                           re.M)
    assert ("c", "config") in in_help
    assert in_manual == in_help


def test_manual_of_echoprobe_has_the_commands_and_flags_of_its_help():
    def help_of(*command):
        return subprocess.check_output([built("echoprobe"), *command, "--help"], text=True,
                                       timeout=PATIENCE)

    manual = section("echoprobe.1", "DESCRIPTION")
    commands = re.findall(r"^  (\w+) ", help_of(), re.M)
    in_help = {flag for command in commands
               for flag in re.findall(r"^  (?:-(\w), |    )--([\w-]+)", help_of(command), re.M)}
    assert ("c", "count") in in_help
    assert set(re.findall(r"^\.It Fl (?:(\w) , )?-([\w-]+)", manual, re.M)) == in_help
    assert re.findall(r"^\.Ss (\w+)$", manual, re.M) == [*commands, "Thresholds"]


@pytest.mark.parametrize("prefix, title", [("CLOSED", "Close reasons"),
                                           ("DROPPED", "Drop reasons")])
def test_manual_has_every_reason(prefix, title):
    reasons = re.findall(rf'\[{prefix}_\w+\] = "(\w+)"',
                         (SOURCE_ROOT / "src/echod/listener/counters.c").read_text())
    assert reasons
    assert re.findall(r"^\.It Cm (\w+)", section("echod.8", title), re.M) == reasons


def test_manual_has_every_metric_with_its_labels(echod, tls):
    daemon = echod.start(metrics_port=0, **tls)
    host, port = daemon.log.wait_for("serving metrics")["address"].split(":")
    client = Client(open_socket(host, int(port)))
    client.send(b"GET /metrics HTTP/1.0\r\n\r\n")
    page = client.receive_to_end().decode()
    client.close()
    served = {(name, ",".join(re.findall(r'(\w+)="', labels)))
              for name, labels in re.findall(r"^(echod_\w+){(.*)}", page, re.M)}
    assert served
    assert set(re.findall(r"^\.It Va (\w+) Ns {(.*)}", section("echod.8", "Metrics"),
                          re.M)) == served


def test_manual_has_the_greeting_fields_that_the_daemon_offers(echod):
    refusal = echod.refusal("--check", "-c", echod.config(greeting="{nothing}"))
    offered = re.findall(r"{[\w:]+}", re.search(r"so use (.*);", refusal)[1])
    assert "{host}" in offered
    assert re.findall(r"^\.It ({.*})", section("echod.conf.5", "Greeting"), re.M) == offered


def test_sample_shows_real_keys_with_their_defaults(table):
    shown = re.findall(r"^#?(\w+) = (.*);$", SAMPLE, re.M)
    assert shown
    for name, value in shown:
        # A key without a default shows an example.
        assert table[name].default in (value, "none"), name


def test_sample_changes_nothing(echod):
    assert echod.effective(SAMPLE) == echod.effective("")


def test_sample_loads_with_every_example_switched_on(echod):
    uncommented = re.sub(r"^#(?! \S)", "", SAMPLE, flags=re.M)
    assert "port = 8443;" in echod.effective(uncommented)


def test_listeners_example_of_the_manual_loads(echod):
    example = re.search(r"^\.Bd.*?\n(.*?)^\.Ed", section("echod.conf.5", "Several listeners"),
                        re.M | re.S)[1]
    assert 'name = "secure";' in echod.effective(example)
