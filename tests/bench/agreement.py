"""Whether a peer's neighbours are as near as ours.

Ids may differ where distances tie or nearly tie, so each side's ids become squared distances, in
float64, and those are compared rank by rank.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from launcher import MeasurementError
from workloads import Table

Ids = NDArray[np.integer[Any]]

ROUNDOFF = 2.0**-24  # of float32


def squared_distances(points: Table, queries: Table, ids: Ids, whose: str) -> NDArray[np.float64]:
    if ids.min() < 0 or ids.max() >= len(points):
        raise MeasurementError(f"{whose} ids are not all rows of the points")
    if (np.diff(np.sort(ids)) == 0).any():
        raise MeasurementError(f"{whose} ids repeat within an answer")
    gaps = points[ids].astype(np.float64) - queries[:, np.newaxis]
    return np.sort(np.square(gaps).sum(axis=2))


def check(points: Table, queries: Table, ours: Ids, theirs: Ids, exact: bool) -> float:
    """Returns the share of the queries on which the two agree to float32's rounding.

    With d dimensions, a float32 sum of squared differences is within (d + 2) roundoffs of the
    truth. Either of two points may be misjudged, so the tolerance is twice that.

    A peer that is not exact computes |p|² - 2 q·p, whose error is as many roundoffs of
    (|p| + |q|)². Its neighbours may be farther by that much, but still no nearer than ours.
    """
    if ours.shape != theirs.shape:
        raise MeasurementError(f"it gave {theirs.shape} answers, and not {ours.shape}")
    near = squared_distances(points, queries, ours, "our")
    excess = squared_distances(points, queries, theirs, "its") - near
    relative = 2 * (points.shape[1] + 2) * ROUNDOFF
    tolerance = allowance = relative * near
    if not exact:
        longest = np.linalg.norm(points[np.hstack([ours, theirs])], axis=2).max(axis=1)
        allowance = relative * np.square(longest + np.linalg.norm(queries, axis=1))[:, np.newaxis]

    for wrong, side in ((excess < -tolerance, "nearer"), (excess > allowance, "farther")):
        if wrong.any():
            query, rank = np.argwhere(wrong)[0]
            our, its = near[query, rank], near[query, rank] + excess[query, rank]
            raise MeasurementError(
                f"at query {query}, rank {rank}, its neighbour is {side} than ours: "
                f"its squared distance is {its:.9g}, and ours {our:.9g}"
            )
    return float((excess <= tolerance).all(axis=1).mean())
