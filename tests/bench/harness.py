"""What every part of the report measures with: knnd-bench-engine, and `knn bench` on a daemon."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from launcher import Daemon, Launcher, MeasurementError
from workloads import Workload, WorkloadCache

# One measurement, as it is saved.
Record = dict[str, Any]

K = 10
CORES = len(os.sched_getaffinity(0))
# A CPU would take minutes over all the queries of a workload that no tree prunes.
CPU_BATCH = {"normal64": 10_000}
# Enough for a tree to be rotated and flushed as the whole one is, and so to need the same kernels.
WARMUP_ROWS = 32_768


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def positive(text: str) -> float:
    if not float(text) > 0:
        raise ValueError
    return float(text)


def best_rate(search: Callable[[], object], queries: int, runs: int) -> float:
    """Queries a second in the best of a few runs, the first of which warms up."""
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        search()
        times.append(time.perf_counter() - start)
    return queries / min(times)


@dataclass
class Harness:
    """The programs, workloads and options of one run of the report, and its failures."""

    launcher: Launcher
    data: WorkloadCache
    gpu: bool
    names: list[str]  # of the workloads wanted
    peers: list[str]
    dimensions: list[int]
    jobs: list[str]
    seconds: float  # the unit of every measurement's length
    failures: list[str] = field(default_factory=list)
    _baselines: dict[str, Record] = field(default_factory=dict)

    def workloads(self, *among: str) -> list[Workload]:
        return self.data.get(name for name in self.names if name in among or not among)

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """A failure in the block is noted, and costs only that block's figures."""
        try:
            yield
        except (MeasurementError, subprocess.TimeoutExpired) as failure:
            self.fail(f"{what}: {failure}")

    def fail(self, message: str) -> None:
        say(f"FAILED {message}")
        self.failures.append(message)

    def engine(
        self,
        points: Path,
        queries: Path | str,
        k: int = K,
        batch: int | None = None,
        share: float = 0.25,
        metric: str = "euclidean",
        radius: float | None = None,
    ) -> Record:
        """One run of knnd-bench-engine, which times for that share of the unit.

        The queries are a file, or "--self". A radius takes the place of k."""
        words: list[object] = [points, queries, "--metric", metric]
        words += ["-k", k] if radius is None else ["--radius", radius]
        words += ["--device", self.launcher.device]
        if batch is not None:
            words += ["--batch", batch]
        words += ["--seconds", share * self.seconds]
        return dict(self.launcher.json("knnd-bench-engine", *words))

    def batch_for(self, workload: Workload) -> int | None:
        return None if self.gpu else CPU_BATCH.get(workload.name)

    def baseline(self, workload: Workload) -> Record:
        """The engine on the workload as it is. Several parts compare with this one run."""
        if workload.name not in self._baselines:
            files = workload.points_file, workload.queries_file
            rows, dimensions = workload.points.shape
            self._baselines[workload.name] = {
                "workload": workload.name,
                "points": rows,
                "dimensions": dimensions,
                **self.engine(*files, batch=self.batch_for(workload), share=0.5),
            }
        return self._baselines[workload.name]

    def warm_up(self, points: NDArray[Any], **question: Any) -> None:
        """Compiles the kernels that engine() needs for such points, and these arguments."""
        if self.gpu:  # a CPU's searches would take the compilers' cores
            with self.attempt("precompiling"), self.data.file_of(points[:WARMUP_ROWS]) as file:
                self.engine(file, file, share=0.01, **question)

    def precompile(self, searches: Iterable[tuple[NDArray[Any], int]]) -> None:
        """Fills the caches of kernels for each (points, k), on every core. Timed runs go one at
        a time, and would each wait for the compiler."""
        with ThreadPoolExecutor(CORES) as threads:
            list(threads.map(lambda search: self.warm_up(search[0], k=search[1]), searches))


@dataclass(frozen=True)
class Traffic:
    """A load on a daemon, made by `knn bench`."""

    workload: Workload
    connections: int
    request_size: int = 1
    rate: int | None = None  # requests a second in all; None keeps every connection busy
    question: tuple[object, ...] = ("-k", K)

    def _command(self, seconds: float) -> list[object]:
        return [
            *("bench", self.workload.name, self.workload.queries_file, *self.question),
            *("--connections", self.connections, "--request-size", self.request_size),
            *("--seconds", seconds),
            *(() if self.rate is None else ("--rate", self.rate)),
        ]

    def measure(self, daemon: Daemon, seconds: float, scan: bool = False) -> Record:
        """A sample of the answers is checked: by a scan, which is slow, or else by asking again."""
        verify = ["--verify", self.workload.points_file] if scan else []
        return {
            "workload": self.workload.name,
            "dimensions": self.workload.points.shape[1],
            "connections": self.connections,
            "request_size": self.request_size,
            "offered_per_s": self.rate,
            **daemon.json(*self._command(seconds), *verify),
        }

    @contextmanager
    def running(self, daemon: Daemon, warm: bool = True) -> Iterator[None]:
        """Under way, and if `warm` past its warm-up, for all the block. The daemon must be idle."""
        launcher = daemon.launcher
        first_round = self.connections * self.request_size
        counter, least = ("queries", first_round) if warm else ("open_requests", 0)
        least += daemon.json("stats")[counter]
        words = ["--server", daemon.address, *self._command(2 * launcher.timeout)]
        with launcher.background("knn", *words) as job:
            job.wait_until(lambda: daemon.json("stats")[counter] > least)
            yield
        # What it left on the device would slow the next measurement.
        daemon.job.wait_until(lambda: daemon.json("stats")["open_requests"] == 0)
