"""What `ssl.SSLSocket` and `ssl.SSLObject` wrap. The node does the TLS, so bytes pass through these as they are."""

import errno
import os
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import ref

from .._stdlib import socket
from .._threads.scheduler import WRITE
from .channel import os_error
from .stream import Handshake, Stream

T = TypeVar("T")

SSL_ERROR_SSL, SSL_ERROR_WANT_READ, SSL_ERROR_WANT_WRITE, SSL_ERROR_EOF = 1, 2, 3, 8
VERSIONS = {"TLSv1.2": 0x303, "TLSv1.3": 0x304}


class SSLError(OSError):
    __module__ = "ssl"
    library: str | None = None
    reason: str | None = None

    def __str__(self) -> str:
        return self.strerror if isinstance(self.strerror, str) else super().__str__()


class SSLCertVerificationError(SSLError, ValueError):
    __module__ = "ssl"
    verify_code = 1
    verify_message = ""


class SSLZeroReturnError(SSLError):
    __module__ = "ssl"


class SSLWantReadError(SSLError):
    __module__ = "ssl"


class SSLWantWriteError(SSLError):
    __module__ = "ssl"


class SSLSyscallError(SSLError):
    __module__ = "ssl"


class SSLEOFError(SSLError):
    __module__ = "ssl"


def tls_error(message: str) -> SSLError:
    return SSLError(SSL_ERROR_SSL, f"[SSL] {message}")


def certificate_error(message: str) -> SSLError:
    text = f"[SSL: CERTIFICATE_VERIFY_FAILED] certificate verify failed: {message}"
    error = SSLCertVerificationError(SSL_ERROR_SSL, text)
    error.library, error.reason, error.verify_message = "SSL", "CERTIFICATE_VERIFY_FAILED", message
    return error


def _want_read() -> SSLError:
    return SSLWantReadError(SSL_ERROR_WANT_READ, "The operation did not complete (read)")


def _want_write() -> SSLError:
    return SSLWantWriteError(SSL_ERROR_WANT_WRITE, "The operation did not complete (write)")


class MemoryBIO:
    def __init__(self) -> None:
        self._data = bytearray()
        self._is_ended = False

    @property
    def pending(self) -> int:
        return len(self._data)

    @property
    def eof(self) -> bool:
        return self._is_ended and not self._data

    def read(self, size: int = -1, /) -> bytes:
        data = bytes(self._data if size < 0 else self._data[:size])
        del self._data[: len(data)]
        return data

    def write(self, data: Any, /) -> int:
        if self._is_ended:
            raise SSLError("cannot write() after write_eof()")
        before = len(self._data)
        self._data += memoryview(data)
        return len(self._data) - before

    def write_eof(self) -> None:
        self._is_ended = True


class _Connection:
    server_side = session_reused = False
    session = None

    def __init__(self, context: Any, server_hostname: str | None) -> None:
        self.context, self.server_hostname = context, server_hostname
        self._options = context._node_options(server_hostname)
        self._stream: Stream | None = None
        """Set once the handshake has succeeded."""
        self._session: Any = None
        """There is none under the `http` grant, where the node shakes hands with the server later."""

    def do_handshake(self) -> None:
        if self._stream is None:
            stream = self._shake_hands()
            self._session = stream.session()
            if self._session and not self.context._allows(VERSIONS.get(self._session.version, 0)):
                raise tls_error(f"the server chose {self._session.version}, which this context does not allow")
            self._stream = stream

    def read(self, size: int, buffer: Any = None, /) -> bytes | int:
        self.do_handshake()
        if buffer is None:
            if size < 0:
                raise ValueError("size should not be negative")
            return self._read(size)
        with memoryview(buffer) as view, view.cast("B") as room:
            data = self._read(size if 0 < size < len(room) else len(room))
            room[: len(data)] = data
        return len(data)

    def write(self, data: Any, /) -> int:
        self.do_handshake()
        return self._write(data)

    def getpeercert(self, binary_form: bool = False, /) -> dict[str, Any] | bytes | None:
        if self._stream is None:
            raise ValueError("handshake not done yet")
        if binary_form:
            return self._session and bytes(self._session.certificate)
        if not self.context.verify_mode:
            return {}
        if self._session is None:
            # The node sends no request unless the server's certificate has this name.
            host = self._stream.host
            return {"subjectAltName": (("IP Address" if ":" in host or host[-1].isdigit() else "DNS", host),)}
        from .certificate import describe

        return describe(self._session.certificate)

    def version(self) -> str | None:
        return self._session and self._session.version  # type: ignore[no-any-return]

    def cipher(self) -> tuple[str, str, int] | None:
        if self._session is None:
            return None
        name = self._session.cipher.replace("TLS13_", "TLS_")
        return name, self._session.version, 128 if "_128_" in name else 256

    def selected_alpn_protocol(self) -> str | None:
        return self._session and self._session.alpn  # type: ignore[no-any-return]

    def get_channel_binding(self, cb_type: str = "tls-unique") -> None:
        raise ValueError(f"'{cb_type}' channel binding type not implemented")

    def compression(self) -> None:
        """The node does not tell this, nor the others below."""

    shared_ciphers = get_verified_chain = get_unverified_chain = compression

    def _shake_hands(self) -> Stream:
        raise NotImplementedError

    def _read(self, size: int) -> bytes:
        raise NotImplementedError

    def _write(self, data: Any) -> int:
        raise NotImplementedError


class OverSocket(_Connection):
    def __init__(self, context: Any, server_hostname: str | None, sock: socket.socket) -> None:
        super().__init__(context, server_hostname)
        # The socket holds this object, and a cycle would keep the connection open until a collection.
        self._socket = ref(sock)
        self._has_begun = False

    def _shake_hands(self) -> Stream:
        stream = socket.channel_of(self._owner())
        if not isinstance(stream, Stream):
            raise tls_error("in a plugin, TLS works only on a connection to a server")
        if not self._has_begun:
            stream.start_tls(self._options)
            self._has_begun = True
        # The node reports a handshake's end as `writable`.
        self._io(
            lambda timeout: socket.retry(stream, WRITE, timeout, lambda: stream.is_connected() or None), _want_write
        )
        return stream

    def _read(self, size: int) -> bytes:
        return self._io(lambda timeout: socket.receive(socket.channel_of(self._owner()), size, timeout), _want_read)

    def _write(self, data: Any) -> int:
        return self._io(lambda timeout: socket.send(socket.channel_of(self._owner()), data, timeout), _want_write)

    def pending(self) -> int:
        """Nothing is held back here, so `select` tells the truth."""
        return 0

    def shutdown(self) -> socket.socket:
        """The node cannot go back to plain text, so this ends the writing half."""
        socket.channel_of(self._owner()).stop_writing()
        return self._owner()

    def _owner(self) -> socket.socket:
        if (sock := self._socket()) is None:
            raise os_error(errno.EBADF)
        return sock

    def _io(self, operation: Callable[[float | None], T], would_block: Callable[[], SSLError]) -> T:
        try:
            return operation(self._owner().gettimeout())
        except BlockingIOError:
            raise would_block() from None


class OverBuffers(_Connection):
    def __init__(self, context: Any, server_hostname: str | None, incoming: MemoryBIO, outgoing: MemoryBIO) -> None:
        super().__init__(context, server_hostname)
        self._incoming, self._outgoing = incoming, outgoing
        self._handshake: Handshake | None = None

    def _shake_hands(self) -> Stream:
        if self._handshake is None:
            self._handshake = Handshake(os.urandom(16), self._options)
            self._outgoing.write(self._handshake.marker)
        handshake = self._handshake
        if self._incoming.pending < len(handshake.marker):
            if self._incoming._is_ended:
                raise SSLEOFError(SSL_ERROR_EOF, "EOF occurred in violation of protocol")
            raise _want_read()
        echo = self._incoming.read(len(handshake.marker))
        if handshake.error:
            raise handshake.error
        if echo != handshake.marker or handshake.stream is None:
            raise tls_error("the server sent plain text where the TLS handshake should be")
        return handshake.stream

    def _read(self, size: int) -> bytes:
        if not self._incoming.pending and not self._incoming.eof:
            raise _want_read()
        return self._incoming.read(size)

    def _write(self, data: Any) -> int:
        return self._outgoing.write(data)

    def pending(self) -> int:
        return self._incoming.pending if self._stream else 0

    def shutdown(self) -> None:
        """The node says goodbye when the socket is closed."""
