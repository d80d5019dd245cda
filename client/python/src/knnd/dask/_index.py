"""The description of a sharded index, and its form as bytes."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from .._errors import UnsupportedError
from ._space import Space

FORMAT = 1


@dataclass(frozen=True)
class Shard:
    """An ordinary index on one server, whose labels are the rows of the whole array."""

    name: str
    server: str
    generation: int
    points: int
    # The corners of a box around its points' places, if it has any.
    low: tuple[float, ...] = field(repr=False)
    high: tuple[float, ...] = field(repr=False)


@dataclass(frozen=True)
class Index:
    """A description of one generation of a sharded index."""

    name: str
    generation: int
    dtype: np.dtype[Any]
    dimensions: int
    metric: str
    columns: tuple[str, ...]  # or none
    points: int
    rows: int  # points and skipped rows
    box: tuple[float, ...] | None
    shards: tuple[Shard, ...] = field(repr=False)


def space_of(index: Index) -> Space:
    return Space(index.metric, index.dtype, index.dimensions, index.box)


def generation_of(rows: int, shards: Sequence[Shard]) -> int:
    words = np.array([rows, *(shard.generation for shard in shards)], "<u8")
    return int.from_bytes(hashlib.sha256(words.tobytes()).digest()[:8], "little") or 1


def encode(index: Index) -> bytes:
    return json.dumps({**asdict(index), "dtype": index.dtype.str, "format": FORMAT}).encode()


def decode(text: bytes) -> Index:
    def frozen(fields: dict[str, Any]) -> dict[str, Any]:
        return {
            key: tuple(each) if isinstance(each, list) else each for key, each in fields.items()
        }

    try:
        fields = json.loads(text, object_hook=frozen)
        if fields.pop("format") == FORMAT:
            shards = tuple(Shard(**each) for each in fields["shards"])
            return Index(**fields | {"dtype": np.dtype(fields["dtype"]), "shards": shards})
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise UnsupportedError("the map of the shards is damaged, or needs a newer knnd.dask")
