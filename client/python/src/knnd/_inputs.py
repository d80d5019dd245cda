"""Checks the arguments that users pass, and converts them to the types that the wire takes."""

import operator
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _codec
from ._errors import InvalidError, LimitError
from ._tables import arrays, units
from ._tables.arrays import Array, Mask
from ._tables.units import Unit

F32, F64 = np.dtype("<f4"), np.dtype("<f8")
I64, U32 = np.dtype("<i8"), np.dtype("<u4")
REALS: dict[str, np.dtype[Any]] = {"f32": F32, "f64": F64}
WIRE_DTYPES = {dtype: _codec.DTYPES[name] for name, dtype in REALS.items()}
MAX_NAME_LENGTH = 128
_SECONDS = (float, int, Real)  # the test for Real alone is slow


def choice(value: str, among: Mapping[str, int], what: str) -> int:
    if not isinstance(value, str) or value not in among:
        raise InvalidError(f"the {what} must be one of {', '.join(among)}, not {value!r}")
    return among[value]


def integer(value: int, what: str, minimum: int, bits: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InvalidError(f"{what} must be an integer, not {value!r}") from None
    if number < minimum:
        raise InvalidError(f"{what} must be at least {minimum}, not {number}")
    if number >> bits:
        raise LimitError(f"{what} is {number}, which is far above its limit")
    return number


def generation(value: int) -> int:
    return integer(value, "the generation", 0, 64)


def index_name(name: str) -> str:
    """Checks only that the name can be sent. The server applies the full rules."""
    if not isinstance(name, str):
        raise InvalidError(f"an index's name must be a string, not {type(name).__name__}")
    if len(name) > MAX_NAME_LENGTH or not name.isascii():
        raise InvalidError(f"an index's name is 1 to {MAX_NAME_LENGTH} letters, digits, _, . and -")
    return name


def common_dtype(dtypes: Iterable[np.dtype[Any]]) -> np.dtype[Any]:
    """The float type that holds all these. NumPy would choose float32 for short integers too."""
    return F32 if all(each.kind == "f" and each.itemsize <= 4 for each in dtypes) else F64


def unmasked(array: Array, what: str, skipped: Mask | None = None) -> NDArray[Any]:
    """Refuses masked values, except in `skipped` rows, whose values become 0."""
    values, mask, _ = array
    if skipped is not None and skipped.shape == values.shape:
        values = np.where(skipped, np.zeros((), values.dtype), values)
        mask = None if mask is None else mask & ~skipped
    if mask is not None and mask.any():
        place = np.argwhere(mask)[0].tolist()
        raise InvalidError(
            f"some of the {what} are masked or missing, as that at {place} is; "
            "fill them or leave them out"
        )
    return values


def reals(values: Any, what: str, unit: Unit | None = None) -> NDArray[Any]:
    """An array of any shape, layout and real type, in that unit. Only a conversion copies it."""
    array = arrays.numbers(arrays.of(values, what), what, may_round=True)
    plain = unmasked(array, what)
    return plain if array.unit is None else units.convert(plain, array.unit, unit, what)


def distances(
    values: Any, what: str, unit: Unit | None = None, *, signed: bool = False
) -> NDArray[np.float64]:
    array = np.asarray(reals(values, what, unit), F64, order="C")
    if not (array >= (-np.inf if signed else 0)).all():
        raise InvalidError(f"the {what} cannot be {'NaN' if signed else 'negative or NaN'}")
    return array


def is_plain_distance(value: Any) -> bool:
    """Whether it is a number of Python's own that passes distance() as it is, without NumPy."""
    is_exact = type(value) is float or (type(value) is int and value <= arrays.MAX_EXACT_INTEGER)
    return is_exact and value >= 0


def distance(value: Any, what: str, unit: Unit | None = None, *, signed: bool = False) -> float:
    if is_plain_distance(value):
        return float(value)
    array = distances(value, what, unit, signed=signed)
    if array.ndim:
        raise InvalidError(f"the {what} must be one number")
    return float(array)


def seconds(value: float, what: str) -> float:
    if not isinstance(value, _SECONDS) or not value >= 0:
        raise InvalidError(f"the {what} must be 0 or more seconds, not {value!r}")
    return float(value)


def copy_rows(to: NDArray[Any], values: NDArray[Any]) -> None:
    with np.errstate(over="ignore"):  # the server refuses the infinity, and names its row
        to[...] = values


@dataclass
class Table:
    """Rows of real numbers. They are converted a request at a time, to bound the memory."""

    values: NDArray[Any]
    columns: tuple[str, ...] = ()
    unit: Unit | None = None  # the unit that the input declared; never on a sphere

    def __len__(self) -> int:
        return len(self.values)

    @property
    def dimensions(self) -> int:
        dimensions: int = self.values.shape[1]
        return dimensions

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype = self.values.dtype
        return dtype if dtype in WIRE_DTYPES else common_dtype([dtype])

    def rows(self, first: int, end: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        if self.values.dtype == dtype:
            return np.ascontiguousarray(self.values[first:end])
        values = self.values[first:end]
        copy_rows(rows := np.empty(values.shape, dtype), values)
        return rows

    def skipped(self) -> Mask:
        """Marks the rows that are invalid under every metric."""
        return np.asarray(~np.isfinite(self.values).all(axis=1))


def labels(given: ArrayLike, rows: int, skipped: Mask | None) -> NDArray[np.int64]:
    array = unmasked(arrays.of(given, "labels"), "labels", skipped)
    if array.shape != (rows,):
        raise InvalidError(f"there must be a label for each of {rows} rows, not {array.shape}")
    if rows == 0 or array.dtype.kind == "i":
        return np.ascontiguousarray(array, "<i8")
    if array.dtype.kind == "u" and int(array.max()) >> 63 == 0:
        return array.astype("<i8")
    if array.dtype.kind in "uO":
        with suppress(TypeError, OverflowError):
            return np.fromiter(map(operator.index, array), "<i8", rows)
    raise InvalidError(f"labels must be integers that fit int64, which these {array.dtype} are not")


def box(given: ArrayLike, dimensions: int, unit: Unit | None) -> list[float]:
    sides = distances(given, "box's sides", unit)
    if sides.shape not in ((), (1,), (dimensions,)):
        raise InvalidError(f"the box must have one side, or {dimensions}, not {sides.shape}")
    return [float(side) or np.inf for side in np.broadcast_to(sides, dimensions)]
