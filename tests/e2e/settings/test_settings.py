"""Settings files as people type them, and --print-config."""

import pytest

from harness.settings import render, values

CLEAN = 'port = 9001;\nssl = true;\nworker_threads = 4;\nlog_level = "debug";\n'
FORGIVEN = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "no semicolons": CLEAN.replace(";", ""),
    "colons": CLEAN.replace(" =", ":"),
    "last # comment with no newline": CLEAN + "# the end",
    "last // comment with no newline": CLEAN + "// the end",
    "quoted number": CLEAN.replace("9001", '"9001"'),
    "yes": CLEAN.replace("true", '"yes"'),
    "on": CLEAN.replace("true", '"on"'),
    "1": CLEAN.replace("true", "1"),
    "upper-case key": CLEAN.replace("port", "PORT"),
    "hyphen in a key": CLEAN.replace("worker_threads", "worker-threads"),
    "upper-case value": CLEAN.replace("debug", "DEBUG"),
    "traps in comments": '# @include "x" 0700 /*\n/* 4294975303 " */\n// “port”\n' + CLEAN,
}


def test_clean_file_gives_its_values(echod):
    printed = echod.effective(CLEAN)
    assert [values(printed, key) for key in ("port", "ssl", "worker_threads", "log_level")] == [
        [9001], [True], [4], ["debug"]]


@pytest.mark.parametrize("name", FORGIVEN)
def test_forgivable_spelling_reads_as_the_clean_file(echod, name):
    assert echod.effective(FORGIVEN[name]) == echod.effective(CLEAN)


@pytest.mark.parametrize("word", ['"no"', '"off"', "0", "false"])
def test_ways_to_say_no(echod, word):
    assert values(echod.effective(f"ssl = {word};"), "ssl") == [False]


def test_empty_file_gives_the_documented_defaults(echod):
    defaults = {
        "boss_threads": 1, "worker_threads": 0, "max_connections": 0, "log_level": "info",
        "shutdown_quiet_period": 2, "shutdown_timeout": 15, "port": 8007, "address": "*",
        "backlog": 4096, "idle_timeout": 0, "tcp_keepalive": 0, "ssl": False,
    }
    printed = echod.effective("")
    assert {key: values(printed, key)[0] for key in defaults} == defaults
    assert echod.run("-c", "/dev/null", "--print-config").stdout == printed
    assert values(echod.effective("ssl = true;"), "handshake_timeout") == [10]


def refusal_of_line_3(echod, line):
    """What echod says after the place, which must be right."""
    config = echod.write(f"# A comment.\nmax_connections = 5;\n{line}\n")
    message = echod.refusal("-t", "-c", config)
    assert message.startswith(f"{config}:3: ")
    return message.replace(str(config), "")


@pytest.mark.parametrize("line, remedy", [
    ("ssl = yes", 'ssl = "yes";'),
    ("address = 127.0.0.1", 'address = "127.0.0.1";'),
    ("port 8007", "port = 8007;"),
    ("[section]", "section"),
    ("log_level = “info”", "quote"),
    ("log_level = 'info'", "quote"),
])
def test_bad_syntax_is_refused_with_the_lines_text_and_how_to_write_it(echod, line, remedy):
    message = refusal_of_line_3(echod, line)
    assert line in message
    assert remedy in message.replace(line, "", 1)


@pytest.mark.parametrize("typo, nearest", [
    ("prot", "port"), ("worker_thread", "worker_threads"), ("loglevel", "log_level"),
    ("ssl_certifcate", "ssl_certificate"), ("listener", "listeners"),
])
def test_unknown_key_is_refused_with_the_nearest_known_one(echod, typo, nearest):
    message = refusal_of_line_3(echod, f"{typo} = 1;")
    assert typo in message and nearest in message


@pytest.mark.parametrize("line, words", [
    ("port = 70000;", ["port is 70000; use 0 to 65535"]),
    ("port = -1;", ["port is -1"]),
    ("port = 4294975303;", ["4294975303"]),
    ("port = 4294975303L;", ["4294975303"]),
    ("port = 0x100001F47;", ["port is 4294975303"]),
    ("port = 99999999999999999999;", ["99999999999999999999"]),
    ("port = 0700;", ["0700", "zero"]),
    ("port = 80.5;", ["port", "80.5"]),
    ('port = "80 80";', ["port", "80 80"]),
    ("port = true;", ["port"]),
    ("backlog = [1, 2];", ["backlog"]),
    ("/* never closed\nport = 1;", ["/*"]),
    ('"port = 1;', ["unclosed"]),
    ('@include "/dev/null"', ["@include"]),
    ('@include "/"', ["@include"]),
    ("max_connections = 6;", ["max_connections", "twice"]),
    ("MAX-CONNECTIONS = 6;", ["max_connections", "twice"]),
    ("\0port = 1;", ["NUL"]),
    ('name = "a\0b";', ["NUL"]),
    ("boss_threads = 0;", ["boss_threads is 0", "1 to 64"]),
    ("boss_threads = 65;", ["boss_threads is 65", "1 to 64"]),
    ("worker_threads = 1025;", ["worker_threads is 1025", "0 to 1024"]),
    ("idle_timeout = -1;", ["idle_timeout is -1"]),
    ("shutdown_timeout = 1e400;", ["shutdown_timeout"]),
    ("ssl = 2;", ["ssl", "true"]),
    ('log_level = "loud";', ["loud", "error", "trace"]),
    ('address = "300.1.1.1";', ["address", "300.1.1.1"]),
    ("listeners = 5;", ["listeners"]),
    ("listeners = ();", ["listeners"]),
    ("listeners = (8007);", ["{ port = 8007; }"]),
    ("listeners = ({ port = 70000; });", ["port is 70000"]),
    ("listeners = ({ prot = 1; });", ["prot", "port"]),
    ("listeners = ({ worker_threads = 1; });", ["worker_threads"]),
    ("listeners = ({ port = 9001; }, { port = 9001; });", ["9001"]),
    ('listeners = ({ name = "twin"; port = 1; }, { name = "twin"; port = 2; });', ["twin"]),
], ids=lambda value: ascii(value) if isinstance(value, str) else "")
def test_bad_setting_is_refused_naming_the_cause(echod, line, words):
    message = refusal_of_line_3(echod, line)
    assert [word for word in words if word not in message] == []


def test_file_may_be_1_mib_and_no_larger(echod):
    largest = "port = 9001;\n".ljust(1024 * 1024, "\n")
    assert values(echod.effective(largest), "port") == [9001]
    assert "1 MiB" in echod.refusal("-t", "-c", echod.write(largest + "\n"))


@pytest.mark.parametrize("content", [
    CLEAN.encode("utf-16"), bytes(range(1, 256)) * 10, b"port = " + b"(" * 100_000, b'a "abc";',
], ids=["utf-16", "binary", "deep nesting", "error at a string"])
def test_garbage_is_refused_naming_the_file(echod, content):
    config = echod.write(content)
    assert echod.refusal("-t", "-c", config).startswith(f"{config}:")


@pytest.mark.parametrize("settings", [
    {},
    {"port": 0},
    {"boss_threads": 3, "worker_threads": 5, "max_connections": 7, "log_level": "trace",
     "shutdown_quiet_period": 0.001, "shutdown_timeout": 1234.567, "port": 9001, "address": "::1",
     "name": "front", "backlog": 11, "idle_timeout": 0.25, "tcp_keepalive": 13, "ssl": True,
     "handshake_timeout": 1.5},
    {"idle_timeout": 3, "listeners": [{"port": 9001}, {"port": 9002, "ssl": True, "name": "b"},
                                      {"port": 9001, "address": "::1", "idle_timeout": 0}],
     "address": "127.0.0.1"},
    {"port": 0, "listeners": [{}, {}]},
], ids=["defaults", "any port", "every key", "listeners", "nameless listeners"])
def test_printed_settings_load_back_to_the_same(echod, settings):
    printed = echod.effective(render(settings))
    assert echod.effective(printed) == printed
    for key, value in settings.items():
        assert key == "listeners" or value in values(printed, key), key


def test_printed_settings_start_the_same_daemon_from_another_directory(echod, identity):
    awkward = 'a "b" \\ # 0700.pem'
    (echod.directory / awkward).write_text(identity.certificate.read_text()
                                           + identity.key.read_text())
    original = echod.config(worker_threads=3, listeners=[
        {"name": "plain"}, {"name": "secure", "ssl": True, "ssl_certificate": awkward}])
    moved = echod.directory / "elsewhere" / "echod.conf"
    moved.parent.mkdir()
    moved.write_text(echod.effective(original.read_text()))

    daemon = echod.spawn("-c", moved).wait_until_ready()
    assert daemon.log.wait_for("ready")["workers"] == "3"
    assert [(each.name, each.is_tls) for each in daemon.listeners] == [
        ("plain", False), ("secure", True)]
    assert daemon.log.find("self-signed certificate") == []
    assert daemon.connect("secure").echoes()


def test_printed_settings_leave_out_keys_that_do_not_apply(echod):
    printed = echod.effective("ssl = false;")
    assert "ssl_certificate" not in printed and "ssl_key" not in printed


@pytest.mark.parametrize("content, line, cause", [
    ("worker_threads =\n# a comment\nssl = false;\n", 1, "has no value"),
    ("port = 1;\nssl =\n# the end\n", 2, "has no value"),
    ("port = 1;\nlisteners = (\n{ port = 2; }\n\n", 2, "unclosed"),
    ('address = "127.0.0.1" "1";', 1, "two strings"),
    ('port = 1;\naddress "::1";', 2, 'address "::1"'),
    ('port = 1, "2";', 1, 'port = 1, "2"'),
    ('address = "224.0.0.1";', 1, "multicast"),
    ("max_connections = 10_000;", 1, "without separators"),
    ("port = 8007, 8008;", 1, "listeners = ("),
    ("workers = 4;", 1, "did you mean worker_threads?"),
    ('host = "localhost";', 1, "did you mean address?"),
])
def test_slip_is_reported_on_its_own_line_with_a_remedy_that_works(echod, content, line, cause):
    path = echod.write(content)
    said = echod.refusal("-c", path, "--check")
    assert said.startswith(f"{path}:{line}: ") and cause in said


@pytest.mark.parametrize("key", ["user", "daemon", "pidfile", "x", "verbose"])
def test_key_that_is_near_no_other_draws_no_guess(echod, key):
    said = echod.refusal("--check", "-c", echod.write(f"{key} = 1;"))
    assert f"unknown key {key}; man echod.conf lists the keys" in said


@pytest.mark.parametrize("top, entry, cause", [
    ("port = 9000;", "port = 9001;", "each sets its own"),
    ("udp_rate = 5;", "port = 9001;", "it applies to none of them"),
    ("delay_ms = 5;", "port = 9001;", None),
    ("port = 8007;", "port = 9001;", None)])
def test_top_level_key_that_no_listener_uses_draws_a_warning(echod, top, entry, cause):
    path = echod.write(f"{top}\nlisteners = ( {{ {entry} }} );")
    result = echod.run("--check", "-c", path)
    assert result.returncode == 0
    if cause:
        assert f'key={top.split()[0]} place={path}:1 cause="{cause}"' in result.stderr
    else:
        assert result.stderr == ""


def test_certificate_that_no_listener_uses_draws_a_warning(echod, tls):
    daemon = echod.start(**tls | {"ssl": False})
    assert "ssl_certificate is unused" in daemon.log.text
