#!/usr/bin/env python3
"""Times whole jobs, with their builds and loads, beside jz-tree: the report's `jobs` part.

A failed measurement or a wrong answer loses only its own figure, and makes the exit status 1.
"""

import argparse
import math
import os
import signal
import socket
import struct
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "client/python/src"))

import jz_tree
import knnd
from harness import WARMUP_ROWS, Harness, K, Record, positive, say
from launcher import Launcher, MeasurementError
from markdown_table import cell, table
from peers import start_process
from scaling import scan
from workloads import SHORELINE_FILE, Table, Workload, WorkloadCache

NAME = "job"
SAMPLE = 8
LEAST_RUNS = 3
MS, US = 1e3, 1e6
ARCSECOND = 1 / 3600
TOLERANCE = 1e-6  # relative, for float32's rounding

# ---- Checks, by a scan ----


def sample_of(rows: int) -> NDArray[np.intp]:
    return np.linspace(0, rows - 1, SAMPLE, dtype=np.intp)


def distances_to(points: Table, query: Table) -> NDArray[np.float64]:
    gaps = (points - query).astype(np.float64)
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", gaps, gaps)))


def expect_close(what: str, given: Any, truth: Any) -> None:
    if np.shape(given) != np.shape(truth) or not np.allclose(given, truth, TOLERANCE, atol=0):
        raise MeasurementError(f"{what} got {given}, but a scan gives {truth}")


def check_nearest(
    points: Table, queries: Table | None, distances: NDArray[Any], ids: NDArray[Any] | None = None
) -> None:
    """Without ids, the distances are the k-th alone. Without queries, they are a self-join's."""
    kth = distances if ids is None else distances[:, -1]
    rows = sample_of(len(kth))
    asked = (points if queries is None else queries)[rows]
    for row, query, near in zip(rows, asked, scan(points, asked, 1.001 * kth[rows]), strict=True):
        others = near[near != row] if queries is None else near
        truth = distances_to(points[others[:K]], query)
        expect_close(f"query {row}", kth[row : row + 1], truth[K - 1 :])
        if ids is not None:
            expect_close(f"query {row}", distances[row], truth)
            expect_close(f"query {row}", distances_to(points[ids[row]], query), truth)


def check_matches(sky: NDArray[Any], queries: NDArray[Any], found: knnd.Neighbours) -> None:
    for row in sample_of(len(queries)):
        near = np.flatnonzero(np.abs(sky[:, 1] - queries[row, 1]) <= ARCSECOND)
        east, north = np.sin(np.radians(sky[near] - queries[row]) / 2).T ** 2
        rings = np.cos(np.radians(sky[near, 1])) * np.cos(np.radians(queries[row, 1]))
        angles = np.degrees(2 * np.arcsin(np.sqrt(north + rings * east))) / ARCSECOND
        truth = near[angles.argmin()], angles.min()
        if found.ids[row, 0] != truth[0] or abs(found.distances[row, 0] - truth[1]) > TOLERANCE:
            raise MeasurementError(f"query {row} has another match than a scan's {truth}")


def check_list(distances: NDArray[np.float64], radius: float, found: knnd.Lists) -> None:
    """`distances` are those of all the points."""
    listed = np.bincount(found.ids, minlength=len(distances))
    sure = np.abs(distances - radius) > TOLERANCE * radius
    if (listed != (distances < radius))[sure].any() or (np.diff(found.distances) < 0).any():
        raise MeasurementError("the list is not a scan's, in order")
    expect_close("the list", found.distances, distances[found.ids])


# ---- On the device ----


def on_device(bench: Harness, workload: Workload, task: jz_tree.Task) -> Record:
    """knnd-bench-engine checks its own answers."""
    if task == "graph":
        run = bench.engine(workload.points_file, "--self")
    else:
        run = bench.baseline(workload)
    build, search = run["build_seconds"] * MS, run["seconds"] * MS
    if task == "build":
        return {"ours": build}
    return {"ours": build + search, "load": build, "search": search}


# ---- From a client ----


@contextmanager
def as_measurement() -> Iterator[None]:
    """Makes the client's errors those that cost only one figure."""
    try:
        yield
    except knnd.Error as failure:
        raise MeasurementError(str(failure)) from failure


@contextmanager
def private_daemon(bench: Harness) -> Iterator[knnd.Client]:
    launcher = bench.launcher
    with (
        as_measurement(),
        knnd.private_daemon("--device", launcher.device, program=launcher.build / "knnd") as client,
    ):
        client.timeout = launcher.timeout
        yield client


@dataclass(frozen=True)
class Runs:
    seconds: list[list[float]]  # of each step of each run
    last: Any  # what the last step returned

    def figures(self, in_unit: Callable[[float], float]) -> Record:
        first, *warm = self.seconds
        record = {"ours": median(map(sum, warm)), "first": sum(first)}
        if len(first) == 2:
            record["load"], record["search"] = map(median, zip(*warm, strict=True))
        return {name: in_unit(seconds) for name, seconds in record.items()}


def repeat(bench: Harness, *steps: Callable[[], Any]) -> Runs:
    """Runs a search, or a load and a search: once cold, and then for half the unit of time."""
    runs: list[list[float]] = []
    spent = 0.0
    while len(runs) <= LEAST_RUNS or spent < bench.seconds / 2:
        runs.append([])
        for step in steps:
            last = None  # frees the result before, outside the time
            start = time.perf_counter()
            last = step()
            runs[-1].append(time.perf_counter() - start)
        spent += sum(runs[-1]) if len(runs) > 1 else 0
    return Runs(runs, last)


def load_and_graph(bench: Harness, workload: Workload) -> Record:
    points = np.array(workload.points)
    with private_daemon(bench) as client:
        runs = repeat(
            bench, lambda: client.load(NAME, points), lambda: client.query(NAME, knnd.OwnRows(), K)
        )
    check_nearest(points, None, runs.last.distances, runs.last.ids)
    return runs.figures(lambda seconds: seconds * MS)


def files_to_files(bench: Harness, workload: Workload) -> Record:
    launcher = replace(bench.launcher, shared_memory=True)
    with launcher.daemon() as daemon, tempfile.TemporaryDirectory(dir=bench.data.folder) as folder:
        ids, distances = Path(folder, "ids.npy"), Path(folder, "distances.npy")
        outputs = "--out-ids", ids, "--out-distances", distances
        runs = repeat(
            bench,
            lambda: daemon.knn("load", NAME, workload.points_file),
            lambda: daemon.knn("query", NAME, "--self", "-k", K, *outputs),
        )
        check_nearest(workload.points, None, np.load(distances), np.load(ids))
    return runs.figures(lambda seconds: seconds * MS)


def load_and_match(bench: Harness, workload: Workload) -> Record:
    """Two of the workload's uniform columns cover the sky. Each query is near another point."""
    random = np.random.default_rng(0)
    east, north = workload.points[:, :2].T + random.random((2, len(workload.points))) * 2.0**-24
    sky = np.stack([360 * east, np.degrees(np.arcsin(2 * north - 1))], axis=1)
    queries = sky[random.permutation(len(sky))]
    queries += (random.random(sky.shape) - 0.5) * ARCSECOND
    queries = queries.clip((0, -90), (360, 90))
    with private_daemon(bench) as client:
        runs = repeat(
            bench,
            lambda: client.load(NAME, sky, metric="sphere"),
            lambda: client.query(NAME, queries, 1, max_distance=1, unit="arcsec"),
        )
    check_matches(sky, queries, runs.last)
    return runs.figures(lambda seconds: seconds * MS)


@contextmanager
def loaded(bench: Harness, workload: Workload) -> Iterator[knnd.Client]:
    with private_daemon(bench) as client:
        client.load(NAME, workload.points)
        yield client


def queries_with_out(bench: Harness, workload: Workload) -> Record:
    queries, found = np.array(workload.queries), None

    def search() -> knnd.Neighbours:
        nonlocal found
        found = client.query(NAME, queries, K, out=found)
        return found

    with loaded(bench, workload) as client:
        runs = repeat(bench, search)
    check_nearest(workload.points, queries, runs.last.distances, runs.last.ids)
    return runs.figures(lambda seconds: len(queries) / seconds / 1e6)


def kth_distances(bench: Harness, workload: Workload) -> Record:
    with loaded(bench, workload) as client:
        runs = repeat(bench, lambda: client.kth(NAME, knnd.OwnRows(), K))
    check_nearest(workload.points, None, runs.last)
    return runs.figures(lambda seconds: len(runs.last) / seconds / 1e6)


def lone_query(bench: Harness, workload: Workload) -> Record:
    query = np.array(workload.queries[:1])
    with loaded(bench, workload) as client:
        runs = repeat(bench, lambda: client.query(NAME, query, K))
    check_nearest(workload.points, query, runs.last.distances, runs.last.ids)
    return runs.figures(lambda seconds: seconds * US)


def long_list(bench: Harness, workload: Workload, length: int) -> Record:
    centre = np.full((1, 3), 0.5, np.float32)
    distances, last = distances_to(workload.points, centre), bench.data.scaled(length) - 1
    radius = float(np.partition(distances, last)[last])
    with loaded(bench, workload) as client:
        runs = repeat(bench, lambda: client.radius(NAME, centre, radius))
    check_list(distances, radius, runs.last)
    return runs.figures(lambda seconds: seconds * MS)


def process_of(client: knnd.Client) -> int:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.connect(client.address.removeprefix("unix:"))
        peer = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
    return int(struct.unpack("3i", peer)[0])


def watched_load(bench: Harness, points: Table, queries: Table) -> tuple[float, float]:
    """Returns its seconds, and the most that the daemon grew by, over the data's size.

    Memory is sampled, as the kernel's own peak would include that of the compiler."""
    with private_daemon(bench) as client, ThreadPoolExecutor(1) as thread:
        client.load("warm-up", points[:WARMUP_ROWS])
        statm, done = Path(f"/proc/{process_of(client)}/statm"), threading.Event()

        def resident() -> int:
            return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

        def watch() -> int:
            most = 0
            while not done.wait(0.001):
                most = max(most, resident())
            return max(most, resident())

        before, peak = resident(), thread.submit(watch)
        client.timeout = 10 * bench.launcher.timeout
        try:
            start = time.perf_counter()
            client.load(NAME, points)
            seconds = time.perf_counter() - start
        finally:
            done.set()
        growth = peak.result() - before
        found = client.query(NAME, queries[:SAMPLE], K)
    check_nearest(points, queries[:SAMPLE], found.distances, found.ids)
    return seconds, growth / points.nbytes


def peak_memory(bench: Harness, workload: Workload) -> Record:
    return {"ours": watched_load(bench, np.array(workload.points), workload.queries)[1]}


def billion(bench: Harness, workload: Workload) -> Record:
    points = np.empty((bench.data.scaled(10**9), 3), np.float32)

    def fill(seed: int, block: Table) -> None:
        np.random.default_rng(seed).random(dtype=np.float32, out=block)

    with ThreadPoolExecutor() as threads:
        list(threads.map(fill, range(256), np.array_split(points, 256)))
    seconds, growth = watched_load(bench, points, workload.queries)
    return {"ours": seconds, "growth": growth}


# ---- The jobs ----


@dataclass(frozen=True)
class Job:
    label: str
    unit: str
    measure: Callable[[Harness, Workload], Record]
    workload: str = "uniform3"
    task: jz_tree.Task | None = None  # the same job for jz-tree


def device_job(label: str, workload: str, task: jz_tree.Task) -> Job:
    return Job(f"{label}, on the device", "ms", partial(on_device, task=task), workload, task)


JOBS = {
    "build": device_job("Build of uniform3", "uniform3", "build"),
    "graph": device_job("Build and graph of uniform3", "uniform3", "graph"),
    "graph-halos": device_job("Build and graph of halos3", "halos3", "graph"),
    "queries": device_job("Build and queries of uniform3", "uniform3", "queries"),
    "queries-scan": device_job("Build and queries of scan3", "scan3", "queries"),
    "numpy": Job("Load and graph, NumPy to NumPy", "ms", load_and_graph, task="numpy graph"),
    "knn": Job("Load and graph by `knn`, file to files", "ms", files_to_files),
    "sphere": Job("Load on the sphere, and match within 1 arcsecond", "ms", load_and_match),
    "out": Job("Queries with `out=`", "M/s", queries_with_out),
    "kth": Job("A self-join's k-th distances", "M/s", kth_distances),
    "lone": Job("A lone query", "µs", lone_query),
    "list-1m": Job("A list of 1M neighbours", "ms", partial(long_list, length=10**6)),
    "list-10m": Job("A list of 10M neighbours", "ms", partial(long_list, length=10**7)),
    "memory": Job("The daemon's peak in a load", "× the data", peak_memory),
    "billion": Job("Load of a billion points", "s", billion),
}
USUAL = [name for name in JOBS if name != "billion"]


def measure_peer(
    bench: Harness, tasks: dict[str, tuple[jz_tree.Task, Workload]]
) -> Iterator[tuple[str, jz_tree.Result]]:
    """After a failure, a new process takes the remaining tasks."""
    left = list(tasks)
    while left:
        with start_process(jz_tree.main, [tasks[name] for name in left]) as peer:
            try:
                while left:
                    name = left.pop(0)
                    yield name, peer.receive(time.monotonic() + bench.launcher.timeout)
            except (MeasurementError, TimeoutError) as failure:
                bench.fail(f"jz-tree on {name}: {str(failure) or 'out of time'}")


def compare_with_peer(
    bench: Harness, tasks: dict[str, tuple[jz_tree.Task, Workload]]
) -> dict[str, float | str]:
    """Returns each task's milliseconds if its answers agree with ours, and otherwise why not."""
    if find_spec(jz_tree.MODULE) is None:
        return dict.fromkeys(tasks, "not installed")
    column: dict[str, float | str] = dict.fromkeys(tasks, "failed")
    if not (results := dict(measure_peer(bench, tasks))):
        return column
    with bench.attempt("checking jz-tree"), private_daemon(bench) as client:
        for name, result in results.items():
            task, workload = tasks[name]
            column[name] = result.seconds * MS
            if result.kth_sum is None:
                continue
            client.load(NAME, workload.points)
            if task == "queries":
                ours = client.kth(NAME, workload.queries, K).sum(dtype=np.float64)
            else:
                ours = client.kth(NAME, knnd.OwnRows(), K - 1).sum(dtype=np.float64)
            if not math.isclose(ours, result.kth_sum, rel_tol=TOLERANCE):
                column[name] = "disagrees"
                bench.fail(
                    f"jz-tree on {name}: its last distances sum to {result.kth_sum}, ours to {ours}"
                )
    return column


def measure(bench: Harness) -> Iterator[Record]:
    jobs = {name: JOBS[name] for name in bench.jobs}
    data = {each.name: each for each in bench.data.get({job.workload for job in jobs.values()})}
    tasks = {name: (job.task, data[job.workload]) for name, job in jobs.items() if job.task}
    theirs = compare_with_peer(bench, tasks)
    for name, job in jobs.items():
        start, ours = time.monotonic(), {"ours": "failed"}
        with bench.attempt(name):
            ours = job.measure(bench, data[job.workload])
        say(
            f"{name}: {cell(ours['ours'])} {job.unit}, measured in {time.monotonic() - start:.0f} s"
        )
        yield {"job": name, "jz_tree": theirs.get(name), **ours}


def show(records: list[Record]) -> Iterator[str]:
    rows = []
    for record in records:
        job = JOBS[record["job"]]
        figures = map(record.get, ("ours", "load", "search", "first", "jz_tree"))
        rows.append([job.label, job.unit, *figures])
        if "growth" in record:
            peak = JOBS["memory"]
            rows.append([f"{peak.label} of those", peak.unit, record["growth"], *[None] * 4])
    yield table(
        f"Whole jobs on 10M points at k = {K}: medians of warm runs. Those that are not on the "
        "device go from Python, or from `knn`, to a new daemon. jz-tree counts a point as its own "
        "neighbour, and we do not.",
        ["Job", "Unit", "knnd", "Its build or load", "Its search", "Its first run", "jz-tree"],
        rows,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("build", metavar="BUILD", type=Path, help="the folder that holds the programs")
    option("jobs", metavar="JOB", nargs="*", help=f"{', '.join(JOBS)} (default: all but the last)")
    option("--device", default="auto", help="as knnd's")
    option("--scale", type=positive, default=1.0, help="multiplies the points and the queries")
    option("--seconds", type=positive, default=1.0, help="multiplies each measurement's length")
    option("--timeout", type=positive, default=60.0, help="seconds for any one step (default: 60)")
    option("--scratch", type=Path, metavar="DIR", help="keeps the workloads for the next run")
    args = parser.parse_intermixed_args()
    if unknown := set(args.jobs) - set(JOBS):
        parser.error(f"there is no job named {unknown.pop()}: choose from {', '.join(JOBS)}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no daemon outlives us
    launcher = Launcher(args.build.resolve(), args.device, args.timeout)
    try:
        # NVIDIA's driver shuts down when its last user leaves, and is slow to start again.
        with tempfile.TemporaryDirectory() as folder, launcher.daemon() as idle:
            data = WorkloadCache(args.scratch or Path(folder), args.scale, SHORELINE_FILE)
            data.folder.mkdir(parents=True, exist_ok=True)
            device, gpu = idle.describe_device()
            bench = Harness(launcher, data, gpu, [], [], [], args.jobs or USUAL, args.seconds)
            print(f"## jobs: {device}, scale {args.scale:g}\n")
            sys.stdout.writelines(show(list(measure(bench))))
    except (MeasurementError, OSError) as failure:
        sys.exit(f"jobs.py: {failure}")
    sys.exit(1 if bench.failures else 0)


if __name__ == "__main__":
    main()
