"""What `Client` and `AsyncClient` have in common, apart from their operations."""

import ssl
from typing import Generic

from .._typed_task import Result_co
from ._durations import Duration
from ._operations import Receipt
from ._settings import Settings


class BaseClient:
    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        timeout: Duration = 5,
        retry_for: Duration = 3,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """Makes no connection yet.

        `url` defaults to THALLO_URL, or else to http://127.0.0.1:7420, and `token` to THALLO_TOKEN. `timeout` is how
        long the node may be silent. `retry_for` is how long a request is tried again after its first failure.
        """
        self._settings = Settings(url, token, timeout, retry_for, tls)
        self._prepare()

    def _prepare(self) -> None:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._settings.url!r})"


class BaseHandle(Generic[Result_co]):
    __slots__ = ("_receipt",)

    _receipt: Receipt

    @property
    def id(self) -> str:
        """The job's id, or that of the job that it duplicates."""
        return self._receipt.id

    @property
    def duplicate(self) -> bool | None:
        """Whether the store kept another job with this id or `unique` key instead. None after `enqueue_in`."""
        return self._receipt.duplicate

    @property
    def other_task(self) -> str | None:
        """The task of the job that holds this one's `unique` key, if it is another. `result` then raises `Conflict`."""
        return self._receipt.other_task

    def __repr__(self) -> str:
        return f"{type(self).__name__}(id={self.id!r}, duplicate={self.duplicate})"
