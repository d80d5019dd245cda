"""A client's pool of connections, and the owners of its temporary indexes.

Each call has a connection to itself, so no call can upset another. The pool has no lock, so it can
serve any thread, a finaliser in the middle of a call, and a forked child.
"""

import os
import secrets
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

from ._access import Access
from ._connection import Connection
from ._deadline import TRANSIENT_ERRORS, Deadline
from ._errors import (
    BusyError,
    ConnectionFailedError,
    DeadlineError,
    Error,
    UnsupportedError,
    printable,
)

T = TypeVar("T")

CLOSE_SECONDS = 1
# Behind a proxy, this many connections are tried for one that reaches an owner's server.
MAX_TRIES = 32

_connections: weakref.WeakSet[Connection] = weakref.WeakSet()
_since_fork: set[object] = set()  # a mark for each dial that began after the latest fork


def _close_inherited() -> None:
    """Closes a forked child's sockets, which would keep a dead parent's indexes and uploads."""
    for connection in _connections:
        connection.close()
    _connections.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_parent=_since_fork.clear, after_in_child=_close_inherited)


def dial(access: Access, deadline: Deadline) -> Connection:
    """Opens a connection that ends with this process, even if it has forked."""
    _connections.add(connection := Connection(access, deadline))
    return connection


def _dial_fork_safe(access: Access, deadline: Deadline) -> Connection:
    """Dials again if another thread forks before the socket is listed for the child to close."""
    while True:
        _since_fork.add(mark := object())
        try:
            connection = dial(access, deadline)
            if mark in _since_fork:
                return connection
        finally:
            _since_fork.discard(mark)
        connection.close()


class Owner:
    """Keeps temporary indexes alive by an idle connection, which no failed call can close.

    Any threads may share it. A forked child may use its indexes, but does not keep them alive.
    """

    def __init__(self, access: Access, deadline: Deadline) -> None:
        self.id, self._process = secrets.token_bytes(16), os.getpid()
        self._lock = threading.RLock()  # a finaliser may interrupt its holder
        self._is_closed = False
        self._connection = connection = _dial_fork_safe(access, deadline)
        self.instance: int = connection.welcome.instance
        try:
            self._keep_alive(self.id)
        except BaseException:
            connection.close()
            raise

    def _keep_alive(self, owner: bytes | None) -> None:
        self._connection.owner = owner
        try:
            self._connection.call({"keep_alive": {}}, "done")
        except UnsupportedError:
            version = printable(self._connection.welcome.version)
            raise UnsupportedError(
                f"knnd {version} has no temporary indexes; upgrade the server"
            ) from None

    @property
    def is_inherited(self) -> bool:
        return self._process != os.getpid()

    def is_lost(self) -> bool:
        """Whether the owner is known to have ended. A forked child cannot check the connection."""
        if self.is_inherited:
            return self._is_closed
        with self._lock:
            return self._is_closed or not self._connection.is_alive()

    def close(self) -> None:
        """Waits briefly for the server to free the indexes, so that the next load has room."""
        if self.is_inherited:
            self._is_closed = True
            return
        with self._lock, closing(self._connection), suppress(Error):
            was_lost, self._is_closed = self.is_lost(), True
            if not was_lost:
                self._connection.deadline = Deadline(CLOSE_SECONDS)
                self._keep_alive(None)


class Pool:
    def __init__(self, access: Access) -> None:
        self.access = access
        self.is_closed = False
        self.saw_streamed = False  # whether the last index searched was streamed, as a first guess
        # The owner of each temporary index, by name. A lost owner stays, so that its names fail
        # rather than lead to public indexes.
        self.temporaries: dict[str, Owner] = {}
        self._owners: dict[int, Owner] = {}  # in the order made
        self._idle: list[Connection] = []

    def close(self) -> None:
        self.is_closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().close()
        for owner in list(self._owners.values()):
            owner.close()

    @property
    def latest_owner(self) -> Owner | None:
        return self._owners.get(len(self._owners) - 1)

    def open_owner(self, deadline: Deadline) -> Owner:
        """Returns the owner for new temporary indexes, which it makes if there is no live one."""
        count = len(self._owners)
        if (latest := self._owners.get(count - 1)) and not latest.is_inherited:
            if not latest.is_lost():
                return latest
            latest.close()
        made = Owner(self.access, deadline)
        owner = self._owners.setdefault(count, made)  # another thread may have been quicker
        if owner is not made or self.is_closed:
            made.close()
        return owner

    def connect(self, deadline: Deadline) -> Connection:
        """Makes the first connection. If nothing listens, the address is probably wrong, so it
        fails at once. But what accepts and then fails may be a proxy, so that is retried."""
        while True:
            try:
                return dial(self.access, deadline)
            except TRANSIENT_ERRORS as failure:
                if not deadline.was_accepted:
                    raise
                deadline.back_off(failure)

    def acquire(self, deadline: Deadline) -> Connection:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                break
            if connection.is_alive():
                connection.deadline = deadline
                return connection
            connection.close()
        return dial(self.access, deadline)

    def _acquire_for(self, owner: Owner, deadline: Deadline) -> Connection:
        """A connection to the owner's server. If the owner is lost, any server will report that."""
        others: list[Connection] = []  # they stay open, so that a proxy chooses another server
        try:
            while len(others) < MAX_TRIES:
                try:
                    connection = self.acquire(deadline)
                except BusyError:
                    if not others or not owner.is_inherited:
                        raise
                    break  # `others` have used up a restarted server's connections
                if connection.welcome.instance == owner.instance or owner.is_lost():
                    return connection
                others.append(connection)
        finally:
            for other in others:
                other.close()
        if owner.is_inherited:
            owner.close()  # only its parent could tell that it is not lost
            return self.acquire(deadline)
        raise ConnectionFailedError(
            "no connection reaches the server that has the temporary indexes", retry=True
        )

    def release(self, connection: Connection) -> None:
        if connection.open_requests:  # replies are still due, which no later call may read
            connection.close()
        else:
            self._idle.append(connection)
        if self.is_closed:
            self.close()

    def lease(self, deadline: Deadline, owner: Owner | None = None) -> "Lease":
        connection = self.acquire(deadline) if owner is None else self._acquire_for(owner, deadline)
        connection.owner = None if owner is None else owner.id
        return Lease(self, connection)

    def with_retries(
        self, deadline: Deadline, attempt: Callable[[Connection], T], owner: Owner | None = None
    ) -> T:
        """Runs `attempt`, and again after each transient error whose `retry` allows it."""
        while True:
            try:
                with self.lease(deadline, owner) as connection:
                    return attempt(connection)
            except TRANSIENT_ERRORS as failure:
                if not failure.retry:
                    raise
                deadline.back_off(failure)


@dataclass(slots=True)
class Lease:
    """A lent connection. An exception closes it, which cancels the call's work on the server,
    and keeps a later call from reading the rest of its replies, wherever Ctrl-C struck."""

    pool: Pool
    connection: Connection
    is_transferred: bool = False

    def transfer(self) -> "Lease":
        """Returns a new lease, so that the connection stays lent after this one's block."""
        self.is_transferred = True
        return Lease(self.pool, self.connection)

    def __enter__(self) -> Connection:
        return self.connection

    def __exit__(self, kind: object, failure: object, traceback: object) -> None:
        if kind is not None:
            self.connection.close()
        elif not self.is_transferred:
            self.pool.release(self.connection)


@contextmanager
def at_most_once(caveat: str) -> Iterator[None]:
    """Makes transient errors and time-outs final, around a request that is not safe to repeat."""
    try:
        yield
    except TRANSIENT_ERRORS as failure:
        raise ConnectionFailedError(f"{failure}; {caveat}") from None
    except DeadlineError as failure:
        raise DeadlineError(f"{failure}; {caveat}") from None
