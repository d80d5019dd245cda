"""Memory that a connection shares with a server on the same host.

It is only a staging area: nothing that a user gets is a view of it. It is never unmapped by hand,
but goes with its last view, so closing a connection cannot take it from under a copy.
"""

import mmap
import os
import secrets
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._codec import Fields, Message
from ._errors import unexpected_reply

if IS_SUPPORTED := sys.platform == "linux":
    import fcntl

REGION_BYTES = 64 << 20
# Fresh shared pages are slow to fill, so a connection asks for a region only if it moves this much.
MIN_MOVED_BYTES = 32 << 20
# The arrays of a smaller search or part go as fast through the socket.
MIN_SHARED_BYTES = 1 << 17
# A small region is cut into smaller slots, so that this many requests can still overlap.
MIN_SLOTS = 4

ALIGNMENT = 64
PROOF_BYTES = 16
# Any process may send to an abstract socket, and must not keep the client reading for ever.
MAX_DATAGRAMS = 1024
# Linux's own values. A Python that was built with old headers, as conda's are, lacks these names.
F_GET_SEALS, F_SEAL_SHRINK = 1034, 2

_DESCRIPTOR = struct.Struct("i")
_SHARED = struct.Struct("<10Q")
_SHARED_ARRAYS = ("counts", "ids", "labels", "distances", "keys")


def _is_proven(descriptor: int, size: int, proof: bytes) -> bool:
    """Whether it is the server's file. One that could shrink would kill this process by SIGBUS."""
    try:
        return (
            fcntl.fcntl(descriptor, F_GET_SEALS) & F_SEAL_SHRINK != 0
            and os.fstat(descriptor).st_size == size
            and os.pread(descriptor, PROOF_BYTES, 0) == proof
        )
    except OSError:
        return False


def _map_proven(mailbox: socket.socket, size: int, proof: bytes) -> memoryview | None:
    """Maps the server's file, and closes every descriptor that it receives."""
    flags = socket.MSG_DONTWAIT | socket.MSG_CMSG_CLOEXEC
    for _ in range(MAX_DATAGRAMS):
        _, controls, _, _ = mailbox.recvmsg(1, socket.CMSG_LEN(_DESCRIPTOR.size), flags)
        with ExitStack() as received:
            for level, kind, data in controls:
                if (level, kind) == (socket.SOL_SOCKET, socket.SCM_RIGHTS) and data:
                    (descriptor,) = _DESCRIPTOR.unpack(data)
                    received.callback(os.close, descriptor)
                    if _is_proven(descriptor, size, proof):
                        return memoryview(mmap.mmap(descriptor, size))
    return None


def obtain(size: int, share: Callable[[bytes], Message | None]) -> memoryview | None:
    """Returns a region, or None. `share` sends a Share with that name, and returns any Region."""
    name = secrets.token_bytes(16)
    with ExitStack() as stack:
        try:
            mailbox = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
            mailbox.setblocking(False)
            mailbox.bind(f"\0knnd-{name.hex()}")
        except OSError:
            return None
        if reply := share(name):
            with suppress(OSError):
                return _map_proven(mailbox, size, bytes(reply.proof))
    return None


class Slot:
    """The part of a region that one request uses. It is free again once every hold is released."""

    def __init__(self, region: memoryview, start: int, end: int) -> None:
        self._region, self._start, self._end = region, start, end
        self._room = start  # where the bytes after the request's own arrays start
        self._holds: list[None] = []  # unlike an integer, a list can count on any thread

    def hold(self) -> None:
        self._holds.append(None)

    def release(self) -> None:
        self._holds.pop()

    def take(self) -> bool:
        """Empties and holds the slot, if it is free."""
        if self._holds:
            return False
        self._room = self._start
        self.hold()
        return True

    def place(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[NDArray[Any], Fields]:
        """Returns a new array for the request, and its Span."""
        offset, size = self._room, prod(shape) * dtype.itemsize
        self._room += size + -size % ALIGNMENT
        array = np.frombuffer(self._region[offset : offset + size], dtype).reshape(shape)
        return array, {"offset": offset, "size": size}

    @property
    def room(self) -> Fields:
        """The Span of the rest, for the replies."""
        return {"offset": self._room, "size": self._end - self._room}

    def resolve(self, body: Message) -> None:
        """Replaces the arrays of a Neighbours with those that its `shared` names."""
        if len(body.shared) != _SHARED.size:
            raise unexpected_reply()
        numbers = _SHARED.unpack(body.shared)
        for name, offset, size in zip(_SHARED_ARRAYS, numbers[::2], numbers[1::2], strict=True):
            is_inside = self._room <= offset <= self._end - size and offset % ALIGNMENT == 0
            if getattr(body, name) or (size and not is_inside):
                raise unexpected_reply()
            if size:
                setattr(body, name, self._region[offset : offset + size])


class Slots:
    """A region, cut into equal slots for one call."""

    def __init__(self, region: memoryview, slot_bytes: int) -> None:
        size = min(slot_bytes, len(region) // MIN_SLOTS) // ALIGNMENT * ALIGNMENT
        starts = range(0, len(region) - size + 1, size) if size else ()
        self._slots = [Slot(region, start, start + size) for start in starts]
        # The rest is for aligning each array, of which a reply in many pieces has many.
        self.capacity = max(size - size // 128 - 8 * ALIGNMENT, 0)

    def take(self) -> Slot | None:
        """Holds the first free slot, so that as few fresh pages as possible are touched."""
        return next((slot for slot in self._slots if slot.take()), None)
