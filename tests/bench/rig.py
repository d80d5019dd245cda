"""What every part of the report measures with."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from launcher import Launcher, MeasurementError
from stock import Stock, Workload

# One measurement, as it is saved.
Record = dict[str, Any]

K = 10
CORES = len(os.sched_getaffinity(0))
# A CPU would take minutes over all the queries of a workload that no tree prunes.
CPU_BATCH = {"normal64": 10_000}
# Enough for a tree to be rotated and flushed as the whole one is, and so to need the same kernels.
REHEARSAL_ROWS = 32_768


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@dataclass
class Rig:
    launcher: Launcher
    stock: Stock
    gpu: bool
    names: list[str]  # of the workloads wanted
    peers: list[str]
    dimensions: list[int]
    seconds: float  # the unit of every measurement's length
    failures: list[str] = field(default_factory=list)
    _baselines: dict[str, Record] = field(default_factory=dict)

    def workloads(self, *among: str) -> list[Workload]:
        return self.stock.get(name for name in self.names if name in among or not among)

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
        self, points: Path, queries: Path, k: int = K, batch: int | None = None, share: float = 0.25
    ) -> Record:
        """One run of knnd-bench-engine, which times for that share of the unit."""
        words = [points, queries, "-k", k, "--device", self.launcher.device]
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

    def precompile(self, searches: Iterable[tuple[NDArray[Any], int]]) -> None:
        """Fills the caches of kernels for each (points, k), on every core. Timed runs go one at
        a time, and would each wait for the compiler."""

        def rehearse(search: tuple[NDArray[Any], int]) -> None:
            points, k = search
            with self.attempt("precompiling"), self.stock.file_of(points[:REHEARSAL_ROWS]) as file:
                self.engine(file, file, k, share=0.01)

        if self.gpu:  # a CPU's searches would take the compilers' cores
            with ThreadPoolExecutor(CORES) as threads:
                list(threads.map(rehearse, searches))
