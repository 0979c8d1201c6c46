"""`_ssl`, which CPython builds on OpenSSL. Here the node does the TLS, and the constants have OpenSSL's values."""

import os
import socket  # noqa: F401 - `tls` builds on the amended `_socket`.

from .._net import tls, tls_context

_CLASSES = (
    *(tls.MemoryBIO, tls.SSLCertVerificationError, tls.SSLEOFError, tls.SSLError, tls.SSLSyscallError),
    *(tls.SSLWantReadError, tls.SSLWantWriteError, tls.SSLZeroReturnError, tls_context._SSLContext),
)
_GROUPS: dict[str, dict[str, object]] = {
    "CERT_": {"NONE": 0, "OPTIONAL": 1, "REQUIRED": 2},
    "PROTOCOL_": {"SSLv23": 2, "TLS": 2, "TLSv1": 3, "TLSv1_1": 4, "TLSv1_2": 5, "TLS_CLIENT": 16, "TLS_SERVER": 17},
    "PROTO_": {
        "MINIMUM_SUPPORTED": -2,
        "MAXIMUM_SUPPORTED": -1,
        "SSLv3": 0x300,
        "TLSv1": 0x301,
        "TLSv1_1": 0x302,
        "TLSv1_2": 0x303,
        "TLSv1_3": 0x304,
    },
    "OP_": {
        "ALL": 0x80000050,
        "NO_SSLv2": 0,
        "NO_SSLv3": 1 << 25,
        "NO_TLSv1": 1 << 26,
        "NO_TLSv1_1": 1 << 28,
        "NO_TLSv1_2": 1 << 27,
        "NO_TLSv1_3": 1 << 29,
        "NO_COMPRESSION": 1 << 17,
        "NO_TICKET": 1 << 14,
        "NO_RENEGOTIATION": 1 << 30,
        "CIPHER_SERVER_PREFERENCE": 1 << 22,
        "SINGLE_DH_USE": 0,
        "SINGLE_ECDH_USE": 0,
        "ENABLE_MIDDLEBOX_COMPAT": 1 << 20,
        "IGNORE_UNEXPECTED_EOF": 1 << 7,
        "LEGACY_SERVER_CONNECT": 1 << 2,
    },
    "VERIFY_": {
        "DEFAULT": 0,
        "CRL_CHECK_LEAF": 4,
        "CRL_CHECK_CHAIN": 12,
        "X509_STRICT": 32,
        "ALLOW_PROXY_CERTS": 64,
        "X509_TRUSTED_FIRST": 1 << 15,
        "X509_PARTIAL_CHAIN": 1 << 19,
    },
    "SSL_ERROR_": {
        "SSL": 1,
        "WANT_READ": 2,
        "WANT_WRITE": 3,
        "WANT_X509_LOOKUP": 4,
        "SYSCALL": 5,
        "ZERO_RETURN": 6,
        "WANT_CONNECT": 7,
        "EOF": 8,
        "INVALID_ERROR_CODE": 10,
    },
    "ALERT_DESCRIPTION_": {"CLOSE_NOTIFY": 0, "HANDSHAKE_FAILURE": 40, "INTERNAL_ERROR": 80},
    "HAS_": {
        **dict.fromkeys(("SNI", "ECDH", "ALPN", "TLSv1_2", "TLSv1_3"), True),
        **dict.fromkeys(("NPN", "SSLv2", "SSLv3", "TLSv1", "TLSv1_1", "PSK", "PHA"), False),
    },
    # Libraries compare these to learn what TLS can do, and urllib3 warns of any other name.
    "OPENSSL_": {
        "VERSION": "OpenSSL 3.0.15 (compatible; the node does the TLS)",
        "VERSION_INFO": (3, 0, 0, 15, 0),
        "VERSION_NUMBER": 0x300000F0,
    },
}
_PURPOSES = (
    (129, "serverAuth", "TLS Web Server Authentication", "1.3.6.1.5.5.7.3.1"),
    (130, "clientAuth", "TLS Web Client Authentication", "1.3.6.1.5.5.7.3.2"),
)


class SSLSession:
    """No connection has one to share."""


def txt2obj(txt: object, name: bool = False) -> tuple[int, str, str, str]:
    for purpose in _PURPOSES:
        if txt in purpose:
            return purpose
    raise ValueError(f"unknown object {txt!r}")


_NAMES: dict[str, object] = {
    **{each.__name__: each for each in (*_CLASSES, SSLSession)},
    **{prefix + name: value for prefix, group in _GROUPS.items() for name, value in group.items()},
    "HOSTFLAG_NEVER_CHECK_SUBJECT": 32,
    "_DEFAULT_CIPHERS": "",
    "_OPENSSL_API_VERSION": _GROUPS["OPENSSL_"]["VERSION_INFO"],
    "txt2obj": txt2obj,
    "nid2obj": txt2obj,
    "get_default_verify_paths": lambda: ("SSL_CERT_FILE", "", "SSL_CERT_DIR", ""),
    "RAND_bytes": os.urandom,
    "RAND_status": lambda: True,
    "RAND_add": lambda string, entropy: None,
}

globals().update(_NAMES)
__all__ = list(_NAMES)
