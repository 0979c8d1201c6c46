"""What a socket reads and writes. No method here blocks."""

import errno
import os

from .._threads.scheduler import READ, WRITE
from .descriptors import Waitable


def os_error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class Channel(Waitable):
    """That of a socket which is not connected."""

    peer: tuple[object, ...] | str | None = None

    def __init__(self) -> None:
        self.unread = bytearray()

    def known_events(self) -> int:
        return READ | WRITE

    def is_connected(self) -> bool:
        """False while it connects. Raises if it has failed."""
        raise os_error(errno.ENOTCONN)

    def read(self, limit: int, *, peek: bool = False) -> bytes | None:
        """Gives `None` if nothing has come yet, and no bytes at the end."""
        data = bytes(self.unread[:limit]) if self.unread else self._read_more(limit)
        if not peek:
            del self.unread[:limit]
        elif data and not self.unread:
            self.unread += data
        return data

    def _read_more(self, limit: int) -> bytes | None:
        raise os_error(errno.ENOTCONN)

    def write(self, data: memoryview) -> int | None:
        """Gives how many bytes it took, or `None` if it has no room."""
        raise os_error(errno.ENOTCONN)

    def stop_reading(self) -> None:
        raise os_error(errno.ENOTCONN)

    def stop_writing(self) -> None:
        raise os_error(errno.ENOTCONN)

    def close(self) -> None:
        pass


class PairEnd(Channel):
    """One end of `socketpair`, with which an event loop wakes itself."""

    peer = ""

    def __init__(self, other: "PairEnd | None" = None) -> None:
        super().__init__()
        self.other: PairEnd = other or PairEnd(self)
        self._is_at_end = False

    def known_events(self) -> int:
        return WRITE | (READ if self.unread or self._is_at_end else 0)

    def is_connected(self) -> bool:
        return True

    def _read_more(self, limit: int) -> bytes | None:
        return b"" if self._is_at_end else None

    def write(self, data: memoryview) -> int:
        if self.other._is_at_end:
            raise os_error(errno.EPIPE)
        self.other.unread += data
        return len(data)

    def stop_reading(self) -> None:
        self._is_at_end = True

    def stop_writing(self) -> None:
        self.other.stop_reading()

    def close(self) -> None:
        self.stop_reading()
        self.stop_writing()
