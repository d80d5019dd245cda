"""One chunk of queries, in the task that answers it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .._client import Client
from .._errors import InvalidError, NotFoundError
from .._inputs import Table
from .._question import Scale, within
from .._results import Integers
from ._chunks import Rows
from ._index import Index, space_of
from ._router import Router, Visits
from ._servers import Servers, naming, shard_title
from ._space import Doubles, Mask

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Target:
    """What all the chunks of a search share."""

    servers: Servers
    index: Index
    unit: str | None
    skip_invalid: bool
    is_self_join: bool

    def scale(self, queries: Table) -> Scale:
        return Scale(lambda: self.index, self.unit, queries, self.skip_invalid)


class Batch:
    """Rows are numbered within the chunk here. `asked` are those that can have neighbours."""

    def __init__(self, target: Target, rows: Rows, chunk: Any) -> None:
        self.index, self.is_self_join = target.index, target.is_self_join
        self.first_row, self.size = rows.first, rows.count
        self.space = space_of(target.index)
        self._target = target
        self._router = Router(self.space, target.index.shards)
        self._clients: dict[str, Client] = {}

        table = rows.table(chunk, "queries")
        self._scale = target.scale(table)
        # A self-join's rows are converted as they were for the load.
        dtype = self.space.dtype if self.is_self_join else table.dtype
        self._queries = table.rows(0, self.size, dtype)
        valid = self.space.valid(self._queries)
        if not valid.all():
            if not target.skip_invalid:
                at = int(np.argmin(valid))
                raise self.space.refusal(self._queries[at], self.first_row + at)
            self._queries = np.where(valid[:, None], self._queries, dtype.type(1))  # never asked
        self.asked: Integers = np.flatnonzero(valid)
        self._places = self.space.places(self._queries)

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def radii(self, radius: ArrayLike) -> Doubles:
        radii: Doubles = within(radius, self._scale)["radius"]
        return radii

    def bounds(self, distances: ArrayLike) -> Doubles:
        """As a key for each row."""
        return np.full(self.size, self.space.ceilings(distances, self._target.unit))

    def homes(self, bounds: Doubles) -> Visits:
        return self._router.homes(self._places, self.asked, bounds)

    def reached(self, bounds: Doubles) -> Visits:
        return self._router.reached(self._places, self.asked, bounds)

    def ask(
        self, method: Callable[..., T], number: int, rows: Integers, *question: Any, **options: Any
    ) -> T:
        """Calls a method of knnd.Client on the shard's own generation."""
        servers, shard = self._target.servers, self.index.shards[number]
        with naming(shard_title(self.index.name, number, shard.server)):
            if shard.server not in servers.addresses:  # so it must not be sent our token
                raise NotFoundError("it was loaded there, and none of the servers given has it")
            if shard.server not in self._clients:
                self._clients[shard.server] = servers.await_connection(shard.server)
            options |= {"unit": self._target.unit, "generation": shard.generation}
            client = self._clients[shard.server]
            return method(client, shard.name, self._queries[rows], *question, **options)

    def check_own(self, finds_itself: Mask) -> None:
        """A self-join of other points than were loaded would leave out true neighbours."""
        if len(strangers := self.asked[~finds_itself[self.asked]]):
            raise self.stranger(f"row {self.first_row + strangers[0]}")

    def stranger(self, which: str) -> InvalidError:
        return InvalidError(f"{which} of OwnRows is not as it was loaded into '{self.index.name}'")
