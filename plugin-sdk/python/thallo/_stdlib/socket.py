"""`_socket`: TCP clients, on the node's streams. Most constants are the real module's."""

import errno
import operator
import struct
import sys
from collections.abc import Callable
from time import monotonic
from typing import Any, Self, TypeVar

from .._net import descriptors
from .._net.addresses import AF_INET, AF_INET6, AF_UNIX, inet_ntop, inet_pton
from .._net.channel import Channel, PairEnd, os_error
from .._net.descriptors import Descriptor, wait_for
from .._net.names import getaddrinfo, gethostbyname, gethostbyname_ex, gethostname, getnameinfo, getservbyname
from .._net.names import host_text as _host_text
from .._net.stream import Stream
from .._threads.scheduler import READ, WRITE

__all__ = [
    "AF_INET", "AF_INET6", "AF_UNIX", "MSG_OOB", "SOCK_RAW", "SO_BROADCAST", "SO_LINGER", "SO_REUSEPORT", "SocketType",
    "close", "dup", "getaddrinfo", "gethostbyaddr", "gethostbyname", "gethostbyname_ex", "gethostname", "getnameinfo",
    "getservbyname", "inet_ntop", "inet_pton", "socket", "socketpair",
]  # fmt: skip

T = TypeVar("T")

# Libraries name these, and WASI lacks them. The numbers are ones that it does not use.
SOCK_RAW, MSG_OOB = 3, 0x1000
SO_BROADCAST, SO_LINGER, SO_REUSEPORT = 1001, 1002, 1003

_native: Any = sys.modules["_socket"]
gethostbyaddr = gethostbyname_ex


class _Socket(Descriptor):
    """What the kernel would hold. It outlives a `socket` object that detaches from it, as `ssl` has one do."""

    target: Channel

    def __init__(self, kind: tuple[int, int, int], channel: Channel) -> None:
        super().__init__(channel)
        self.kind = kind
        self.options: dict[tuple[int, int], Any] = {}
        self.copies = [self]

    def close(self) -> None:
        super().close()
        self.copies.remove(self)
        if not self.copies:
            self.target.close()


def _find(fd: int) -> _Socket:
    found = descriptors.OPEN.get(fd)
    if not isinstance(found, _Socket):
        raise os_error(errno.ENOTSOCK if 0 <= fd < descriptors.FIRST else errno.EBADF)
    return found


class socket:
    __slots__ = ("__fd", "__kind", "__timeout")

    def __new__(cls, *args: object, **kwargs: object) -> Self:
        self = super().__new__(cls)
        self.__fd, self.__kind, self.__timeout = -1, (0, 0, 0), _native.getdefaulttimeout()
        return self

    def __init__(self, family: int = -1, type: int = -1, proto: int = -1, fileno: int | None = None) -> None:
        self.__timeout: float | None = _native.getdefaulttimeout()
        if type != -1 and type & _native.SOCK_NONBLOCK:
            self.__timeout = 0.0
        given = (family, type if type == -1 else type & ~(_native.SOCK_NONBLOCK | _native.SOCK_CLOEXEC), proto)
        usual = (AF_INET, _native.SOCK_STREAM, 0) if fileno is None else _find(fileno).kind
        family, type, proto = (int(usual[index] if value == -1 else value) for index, value in enumerate(given))
        self.__kind: tuple[int, int, int] = (family, type, proto)
        self.__fd: int = _Socket(self.__kind, Channel()).number if fileno is None else fileno

    def __del__(self) -> None:
        socket.close(self)

    family = property(lambda self: self.__kind[0])
    type = property(lambda self: self.__kind[1])
    proto = property(lambda self: self.__kind[2])
    timeout = property(lambda self: self.__timeout)

    def fileno(self) -> int:
        return self.__fd

    def detach(self) -> int:
        fd, self.__fd = self.__fd, -1
        return fd

    def close(self) -> None:
        if found := descriptors.OPEN.get(socket.detach(self)):
            found.close()

    def gettimeout(self) -> float | None:
        return self.__timeout

    def settimeout(self, seconds: float | None, /) -> None:
        if seconds is not None and not seconds >= 0:
            raise ValueError("Timeout value out of range")
        _find(self.__fd)
        self.__timeout = None if seconds is None else float(seconds)

    def getblocking(self) -> bool:
        return self.__timeout != 0

    def setblocking(self, flag: bool, /) -> None:
        socket.settimeout(self, None if flag else 0.0)

    def setsockopt(self, level: int, option: int, value: object, length: int | None = None, /) -> None:
        """The node tunes its own sockets, so an option is only remembered."""
        _find(self.__fd).options[level, option] = value

    def getsockopt(self, level: int, option: int, length: int = 0, /) -> int | bytes:
        found = _find(self.__fd)
        value = found.options.get((level, option), 0)
        if (level, option) == (_native.SOL_SOCKET, _native.SO_TYPE):
            value = self.__kind[1]
        if (level, option) == (_native.SOL_SOCKET, _native.SO_ERROR) and found.target.peer:
            value = _error_code(found.target.is_connected)
        packed = struct.pack("i", value) if isinstance(value, int) else bytes(value)
        return packed[:length] if length else int(struct.unpack_from("i", packed)[0])

    def getsockname(self) -> tuple[object, ...] | str:
        _find(self.__fd)
        return {AF_UNIX: "", AF_INET6: ("::", 0, 0, 0)}.get(self.__kind[0], ("0.0.0.0", 0))  # type: ignore[return-value]

    def getpeername(self) -> tuple[object, ...] | str:
        peer = _find(self.__fd).target.peer
        if peer is None:
            raise os_error(errno.ENOTCONN)
        return (*peer, 0, 0) if self.__kind[0] == AF_INET6 else peer

    def bind(self, address: tuple[Any, ...], /) -> None:
        if self.__kind[0] == AF_UNIX or address[1] != 0 or address[0] not in ("", "0.0.0.0", "::"):
            raise OSError(errno.EADDRNOTAVAIL, "a plugin cannot listen, or choose the address that it connects from")

    def listen(self, backlog: int = 0, /) -> None:
        raise OSError(errno.EOPNOTSUPP, "a plugin cannot listen for connections")

    def _accept(self) -> None:
        socket.listen(self)

    def connect(self, address: tuple[Any, ...], /) -> None:
        found = _find(self.__fd)
        self.__require_tcp()
        if found.target.peer is not None:
            raise os_error(errno.EISCONN if found.target.is_connected() else errno.EALREADY)
        if not isinstance(address, tuple) or len(address) < 2:
            raise TypeError(f"connect(): an address must be a tuple (host, port), not {address!r}")
        if not 0 <= (port := operator.index(address[1])) <= 65535:
            raise OverflowError("connect(): port must be 0-65535.")
        stream = Stream(_host_text(address[0]) or "localhost", port)
        for copy in found.copies:
            copy.target = stream
        if self.__timeout == 0:
            raise os_error(errno.EINPROGRESS)
        retry(stream, WRITE, self.__timeout, lambda: stream.is_connected() or None)

    def connect_ex(self, address: tuple[Any, ...], /) -> int:
        return _error_code(lambda: socket.connect(self, address))

    def __require_tcp(self) -> None:
        if self.__kind[0] == AF_UNIX or self.__kind[1] != _native.SOCK_STREAM:
            raise OSError(errno.EPROTONOSUPPORT, "a plugin can connect only over TCP, and not UDP or a Unix socket")

    def shutdown(self, how: int, /) -> None:
        channel = _find(self.__fd).target
        if how != _native.SHUT_WR:
            channel.stop_reading()
        if how != _native.SHUT_RD:
            channel.stop_writing()

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        if size < 0:
            raise ValueError("negative buffersize in recv")
        channel, peek = _find(self.__fd).target, bool(flags & _native.MSG_PEEK)
        timeout = 0 if flags & _native.MSG_DONTWAIT else self.__timeout
        data = receive(channel, size, timeout, peek=peek)
        while flags & _native.MSG_WAITALL and timeout != 0 and not peek:
            if not (more := receive(channel, size - len(data), timeout)):
                break
            data += more
        return data

    def recv_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> int:
        with memoryview(buffer) as view, view.cast("B") as room:
            if not 0 <= nbytes <= len(room):
                raise ValueError("buffer too small for requested bytes")
            data = socket.recv(self, nbytes or len(room), flags)
            room[: len(data)] = data
        return len(data)

    def recvfrom(self, size: int, flags: int = 0, /) -> tuple[bytes, None]:
        return socket.recv(self, size, flags), None

    def recvfrom_into(self, buffer: Any, nbytes: int = 0, flags: int = 0) -> tuple[int, None]:
        return socket.recv_into(self, buffer, nbytes, flags), None

    def send(self, data: Any, flags: int = 0, /) -> int:
        return send(_find(self.__fd).target, data, 0 if flags & _native.MSG_DONTWAIT else self.__timeout)

    def sendall(self, data: Any, flags: int = 0, /) -> None:
        channel, timeout, began, sent = _find(self.__fd).target, self.__timeout, monotonic(), 0
        with memoryview(data) as view, view.cast("B") as whole:
            while sent < len(whole):
                # The timeout is for all of it. The least that is left must not be 0, which means "do not block".
                sent += send(channel, whole[sent:], timeout and max(timeout - (monotonic() - began), 1e-9))

    def sendto(self, data: Any, /, *flags_and_address: object) -> int:
        self.__require_tcp()
        return socket.send(self, data)


SocketType = socket


def retry(channel: Channel, event: int, timeout: float | None, attempt: Callable[[], T | None]) -> T:
    """Tries until `attempt` gives something, and waits for `event` in between."""
    began = monotonic()
    while (result := attempt()) is None:
        if timeout == 0:
            raise os_error(errno.EAGAIN)
        left = None if timeout is None else timeout - (monotonic() - began)
        if (left is not None and left <= 0) or not wait_for({channel: event}, left):
            raise TimeoutError("timed out")
    return result


def receive(channel: Channel, size: int, timeout: float | None, *, peek: bool = False) -> bytes:
    if timeout == 0:
        channel.is_watched = True
    return retry(channel, READ, timeout, lambda: channel.read(size, peek=peek)) if size else b""


def send(channel: Channel, data: Any, timeout: float | None) -> int:
    with memoryview(data) as view, view.cast("B") as flat:
        return retry(channel, WRITE, timeout, lambda: channel.write(flat)) if flat else 0


def channel_of(sock: socket) -> Channel:
    return _find(sock.fileno()).target


def _error_code(attempt: Callable[[], object]) -> int:
    try:
        attempt()
    except OSError as error:
        return errno.EHOSTUNREACH if isinstance(error, _native.gaierror) else error.errno or errno.EAGAIN
    return 0


def socketpair(family: int = AF_UNIX, type: int = _native.SOCK_STREAM, proto: int = 0, /) -> tuple[socket, socket]:
    end, kind = PairEnd(), (family, type, proto)
    return socket(fileno=_Socket(kind, end).number), socket(fileno=_Socket(kind, end.other).number)


def dup(fd: int, /) -> int:
    original = _find(fd)
    copy = _Socket(original.kind, original.target)
    copy.options, copy.copies = original.options, original.copies
    copy.copies.append(copy)
    return copy.number


def close(fd: int, /) -> None:
    _find(fd).close()
