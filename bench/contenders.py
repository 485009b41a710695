"""How to build and start each echo server."""

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

PEERS = Path(__file__).with_name("peers")
JARS = [Path(f"/usr/share/java/{name}.jar") for name in (
    "netty-buffer", "netty-codec", "netty-common", "netty-handler", "netty-resolver",
    "netty-transport", "jctools-core")]
# Compiler threads must last for their time to be left out. A client's reset is an exception,
# whose stack trace would be charged to each connection.
JVM_FLAGS = ["-XX:-UseDynamicNumberOfCompilerThreads", "-XX:-StackTraceInThrowable"]

LOOPBACK_BLOCK = '"127.0.0.0/8"'
XINETD_SETTINGS = """service echo
{{
    type = INTERNAL UNLISTED
    id = echo-stream
    socket_type = stream
    protocol = tcp
    wait = no
    bind = 127.0.0.1
    port = {port}
    flags = NODELAY
    instances = UNLIMITED
    cps = 1000000 1
}}
"""

# The certificate and the key, or nothing for plain TCP.
Identity = tuple[str, ...]


@dataclass(frozen=True)
class Contender:
    name: str
    version: str
    command: Callable[[int, Identity], list[str]]
    has_tls: bool = True
    has_udp: bool = False
    forks: bool = False
    warm_up_seconds: tuple[float, ...] = (0.2,)
    descriptors_per_connection: int = 1


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                          text=True).stdout


def make_identity(folder: Path) -> Identity:
    certificate, key = str(folder / "certificate.pem"), str(folder / "key.pem")
    output_of("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
              "-nodes", "-subj", "/CN=localhost", "-out", certificate, "-keyout", key)
    return certificate, key


def echod(binary: Path, name: str = "echod", workers: int = 1, busy_poll_us: int = 0) -> Contender:
    def command(port: int, identity: Identity) -> list[str]:
        settings = [f"worker_threads={workers}", f"busy_poll_us={busy_poll_us}",
                    "protocol=tcp+udp", "udp_rate=0"]
        if identity:
            settings += ["ssl=true", f"ssl_certificate={identity[0]}", f"ssl_key={identity[1]}"]
        return [str(binary), "-c", "/dev/null", "-a", "127.0.0.1", "-p", str(port),
                *(f"--set={each}" for each in settings)]

    return Contender(name, output_of(binary, "--version").strip(), command, has_udp=True)


def echod_with_long_lists(binary: Path, folder: Path, name: str, listeners: int = 1,
                          blocks: int = 0) -> Contender:
    """The client reaches one listener, and its address is in the last of the blocks."""
    def command(port: int, identity: Identity) -> list[str]:
        allowed = [f'"10.{n // 128}.{n % 128 * 2}.0/24"' for n in range(blocks - 1)]
        entries = ["{ port = 0; }"] * (listeners - 1)
        settings = folder / f"echod-{listeners}-{blocks}.conf"
        settings.write_text(
            'address = "127.0.0.1"; worker_threads = 1;\n'
            f"listeners = ( {', '.join([f'{{ port = {port}; }}', *entries])} );\n"
            + (f"allow = [ {', '.join([*allowed, LOOPBACK_BLOCK])} ];\n" if blocks else ""))
        return [str(binary), "-c", str(settings)]

    return Contender(name, output_of(binary, "--version").strip(), command)


def netty(folder: Path) -> Contender | None:
    if not shutil.which("javac") or not all(jar.exists() for jar in JARS):
        return None
    class_path = ":".join(map(str, [*JARS, folder]))
    output_of("javac", "-cp", class_path, "-d", folder, PEERS / "NettyEcho.java")
    versions = [path.stem for path in Path("/usr/share/java").glob("netty-common-*.jar")]
    version = " ".join([*versions, "on", output_of("java", "--version").splitlines()[0]])
    # Several runs, since the first close and the next open make a JVM discard compiled code.
    return Contender(
        "Netty", version, warm_up_seconds=(0.2, 0.2, 2, 1),
        command=lambda port, identity: ["java", *JVM_FLAGS, "-cp", class_path, "NettyEcho",
                                        str(port), *identity])


def go(folder: Path) -> Contender | None:
    if not shutil.which("go"):
        return None
    binary = folder / "go-echo"
    output_of("env", "CGO_ENABLED=0", "go", "build", "-o", binary, PEERS / "echo.go")
    return Contender("Go", output_of("go", "env", "GOVERSION").strip(),
                     lambda port, identity: [str(binary), str(port), *identity], has_udp=True,
                     descriptors_per_connection=3)  # io.Copy holds a pipe for each


def socat(folder: Path) -> Contender | None:
    def command(port: int, identity: Identity) -> list[str]:
        listen = f"LISTEN:{port},bind=127.0.0.1,fork,reuseaddr,nodelay,backlog=4096"
        if identity:
            listen += f",cert={identity[0]},key={identity[1]},verify=0"
        # With larger blocks, socat can block for good on its own pipe.
        return ["socat", "-b", "4096", ("OPENSSL-" if identity else "TCP-") + listen, "PIPE"]

    if not shutil.which("socat"):
        return None
    version = "socat " + output_of("socat", "-V").splitlines()[1].split()[2]
    return Contender("socat", version, command, forks=True)


def xinetd(folder: Path) -> Contender | None:
    binary = shutil.which("xinetd") or shutil.which("xinetd", path="/usr/sbin")
    if not binary:
        return None

    def command(port: int, identity: Identity) -> list[str]:
        settings = folder / "xinetd.conf"
        settings.write_text(XINETD_SETTINGS.format(port=port))
        return [str(binary), "-dontfork", "-filelog", "/dev/null", "-f", str(settings)]

    version = "xinetd " + output_of(binary, "-version").split()[0]
    return Contender("xinetd", version, command, has_tls=False, forks=True)


PEER_BUILDERS = {"Netty": netty, "Go": go, "socat": socat, "xinetd": xinetd}
