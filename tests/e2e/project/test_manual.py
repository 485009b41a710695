"""The reference, the manual pages and the sample file, held against the daemon."""

import re
import subprocess
from collections import namedtuple

import pytest

from harness.clients import Client, open_socket
from harness.launcher import SOURCE_ROOT, built
from harness.machine import require_program
from harness.reference import section
from harness.waiting import PATIENCE

Key = namedtuple("Key", "name default range scope applied_by")

SAMPLE = (SOURCE_ROOT / "conf/echod.conf").read_text()
FLAG_IN_HELP = re.compile(r"^  (?:-(\w), |    )--([\w-]+)", re.M)
FLAG_HEADING = re.compile(r"^#+ (?:`-(\w)`, )?`--([\w-]+)`", re.M)


@pytest.fixture
def table():
    text = subprocess.check_output([built("tests/settings_table")], text=True, timeout=PATIENCE)
    return {line.split("\t")[0]: Key(*line.split("\t")) for line in text.splitlines()}


@pytest.fixture
def entries():
    return re.findall(r"^#### `(\w+)`\n(.*?)(?=^#|\Z)", section("echod.conf", "Settings"),
                      re.M | re.S)


@pytest.mark.parametrize("page", ["echod.8", "echod.conf.5", "echoprobe.1"])
def test_page_is_clean_roff(page):
    path = built(f"man/{page}")
    assert not re.search(r"@\w+@", path.read_text())
    result = subprocess.run([require_program("mandoc"), "-Tlint", "-Wwarning", path],
                            capture_output=True, text=True, timeout=PATIENCE)
    # These depend on the pages that the machine has installed, and on its clock.
    findings = [line for line in (result.stdout + result.stderr).splitlines()
                if not re.search("manual not found|outdated mandoc.db|date in the future", line)]
    assert findings == []


def test_manual_has_one_entry_for_each_key(table, entries):
    assert "port" in table
    assert sorted(name for name, _ in entries) == sorted(table)


def test_each_entry_has_a_meaning_advice_and_the_facts_of_the_table(table, entries):
    assert entries
    for name, text in entries:
        prose, facts = " ".join(text.replace("`", "").split()).split(" **Default:** ")
        key = table[name]
        assert facts == (f"{'unset' if key.default == 'none' else key.default}. "
                         f"**Range:** {key.range}." + " Top level only." * (key.scope == "process")
                         + " Needs a restart." * (key.applied_by == "restart")), name
        assert ". " in prose, name


def test_manual_has_the_flags_of_the_help(echod):
    in_help = FLAG_IN_HELP.findall(echod.run("--help").stdout)
    assert ("c", "config") in in_help
    assert FLAG_HEADING.findall(section("echod", "Flags")) == in_help


def test_manual_of_echoprobe_has_the_commands_and_flags_of_its_help():
    def output_of(*words):
        return subprocess.check_output([built("echoprobe"), *words], text=True, timeout=PATIENCE)

    commands = re.findall(r"^  (\w+) ", output_of("--help"), re.M)
    in_help = set(FLAG_IN_HELP.findall(
        output_of("--common-flags") + "".join(output_of(each, "--help") for each in commands)))
    assert {("c", "count"), ("", "udp")} < in_help
    assert set(FLAG_HEADING.findall(section("echoprobe", "Flags"))) == in_help
    assert re.findall(r"^### (\w+)$", section("echoprobe", "Commands"), re.M) == commands


@pytest.mark.parametrize("prefix, title", [("CLOSED", "Close reasons"),
                                           ("DROPPED", "Drop reasons")])
def test_manual_has_every_reason(prefix, title):
    reasons = re.findall(rf'\[{prefix}_\w+\] = "(\w+)"',
                         (SOURCE_ROOT / "src/echod/listener/counters.c").read_text())
    assert reasons
    assert re.findall(r"^- `(\w+)`", section("echod", title), re.M) == reasons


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
    assert set(re.findall(r"^- `(\w+){(.*?)}`", section("echod", "Metrics"), re.M)) == served


def test_manual_has_the_greeting_fields_that_the_daemon_offers(echod):
    refusal = echod.refusal("--check", "-c", echod.config(greeting="{nothing}"))
    offered = re.findall(r"{[\w:]+}", re.search(r"so use (.*);", refusal)[1])
    assert "{host}" in offered
    assert re.findall(r"^- `({.*?})`", section("echod.conf", "Greeting"), re.M) == offered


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
    example = re.search(r"```text\n(.*?)```", section("echod.conf", "Several listeners"), re.S)[1]
    assert 'name = "secure";' in echod.effective(example)


def anchors_of(page):
    """As GitHub makes them of the headings."""
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            for title in re.findall(r"^#+ (.*)", page.read_text(), re.M)}


def test_every_link_of_the_docs_has_its_target():
    pages = [*SOURCE_ROOT.glob("*.md"), *SOURCE_ROOT.glob("docs/**/*.md")]
    links = [(page, *link) for page in pages
             for link in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text())]
    assert len(links) > 50
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), (page, path)
        assert not anchor or anchor in anchors_of(target), (page, path, anchor)
