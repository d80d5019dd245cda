"""A client's connections. Each call has one to itself, so that no call can upset another.

There is no lock, so it serves any thread, a finaliser in the midst of a call, and a forked child.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar

from ._access import Access
from ._connection import Connection
from ._errors import BusyError, ConnectionFailedError
from ._owner import Owner, dial
from ._patience import PASSING, Patience

T = TypeVar("T")

# Behind a proxy, so many connections may be tried for one that reaches an owner's server.
MOST_TRIES = 32


class Pool:
    def __init__(self, access: Access) -> None:
        self.access = access
        self.is_closed = False
        self.saw_streamed = False  # the index that last answered; the next is likely the same
        # By name. If an owner is lost, its names must fail, and not lead to public indexes.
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

    def open_owner(self, patience: Patience) -> Owner:
        """The one for new temporary indexes."""
        count = len(self._owners)
        if (latest := self._owners.get(count - 1)) and not latest.is_inherited:
            if not latest.is_lost():
                return latest
            latest.close()
        made = Owner(self.access, patience)
        owner = self._owners.setdefault(count, made)  # another thread may have been quicker
        if owner is not made or self.is_closed:
            made.close()
        return owner

    def first(self, patience: Patience) -> Connection:
        """Where nothing listens at the start, the address is more likely wrong than early. But
        whatever accepts a connection and then fails it may be a proxy, with another server."""
        while True:
            try:
                return dial(self.access, patience)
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
        return dial(self.access, patience)

    def _take_for(self, owner: Owner, patience: Patience) -> Connection:
        """One to the owner's server; or if the owner is lost, any, whose server will say so."""
        with ExitStack() as others:  # they stay open, so that a proxy chooses another server
            for tries in range(MOST_TRIES):
                try:
                    connection = self.take(patience)
                except BusyError:
                    if tries == 0 or not owner.is_inherited:
                        raise
                    break  # the others have filled a server that has restarted
                if connection.welcome.instance == owner.instance or owner.is_lost():
                    return connection
                others.callback(connection.close)
        if owner.is_inherited:
            owner.close()  # only its parent could tell that it is not lost
            return self.take(patience)
        raise ConnectionFailedError(
            "no connection reaches the server that has the temporary indexes", retry=True
        )

    def give_back(self, connection: Connection) -> None:
        if connection.open_requests:  # the server promised more than a call can take
            connection.close()
        else:
            self._idle.append(connection)
        if self.is_closed:
            self.close()

    @contextmanager
    def lease(self, patience: Patience, owner: Owner | None = None) -> Iterator[Connection]:
        """A call that ends early closes its connection. That cancels its work on the server, and
        wherever Ctrl-C struck, no later call can read the rest of its replies."""
        connection = self.take(patience) if owner is None else self._take_for(owner, patience)
        try:
            connection.owner = None if owner is None else owner.id
            yield connection
        except BaseException:
            connection.close()
            raise
        self.give_back(connection)

    def persist(
        self, patience: Patience, attempt: Callable[[Connection], T], owner: Owner | None = None
    ) -> T:
        """Tries again after a passing failure, unless that says not to."""
        while True:
            try:
                with self.lease(patience, owner) as connection:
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
