"""The base of `ssl.SSLContext`. It gathers what the node needs to know for a handshake."""

import base64
import os
import re
from pathlib import Path
from typing import Any, Self

from .. import _project
from .._host import interface, text
from .tls import MemoryBIO, OverBuffers, OverSocket, tls_error

_streams = interface("streams")

PROTOCOL_TLS_CLIENT = 16
CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED = range(3)
PROTO_MINIMUM_SUPPORTED, PROTO_MAXIMUM_SUPPORTED = -2, -1

_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]+-----END [A-Z ]*PRIVATE KEY-----")
# A package's file with this many certificates is a copy of the public authorities.
_PUBLIC_BUNDLE = 50


def _setting(name: str) -> Any:
    """`ssl.SSLContext` reaches these through `super()`, so a plain attribute would not do."""
    return property(lambda self: self._settings[name], lambda self, value: self._settings.update({name: value}))


class _SSLContext:
    post_handshake_auth = False
    sni_callback = _msg_callback = None
    security_level = num_tickets = 2
    _settings: dict[str, Any]
    _authorities: list[str]
    _identity: str | None
    _alpn: list[str]

    protocol, options, verify_flags = _setting("protocol"), _setting("options"), _setting("verify_flags")
    minimum_version, maximum_version = _setting("minimum_version"), _setting("maximum_version")
    _host_flags = _setting("host_flags")

    def __new__(cls, protocol: int, /) -> Self:
        self = super().__new__(cls)
        verifies = protocol == PROTOCOL_TLS_CLIENT
        self._settings = {
            "protocol": protocol,
            "options": 0,
            "verify_flags": 0,
            "host_flags": 0,
            "minimum_version": 0x303,
            "maximum_version": PROTO_MAXIMUM_SUPPORTED,
            "verify_mode": CERT_REQUIRED if verifies else CERT_NONE,
            "check_hostname": verifies,
        }
        self._authorities, self._identity, self._alpn = [], None, []
        return self

    @property
    def verify_mode(self) -> int:
        return int(self._settings["verify_mode"])

    @verify_mode.setter
    def verify_mode(self, mode: int) -> None:
        if mode not in (CERT_NONE, CERT_OPTIONAL, CERT_REQUIRED):
            raise ValueError("invalid value for verify_mode")
        if mode == CERT_NONE and self.check_hostname:
            raise ValueError("Cannot set verify_mode to CERT_NONE when check_hostname is enabled.")
        self._settings["verify_mode"] = mode

    @property
    def check_hostname(self) -> bool:
        return bool(self._settings["check_hostname"])

    @check_hostname.setter
    def check_hostname(self, check: bool) -> None:
        self._settings["check_hostname"] = check
        if check and self.verify_mode == CERT_NONE:
            self._settings["verify_mode"] = CERT_REQUIRED

    def load_verify_locations(self, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        if cafile is None and capath is None and cadata is None:
            raise TypeError("cafile, capath and cadata cannot be all omitted")
        if cadata is not None:
            self._authorities += _certificates(cadata if isinstance(cadata, str) else _pem(bytes(cadata)), "cadata")
        if cafile is not None:
            self._authorities += _own_authorities(os.fsdecode(cafile))
        if capath is not None:
            files = [file for file in Path(os.fsdecode(capath)).iterdir() if file.is_file()]
            self._authorities += _certificates("".join(map(_read, files)), capath)

    def load_cert_chain(self, certfile: Any, keyfile: Any = None, password: object = None) -> None:
        chain, keys = _certificates(_read(certfile), certfile), _read(keyfile or certfile)
        if "ENCRYPTED" in keys:
            raise tls_error("a plugin cannot decrypt a private key: give it the key without a password")
        if (key := _PRIVATE_KEY.search(keys)) is None:
            raise tls_error(f"there is no private key in {keyfile or certfile}")
        self._identity = "\n".join([*chain, key[0], ""])

    def _set_alpn_protocols(self, packed: bytes) -> None:
        self._alpn = []
        while packed:
            self._alpn.append(packed[1 : 1 + packed[0]].decode())
            packed = packed[1 + packed[0] :]

    def set_default_verify_paths(self, /, *setting: object) -> None:
        """The node trusts its own authorities unless it is given others. It also chooses the ciphers."""

    set_ciphers = set_ecdh_curve = load_dh_params = set_default_verify_paths

    def get_ciphers(self) -> list[dict[str, Any]]:
        return []

    def get_ca_certs(self, binary_form: bool = False) -> list[Any]:
        from .certificate import describe

        certificates = [base64.b64decode(pem.split("-----")[2]) for pem in self._authorities]
        return certificates if binary_form else [describe(der) for der in certificates]

    def cert_store_stats(self) -> dict[str, int]:
        return {"x509": len(self._authorities), "crl": 0, "x509_ca": len(self._authorities)}

    def _wrap_socket(self, sock: Any, server_side: bool, server_hostname: str | None = None, **_: object) -> OverSocket:
        _require_client(server_side)
        return OverSocket(self, server_hostname, sock)

    def _wrap_bio(
        self,
        incoming: MemoryBIO,
        outgoing: MemoryBIO,
        server_side: bool,
        server_hostname: str | None = None,
        **_: object,
    ) -> OverBuffers:
        _require_client(server_side)
        return OverBuffers(self, server_hostname, incoming, outgoing)

    def _node_options(self, server_hostname: str | None) -> Any:
        kinds = _streams.Verification
        verification = kinds.FULL if self.check_hostname else kinds.AUTHORITY if self.verify_mode else kinds.NONE
        name = text(server_hostname, "a server's name") if server_hostname else None
        return _streams.TlsOptions(name, verification, "\n".join(self._authorities) or None, self._identity, self._alpn)

    def _allows(self, version: int) -> bool:
        return bool(version >= self.minimum_version)


def _require_client(server_side: bool) -> None:
    if server_side:
        raise tls_error("a plugin can only be the client of a TLS connection")


def _own_authorities(path: str) -> list[str]:
    """Gives none for a package's copy of the public authorities, such as certifi's: the node's stand in for those."""
    pem = _read(path)
    is_public = _project.is_packaged(path) and pem.count("BEGIN CERTIFICATE") >= _PUBLIC_BUNDLE
    return [] if is_public else _certificates(pem, path)


def _certificates(pem: str, source: object) -> list[str]:
    if not (found := _CERTIFICATE.findall(pem)):
        raise tls_error(f"there is no certificate in {source}")
    return found


def _read(path: Any) -> str:
    with open(path, "rb") as file:
        return file.read().decode("latin-1")


def _pem(der: bytes) -> str:
    return f"-----BEGIN CERTIFICATE-----\n{base64.encodebytes(der).decode()}-----END CERTIFICATE-----"
