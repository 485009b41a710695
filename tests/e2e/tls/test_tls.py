"""TLS sessions: records, endings and bad neighbours."""

import os
import ssl

import pytest

from harness.clients import client_hello, tls_context

TLS_1_2, TLS_1_3 = ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3
both_versions = pytest.mark.parametrize("version", [TLS_1_2, TLS_1_3], ids=["1.2", "1.3"])


@both_versions
def test_whole_records_and_a_short_one_are_all_echoed_before_silence(echod, tls, version):
    client = echod.start(**tls).connect(context=tls_context(version=version))
    for records in (0, 1, 2, 3, 4, 7, 8, 15, 16, 17, 32, 64):
        assert client.echoes(os.urandom(16384 * records + 576)), records


def test_many_tiny_records_in_one_segment_are_all_echoed(echod, tls):
    client = echod.start(**tls).connect()
    data = os.urandom(20_000)
    for byte in data:
        client.queue(bytes([byte]))
    is_intact = client.receive(len(data)) == data
    assert is_intact


@pytest.mark.parametrize("size", [5, 3_000_000])
def test_close_notify_is_answered_with_the_data_then_close_notify_then_fin(echod, tls, size):
    daemon = echod.start(**tls)
    client = daemon.connect(context=tls_context(version=TLS_1_3))
    data = os.urandom(size)
    client.queue(data)
    client.send_close_notify()
    is_intact = client.receive_to_end() == data
    assert is_intact
    client.close()
    assert daemon.wait_for_close(client)["reason"] == "eof"


@both_versions
@pytest.mark.parametrize("size", [5, 3_000_000])
def test_bare_fin_returns_the_data_and_logs_no_error(echod, tls, version, size):
    daemon = echod.start(**tls)
    client = daemon.connect(context=tls_context(version=version))
    data = os.urandom(size)
    client.queue(data)
    client.send_fin()
    is_intact = client.receive_until_fin() == data
    assert is_intact
    assert daemon.wait_for_close(client)["reason"] == "eof"
    assert daemon.log.at_least("warning") == []


@pytest.mark.parametrize("noise", [
    b"GET / HTTP/1.1\r\n\r\n", b"hello, echod\n", bytes(100), b"\x16\x03\x01\x00\x08" + b"\xff" * 8,
], ids=["http", "text", "zeros", "broken-hello"])
def test_noise_on_the_tls_port_leaves_a_good_session_untouched(echod, tls, noise):
    daemon = echod.start(worker_threads=1, **tls)
    good = daemon.connect()
    assert good.echoes()
    stranger = daemon.connect_tcp()
    stranger.send(noise)
    assert noise not in stranger.wait_until_dropped()
    stranger.close()
    assert daemon.wait_for_close(stranger)["reason"] == "tls_error"
    assert good.echoes() and good.echoes(os.urandom(100_000))


def test_forged_record_ends_only_its_own_session(echod, tls):
    daemon = echod.start(worker_threads=1, **tls)
    good, bad = daemon.connect(), daemon.connect()
    assert bad.echoes()
    bad.socket.send(b"\x17\x03\x03\x00\x20" + bytes(32) + b"left over for the next client")
    assert daemon.wait_for_close(bad)["reason"] == "tls_error"
    assert good.echoes(os.urandom(100_000))


def test_half_a_hello_does_not_hold_up_the_worker(echod, tls):
    daemon = echod.start(worker_threads=1, handshake_timeout=600, **tls)
    hello = client_hello()
    slow = daemon.connect_tcp()
    slow.send(hello[:50])
    assert daemon.connect().echoes()
    slow.send(hello[50:])
    assert slow.receive(3) == b"\x16\x03\x03"


@both_versions
def test_session_resumes_on_another_worker(echod, tls, version):
    daemon = echod.start(worker_threads=2, **tls)
    context = tls_context(version=version)
    first = daemon.connect(context=context)
    assert first.echoes()
    second = daemon.connect(context=context, session=first.tls.session)
    assert second.echoes() and second.tls.session_reused


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion.TLSv1_1 is deprecated")
def test_tls_1_1_is_refused_with_an_alert(echod, tls):
    context = tls_context(version=ssl.TLSVersion.TLSv1_1, ciphers="DEFAULT:@SECLEVEL=0")
    with pytest.raises(ssl.SSLError, match="ALERT_PROTOCOL_VERSION"):
        echod.start(**tls).connect(context=context)


def test_failed_handshake_is_logged_with_its_cause(echod, tls):
    daemon = echod.start(**tls)
    # The certificate's key is not RSA.
    with pytest.raises(ssl.SSLError, match="HANDSHAKE_FAILURE"):
        daemon.connect(context=tls_context(version=TLS_1_2, ciphers="aRSA"))
    assert "no shared cipher" in daemon.log.wait_for("tls handshake failed")["reason"]
