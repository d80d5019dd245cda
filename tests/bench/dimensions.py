"""The engine's rate against the number of dimensions, on uniform noise."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from markdown_table import table
from rig import K, Record, Rig
from workloads import Table

POINTS = 1_000_000
GPU_QUERIES, CPU_QUERIES = 200_000, 2_000
# The matrix filter works in steps of 8 columns, two of which are not coordinates.
BEFORE_STEPS = [*range(38, 128, 8), 64, 127]
DEFAULT = sorted({*range(1, 33), *BEFORE_STEPS, *(before + 1 for before in BEFORE_STEPS)})


def measure(rig: Rig) -> Iterator[Record]:
    rows = rig.stock.scaled(POINTS)
    total = rows + rig.stock.scaled(GPU_QUERIES if rig.gpu else CPU_QUERIES)
    numbers = np.random.default_rng(0).random(total * max(rig.dimensions), dtype=np.float32)

    def noise(dimensions: int) -> Table:
        return numbers[: total * dimensions].reshape(total, dimensions)

    rig.precompile((noise(dimensions), K) for dimensions in rig.dimensions)
    for dimensions in rig.dimensions:
        with (
            rig.attempt(f"{dimensions} dimensions"),
            rig.stock.file_of(noise(dimensions)[:rows]) as points,
            rig.stock.file_of(noise(dimensions)[rows:]) as queries,
        ):
            yield {"dimensions": dimensions, "points": rows, **rig.engine(points, queries)}


def steps(records: list[Record]) -> dict[int, float]:
    """For each d that was measured along with d - 1, the faster one's rate over the slower's."""
    rates = sorted((record["dimensions"], record["queries_per_s"]) for record in records)
    return {
        higher: max(before / after, after / before)
        for (lower, before), (higher, after) in pairwise(rates)
        if higher == lower + 1
    }


def show(records: list[Record]) -> Iterator[str]:
    ratios = steps(records)
    yield table(
        "Uniform noise, timed on the device. A step is the faster of d - 1 and d over the slower.",
        ["Dimensions", "Points", "Queries", "M queries/s", "Step"],
        (
            [
                record["dimensions"],
                record["points"],
                record["queries"],
                record["queries_per_s"] / 1e6,
                ratios.get(record["dimensions"]),
            ]
            for record in records
        ),
    )
    if ratios:
        worst = max(ratios, key=ratios.__getitem__)
        yield f"The worst step is {ratios[worst]:.2f} ×, from d = {worst - 1} to {worst}.\n\n"
