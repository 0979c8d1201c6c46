"""Name lookups. Grants name hosts and the node resolves them, so a host's name stands for its address."""

import sys
from typing import Any

from .addresses import AF_INET, AF_INET6, inet_pton

_native: Any = sys.modules["_socket"]

_LOOPBACK = {AF_INET: "127.0.0.1", AF_INET6: "::1"}
_SERVICES = {
    "ftp": 21,
    "ssh": 22,
    "smtp": 25,
    "domain": 53,
    "http": 80,
    "pop3": 110,
    "imap": 143,
    "ldap": 389,
    "https": 443,
    "smtps": 465,
    "submission": 587,
    "ldaps": 636,
    "imaps": 993,
    "pop3s": 995,
    "mysql": 3306,
    "postgresql": 5432,
    "amqp": 5672,
    "redis": 6379,
}


def host_text(host: object) -> str:
    if isinstance(host, bytes | bytearray):
        return host.decode("ascii")
    if not isinstance(host, str):
        raise TypeError(f"str, bytes or bytearray expected, not {type(host).__name__}")
    return host if host.isascii() else host.encode("idna").decode()


def _family_of(host: str) -> int | None:
    """That of an address, or `None` for a name."""
    for family in _LOOPBACK:
        try:
            inet_pton(family, host)
        except (OSError, ValueError):
            continue
        return family
    return None


def getaddrinfo(
    host: object, port: object, family: int = 0, type: int = 0, proto: int = 0, flags: int = 0
) -> list[tuple[int, int, int, str, tuple[Any, ...]]]:
    name = _LOOPBACK[family or AF_INET] if host is None else host_text(host)
    numeric = _family_of(name)
    if not name or (numeric is None and flags & _native.AI_NUMERICHOST):
        raise _native.gaierror(_native.EAI_NONAME, "Name or service not known")
    if numeric and family and numeric != family:
        raise _native.gaierror(_native.EAI_ADDRFAMILY, "Address family for hostname not supported")
    family = numeric or family or AF_INET
    address = (name, _port(port), 0, 0) if family == AF_INET6 else (name, _port(port))
    type = type or _native.SOCK_STREAM
    proto = proto or (_native.IPPROTO_TCP if type == _native.SOCK_STREAM else _native.IPPROTO_UDP)
    return [(family, type, proto, name if flags & _native.AI_CANONNAME else "", address)]


def _port(port: object) -> int:
    if port is None or isinstance(port, int):
        return port or 0
    service = host_text(port) or "0"
    if not service.isdecimal() and service not in _SERVICES:
        raise _native.gaierror(_native.EAI_SERVICE, "Servname not supported for ai_socktype")
    return _SERVICES.get(service) or int(service)


def getnameinfo(address: tuple[Any, ...], flags: int, /) -> tuple[str, str]:
    return address[0], str(address[1])


def gethostname() -> str:
    return "localhost"


def gethostbyname(host: str, /) -> str:
    # smtplib greets a server with the address of `gethostname()`.
    return "127.0.0.1" if host == gethostname() else host_text(host)


def gethostbyname_ex(host: str, /) -> tuple[str, list[str], list[str]]:
    return host, [], [gethostbyname(host)]


def getservbyname(service: str, protocol: str = "tcp", /) -> int:
    if service not in _SERVICES:
        raise OSError("service/proto not found")
    return _SERVICES[service]
