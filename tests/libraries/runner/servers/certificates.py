"""An authority of the run's own, and the one certificate that every server presents."""

import ssl
from dataclasses import dataclass
from pathlib import Path

from .process import output


@dataclass(frozen=True)
class Certificates:
    authority: Path
    certificate: Path
    key: Path

    def server_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self.certificate, self.key)
        return context


def certify(folder: Path) -> Certificates:
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    authority = "-subj /CN=ca -keyout ca.key -out ca.crt -addext keyUsage=critical,keyCertSign"
    server = (
        "-subj /CN=localhost -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key"
        " -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:localhost,IP:127.0.0.1"
    )
    for options in (authority, server):
        output(f"{request} {options}".split(), folder)
    return Certificates(folder / "ca.crt", folder / "server.crt", folder / "server.key")
