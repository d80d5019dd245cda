"""The report's `questions` part: radii, pair counts and large k, beside SciPy on every core."""

import math
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness import CORES, Harness, Record, Traffic
from launcher import Daemon, MeasurementError
from markdown_table import table
from workloads import Table, Workload

CONNECTIONS = 8
LISTED, PAIRED, DEEP = 30, 1000, 1000  # neighbours of a query
BINS, DECADES = 20, 2
CELLS = 8  # along each axis
COMPARED = 1000  # queries

LISTS, COUNTS, PAIRS = "Radius lists", "Radius counts", "Pair counts"
NEAREST = f"k = {DEEP:,}"
RATE_TARGETS = {LISTS: 5e6}
LEAD_TARGETS = {COUNTS: 20, PAIRS: 20, NEAREST: 10}

Numbers = NDArray[Any]


@dataclass(frozen=True)
class SciPyRun:
    queries: int
    seconds: float
    sample: Table  # of those queries
    answer: Numbers  # to the sample


@dataclass(frozen=True)
class Question:
    name: str
    options: tuple[object, ...]  # of `knn bench`
    request_size: int
    scipy: Callable[[], SciPyRun]
    command: tuple[object, ...]  # whose last column of results is to equal SciPy's answer


def radius_holding(count: int, points: int) -> float:
    return math.cbrt(count / points / (4 / 3 * math.pi))


def time_rows(search: Callable[[Table], Any], queries: Table) -> SciPyRun:
    start = time.perf_counter()
    answer = search(queries)
    seconds = time.perf_counter() - start
    return SciPyRun(len(queries), seconds, queries[:COMPARED], np.asarray(answer[:COMPARED]))


def time_pairs(tree: Any, queries: Table, edges: Numbers) -> SciPyRun:
    """SciPy pairs whole boxes of two trees, on one thread. So it gets what suits it best: all of a
    cell's queries at once, with their tree built beforehand, and the faster of its two ways."""
    cell_of = (queries * CELLS).astype(int).clip(max=CELLS - 1) @ CELLS ** np.arange(3)
    cells = np.random.default_rng(0).permutation(np.unique(cell_of))[: 2 * CORES]
    parts = [queries[cell_of == cell] for cell in cells]
    trees = [type(tree)(part) for part in parts]

    def run(cumulative: bool) -> SciPyRun:
        count = partial(tree.count_neighbors, r=edges, cumulative=cumulative)
        with ThreadPoolExecutor(CORES) as threads:
            start = time.perf_counter()
            first, *_ = threads.map(count, trees)
            seconds = time.perf_counter() - start
        answer = np.diff(first) if cumulative else first[1:]
        return SciPyRun(sum(map(len, parts)), seconds, parts[0], answer)

    return min(map(run, (False, True)), key=lambda done: done.seconds)


def questions(bench: Harness, workload: Workload) -> list[Question]:
    points, queries, scaled = workload.points, workload.queries, bench.data.scaled
    tree = import_module("scipy.spatial").cKDTree(points)
    radius, widest = (radius_holding(count, len(points)) for count in (LISTED, PAIRED))
    edges = np.geomspace(widest / 10**DECADES, widest, BINS + 1)
    bins = ("--edges", ",".join(map(str, edges)))
    counting = ("radius", "-r", radius, "--count")

    def lengths(rows: Table) -> Any:
        return tree.query_ball_point(rows, radius, workers=-1, return_length=True)

    def lists(rows: Table) -> Any:
        found = tree.query_ball_point(rows, radius, workers=-1, return_sorted=False)
        return [len(each) for each in found[:COMPARED]]

    def last_distances(rows: Table) -> Any:
        return tree.query(rows, DEEP, workers=-1)[0][:, -1]

    def on_first(count: int, search: Callable[[Table], Any]) -> Callable[[], SciPyRun]:
        return partial(time_rows, search, queries[: scaled(count)])

    return [
        Question(LISTS, ("-r", radius), 250_000, on_first(300_000, lists), counting),
        Question(COUNTS, counting[1:], 250_000, on_first(1_000_000, lengths), counting),
        Question(PAIRS, bins, 250_000, partial(time_pairs, tree, queries, edges), ("pairs", *bins)),
        Question(
            NEAREST,
            ("-k", DEEP),
            4000,
            on_first(40_000, last_distances),
            ("query", "-k", DEEP, "--kth"),
        ),
    ]


def compare(
    bench: Harness, daemon: Daemon, index: str, question: Question, theirs: SciPyRun
) -> None:
    """SciPy works in float64, so it puts a point on the other side of a radius now and then."""
    command, *options = question.command
    with bench.data.file_of(theirs.sample) as file:
        lines = daemon.knn(command, index, file, *options).splitlines()[1:]
    ours = np.array([float(line.rsplit(",", 1)[1]) for line in lines])
    if np.abs(ours - theirs.answer).sum() > 2e-4 * ours.sum():
        raise MeasurementError("SciPy disagrees")


def measure(bench: Harness) -> Iterator[Record]:
    (workload,) = bench.data.get(["uniform3"])
    with bench.launcher.daemon() as daemon:
        daemon.knn("load", workload.name, workload.points_file)
        for question in questions(bench, workload):
            with bench.attempt(question.name):
                size = bench.data.scaled(question.request_size)
                traffic = Traffic(workload, CONNECTIONS, size, question=question.options)
                ours = traffic.measure(daemon, 2 * bench.seconds)
                theirs = question.scipy()
                compare(bench, daemon, workload.name, question, theirs)
                scipy_rate = theirs.queries / theirs.seconds
                yield {"question": question.name, **ours, "scipy_queries_per_s": scipy_rate}


def row_of(record: Record) -> list[object]:
    name, rate, scipy_rate = (
        record[key] for key in ("question", "queries_per_s", "scipy_queries_per_s")
    )
    if name in RATE_TARGETS:
        target, met = f"{RATE_TARGETS[name] / 1e6:g}M", rate >= RATE_TARGETS[name]
    else:
        target, met = f"{LEAD_TARGETS[name]} ×", rate >= LEAD_TARGETS[name] * scipy_rate
    figures = record["mean_count"], rate / 1e6, scipy_rate / 1e6, rate / scipy_rate
    return [name, *figures, f"≥ {target}", met]


def show(records: list[Record]) -> Iterator[str]:
    yield table(
        f"Million queries a second, on uniform3: ours through {CONNECTIONS} connections, and "
        "SciPy's from array to array. The targets are for an H100 with 16 cores.",
        ["Question", "Neighbours", "Ours", "SciPy", "Ours ÷ SciPy", "Target", "Met"],
        map(row_of, records),
    )
