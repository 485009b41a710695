"""A client without tickets resumes, however its last connection ended."""

import ssl

import pytest

from harness.clients import tls_context


def resumptions(daemon):
    return [each["resumed"] for each in daemon.log.wait_for_many(2, "tls established")]


@pytest.mark.parametrize("ending", ["reset", "close", "idle_timeout"])
def test_over_tls(echod, tls, ending):
    daemon = echod.start(**tls, idle_timeout=0.2 if ending == "idle_timeout" else 0)
    context = tls_context(version=ssl.TLSVersion.TLSv1_2)
    context.options |= ssl.OP_NO_TICKET
    first = daemon.connect(context=context)
    if ending == "idle_timeout":
        first.receive_to_end()
    first.reset() if ending == "reset" else first.close()
    daemon.wait_for_close(first)
    daemon.connect(context=context, session=first.tls.session)
    assert resumptions(daemon) == ["false", "true"]


def test_over_dtls_from_the_same_port(echod, dtls, dtls_client):
    daemon = echod.start(**dtls)
    first = dtls_client(daemon.port).take_no_ticket().handshake()
    assert dtls_client(daemon.port, over=first.socket).take_no_ticket(first).handshake().echoes()
    assert resumptions(daemon) == ["false", "true"]
