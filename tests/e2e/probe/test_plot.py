"""echoprobe --plot. tests/unit/plot_test.c has the run of a week."""

import re
import signal
from xml.etree import ElementTree

import pytest

from harness import peers, probe
from harness.launcher import EXIT_USAGE


class Plot:
    def __init__(self, path):
        self.root = ElementTree.parse(path).getroot()
        self.text = " ".join("".join(self.root.itertext()).split())
        assert {each.tag.partition("}")[2] for each in self.root.iter()} <= {
            "svg", "style", "text", "rect", "path"}
        assert not re.search(r"\b(nan|inf)\b", path.read_text())

    def shapes(self, kind):
        return self.root.findall(f"*[@class='{kind}']")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "plot.svg"


@pytest.mark.parametrize("flags", ["ping -c 5 -i 0.01", "load -C 4 --threads 2 -d 0.2",
                                   "watch -c 5 -i 0.01"])
def test_plot_has_the_command_the_time_the_verdict_and_both_curves(echod, path, flags):
    path.write_text("an earlier plot " * 50_000)
    probe.text(f"{flags} --plot", port := echod.start().port, path)
    plot = Plot(path)
    assert f"$ echoprobe {flags} --plot {path} 127.0.0.1 {port}".replace(" ", "") in (
        plot.text.replace(" ", ""))
    assert re.search(r"Began at \d{4}-\S+Z \(UTC\).*PASS", plot.text)
    assert [bool(each.get("d")) for each in plot.shapes("s0 mean")] == [True, True]


@pytest.mark.slow
def test_recipe_records_a_fail_over_and_ctrl_c_writes_it(echod, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    active, standby = (echod.start(greeting=name, shutdown_timeout=0)
                       for name in ('<b>&"old', "new"))
    flags, _ = probe.recipe("watch --plot")
    with (peers.haproxy(tmp_path, f"server a 127.0.0.1:{active.port} check inter 200ms fall 2",
                        f"server b 127.0.0.1:{standby.port} backup") as port,
          probe.running(f"{flags} --json-lines", port) as child):
        probe.read_until(child, "old")
        active.stop()
        probe.read_until(child, '"event": "outage"')
        child.send_signal(signal.SIGINT)
        result = probe.parse(child.communicate()[0].splitlines()[-1])
    plot, outage = Plot(tmp_path / "drill.svg"), result["outages"][0]
    assert (f"{outage['start_seconds']:.3f} s into the run, and lasted {outage['seconds']:.3f} s"
            in plot.text)
    assert '<b>&"old first answered' in plot.text and "new first answered" in plot.text
    assert plot.shapes("outage") and plot.shapes("backend")


def test_hang_up_of_the_terminal_writes_it_too(echod, path):
    with probe.running("--plot", echod.start().port, path,
                       wrapper=["env", "--default-signal=HUP"]) as child:
        probe.read_until(child, "seq=1")
        child.send_signal(signal.SIGHUP)
        probe.finish(child)
    assert "PASS" in Plot(path).text


def test_failure_and_timeouts_are_drawn(echod, path):
    probe.text("-c 2 -i 0.01 --timeout 0.1 --plot", echod.start(service="discard").port, path,
               status=probe.EXIT_BAD_ECHO)
    plot = Plot(path)
    assert "FAIL: 2 of 2 messages timed out" in plot.text and plot.shapes("timeout")


def test_words_of_the_command_stay_text(echod, path):
    probe.text("-c 1 --plot", echod.start(greeting="a").port, path, "--expect-greeting",
               "</text><script>\x1bé&", status=probe.EXIT_BAD_ECHO)
    assert r"'</text><script>\x1b\xc3\xa9&'" in Plot(path).text


def test_file_that_cannot_be_written_is_an_error_before_the_run(echod, tmp_path):
    daemon = echod.start()
    for path in tmp_path, tmp_path / "missing/plot.svg", "--json":
        assert str(path) in probe.text("-c 1 --plot", daemon.port, path, status=EXIT_USAGE)[1]
    assert not daemon.log.find("opened")
    assert "No space left" in probe.text("-c 1 --plot /dev/full", daemon.port, status=1)[1]
