"""Every distance by NumPy, and the answer to every question from a table of those."""

import math
from dataclasses import dataclass

import numpy as np

from wire import Pairs

RADIAN = {
    "UNIT_UNSPECIFIED": math.degrees(1),
    "UNIT_DEGREES": math.degrees(1),
    "UNIT_ARCMINUTES": math.degrees(60),
    "UNIT_ARCSECONDS": math.degrees(3600),
    "UNIT_KILOMETRES": 6371.0088,
    "UNIT_METRES": 6371008.8,
}


def flat_keys(queries, points, metric, box=()):
    """[query, point], in float64. They are exact for small multiples of a power of two."""
    if metric == "dot":
        return 0 - queries.astype("f8") @ points.T
    gaps = np.abs(queries[:, None].astype("f8") - points)
    for axis, period in enumerate(box):
        if np.isfinite(period):
            gaps[..., axis] %= period
            gaps[..., axis] = np.minimum(gaps[..., axis], period - gaps[..., axis])
    if metric == "chebyshev":
        return gaps.max(axis=2)
    return gaps.sum(axis=2) if metric == "manhattan" else (gaps**2).sum(axis=2)


def cosine_distances(queries, points):
    queries, points = queries.astype("f8"), points.astype("f8")
    lengths = np.outer(np.linalg.norm(queries, axis=1), np.linalg.norm(points, axis=1))
    return 1 - queries @ points.T / lengths


def chords(first, second):
    """Between places on a sphere of radius 1, given in degrees, by the haversine formula."""
    first, second = np.radians(first, dtype="f8"), np.radians(second, dtype="f8")
    squares = np.sin((first - second) / 2) ** 2
    across = np.cos(first[..., 1]) * np.cos(second[..., 1])
    return 2 * np.sqrt(squares[..., 1] + across * squares[..., 0])


@dataclass
class Scan:
    """Each is [query, row], in the index's type, with NaN where there is no pair."""

    keys: np.ndarray
    distances: np.ndarray

    def __post_init__(self):
        self.order = np.argsort(self.keys, axis=1, kind="stable")

    def rounded(self, distances):
        return np.asarray(distances, "f8").astype(self.distances.dtype)

    def ranked(self, table):
        return np.take_along_axis(table, self.order, axis=1)

    def neighbours(self, reach, k=None):
        """The arrays of a reply, by name. `reach` may differ for each query."""
        keys, distances = self.ranked(self.keys)[:, :k], self.ranked(self.distances)[:, :k]
        kept = distances <= self.rounded(reach).reshape(-1, 1)
        return {
            "counts": kept.sum(axis=1),
            "ids": self.order[:, :k][kept],
            "distances": distances[kept],
            "keys": keys[kept],
        }

    def kth(self, reach, k):
        found = self.neighbours(reach, k)
        full, lasts = found["counts"] == k, np.cumsum(found["counts"]) - 1
        arrays = {field: np.full(len(full), np.inf) for field in ("distances", "keys")}
        for field, array in arrays.items():
            array[full] = found[field][lasts[full]]
        return arrays

    def pairs(self, edges):
        distances = self.distances[~np.isnan(self.distances)]
        bins = np.searchsorted(self.rounded(edges), distances, side="right")
        below, *counts, above = np.bincount(bins, minlength=len(edges) + 1).tolist()
        return Pairs(below, counts, above)
