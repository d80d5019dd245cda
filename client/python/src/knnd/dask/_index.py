"""The description of a sharded index, and the JSON map in which the servers keep it.

The map is a stored format, so a key never changes its name or meaning. Later versions may add keys,
which readers ignore. Only a change that a reader must not ignore takes a new FORMAT.
"""

import hashlib
import json
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._errors import UnsupportedError
from .._inputs import REALS
from .._results import UNKNOWN


@dataclass(frozen=True, kw_only=True)
class Shard:
    """An ordinary index on one server, whose labels are the rows of the whole array."""

    name: str
    server: str
    generation: int
    points: int
    # For routing: the bounding box of its points' positions, or empty if it has none.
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
    columns: tuple[str, ...]  # empty if they have no names
    points: int
    rows: int  # points and skipped rows
    box: tuple[float, ...] | None
    coordinate_unit: str | None = None
    shards: tuple[Shard, ...] = field(repr=False)


def generation_of(rows: int, shards: Sequence[Shard]) -> int:
    words = np.array([rows, *(shard.generation for shard in shards)], "<u8")
    return int.from_bytes(hashlib.sha256(words.tobytes()).digest()[:8], "little") or 1


FORMAT = 1
METRICS = ("euclidean", "manhattan", "chebyshev", "cosine", "sphere")


def encode(index: Index) -> bytes:
    # JSON has no infinity, so null is an axis that does not wrap.
    box = index.box and [None if math.isinf(side) else side for side in index.box]
    stored = {
        "format": FORMAT,
        "name": index.name,
        "generation": index.generation,
        "dtype": index.dtype,
        "dimensions": index.dimensions,
        "metric": index.metric,
        "columns": index.columns,
        "points": index.points,
        "rows": index.rows,
        "box": box,
        "shards": [
            {
                "name": shard.name,
                "server": shard.server,
                "generation": shard.generation,
                "points": shard.points,
                "low": shard._low,
                "high": shard._high,
            }
            for shard in index.shards
        ],
    }
    if index.coordinate_unit:
        stored["coordinate_unit"] = index.coordinate_unit
    return json.dumps(stored).encode()


def _shard_of(stored: dict[str, Any]) -> Shard:
    return Shard(
        name=stored["name"],
        server=stored["server"],
        generation=stored["generation"],
        points=stored["points"],
        _low=tuple(stored["low"]),
        _high=tuple(stored["high"]),
    )


def _index_of(stored: dict[str, Any]) -> Index:
    box = stored["box"]
    return Index(
        name=stored["name"],
        generation=stored["generation"],
        dtype=stored["dtype"] if stored["dtype"] in REALS else UNKNOWN,
        dimensions=stored["dimensions"],
        metric=stored["metric"] if stored["metric"] in METRICS else UNKNOWN,
        columns=tuple(stored["columns"]),
        points=stored["points"],
        rows=stored["rows"],
        box=None if box is None else tuple(math.inf if side is None else side for side in box),
        coordinate_unit=stored.get("coordinate_unit"),
        shards=tuple(map(_shard_of, stored["shards"])),
    )


def decode(text: bytes) -> Index:
    with suppress(ValueError, LookupError, TypeError):
        stored = json.loads(text)
        if stored["format"] == FORMAT:
            return _index_of(stored)
    raise UnsupportedError("the map of the shards is damaged, or needs a newer knnd.dask")
