#!/usr/bin/env python3
"""Times radius counts and lists from Python, as a share of the rate of k = 10.

The radius is the median query's tenth distance. Each list must start as that query's k nearest do.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "client/python/src"))

import knnd
import workloads
from harness import K, best_rate
from launcher import Launcher, MeasurementError
from markdown_table import table

NAMES = "survey10", "uniform10", "survey27", "normal64"
QUERIES, RUNS = 200_000, 5
TARGETS = {"normal64": 0.5}


def measure(client: knnd.Client, name: str, scale: float) -> list[object]:
    points, queries = workloads.generate(name, scale)
    queries = queries[:QUERIES]
    client.load(name, points)
    nearest = client.query(name, queries, K)
    radius = float(np.median(nearest.distances[:, -1]))

    counts, lists = client.count(name, queries, radius), client.radius(name, queries, radius)
    within = nearest.distances <= radius
    places = (lists.offsets[:-1, None] + np.arange(K))[within]
    if not (
        np.array_equal(np.diff(lists.offsets), counts)
        and np.array_equal(np.minimum(counts, K), within.sum(axis=1))
        and np.array_equal(lists.ids[places], nearest.ids[within])
    ):
        raise MeasurementError(f"on {name}, the counts, the lists and the k nearest disagree")

    knn, counting, listing = (
        best_rate(call, len(queries), RUNS) / 1e6
        for call in (
            lambda: client.query(name, queries, K),
            lambda: client.count(name, queries, radius),
            lambda: client.radius(name, queries, radius),
        )
    )
    client.drop(name)
    return [
        name,
        float(counts.mean()),
        knn,
        counting,
        listing,
        listing / knn,
        TARGETS.get(name, ""),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("build", metavar="BUILD", type=Path, help="holds the programs")
    parser.add_argument("--device", default="auto", help="as knnd's")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the points")
    parser.add_argument("--workloads", nargs="+", choices=workloads.WORKLOADS, default=NAMES)
    args = parser.parse_args()
    with (
        Launcher(args.build, args.device, timeout=300).daemon() as daemon,
        knnd.connect(daemon.address, tls=False, shared_memory=False) as client,
    ):
        print(
            table(
                f"Million queries a second on {client.server.device}; the best of {RUNS} calls.",
                ["Workload", "Mean count", "k = 10", "Counts", "Lists", "Lists ÷ k = 10", "Target"],
                [measure(client, name, args.scale) for name in args.workloads],
            )
        )


if __name__ == "__main__":
    main()
