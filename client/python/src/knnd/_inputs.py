"""What users pass, checked and put in the forms that the wire takes."""

import operator
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _schema
from ._errors import InvalidError, LimitError

F32, F64 = np.dtype("<f4"), np.dtype("<f8")
REALS: dict[str, np.dtype[Any]] = {"f32": F32, "f64": F64}
WIRE_DTYPES = {dtype: _schema.DTYPES[name] for name, dtype in REALS.items()}
LONGEST_NAME = 128
REAL_KINDS = "biuf"


def choice(value: str, among: Mapping[str, int], what: str) -> int:
    if not isinstance(value, str) or value not in among:
        raise InvalidError(f"the {what} must be one of {', '.join(among)}, not {value!r}")
    return among[value]


def whole(value: int, what: str, least: int, bits: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InvalidError(f"{what} must be an integer, not {value!r}") from None
    if number < least:
        raise InvalidError(f"{what} must be at least {least}, not {number}")
    if number >> bits:
        raise LimitError(f"{what} is {number}, which is far above its limit")
    return number


def index_name(name: str) -> str:
    """The server has the rules. This is only so that it can be told."""
    if not isinstance(name, str):
        raise InvalidError(f"an index's name must be a string, not {type(name).__name__}")
    if len(name) > LONGEST_NAME or not name.isascii():
        raise InvalidError(f"an index's name is 1 to {LONGEST_NAME} letters, digits, _, . and -")
    return name


def _is_masked(values: Any) -> bool:
    return isinstance(values, np.ma.MaskedArray) and bool(np.any(values.mask))


def array_from(values: Any, what: str) -> NDArray[Any]:
    if any(map(_is_masked, values if isinstance(values, list | tuple) else [values])):
        raise InvalidError(f"some of the {what} are masked; fill them or leave them out")
    try:
        return np.asarray(values)
    except ValueError as failure:
        raise InvalidError(f"the {what} are not an array: {failure}") from None


def _holding(dtypes: Iterable[np.dtype[Any]]) -> np.dtype[Any]:
    """The type for such columns. NumPy would choose float32 beside short integers too."""
    return F32 if all(each.kind == "f" and each.itemsize <= 4 for each in dtypes) else F64


def _from_frame(frame: Any, what: str) -> NDArray[Any]:
    """pandas would make objects of mixed or nullable columns."""
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in REAL_KINDS:
            raise InvalidError(f"the {what} must be real numbers, but column {name!r} is {dtype}")
    return np.asarray(frame.astype(_holding(frame.dtypes)))


def _from_records(records: Any, what: str) -> NDArray[Any]:
    if getattr(records, "ndim", 1) > 1:
        raise InvalidError(f"the {what} must be a record each, not the shape {records.shape}")
    fields = [reals(records[name], what) for name in records.dtype.names]
    return np.column_stack(fields).astype(_holding(each.dtype for each in fields), copy=False)


def reals(values: Any, what: str) -> NDArray[Any]:
    """An array of any shape, layout and real type. An array is not copied."""
    array = array_from(values, what)
    is_frame = hasattr(values, "iloc") and array.ndim == 2
    if is_frame and (array.dtype.kind == "O" or len(set(values.dtypes)) > 1):
        return _from_frame(values, what)
    if array.dtype.kind not in REAL_KINDS:
        found = f"{array.dtype} values" if array.ndim else type(values).__name__
        raise InvalidError(f"the {what} must be real numbers, not {found}")
    return array


def distances(values: ArrayLike, what: str) -> NDArray[np.float64]:
    array = np.asarray(reals(values, what), F64, order="C")
    if not (array >= 0).all():
        raise InvalidError(f"the {what} cannot be negative or NaN")
    return array


def distance(value: float, what: str) -> float:
    array = distances(value, what)
    if array.ndim:
        raise InvalidError(f"the {what} must be one number")
    return float(array)


def seconds(value: float, what: str) -> float:
    if not isinstance(value, Real) or not value >= 0:
        raise InvalidError(f"the {what} must be 0 or more seconds, not {value!r}")
    return float(value)


@dataclass(frozen=True)
class Table:
    """Points as they were given. They are converted a request at a time, to bound the memory."""

    values: NDArray[Any]
    columns: tuple[str, ...]  # or none

    @classmethod
    def of(cls, points: Any, what: str = "points") -> "Table":
        names = getattr(getattr(points, "dtype", None), "names", None)
        if names:
            points = _from_records(points, what)
        else:
            names = tuple(getattr(points, "columns", ()))
        values = reals(points, what)
        if values.ndim != 2 or values.shape[1] == 0:
            raise InvalidError(
                f"the {what} must have a row each and a column for each dimension, "
                f"not the shape {values.shape}"
            )
        is_named = len(names) == values.shape[1] and all(isinstance(name, str) for name in names)
        return cls(values, names if is_named else ())

    def __len__(self) -> int:
        return len(self.values)

    @property
    def dimensions(self) -> int:
        return int(self.values.shape[1])

    @property
    def dtype(self) -> np.dtype[Any]:
        return _holding([self.values.dtype])

    def rows(self, first: int, end: int, dtype: np.dtype[Any]) -> NDArray[Any]:
        with np.errstate(over="ignore"):  # the server refuses the infinity, and names its row
            return np.ascontiguousarray(self.values[first:end], dtype)


def labels(given: ArrayLike, rows: int) -> NDArray[np.int64]:
    array = array_from(given, "labels")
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


def box(given: ArrayLike, dimensions: int) -> list[float]:
    sides = distances(given, "box's sides")
    if sides.shape not in ((), (1,), (dimensions,)):
        raise InvalidError(f"the box must have one side, or {dimensions}, not {sides.shape}")
    return [float(side) or np.inf for side in np.broadcast_to(sides, dimensions)]
