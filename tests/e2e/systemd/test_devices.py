"""The test authority and pre-shared keys, under the unit's sandbox."""

import re

import pytest

from harness.clients import tls_context
from harness.launcher import SOURCE_ROOT

from .unit import PORT

pytestmark = pytest.mark.slow


def test_authority_is_the_services_own_and_root_issues_beside_it(service, tmp_path):
    run = service.container.run
    service.configure(ssl=True, ssl_authority="/var/lib/echod", ssl_client_auth="require",
                      ssl_key_log="/var/lib/echod/keys.log")
    run("echod --check && ! echod --issue early && test ! -e /var/lib/echod")
    service.systemctl("start")
    run("mkdir /srv/desk && cd /srv/desk && SUDO_UID=65534 SUDO_GID=65534 echod --issue device")
    for name in "ca.pem", "device.pem", "device.key":
        (tmp_path / name).write_text(
            service.container.output(f"runuser -u nobody cat /srv/desk/{name}") + "\n")
    context = tls_context(ca=tmp_path / "ca.pem")
    context.load_cert_chain(tmp_path / "device.pem", tmp_path / "device.key")
    for verb in "reload", "restart", "stop", "start":
        service.systemctl(verb)
        assert verb == "stop" or service.served_client(tls=context)
        service.close_clients()
    run("test -s /var/lib/echod/keys.log")
    assert not [line for _, line in service.journal() if "cannot list the addresses" in line]


def test_the_manuals_backup_restores_the_authority_on_a_new_machine(service, tmp_path):
    page = (SOURCE_ROOT / "docs/running.md").read_text()
    backup, restore = ("cd /root\n" + block.replace("sudo ", "")
                       for block in re.findall(r"```sh\n([^`]*echod-authority[^`]*)```", page))
    service.start(ssl=True, ssl_authority="/var/lib/echod")
    (tmp_path / "ca.pem").write_text(service.container.output("cat /var/lib/echod/ca.pem"))
    service.container.run(backup)
    assert service.container.output("stat -c %a /root/echod-authority.tar") == "600"
    for loss in "rm -r /var/lib/private/echod /var/lib/echod", "rm /var/lib/echod/*":
        service.systemctl("stop")
        service.container.run(loss)
        service.container.run(restore)
        assert service.served_client(tls=tls_context(ca=tmp_path / "ca.pem"))
        service.close_clients()


def test_the_greeting_and_new_certificates_follow_the_hosts_name(service, tmp_path):
    service.start(ssl=True, ssl_authority="/var/lib/echod", greeting="{host}")
    (tmp_path / "ca.pem").write_text(service.container.output("cat /var/lib/echod/ca.pem"))
    service.container.run("hostname renamed && systemctl reload echod")
    client = service.connect(tls=tls_context(ca=tmp_path / "ca.pem"))
    assert client.receive_line() == "renamed\n"
    assert ("DNS", "renamed") in client.tls.getpeercert()["subjectAltName"]


def test_keys_stay_private_with_the_manuals_drop_in(service, dtls_client, psk):
    manual = (SOURCE_ROOT / "docs/reference/echod.conf.md").read_text()
    drop_in, source = re.search(r"\[Service\]\nLoadCredential=.*:(.*)\n", manual).group(0, 1)
    service.container.write(source, f"{psk[0]}:{psk[1].hex()}\n")
    service.container.run(f"chmod 600 {source}")
    service.drop_in(drop_in)
    service.start(protocol="udp", dtls=True,
                  ssl_psk_file=re.search(r'ssl_psk_file = "(.*)"', manual)[1])
    service.systemctl("reload")
    client = dtls_client(PORT, psk=psk, ciphers="kPSK").handshake()
    assert client.echoes()
    service.systemctl("restart")
    with pytest.raises(EOFError):
        client.receive()
    assert dtls_client(PORT, psk=psk, ciphers="kPSK").handshake().echoes()
