"""Splits an input into bounded chunks of whole rows, and builds Dask graphs over them."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, repeat
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from numpy.typing import NDArray

from .._errors import InvalidError
from .._inputs import Table

# A task makes a few float64 copies of its chunk.
MAX_CHUNK_VALUES = 1 << 23

Key = tuple[Any, ...]
# Reads a chunk into a table, given the number of its first row in the whole array.
Read = Callable[[Any, int], Table]


@dataclass(frozen=True)
class Rows:
    """Where a chunk lies in its array."""

    first: int
    count: int
    read: Read

    def table(self, chunk: Any, what: str) -> Table:
        table = self.read(chunk, self.first)
        if len(table) != self.count:
            raise InvalidError(
                f"the chunk of {what} from row {self.first} has {len(table)} rows, "
                f"but its array says {self.count}"
            )
        return table


@dataclass(frozen=True)
class Chunks:
    """A Dask array whose chunks have whole rows, and known and bounded sizes."""

    array: da.Array
    meta: Table  # has no rows, but gives their dtype, columns and unit
    read: Read

    @classmethod
    def of(cls, points: Any, what: str, read: Read, max_rows: int = MAX_CHUNK_VALUES) -> "Chunks":
        if isinstance(points, da.Array):
            array = _with_known_sizes(points)
            if array.ndim != 2 or array.shape[1] == 0:
                raise InvalidError(
                    f"the {what} must have a row each and a column for each dimension, "
                    f"not the shape {array.shape}"
                )
            table = read(np.zeros_like(array._meta, shape=(0, array.shape[1])), 0)
        elif dask.is_dask_collection(points):
            raise InvalidError(
                f"the {what} must be an array, not a {type(points).__name__}; "
                "a Dask frame has to_dask_array()"
            )
        else:
            table, read = read(points, 0), as_read
            array = table.values
        max_rows = max(min(max_rows, MAX_CHUNK_VALUES // table.dimensions), 1)
        sizes = array.chunks[0] if isinstance(array, da.Array) else [len(array)]
        meta = replace(table, values=table.values[:0].copy())
        return cls(_chunked(array, _divided(sizes, max_rows)), meta, read)

    def __len__(self) -> int:
        return int(self.array.shape[0])

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(self.array.chunks[0])

    def rows(self, first_row: int = 0) -> Iterator[tuple[Rows, Key]]:
        """Each chunk's rows, and its key in the graph."""
        rows = map(Rows, accumulate(self.sizes, initial=first_row), self.sizes, repeat(self.read))
        return zip(rows, keys_of(self.array), strict=True)

    def aligned(self, values: da.Array | NDArray[Any], what: str) -> da.Array:
        """Chunks an array of one value for each row as the rows are chunked."""
        array = _with_known_sizes(values) if isinstance(values, da.Array) else values
        if array.shape != (len(self),):
            raise InvalidError(
                f"there must be one {what}, or one for each of {len(self)} rows, not {array.shape}"
            )
        return _chunked(array, self.sizes)


def as_read(chunk: NDArray[Any], first_row: int) -> Table:
    return Table(chunk)


def _with_known_sizes(array: da.Array) -> da.Array:
    """Computes unknown chunk sizes, without which rows cannot be numbered."""
    if not np.isnan(array.shape).any():
        return array
    # A second array on the same graph, because compute_chunk_sizes() works in place.
    return da.Array(array.dask, array.name, array.chunks, meta=array).compute_chunk_sizes()


def _divided(sizes: list[int], most: int) -> tuple[int, ...]:
    parts = [(size, -(-size // most)) for size in sizes]
    return tuple((size + nth) // count for size, count in parts for nth in range(count)) or (0,)


def _chunked(array: da.Array | NDArray[Any], sizes: tuple[int, ...]) -> da.Array:
    chunks = (sizes, *((side,) for side in array.shape[1:]))
    if array.size == 0:
        array = np.empty(array.shape, array.dtype)
    if not isinstance(array, da.Array):
        return da.from_array(array, chunks, name=False)
    if 0 in array.chunks[0]:  # which some releases of Dask cannot rechunk
        array = array.blocks[np.flatnonzero(array.chunks[0]).tolist()]
    return array.rechunk(chunks)


class Graph:
    """A graph under construction. Its keys are random, so none is derived from an access token, and
    no cached result outlives a generation."""

    def __init__(self, *inputs: Any) -> None:
        self._inputs = inputs
        self._suffix = uuid.uuid4().hex
        self._tasks: dict[Key | str, Any] = {}
        self._counts: dict[str, int] = defaultdict(int)

    def name(self, step: str) -> str:
        return f"knnd-{step}-{self._suffix}"

    def add(self, step: str, function: Callable[..., Any], *inputs: Key | list[Key]) -> Key:
        """Adds a task. Bind other arguments first, or Dask may take one of them for a key."""
        key = self.name(step), self._counts[step]
        self._counts[step] += 1
        self._tasks[key] = (function, *inputs)
        return key

    def share(self, step: str, value: object) -> Key:
        """Adds a value that many tasks need, so that the graph holds it once."""
        return self.add(step, lambda: value)

    def layers(self, step: str) -> HighLevelGraph:
        return HighLevelGraph.from_collections(self.name(step), self._tasks, self._inputs)

    def delayed(self, step: str, function: Callable[..., Any], inputs: Sequence[Key]) -> Delayed:
        self._tasks[self.name(step)] = (function, list(inputs))
        return Delayed(self.name(step), self.layers(step))


def keys_of(array: da.Array) -> list[Key]:
    """The keys of the chunks of an array, which must have whole rows."""
    return [(array.name, nth, *(0,) * (array.ndim - 1)) for nth in range(array.numblocks[0])]
