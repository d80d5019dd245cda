"""Timing a searcher of unknown speed, and keeping a peer's crashes and hangs to itself."""

import multiprocessing
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from agreement import Ids
from launcher import MeasurementError
from searchers import Peer, Searcher
from stock import Workload
from workloads import Table

SAMPLE = 1000
MAX_GROWTH = 32


@dataclass(frozen=True)
class Result:
    queries: int
    seconds: float
    on_device: bool
    sample: Ids  # the first answers of the run that was timed


def time_box(searcher: Searcher, queries: Table, seconds: float) -> Result:
    """Searches ever more of the queries, until a run takes about that long or has them all."""
    count = min(searcher.first_count, len(queries))
    took, ids = searcher.search(np.array(queries[:count]))
    while took < seconds / 2 and count < len(queries):
        count = min(int(count * min(seconds / took, MAX_GROWTH)), len(queries))
        took, ids = searcher.search(np.array(queries[:count]))
    return Result(count, took, searcher.on_device, np.array(ids[:SAMPLE]))


def serve(pipe: Connection, kind: type[Peer], workload: Workload, seconds: float) -> None:
    try:
        points, queries = np.array(workload.points), workload.queries
        # A first search may compile. On the whole index, even a short one could take long.
        kind(points[:SAMPLE]).search(np.array(queries[: kind.first_count]))
        peer = kind(points)
        peer.finish()
        pipe.send(None)
        pipe.recv()
        pipe.send(time_box(peer, queries, seconds))
    except Exception as failure:
        pipe.send(MeasurementError(f"{type(failure).__name__}: {failure}"))


@dataclass(frozen=True)
class Trial:
    """A peer on a workload, in a process of its own."""

    pipe: Connection
    process: multiprocessing.process.BaseProcess

    def _receive(self, deadline: float) -> Any:
        try:
            if not self.pipe.poll(max(deadline - time.monotonic(), 0)):
                self.stop()
                raise TimeoutError
            message = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join()
            raise MeasurementError(f"its process ended with {self.process.exitcode}") from None
        if isinstance(message, MeasurementError):
            raise message
        return message

    def await_build(self, deadline: float) -> None:
        self._receive(deadline)

    def run(self, timeout: float) -> Result:
        with suppress(ConnectionError):  # _receive() says what became of it
            self.pipe.send(None)
        result: Result = self._receive(time.monotonic() + timeout)
        self.stop()  # or else it would tidy up during the next one's time
        return result

    def stop(self) -> None:
        self.process.kill()
        self.process.join()


@contextmanager
def started(kind: type[Peer], workload: Workload, seconds: float) -> Iterator[Trial]:
    """It builds its index at once, and then waits for run()."""
    # A fork would inherit the locks of our threads.
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(theirs, kind, workload, seconds))
    process.start()
    theirs.close()
    trial = Trial(ours, process)
    try:
        yield trial
    finally:
        trial.stop()
        ours.close()
