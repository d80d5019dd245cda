"""One connection to a server: its socket, perhaps with TLS, and the frames on it."""

import math
import os
import select
import socket
import ssl
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _codec, _region
from ._access import Access, is_loopback
from ._codec import Bytes, Fields, Message, Part
from ._deadline import Deadline
from ._errors import (
    BusyError,
    ConnectionFailedError,
    DeadlineError,
    DeniedError,
    Error,
    LimitError,
    ProtocolError,
    UntrustedError,
    server_error,
    unexpected_reply,
)
from ._region import Slot
from ._threads import CORES

# A host that vanishes is noticed after two minutes.
TCP_OPTIONS = {"TCP_NODELAY": 1, "TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6}
TLS_ADVICE = "a token goes beyond loopback only by TLS, unless tls=False allows it in the clear"
SOCKET_ADVICE = (
    "ask the socket's owner for write access to it, which neither a token nor the group "
    "knnd-users gives"
)

EVENT_READ, EVENT_WRITE = getattr(select, "POLLIN", 1), getattr(select, "POLLOUT", 4)
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)

PROTOCOL_VERSION = 1
MAX_REPLY_BYTES = 16 << 20
CONNECT_SECONDS = 10
# An upper bound on the size of a request without its arrays.
ENVELOPE_BYTES = 1024
# One read of this size takes a small reply whole, with its length.
READ_BYTES = 1 << 14
# Waking from poll() can take as long as a lone query. So where there are cores to spare, and the
# last such reply came within this time, the next is awaited for that long without sleeping.
SPIN_SECONDS = 200e-6 if CORES >= 4 else 0
_last_waiter = [0]  # the thread that last awaited a lone reply, on any connection


class _Select:
    """select.poll() for one socket, on a system without it."""

    def register(self, descriptor: int, events: int) -> None:
        self._lists = [[descriptor] if events & it else [] for it in (EVENT_READ, EVENT_WRITE)]

    def poll(self, milliseconds: float) -> bool:
        reading, writing = self._lists
        return any(select.select(reading, writing, writing, milliseconds / 1000))


# Not epoll, whose state a forked child would share.
_Poll = getattr(select, "poll", _Select)


def _translate(failure: OSError, doing: str) -> Error:
    if isinstance(failure, ssl.SSLCertVerificationError):
        why = failure.verify_message
        if "mismatch" in why:
            why += " Connect by a name that it lists in subjectAltName, or give that as tls_name"
        return UntrustedError(f"the server's certificate fails verification: {why}")
    reason = (getattr(failure, "reason", None) or "").lower().replace("_", " ")
    if "alert" in reason and any(word in reason for word in ("certificate", " ca", "denied")):
        return DeniedError(f"the server wants a client certificate that it trusts: {reason}")
    if reason == "wrong version number":
        return ProtocolError("the server does not speak TLS; connect without, or set it up")
    return ConnectionFailedError(f"{doing}: {reason or failure.strerror or failure}", retry=True)


def _resolve_host(host: str, port: int, deadline: Deadline) -> list[Any]:
    """Resolves a name on another thread, because nothing can interrupt getaddrinfo()."""
    outcome: list[Any] = []

    def resolve() -> None:
        try:
            outcome.append(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        except (OSError, UnicodeError) as failure:
            outcome.append(OSError(getattr(failure, "strerror", "that is no host name")))

    with suppress(OSError, UnicodeError):
        return socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    thread = threading.Thread(target=resolve, name="knnd-lookup", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # from 3.12 on, a call in an atexit handler can start no thread
        resolve()
    while not outcome:
        thread.join(deadline.check())
    if isinstance(outcome[0], OSError):
        raise outcome[0]
    return list(outcome[0])


class Transport:
    """A non-blocking socket, perhaps with TLS, on which every wait can be interrupted."""

    def __init__(self, family: int) -> None:
        self._socket = socket.socket(family)
        self._socket.setblocking(False)
        self._poll, self._events = _Poll(), 0
        self._process = os.getpid()

    @classmethod
    def dial(cls, access: Access, deadline: Deadline, expiry: float) -> "Transport":
        try:
            transport = cls._open_any(access, deadline, expiry)
        except OSError as failure:
            error = _translate(failure, f"cannot connect to {access.address}")
            if access.port is None and isinstance(failure, PermissionError):
                error.args = (f"{error}: {SOCKET_ADVICE}",)
            raise error from None
        try:
            if access.port is not None:
                transport._set_tcp_options()
                transport._start_tls(access, deadline, expiry)
        except BaseException:
            transport.close()
            raise
        return transport

    @classmethod
    def _open_any(cls, access: Access, deadline: Deadline, expiry: float) -> "Transport":
        """Tries each of the host's addresses in turn, for an equal share of the time left."""
        if access.port is not None:
            found = _resolve_host(access.host, access.port, deadline)
            *first, last = [(family, target) for family, *_, target in found]
        elif hasattr(socket, "AF_UNIX"):
            first, last = [], (socket.AF_UNIX, access.host)
        else:
            raise OSError("this system has no Unix sockets")
        for nth, endpoint in enumerate(first):
            now = time.monotonic()
            share = (expiry - now) / (len(first) + 1 - nth)
            with suppress(OSError):
                return cls._open(endpoint, deadline, now + share)
        return cls._open(last, deadline, expiry)

    @classmethod
    def _open(cls, endpoint: tuple[int, Any], deadline: Deadline, expiry: float) -> "Transport":
        family, target = endpoint
        transport = cls(family)
        try:
            transport._connect(target, deadline, expiry)
        except BaseException as failure:
            # Unlike a refusal, these errors show that the connection was accepted first.
            deadline.was_accepted |= isinstance(failure, ConnectionResetError | BrokenPipeError)
            transport.close()
            raise
        deadline.was_accepted = True
        return transport

    def _await(self, events: int, deadline: Deadline, expiry: float) -> None:
        while not self.wait(events, deadline.check()):
            if time.monotonic() > expiry:
                raise OSError("it does not answer")

    def _connect(self, target: Any, deadline: Deadline, expiry: float) -> None:
        with suppress(BlockingIOError):
            self._socket.connect(target)
        self._await(EVENT_WRITE, deadline, expiry)
        if number := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(number, os.strerror(number))

    def _set_tcp_options(self) -> None:
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in TCP_OPTIONS.items():
            with suppress(AttributeError, OSError):  # not every system has them all
                self._socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)

    def _start_tls(self, access: Access, deadline: Deadline, expiry: float) -> None:
        """Starts TLS if it was asked for, or if the token needs it at the address reached."""
        tls = None
        try:
            if tls := access.tls_context_for(self._socket.getpeername()[0]):
                self._handshake(tls, access.name_to_verify, deadline, expiry)
        except Error:  # some of the package's errors are OSErrors too
            raise
        except OSError as failure:
            error = _translate(failure, f"cannot connect to {access.address}")
            if tls and not access.tls and not isinstance(error, UntrustedError):
                error.args = (f"{error} ({TLS_ADVICE})",)
            raise error from None

    def _handshake(self, tls: ssl.SSLContext, name: str, deadline: Deadline, expiry: float) -> None:
        self._socket = secured = tls.wrap_socket(
            self._socket, server_hostname=name, do_handshake_on_connect=False
        )
        while True:
            try:
                return secured.do_handshake()
            except ssl.SSLWantReadError:
                self._await(EVENT_READ, deadline, expiry)
            except ssl.SSLWantWriteError:
                self._await(EVENT_WRITE, deadline, expiry)

    def wait(self, events: int, seconds: float) -> bool:
        if events != self._events:
            self._poll.register(self._socket.fileno(), events)
            self._events = events
        return bool(self._poll.poll(1000 * seconds))

    def read(self, into: memoryview) -> int:
        """Returns the number of bytes read, which is 0 if none has arrived yet."""
        try:
            size = self._socket.recv_into(into)
        except _WOULD_BLOCK:
            return 0
        except OSError as failure:
            raise _translate(failure, "lost the connection") from None
        if size == 0:
            raise ConnectionFailedError("the server closed the connection", retry=True)
        return size

    def write(self, data: Part) -> int:
        """Returns the number of bytes sent, or discarded because the connection has failed."""
        try:
            return self._socket.send(data)
        except _WOULD_BLOCK:
            return 0
        except OSError:
            # No bytes may follow the lost ones. Reading fails too, after any error from the server.
            with suppress(OSError):
                socket.socket.shutdown(self._socket, socket.SHUT_WR)  # SSLSocket's would end TLS
            return len(data)

    def local_identity(self) -> int | None:
        """How the kernel names this end to a server on the same host. None for any other."""
        if self._socket.family == socket.AF_UNIX:
            return self._process
        with suppress(OSError):
            if is_loopback(self._socket.getpeername()[0]):
                return int(self._socket.getsockname()[1])
        return None

    @property
    def is_ours(self) -> bool:
        """False in a forked child."""
        return self._process == os.getpid()

    def close(self) -> None:
        if self.is_ours:  # a child's copy of the socket would keep the server at work
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()


@dataclass(slots=True)
class Reply:
    message: Message
    slot: Slot | None  # its request's
    frame: memoryview | None  # if the message is long, its arrays are views of this
    spare_frames: list[memoryview]  # its connection's

    def release(self) -> None:
        """Lets its memory be used again, as fresh pages are slow. Safe on any thread, but once."""
        if self.slot is not None:
            self.slot.release()
        if self.frame is not None:
            self.spare_frames.append(self.frame)

    @property
    def error(self) -> Error | None:
        error = self.message.error
        return error and server_error(error.code, error.message, error.retry)

    def body(self, kind: str) -> Message:
        """Returns the body of that kind, or raises the error that the server sent instead."""
        # A variable that held the exception would tie every caller's arrays into a reference cycle.
        if error := self.message.error:
            raise server_error(error.code, error.message, error.retry)
        body: Message | None = getattr(self.message, kind)
        if body is None:
            raise unexpected_reply()
        return body


def _connection_error(error: Error) -> Error:
    """The error for a server that hung up, whose idle time-out is not a call's deadline."""
    error.args = (f"the server hung up: {error}",)
    if isinstance(error, BusyError | DeniedError):
        return error
    if isinstance(error, DeadlineError) or error.retry:
        return ConnectionFailedError(str(error), retry=True)
    return error


class Connection:
    """Requests and replies on one socket, for one call at a time. After any exception the stream
    may be out of step, so the connection must be closed."""

    def __init__(self, access: Access, deadline: Deadline) -> None:
        self.deadline = deadline  # the current call's
        self.owner: bytes | None = None  # the owner's id that every request carries
        self._hello_expiry = time.monotonic() + max(
            CONNECT_SECONDS, (deadline.timeout_ms or 0) / 1000
        )
        self._transport = Transport.dial(access, deadline, self._hello_expiry)
        self._write_queue: deque[Part] = deque()
        self._read_buffer = memoryview(bytearray(READ_BYTES))
        self._unread = b""  # what has been read from the socket, and is not yet in a reply
        self._spare_frames: list[memoryview] = []
        self._open: dict[int, Slot | None] = {}
        self._last_id = 0
        self._was_quick = True  # whether the last lone reply came within SPIN_SECONDS
        self.region: memoryview | None = None
        self._moved_bytes = 0
        try:
            self.welcome = self._hello(access.token)
        except BaseException:
            self.close()
            raise
        self._hello_expiry = math.inf
        may_share = _region.IS_SUPPORTED and access.shared_memory and self.welcome.max_region
        # For the Share, for as long as one may be sent.
        self._identity = self._transport.local_identity() if may_share else None

    def _hello(self, token: str) -> Message:
        welcome = self.call({"hello": {"protocol": PROTOCOL_VERSION, "token": token}}, "welcome")
        if welcome.protocol != PROTOCOL_VERSION:
            raise ProtocolError(f"the server chose version {welcome.protocol} of the protocol")
        return welcome

    def close(self) -> None:
        """Closes the socket, which makes the server abandon its open requests and uploads."""
        self._transport.close()
        self.region = None

    @property
    def open_requests(self) -> int:
        return len(self._open)

    def is_alive(self) -> bool:
        """Checks an idle connection. It is readable only if the server has hung up."""
        transport = self._transport
        return transport.is_ours and not self._unread and not transport.wait(EVENT_READ, 0)

    def wants_region(self, coming_bytes: int) -> bool:
        """Whether it is time for ask_for_region(), if a call is about to move that much."""
        is_worthwhile = self._moved_bytes + coming_bytes >= _region.MIN_MOVED_BYTES
        return is_worthwhile and self._identity is not None

    def ask_for_region(self) -> None:
        """Asks, while no request is open. After a refusal the connection keeps to its socket."""

        def share(name: bytes) -> Message | None:
            self.send({"share": {"size": size, "name": name, "peer": peer}})
            reply = self.receive().message
            if reply.more:
                raise unexpected_reply()
            region: Message | None = reply.region
            return region

        size = min(self.welcome.max_region, _region.REGION_BYTES)
        peer, self._identity = self._identity, None
        self.region = _region.obtain(size, share)

    def rows_per_request(self, row_bytes: int, max_bytes: int, other_bytes: int = 0) -> int:
        room: int = self.welcome.max_frame - ENVELOPE_BYTES - other_bytes
        return max((room if room < max_bytes else max_bytes) // (row_bytes or 1), 1)

    def send(self, request: Fields, timeout_ms: int | None = None, slot: Slot | None = None) -> int:
        """Queues a request and returns its id. It borrows arrays until flush() or the reply.

        It takes over the caller's hold on the slot. Each reply holds that until it is released.
        """
        self._last_id = number = self._last_id + 1
        fields = {"id": number, "timeout_ms": timeout_ms, "owner": self.owner, **request}
        parts = _codec.encode("Request", fields)
        size = len(parts[0]) if len(parts) == 1 else sum(map(len, parts))
        if "hello" not in request and size > self.welcome.max_frame:
            raise LimitError(f"a request of {size} bytes is above the server's --max-frame")
        parts[0] = bytearray(size.to_bytes(4, "little")) + parts[0]
        self._open[number] = slot
        self._write_queue += parts
        self._moved_bytes += size
        return number

    def write(self) -> bool:
        """Writes what the socket takes of the queued requests. Returns whether that was all."""
        queue = self._write_queue
        while queue:
            size = self._transport.write(queue[0])
            if size == 0:
                return False
            if size < len(queue[0]):
                queue[0] = memoryview(queue[0])[size:]
            else:
                queue.popleft()
        return True

    def flush(self) -> None:
        """Writes all queued requests without reading, so any replies due must be small."""
        while not self.write():
            self._transport.wait(EVENT_WRITE, self.deadline.check())

    def receive(self) -> Reply:
        """Returns the next reply to any open request, and writes queued requests while it waits."""
        self.deadline.check()
        self.write()
        data, frame = self._read_frame()
        message = _codec.decode("Reply", data)
        reply = Reply(message, self._open.get(message.id), frame, self._spare_frames)

        if message.id not in self._open:
            if message.id == 0 and (error := reply.error):
                raise _connection_error(error)
            raise ProtocolError("the server sent a reply to no request")
        if not message.more:
            del self._open[message.id]
        elif reply.slot is not None:
            reply.slot.hold()
        return reply

    def receive_last(self, kind: str) -> Message:
        """Returns the body of the next reply, which must be of that kind and end its request."""
        reply = self.receive()
        body = reply.body(kind)
        if reply.message.more:
            raise unexpected_reply()
        if reply.slot is not None:
            reply.slot.release()
        return body

    def call(self, request: Fields, kind: str) -> Message:
        """Sends a request while no other is open, and returns the body of its only reply."""
        self.send(request)
        return self.receive_last(kind)

    def _read_frame(self) -> tuple[Bytes, memoryview | None]:
        """Returns the next message. A long one is a view of a buffer, which is returned too."""
        data = self._unread
        while len(data) < 4:
            data += self._read_buffer[: self._read(self._read_buffer)]
        size = int.from_bytes(data[:4], "little")
        if size > MAX_REPLY_BYTES:
            raise ProtocolError(f"the server sent a frame of {size:,} bytes; is it knnd?")
        self._moved_bytes += size
        head, self._unread = data[4 : 4 + size], data[4 + size :]
        if (filled := len(head)) == size:
            return head, None
        frame = self._frame_for(size)
        frame[:filled] = head
        while filled < size:
            filled += self._read(frame[filled:size])
        return frame[:size], frame

    def _frame_for(self, size: int) -> memoryview:
        while self._spare_frames:
            if len(frame := self._spare_frames.pop()) >= size:
                return frame
        return np.empty(size + 16, np.uint8).data  # slack, for longer varints in the next reply

    def _read(self, space: memoryview) -> int:
        """Waits for at least one byte, and returns how many it has read."""
        while not (size := self._transport.read(space)):
            if time.monotonic() > self._hello_expiry:
                raise ConnectionFailedError("the server does not answer the greeting", retry=True)
            if not self.write():
                self._transport.wait(EVENT_READ | EVENT_WRITE, self.deadline.check())
            elif len(self._open) > 1:
                self._transport.wait(EVENT_READ, self.deadline.check())
            elif size := self._await_lone_reply(space):
                break
        return size

    def _await_lone_reply(self, space: memoryview) -> int:
        """Returns how many bytes it has read, which is 0 if it slept."""
        seconds, limit = self.deadline.check(), time.monotonic() + SPIN_SECONDS
        # Where threads take turns at waiting, one that spun would keep the GIL from the others.
        thread = threading.get_ident()
        spins, _last_waiter[0] = self._was_quick and _last_waiter[0] == thread, thread
        while spins and time.monotonic() < limit:
            if size := self._transport.read(space):
                return size
        self._transport.wait(EVENT_READ, seconds)
        self._was_quick = time.monotonic() < limit
        return 0
