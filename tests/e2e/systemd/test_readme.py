"""The README's walk through the service works as it is written."""

import re

import pytest

from harness.launcher import SOURCE_ROOT

pytestmark = pytest.mark.slow

README = (SOURCE_ROOT / "README.md").read_text()


def block(language, beginning):
    [text] = re.findall(rf"```{language}\n({re.escape(beginning)}.*?)```", README, re.S)
    return text


def test_settings_give_mutual_tls_and_a_lossy_port(service):
    def type_in(commands, **options):
        return service.container.run("cd /root\n" + commands.replace("sudo ", ""), **options)

    type_in(block("sh", "sudo make").splitlines()[1])
    service.container.write("/etc/echod.conf", block("text", "listeners"))
    assert "warning" not in type_in(block("sh", "sudo echod --check")).stdout

    assert "3 sent, 3 received" in type_in(block("sh", "sudo echod --issue")).stdout
    stranger = type_in("echoprobe -c 1 --ca ca.pem localhost 8443", check=False)
    assert "certificate required" in stranger.stdout

    lossy = type_in(block("console", "$ echoprobe --udp").splitlines()[0][2:], check=False)
    assert lossy.returncode == 1
    assert 0 < int(re.search(r"100 sent, \d+ received, (\d+) lost", lossy.stdout)[1]) < 60


def test_check_prints_the_tests_that_the_page_shows(service):
    service.systemctl("start")
    names = re.compile(r"^(?:ok|warn|FAIL) +(\S+)", re.M)
    shown = names.findall(block("console", "$ echoprobe check"))
    assert shown
    assert names.findall(service.container.output("echoprobe check localhost 8007")) == shown
