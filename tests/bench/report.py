#!/usr/bin/env python3
"""Measures the figures of docs/performance.md, and prints them as its tables.

    report.py BUILD FOLDER {engine,depths,server,scipy}... [--scale S]

FOLDER keeps the generated workloads and the results' files.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from workloads import WORKLOADS, generate

K = 10
OTHER_K = (1, 10, 32, 100, 1000)
RUNS = 3
# No tree prunes it, so its whole query set would take a quarter of a minute.
ENGINE_BATCH = {"normal64": 10_000}
# (workload, connections, queries in a request)
LOADS = [
    ("uniform3", 1, 1),
    ("uniform3", 256, 1),
    ("uniform3", 1, 1_000_000),
    ("survey10", 1, 1_000_000),
    ("survey10", 4, 250_000),
    ("survey10", 16, 16_384),
]


@dataclass
class Rig:
    build: Path
    folder: Path
    scale: float

    def files(self, name: str) -> tuple[Path, Path]:
        """The workload's points and queries."""
        points, queries = (self.folder / f"{name}-{self.scale}.{part}.npy" for part in "pq")
        if not queries.exists():
            for path, table in zip((points, queries), generate(name, self.scale), strict=True):
                np.save(path, table)
        return points, queries

    def run(self, program: str, *arguments: object) -> Any:
        """Returns the JSON that it prints, if any."""
        command = [str(word) for word in (self.build / program, *arguments)]
        return json.loads(subprocess.check_output(command) or "null")

    @contextmanager
    def daemon(self) -> Iterator[Callable[..., Any]]:
        """Yields a way to run knn against a fresh daemon, over loopback TCP."""
        command = [str(self.build / "knnd"), "--listen", "127.0.0.1:0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                ready = next(line for line in process.stderr or () if "listening on" in line)
                yield lambda *words: self.run("knn", "--server", ready.split()[-1], *words)
            finally:
                process.terminate()


def seconds(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def row(*cells: object) -> None:
    shown = (f"{cell:,.0f}" if isinstance(cell, float) and cell >= 1000 else cell for cell in cells)
    print("|", " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in shown), "|")


def heading(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def engine(rig: Rig) -> None:
    heading("Workload", "Points", "M queries/s", "Routing's share", "Memory ÷ data", "Build, s")
    for name in WORKLOADS:
        points, queries = rig.files(name)
        batch = ["--batch", ENGINE_BATCH[name]] if name in ENGINE_BATCH else []
        found = rig.run("knnd-bench-engine", points, queries, "-k", K, "--json", *batch)
        table = np.load(points, mmap_mode="r")
        row(
            name,
            f"{len(table):,} × {table.shape[1]}",
            found["queries_per_s"] / 1e6,
            f"{found['route_seconds'] / found['seconds']:.0%}",
            found["device_bytes"] / (table.nbytes + 4 * len(table)),
            found["build_seconds"],
        )


def depths(rig: Rig) -> None:
    """The engine on survey5, by k and type."""
    points, queries = rig.files("survey5")
    wide = rig.folder / "wide.npy"
    np.save(wide, np.load(points).astype(np.float64))
    heading("M queries/s", *(f"k = {k:,}" for k in OTHER_K))
    for name, file in (("float32", points), ("float64", wide)):
        words = [file, queries, "--batch", 1_000_000, "--json"]
        found = (rig.run("knnd-bench-engine", *words, "-k", k) for k in OTHER_K)
        row(name, *(each["queries_per_s"] / 1e6 for each in found))


def server(rig: Rig) -> None:
    with rig.daemon() as knn:
        heading("Workload", "First load, s", "Again, s")
        for name in dict.fromkeys(load[0] for load in LOADS):
            load = ["load", name, rig.files(name)[0], "--json"]
            row(name, seconds(knn, *load), median(seconds(knn, *load) for _ in range(RUNS)))

        heading("Workload", "Connections", "Request size", "M queries/s", "p50, µs", "p99, µs")
        for name, connections, size in LOADS:
            points, queries = rig.files(name)
            traffic = ["--connections", connections, "--request-size", size, "--seconds", 2]
            found = knn("bench", name, queries, "-k", K, *traffic, "--verify", points, "--json")
            rate = found["queries_per_s"] / 1e6
            row(name, connections, f"{size:,}", rate, found["p50_us"], found["p99_us"])


def scipy(rig: Rig) -> None:
    """Neither side's build is counted. knn's time includes its start, and both its files."""
    heading("Workload", "Queries", "`knn query`, s", "cKDTree, s", "Ratio")
    ids, distances = rig.folder / "ids.npy", rig.folder / "distances.npy"
    outputs = ["--out-ids", ids, "--out-distances", distances]
    with rig.daemon() as knn:
        for name in ("uniform3", "survey5", "survey10"):
            points, queries = rig.files(name)
            knn("load", name, points, "--json")
            tree, table = cKDTree(np.load(points)), np.load(queries)
            times = []
            for _ in range(RUNS):
                # Replacing a file makes ext4 flush the new one, which would time the disk.
                ids.unlink(missing_ok=True)
                distances.unlink(missing_ok=True)
                ours = seconds(knn, "query", name, queries, "-k", K, *outputs)
                start = time.perf_counter()
                expected = tree.query(table, K, workers=-1)[0]
                times.append((ours, time.perf_counter() - start))
            ours, theirs = map(median, zip(*times, strict=True))
            np.testing.assert_allclose(np.load(distances), expected, rtol=1e-6)
            row(name, f"{len(table):,}", ours, theirs, theirs / ours)


def main() -> None:
    parts = {part.__name__: part for part in (engine, depths, server, scipy)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("build", type=Path, help="the folder that holds the programs")
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--scale", type=float, default=1.0)
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.parts:
        parts[name](Rig(args.build.resolve(), args.folder, args.scale))


if __name__ == "__main__":
    main()
