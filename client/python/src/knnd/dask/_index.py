"""The description of a sharded index."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from .. import _results
from .._inputs import REALS
from .._results import UNKNOWN, too_new
from ._space import Space


@dataclass(frozen=True, kw_only=True)
class Shard:
    """An ordinary index on one server, whose labels are the rows of the whole array."""

    name: str
    server: str
    generation: int
    points: int
    # For routing: the corners of a box around its points' places, if it has any.
    _low: tuple[float, ...] = field(repr=False)
    _high: tuple[float, ...] = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Index:
    """A description of one generation of a sharded index."""

    name: str
    generation: int
    dtype: str
    dimensions: int
    metric: str
    columns: tuple[str, ...]  # or none
    points: int
    rows: int  # points and skipped rows
    box: tuple[float, ...] | None
    coordinate_unit: str | None = None
    shards: tuple[Shard, ...] = field(repr=False)


def space_of(index: Index | _results.Index) -> Space:
    if UNKNOWN in (index.dtype, index.metric):  # to route by a guess would lose neighbours
        raise too_new(index.name, "dtype or metric")
    return Space(index.metric, REALS[index.dtype], index.dimensions, index.box)


def generation_of(rows: int, shards: Sequence[Shard]) -> int:
    words = np.array([rows, *(shard.generation for shard in shards)], "<u8")
    return int.from_bytes(hashlib.sha256(words.tobytes()).digest()[:8], "little") or 1
