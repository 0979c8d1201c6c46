"""Secrets under test: the handler gets placeholders, and the test's server gets the values."""

import hmac
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from hashlib import sha256
from urllib.parse import quote

from .._errors import Denied, Invalid, TooLarge
from ._records import Request

_ALGORITHMS = ("sha1", "sha256", "sha384", "sha512")
_MAX_SIGNED_BYTES = 32 << 20


@dataclass
class Secret:
    name: str
    key: bytes = field(repr=False)

    def __post_init__(self) -> None:
        # It has the form of a node's. A node's is random, and this one is the same in every run of a test.
        self.placeholder = f"thallo_secret_{sha256(self.name.encode()).hexdigest()[:32]}"
        self.value = self.key.decode(errors="replace")
        self.value_in_query = quote(self.value, safe="")

    def sign(self, algorithm: str, data: bytes) -> bytes:
        if (digest := algorithm.lower().replace("-", "")) not in _ALGORITHMS:
            raise Invalid(f"the algorithm `{algorithm}` is not sha1, sha256, sha384 or sha512")
        if len(data) > _MAX_SIGNED_BYTES:
            raise TooLarge("what is to be signed is past the limit of 32 MiB")
        return hmac.digest(self.key, data, digest)


class SecretsInRequest:
    """The secrets of one request."""

    def __init__(self, secrets: Mapping[str, Secret]) -> None:
        self._secrets = secrets
        self._sent: dict[str, Secret] = {}

    def fill_in(self, request: Request) -> Request:
        """Gives the request as its server gets it. Raises `Denied` if it has a placeholder where no secret may go."""
        if not self._secrets:
            return request
        address, mark, query = request.url.partition("?")
        self._refuse_in(address, "host or path")
        self._refuse_in(" ".join(request.headers), "header names")
        self._refuse_in(request.text, "body")
        url = address + mark + self._replace(query, lambda secret: secret.value_in_query)
        headers = {name: self._fill_header(name, value) for name, value in request.headers.items()}
        if request.method == "TRACE" and self._sent:
            raise Denied("a TRACE request cannot carry a secret, since its response repeats it")
        return replace(request, url=url, headers=headers)

    def hide_in(self, header: str) -> str:
        """Puts the placeholders back in a response's header, since a redirect often repeats the request's query."""
        for secret in self._sent.values():
            header = header.replace(secret.value, secret.placeholder).replace(secret.value_in_query, secret.placeholder)
        return header

    def _fill_header(self, name: str, value: str) -> str:
        if not has_placeholder(self._secrets, name, value):
            return value
        credentials = _basic_credentials(name, value)
        filled = self._replace(credentials or value, lambda secret: secret.value)
        return f"Basic {b64encode(filled.encode('utf-8', 'surrogateescape')).decode()}" if credentials else filled

    def _replace(self, text: str, value_of: Callable[[Secret], str]) -> str:
        for secret in _found_in(self._secrets, text):
            self._sent[secret.name] = secret
            text = text.replace(secret.placeholder, value_of(secret))
        return text

    def _refuse_in(self, text: str, part: str) -> None:
        if secret := next(_found_in(self._secrets, text), None):
            rule = "the node puts its value only in headers and the query"
            raise Denied(f"the secret {secret.name} is in a request's {part}: {rule}")


def has_placeholder(secrets: Mapping[str, Secret], name: str, value: str) -> bool:
    """Whether a header has a placeholder, plainly or inside Basic authentication."""
    return any(_found_in(secrets, _basic_credentials(name, value) or value))


def _found_in(secrets: Mapping[str, Secret], text: str) -> Iterator[Secret]:
    return (secret for secret in secrets.values() if secret.placeholder in text)


def _basic_credentials(name: str, value: str) -> str | None:
    scheme, _, encoded = value.partition(" ")
    if name != "authorization" or scheme.lower() != "basic":
        return None
    try:
        return b64decode(encoded.strip(), validate=True).decode(errors="surrogateescape")
    except ValueError:
        return None
