"""Finds the points that could be too near to another for their squared gap to be held.

Two such points differ only in coordinates that are tiny or 0. So each either has a tiny coordinate,
or is the twin of one that has: the same point with 0 in its place.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# With more of them than this, f32 is widened without a check.
MOST = 1 << 16


class Found(NamedTuple):
    points: NDArray[Any]  # distinct, and at most one more than MOST
    largest: NDArray[Any]  # one point, if there is any, by which the daemon sees their scale


def _is_tiny(points: NDArray[Any]) -> NDArray[np.bool_]:
    """From this size up, different values are farther apart than daemon/index/underflow.c needs."""
    limits = np.finfo(points.dtype)
    return np.asarray((np.abs(points) < 8 * np.sqrt(limits.tiny) / limits.eps) & (points != 0))


def find(points: NDArray[Any]) -> Found:
    tiny = points[np.unique(np.nonzero(_is_tiny(points))[0])]
    largest = [np.argmax(np.abs(points)) // points.shape[1]] if len(points) else []
    return Found(np.unique(tiny, axis=0)[: MOST + 1], points[largest])


def pooled(found: Sequence[Found]) -> Found:
    return find(np.concatenate([points for each in found for points in each]))


def twins(points: NDArray[Any], tiny: Found) -> NDArray[Any]:
    def records(rows: NDArray[Any]) -> NDArray[Any]:
        unsigned = np.ascontiguousarray(rows + 0)  # which makes -0 into 0
        return unsigned.view(f"V{rows.shape[1] * rows.itemsize}").ravel()

    wanted = np.where(_is_tiny(tiny.points), points.dtype.type(0), tiny.points)
    some = np.unique(points[(points == 0).any(axis=1)], axis=0)
    return np.asarray(some[np.isin(records(some), records(wanted))])
