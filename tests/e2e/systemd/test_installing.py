"""From a package or a clone to a running, confined service."""

import re
import subprocess

import pytest

from harness.machine import require_program

from .package import SOURCE

pytestmark = pytest.mark.slow


def netcat(container, port):
    return container.output(f"echo hello | nc -N localhost {port}")


def test_a_clone_installs_a_service_that_reads_etc(container, tmp_path):
    if not (SOURCE / ".git").exists():
        pytest.skip("the source tree is no git checkout")
    # The checkout may be another user's, since this test runs as root.
    trust = tmp_path / "gitconfig"
    trust.write_text("[safe]\ndirectory = *\n")
    subprocess.run([require_program("git"), "clone", "--quiet", SOURCE, tmp_path / "echod"],
                   env={"GIT_CONFIG_GLOBAL": trust}, check=True)
    container.run("tar -x -C /root",
                  stdin=subprocess.check_output(["tar", "-c", "-C", tmp_path, "echod"]))
    container.run("cd /root/echod; autoreconf --install; ./configure && make && make install")

    container.run("systemctl start echod")
    assert netcat(container, 8007) == "hello"
    container.run("sed -i 's/^port = 8007/port = 8008/' /etc/echod.conf; systemctl reload echod")
    assert netcat(container, 8008) == "hello"
    assert container.output("systemd-analyze verify --man=no echod.service echod.socket") == ""


def test_the_package_opens_no_port_until_the_admin_starts_it(service):
    for unit in "echod.service", "echod.socket":
        assert service.systemctl("show --value -p ActiveState", unit) == "inactive"
        assert service.systemctl("show --value -p UnitFileState", unit) == "disabled"
    assert service.refuses()
    service.container.run("dpkg --install /root/echod.deb")
    assert service.refuses()

    service.systemctl("start")
    assert netcat(service.container, 8007) == "hello"

    service.container.run("dpkg --remove echod")
    assert service.refuses()


def test_systemd_finds_the_units_correct_and_tight(service):
    output = service.container.output
    assert output("systemd-analyze verify --man=no echod.service echod.socket") == ""
    score = re.search(r"exposure level for echod.service: ([\d.]+)",
                      output("systemd-analyze security echod"))[1]
    print(f"the exposure is {score}")
    assert float(score) <= 1.6


def test_port_7_works_without_root(service):
    service.start(port=7)
    assert netcat(service.container, 7) == "hello"
    assert service.container.output(f"stat -c %u /proc/{service['MainPID']}") != "0"


def test_a_missing_settings_file_fails_the_start(service):
    service.container.run("rm /etc/echod.conf")
    assert service.fails_to("start") and service.refuses()
    service.wait_for_line("/etc/echod.conf", "No such file")
