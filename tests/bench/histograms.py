#!/usr/bin/env python3
"""Times histograms of 100M points in 3-D, by the daemon's clock, and checks them against NumPy.

A time is a whole batch's: sending the edges, reading the points and fetching the counts.
"""

import argparse
import statistics
import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "client/python/src"))

import knnd
from launcher import Launcher, MeasurementError
from markdown_table import table
from workloads import Table

NAME, ROWS, RUNS = "bench", 100_000_000, 15
HALF = (0.25, 0.75)
EVEN = np.linspace(0, 1, 101)

# The columns, their edges, and whether column 2 is held to half of its range.
CASES: dict[str, tuple[list[int], NDArray[np.float64], bool]] = {
    "One column, 100 even bins": ([0], EVEN, False),
    "Three columns, 100 even bins": ([0, 1, 2], EVEN, False),
    "Three columns, all values in one bin": ([0, 1, 2], EVEN * 200, False),
    "Three columns, 100 uneven bins": ([0, 1, 2], EVEN**3, False),
    "Three columns, 1,000 even bins": ([0, 1, 2], np.linspace(0, 1, 1001), False),
    "Three columns, inside a box": ([0, 1, 2], EVEN, True),
    "One column, 100,000 even bins": ([0], np.linspace(0, 1, 100_001), False),
}


def check(found: knnd.Histogram, values: Table) -> None:
    """NumPy's last bin is closed, so it gets one more."""
    edges = np.append(found.edges, np.inf).astype(values.dtype)
    if found.counts.tolist() != np.histogram(values, edges)[0][:-1].tolist():
        raise MeasurementError("the counts are not NumPy's")


def measure(client: knnd.Client, points: Table, case: str) -> list[object]:
    columns, edges, is_boxed = CASES[case]
    times = []
    for _ in range(RUNS):
        before = client.stats()["device_microseconds"]
        found = client.histograms(NAME, columns, edges, where={2: HALF} if is_boxed else None)
        times.append(client.stats()["device_microseconds"] - before)
    inside = (points[:, 2] >= HALF[0]) & (points[:, 2] < HALF[1]) if is_boxed else slice(None)
    check(found[columns[-1]], points[inside, columns[-1]])

    microseconds = statistics.median(times)
    size = len(points) * len(columns) * points.itemsize
    return [case, microseconds, size / microseconds / 1000]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", metavar="BUILD", type=Path, help="holds the programs")
    parser.add_argument("--device", default="auto", help="as knnd's")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the points")
    args = parser.parse_args()
    points = np.random.default_rng(8).random((int(ROWS * args.scale), 3), np.float32)
    launcher = Launcher(args.build.resolve(), args.device, timeout=600)
    try:
        with launcher.daemon() as daemon, knnd.connect(daemon.address) as client:
            client.load(NAME, points)
            rows = [measure(client, points, case) for case in CASES]
    except (MeasurementError, knnd.Error) as failure:
        sys.exit(f"histograms.py: {failure}")
    header = ["Histogram", "µs", "GB/s of its columns"]
    print(table(f"{len(points):,} uniform points.", header, rows), end="")


if __name__ == "__main__":
    main()
