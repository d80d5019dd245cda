"""What kind of index a load makes: its metric and dtype, of which each may imply the other."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from . import _inputs, _schema
from ._errors import InvalidError
from ._inputs import F32, F64, REALS
from ._runs import I64, Keywords

_NAMES: dict[object, str] = {F32: "f32", F64: "f64", I64: "i64"}


class Kind(NamedTuple):
    metric: str
    dtype: str | None  # None leaves the choice of f32 or f64 to the points


def _name_of(dtype: DTypeLike) -> str:
    if isinstance(dtype, str) and dtype in _schema.DTYPES:
        return dtype
    with suppress(TypeError, ValueError, KeyError):
        return _NAMES[np.dtype(dtype).newbyteorder("<")]
    raise InvalidError(
        f"the dtype must be one of {', '.join(_schema.DTYPES)}, "
        f"or NumPy's float32, float64 or int64, not {dtype!r}"
    )


def kind_of(metric: str | None, dtype: DTypeLike | None, rows: object) -> Kind:
    name = None if dtype is None else _name_of(dtype)
    cause = f"dtype {name!r}"
    if isinstance(rows, Keywords):
        if name not in (None, "i64"):
            raise InvalidError(f"Keywords are i64, so they do not go with {cause}")
        name, cause = "i64", "Keywords"
    is_real = name is None or name in REALS
    if metric is None:
        metric = "euclidean" if is_real else "match"
    _inputs.choice(metric, _schema.METRICS, "metric")

    if metric == "match":
        if name in REALS:
            raise InvalidError(f"metric 'match' takes i64, tokens or text, not {cause}")
        return Kind(metric, name or "i64")
    if not is_real:
        raise InvalidError(f"metric {metric!r} does not go with {cause}; only 'match' does")
    if metric == "sphere":
        if name == "f32":
            raise InvalidError(f"metric 'sphere' works in f64, so it does not go with {cause}")
        return Kind(metric, "f64")
    return Kind(metric, name)
