"""Tasks, as plain entries of a Dask graph."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

Key = tuple[Any, ...]


class Graph:
    """Its keys are random, so none is derived from a token or outlives a generation."""

    def __init__(self, *inputs: Any) -> None:
        self._inputs = inputs
        self._suffix = uuid.uuid4().hex
        self._tasks: dict[Key | str, Any] = {}
        self._counts: dict[str, int] = defaultdict(int)

    def name(self, step: str) -> str:
        return f"knnd-{step}-{self._suffix}"

    def add(self, step: str, function: Callable[..., Any], *inputs: Key | list[Key]) -> Key:
        """Dask takes any other argument that looks like a key for one, so bind those first."""
        key = self.name(step), self._counts[step]
        self._counts[step] += 1
        self._tasks[key] = (function, *inputs)
        return key

    def share(self, step: str, value: object) -> Key:
        """For what many tasks need, so that the graph holds it once."""
        return self.add(step, lambda: value)

    def layers(self, step: str) -> HighLevelGraph:
        return HighLevelGraph.from_collections(self.name(step), self._tasks, self._inputs)

    def delayed(self, step: str, function: Callable[..., Any], inputs: Sequence[Key]) -> Delayed:
        self._tasks[self.name(step)] = (function, list(inputs))
        return Delayed(self.name(step), self.layers(step))


def keys_of(array: da.Array) -> list[Key]:
    """Of an array whose chunks have whole rows."""
    return [(array.name, nth, *(0,) * (array.ndim - 1)) for nth in range(array.numblocks[0])]
