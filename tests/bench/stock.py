"""The workloads as files, each generated once."""

import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import shoreline
import workloads
from workloads import Table

NAMES = (*workloads.WORKLOADS, shoreline.NAME)


@dataclass(frozen=True)
class Workload:
    name: str
    points_file: Path
    queries_file: Path

    @property
    def points(self) -> Table:
        return np.asarray(np.load(self.points_file, mmap_mode="r"))

    @property
    def queries(self) -> Table:
        return np.asarray(np.load(self.queries_file, mmap_mode="r"))


@dataclass(frozen=True)
class Stock:
    folder: Path
    scale: float
    shoreline_file: Path

    def scaled(self, count: int) -> int:
        return max(int(count * self.scale), 1)

    def get(self, names: Iterable[str]) -> list[Workload]:
        with ThreadPoolExecutor() as threads:
            return list(threads.map(self._get, names))

    def _get(self, name: str) -> Workload:
        files = [self.folder / f"{name}-{self.scale}.{part}.npy" for part in ("points", "queries")]
        if not all(file.exists() for file in files):
            if name == shoreline.NAME:
                tables = shoreline.generate(self.shoreline_file, self.scale)
            else:
                tables = workloads.generate(name, self.scale)
            for file, table in zip(files, tables, strict=True):
                # An interrupted run must not leave half a file for the next.
                draft = file.with_suffix(".draft.npy")
                np.save(draft, table)
                draft.replace(file)
        return Workload(name, *files)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder for large files that are best gone before they are written back to disk."""
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            yield Path(folder)

    @contextmanager
    def file_of(self, table: NDArray[Any]) -> Iterator[Path]:
        with self.scratch() as folder:
            np.save(folder / "table.npy", table)
            yield folder / "table.npy"
