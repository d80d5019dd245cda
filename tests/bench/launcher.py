"""Runs knnd, knn and knnd-bench-engine for the benchmarks."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any


class MeasurementError(Exception):
    """Something that spoils a figure."""


@dataclass(frozen=True)
class Launcher:
    build: Path
    device: str
    timeout: float  # for any one step
    shared_memory: bool = False  # without it, the figures of `knn` are those of the network

    def output(self, program: str, *arguments: object) -> str:
        command = [str(word) for word in (self.build / program, *arguments)]
        env = os.environ | {"KNND_SHARED_MEMORY": str(int(self.shared_memory))}
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=self.timeout, env=env
        )
        if done.returncode != 0:
            raise MeasurementError(f"{program} ended with {done.returncode}: {done.stderr.strip()}")
        return done.stdout

    def json(self, program: str, *arguments: object) -> Any:
        return json.loads(self.output(program, *arguments, "--json"))

    @contextmanager
    def background(
        self, program: str, *arguments: object, env: Mapping[str, object] | None = None
    ) -> Iterator["Job"]:
        """It must keep running until the block ends."""
        command = [str(word) for word in (self.build / program, *arguments)]
        environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
            try:
                job = Job(program, process, log, self.timeout)
                yield job
                job.check()
            finally:
                process.kill()
                process.wait()

    @contextmanager
    def daemon(self, *options: str, env: Mapping[str, object] | None = None) -> Iterator["Daemon"]:
        """A fresh one, on loopback TCP."""
        words = ["--listen", "127.0.0.1:0", "--device", self.device, *options]
        with self.background("knnd", *words, env=env) as job:
            job.wait_until(lambda: "device 0: " in job.log)
            device_time = time.perf_counter()
            job.wait_until(lambda: re.search(r"listening on .*\n", job.log))
            yield Daemon(self, job, job.log.split("listening on ")[1].split()[0], device_time)


@dataclass(frozen=True)
class Job:
    program: str
    process: subprocess.Popen[bytes]
    log_file: IO[bytes]
    timeout: float

    @property
    def log(self) -> str:
        return os.pread(self.log_file.fileno(), 1 << 20, 0).decode(errors="replace")

    def check(self) -> None:
        if (status := self.process.poll()) is not None:
            raise MeasurementError(f"{self.program} ended early, with {status}: {self.log.strip()}")

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + self.timeout
        while not condition():
            self.check()
            if time.monotonic() > deadline:
                raise MeasurementError(f"{self.program} took too long to start")
            time.sleep(0.01)


@dataclass(frozen=True)
class Daemon:
    launcher: Launcher
    job: Job
    address: str
    device_time: float  # when it had opened its device, by perf_counter
    options: tuple[str, ...] = ()  # what else `knn` needs to reach it

    def knn(self, *arguments: object) -> str:
        return self.launcher.output("knn", "--server", self.address, *self.options, *arguments)

    def json(self, *arguments: object) -> Any:
        return self.launcher.json("knn", "--server", self.address, *self.options, *arguments)

    def describe_device(self) -> tuple[str, bool]:
        """Its name, and whether it is a GPU."""
        listing = self.launcher.output("knnd", "--list-devices")
        devices = re.findall(r"^\d+  (gpu|cpu)  (.+?)  \(", listing, re.MULTILINE)
        return next((name, kind == "gpu") for kind, name in devices if name in self.job.log)
