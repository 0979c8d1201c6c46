"""A connection that the node makes."""

import errno
import re
from typing import Any

from .. import _top_level
from .._host import interface
from .._job_end import Phase, at_job_end, retire
from .._threads.scheduler import READ, WRITE
from .channel import Channel, os_error
from .errors import call

_streams = interface("streams")

_MAX_TRANSFER = 256 * 1024
_HTTP_REQUEST = re.compile(rb"[A-Z]+ \S+ HTTP/1\.")


class Handshake:
    """TLS for an `ssl.SSLObject`, which knows only its two buffers and not the socket that they are copied to.

    The object writes `marker` where its first TLS message would be. The stream that is asked to send the marker
    starts TLS instead, and lets the marker be read back once the handshake has ended, well or not.
    """

    def __init__(self, marker: bytes, options: Any) -> None:
        self.marker, self.options = marker, options
        self.stream: Stream | None = None
        self.error: OSError | None = None
        _unsent_handshakes.append(self)


class Stream(Channel):
    def __init__(self, host: str, port: int) -> None:
        super().__init__()
        if _top_level.is_building:
            _top_level.needs_node()
            raise OSError(errno.ENETDOWN, "there is no network while a plugin is built")
        self.host, self.peer = host, (host, port)
        self.id = call(_streams.connect, host, port)
        self._handshake: Handshake | None = None
        self._is_reading = True
        self._is_http: bool | None = None
        _open.add(self)

    def known_events(self) -> int:
        if not self.id:
            return READ | WRITE
        return READ if self.unread or not self._is_reading else 0

    def node_events(self, events: int) -> int:
        # The node reports a handshake's end as `writable`.
        return WRITE if self._handshake else events

    def is_connected(self) -> bool:
        if not self.id:
            raise os_error(errno.ECONNRESET)
        return bool(call(_streams.is_connected, self.id))

    def start_tls(self, options: Any) -> None:
        # Bytes that came in the clear must never be taken for the server's first encrypted ones.
        if self.unread or not self.id:
            raise os_error(errno.ECONNABORTED)
        call(_streams.start_tls, self.id, options)

    def session(self) -> Any:
        return _streams.session(self.id) if self.id else None

    def _read_more(self, limit: int) -> bytes | None:
        if not self.id or not self._is_reading:
            return b""
        if self._handshake:
            self._follow(self._handshake)
            if not self.unread:
                return None
            return bytes(self.unread[:limit])
        return call(_streams.read, self.id, min(limit, _MAX_TRANSFER))  # type: ignore[no-any-return]

    def _follow(self, handshake: Handshake) -> None:
        try:
            if not handshake.error and not self.is_connected():
                return
        except OSError as error:
            handshake.error = error
        self.unread += handshake.marker
        self._handshake = None

    def write(self, data: memoryview) -> int | None:
        if not self.id:
            raise os_error(errno.EPIPE)
        chunk = bytes(data[:_MAX_TRANSFER])
        for handshake in _unsent_handshakes:
            position = chunk.find(handshake.marker)
            if position == 0:
                self._begin(handshake)
                return len(handshake.marker)
            if position > 0:
                chunk = chunk[:position]
        if self._is_http is None:
            self._is_http = _HTTP_REQUEST.match(chunk) is not None
        return call(_streams.write, self.id, chunk) or None

    def _begin(self, handshake: Handshake) -> None:
        _unsent_handshakes.remove(handshake)
        handshake.stream, self._handshake = self, handshake
        try:
            self.start_tls(handshake.options)
        except OSError as error:
            handshake.error = error
            self._follow(handshake)

    def stop_reading(self) -> None:
        self._is_reading = False

    def stop_writing(self) -> None:
        if self.id:
            _streams.shutdown(self.id)

    def close(self) -> None:
        if self.id:
            _streams.close(self.id)
        self.id = 0
        self.unread.clear()
        _open.discard(self)


_open: set[Stream] = set()
_unsent_handshakes: list[Handshake] = []


def _close_streams() -> None:
    """To a library's pool, the server has hung up."""
    _unsent_handshakes.clear()
    for stream in list(_open):
        # HTTP clients and those that watch their sockets notice that, and connect again. Any other, such as a
        # database driver in SQLAlchemy's pool, would fail the next job, so that job gets a new instance.
        if not stream._is_http and not stream.is_watched:
            retire()
        stream.close()


at_job_end(Phase.CLOSE_STREAMS, _close_streams)
