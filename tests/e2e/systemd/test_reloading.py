"""systemctl reload: its verdict, new addresses and renewed keys."""

import socket
import ssl
import syslog

import pytest

from harness.clients import tls_context

from .package import SOURCE
from .unit import PORT

pytestmark = pytest.mark.slow

LETSENCRYPT = "/etc/letsencrypt"


def test_a_failed_reload_says_why_and_changes_nothing(service):
    service.start()
    client = service.served_client()
    pid = service["MainPID"]
    missing = {"ssl": True, "ssl_certificate": "/etc/absent.pem", "ssl_key": "/etc/absent.key"}
    with socket.create_server(("127.0.0.1", 8009)):
        for settings, reason in [({"prot": 8008}, "unknown key prot"), (missing, "/etc/absent"),
                                 ({"port": 8009}, "in use")]:
            service.configure(**settings)
            assert service.fails_to("reload")
            assert service.wait_for_line(reason)[0] == syslog.LOG_ERR
            assert (service["ActiveState"], service["MainPID"]) == ("active", pid)
            assert "the last reload failed" in service["StatusText"]
            assert client.echoes() and service.connect().echoes()

    service.configure(port=8008)
    service.systemctl("reload")
    assert "failed" not in service["StatusText"]
    assert client.echoes() and service.connect(8008).echoes() and service.refuses(PORT)


@pytest.mark.parametrize("verb", ["reload", "restart"])
def test_the_address_narrows_and_widens(service, verb):
    service.start(address="*")
    clients = [service.served_client(PORT, host) for host in ("127.0.0.1", "127.0.0.2")]
    for address in "127.0.0.1", "*":
        service.configure(address=address)
        service.systemctl(verb)
        assert service.connect().echoes()
        assert service.refuses(PORT, "127.0.0.2") == (address != "*")
        assert all(client.echoes() for client in clients)
    assert service["NRestarts"] == "0"


def renew(container, identity, serial):
    """Lays the files out as certbot does."""
    for name, source in ("fullchain", identity.certificate), ("privkey", identity.key):
        archived = f"archive/example.org/{name}{serial}.pem"
        container.write(f"{LETSENCRYPT}/{archived}", source.read_bytes())
        container.run(f"cd {LETSENCRYPT}; mkdir -p live/example.org; chmod 700 live archive; "
                      f"ln -sf ../../{archived} live/example.org/{name}.pem")
    container.run(f"chmod 600 {LETSENCRYPT}/archive/example.org/privkey*")


def test_the_certbot_recipe_serves_a_renewed_root_only_key(service, authority):
    def is_served(identity):
        client = service.served_client(tls=tls_context(authority.root))
        return (ssl.DER_cert_to_PEM_cert(client.tls.getpeercert(binary_form=True))
                in identity.certificate.read_text())

    first, second = authority.issue("first"), authority.issue("second")
    renew(service.container, first, 1)
    service.drop_in((SOURCE / "deploy/systemd/certbot.conf").read_text())
    service.start(ssl=True, ssl_certificate="/run/echod/fullchain.pem",
                  ssl_key="/run/echod/privkey.pem")
    assert is_served(first)
    older = service.served_client(tls=tls_context(authority.root))

    renew(service.container, second, 2)
    service.systemctl("reload")
    assert is_served(second) and older.echoes()
    service.systemctl("restart")
    assert is_served(second)

    as_nobody = service.container.run("runuser -u nobody cat /run/echod/privkey.pem", check=False)
    assert "Permission denied" in as_nobody.stdout
    service.systemctl("stop")
    service.container.run("test ! -e /run/echod")
