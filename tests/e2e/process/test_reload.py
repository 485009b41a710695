"""HUP applies new settings without dropping a connection, or changes nothing at all."""

import shutil
import signal
import socket
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.clients import Client, is_refused, open_socket
from harness.daemon import RELOAD_FAILED
from harness.streams import Streams

OTHER_LOOPBACK = "127.0.0.2"


def certificate_of(client):
    return client.tls.getpeercert(binary_form=True)


def leaf_of(identity):
    text = identity.certificate.read_text()
    return ssl.PEM_cert_to_DER_cert(text[:text.index(ssl.PEM_FOOTER)] + ssl.PEM_FOOTER)


@pytest.fixture
def taken_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        yield holder.getsockname()[1]


def test_streams_live_through_good_and_failed_reloads(echod, transport):
    daemon = echod.start(boss_threads=2, **transport)
    with Streams([daemon.connect(), daemon.connect()], block_size=100_003) as streams:
        for backlog in (10, 20, 30):
            daemon.reload(backlog=backlog)
            streams.wait_for_progress()
            assert "backlog" in daemon.refused_reload(backlog=-1)
            streams.wait_for_progress()
    assert daemon.process.accept_queue() == (0, 30)


def test_reloads_leak_no_descriptor(echod, taken_port):
    daemon = echod.start()
    baseline = daemon.process.descriptors_at_rest()
    for _ in range(5):
        daemon.reload(listeners=[{"name": "a"}, {"name": "b"}])
        daemon.refused_reload(listeners=[{"name": "c"}, {"name": "d", "port": taken_port}])
        daemon.reload(listeners=None)
    daemon.process.wait_for_descriptors(baseline)


def test_listener_is_added(echod):
    daemon = echod.start(listeners=[{"name": "old"}])
    port = daemon.port
    daemon.reload(listeners=[{"name": "new"}, {"name": "old"}])
    assert daemon.listener("old").port == port
    assert daemon.connect("new").echoes() and daemon.connect("old").echoes()


def test_removed_listener_refuses_new_clients_and_keeps_its_own(echod):
    daemon = echod.start(listeners=[{"name": "stays"}, {"name": "goes"}])
    port, client = daemon.listener("goes").port, daemon.connect("goes")
    assert client.echoes()
    daemon.reload(listeners=[{"name": "stays"}])
    assert is_refused(port)
    assert client.echoes() and daemon.connect("stays").echoes()


def test_changed_listener_serves_only_new_clients_the_new_way(echod, tls):
    daemon = echod.start()
    port, plain = daemon.port, daemon.connect()
    assert plain.echoes()
    daemon.reload(**tls)
    assert (daemon.port, daemon.listener().is_tls) == (port, True)
    assert daemon.connect().echoes() and plain.echoes()


def test_renewed_certificate_is_served(echod, authority, identity, tmp_path):
    files = {"ssl_certificate": tmp_path / "live.pem", "ssl_key": tmp_path / "live.key"}

    def install(issued):
        shutil.copy(issued.certificate, files["ssl_certificate"])
        shutil.copy(issued.key, files["ssl_key"])

    install(identity)
    daemon = echod.start(ssl=True, **files)
    earlier = daemon.connect()
    renewed = authority.issue("renewed")
    install(renewed)
    assert certificate_of(daemon.connect()) == leaf_of(identity)
    daemon.reload()
    assert certificate_of(daemon.connect()) == leaf_of(renewed)
    assert earlier.echoes()


def test_self_signed_certificate_survives(echod):
    daemon = echod.start(ssl=True)
    before = certificate_of(daemon.connect())
    daemon.reload()
    assert certificate_of(daemon.connect()) == before


@pytest.mark.parametrize("fault", ["syntax", "file gone", "certificate", "port", "worker_threads",
                                   "boss_threads", "control_socket"])
def test_failed_reload_changes_nothing(echod, tls, taken_port, socket_directory, fault):
    daemon = echod.start(listeners=[{"name": "old"}])
    client = daemon.connect()
    assert client.echoes()
    descriptors = daemon.process.descriptors_at_rest()
    new = {"name": "new"}
    changes, reason = {
        "syntax": ({}, "`backlog = = 1;`"),
        "file gone": ({}, "No such file"),
        "certificate": ({"listeners": [new, tls | {"ssl_certificate": "gone.pem"}]}, "gone.pem"),
        "port": ({"listeners": [new, {"port": taken_port}]}, f"{taken_port}: Address already"),
        "worker_threads": ({"worker_threads": 3}, "worker_threads changed from 2 to 3"),
        "boss_threads": ({"boss_threads": 2}, "boss_threads changed from 1 to 2"),
        "control_socket": ({"control_socket": socket_directory / "control"}, "needs a restart"),
    }[fault]
    daemon.edit(**{"listeners": [new], "log_level": "error", "max_connections": 1} | changes)
    if fault == "syntax":
        daemon.config_path.write_text(daemon.config_path.read_text() + "backlog = = 1;")
    if fault == "file gone":
        daemon.config_path.unlink()

    said = daemon.refused_reload()
    assert reason in said and str(daemon.config_path) in said
    assert daemon.process.descriptors_at_rest() == descriptors
    second = daemon.connect("old")
    assert second.echoes() and client.echoes()
    assert daemon.log.wait_for("opened", client=second.name)["listener"] == "old"


def test_address_narrows_and_widens_on_the_same_port(echod):
    daemon = echod.start(address="*")
    port, outsider = daemon.port, daemon.connect(host=OTHER_LOOPBACK)
    daemon.reload(address="127.0.0.1")
    assert daemon.port == port and is_refused(port, OTHER_LOOPBACK)
    assert daemon.connect().echoes() and outsider.echoes()
    daemon.reload(address="*")
    assert daemon.port == port
    assert daemon.connect().echoes() and daemon.connect(host=OTHER_LOOPBACK).echoes()


def count_lost_clients(port, step):
    """Clients come and go without a pause while the step is taken over and over."""
    is_done = threading.Event()

    def visit():
        lost = 0
        for _ in range(1000):
            try:
                with open_socket("127.0.0.1", port) as connection:
                    lost += not Client(connection).is_served()
            except OSError:
                lost += 1
            if is_done.is_set():
                break
        return lost

    with ThreadPoolExecutor(3) as pool:
        visitors = [pool.submit(visit) for _ in range(3)]
        try:
            for _ in range(100):
                step()
        finally:
            is_done.set()
    return sum(visitor.result() for visitor in visitors)


def test_change_of_address_loses_no_arriving_client(echod):
    daemon = echod.start(address="*", log_level="info")

    def there_and_back():
        daemon.reload(address="127.0.0.1")
        daemon.reload(address="*")

    assert count_lost_clients(daemon.port, there_and_back) == 0


def test_failed_change_of_address_loses_no_arriving_client(echod, taken_port):
    daemon = echod.start(listeners=[{"name": "a", "address": "*"}], log_level="info")
    daemon.edit(listeners=[{"name": "a", "address": "127.0.0.1"}, {"port": taken_port}])
    assert count_lost_clients(daemon.port, daemon.refused_reload) == 0


def test_port_is_not_left_open_to_sharing(echod):
    daemon = echod.start(address="*")
    daemon.reload(address="127.0.0.1")
    with daemon.process.borrow_listener() as listener:
        assert listener.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT) == 0


def test_unnamed_listeners_keep_their_free_ports(echod):
    daemon = echod.start(listeners=[{"backlog": 10}, {"backlog": 20}])
    ports = [listener.port for listener in daemon.listeners]
    daemon.reload()
    assert [listener.port for listener in daemon.listeners] == ports


def test_command_line_still_wins(echod):
    daemon = echod.start("-o", "backlog=11", backlog=22)
    daemon.reload(backlog=33)
    assert daemon.process.accept_queue() == (0, 11)


def test_log_level_changes(echod):
    daemon = echod.start(log_level="info")
    daemon.reload(log_level="debug")
    assert daemon.log.wait_for("opened", client=daemon.connect().name)


def test_cap_counts_earlier_connections_and_evicts_none(echod, transport):
    daemon = echod.start(max_connections=2, **transport)
    clients = [daemon.connect(), daemon.connect()]
    assert all(client.echoes() for client in clients)
    for cap in (2, 1):
        daemon.reload(max_connections=cap)
        assert not daemon.serves(daemon.connect_tcp())
        assert all(client.echoes() for client in clients)
    daemon.reload(max_connections=3)
    assert daemon.serves(daemon.connect_tcp()) and not daemon.serves(daemon.connect_tcp())


def test_problem_that_listeners_inherit_counts_once(echod):
    daemon = echod.start()
    daemon.refused_reload(ssl=True, ssl_certificate="gone.pem", listeners=[{"backlog": 1}] * 3)
    assert daemon.log.wait_for(RELOAD_FAILED)["problems"] == "1"


def test_problem_that_ends_as_the_overflow_notice_does_no_harm(echod):
    notice, line_size = "more problems follow; mend these first", 1022
    daemon = echod.start()

    def missing(path):
        return {"ssl": True, "ssl_certificate": path}

    before_path = daemon.refused_reload(listeners=[missing("/gone")]).index("/gone")
    filler = ("/gone" * 300)[:line_size - before_path - len(notice)]
    daemon.edit(listeners=[missing(filler + notice),
                           *(missing(f"/{number}" + "/gone" * 180) for number in range(100))])
    daemon.send_signal(signal.SIGHUP)
    daemon.log.wait_for(RELOAD_FAILED, problems=101)
    reasons = daemon.log.take_other_lines(len(daemon.log.other_lines))
    assert reasons[0].endswith(notice) and reasons[-1] == notice
    assert daemon.connect().echoes()
    assert echod.refusal("-c", daemon.config_path, "--check").splitlines() == reasons
