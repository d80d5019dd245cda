"""A lone query's time, beside calls that must read every point."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from markdown_table import table
from rig import K, Record, Rig
from stock import Workload
from traffic import Traffic

POINTS, QUERIES = 2_000_000, 50_000
TRICKLE_PER_S = 250
# The connections, and the question.
CALLS: dict[str, tuple[int, tuple[object, ...]]] = {
    f"k = {K}": (1, ("-k", K)),
    f"k = {K}, on 8 connections": (8, ("-k", K)),
    "k = 2,000": (1, ("-k", 2000)),
    "Radius counts": (1, ("-r", 1, "--count")),
    "Pair counts": (1, ("--bins", "0.999999:1.000001:20")),
}


def measure(rig: Rig) -> Iterator[Record]:
    """The points lie on a sphere, and the costly queries at its centre."""
    points = np.random.default_rng(22).normal(size=(rig.stock.scaled(POINTS), 3))
    points = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)
    centres = np.zeros((rig.stock.scaled(QUERIES), 3), np.float32)
    with (
        rig.stock.file_of(points) as points_file,
        rig.stock.file_of(centres) as centres_file,
        rig.launcher.daemon() as daemon,
    ):
        usual = Workload("shell", points_file, points_file)
        costly = replace(usual, queries_file=centres_file)
        daemon.knn("load", usual.name, points_file)
        for name, (connections, question) in CALLS.items():
            with rig.attempt(name):
                # Its kernels are compiled, and quick queries have made the batches large.
                Traffic(usual, 1, question=question).measure(daemon, rig.seconds / 10)
                Traffic(usual, 1, len(centres)).measure(daemon, rig.seconds / 4)
                call = Traffic(costly, connections, len(centres), question=question)
                with call.running(daemon, warm=False):
                    found = Traffic(usual, 4, rate=TRICKLE_PER_S).measure(daemon, 2 * rig.seconds)
                yield {"beside": name, **found}


def show(records: list[Record]) -> Iterator[str]:
    yield table(
        f"{TRICKLE_PER_S} single points a second, beside calls whose queries are equally far from "
        "all points.",
        ["The costly call", "Median, ms", "p99, ms"],
        ([record["beside"], record["p50_us"] / 1e3, record["p99_us"] / 1e3] for record in records),
    )
