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

# The same through a region. There `bytes` is the size of a slot, for both queries and results.
SHARED_KNN_LIMITS = RequestLimits(1 << 18, 8 << 20, 1 << 21, 16)
SHARED_SUMMARY_LIMITS = RequestLimits(1 << 18, 4 << 20, 1 << 22, 32)
SHARED_LIST_LIMITS = RequestLimits(1 << 16, 8 << 20, 0, 8)
SHARED_STREAM_LIMITS = RequestLimits(1 << 16, 16 << 20, 0, 1)

# A request may pass its bytes to hold this many wide rows. Their index is often flat, and reads all
# its points for a batch of any size.
MIN_ROWS = 256


class Question:
    """The queries of a search. One ask_ method then checks and adds what is asked about them."""

    k: int | None = None
    radii: NDArray[np.float64] | None = None  # if each row has its own
    edges: NDArray[np.float64] | None = None
    has_counts = True
    has_ids = has_distances = has_keys = row_numbers = False
    limits: RequestLimits
    shared_limits: RequestLimits

    def __init__(
        self,
        name: str,
        source: Table | range,  # queries, or the index's own rows
        generation: int,  # 0 accepts any
        unit: str | None,
        skip_invalid: bool,
        describe: Callable[[], IndexInfo],
    ) -> None:
        self.name, self.generation = _inputs.index_name(name), generation
        self._unit, self._skip_invalid, self._describe = unit, skip_invalid, describe
        self._fields: dict[str, Any] = {"name": name}  # those that all its requests have
        self.table: Table | None
        if isinstance(source, Table):
            self.table, self.first_row, self.dtype = source, 0, source.dtype
            self.rows, dimensions = source.values.shape
            self.row_bytes = dimensions * self.dtype.itemsize  # in a request
            self._fields["dtype"] = _inputs.WIRE_DTYPES[self.dtype]
            self._fields["dimensions"] = dimensions
        else:
            self.table, self.first_row = None, source.start
            self.rows, self.row_bytes = len(source), 0
        if unit is not None:
            self._fields["unit"] = _inputs.choice(unit, _codec.UNITS, "unit")
        if skip_invalid:
            self._fields["skip_invalid"] = True

    @property
    def _converter(self) -> "UnitConverter":
        return UnitConverter(self._describe, self._unit, self.table, self._skip_invalid)

    def ask_neighbours(
        self, k: int, max_distance: float, ids_only: bool, keys: bool, row_numbers: bool
    ) -> None:
        self._set_k(k, max_distance)
        self._set_arrays(ids_only, keys, row_numbers)
        self.limits, self.shared_limits = KNN_LIMITS, SHARED_KNN_LIMITS

    def ask_kth(self, k: int, max_distance: float) -> None:
        self._set_k(k, max_distance)
        self._fields["detail"] = _codec.DETAILS["kth"]
        self.has_counts, self.has_distances = False, True
        self.limits, self.shared_limits = SUMMARY_LIMITS, SHARED_SUMMARY_LIMITS

    def ask_lists(
        self, radius: ArrayLike, ids_only: bool, keys: bool, row_numbers: bool, is_stream: bool
    ) -> None:
        radii = self._set_radius(radius)
        # A stream sends nothing until it is read, which is too late for the server to refuse these.
        if is_stream and (radii < 0).any():
            _inputs.distances(radii, "radii", signed=has_signed_distances(self._describe()))
        self._set_arrays(ids_only, keys, row_numbers)
        self.limits = STREAM_LIMITS if is_stream else LIST_LIMITS
        self.shared_limits = SHARED_STREAM_LIMITS if is_stream else SHARED_LIST_LIMITS

    def ask_counts(self, radius: ArrayLike) -> None:
        self._set_radius(radius)
        self._fields["detail"] = _codec.DETAILS["counts"]
        self.limits, self.shared_limits = SUMMARY_LIMITS, SHARED_SUMMARY_LIMITS

    def ask_pairs(self, edges: ArrayLike) -> None:
        self._fields["edges"] = self.edges = checked_edges(edges, self._converter)
        self.has_counts = False
        self.limits, self.shared_limits = SUMMARY_LIMITS, SHARED_SUMMARY_LIMITS

    def _set_k(self, k: int, max_distance: float) -> None:
        if max_distance is not np.inf:
            distance = checked_max_distance(max_distance, self._converter)
            self._fields["max_distance"] = distance if distance < np.inf else None
        self._fields["k"] = self.k = _inputs.integer(k, "k", 1, 32)

    def _set_radius(self, radius: ArrayLike) -> NDArray[np.float64]:
        radii = checked_radii(radius, self._converter)
        if radii.shape == ():
            self._fields["radius"] = float(radii)
        elif radii.shape == (self.rows,):
            self.radii = radii
            self.row_bytes += radii.itemsize
        else:
            raise InvalidError(
                f"there must be one radius, or one for each of {self.rows} rows, not {radii.shape}"
            )
        return radii

    def _set_arrays(self, ids_only: bool, keys: bool, row_numbers: bool) -> None:
        self.has_ids, self.has_distances = True, not ids_only
        if ids_only:
            self._fields["detail"] = _codec.DETAILS["ids"]
        if keys:
            self._fields["with_keys"] = self.has_keys = True
        if row_numbers:
            self._fields["row_numbers"] = self.row_numbers = True

    @property
    def bins(self) -> int:
        return 0 if self.edges is None else len(self.edges) - 1

    def reply_bytes(self, neighbours: int, id_bytes: int, real_bytes: int) -> int:
        """The size of the answer to a row that has so many neighbours."""
        reals = (self.has_distances + self.has_keys) * real_bytes
        return 4 * self.has_counts + (neighbours * (id_bytes + reals) if self.has_ids else reals)

    def rows_per_request(self, first: int, limits: RequestLimits, connection: Connection) -> int:
        edge_bytes = 0 if self.edges is None else self.edges.nbytes
        most_bytes = max(limits.bytes, MIN_ROWS * self.row_bytes)
        rows = connection.rows_per_request(self.row_bytes, most_bytes, edge_bytes)
        return min(rows, limits.rows, limits.results // self.k + 1 if self.k else rows)

    def request(self, first: int, end: int, generation: int, spans: Fields | None = None) -> Fields:
        """The request for the rows from `first` to `end`. It has their `spans`, if in a region."""
        query = self._fields.copy()
        if generation:
            query["generation"] = generation
        if first_row := self.first_row + first:
            query["first_row"] = first_row
        if self.radii is not None:
            query["radii"] = self.radii[first:end]
        if spans is not None:
            query.update(spans)
        if self.table is None:
            query["own_rows"] = end - first
        elif spans is None:
            query["coordinates"] = self.table.rows(first, end, self.dtype)
        return {"query": query}


class UnitConverter(NamedTuple):
    """Converts a search's distances to the unit in which the server takes them."""

    describe: Callable[[], IndexInfo]  # called only if a distance has a unit
    unit: str | None  # the search's `unit` option, for a sphere
    queries: Table | None
    skip_invalid: bool = False
    signed: bool = True  # lets negative distances through, for the server to judge by its metric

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
        target = None if index.metric in ("cosine", "dot") else target
        return Array(units.convert(values, unit, target, what), mask)


def has_signed_distances(index: IndexInfo) -> bool:
    return index.metric == "dot"


def checked_max_distance(max_distance: float, converter: UnitConverter) -> float:
    if _inputs.is_plain_distance(max_distance):
        return float(max_distance)
    converted = converter.converted(max_distance, "max_distance")
    return _inputs.distance(converted, "max_distance", signed=converter.signed)


def checked_radii(radius: ArrayLike, converter: UnitConverter) -> NDArray[np.float64]:
    radii = converter.converted(radius, "radii")
    skipped = None
    if converter.skip_invalid and converter.queries is not None and radii.values.ndim:
        skipped = converter.queries.skipped()
    plain = _inputs.unmasked(radii, "radii", skipped)
    return _inputs.distances(plain, "radii", signed=converter.signed)


def checked_edges(edges: ArrayLike, converter: UnitConverter) -> NDArray[np.float64]:
    array = _inputs.distances(converter.converted(edges, "edges"), "edges", signed=converter.signed)
    if array.ndim != 1 or len(array) < 2:
        raise InvalidError(f"the edges must be a list of 2 or more, not the shape {array.shape}")
    if len(array) - 1 > MAX_BINS:
        raise LimitError(f"there are {len(array) - 1} bins, above the limit of {MAX_BINS}")
    return array
