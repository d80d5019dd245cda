"""Loads on a daemon, made by `knn bench`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from launcher import Daemon
from rig import K, Record
from stock import Workload


@dataclass(frozen=True)
class Traffic:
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
