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
METRICS = ("euclidean", "manhattan", "chebyshev", "cosine", "sphere", "dot")
# The keys that every map has, which are the names of fields too.
INDEX_KEYS = ("name", "generation", "dtype", "dimensions", "metric", "columns", "points", "rows")
SHARD_KEYS = ("name", "server", "generation", "points")


def encode(index: Index) -> bytes:
    stored = {"format": FORMAT, **{key: getattr(index, key) for key in INDEX_KEYS}}
    # JSON has no infinity, so null is an axis that does not wrap.
    stored["box"] = index.box and [None if math.isinf(side) else side for side in index.box]
    stored["shards"] = [
        {key: getattr(shard, key) for key in SHARD_KEYS} | {"low": shard._low, "high": shard._high}
        for shard in index.shards
    ]
    if index.coordinate_unit:
        stored["coordinate_unit"] = index.coordinate_unit
    return json.dumps(stored).encode()


def _shard_of(stored: dict[str, Any]) -> Shard:
    plain = {key: stored[key] for key in SHARD_KEYS}
    return Shard(**plain, _low=tuple(stored["low"]), _high=tuple(stored["high"]))


def _index_of(stored: dict[str, Any]) -> Index:
    box = stored["box"]
    converted = {
        "dtype": stored["dtype"] if stored["dtype"] in REALS else UNKNOWN,
        "metric": stored["metric"] if stored["metric"] in METRICS else UNKNOWN,
        "columns": tuple(stored["columns"]),
        "box": None if box is None else tuple(math.inf if side is None else side for side in box),
        "coordinate_unit": stored.get("coordinate_unit"),
        "shards": tuple(map(_shard_of, stored["shards"])),
    }
    return Index(**{key: stored[key] for key in INDEX_KEYS} | converted)


def decode(text: bytes) -> Index:
    with suppress(ValueError, LookupError, TypeError):
        stored = json.loads(text)
        if stored["format"] == FORMAT:
            return _index_of(stored)
    raise UnsupportedError("the map of the shards is damaged, or needs a newer knnd.dask")
