"""The owner of temporary indexes. It lasts as long as a connection of its own does, which is
silent, so that nothing that befalls a call can end it."""

import os
import secrets
import threading
import weakref
from contextlib import closing, suppress

from ._access import Access
from ._connection import Connection
from ._errors import Error, UnsupportedError, printable
from ._patience import Patience

CLOSE_SECONDS = 1

_connections: weakref.WeakSet[Connection] = weakref.WeakSet()
_since_fork: set[object] = set()  # a mark for each dial that began after the latest fork


def _close_inherited() -> None:
    """A child's copies of the sockets would keep its dead parent's indexes and uploads."""
    for connection in _connections:
        connection.close()
    _connections.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_parent=_since_fork.clear, after_in_child=_close_inherited)


def dial(access: Access, patience: Patience) -> Connection:
    """A connection that ends with this process, whatever children that has."""
    _connections.add(connection := Connection(access, patience))
    return connection


def _dial_keeper(access: Access, patience: Patience) -> Connection:
    """Dials again if another thread has forked before the child could know to close the socket."""
    while True:
        _since_fork.add(mark := object())
        try:
            keeper = dial(access, patience)
            if mark in _since_fork:
                return keeper
        finally:
            _since_fork.discard(mark)
        keeper.close()


class Owner:
    """Any threads may share it. A forked child may use its indexes, but does not keep them."""

    def __init__(self, access: Access, patience: Patience) -> None:
        self.id, self._process = secrets.token_bytes(16), os.getpid()
        self._lock = threading.RLock()  # a finaliser may interrupt its holder
        self._is_closed = False
        self._keeper = keeper = _dial_keeper(access, patience)
        self.instance: int = keeper.welcome.instance
        try:
            self._keep_alive(self.id)
        except BaseException:
            keeper.close()
            raise

    def _keep_alive(self, owner: bytes | None) -> None:
        self._keeper.owner = owner
        self._keeper.send({"keep_alive": {}})
        try:
            self._keeper.receive_last("done")
        except UnsupportedError:
            version = printable(self._keeper.welcome.version)
            raise UnsupportedError(
                f"knnd {version} has no temporary indexes; upgrade the server"
            ) from None

    @property
    def is_inherited(self) -> bool:
        return self._process != os.getpid()

    def is_lost(self) -> bool:
        """As far as is known: a forked child cannot tell."""
        if self.is_inherited:
            return self._is_closed
        with self._lock:
            return self._is_closed or not self._keeper.is_sound()

    def close(self) -> None:
        """Waits briefly for the server, so that a load straight after this finds the room."""
        if self.is_inherited:
            self._is_closed = True
            return
        with self._lock, closing(self._keeper), suppress(Error):
            was_lost, self._is_closed = self.is_lost(), True
            if not was_lost:
                self._keeper.patience = Patience(CLOSE_SECONDS, 0, lambda: False)
                self._keep_alive(None)
