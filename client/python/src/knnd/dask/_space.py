"""A metric's geometry: which rows it takes, where they lie, and bounds on their keys.

It follows daemon/index/space.c and ruler.c, but computes no answer. It only says where to ask, so
it need not round as the daemon does: each bound is widened by more than both can err.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._errors import InvalidError
from .._inputs import F32
from .._tables.units import EARTH_RADIUS

Doubles = NDArray[np.float64]
Mask = NDArray[np.bool_]

METRICS = ("euclidean", "manhattan", "chebyshev", "cosine", "sphere")
HALF_TURNS = {
    "deg": 180.0,
    "arcmin": 180.0 * 60,
    "arcsec": 180.0 * 3600,
    "km": np.pi * EARTH_RADIUS / 1000,
    "m": np.pi * EARTH_RADIUS,
}


@dataclass(frozen=True)
class Space:
    metric: str
    dtype: np.dtype[Any]
    dimensions: int
    box: tuple[float, ...] | None

    def rounded(self, values: ArrayLike) -> NDArray[Any]:
        with np.errstate(over="ignore"):
            return np.asarray(values).astype(self.dtype, copy=False)

    def valid(self, points: NDArray[Any]) -> Mask:
        valid: Mask = self._in_range(points).all(axis=1)
        if self.metric == "sphere":
            valid &= np.abs(points[:, 1]) <= 90
        elif self.metric == "cosine":
            valid &= self.rounded(points).any(axis=1)
        return valid

    def refusal(self, point: NDArray[Any], row: int) -> InvalidError:
        """Of an invalid row, in the daemon's words."""
        if not (in_range := self._in_range(point)).all():
            column = int(np.argmin(in_range))
            fault = (
                "is NaN"
                if np.isnan(point[column])
                else f"{point[column]:g} is outside the range of an "
                f"f{8 * self.dtype.itemsize} index, ±{self._largest:g}"
            )
            return InvalidError(f"row {row}, column {column}: the coordinate {fault}")
        if self.metric == "sphere":
            return InvalidError(
                f"row {row}: the latitude {point[1]:.17g} is beyond ±90; the columns may be "
                "swapped, as longitude (RA) must come first"
            )
        return InvalidError(f"row {row}: a zero vector has no direction, so no cosine distance")

    def places(self, points: NDArray[Any]) -> Doubles:
        """Valid rows as routing sees them: wrapped into [0, L), or as unit vectors."""
        places: Doubles = self.rounded(points).astype(np.float64)
        if self.metric == "sphere":
            longitude, latitude = np.radians(np.fmod(places, 360)).T
            across = np.cos(latitude)
            return np.column_stack(
                [np.cos(longitude) * across, np.sin(longitude) * across, np.sin(latitude)]
            )
        if self.metric == "cosine":
            places /= np.abs(places).max(axis=1, keepdims=True)  # or the squares may underflow
            places /= np.linalg.norm(places, axis=1, keepdims=True)
        for axis, period in enumerate(self.box or ()):
            if period < np.inf:
                places[:, axis] %= period
        return places

    def floors(self, places: Doubles, low: Doubles, high: Doubles) -> Doubles:
        """For each place, at most the daemon's key to any point whose place is in that box."""
        below, above = low - places, places - high
        gaps = np.maximum(below, above)
        # Wrapping and scaling err by a share of the period or of 1, however small the gap.
        if self.box is not None:
            periods = np.array(self.box)
            gaps = np.minimum(gaps, periods + np.minimum(below, above))
            gaps -= self._rounding * np.where(periods < np.inf, periods, 0)
        elif self.metric in ("cosine", "sphere"):
            gaps -= self._rounding
        np.maximum(gaps, 0, out=gaps)

        keys: Doubles
        if self.metric == "chebyshev":
            keys = gaps.max(axis=1)
        elif self.metric == "manhattan":
            keys = gaps.sum(axis=1)
        else:
            keys = np.einsum("ij,ij->i", gaps, gaps)
        return keys * (1 - self._rounding) - self._underflow

    def ceilings(self, distances: ArrayLike, unit: str | None) -> Doubles:
        """For each distance, at least the largest key that the daemon reports as within it."""
        keys: Doubles = self.rounded(distances).astype(np.float64)
        with np.errstate(over="ignore"):
            if self.metric == "euclidean":
                keys = keys**2
            elif self.metric == "cosine":
                keys = 2 * keys
            elif self.metric == "sphere":
                share = np.minimum(keys / HALF_TURNS[unit or "deg"], 1)
                keys = (2 * np.sin(share * np.pi / 2)) ** 2
            return keys * (1 + self._rounding) + self._underflow

    def _in_range(self, values: NDArray[Any]) -> Mask:
        return np.asarray(np.abs(values) <= np.float64(self._largest))

    @property
    def _largest(self) -> float:
        return 1e17 if self.dtype == F32 else 1e150

    @property
    def _rounding(self) -> float:
        """A key or a length rounds once for each dimension, and a few times besides, each time by
        half an epsilon. This allows for 16 times that."""
        return 8 * (self.dimensions + 8) * float(np.finfo(self.dtype).eps)

    @property
    def _underflow(self) -> float:
        """A device may flush each step of a key to zero."""
        return 8 * self.dimensions * float(np.finfo(self.dtype).tiny)
