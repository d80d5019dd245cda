"""Times jz-tree, which builds and searches on an NVIDIA GPU, for the report's `jobs` part.

It counts a point as its own neighbour, so its graph has K - 1 others to our K.
"""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection
from statistics import median
from typing import Any, Literal

import numpy as np

from harness import K
from launcher import MeasurementError
from workloads import Workload

MODULE = "jztree"
RUNS = 5

Task = Literal["build", "graph", "queries", "numpy graph"]


@dataclass(frozen=True)
class Result:
    seconds: float
    kth_sum: float | None  # of each query's last distance


def prepare(task: Task, workload: Workload) -> Callable[[], Any]:
    """Returns the call to time. But for "numpy graph", its inputs are already on the device."""
    jax, library = import_module("jax"), import_module(MODULE)
    knn, table = library.knn.knn.jit, np.array(workload.points)
    if task == "numpy graph":
        return lambda: [np.asarray(each) for each in knn(jax.device_put(table), k=K)]
    points = jax.device_put(table)
    if task == "build":
        shape = library.config.KNNConfig().tree  # of the tree that knn() builds
        return lambda: jax.block_until_ready(library.tree.zsort_and_tree.jit(points, shape))
    queries = jax.device_put(np.array(workload.queries)) if task == "queries" else None
    return lambda: jax.block_until_ready(knn(points, k=K, part_query=queries))


def measure(task: Task, workload: Workload) -> Result:
    call = prepare(task, workload)
    found = call()  # compiles
    kth_sum = None if task == "build" else float(np.asarray(found[0])[:, -1].sum(dtype=np.float64))
    times = []
    for _ in range(RUNS):
        found = None  # frees the result before, outside the time
        start = time.perf_counter()
        found = call()
        times.append(time.perf_counter() - start)
    return Result(median(times), kth_sum)


def main(pipe: Connection, tasks: list[tuple[Task, Workload]]) -> None:
    """Sends each task's Result, up to the first failure. The tasks share what JAX compiles."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    try:
        for task in tasks:
            pipe.send(measure(*task))
    except Exception as failure:
        pipe.send(MeasurementError(f"{type(failure).__name__}: {failure}"))
