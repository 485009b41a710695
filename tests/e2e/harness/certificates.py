"""Certificates made on the spot with the openssl command, so that none is committed."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from .clients import tls_context
from .machine import require_program

KEY_KINDS = {"ec": ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"], "rsa": ["rsa:2048"],
             "slow": ["rsa:3072"]}
CA_EXTENSIONS = ["basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign,cRLSign"]
LEAF_EXTENSIONS = ["basicConstraints=CA:FALSE", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
PAST = ("20200101000000Z", "20200102000000Z")
FUTURE = ("20480101000000Z", "20490101000000Z")
CA_CONFIG = """
[ca]
default_ca = issuer
[issuer]
database = {database}
serial = {database}.serial
policy = policy
copy_extensions = copy
[policy]
commonName = supplied
"""


def openssl(*arguments):
    subprocess.run([require_program("openssl"), *arguments], check=True, capture_output=True)


@dataclass
class Identity:
    certificate: Path
    key: Path

    @property
    def settings(self):
        return {"ssl": True, "ssl_certificate": self.certificate, "ssl_key": self.key}


def _make(directory, name, extensions, issuer=None, kind="ec"):
    made = Identity(directory / f"{name}.pem", directory / f"{name}.key")
    openssl("req", "-x509", "-config", "/dev/null", "-noenc", "-days", "2", "-subj", f"/CN={name}",
            "-newkey", *KEY_KINDS[kind], "-keyout", made.key, "-out", made.certificate,
            *(word for extension in extensions for word in ("-addext", extension)),
            *(["-CA", issuer.certificate, "-CAkey", issuer.key] if issuer else []))
    return made


def run_ca(issuer, database, *arguments, config=""):
    """In OpenSSL 3.0 only the ca command takes dates, and makes CRLs."""
    database.touch()
    (path := database.with_suffix(".cnf")).write_text(CA_CONFIG.format(database=database) + config)
    openssl("ca", "-batch", "-config", path, "-md", "sha256", "-cert", issuer.certificate,
            "-keyfile", issuer.key, *arguments)


def redate(made, issuer, dates):
    request, database = map(made.key.with_suffix, (".csr", ".index"))
    openssl("x509", "-x509toreq", "-in", made.certificate, "-key", made.key, "-out", request,
            "-copy_extensions", "copy")
    run_ca(issuer, database, "-notext", "-rand_serial", "-startdate", dates[0], "-enddate",
           dates[1], "-outdir", made.key.parent, "-in", request, "-out", made.certificate)


class Authority:
    """Issues through an intermediate, so that a client which trusts `root` needs the chain."""

    def __init__(self, directory, prefix="", intermediate_dates=None):
        self._directory = directory
        self.root_identity = root = _make(directory, prefix + "root", CA_EXTENSIONS)
        self.issuer = _make(directory, prefix + "intermediate", CA_EXTENSIONS, root)
        if intermediate_dates:
            redate(self.issuer, root, intermediate_dates)
        self.root = root.certificate
        self.intermediate = self.issuer.certificate

    def issue(self, name, kind="ec", dates=None, extensions=LEAF_EXTENSIONS):
        made = _make(self._directory, name, extensions, self.issuer, kind)
        if dates:
            redate(made, self.issuer, dates)
        with made.certificate.open("a") as chain:
            chain.write(self.intermediate.read_text())
        return made


def gets_in(daemon, client):
    """Whether a TLS client with this identity is served."""
    context = tls_context()
    context.load_cert_chain(client.certificate, client.key)
    try:
        return daemon.connect(context=context).echoes()
    except (OSError, EOFError):
        return False
