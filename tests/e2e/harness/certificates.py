"""Certificates made on the spot with the openssl command, so that none is committed."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from .machine import require_program

KEY_KINDS = {"ec": ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"], "rsa": ["rsa:2048"],
             "slow": ["rsa:3072"]}
CA_EXTENSIONS = ["basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign,cRLSign"]
LEAF_EXTENSIONS = ["basicConstraints=CA:FALSE", "subjectAltName=DNS:localhost,IP:127.0.0.1"]
CA_CONFIG = """
[ca]
default_ca = issuer
[issuer]
database = {database}
serial = {database}.serial
policy = policy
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


class Authority:
    """Issues through an intermediate, so that a client which trusts `root` needs the chain."""

    def __init__(self, directory, prefix=""):
        self._directory = directory
        root = _make(directory, prefix + "root", CA_EXTENSIONS)
        self._intermediate = _make(directory, prefix + "intermediate", CA_EXTENSIONS, root)
        self.root = root.certificate
        self.intermediate = self._intermediate.certificate

    def _backdate(self, made):
        """In OpenSSL 3.0 only the ca command takes dates."""
        request, database, config = map(made.key.with_suffix, (".csr", ".index", ".cnf"))
        database.write_text("")
        config.write_text(CA_CONFIG.format(database=database))
        openssl("x509", "-x509toreq", "-in", made.certificate, "-key", made.key, "-out", request)
        openssl("ca", "-batch", "-notext", "-config", config, "-md", "sha256", "-rand_serial",
                "-cert", self._intermediate.certificate, "-keyfile", self._intermediate.key,
                "-startdate", "20200101000000Z", "-enddate", "20200102000000Z",
                "-outdir", self._directory, "-in", request, "-out", made.certificate)

    def issue(self, name, kind="ec", is_expired=False):
        made = _make(self._directory, name, LEAF_EXTENSIONS, self._intermediate, kind)
        if is_expired:
            self._backdate(made)
        with made.certificate.open("a") as chain:
            chain.write(self._intermediate.certificate.read_text())
        return made
