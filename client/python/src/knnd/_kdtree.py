"""KDTree, which has the interface of SciPy's k-d tree and is answered by a server."""

from itertools import pairwise
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _inputs
from ._client import Client
from ._errors import InvalidError, UnsupportedError
from ._results import Doubles
from ._scipy_compat import Boundary, TempIndex
from ._tables.arrays import Array
from ._tables.points import any_shape, by_position
from ._tables.units import Unit

METRICS = {1: "manhattan", 2: "euclidean", np.inf: "chebyshev"}
UNSUPPORTED = (
    "indices",
    "query_ball_tree",
    "query_pairs",
    "size",
    "sparse_distance_matrix",
    "tree",
)


def metric_of(p: float) -> str:
    if not p >= 1:
        raise InvalidError(f"p must be from 1 to infinity, not {p}")
    if p not in METRICS:
        raise UnsupportedError(f"p must be 1, 2 or infinity, not {p}")
    return METRICS[p]


def _check_hints(eps: float, workers: int | None) -> None:
    """Checks two options that have no effect: answers are exact, and the server does the work."""
    _inputs.distance(eps, "eps")
    if workers is not None and workers != -1:
        _inputs.integer(workers, "workers", 1, 32)


def _ranks_of(k: int | ArrayLike) -> tuple[int, NDArray[np.intp] | None]:
    """The highest rank that `k` asks for, and all of them if it is a list."""
    if type(k) is int and 1 <= k < 1 << 63:
        return k, None
    ranks = np.asarray(k)
    is_whole = ranks.dtype.kind in "iuf" and (ranks == np.rint(ranks)).all()
    if not is_whole or ranks.ndim > 1 or ranks.size == 0 or ranks.min() < 1:
        raise InvalidError(f"k must be an integer from 1, or a list of them, not {k!r}")
    return int(ranks.max()), ranks.astype(np.intp) if ranks.ndim else None


def _sorted_lists(offsets: NDArray[Any], ids: NDArray[Any], n: int) -> NDArray[Any]:
    """Sorts all lists in one call, by shifting each one's ids above those of the one before."""
    shifts = np.repeat(np.arange(len(offsets) - 1) * n, np.diff(offsets))
    return np.asarray(np.sort(ids + shifts) - shifts)


class KDTree:
    """Stands in for scipy.spatial.KDTree and cKDTree. `server` is an address or a client.

    The options that shape SciPy's tree change no answer, and are ignored. The data is always
    copied. The server's copy is a temporary index, and goes on close() or collection.
    """

    _unit: Unit | None = None  # the data's unit

    def __init__(
        self,
        data: ArrayLike,
        leafsize: int = 10,
        compact_nodes: bool = True,
        copy_data: bool = False,
        balanced_tree: bool = True,
        boxsize: ArrayLike | None = None,
        *,
        server: Client | str | None = None,
    ) -> None:
        table = by_position(data, "points")
        self.data: Doubles = np.array(table.values, np.float64, order="C")
        self._unit = table.unit
        self.n, self.m = self.data.shape
        if leafsize < 1:
            raise InvalidError(f"leafsize must be at least 1, not {leafsize}")
        self.leafsize = int(leafsize)
        self.mins = self.data.min(axis=0) if self.n else np.zeros(self.m)
        self.maxes = self.data.max(axis=0) if self.n else np.zeros(self.m)
        self.boxsize = None if boxsize is None else self._box(boxsize)
        index = TempIndex(self.data, self.boxsize, server)
        lanes = 4 if boxsize is None else 1  # how many interleaved sums SciPy uses
        self._boundaries = {name: Boundary(index, name, lanes) for name in METRICS.values()}
        index.load("euclidean")

    def _box(self, boxsize: ArrayLike) -> Doubles:
        sides = np.array(_inputs.box(boxsize, self.m, self._unit))
        wraps = np.isfinite(sides)
        if (wraps & ((self.mins < 0) | (self.maxes >= sides))).any():
            raise InvalidError("with a boxsize, the data must lie from 0 to below it")
        return np.where(wraps, sides, 0)

    def close(self) -> None:
        for boundary in self._boundaries.values():
            boundary.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    if not TYPE_CHECKING:  # or type checkers would allow any attribute

        def __getattr__(self, name: str) -> NoReturn:
            why = "does not support SciPy's" if name in UNSUPPORTED else "has no attribute"
            raise AttributeError(f"knnd.KDTree {why} {name!r}")

    def _queries(self, x: ArrayLike | Array) -> tuple[Doubles, tuple[int, ...]]:
        """Returns the queries as rows, wrapped into any box, and their original shape."""
        array = any_shape(x, "queries", self._unit)
        array = array if array.ndim else array[None]
        if array.shape[-1] != self.m:
            raise InvalidError(f"x must end in an axis of {self.m}, but has shape {array.shape}")
        rows = np.asarray(array, np.float64).reshape(-1, self.m)
        if np.count_nonzero(np.isfinite(rows)) < rows.size:  # all() is slow to start
            raise InvalidError("x must be finite")
        if self.boxsize is not None:
            # This wraps as SciPy does. The server's remainder is exact, and so can differ.
            sides = self.boxsize
            rows = rows - np.floor(rows / np.where(sides > 0, sides, np.inf)) * sides
            rows = np.where(rows < 0, rows + sides, rows)
            rows = np.where(rows >= sides, rows - sides, rows)
        return rows, array.shape[:-1]

    def query(
        self,
        x: ArrayLike,
        k: int | ArrayLike = 1,
        eps: float = 0,
        p: float = 2,
        distance_upper_bound: float = np.inf,
        workers: int | None = 1,
    ) -> tuple[Any, Any]:
        """The distances and rows of the k nearest, or of those whose ranks, from 1, are in `k`.

        Only points closer than the bound count. A missing one is row `n`, at infinity.
        """
        _check_hints(eps, workers)
        max_rank, ranks = _ranks_of(k)
        queries, shape = self._queries(x)
        bound = _inputs.distance(distance_upper_bound, "distance_upper_bound", self._unit)
        searched_k = min(max_rank, self.n + 1)  # rank n + 1 stands for all the missing ranks
        ids, distances = self._boundaries[metric_of(p)].nearest(queries, searched_k, bound)
        if searched_k > self.n or bound < np.inf:
            ids[ids < 0] = self.n

        if ranks is not None or searched_k < max_rank:
            wanted = np.arange(1, max_rank + 1) if ranks is None else ranks
            columns = np.minimum(wanted, searched_k) - 1
            ids, distances = ids.take(columns, axis=1), distances.take(columns, axis=1)
        if ranks is not None or max_rank > 1:
            shape += (ids.shape[1],)
        if not shape:
            return distances.item(), ids[0, 0]
        return distances.reshape(shape), ids.reshape(shape)

    def query_ball_point(
        self,
        x: ArrayLike,
        r: ArrayLike,
        p: float = 2.0,
        eps: float = 0,
        workers: int | None = 1,
        return_sorted: bool | None = None,
        return_length: bool = False,
    ) -> Any:
        """The rows within r: a list for one point, or else an array of lists; or their lengths."""
        _check_hints(eps, workers)
        boundary = self._boundaries[metric_of(p)]
        queries, shape = self._queries(x)
        radii = _inputs.distances(r, "radii", self._unit)
        try:
            radii = np.broadcast_to(radii, shape).ravel() if radii.ndim else radii
        except ValueError:
            raise InvalidError(f"r has shape {radii.shape}, but the points {shape}") from None
        limit = boundary.limit(radii)
        if return_length:
            return boundary.counts(queries, limit).reshape(shape)[()]

        offsets, ids, _ = boundary.lists(queries, limit)
        if return_sorted or return_sorted is None:
            ids = _sorted_lists(offsets, ids, self.n)
        flat = ids.tolist()
        lists = (flat[first:end] for first, end in pairwise(offsets.tolist()))
        return np.fromiter(lists, object, len(queries)).reshape(shape)[()]

    def count_neighbors(
        self,
        other: "KDTree",
        r: ArrayLike,
        p: float = 2.0,
        weights: None = None,
        cumulative: bool = True,
    ) -> Any:
        """How many pairs of a point from each tree are within each r.

        Unless `cumulative`, each count leaves out those of the radius before.
        """
        if weights is not None and not (
            isinstance(weights, tuple) and all(each is None for each in weights)
        ):
            raise UnsupportedError("count_neighbors does not support weights")
        if not hasattr(other, "leafsize"):
            raise TypeError(f"other must be a KDTree, not {type(other).__name__}")
        boundary = self._boundaries[metric_of(p)]
        radii = _inputs.distances(r, "radii", self._unit)
        if radii.ndim > 1:
            raise InvalidError(f"r must be a number or a list, but has shape {radii.shape}")
        if not cumulative and (radii.ravel()[1:] < radii.ravel()[:-1]).any():
            raise InvalidError("unless the counts are cumulative, r must ascend")
        queries, _ = self._queries(Array(other.data, unit=getattr(other, "_unit", None)))
        totals = boundary.totals(queries, boundary.limit(radii.ravel()))
        if not cumulative:
            totals = np.diff(totals, prepend=0)
        return totals if radii.ndim else totals.item()
