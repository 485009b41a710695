"""Flags and exit statuses."""

import re
import socket
from pathlib import Path

import pytest

from harness.launcher import EXIT_USAGE, binary
from harness.machine import own_mounts
from harness.settings import values


@pytest.mark.parametrize("flag", ["-h", "--help"])
def test_help_lists_every_flag_on_standard_output(echod, flag):
    result = echod.run(flag)
    assert (result.returncode, result.stderr) == (0, "")
    assert set(re.findall(r"--[a-z-]+", result.stdout)) >= {
        "--config", "--port", "--address", "--ssl", "--set", "--check", "--print-config",
        "--help", "--version"}


@pytest.mark.parametrize("flag", ["-V", "--version"])
def test_version_goes_to_standard_output(echod, flag):
    result = echod.run(flag)
    assert (result.returncode, result.stderr) == (0, "")
    assert re.match(r"echod \d+\.\d+", result.stdout)


@pytest.mark.parametrize("word", ["--bogus", "-Z", "-p", "--config", "-o", "--ssl=yes", "stray"])
def test_bad_usage_exits_64_and_names_the_word(echod, word):
    message = echod.refusal("-c", "/dev/null", "-t", word, status=EXIT_USAGE)
    assert word.partition("=")[0] in message


@pytest.mark.parametrize("arguments, key, value", [
    (["-p", "9001"], "port", 9001),
    (["--port=9001"], "port", 9001),
    (["-a", "::1"], "address", "::1"),
    (["--address", "localhost"], "address", "localhost"),
    (["--ssl"], "ssl", True),
    (["-o", "log_level=trace"], "log_level", "trace"),
    (["--set", "idle_timeout=1.5"], "idle_timeout", 1.5),
    (["-o", "worker-threads=7"], "worker_threads", 7),
    (["-o", "idle_timeout=1", "-o", "idle_timeout=2"], "idle_timeout", 2),
    (["-p", "9001", "-o", "port=9002", "-p", "7"], "port", "7, 9001-9002"),
    (["-o", "allow=::1", "-o", 'allow=["::2", "::3"]'], "allow", ["::1", "::2", "::3"]),
], ids=lambda value: " ".join(value) if isinstance(value, list) else "")
def test_flag_beats_the_file(echod, arguments, key, value):
    file = ('port = 1; address = "127.0.0.9"; ssl = false; log_level = "error";'
            'idle_timeout = 9; worker_threads = 1; allow = "::9";')
    assert values(echod.effective(file, *arguments), key) == [value]


def test_repeated_listeners_add_up(echod):
    printed = echod.effective("listeners = ({ port = 1; });", "-o", "listeners=({port=2;})",
                              "-o", "listeners=({port=3;})")
    assert values(printed, "port") == [2, 3]


@pytest.mark.parametrize("flag, value", [("-c", "/dev/null"), ("-a", "::1")])
def test_second_file_or_address_is_bad_usage(echod, flag, value):
    assert f"{flag} is given twice" in echod.refusal("-t", flag, value, flag, value,
                                                     status=EXIT_USAGE)


@pytest.mark.parametrize("word", ["-check", "-config", "-port=7", "-address", "-tls", "-status",
                                  "-conf=x"])
def test_long_flag_with_one_dash_is_named(echod, word):
    assert f"write -{word.partition('=')[0]}\n" in echod.refusal(word, status=EXIT_USAGE)


@pytest.mark.parametrize("flags", [["-a", "localhost"], ["-o", "address=127.0.0.1"]])
def test_address_flag_leaves_no_listener_open(echod, flags):
    listeners = 'listeners = ({ port = 1; }, { port = 2; name = "wide"; address = "%s"; });'
    assert "the listener wide has its own address" in echod.refusal(
        "-t", "-c", echod.write(listeners % "*"), *flags)
    assert values(echod.effective(listeners % "127.0.0.1", *flags), "address")[1] == "127.0.0.1"


def test_flags_alone_start_a_daemon(echod):
    daemon = echod.spawn("--config", "/dev/null", "-p", "0", "-a", "127.0.0.1", "-o", "name=bare")
    assert daemon.wait_until_ready().connect("bare").echoes()


@pytest.mark.parametrize("arguments, words", [
    (["-p", "70000"], ["port is 70000; use 0 to 65535"]),
    (["-p", "4294975303"], ["port", "4294975303"]),
    (["-p", "80x"], ["port", "80x"]),
    (["-p", ""], ["port"]),
    (["-a", "127.1"], ["address", "127.1"]),
    (["-o", "ssl=maybe"], ["ssl", "maybe"]),
    (["-o", "idle_timeout=nan"], ["idle_timeout", "nan"]),
    (["-o", "worker_thread=2"], ["worker_threads"]),
    (["-o", "port"], ["port", "="]),
], ids=" ".join)
def test_bad_value_in_a_flag_exits_78(echod, arguments, words):
    message = echod.refusal("-c", "/dev/null", "-t", *arguments)
    assert message.startswith("command line: ") and len(message.splitlines()) == 1
    assert [word for word in words if word not in message] == []


def test_flag_that_every_listener_overrides_is_refused(echod):
    config = echod.write("listeners = ({ port = 9001; }, { port = 9002; });")
    message = echod.refusal("-c", config, "-t", "-p", "9003")
    assert message.startswith("command line: ") and "port" in message


def test_flag_reaches_the_listeners_that_lack_the_key(echod):
    printed = echod.effective('listeners = ({ port = 9001; }, { name = "b"; });', "-p", "9003")
    assert values(printed.partition("listeners")[2], "port") == [9001, 9003]


def test_environment_variables_are_not_settings(echod):
    daemon = echod.start(log_level=None, env={"ECHOD_PORT": "tcp://127.0.0.1:8007",
                                              "ECHOD_LOG_LEVEL": "error", "ECHOD_SSL": "true"})
    assert not daemon.listener().is_tls and daemon.connect().echoes()


@pytest.mark.parametrize("flag", ["-t", "--check"])
def test_check_accepts_good_settings_and_binds_nothing(echod, tls, flag):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        config = echod.config(port=holder.getsockname()[1], **tls)
        result = echod.run(flag, "-c", config)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines()[0] == f"{config}: settings are valid"


def test_check_reports_every_problem(echod):
    config = echod.write('port = 70000;\nlog_level = "loud";\nbacklog = 5;\nwrokers = 1;\n')
    places = [line.partition(": ")[0] for line in echod.refusal("-t", "-c", config).splitlines()]
    assert sorted(places) == [f"{config}:{number}" for number in (1, 2, 4)]


def test_check_reports_the_bad_certificate_of_every_listener(echod):
    config = echod.config(ssl=True, listeners=[{"port": 9001, "ssl_certificate": "one.pem"},
                                               {"port": 9002, "ssl_certificate": "two.pem"}])
    message = echod.refusal("-t", "-c", config)
    assert "one.pem" in message and "two.pem" in message


@pytest.mark.parametrize("name, cause", [("missing.conf", "No such file"), ("", "directory")])
def test_named_file_that_cannot_be_read_exits_78(echod, tmp_path, name, cause):
    message = echod.refusal("-c", tmp_path / name)
    assert len(message.splitlines()) == 1
    assert str(tmp_path / name) in message and cause in message


@pytest.fixture
def without_default_file(echod):
    """Makes a wrapper in which the folder of the default file is empty, but for what a shell
    command then makes of "$file"."""
    default = Path(re.search(r"/\S*echod\.conf", echod.run("--help").stdout)[0])
    existing = next(folder for folder in default.parents if folder.exists())
    if existing == Path("/") or binary().is_relative_to(existing):
        pytest.skip(f"{default} cannot be hidden")
    return lambda command="true": own_mounts(
        f"file={default}; mount -t tmpfs none {existing} && mkdir -p {default.parent} && {command}")


def test_missing_default_file_means_the_defaults_and_the_log_says_so(echod, without_default_file):
    result = echod.run("--print-config", wrapper=without_default_file())
    assert (result.returncode, result.stdout) == (0, echod.effective(""))
    daemon = echod.spawn("-a", "127.0.0.1", "-p", "0", wrapper=without_default_file())
    assert daemon.log.wait_for("no settings file, so using the defaults").level == "info"


def test_default_file_that_is_a_dangling_link_is_an_error(echod, without_default_file):
    assert "No such file" in echod.refusal("-t", wrapper=without_default_file('ln -s gone "$file"'))
