"""A real systemd, booted as process 1 of throw-away namespaces with only a loopback network."""

import contextlib
import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness.machine import require_program
from harness.waiting import wait_until

COMMAND_PATIENCE = 300
CLONE_NEWNET = 0x40000000
NAMESPACES = ["--mount", "--pid", "--net", "--ipc", "--uts", "--cgroup"]
# Root in there is the host's root, so it loses what would act on the whole machine.
WITHHELD = ["audit_control", "audit_read", "audit_write", "block_suspend", "mac_admin",
            "mac_override", "sys_boot", "sys_module", "sys_pacct", "sys_rawio", "sys_time",
            "syslog", "wake_alarm"]
CONFINED = ["/usr/bin/setpriv", "--bounding-set=" + ",".join(f"-{name}" for name in WITHHELD),
            "/usr/bin/env", "-i", "PATH=/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin",
            "LANG=C.UTF-8"]

libc = ctypes.CDLL(None, use_errno=True)


def _new_cgroup():
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    top = next((fields[1] for fields in mounts if fields[2] == "cgroup2"), None)
    if not top:
        pytest.skip("booting systemd needs a cgroup2 mount")
    own = Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip()
    try:
        return Path(tempfile.mkdtemp(prefix="echod-test-", dir=top + own))
    except OSError as error:
        pytest.skip(f"booting systemd needs a cgroup of its own: {error}")


def _remove_cgroup(cgroup):
    wait_until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(),
               "the container's processes to end")
    for folder, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(folder)


def require_boot():
    """Tries what a machine may forbid, before any time goes into a root or a package."""
    if os.geteuid() != 0:
        pytest.skip("only root can boot systemd")
    _remove_cgroup(_new_cgroup())
    trial = subprocess.run([require_program("unshare"), *NAMESPACES, "--fork", "--mount-proc",
                            "grep", "-w", "overlay", "/proc/filesystems"],
                           capture_output=True, text=True)
    if trial.returncode:
        pytest.skip(f"booting systemd needs namespaces and overlayfs: {trial.stderr.strip()}")


def _join_network(namespace):
    if libc.setns(namespace.fileno(), CLONE_NEWNET) < 0:
        raise OSError(ctypes.get_errno(), "cannot change the network namespace")


class Container:
    def __init__(self, init, cgroup):
        self._init = init
        self._cgroup = cgroup

    def run(self, script, check=True, stdin=b""):
        """Runs a shell script as root. The result's stdout holds standard error too."""
        done = subprocess.run(["nsenter", f"--target={self._init}", *NAMESPACES, *CONFINED,
                               "sh", "-ec", script], input=stdin, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, timeout=COMMAND_PATIENCE)
        done.stdout = done.stdout.decode(errors="replace")
        assert not (check and done.returncode), f"{script}: status {done.returncode}\n{done.stdout}"
        return done

    def output(self, script, stdin=b""):
        return self.run(script, stdin=stdin).stdout.strip()

    def write(self, path, content):
        self.run(f"mkdir -p {Path(path).parent}; cat >{path}",
                 stdin=content.encode() if isinstance(content, str) else content)

    def host_pids(self, unit):
        procs = self._cgroup / "system.slice" / unit / "cgroup.procs"
        return [int(pid) for pid in procs.read_text().split()]

    @contextlib.contextmanager
    def network(self):
        """Meanwhile this thread, and those that it starts, open their sockets in the container."""
        with open("/proc/thread-self/ns/net") as own, open(f"/proc/{self._init}/ns/net") as inner:
            _join_network(inner)
            try:
                yield
            finally:
                _join_network(own)


def _find_init(starter, cgroup, console):
    if starter.poll() is not None:
        pytest.skip(f"systemd cannot boot here: {console.read_text().strip()}")
    with contextlib.suppress(FileNotFoundError):
        for pid in (cgroup / "init.scope/cgroup.procs").read_text().split():
            if (int(pid) != starter.pid
                    and Path(f"/proc/{pid}/root/run/systemd/private").is_socket()
                    and Path(f"/proc/{pid}/status").read_text().count(f"\nPPid:\t{starter.pid}\n")):
                return int(pid)
    return None


@contextlib.contextmanager
def boot(root, folder):
    """Yields a Container. Whatever it writes is gone afterwards."""
    scratch, console = folder / "scratch", folder / "console"
    scratch.mkdir()
    with contextlib.ExitStack() as stack:
        cgroup = _new_cgroup()
        stack.callback(_remove_cgroup, cgroup)
        # The two death signals end the container even if the test process is killed.
        starter = subprocess.Popen(
            ["sh", "-c", 'echo $$ >"$0" && exec "$@"', cgroup / "cgroup.procs",
             "setpriv", "--pdeathsig=KILL", "unshare", *NAMESPACES, "--kill-child",
             Path(__file__).with_name("init.sh"), root, scratch,
             *CONFINED, "container=echod-test", "/lib/systemd/systemd"],
            stdin=subprocess.DEVNULL, stdout=stack.enter_context(console.open("w")),
            stderr=subprocess.STDOUT, start_new_session=True)
        stack.callback(starter.wait)
        stack.callback(starter.kill)
        container = Container(wait_until(lambda: _find_init(starter, cgroup, console),
                                         "systemd to start"), cgroup)
        # A unit that has nothing to do with echod may fail in a container.
        state = container.run("systemctl is-system-running --wait", check=False).stdout.strip()
        assert state in ("running", "degraded")
        yield container
