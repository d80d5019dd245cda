"""What searches return: Dask collections that compute to the results of knnd.Client."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from operator import attrgetter
from typing import Any, Self

import dask.array as da
import numpy as np
from dask.base import DaskMethodsMixin
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from .. import _results
from ._graph import Key, keys_of


class LazyResult(DaskMethodsMixin):  # type: ignore[misc]
    """`parts` supplies the graph and the chunk sizes. Its chunks are results, not arrays."""

    def __init__(
        self, parts: da.Array, generation: int, k: int | None, ids_only: bool, keys: bool
    ) -> None:
        self.generation = generation
        self._parts, self._k, self._ids_only, self._has_keys = parts, k, ids_only, keys

    @cached_property
    def ids(self) -> da.Array:
        return self._each_neighbour("ids", np.dtype(np.int64))

    @cached_property
    def distances(self) -> da.Array:
        if self._ids_only:
            raise AttributeError("a search with ids_only=True has no distances")
        return self._each_neighbour("distances", self._parts.dtype)

    @cached_property
    def keys(self) -> da.Array:
        if not self._has_keys:
            raise AttributeError("only a search with keys=True has keys")
        return self._each_neighbour("keys", self._parts.dtype)

    @cached_property
    def counts(self) -> da.Array:
        return self._array("counts", self._parts.chunks, np.dtype(np.int64))

    def to_delayed(self) -> list[Delayed]:
        """The result of each chunk of queries, in order."""
        return list(self._parts.to_delayed())

    def _each_neighbour(self, field: str, dtype: np.dtype[Any]) -> da.Array:
        if self._k is None:
            return self._array(field, ((np.nan,) * self._parts.npartitions,), dtype)
        return self._array(field, (*self._parts.chunks, (self._k,)), dtype)

    def _array(self, field: str, chunks: tuple[Any, ...], dtype: np.dtype[Any]) -> da.Array:
        name, rest = f"knnd-{field}-{self._parts.name}", (0,) * (len(chunks) - 1)
        tasks = {
            (name, nth, *rest): (attrgetter(field), key)
            for nth, key in enumerate(keys_of(self._parts))
        }
        graph = HighLevelGraph.from_collections(name, tasks, [self._parts])
        return da.Array(graph, name, chunks, dtype=dtype)

    def _with_graph(self, graph: Mapping[Key, Any], **options: Any) -> Self:
        rebuild, arguments = self._parts.__dask_postpersist__()
        parts = rebuild(graph, *arguments, **options)
        return type(self)(parts, self.generation, self._k, self._ids_only, self._has_keys)

    # Dask's protocol for collections.

    __dask_optimize__ = staticmethod(da.Array.__dask_optimize__)
    __dask_scheduler__ = staticmethod(da.Array.__dask_scheduler__)

    def __dask_graph__(self) -> HighLevelGraph:
        return self._parts.dask

    def __dask_layers__(self) -> Sequence[str]:
        return tuple(self._parts.__dask_layers__())

    def __dask_keys__(self) -> list[Key]:
        return keys_of(self._parts)

    def __dask_tokenize__(self) -> str:
        return str(self._parts.name)

    def __dask_postpersist__(self) -> tuple[Callable[..., Self], tuple[()]]:
        return self._with_graph, ()


class Neighbours(LazyResult):
    """`ids`, `distances` and `keys` are Dask arrays of rows × k, and `counts` one of rows."""

    def __repr__(self) -> str:
        return f"<lazy Neighbours of {len(self._parts):,} rows, k = {self._k}>"

    def __dask_postcompute__(self) -> tuple[Callable[..., _results.Neighbours], tuple[()]]:
        return _whole_neighbours, ()


class Lists(LazyResult):
    """As Neighbours, but `ids`, `distances` and `keys` are flat, and of unknown length."""

    @cached_property
    def offsets(self) -> da.Array:
        return da.concatenate([da.zeros(1, dtype=np.int64), self.counts]).cumsum(axis=0)

    def __repr__(self) -> str:
        return f"<lazy Lists of {len(self._parts):,} rows>"

    def __dask_postcompute__(self) -> tuple[Callable[..., _results.Lists], tuple[()]]:
        return _whole_lists, ()


def _joined(parts: Sequence[_results.SearchResult], field: str) -> Any:
    if not hasattr(parts[0], field):
        return None
    return np.concatenate([getattr(part, field) for part in parts])


def _whole_neighbours(parts: Sequence[_results.Neighbours]) -> _results.Neighbours:
    whole = partial(_joined, parts)
    return _results.Neighbours(
        ids=whole("ids"),
        counts=whole("counts"),
        generation=parts[0].generation,
        _distances=whole("distances"),
        _keys=whole("keys"),
    )


def _whole_lists(parts: Sequence[_results.Lists]) -> _results.Lists:
    whole, first = partial(_joined, parts), parts[0]
    offsets = np.append(0, whole("counts")).cumsum()
    return _results.Lists(
        ids=whole("ids"),
        offsets=offsets,
        generation=first.generation,
        first_row=first.first_row,
        continued=False,
        _distances=whole("distances"),
        _keys=whole("keys"),
    )
