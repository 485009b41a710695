"""The README's examples work as they are written."""

import re

import pytest

from harness.launcher import SOURCE_ROOT

pytestmark = pytest.mark.slow

README = (SOURCE_ROOT / "README.md").read_text()


def block(language, beginning):
    [text] = re.findall(rf"```{language}\n({re.escape(beginning)}.*?)```", README, re.S)
    return text


def typed(beginning):
    """The commands of a transcript."""
    return re.findall(r"^\$ (.*)", block("console", f"$ {beginning}"), re.M)


def type_in(service, *commands):
    return service.container.run("\n".join(commands).replace("sudo ", "")).stdout


def test_settings_add_udp_and_tls(service):
    type_in(service, block("sh", "sudo make").splitlines()[1])
    service.container.write("/etc/echod.conf", (SOURCE_ROOT / "conf/echod.conf").read_text()
                            + block("text", "listeners"))
    said = type_in(service, *typed("sudo echod --check"), "echoprobe -c 1 --udp localhost 8007")
    assert "warning" not in said and said.count("1 sent, 1 received") == 2


def test_mutual_tls(service):
    folder, start = typed("cd ")
    until_ready = "until grep -q ready log; do sleep 0.1; done"
    assert "1 sent, 1 received" in type_in(service, folder, ": >log", start.replace("&", "2>log &"),
                                           until_ready, *typed("echod -o"))


def test_an_injected_delay_shows(service):
    service.systemctl("start")
    said = type_in(service, "cd /root", *typed("(sleep"), "test -s delay.svg")
    assert "healed" in said and float(re.search(r"slowest echo took (\S+)", said)[1]) >= 200


def test_check_prints_the_tests_that_the_page_shows(service):
    service.systemctl("start")
    names = re.compile(r"^(?:ok|warn|FAIL) +(\S+)", re.M)
    shown = names.findall(block("console", "$ socat"))
    assert shown
    assert names.findall(service.container.output("echoprobe check localhost 8007")) == shown
