#!/usr/bin/env python3
"""Measures the figures of docs/scaling.md, and prints them as Markdown tables.

billion     1,000M points in 3-D; it needs 70 GB of host memory
streaming   50M points of survey10, resident and with a quarter of the memory that that takes
devices     survey10 on the GPU alone, on the CPU alone, and on both
"""

import argparse
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import numpy as np
from numpy.typing import NDArray

sys.path.append(str(Path(__file__).resolve().parents[2] / "client/python/src"))

import knnd
import workloads
from harness import K, Traffic, say
from launcher import Daemon, Launcher, MeasurementError
from markdown_table import percent, table
from workloads import Table, Workload

ROUNDS = 3
SAMPLE = 32
SCAN_BLOCK = 1 << 20


@dataclass(frozen=True)
class Setting:
    launcher: Launcher
    folder: Path
    scale: float
    seconds: float

    def scaled(self, count: int) -> int:
        return max(int(count * self.scale), 1)

    def workload(self, name: str) -> Workload:
        """With only its queries in a file."""
        file = self.folder / f"{name}.npy"
        np.save(file, workloads.generate(name, self.scale)[1])
        return Workload(name, file, file)

    def rate(self, daemon: Daemon, traffic: Traffic, key: str = "queries_per_s") -> float:
        return float(median(traffic.measure(daemon, self.seconds)[key] for _ in range(ROUNDS)))


# ---- Checks ----


def scan(points: Table, queries: Table, reaches: NDArray[np.float64]) -> list[NDArray[np.intp]]:
    """Reads every point. Returns the rows within each query's reach, nearest first."""

    def within(first: int) -> list[NDArray[np.intp]]:
        block = points[first : first + SCAN_BLOCK]
        column = np.ascontiguousarray(block[:, 0])
        found = []
        for query, reach in zip(queries, reaches, strict=True):
            rows = np.flatnonzero(np.abs(column - query[0]) <= reach)
            gaps = (block[rows] - query).astype(np.float64)
            found.append(first + rows[np.linalg.norm(gaps, axis=1) <= reach])
        return found

    with ThreadPoolExecutor() as threads:
        blocks = list(threads.map(within, range(0, len(points), SCAN_BLOCK)))
    lists = [np.concatenate(each) for each in zip(*blocks, strict=True)]
    return [
        rows[np.argsort(np.square((points[rows] - query).astype(np.float64)).sum(1), kind="stable")]
        for rows, query in zip(lists, queries, strict=True)
    ]


def check(client: knnd.Client, name: str, points: Table, queries: Table) -> None:
    """Of new points, and of the index's last rows, which must find themselves and each other."""
    asked = np.concatenate([queries[:SAMPLE], points[-SAMPLE:]])
    found = client.query(name, asked, K + 1)
    truths = scan(points, asked, found.distances[:, -1].astype(np.float64) * 1.001)
    own = client.query(name, knnd.OwnRows(first_row=len(points) - SAMPLE, rows=SAMPLE), K)
    truth = np.stack([rows[: K + 1] for rows in truths])
    distances = np.linalg.norm((points[truth] - asked[:, None]).astype(np.float64), axis=2)
    if not (
        np.array_equal(found.ids, truth)
        and np.allclose(found.distances, distances, rtol=1e-6, atol=0)
        and np.array_equal(own.ids, truth[SAMPLE:, 1:])
    ):
        raise MeasurementError(f"{name}: the answers differ from a scan's")


def peak_memory(daemon: Daemon) -> float:
    status = Path(f"/proc/{daemon.job.process.pid}/status").read_text()
    found = re.search(r"VmHWM:\s*(\d+) kB", status)
    return int(found[1]) * 1024 if found else float("nan")


# ---- Parts ----


def billion(setting: Setting) -> Iterator[str]:
    workload = setting.workload("uniform3")
    points = workloads.enlarge("uniform3", setting.scale, 100)
    with setting.launcher.daemon() as daemon, knnd.connect(daemon.address, tls=False) as client:
        start = time.perf_counter()
        index = client.load(workload.name, points)
        loading = time.perf_counter() - start
        check(client, workload.name, points, workload.queries)
        bulk = Traffic(workload, 8, setting.scaled(250_000))
        yield table(
            f"{len(points):,} points of uniform3, which is {points.size:,} values.",
            ["Figure", "Measured"],
            [
                ["Upload and build, s", loading],
                ["Of that, the build, s", float(re.findall(r"in (\S+) s", daemon.job.log)[-1])],
                [f"Device memory ({index.placement}), GB", index.device_bytes / 1e9],
                ["Host memory, GB", client.stats()["host_bytes"] / 1e9],
                ["The same at its peak, GB", peak_memory(daemon) / 1e9],
                ["In bulk on 8 connections, M queries/s", setting.rate(daemon, bulk) / 1e6],
                ["One query at a time, µs", setting.rate(daemon, Traffic(workload, 1), "p50_us")],
            ],
        )


def time_query(setting: Setting, daemon: Daemon, workload: Workload) -> tuple[float, bytes]:
    """Returns the rate of `knn query`, and all its answers."""
    files = setting.folder / "ids.npy", setting.folder / "distances.npy"
    words = "query", workload.name, workload.queries_file, "-k", K
    start = time.perf_counter()
    daemon.knn(*words, "--out-ids", files[0], "--out-distances", files[1])
    rate = len(workload.queries) / (time.perf_counter() - start)
    answers = b"".join(file.read_bytes() for file in files)
    for file in files:
        file.unlink()
    return rate, answers


def streaming(setting: Setting) -> Iterator[str]:
    workload = setting.workload("survey10")
    points = workloads.enlarge("survey10", setting.scale, 25)
    loads = {
        "In bulk on 8 connections": Traffic(workload, 8, setting.scaled(1_000_000)),
        "In bulk on 1 connection": Traffic(workload, 1, len(workload.queries)),
    }
    answers = set()

    def measure(*options: str) -> tuple[knnd.Index, list[float]]:
        with (
            setting.launcher.daemon(*options) as daemon,
            knnd.connect(daemon.address, tls=False) as client,
        ):
            index = client.load(workload.name, points)
            check(client, workload.name, points, workload.queries)
            start, before = time.perf_counter(), client.stats()["streamed_bytes"]
            rates = [setting.rate(daemon, traffic) for traffic in loads.values()]
            copying = (client.stats()["streamed_bytes"] - before) / (time.perf_counter() - start)
            rate, answer = time_query(setting, daemon, workload)
            lone = setting.rate(daemon, Traffic(workload, 1), "p50_us")
        answers.add(answer)
        millions = (each / 1e6 for each in (*rates, rate))
        return index, [index.device_bytes / 1e9, *millions, lone, copying / 1e9]

    whole, resident = measure()
    _, unwatched = measure("--device-timeout", "0")
    cut, streamed = measure("--device-memory", str(whole.device_bytes // 4))
    if len(answers) > 1 or (whole.placement, cut.placement) != ("resident", "streamed"):
        raise MeasurementError("the index was not streamed, or its answers were not the same")

    rates = [f"{label}, M queries/s" for label in (*loads, "`knn query`")]
    labels = ["Device memory, GB", *rates, "One query at a time, µs", "Copied in bulk, GB/s"]
    yield table(
        f"{len(points):,} points of survey10, streamed in {cut.chunks} chunks.",
        ["Figure", "Resident", "Streamed", "Kept", "Resident, with `--device-timeout 0`"],
        [
            [label, usual, slow, percent(slow / usual) if label in rates else None, best]
            for label, usual, slow, best in zip(labels, resident, streamed, unwatched, strict=True)
        ],
    )


def devices(setting: Setting) -> Iterator[str]:
    workload = setting.workload("survey10")
    points = workloads.generate("survey10", setting.scale)[0]
    rows, answers = [], set()
    for first, *others in (["gpu"], ["gpu", "--device", "cpu"], ["cpu"]):
        with (
            replace(setting.launcher, device=first).daemon(*others) as daemon,
            knnd.connect(daemon.address, tls=False) as client,
        ):
            client.load(workload.name, points)
            answers.add(time_query(setting, daemon, workload)[1])
            bulk = setting.rate(daemon, Traffic(workload, 8, setting.scaled(250_000)))
            lone = setting.rate(daemon, Traffic(workload, 1), "p99_us")
            rows.append([" and ".join([first, *others[1:]]), bulk / 1e6, lone])
    if len(answers) > 1:
        raise MeasurementError("the devices' answers were not the same")
    header = ["Devices", "In bulk on 8 connections, M queries/s", "One query at a time, p99 µs"]
    yield table(f"{len(points):,} points of survey10.", header, rows)


PARTS: dict[str, Callable[[Setting], Iterator[str]]] = {
    "billion": billion,
    "streaming": streaming,
    "devices": devices,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("build", metavar="BUILD", type=Path, help="holds the programs")
    parser.add_argument("parts", metavar="PART", nargs="+", choices=PARTS)
    parser.add_argument("--device", default="auto", help="as knnd's")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies points and queries")
    parser.add_argument("--seconds", type=float, default=2.0, help="of each timed run")
    args = parser.parse_args()
    launcher = Launcher(args.build.resolve(), args.device, timeout=600)
    with tempfile.TemporaryDirectory() as folder:
        for name in args.parts:
            start = time.monotonic()
            try:
                tables = PARTS[name](Setting(launcher, Path(folder), args.scale, args.seconds))
                print(*tables, sep="", end="", flush=True)
            except (MeasurementError, knnd.Error) as failure:
                sys.exit(f"scaling.py: {failure}")
            say(f"{name} took {time.monotonic() - start:.0f} s")


if __name__ == "__main__":
    main()
