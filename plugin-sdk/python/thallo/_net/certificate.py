"""Reads from a certificate (RFC 5280) what `getpeercert` shows. The node has already checked it."""

import ipaddress
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

_VERSION, _EXTENSIONS, _UTC_TIME, _BMP_STRING = 0xA0, 0xA3, 0x17, 0x1E
_ALTERNATIVE_NAMES, _IP_ADDRESS = bytes.fromhex("551d11"), 0x87
_NAME_KINDS = {0x81: "email", 0x82: "DNS", 0x86: "URI"}
_ATTRIBUTES = {
    "550403": "commonName",
    "550406": "countryName",
    "550407": "localityName",
    "550408": "stateOrProvinceName",
    "55040a": "organizationName",
    "55040b": "organizationalUnitName",
    "2a864886f70d010901": "emailAddress",
}


def describe(der: bytes) -> dict[str, Any]:
    fields = list(_items(_first(_first(der))))
    version = int.from_bytes(_first(fields.pop(0)[1])) if fields[0][0] == _VERSION else 0
    serial, _, issuer, validity, subject = (content for _, content in fields[:5])
    not_before, not_after = (_time(*item) for item in _items(validity))
    described = {
        "subject": tuple(_name(subject)),
        "issuer": tuple(_name(issuer)),
        "version": version + 1,
        "serialNumber": (serial.lstrip(b"\0") or b"\0").hex().upper(),
        "notBefore": not_before,
        "notAfter": not_after,
    }
    if _EXTENSIONS in (by_tag := dict(fields)):
        for _, extension in _items(_first(by_tag[_EXTENSIONS])):
            kind, *_, value = (content for _, content in _items(extension))
            if kind == _ALTERNATIVE_NAMES:
                described["subjectAltName"] = tuple(_alternative_names(_first(value)))
    return described


def _items(der: bytes) -> Iterator[tuple[int, bytes]]:
    """The tag and the content of each DER value in a row of them."""
    while der:
        start, length = 2, der[1]
        if length & 0x80:
            start += length & 0x7F
            length = int.from_bytes(der[2:start])
        yield der[0], der[start : start + length]
        der = der[start + length :]


def _first(der: bytes) -> bytes:
    return next(_items(der))[1]


def _name(der: bytes) -> Iterator[tuple[tuple[str, str]]]:
    for _, part in _items(der):
        (_, kind), (tag, value) = _items(_first(part))
        if attribute := _ATTRIBUTES.get(kind.hex()):
            yield ((attribute, value.decode("utf-16-be" if tag == _BMP_STRING else "utf-8", "replace")),)


def _alternative_names(der: bytes) -> Iterator[tuple[str, str]]:
    for tag, value in _items(der):
        if tag in _NAME_KINDS:
            yield _NAME_KINDS[tag], value.decode("ascii", "replace")
        elif tag == _IP_ADDRESS and len(value) in (4, 16):
            yield "IP Address", str(ipaddress.ip_address(value))


def _time(tag: int, value: bytes) -> str:
    century = ("19" if value >= b"50" else "20") if tag == _UTC_TIME else ""
    time = datetime.strptime(century + value.decode(), "%Y%m%d%H%M%SZ").replace(tzinfo=UTC)
    return f"{time:%b} {time.day:2} {time:%H:%M:%S %Y} GMT"
