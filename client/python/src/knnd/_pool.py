"""A client's connections. Each call has one to itself, so that no call can upset another.

There is no lock, so it serves any thread, a finaliser in the midst of a call, and a forked child.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from ._access import Access
from ._connection import Connection
from ._errors import ConnectionFailedError
from ._patience import PASSING, Patience

T = TypeVar("T")


class Pool:
    def __init__(self, access: Access) -> None:
        self.access = access
        self.is_closed = False
        self.saw_streamed = False  # the index that last answered; the next is likely the same
        self._idle: list[Connection] = []

    def close(self) -> None:
        self.is_closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def first(self, patience: Patience) -> Connection:
        """Where nothing listens at the start, the address is more likely wrong than early. But
        whatever accepts a connection and then fails it may be a proxy, with another server."""
        while True:
            try:
                return Connection(self.access, patience)
            except PASSING as failure:
                if not patience.has_been_accepted:
                    raise
                patience.pause(failure)

    def take(self, patience: Patience) -> Connection:
        with suppress(IndexError):
            while not (connection := self._idle.pop()).is_sound():
                connection.close()
            connection.patience = patience
            return connection
        return Connection(self.access, patience)

    def give_back(self, connection: Connection) -> None:
        if connection.open_requests:  # the server promised more than a call can take
            connection.close()
        else:
            self._idle.append(connection)
        if self.is_closed:
            self.close()

    @contextmanager
    def lease(self, patience: Patience) -> Iterator[Connection]:
        """A call that ends early closes its connection. That cancels its work on the server, and
        wherever Ctrl-C struck, no later call can read the rest of its replies."""
        connection = self.take(patience)
        try:
            yield connection
        except BaseException:
            connection.close()
            raise
        self.give_back(connection)

    def persist(self, patience: Patience, attempt: Callable[[Connection], T]) -> T:
        """Tries again after a passing failure, unless that says not to."""
        while True:
            try:
                with self.lease(patience) as connection:
                    return attempt(connection)
            except PASSING as failure:
                if not failure.retry:
                    raise
                patience.pause(failure)


@contextmanager
def only_once(caveat: str) -> Iterator[None]:
    """For requests that are not safe to repeat."""
    try:
        yield
    except PASSING as failure:
        raise ConnectionFailedError(f"{failure}; {caveat}") from None
