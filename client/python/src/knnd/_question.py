"""The question that a search asks, checked, and split into requests."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _codec, _inputs
from ._codec import Fields
from ._connection import Connection
from ._errors import InvalidError, LimitError
from ._inputs import Table
from ._tables import arrays, units
from ._tables.arrays import Array
from ._tables.points import IndexInfo, unit_of

MAX_BINS = 2048


@dataclass(frozen=True, kw_only=True)
class OwnRows:
    """In place of queries, makes a self-join: of `rows` rows from `first_row`, or all the rest."""

    first_row: int = 0
    rows: int | None = None


class RequestLimits(NamedTuple):
    """The largest size of one request, and the most requests in flight."""

    rows: int
    bytes: int
    results: int  # rows × k
    window: int


# Larger than libknnd's, because each request costs Python tens of microseconds.
KNN_LIMITS = RequestLimits(1 << 15, 1 << 20, 1 << 19, 16)
# These replies are small, but the device still finds every neighbour.
SUMMARY_LIMITS = RequestLimits(1 << 15, 1 << 20, 1 << 20, 32)
LIST_LIMITS = RequestLimits(1 << 14, 1 << 20, 0, 8)
# Replies to different requests come in any order, so a stream has one request in flight.
STREAM_LIMITS = RequestLimits(1 << 16, 1 << 20, 0, 1)


@dataclass(frozen=True)
class Question:
    name: str
    source: Table | range  # queries, or the index's own rows
    generation: int  # 0 accepts any
    unit: str | None
    skip_invalid: bool
    k: int | None = None
    max_distance: float | None = None
    radius: NDArray[np.float64] | None = None  # one number, or one for each row
    edges: NDArray[np.float64] | None = None
    detail: str = "full"
    keys: bool = False
    row_numbers: bool = False
    is_stream: bool = False  # the lists go to the caller piece by piece

    def __post_init__(self) -> None:
        if self.radius is not None and self.radius.shape not in ((), (self.rows,)):
            raise InvalidError(
                f"there must be one radius, or one for each of {self.rows} rows, "
                f"not {self.radius.shape}"
            )

    @property
    def rows(self) -> int:
        return len(self.source)

    @property
    def first_row(self) -> int:
        return self.source.start if isinstance(self.source, range) else 0

    @property
    def bins(self) -> int:
        return 0 if self.edges is None else len(self.edges) - 1

    @property
    def limits(self) -> RequestLimits:
        if self.edges is not None or not self.has_ids:
            return SUMMARY_LIMITS
        return KNN_LIMITS if self.k else STREAM_LIMITS if self.is_stream else LIST_LIMITS

    @property
    def has_ids(self) -> bool:
        return self.detail in ("full", "ids")

    @property
    def has_distances(self) -> bool:
        return self.detail in ("full", "kth")

    def rows_per_request(self, first: int, limits: RequestLimits, connection: Connection) -> int:
        row_bytes = 8 if self.radius is not None and self.radius.ndim else 0
        if isinstance(self.source, Table):
            row_bytes += self.source.dimensions * self.source.dtype.itemsize
        edge_bytes = 0 if self.edges is None else self.edges.nbytes
        rows = min(limits.rows, connection.rows_per_request(row_bytes, limits.bytes, edge_bytes))
        return min(rows, limits.results // self.k + 1) if self.k else rows

    def request(self, first: int, end: int, generation: int) -> Fields:
        """The request for the rows from `first` to `end`."""
        query: dict[str, Any] = {
            "name": self.name,
            "generation": generation or None,
            "first_row": self.first_row + first or None,
            "k": self.k,
            "max_distance": self.max_distance,
            "edges": self.edges,
            "detail": _codec.DETAILS[self.detail] or None,
            "with_keys": self.keys or None,
            "row_numbers": self.row_numbers or None,
            "skip_invalid": self.skip_invalid or None,
        }
        if self.unit is not None:
            query["unit"] = _inputs.choice(self.unit, _codec.UNITS, "unit")
        if self.radius is not None and self.radius.ndim:
            query["radii"] = self.radius[first:end]
        elif self.radius is not None:
            query["radius"] = float(self.radius)
        if isinstance(self.source, range):
            query["own_rows"] = end - first
        else:
            query["dtype"] = _inputs.WIRE_DTYPES[self.source.dtype]
            query["dimensions"] = self.source.dimensions
            query["coordinates"] = self.source.rows(first, end, self.source.dtype)
        return {"query": query}


class UnitConverter(NamedTuple):
    """Converts a search's distances to the unit in which the server takes them."""

    describe: Callable[[], IndexInfo]  # called only if a distance has a unit
    unit: str | None  # the search's `unit` option, for a sphere
    queries: Table | None
    skip_invalid: bool = False

    def converted(self, given: Any, what: str) -> Array:
        values, mask, unit = arrays.numbers(arrays.of(given, what), what, may_round=True)
        if unit is None:
            return Array(values, mask)
        index = self.describe()
        if index.metric == "sphere":
            arc = "deg" if self.unit is None else self.unit
            _inputs.choice(arc, _codec.UNITS, "unit")
            return Array(units.convert_arc(values, unit, units.by_name(arc), what), mask)
        target = unit_of(index) or (None if self.queries is None else self.queries.unit)
        target = None if index.metric == "cosine" else target
        return Array(units.convert(values, unit, target, what), mask)


def checked_max_distance(max_distance: float, converter: UnitConverter) -> float:
    if max_distance is np.inf:
        return max_distance
    return _inputs.distance(converter.converted(max_distance, "max_distance"), "max_distance")


# Each of these checks some of a call's arguments, and returns them as fields of a Question.


def knn_fields(k: int, max_distance: float, converter: UnitConverter) -> dict[str, Any]:
    distance = checked_max_distance(max_distance, converter)
    return {
        "k": _inputs.integer(k, "k", 1, 32),
        "max_distance": distance if distance < np.inf else None,
    }


def radius_fields(radius: ArrayLike, converter: UnitConverter) -> dict[str, Any]:
    radii = converter.converted(radius, "radii")
    skipped = None
    if converter.skip_invalid and converter.queries is not None and radii.values.ndim:
        skipped = converter.queries.skipped()
    return {"radius": _inputs.distances(_inputs.unmasked(radii, "radii", skipped), "radii")}


def pair_fields(edges: ArrayLike, converter: UnitConverter) -> dict[str, Any]:
    array = _inputs.distances(converter.converted(edges, "edges"), "edges")
    if array.ndim != 1 or len(array) < 2:
        raise InvalidError(f"the edges must be a list of 2 or more, not the shape {array.shape}")
    if len(array) - 1 > MAX_BINS:
        raise LimitError(f"there are {len(array) - 1} bins, above the limit of {MAX_BINS}")
    return {"edges": array}


def output_fields(ids_only: bool, keys: bool, row_numbers: bool) -> dict[str, Any]:
    detail = "ids" if ids_only else "full"
    return {"detail": detail, "keys": bool(keys), "row_numbers": bool(row_numbers)}
