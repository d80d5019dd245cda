"""The client of a set of daemons: knnd.Client's methods, for Dask arrays."""

import builtins
from collections.abc import Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, NoReturn, TypeAlias

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from numpy.typing import ArrayLike, DTypeLike

from .. import _inputs, _question
from .._access import Path
from .._client import RETRY_TIME
from .._client import Client as Plain
from .._errors import InvalidError, LimitError
from .._results import Integers, Pairs
from .._tables.points import PointReader
from .._upload import index_kind
from . import _load, _search
from ._catalogue import Catalogue
from ._graph import Chunks
from ._index import Index
from ._lazy import Lists, Neighbours
from ._search import OwnRows, Search
from ._servers import Servers

Array: TypeAlias = da.Array | ArrayLike
Queries: TypeAlias = Array | OwnRows

MAX_K = 65_536
# The methods of knnd.Client that have no sharded form, and what to do about each.
UNSUPPORTED = {
    "histogram": "use dask.array.histogram() on the points",
    "histograms": "use dask.array.histogram() on the points",
    "load_parts": "load() takes an array in any chunks",
    "match": "a match index cannot be sharded",
    "radius_pieces": "use radius(...).to_delayed()",
    "start": "searches are lazy, so Dask runs them",
    "stats": "ask each server by knnd.connect()",
}


def connect(
    addresses: Iterable[str],
    *,
    token: str | None = None,
    token_file: Path | None = None,
    tls: bool | None = None,
    tls_ca: Path | None = None,
    tls_certificate: Path | None = None,
    tls_key: Path | None = None,
    tls_name: str | None = None,
    timeout: float | None = None,
    retry_time: float = RETRY_TIME,
    shared_memory: bool | None = None,
) -> "Client":
    """As knnd.connect(), for each address. Every worker reads the files and variables itself."""
    is_list = isinstance(addresses, Iterable) and not isinstance(addresses, str)
    listed = tuple(addresses) if is_list else ()
    if not listed or not all(isinstance(address, str) for address in listed):
        raise InvalidError("the addresses must be a list of one or more strings")
    if len(set(listed)) < len(listed):
        raise InvalidError(f"the address {max(listed, key=listed.count)} is given twice")
    options = {
        "token": token,
        "token_file": token_file,
        "tls": tls,
        "tls_ca": tls_ca,
        "tls_certificate": tls_certificate,
        "tls_key": tls_key,
        "tls_name": tls_name,
        "timeout": timeout,
        "retry_time": retry_time,
        "shared_memory": shared_memory,
    }
    return Client(Servers(listed, options))


class Client:
    """Made by connect(). It keeps no connection, so there is nothing to close.

    Searches are lazy, and the rest is done at once. Dask's current scheduler runs the tasks.
    """

    def __init__(self, servers: Servers) -> None:
        if not isinstance(servers, Servers):
            raise InvalidError("a client is made by knnd.dask.connect()")
        servers.check_token_may_travel()
        Catalogue(servers)  # a wrong token fails here, as do addresses of which none answers
        self.addresses, self._servers = servers.addresses, servers

    def __repr__(self) -> str:
        return f"<knnd.dask.Client of {', '.join(self.addresses)}>"

    if not TYPE_CHECKING:  # or type checkers would allow any attribute

        def __getattr__(self, name: str) -> NoReturn:
            advice = f": {UNSUPPORTED[name]}" if name in UNSUPPORTED else ""
            raise AttributeError(f"knnd.dask.Client has no attribute {name!r}{advice}")

    def load(
        self,
        name: str,
        points: Array,
        *,
        metric: str | None = None,
        box: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
        columns: Sequence[str] | None = None,
        skip_invalid: bool = False,
        tree: bool = False,
    ) -> Index:
        """Makes a sharded index of the points, which replaces any of that name in one step."""
        kind = index_kind(metric, dtype, points)
        if kind.metric == "match":
            raise InvalidError("a match index cannot be sharded; load it by knnd.connect()")
        chunks = Chunks.of(points, "points", PointReader(metric, box, columns, skip_invalid).read)
        options = {"metric": kind.metric, "box": box, "dtype": kind.dtype, "tree": bool(tree)}
        return _load.load(self._servers, name, chunks, bool(skip_invalid), options)

    def info(self, name: str) -> Index:
        return Catalogue(self._servers).read(name)

    def list(self) -> builtins.list[Index]:
        catalogue = Catalogue(self._servers)
        return [catalogue.read(name) for name in catalogue.names()]

    def drop(self, name: str) -> None:
        """Drops the index, and whatever failed loads of that name have left."""
        Catalogue(self._servers).drop(name)

    def query(
        self,
        name: str,
        queries: Queries,
        k: int,
        *,
        max_distance: float = np.inf,
        ids_only: bool = False,
        keys: bool = False,
        unit: str | None = None,
        skip_invalid: bool = False,
        generation: int = 0,
    ) -> Neighbours:
        """The k nearest to each row."""
        k = _checked_k(queries, k)
        search = Search(self._servers, name, queries, unit, skip_invalid, generation, k)
        distance_limit = _question.checked_max_distance(max_distance, search.converter)
        search.validate(Plain.query, k, ids_only=ids_only, keys=keys)
        answer = partial(_search.nearest, max_distance=distance_limit, ids_only=ids_only, keys=keys)
        parts = search.array(answer, k, search.geometry.dtype)
        return Neighbours(parts, search.index.generation, k, ids_only, keys)

    def kth(
        self,
        name: str,
        queries: Queries,
        k: int,
        *,
        max_distance: float = np.inf,
        unit: str | None = None,
        skip_invalid: bool = False,
        generation: int = 0,
    ) -> da.Array:
        """Each row's distance to its k-th neighbour, or infinity if it has fewer."""
        k = _checked_k(queries, k)
        search = Search(self._servers, name, queries, unit, skip_invalid, generation, k)
        distance_limit = _question.checked_max_distance(max_distance, search.converter)
        search.validate(Plain.query, k)
        return search.array(
            partial(_search.kth, max_distance=distance_limit), k, search.geometry.dtype
        )

    def radius(
        self,
        name: str,
        queries: Queries,
        radius: Array,
        *,
        ids_only: bool = False,
        keys: bool = False,
        unit: str | None = None,
        skip_invalid: bool = False,
        generation: int = 0,
    ) -> Lists:
        """Every point within the radius, inclusive, which may be one for each row."""
        search = Search(self._servers, name, queries, unit, skip_invalid, generation)
        search.validate(Plain.radius, 0, ids_only=ids_only, keys=keys)
        answer = partial(_search.lists, ids_only=ids_only, keys=keys)
        parts = search.array(answer, search.radii(radius), search.geometry.dtype)
        return Lists(parts, search.index.generation, None, ids_only, keys)

    def count(
        self,
        name: str,
        queries: Queries,
        radius: Array,
        *,
        unit: str | None = None,
        skip_invalid: bool = False,
        generation: int = 0,
    ) -> da.Array:
        """How many points are within the radius of each row."""
        search = Search(self._servers, name, queries, unit, skip_invalid, generation)
        search.validate(Plain.count, 0)
        return search.array(_search.counts, search.radii(radius), np.int64)

    def pairs(
        self,
        name: str,
        queries: Queries,
        edges: ArrayLike,
        *,
        unit: str | None = None,
        skip_invalid: bool = False,
        generation: int = 0,
    ) -> Delayed:
        """The knnd.Pairs of a row and a point at a distance in each bin, [low, high)."""
        search = Search(self._servers, name, queries, unit, skip_invalid, generation)
        edges = _question.checked_edges(edges, search.converter).copy()
        search.validate(Plain.pairs, edges)
        width = np.size(edges) + 1
        total = (
            search.array(_search.pair_counts, edges, np.int64, width).reshape(-1, width).sum(axis=0)
        )
        partners = search.index.points - search.context.is_self_join
        return dask.delayed(_pairs)(total, partners, search.index.generation)


def _checked_k(queries: Queries, k: int) -> int:
    """Checks k before any daemon does, because k decides how many tasks there are."""
    k = _inputs.integer(k, "k", 1, 32)
    most = MAX_K - isinstance(queries, OwnRows)  # a self-join also finds each row itself
    if k > most:
        raise LimitError(f"k is {k}, above the limit of {most}")
    return k


def _pairs(tally: Integers, partners: int, generation: int) -> Pairs:
    below, *counts, asked = tally.tolist()  # Python's integers, since all pairs may pass 2⁶³
    above = asked * partners - below - sum(counts)
    return Pairs(counts=tally[1:-1], below=below, above=above, generation=generation)
