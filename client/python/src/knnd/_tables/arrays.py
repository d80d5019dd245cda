"""Converts any library's array to NumPy's, keeping the mask and unit that np.asarray() drops."""

from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from math import prod
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import InvalidError
from . import units
from .units import Unit

Mask = NDArray[np.bool_]

REAL_KINDS = "biuf"
NUMBERS = (Real, Decimal, np.bool_)
MAX_EXACT_INTEGER = 2**53  # float64 holds every integer up to this

_SEQUENCES = {list, tuple}


class Array(NamedTuple):
    values: NDArray[Any]
    mask: Mask | None = None  # of the same shape, and only if something is missing
    unit: Unit | None = None

    def at(self, place: Any) -> "Array":
        return _masked(self.values[place], self.mask is not None and self.mask[place], self.unit)

    def with_gaps(self, is_present: Mask) -> "Array":
        """Inserts a masked row wherever `is_present` is false."""
        if is_present.all():
            return self
        shape = (len(is_present), *self.values.shape[1:])
        values, mask = np.zeros(shape, self.values.dtype), np.ones(shape, bool)
        values[is_present] = self.values
        mask[is_present] = False if self.mask is None else self.mask
        return Array(values, mask, self.unit)


def _masked(values: NDArray[Any], mask: Any, unit: Unit | None = None) -> Array:
    return Array(values, np.broadcast_to(mask, values.shape) if np.any(mask) else None, unit)


def library_of(given: Any) -> str:
    return type(given).__module__.partition(".")[0]


def objects(cells: Sequence[Any]) -> NDArray[Any]:
    """An array with an object for each cell, even if the cells are lists."""
    return np.fromiter(cells, object, len(cells))


def is_null(cell: Any) -> bool:
    return cell is None or type(cell).__name__ == "NAType"


def of(given: Any, what: str) -> Array:
    """Converts an array, a list or a column. An array of numbers is not copied."""
    if type(given) in (np.ndarray, float, int):
        return Array(np.asarray(given))
    if isinstance(given, Array):
        return given
    if isinstance(given, list | tuple):
        return _of_list(given, what)
    library = library_of(given)
    if library == "pyarrow" and hasattr(given, "null_count"):
        return _of_arrow(given)
    if library == "polars" and hasattr(given, "dtype"):
        return _of_polars(given)
    if hasattr(given, "isna") and given.ndim == 1:
        if hasattr(type(given), "levels"):
            raise InvalidError(f"the {what} cannot be a MultiIndex; give its to_frame()")
        return _of_pandas(getattr(given, "array", given))
    values = _plain(given, what)
    mask = getattr(given, "mask", False) if isinstance(given, np.ndarray) else False
    unit = units.declared(given.unit) if library == "astropy" and hasattr(given, "unit") else None
    return _masked(values, not values.dtype.names and mask, unit)


def _plain(given: Any, what: str) -> NDArray[Any]:
    try:
        return np.asarray(given)
    except ValueError as failure:
        raise InvalidError(f"the {what} are not an array: {failure}") from None


def _of_list(given: Sequence[Any], what: str) -> Array:
    inner: Sequence[Any] = given
    types = set(map(type, inner))
    while types and types <= _SEQUENCES:
        types = set(map(type, chain.from_iterable(inner)))
        if types & _SEQUENCES:
            inner = list(chain.from_iterable(inner))
    if types == {float}:
        if inner is given and type(given[0]) in _SEQUENCES and len(set(map(len, given))) == 1:
            shape = len(given), len(given[0])  # np.asarray() would be slow to find this
            return Array(np.fromiter(chain.from_iterable(given), float, prod(shape)).reshape(shape))
        return Array(_plain(given, what))
    if any(issubclass(each, np.ndarray) and each is not np.ndarray for each in types):
        return _stacked([of(each, what) for each in given], what)
    return Array(_unrounded(given, what))


def _unrounded(given: Sequence[Any], what: str) -> NDArray[Any]:
    """Converts a list, to objects if NumPy's common dtype may have rounded an integer."""
    values = _plain(given, what)
    if values.dtype == np.float64 and (np.abs(values) >= MAX_EXACT_INTEGER).any():
        return np.array(given, object)
    return values


def _stacked(parts: list[Array], what: str) -> Array:
    unit = next((part.unit for part in parts if part.unit), None)
    rows = []
    for values, mask, its_unit in parts:
        if its_unit is not None:
            values = units.convert(values, its_unit, unit, what)
        elif unit and mask is None and not np.isin(values, (0, np.inf, -np.inf)).all():
            raise InvalidError(f"only some of the {what} have a unit; give it to all or none")
        rows.append(values)
    values = _unrounded(rows, what)
    masks = [np.zeros(values.shape[1:], bool) if part.mask is None else part.mask for part in parts]
    return _masked(values, np.array(masks), unit)


def _of_lists(flat: Array, lengths: NDArray[Any], is_present: Mask) -> Array | None:
    """Makes a row of each list that is present, or returns None if their lengths differ."""
    if len(lengths) == 0 or (lengths != lengths[0]).any() or flat.values.ndim > 1:
        return None
    shape = len(lengths), lengths[0]
    mask = None if flat.mask is None else flat.mask.reshape(shape)
    return Array(flat.values.reshape(shape), mask).with_gaps(is_present)


def _of_arrow(given: Any) -> Array:
    if hasattr(given, "chunks"):
        given = given.chunk(0) if given.num_chunks == 1 else given.combine_chunks()
    if hasattr(given, "dictionary_decode"):
        given = given.dictionary_decode()
    given = getattr(given, "storage", given)  # unwraps an extension type, such as a tensor
    is_present, present = np.ones(len(given), bool), given
    if given.null_count:
        is_present, present = np.asarray(given.is_valid()), given.drop_null()
    if hasattr(given, "value_lengths") and not hasattr(given.type, "key_type"):  # not a map
        lengths = np.asarray(present.value_lengths())
        rows = _of_lists(_of_arrow(present.flatten()), lengths, is_present)
        return rows or _masked(objects(given.to_pylist()), ~is_present)
    return Array(present.to_numpy(zero_copy_only=False)).with_gaps(is_present)


def _of_polars(given: Any) -> Array:
    is_present, present = np.ones(len(given), bool), given
    if given.null_count():
        is_present, present = given.is_not_null().to_numpy(), given.drop_nulls()
    kind, rows = given.dtype.base_type().__name__, None
    if kind in ("List", "Array"):
        lengths = (present.list if kind == "List" else present.arr).len().to_numpy()
        if lengths.all():
            rows = _of_lists(_of_polars(present.explode()), lengths, is_present)
    elif kind not in ("Struct", "Int128", "UInt128"):
        rows = Array(present.to_numpy()).with_gaps(is_present)
    return rows or _masked(objects(given.to_list()), ~is_present)


def _of_pandas(given: Any) -> Array:
    if hasattr(given.dtype, "pyarrow_dtype"):
        return _of_arrow(given.__arrow_array__())
    if not hasattr(given, "isna"):
        return Array(np.asarray(given))
    is_present = ~np.asarray(given.isna())
    present = given if is_present.all() else given[is_present]
    dtype = getattr(given.dtype, "numpy_dtype", None)  # or nullable numbers would be objects
    return Array(np.asarray(present, dtype)).with_gaps(is_present)


def numbers(array: Array, what: str, first_row: int = 0, may_round: bool = False) -> Array:
    """Converts to a real dtype. Unless `may_round`, refuses an integer that float64 would round."""
    values, mask, unit = array
    kind = values.dtype.kind
    if kind == "f" or (may_round and kind in REAL_KINDS):
        return array
    if kind not in REAL_KINDS and kind != "O":
        raise InvalidError(f"the {what} must be real numbers, not {values.dtype} values")
    if kind == "O":
        return _of_objects(array, what, first_row)
    if values.itemsize == 8 and _largest(values) > MAX_EXACT_INTEGER:
        doubles = values.astype(np.float64)
        fits = doubles < float(np.iinfo(values.dtype).max)
        is_rounded = np.where(fits, doubles, 0).astype(values.dtype) != values
        _refuse_rounded(values, is_rounded if mask is None else is_rounded & ~mask, what, first_row)
    return Array(values, mask, unit)


def _largest(integers: NDArray[Any]) -> int:
    if integers.size <= 64:  # NumPy's reductions are slow to start, for a lone query
        return int(max(map(abs, integers.ravel().tolist()), default=0))
    return max(int(integers.max()), -int(integers.min()))


def _of_objects(array: Array, what: str, first_row: int) -> Array:
    values, mask, unit = array
    types = set(map(type, values.flat))
    if any(issubclass(each, np.ndarray) for each in types):  # quantities, if they are scalars
        unboxed = of(values.tolist(), what)
        if unboxed.values.shape == values.shape and unboxed.values.dtype.kind != "O":
            return numbers(unboxed, what, first_row)
    missing = np.zeros(values.shape, bool) if mask is None else mask.copy()
    if not all(issubclass(each, NUMBERS) for each in types):
        for place, cell in np.ndenumerate(values):
            if place and is_null(cell):
                missing[place] = True
            elif not missing[place] and not isinstance(cell, NUMBERS):
                found = (
                    f"{cell!r:.40} in row {first_row + place[0]}" if place else type(cell).__name__
                )
                raise InvalidError(f"the {what} must be real numbers, not {found}")
    values = np.where(missing, 0, values)
    # If the conversion overflows, this leaves every cell to be checked.
    doubles = np.full(values.shape, float(MAX_EXACT_INTEGER))
    with suppress(OverflowError):
        doubles = values.astype(np.float64)
    is_rounded = np.array(np.isfinite(doubles) & (np.abs(doubles) >= MAX_EXACT_INTEGER))
    is_rounded[is_rounded] = [_would_round(cell) for cell in values[is_rounded]]
    _refuse_rounded(values, is_rounded, what, first_row)
    return _masked(doubles, missing, unit)


def _would_round(cell: Any) -> bool:
    try:
        return not isinstance(cell, float) and int(cell) != int(float(cell))
    except OverflowError:
        return True


def _refuse_rounded(values: NDArray[Any], is_rounded: Mask, what: str, first_row: int) -> None:
    if is_rounded.any():
        place = np.unravel_index(np.argmax(is_rounded), values.shape)
        row = f"row {first_row + int(place[0])}: " if place else ""
        raise InvalidError(
            f"{row}float64 would round the integer {values[place]!s:.40} in the {what}; subtract "
            "an offset first, or convert to float yourself"
        )
