"""Requests and replies on one connection, for one call at a time."""

import math
import time
from collections import deque
from selectors import EVENT_READ, EVENT_WRITE
from typing import NamedTuple

import numpy as np

from . import _codec, _schema
from ._access import Access
from ._channel import Channel
from ._codec import Fields, Message
from ._errors import (
    BusyError,
    ConnectionFailedError,
    DeadlineError,
    DeniedError,
    Error,
    LimitError,
    ProtocolError,
    misfit,
    refusal,
)
from ._patience import Patience

CONNECT_SECONDS = 10
# More than all of a request but its arrays.
ENVELOPE_BYTES = 1024


class Reply(NamedTuple):
    message: Message
    frame: memoryview  # which its arrays are views of

    @property
    def error(self) -> Error | None:
        said = self.message.error
        return said and refusal(said.code, said.message, said.retry)

    def body(self, kind: str) -> Message:
        """Raises the server's error, if that is what it is."""
        # Not by way of a variable, which would tie every caller's arrays into a cycle.
        if said := self.message.error:
            raise refusal(said.code, said.message, said.retry)
        body: Message | None = getattr(self.message, kind)
        if body is None:
            raise misfit()
        return body


def _hang_up(error: Error) -> Error:
    """A deadline here is the connection's, and must not pass for that of a call."""
    error.args = (f"the server hung up: {error}",)
    if isinstance(error, BusyError | DeniedError):
        return error
    if isinstance(error, DeadlineError) or error.retry:
        return ConnectionFailedError(str(error), retry=True)
    return error


class Connection:
    """After an exception it may be out of step, and is only fit to be closed."""

    def __init__(self, access: Access, patience: Patience) -> None:
        self.patience = patience  # of the call that is using it
        self.owner: bytes | None = None  # that its requests name
        self._give_up = time.monotonic() + max(CONNECT_SECONDS, (patience.timeout_ms or 0) / 1000)
        self._channel = Channel.dial(access, patience, self._give_up)
        self._outbox: deque[memoryview] = deque()
        self._spare_frames: list[memoryview] = []
        self._open: set[int] = set()
        self._last_id = 0
        try:
            self.welcome = self._greet(access.token)
        except BaseException:
            self.close()
            raise
        self._give_up = math.inf

    def _greet(self, token: str) -> Message:
        self.send({"hello": {"protocol": _schema.VERSION, "token": token}})
        welcome = self.receive_last("welcome")
        if welcome.protocol != _schema.VERSION:
            raise ProtocolError(f"the server chose version {welcome.protocol} of the protocol")
        return welcome

    def close(self) -> None:
        """The server then abandons its open requests and uploads."""
        self._channel.close()

    @property
    def open_requests(self) -> int:
        return len(self._open)

    def is_sound(self) -> bool:
        """Of an idle one, to which a server speaks only to hang up."""
        return self._channel.is_ours and not self._channel.wait(EVENT_READ, 0)

    def rows_per_request(self, row_bytes: int, most_bytes: int, other_bytes: int = 0) -> int:
        room: int = self.welcome.max_frame - ENVELOPE_BYTES - other_bytes
        return max(min(most_bytes, room) // max(row_bytes, 1), 1)

    def send(self, request: Fields) -> int:
        """Returns its id. Its arrays are borrowed until flush() returns, or its reply comes."""
        self._last_id += 1
        parts = _codec.encode("Request", {"id": self._last_id, "owner": self.owner, **request})
        size = sum(map(len, parts))
        if "hello" not in request and size > self.welcome.max_frame:
            raise LimitError(f"a request of {size} bytes is above the server's --max-frame")
        parts[0] = bytearray(size.to_bytes(4, "little")) + parts[0]
        self._open.add(self._last_id)
        self._outbox.extend(map(memoryview, parts))
        return self._last_id

    def flush(self) -> None:
        """Only while the replies that are due are too small to stop the server from reading."""
        while not self._write():
            self._channel.wait(EVENT_WRITE, self.patience.check())

    def receive(self) -> Reply:
        """The next reply to any open request. Meanwhile it writes what it can."""
        self.patience.check()
        self._write()
        header = memoryview(bytearray(4))
        self._fill(header)
        size = int.from_bytes(header, "little")
        if size > _schema.LONGEST_REPLY:
            raise ProtocolError(f"the server sent a frame of {size:,} bytes; is it knnd?")
        frame = self._frame_for(size)
        self._fill(frame[:size])
        reply = Reply(_codec.decode("Reply", frame[:size]), frame)

        if reply.message.id == 0 and (error := reply.error):
            raise _hang_up(error)
        if reply.message.id not in self._open:
            raise ProtocolError("the server sent a reply to no request")
        if not reply.message.more:
            self._open.remove(reply.message.id)
        return reply

    def receive_last(self, kind: str) -> Message:
        """The body of a reply that must be of that kind, and the only one to its request."""
        reply = self.receive()
        body = reply.body(kind)
        if reply.message.more:
            raise misfit()
        return body

    def recycle(self, frame: memoryview) -> None:
        """Takes back a reply's memory, on any thread, because fresh pages are slow."""
        self._spare_frames.append(frame)

    def _frame_for(self, size: int) -> memoryview:
        while self._spare_frames:
            if len(frame := self._spare_frames.pop()) >= size:
                return frame
        return np.empty(size + 16, np.uint8).data  # the next may have longer numbers

    def _write(self) -> bool:
        """Returns whether all is written."""
        while self._outbox:
            data = self._outbox[0]
            size = self._channel.write(data)
            if size == 0:
                return False
            if size < len(data):
                self._outbox[0] = data[size:]
            else:
                self._outbox.popleft()
        return True

    def _fill(self, space: memoryview) -> None:
        while space:
            if size := self._channel.read(space):
                space = space[size:]
            elif time.monotonic() > self._give_up:
                raise ConnectionFailedError("the server does not answer the greeting", retry=True)
            else:
                events = EVENT_READ if self._write() else EVENT_READ | EVENT_WRITE
                self._channel.wait(events, self.patience.check())
