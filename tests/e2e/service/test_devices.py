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


def test_keys_stay_private_with_the_manuals_drop_in(service, dtls_client, psk):
    manual = (SOURCE_ROOT / "man/echod.conf.5.in").read_text()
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
