"""Points that an object keeps on a server for as long as it lives."""

import os
import uuid
import weakref
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._client import Client, connect
from ._errors import Error, InvalidError, NotFoundError

T = TypeVar("T")
Doubles = NDArray[np.float64]

# A finaliser must not hold a program up for long.
DROP_SECONDS = 5


def _release(client: Client, owners: dict[str, int]) -> None:
    """A forked child leaves its parent's indexes alone."""
    client.timeout, client.retry_time = DROP_SECONDS, 0
    with client:
        for name, process in owners.items():
            if process == os.getpid():
                with suppress(Error):
                    client.drop(name)


class Resident:
    """Has an index for each metric that has been asked for. A pickle holds only the points, and
    its copy loads them when it is first used."""

    def __init__(self, points: Doubles, box: Doubles | None, server: Client | str | None) -> None:
        points.flags.writeable = False  # they must stay those that the server has
        self.points, self.box, self._server = points, box, server
        self._stem = f"python-{uuid.uuid4().hex}"
        self._owners: dict[str, int] = {}  # the process that loaded each index
        self._client: Client | None = None
        self._finalisers: list[Callable[[], object]] = []
        self._is_closed = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Resident, (self.points, self.box, self._server)

    def close(self) -> None:
        self._is_closed = True
        for finaliser in self._finalisers:
            finaliser()

    def _connected(self) -> Client:
        """Its own client, because one that it was given may be closed before it is."""
        if self._is_closed:
            raise InvalidError("it has been closed")
        if self._client is None:
            if isinstance(given := self._server, Client):
                client = Client(given._pool.access, given.timeout, given.retry_time)
            else:
                client = connect(given)
            # In a context of its own, or the drops would be cancelled with a future around them.
            finaliser = weakref.finalize(self, Context().run, _release, client, self._owners)
            self._finalisers.append(finaliser)
            self._client = client
        return self._client

    def load(self, metric: str) -> None:
        client, name = self._connected(), f"{self._stem}-{metric}"
        self._owners.setdefault(name, os.getpid())  # first: an interrupted load may take effect
        client.load(name, self.points, metric=metric, box=self.box)

    def ask(self, metric: str, question: Callable[[Client, str], T]) -> T:
        """Loads the index whenever the server lacks it: at first, after a restart, or because the
        forked child that loaded it has ended."""
        client, name = self._connected(), f"{self._stem}-{metric}"
        while True:
            with suppress(NotFoundError):
                return question(client, name)
            self.load(metric)
