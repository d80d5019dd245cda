"""The types that calls return."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _codec, _inputs
from ._codec import Message
from ._errors import UnsupportedError, unexpected_reply

Reals = NDArray[np.floating[Any]]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]

REAL_DTYPES = {number: dtype for dtype, number in _inputs.WIRE_DTYPES.items()}
# The name of a dtype, metric or placement that a later version adds.
UNKNOWN = "unknown"
_DTYPE_NAMES = {number: name for name, number in _codec.DTYPES.items()}
_METRIC_NAMES = {number: name for name, number in _codec.METRICS.items()}
_PLACEMENT_NAMES = {number: name for name, number in _codec.PLACEMENTS.items()}


@dataclass(frozen=True, kw_only=True)
class Server:
    """A server's version, device and limits."""

    version: str
    device: str
    gpu: bool
    max_k: int
    admin: bool  # whether this client may load and drop


@dataclass(frozen=True, kw_only=True)
class Index:
    """A description of one generation of an index."""

    name: str
    generation: int
    dtype: str  # as knn names it
    dimensions: int
    metric: str
    columns: tuple[str, ...]  # empty if they have no names
    points: int
    rows: int  # points and skipped rows
    device_bytes: int
    box: tuple[float, ...] | None
    coordinate_unit: str | None
    labelled: bool
    placement: str
    devices: int  # how many devices search it
    chunks: int  # 0 if the index is not in chunks
    lowest: tuple[float, ...]  # in each column; none without points, or for cosine, sphere or match
    highest: tuple[float, ...]
    gram: int  # 0 unless the index is of text
    ignore_case: bool
    keywords: int  # the total over all rows of a match index
    temporary: bool
    flat: bool = False  # scanned, with no tree. The default is for pickles that lack it.


def decode_index(message: Message) -> Index:
    extents = {len(message.lowest), len(message.highest)}
    if extents not in ({0}, {message.dimensions}):
        raise unexpected_reply()
    converted = {
        "dtype": _DTYPE_NAMES.get(message.dtype, UNKNOWN),
        "metric": _METRIC_NAMES.get(message.metric, UNKNOWN),
        "placement": _PLACEMENT_NAMES.get(message.placement, UNKNOWN),
        "columns": tuple(message.columns),
        "box": tuple(message.box) or None,
        "coordinate_unit": message.coordinate_unit or None,
        "lowest": tuple(message.lowest),
        "highest": tuple(message.highest),
    }
    return Index(**{it.name: getattr(message, it.name) for it in fields(Index)} | converted)


def too_new_error(name: str, what: str) -> UnsupportedError:
    return UnsupportedError(f"index '{name}' has a {what} that needs a newer knnd package")


@dataclass(frozen=True, eq=False, kw_only=True)
class SearchResult:
    """The arrays that a search may leave out. Reading one that it left out is an error."""

    _distances: Reals | None
    _keys: Reals | None

    @property
    def distances(self) -> Reals:
        if self._distances is None:
            raise AttributeError("a search with ids_only=True has no distances")
        return self._distances

    @property
    def keys(self) -> Reals:
        if self._keys is None:
            raise AttributeError("only a search with keys=True has keys")
        return self._keys


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Neighbours(SearchResult):
    """`ids`, `distances` and `keys` are rows × k, nearest first, padded with -1 and infinity."""

    ids: Integers
    counts: Integers  # the number of neighbours in each row
    generation: int

    def __repr__(self) -> str:
        return f"<Neighbours of {len(self.counts):,} rows, k = {self.ids.shape[1]}>"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Lists(SearchResult):
    """Row i's `ids`, `distances` and `keys` are those from `offsets[i]` to `offsets[i + 1]`."""

    ids: Integers
    offsets: Integers
    generation: int
    first_row: int
    continued: bool  # the last row's list goes on in the next piece

    @property
    def counts(self) -> Integers:
        return np.diff(self.offsets)

    def __repr__(self) -> str:
        return f"<Lists of {len(self.offsets) - 1:,} rows, with {len(self.ids):,} neighbours>"


@dataclass(frozen=True, eq=False, kw_only=True)
class Pairs:
    """Counts of pairs, by their distance."""

    counts: Integers  # for each bin
    below: int  # the count below the first edge
    above: int  # the count at or above the last edge
    generation: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Histogram:
    """Counts of points, by their value in one column."""

    counts: Integers  # for each bin, [low, high)
    edges: Reals  # rounded to the index's dtype, as the server used them
    below: int  # the count below the first edge
    above: int  # the count at or above the last edge
    generation: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Matches:
    """`ids` and `scores` are rows × k, best first, padded with -1 and 0."""

    ids: Integers
    scores: Integers
    counts: Integers  # the number of matches in each row
    generation: int
    _edits: tuple[Integers, NDArray[np.bool_]] | None

    @property
    def distances(self) -> Integers:
        """Edit distances, padded with -1."""
        return self._of_text()[0]

    @property
    def exact(self) -> NDArray[np.bool_]:
        """Whether a scan of all rows is sure to give that answer at that rank."""
        return self._of_text()[1]

    def _of_text(self) -> tuple[Integers, NDArray[np.bool_]]:
        if self._edits is None:
            raise AttributeError("only an index of text has edit distances")
        return self._edits

    def __repr__(self) -> str:
        return f"<Matches of {len(self.counts):,} rows, k = {self.ids.shape[1]}>"
