"""Histograms of an index's columns."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _inputs
from ._connection import Connection
from ._errors import InvalidError, LimitError, unexpected_reply
from ._results import UNKNOWN, Doubles, Histogram, Index, Reals, too_new_error
from ._tables import units
from ._tables.points import unit_of

Column = str | int  # a name, or a number from 0
Range = tuple[float, float]

MAX_BINS = 1 << 18
STALE_RETRIES = 4
UNBOUNDED = (-np.inf, np.inf)


def _number_of(column: Column, index: Index) -> int:
    if isinstance(column, str):
        if index.columns.count(column) != 1:
            named = f"its columns are {index.columns}" if index.columns else "give a number"
            raise InvalidError(f"index '{index.name}' has no one column {column!r}: {named}")
        return index.columns.index(column)
    number = _inputs.integer(column, "a column", 0, 32)
    if number >= index.dimensions:
        raise InvalidError(f"index '{index.name}' has columns 0 to {index.dimensions - 1}")
    return number


def listed(columns: Iterable[Column] | None) -> list[Column] | None:
    if isinstance(columns, str) or not isinstance(columns, Iterable | None):
        raise InvalidError(f"the columns must be a list, not {columns!r}")
    return None if columns is None else list(columns)


def _default_columns(bins: Any, index: Index) -> list[Column]:
    """The columns that `bins` names, or else all of them: by name if each has its own."""
    if isinstance(bins, Mapping):
        return list(bins)
    is_named = len(set(index.columns)) == index.dimensions
    return list(index.columns if is_named else range(index.dimensions))


def _by_number(given: Mapping[Any, Any], index: Index, what: str) -> dict[int, Any]:
    if not isinstance(given, Mapping):
        raise InvalidError(f"{what} must be a dict by column, not {type(given).__name__}")
    found = {_number_of(column, index): value for column, value in given.items()}
    if len(found) < len(given):
        raise InvalidError(f"{what} has a column twice")
    return found


def _for_each(given: Any, numbers: list[int], index: Index, what: str) -> list[Any]:
    """A value for each column, from one value for all or a dict by column."""
    if not isinstance(given, Mapping):
        return [given] * len(numbers)
    found = _by_number(given, index, what)
    if extra := sorted(found.keys() - numbers):
        raise InvalidError(f"{what} has column {extra[0]}, which is not one of those to count")
    return [found.get(number) for number in numbers]


def _range_of(given: ArrayLike, index: Index, number: int) -> Range:
    ends = _inputs.reals(given, "range's ends", units.of_column(unit_of(index), number))
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise InvalidError(f"a range must be (low, high) with low below high, not {given!r}")
    return float(ends[0]), float(ends[1])


def _even_edges(low: float, high: float, bins: int) -> Doubles:
    """Evenly spaced edges, as from knnd_even_edges(). Short decimals are rounded only once."""
    before = np.arange(bins + 1, dtype=np.float64)
    after, scale = bins - before, 1.0
    edges = low * (after / bins) + high * (before / bins)
    while max(abs(low), abs(high), 1) * bins * scale <= 2**53:
        first, last = round(low * scale), round(high * scale)
        if (first / scale, last / scale) == (low, high):
            edges = (first * after + last * before) / (scale * bins)
            break
        scale *= 10
    return np.minimum(np.maximum.accumulate(edges), high)


def _rounded(values: ArrayLike, index: Index) -> Reals:
    """Rounds to the index's dtype. Any will do for a match index, which the server refuses."""
    with np.errstate(over="ignore"):
        return np.array(values, _inputs.REALS.get(index.dtype, _inputs.F64))


def _edges_over_data(index: Index, number: int, bins: int, bound: Range) -> Doubles:
    """Even edges from the column's least value to its greatest, clipped to `bound`."""
    if not index.lowest:
        return _even_edges(0, 1, bins)
    least, end = _rounded(bound, index)
    low, high = _rounded([index.lowest[number], index.highest[number]], index)
    low = max(low, least) if least <= high else low
    ends = (low, min(high, end) if end > low else high)
    first, last = (float(np.format_float_scientific(each)) for each in ends)
    edges = _rounded(_even_edges(first, last, bins), index)
    if not low < end <= high:
        edges[-1] = np.nextafter(edges[-1], _rounded(np.inf, index))
    return np.unique(edges).astype(np.float64)


def _edges_of(index: Index, number: int, bins: Any, span: Any, bound: Range) -> Doubles:
    unit = units.of_column(unit_of(index), number)
    edges = np.array(_inputs.reals(bins, "bins", unit), _inputs.F64)
    if edges.ndim:
        if edges.ndim != 1 or len(edges) < 2:
            raise InvalidError(f"edges must be a list of 2 or more, not the shape {edges.shape}")
        if span is not None:
            raise InvalidError("a range goes with a number of bins, and not with their edges")
        return edges
    count = _inputs.integer(bins, "the number of bins", 1, 32)
    if count > MAX_BINS:
        raise LimitError(f"there are {count} bins, above the limit of {MAX_BINS}")
    if span is None:
        return _edges_over_data(index, number, count, bound)
    low, high = _range_of(span, index, number)
    if np.isinf(low) or np.isinf(high):
        raise InvalidError("even bins need a finite range")
    return _even_edges(low, high, count)


class Request:
    """A checked request for histograms, whose edges suit one generation of the index."""

    def __init__(
        self, index: Index, columns: Iterable[Column] | None, bins: Any, span: Any, where: Any
    ) -> None:
        if index.dtype == UNKNOWN:
            raise too_new_error(index.name, "dtype")
        self.index = index
        self.columns = _default_columns(bins, index) if columns is None else list(columns)
        self.numbers = [_number_of(column, index) for column in self.columns]
        self.where = {
            number: _range_of(ends, index, number)
            for number, ends in _by_number({} if where is None else where, index, "where").items()
        }
        self.edges: list[Doubles] = []
        total = 0
        for column, number, its_bins, its_span in zip(
            self.columns,
            self.numbers,
            _for_each(bins, self.numbers, index, "bins"),
            _for_each(span, self.numbers, index, "range"),
            strict=True,
        ):
            if its_bins is None:
                raise InvalidError(f"there are no bins for column {column!r}")
            bound = self.where.get(number, UNBOUNDED)
            self.edges.append(_edges_of(index, number, its_bins, its_span, bound))
            if (total := total + len(self.edges[-1]) - 1) > MAX_BINS:
                raise LimitError(f"the bins of all columns are above the limit of {MAX_BINS}")

    def run(self, generation: int, connection: Connection) -> dict[Column, Histogram]:
        fields = {
            "name": self.index.name,
            "generation": generation,
            "bins": [
                {"column": number, "edges": edges}
                for number, edges in zip(self.numbers, self.edges, strict=True)
            ],
            "where": [
                {"column": number, "low": low, "high": high}
                for number, (low, high) in self.where.items()
            ],
        }
        body = connection.call({"histogram": fields}, "tallies")
        sizes = [edges.nbytes - edges.itemsize for edges in self.edges]
        if body.generation != generation or [len(each.counts) for each in body.tallies] != sizes:
            raise unexpected_reply()
        return {
            column: Histogram(
                counts=np.frombuffer(tally.counts, "<u8").astype(np.int64),
                edges=_rounded(edges, self.index),
                below=tally.below,
                above=tally.above,
                generation=generation,
            )
            for column, edges, tally in zip(self.columns, self.edges, body.tallies, strict=True)
        }
