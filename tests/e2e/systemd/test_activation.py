"""echod.socket starts the service on demand, and never overrules the settings."""

import syslog

import pytest

from .unit import PORT

pytestmark = pytest.mark.slow


def test_the_first_connection_starts_the_service(service):
    service.systemctl("start", "echod.socket")
    for _ in range(2):
        assert service["ActiveState"] == "inactive"
        assert service.connect().echoes()
        service.wait_for("ActiveState", "active")
        service.systemctl("stop")
    service.wait_for_line("listening", "activated=true")


def test_a_port_changed_in_the_file_takes_effect(service):
    service.configure(port=8008)
    service.systemctl("start", "echod.socket")
    assert service.connect(PORT).echoes() and service.connect(8008).echoes()
    assert service.wait_for_line("echod.socket has another port")[0] == syslog.LOG_WARNING

    for verb, old, new in ("reload", 8008, 8009), ("restart", 8009, 8010):
        service.configure(port=new)
        service.systemctl(verb)
        assert service.connect(new).echoes() and service.connect(PORT).echoes()
        assert service.refuses(old)


def test_a_socket_wider_than_the_address_is_refused(service):
    service.configure(address="127.0.0.1")
    service.systemctl("start", "echod.socket")
    assert service.fails_to("start")
    service.wait_for("ActiveState", "failed")
    assert (service["ExecMainStatus"], service["NRestarts"]) == ("78", "0")
    service.wait_for_line("echod.socket", "address")

    # A waiting client starts the service again and again, until systemd gives the socket up.
    assert not service.connect().is_served()

    service.drop_in("[Socket]\nListenStream=\nListenStream=127.0.0.1:8007\n", "echod.socket")
    service.systemctl("reset-failed", "echod.service echod.socket")
    service.systemctl("restart", "echod.socket")
    assert service.connect().echoes()


def test_a_restart_keeps_connections_and_the_socket_unit(service):
    service.systemctl("start", "echod.socket")
    client = service.served_client()
    for _ in range(2):
        pid = service["MainPID"]
        service.systemctl("restart")
        assert service["MainPID"] != pid
        assert client.echoes() and service.connect().echoes()

    assert service.systemctl("is-active", "echod.socket") == "active"


def test_a_restart_of_the_socket_moves_it_and_keeps_connections(service):
    service.systemctl("start", "echod.socket")
    client = service.served_client()
    service.configure(port=8008)
    service.drop_in("[Socket]\nListenStream=\nListenStream=8008\n", "echod.socket")
    service.systemctl("restart", "echod.socket")
    service.wait_for_line("listening", ":8008", "activated=true")
    assert client.echoes() and service.connect(8008).echoes() and service.refuses(PORT)

    service.close_clients()
    service.systemctl("stop", "echod.socket")
    assert service["ActiveState"] == "inactive" and service.refuses(8008)
