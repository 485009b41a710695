"""How the keys of a listener bear on each other: protocols, contradictions, lists."""

import re

import pytest

from harness.settings import render, values

TCP_ONLY = {
    "backlog": 7, "idle_timeout": 1.5, "tcp_keepalive": 30, "handshake_timeout": 3,
    "ssl": True, "ssl_certificate": "/chain.pem", "ssl_key": "/key.pem",
    "ssl_client_ca": "/ca.pem", "ssl_client_auth": "optional", "ssl_min_version": "1.0",
    "ssl_max_version": "1.3", "ssl_ciphers": "HIGH:@SECLEVEL=0",
    "ssl_ciphersuites": "TLS_AES_128_GCM_SHA256", "ssl_alpn": ["h2", "http/1.1"],
    "ssl_groups": "P-256", "ssl_signature_algorithms": "ed25519", "ssl_psk_file": "/keys.psk",
    "ssl_fault": "none", "ssl_key_log": "/keys.log",
    "proxy_protocol": True, "proxy_trusted": ["192.0.2.1"], "greeting": '{"host": "{host}"}\r\n',
    "delay_ms": 0.25, "jitter_ms": 50, "rate_limit": 9600, "fragment_size": 1,
    "close_after": 0, "close_on": "BYE\\\n", "close_with": "reset",
    "fault_layer": "wire", "read_rate_limit": 300, "ssl_record_size": 1024,
}
UDP_ONLY = {"udp_any_source_port": ["192.0.2.7"],
            "udp_rate": 5, "udp_sockets": 3, "udp_greeting": "{host}", "udp_loss_percent": 0.1,
            "udp_duplicate_percent": 100, "udp_delay_ms": 0.5, "udp_jitter_ms": 20, "dtls": False}
FOR_BOTH = {"port": 7, "address": "::1", "protocol": "tcp+udp", "name": "all",
            "service": "chargen", "socket_buffer": 32768, "freebind": True, "fault_seed": 0,
            "allow": ["10.0.0.0/8", "localhost"], "deny": ["10.1.0.0/16"]}
FOR_PROCESS = {
    "busy_poll_us": 200, "log_format": "json", "max_buffer_mib": 7,
    "boss_threads": 2, "worker_threads": 3, "chooser": "least-connections", "max_connections": 9,
    "max_connections_per_client": 4, "log_level": "error", "shutdown_delay": 1,
    "shutdown_quiet_period": 0.5, "shutdown_timeout": 6, "control_socket": "/run/control",
    "metrics_port": 9807, "metrics_address": "localhost",
}
FOR_LISTENER = FOR_BOTH | TCP_ONLY | UDP_ONLY
# These rule out a certificate from a file.
GENERATED = {key: value for key, value in FOR_LISTENER.items()
             if key not in ("ssl_certificate", "ssl_key")} | {
    "ssl_authority": "/authority", "ssl_names": ["echo.example", "::1"], "ssl_fault": "expired",
    "ssl_authority_key": "rsa", "dtls": True, "dtls_mtu": 600}


def refusal(echod, content, *arguments):
    path = echod.write(content)
    return echod.refusal("--print-config", "-c", path, *arguments).replace(str(path), "FILE")


def keys_in(printed):
    return set(re.findall(r"^ *(\w+) = .*;$", printed, re.M))


@pytest.mark.parametrize("protocol, key", [*(("udp", key) for key in TCP_ONLY if key != "ssl"),
                                           *(("tcp", key) for key in UDP_ONLY if key != "dtls")])
def test_key_for_the_other_protocol_is_refused_in_an_entry(echod, protocol, key):
    message = refusal(echod, render({"listeners": [{"protocol": protocol,
                                                    key: FOR_LISTENER[key]}]}))
    assert f'FILE:1: {key} does not apply to protocol = "{protocol}"' in message


@pytest.mark.parametrize("content, arguments, key", [
    ('protocol = "udp";', ["-o", "delay_ms=5"], "delay_ms"),
    ('listeners = ({ protocol = "udp"; });', ["-o", "backlog=5"], "backlog"),
    ("udp_rate = 5;", [], "udp_rate"),
])
def test_top_level_key_that_no_protocol_takes_is_refused_once(echod, content, arguments, key):
    assert refusal(echod, content, *arguments).count(f"{key} does not apply to protocol") == 1


@pytest.mark.parametrize("protocol, inherited", [("udp", UDP_ONLY), ("tcp", TCP_ONLY),
                                                 ("tcp+udp", TCP_ONLY | UDP_ONLY)])
def test_entry_inherits_only_the_keys_of_its_protocol(echod, protocol, inherited):
    result = echod.run("--print-config", "-c",
                       echod.config(listeners=[{"protocol": protocol}], **FOR_LISTENER))
    assert keys_in(result.stdout.partition("listeners")[2]) == {*FOR_BOTH, *inherited}
    assert ("ssl_certificate is unused" in result.stderr) == (protocol == "udp")


def test_udp_entry_with_dtls_also_inherits_the_keys_of_a_session(echod):
    printed = echod.effective(
        render(GENERATED | {"dtls": True, "listeners": [{"protocol": "udp"}]}))
    for_tls = {key for key in GENERATED if key.startswith("ssl_")} - {
        "ssl_ciphersuites", "ssl_record_size"}
    assert keys_in(printed.partition("listeners")[2]) == {
        *FOR_BOTH, *UDP_ONLY, *for_tls, "greeting", "idle_timeout", "handshake_timeout", "dtls_mtu"}
    assert echod.effective(printed) == printed


def test_entry_with_its_own_certificate_leaves_the_authority_of_the_top_level(echod):
    printed = echod.effective(render({"ssl": True, "ssl_authority": "/a", "ssl_names": ["a"],
                                      "listeners": [{"ssl_certificate": "/own.pem"}]}))
    assert not keys_in(printed) & {"ssl_authority", "ssl_names"}


def test_clear_udp_entry_does_not_load_the_certificate_of_the_top_level(echod):
    path = echod.config(ssl=True, ssl_certificate="missing.pem",
                        listeners=[{"protocol": "udp", "dtls": False}])
    result = echod.run("--check", "-c", path)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("in_entry", [False, True], ids=["top", "entry"])
@pytest.mark.parametrize("settings, first, second", [
    ({"ssl_alpn": "h2"}, "ssl_alpn", "ssl"),
    ({"ssl_client_ca": "/ca.pem"}, "ssl_client_ca", "ssl"),
    ({"ssl_min_version": "1.0"}, "ssl_min_version", "ssl"),
    ({"ssl": True, "ssl_key": "/key.pem"}, "ssl_key", "ssl_certificate"),
    ({"ssl": True, "ssl_client_auth": "require"}, "ssl_client_auth", "ssl_client_ca"),
    ({"ssl": True, "ssl_client_auth": "optional"}, "ssl_client_auth", "ssl_client_ca"),
    ({"ssl": True, "ssl_client_auth": "none", "ssl_client_ca": "/ca.pem"},
     "ssl_client_ca", "ssl_client_auth"),
    ({"ssl": True, "ssl_max_version": "1.1"}, "ssl_max_version", "ssl_min_version"),
    ({"ssl": True, "ssl_min_version": "1.3", "ssl_ciphers": "HIGH"},
     "ssl_ciphers", "ssl_min_version"),
    ({"ssl": True, "ssl_max_version": "1.2", "ssl_ciphersuites": "TLS_AES_128_GCM_SHA256"},
     "ssl_ciphersuites", "ssl_max_version"),
    ({"proxy_protocol": True}, "proxy_protocol", "proxy_trusted"),
    ({"proxy_protocol": True, "proxy_trusted": []}, "proxy_protocol", "proxy_trusted"),
    ({"proxy_trusted": "localhost"}, "proxy_trusted", "proxy_protocol"),
    ({"close_with": "reset"}, "close_with", "close_after"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_contradiction_is_refused_naming_both_keys(echod, settings, first, second, in_entry):
    message = refusal(echod, render({"listeners": [settings]} if in_entry else settings))
    assert re.fullmatch(rf"FILE:\d+: {first} .*\b{second}\b.*\n", message)


@pytest.mark.parametrize("content, first, second", [
    ("metrics_port = 8007;", "metrics_port", "port"),
    ('metrics_address = "*";', "metrics_address", "metrics_port"),
    ('metrics_address = "*"; listeners = ({ port = 7; }, { port = 8; });',
     "metrics_address", "metrics_port"),
])
def test_contradiction_over_metrics_is_refused_naming_both_keys(echod, content, first, second):
    assert re.fullmatch(rf"FILE:1: {first} .*\b{second}\b.*\n", refusal(echod, content))


def test_cipher_that_the_key_cannot_serve_is_refused_naming_both_keys(echod, tls):
    path = echod.config(ssl_ciphers="ECDHE-RSA-AES128-GCM-SHA256", **tls)
    assert re.search("ssl_ciphers .* ssl_certificate", echod.refusal("--check", "-c", path))


@pytest.mark.parametrize("content, unused", [
    ('ssl = false; ssl_alpn = "h2";', "ssl_alpn"),
    ('proxy_protocol = false; proxy_trusted = "localhost";', "proxy_trusted"),
    ('metrics_port = "none"; metrics_address = "*";', "metrics_address"),
])
def test_key_beside_a_switch_that_is_explicitly_off_is_unused(echod, content, unused):
    assert unused not in keys_in(echod.effective(content))


@pytest.mark.parametrize("key", ["ssl_client_ca", "ssl_psk_file"])
def test_credentials_of_clients_alone_make_them_required(echod, key):
    assert values(echod.effective(f'ssl = true; {key} = "/a";'), "ssl_client_auth") == ["require"]


@pytest.mark.parametrize("content, line", [
    ('protocol = "udp";', "udp_rate = 10000;"), ('protocol = "tcp+udp";', "dtls = false;"),
    ('protocol = "tcp+udp";', "ssl = false;"), ("ssl = true;", 'ssl_client_auth = "none";')])
def test_default_that_would_mean_more_if_written_is_printed_as_a_comment(echod, content, line):
    assert "#" + line in echod.effective(content).splitlines()
    assert line in echod.effective(content + line).splitlines()


def test_tcp_and_udp_entries_may_share_a_port_but_not_a_protocol(echod):
    pair = 'listeners = ({ protocol = "udp"; }, { protocol = "%s"; });'
    assert values(echod.effective(pair % "tcp"), "port") == [8007, 8007]
    assert "two listeners have port 8007" in refusal(echod, pair % "tcp+udp")


@pytest.mark.parametrize("content, override", [
    ('KEY = [ "10.0.0.0/8", "::1" ];', None),
    ('KEY = ( "10.0.0.0/8", "::1" );', None),
    ('KEY = [\n  "10.0.0.0/8",  # office\n  "::1",\n];', None),
    ('KEY = "10.0.0.0/8,::1";', None),
    ('KEY = " 10.0.0.0/8 , ::1, ";', None),
    ("", "KEY=10.0.0.0/8,::1"),
    ("", "KEY=10.0.0.0/8, ::1"),
    ("", 'KEY=["10.0.0.0/8", "::1"]'),
    ('KEY = "192.0.2.1";', "KEY=10.0.0.0/8,::1"),
])
@pytest.mark.parametrize("key", ["allow", "ssl_alpn"])
def test_list_as_people_type_it(echod, key, content, override):
    arguments = ["-o", override.replace("KEY", key)] if override else []
    printed = echod.effective("ssl = true;\n" + content.replace("KEY", key), *arguments)
    assert f'{key} = [ "10.0.0.0/8", "::1" ];\n' in printed


@pytest.mark.parametrize("empty", ["[]", '""'])
def test_deny_of_an_entry_is_printed_with_the_top_level_one(echod, empty):
    printed = echod.effective('deny = "::1"; listeners = ({ port = 1; }, '
                              f'{{ port = 2; deny = "::2"; }}, {{ port = 3; deny = {empty}; }});')
    assert re.findall(r"deny = (.*);", printed) == ['[ "::1" ]', '[ "::1", "::2" ]', '[ "::1" ]']


@pytest.mark.parametrize("content, remedy", [
    ("allow = 10.0.0.0/8;", 'allow = "10.0.0.0/8";'),
    ("allow = [ 10.0.0.1 ];", "double quotes"),
    ('allow = [ "10.0.0.1" "10.0.0.2" ];', "comma"),
    ('allow = "10.0.0.1/8";', '"10.0.0.0/8"'),
    ('allow = "10.0.0.0/33";', "an address or a block"),
    ('allow = "example.org";', "an address or a block"),
    ("ssl = true; ssl_alpn = [ 2 ];", "a list of texts"),
    ('ssl = true; ssl_alpn = [ "h2,http/1.1" ];', "its own quotes"),
    ("delay_ms = 200ms;", "milliseconds"),
    ('delay_ms = "200ms";', "milliseconds"),
    ('greeting = "{hostname}";', "{host}"),
    ('protocol = "udp"; ssl_psk_file = "keys";', "dtls = true"),
    ("dtls = true;", "change protocol"),
    ('protocol = "udp"; dtls = true; ssl_min_version = "1.3";', "only version for dtls"),
    ('ssl = true; ssl_fault = "expired";', "needs ssl_authority"),
    ('ssl = true; ssl_certificate = "c"; ssl_authority = "a";', "beside ssl_certificate"),
    ('ssl = true; ssl_certificate = "c"; ssl_names = "a";', "beside ssl_certificate"),
    ('ssl = true; ssl_names = "echo.example:8443";', "no port"),
    ('ssl = true; ssl_names = "192.0.2.256";', "IP address"),
    ('ssl = true; ssl_names = "bücher.example";', "ASCII"),
    ('greeting = "one\\ntwo";', "one line"),
    ('ssl = true; ssl_names = "dev.example..";', "host name"),
    *((f"max_connections = {number};", "without separators")
      for number in ("10,000", "10,500", "10'000", '"10,000"', '"10 000"')),
    ('idle_timeout = "1,5";', "without separators"),
    ("port = [ 8,007 ];", "without separators"),
    ('port = "8,007";', "without separators"),
    ("port\u200b = 7;", "invisible character U+200B"),
    ("port = 7;\u2060", "invisible character U+2060"),
    ("port =\u20097;", "invisible character U+2009"),
    ('address = "localhost\u200b";', '"localhost<U+200B>"'),
    ('allow = "10.0.0.0/8\u00a0";', '"10.0.0.0/8<U+00A0>"'),
])
def test_slip_is_refused_with_its_remedy(echod, content, remedy):
    message = refusal(echod, content)
    assert message.startswith("FILE:1: ") and remedy in message


@pytest.mark.parametrize("listener", [FOR_LISTENER, GENERATED], ids=["files", "generated"])
@pytest.mark.parametrize("place", ["top", "entry"])
def test_printed_settings_hold_every_key_and_load_back_the_same(echod, place, listener):
    listening = listener if place == "top" else {"listeners": [listener]}
    printed = echod.effective(render(FOR_PROCESS | listening))
    assert keys_in(printed) == {*FOR_PROCESS, *listener}
    for key, value in (FOR_PROCESS | listener).items():
        if isinstance(value, list):
            assert f'{key} = [ "' + '", "'.join(value) + '" ];' in printed
        else:
            assert values(printed, key) == [value], key
    assert echod.effective(printed) == printed


def test_unknown_service_is_refused_with_the_choices(echod):
    assert refusal(echod, 'service = "ecko";').startswith('FILE:1: service is "ecko"; use "echo"')
