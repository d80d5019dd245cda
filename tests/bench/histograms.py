#!/usr/bin/env python3
"""Times histograms of 300M values by the daemon's clock, and checks them against NumPy.

A batch sends the edges, reads the points and fetches the counts. The reading's time is the batch's,
less that of the same request to an index of one point.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "client/python/src"))

import knnd
from launcher import Launcher, MeasurementError
from markdown_table import table
from workloads import Table

ROWS, WIDEST, RUNS = 10_000_000, 30, 50
HALF = (0.25, 0.75)
EVEN, FINE = np.linspace(0, 1, 101), np.linspace(0, 1, 100_001)


class Case(NamedTuple):
    columns: int
    edges: NDArray[np.float64]
    is_boxed: bool = False  # to half of the range of column 2
    dtype: str = "float32"
    dimensions: int = 3

    @property
    def name(self) -> str:
        return f"{self.dtype}-{self.dimensions}"

    def points_of(self, values: Table) -> Table:
        return values.reshape(-1, self.dimensions).astype(self.dtype, copy=False)


CASES = {
    "One column, 100 even bins": Case(1, EVEN),
    "Three columns, 100 even bins": Case(3, EVEN),
    "Three columns, all values in one of 100 bins": Case(3, EVEN * 200),
    "Three columns, 100 uneven bins": Case(3, EVEN**3),
    "Three columns, 1,000 even bins": Case(3, np.linspace(0, 1, 1001)),
    "Three columns, inside a box": Case(3, EVEN, is_boxed=True),
    "Three columns of float64, 100 even bins": Case(3, EVEN, dtype="float64"),
    "One column, 100,000 even bins": Case(1, FINE),
    "One column, all values in one of 100,000 bins": Case(1, FINE * 200_000),
    "All of 30 columns, 100 even bins": Case(WIDEST, EVEN, dimensions=WIDEST),
    "All of 30 columns, 100 uneven bins": Case(WIDEST, EVEN**3, dimensions=WIDEST),
}


def check(found: knnd.Histogram, values: Table) -> None:
    """Two more bins hold what is outside, and keep NumPy's closed end away."""
    edges = np.array([-np.inf, *found.edges, np.inf], values.dtype)
    if [found.below, *found.counts, found.above] != np.histogram(values, edges)[0].tolist():
        raise MeasurementError("the counts are not NumPy's")


def time_batch(client: knnd.Client, ask: Callable[[], object]) -> float:
    """The best of several: the host's delays are as long as a small batch."""
    times = []
    for _ in range(RUNS):
        before = client.stats()["device_microseconds"]
        ask()
        times.append(client.stats()["device_microseconds"] - before)
    return min(times)


def measure(client: knnd.Client, values: Table, case: Case) -> list[object]:
    points = case.points_of(values)
    where = {2: HALF} if case.is_boxed else None

    def ask(name: str) -> dict[int | str, knnd.Histogram]:
        return client.histograms(name, columns=range(case.columns), bins=case.edges, where=where)

    found = ask(case.name)
    inside = (points[:, 2] >= HALF[0]) & (points[:, 2] < HALF[1]) if where else slice(None)
    for column in range(case.columns):
        check(found[column], points[inside, column])

    batch = time_batch(client, partial(ask, case.name))
    reading = batch - time_batch(client, partial(ask, f"{case.name}-point"))
    size = len(points) * case.columns * points.itemsize
    # A box leaves an unknown share of the other columns unread.
    return [batch, reading, "" if where or reading <= 0 else size / reading / 1000]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", metavar="BUILD", type=Path, help="holds the programs")
    parser.add_argument("--device", default="auto", help="as knnd's")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the points")
    args = parser.parse_args()
    values = np.random.default_rng(8).random((int(ROWS * args.scale), WIDEST), np.float32)
    launcher = Launcher(args.build.resolve(), args.device, timeout=600)
    try:
        with launcher.daemon() as daemon, knnd.connect(daemon.address) as client:
            for name, case in {case.name: case for case in CASES.values()}.items():
                client.load(name, case.points_of(values))
                client.load(f"{name}-point", case.points_of(values[0])[:1])
            rows = [[title, *measure(client, values, case)] for title, case in CASES.items()]
    except (MeasurementError, knnd.Error) as failure:
        sys.exit(f"histograms.py: {failure}")
    header = ["Histogram", "Batch, µs", "Reading, µs", "GB/s of its columns"]
    print(table(f"{values.size:,} uniform values, in 3 or 30 columns.", header, rows), end="")


if __name__ == "__main__":
    main()
