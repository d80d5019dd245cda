"""Points that an object keeps on a server, as temporary indexes, for as long as it lives."""

import os
import uuid
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _access, _manage
from ._client import RETRY_TIME, Client
from ._errors import Error, InvalidError, NotFoundError
from ._patience import Patience

T = TypeVar("T")
Doubles = NDArray[np.float64]

# A finaliser must not hold a program up for long.
DROP_SECONDS = 5

_clients: weakref.WeakValueDictionary[Hashable, Client] = weakref.WeakValueDictionary()


def _shared_client(server: Client | str | None) -> Client:
    """One for all that reach a server alike. Not one that is given, which may be closed first."""
    key: Hashable
    if isinstance(server, Client):
        key = settings = server._pool.access, server.timeout, server.retry_time
    else:
        access = _access.resolve(server, None, None, None, None, None, None, None)
        settings = access, None, RETRY_TIME
        # By the variables for TLS, because no two of its contexts are equal.
        tls = frozenset(each for each in os.environ.items() if each[0].startswith("KNND_TLS"))
        key = access.address, access.token, tls
    return _clients.get(key) or _clients.setdefault(key, Client(*settings))


def _drop(client: Client, names: set[str]) -> None:
    """A forked child leaves its parent's indexes alone."""
    patience = Patience(DROP_SECONDS, 0, lambda: False)
    for name in list(names):
        owner = client._pool.temporaries.get(name)
        if owner is not None and not owner.is_inherited and not owner.is_lost():
            with suppress(Error):
                _manage.drop(client._pool, patience, name)
        client._pool.temporaries.pop(name, None)


class Resident:
    """Has an index for each metric that has been asked for. A pickle holds only the points, and
    its copy loads them when it is first used."""

    def __init__(self, points: Doubles, box: Doubles | None, server: Client | str | None) -> None:
        points.flags.writeable = False  # they must stay those that the server has
        self.points, self.box, self._server = points, box, server
        self._stem = f"python-{uuid.uuid4().hex}"
        self._names: set[str] = set()  # that it has tried to load
        self._client: Client | None = None
        self._finalisers: list[Callable[[], object]] = []
        self._is_closed = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Resident, (self.points, self.box, self._server)

    def close(self) -> None:
        self._is_closed, self._client = True, None
        for finaliser in self._finalisers:
            finaliser()

    def _connected(self) -> Client:
        if self._is_closed:
            raise InvalidError("it has been closed")
        if (client := self._client) is None:
            client = self._client = _shared_client(self._server)
            finaliser = weakref.finalize(self, _drop, client, self._names)
            finaliser.atexit = False  # they go with the process
            self._finalisers.append(finaliser)
        return client

    def load(self, metric: str) -> None:
        client, name = self._connected(), f"{self._stem}-{metric}"
        self._names.add(name)  # first: an interrupted load may take effect
        try:
            client.load(name, self.points, metric=metric, box=self.box, temporary=True)
        finally:
            if self._is_closed:  # by another thread, meanwhile
                _drop(client, self._names)

    def ask(self, metric: str, question: Callable[[Client, str], T]) -> T:
        """Loads the index whenever the server lacks it: at first, after a restart, or because the
        parent process that loaded it has dropped it or ended."""
        client, name = self._connected(), f"{self._stem}-{metric}"
        while True:
            if name in client._pool.temporaries:
                with suppress(NotFoundError):
                    return question(client, name)
            self.load(metric)
