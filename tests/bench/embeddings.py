"""The report's `embeddings` part: 64 to 1,536 dimensions, beside FlashLib and the targets."""

import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "client/python/src"))

import ceilings
import jobs
import knnd
import peers
from engine_parts import memory_over_data, time_engine
from harness import CORES, Harness, K, Record, Traffic, say
from launcher import MeasurementError
from markdown_table import at_least, at_most, table
from searchers import FlashLib, Ids, Knn
from server_parts import MANY_CONNECTIONS
from workloads import Workload

# workload: (queries a second, a lone query's µs)
TARGETS = {
    "normal64": (2_000_000, 150),
    "embed128": (1_100_000, 200),
    "embed384": (500_000, 300),
    "embed768": (300_000, 450),
    "embed1536": (150_000, 800),
}
NAMES = tuple(TARGETS)
DETAILED = "embed768"  # the workload that is also asked the other questions, and served
MEMORY_TARGET, LOAD_TARGET, CROWD_TARGET = 1.35, 1.5, 100_000

LARGE_K, LARGE_K_QUERIES = 2000, 2000


@dataclass(frozen=True)
class Question:
    label: str
    target: float  # as a share of the rate of Euclidean k = 10
    arguments: dict[str, Any]  # of Harness.engine()


def other_questions(radius: float | None) -> Iterator[Question]:
    yield Question("Cosine", 0.5, {"metric": "cosine"})
    yield Question("`dot`", 0.5, {"metric": "dot"})
    if radius is not None:
        yield Question("A radius", 0.5, {"radius": radius})
    yield Question("k = 100", 0.5, {"k": 100})
    yield Question(f"k = {LARGE_K:,}", 0.1, {"k": LARGE_K, "batch": LARGE_K_QUERIES})


# ---- What is not timed, and so can all happen at once ----


@dataclass
class Prepared:
    workloads: dict[str, Workload] = field(default_factory=dict)
    answers: dict[str, Ids] = field(default_factory=dict)  # ours, to the first queries
    radii: dict[str, float] = field(default_factory=dict)  # the median one's K-th distance
    processes: dict[peers.Pair, peers.PeerProcess] = field(default_factory=dict)


def lone(name: str) -> str:
    return f"one query of {name}"


def ask_sample(bench: Harness, workload: Workload, ready: Prepared) -> None:
    with bench.attempt(f"our answers on {workload.name}"), jobs.loaded(bench, workload) as client:
        found = client.query(jobs.NAME, workload.queries[: peers.SAMPLE], K)
        ready.answers[workload.name] = ready.answers[lone(workload.name)] = found.ids
        ready.radii[workload.name] = float(np.median(found.distances[:, -1]))


def prepare(bench: Harness, running: ExitStack) -> Prepared:
    """Generates the workloads. The smaller are loaded and compiled for while the larger are made.

    FlashLib's bulk and lone queries have a process each, so that a failure costs one figure."""
    ready, names = Prepared(), [name for name in NAMES if name in bench.names]
    libraries = list(peers.installed(bench, [FlashLib])) if names else []
    with ThreadPoolExecutor(len(NAMES) + CORES) as threads:
        tasks = []
        for workload in threads.map(bench.data.get_one, names):
            ready.workloads[workload.name] = workload
            first = running.enter_context(bench.data.file_of(workload.queries[:1]))
            alone = replace(workload, name=lone(workload.name), queries_file=first)
            pairs = [(peer, each) for peer in libraries for each in (workload, alone)]
            ready.processes |= peers.start_peers(bench, pairs, running)

            if pairs or workload.name == DETAILED:
                tasks.append(threads.submit(ask_sample, bench, workload, ready))
            others = other_questions(radius=0) if workload.name == DETAILED else ()
            for arguments in ({}, {"batch": 1}, *(question.arguments for question in others)):
                tasks.append(threads.submit(bench.warm_up, workload.points, **arguments))
        for task in tasks:
            task.result()
    return ready


# ---- On the device ----


def measure_flashlib(bench: Harness, ready: Prepared) -> Iterator[Record]:
    for record in peers.measure_peers(bench, ready.processes, ready.answers):
        if "timed_out" in record:
            bench.fail(f"FlashLib on {record['workload']}: its {record['timed_out']} took too long")
        else:
            yield record


def measure_questions(bench: Harness, workload: Workload, radius: float | None) -> Iterator[Record]:
    for question in other_questions(radius):
        with bench.attempt(f"{question.label} on {workload.name}"):
            found = bench.engine(workload.points_file, workload.queries_file, **question.arguments)
            yield {"question": question.label, "target": question.target, **found}


# ---- Through a daemon ----


class Scan:
    """Checks answers to the first few queries.

    jobs.py's scan depends on one column ruling out most points, so this one is a product."""

    TOLERANCE = 1e-4  # of a squared distance between unit vectors

    def __init__(self, workload: Workload) -> None:
        self.squares = 2 - 2 * (workload.queries[: jobs.SAMPLE] @ workload.points.T)
        self.ascending = np.sort(self.squares)

    def check_row(self, row: int, ids: Ids, least: int, most: int) -> None:
        given, truth = self.squares[row, ids], self.ascending[row, : len(ids)]
        if not least <= len(set(ids)) == len(ids) <= most:
            raise MeasurementError(f"query {row} has {len(set(ids))} neighbours, and not {least}")
        if not np.allclose(given, truth, rtol=0, atol=self.TOLERANCE):
            raise MeasurementError(f"query {row} got {given}, but a scan gives {truth}")

    def check_nearest(self, ids: NDArray[Any]) -> None:
        count = min(ids.shape[1], self.squares.shape[1])
        for row, found in enumerate(ids[: len(self.squares)]):
            self.check_row(row, found[:count], count, count)

    def check_lists(self, lists: knnd.Lists, radius: float) -> None:
        reaches = radius**2 - self.TOLERANCE, radius**2 + self.TOLERANCE
        for row, ascending in enumerate(self.ascending):
            least, most = np.searchsorted(ascending, reaches)
            self.check_row(row, lists.ids[slice(*lists.offsets[row : row + 2])], least, most)


def measure_python(
    bench: Harness, workload: Workload, radius: float | None, scan: Scan
) -> Iterator[Record]:
    points, queries = np.array(workload.points), np.array(workload.queries)

    def load(client: knnd.Client, metric: str) -> Record:
        runs = jobs.repeat(bench, partial(client.load, jobs.NAME, points, metric=metric))
        # Unit vectors have the same neighbours by either metric.
        scan.check_nearest(client.query(jobs.NAME, queries[: jobs.SAMPLE], K).ids)
        return runs.figures(float)

    def nearest(client: knnd.Client, k: int, rows: int) -> Record:
        asked = queries[:rows]
        runs = jobs.repeat(bench, partial(client.query, jobs.NAME, asked, k))
        scan.check_nearest(runs.last.ids)
        return runs.figures(lambda seconds: len(asked) / seconds if rows > 1 else seconds * jobs.US)

    def lists(client: knnd.Client) -> Record:
        if radius is None:
            raise MeasurementError("there is no radius, as the first answers failed")
        runs = jobs.repeat(bench, partial(client.radius, jobs.NAME, queries, radius))
        scan.check_lists(runs.last, radius)
        return runs.figures(lambda seconds: len(queries) / seconds)

    steps: dict[str, Callable[[knnd.Client], Record]] = {
        "cosine load": partial(load, metric="cosine"),
        "load": partial(load, metric="euclidean"),
        "bulk": partial(nearest, k=K, rows=len(queries)),
        "radius": lists,
        "large k": partial(nearest, k=LARGE_K, rows=LARGE_K_QUERIES),
        "lone": partial(nearest, k=K, rows=1),
    }
    with bench.attempt("the daemon for Python"), jobs.private_daemon(bench) as client:
        for name, step in steps.items():
            with bench.attempt(f"Python's {name}"), jobs.as_measurement():
                yield {"job": name, **step(client)}


def measure_tcp(bench: Harness, workload: Workload, scan: Scan) -> Iterator[Record]:
    with bench.attempt("the daemon for knn"), bench.launcher.daemon() as daemon:
        daemon.knn("load", workload.name, workload.points_file)
        with bench.attempt("knn query"):
            knn = Knn(daemon, bench.data, workload.name)
            result = peers.time_whole(knn, workload.queries, bench.seconds)
            scan.check_nearest(result.sample)
            yield {"job": "knn", "ours": result.queries / result.seconds}
        with bench.attempt(f"{MANY_CONNECTIONS:,} connections"):
            found = Traffic(workload, MANY_CONNECTIONS).measure(daemon, 2 * bench.seconds)
            yield {"job": "crowd", "ours": found["requests_per_s"], **found}


# ---- The part ----


@contextmanager
def announced(stage: str) -> Iterator[None]:
    start = time.monotonic()
    yield
    say(f"embeddings, {stage}: {time.monotonic() - start:.0f} s")


def stage(name: str, records: Iterator[Record]) -> Iterator[Record]:
    with announced(name):
        yield from ({"stage": name, **record} for record in records)


def measure(bench: Harness) -> Iterator[Record]:
    with ExitStack() as running:
        with announced("preparing"):
            ready = prepare(bench, running)
        yield from stage("flashlib", measure_flashlib(bench, ready))
    yield from stage("engine", time_engine(bench, list(ready.workloads.values())))
    if workload := ready.workloads.get(DETAILED):
        radius, scan = ready.radii.get(DETAILED), Scan(workload)
        yield from stage("questions", measure_questions(bench, workload, radius))
        yield from stage("python", measure_python(bench, workload, radius, scan))
        yield from stage("tcp", measure_tcp(bench, workload, scan))


def of_stage(records: list[Record], name: str, key: str) -> dict[str, Record]:
    return {record[key]: record for record in records if record["stage"] == name}


def ratio(above: float | None, below: float | None) -> float | None:
    return None if above is None or below is None else above / below


def exactness(record: Record) -> list[str | None]:
    if "exact_share" not in record:
        return [None, None]
    if record["exact_share"] is None:
        return ["disagrees", None]
    return [f"{record[key]:.1%}" for key in ("exact_share", "same_share")]


def show_workloads(ours: dict[str, Record], theirs: dict[str, Record]) -> Iterator[str]:
    bulk, alone = [], []
    for name, (rate_target, lone_target) in TARGETS.items():
        our, its = ours.get(name, {}), theirs.get(name, {})
        if our or its:
            rate, its_rate = our.get("queries_per_s"), its.get("queries_per_s")
            met = at_least(rate, rate_target)
            bulk.append([name, *met, its_rate, ratio(rate, its_rate), *exactness(its)])
        us = ratio(our.get("lone_seconds"), 1 / jobs.US)
        its_us = ratio(jobs.US, theirs.get(lone(name), {}).get("queries_per_s"))
        if us or its_us:
            alone.append([name, *at_most(us, lone_target), its_us, ratio(its_us, us)])

    header = ["Workload", "knnd", "Target", "Met", "FlashLib", "Our lead"]
    yield table(
        f"Queries a second at k = {K}, timed on the device. The targets are for 1M points on an "
        f"H100. FlashLib is in float16, and up to {peers.SAMPLE:,} of its answers are compared.",
        [*header, "Its answers within float32's rounding", "With the same ids as ours"],
        bulk,
    )
    yield table("A lone query, in µs, timed on the device.", header, alone)
    yield table(
        "The indexes.",
        ["Workload", "Flat", "Points that pass the filter", "Memory ÷ data", "Target", "Met"],
        (
            [name, our["flat"], our["candidates_per_query"]]
            + (at_most(memory, MEMORY_TARGET) if name == DETAILED else [memory, None, None])
            for name, our in ours.items()
            for memory in [memory_over_data(our)]
        ),
    )


def job_rows(found: dict[str, Record]) -> Iterator[list[object]]:
    def figure(job: str, key: str = "ours") -> float | None:
        return found[job][key] if job in found else None

    yield ["A load from Python", "s", *at_most(figure("load"), LOAD_TARGET)]
    yield ["The same, for cosine", "s", *at_most(figure("cosine load"), LOAD_TARGET)]
    for job, label, unit in (
        ("bulk", f"k = {K}, from Python", "Queries/s"),
        ("radius", "A radius, from Python", "Queries/s"),
        ("large k", f"k = {LARGE_K:,}, from Python", "Queries/s"),
        ("lone", "A lone query from Python", "µs"),
        ("knn", f"k = {K} by `knn query`, from file to files", "Queries/s"),
    ):
        yield [label, unit, figure(job), None, None]
    crowd = f"{MANY_CONNECTIONS:,} connections of single queries"
    yield [crowd, "Requests/s", *at_least(figure("crowd"), CROWD_TARGET)]
    yield [None, "p99, ms", ratio(figure("crowd", "p99_us"), 1e3), None, None]


def show(records: list[Record]) -> Iterator[str]:
    ours = of_stage(records, "engine", "workload")
    yield from show_workloads(ours, of_stage(records, "flashlib", "workload"))
    plain = ours.get(DETAILED, {}).get("queries_per_s")
    yield table(
        f"Other questions on {DETAILED}, timed on the device, beside Euclidean k = {K}. The radius "
        "is the median query's tenth distance.",
        ["Question", "Queries/s", "Points that pass the filter", "Share", "Target", "Met"],
        (
            [
                label,
                record["queries_per_s"],
                record["candidates_per_query"],
                *at_least(ratio(record["queries_per_s"], plain), record["target"]),
            ]
            for label, record in of_stage(records, "questions", "question").items()
        ),
    )
    served = of_stage(records, "python", "job") | of_stage(records, "tcp", "job")
    yield table(
        f"{DETAILED} through a daemon. Python has shared memory, and `knn` loopback TCP.",
        ["Job", "Unit", "Measured", "Target", "Met"],
        job_rows(served) if served else (),
    )


def show_ceilings(records: list[Record]) -> Iterator[str]:
    return ceilings.show_engine(list(of_stage(records, "engine", "workload").values()))
