"""The peers, and our own command line, behind one interface."""

import time
from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from harness import K
from launcher import Daemon, MeasurementError
from workloads import Table, WorkloadCache

Ids = NDArray[np.integer[Any]]


class Searcher(ABC):
    on_device = False  # whether the time leaves out copying queries and results
    first_count: ClassVar[int] = 256  # of queries, enough to occupy the hardware

    @abstractmethod
    def search(self, queries: Table) -> tuple[float, Ids]:
        """The seconds that it took, and each query's K neighbours."""


class Knn(Searcher):
    """`knn query` from a file to two new files, with its start and the network."""

    first_count = 4096

    def __init__(self, daemon: Daemon, data: WorkloadCache, index: str) -> None:
        self.daemon, self.data, self.index = daemon, data, index

    def search(self, queries: Table) -> tuple[float, Ids]:
        with self.data.file_of(queries) as file:
            ids, distances = file.with_name("ids.npy"), file.with_name("distances.npy")
            outputs = ["--out-ids", ids, "--out-distances", distances]
            start = time.perf_counter()
            self.daemon.knn("query", self.index, file, "-k", K, *outputs)
            return time.perf_counter() - start, np.load(ids, mmap_mode="r")


class Peer(Searcher):
    """Making one builds its index."""

    label: ClassVar[str]
    module: ClassVar[str]
    exact: ClassVar[bool] = True
    input_roundoff: ClassVar[float] = 0  # of its coordinates, if they are narrower than float32
    compiles_each_shape: ClassVar[bool] = False  # of the points and of the queries
    max_dimensions: ClassVar[float] = np.inf  # beyond which it is too slow to wait for

    def __init__(self, points: Table) -> None:
        self.library: Any = import_module(self.module)
        self.build(points)

    @abstractmethod
    def build(self, points: Table) -> None: ...

    @abstractmethod
    def query(self, queries: Any) -> Any:
        """Computes both distances and ids, and returns the ids."""

    def upload(self, table: Table) -> Any:
        return table

    def download(self, ids: Any) -> Ids:
        return np.asarray(ids)

    def finish(self) -> None:
        """Waits for the device."""

    def search(self, queries: Table) -> tuple[float, Ids]:
        staged = self.upload(queries)
        self.finish()
        start = time.perf_counter()
        ids = self.query(staged)
        self.finish()
        return time.perf_counter() - start, self.download(ids)


class SciPy(Peer):
    label, module, max_dimensions = "SciPy cKDTree", "scipy", 32

    def build(self, points: Table) -> None:
        self.tree = import_module("scipy.spatial").cKDTree(points)

    def query(self, queries: Table) -> Any:
        return self.tree.query(queries, K, workers=-1)[1]


class Pykdtree(Peer):
    label, module, max_dimensions = "pykdtree", "pykdtree", 32

    def build(self, points: Table) -> None:
        self.tree = import_module("pykdtree.kdtree").KDTree(points)

    def query(self, queries: Table) -> Any:
        return self.tree.query(queries, k=K)[1]


class Faiss(Peer):
    label, module, exact = "Faiss brute force", "faiss", False

    def build(self, points: Table) -> None:
        self.index = self.library.IndexFlatL2(points.shape[1])
        self.index.add(points)

    def query(self, queries: Table) -> Any:
        return self.index.search(queries, K)[1]


class CuPy(Peer):
    label, module, max_dimensions = "CuPy KDTree", "cupy", 16
    on_device = True
    first_count = 1 << 17  # it gives each query one thread

    def build(self, points: Table) -> None:
        self.tree = import_module("cupyx.scipy.spatial").KDTree(self.upload(points))

    def query(self, queries: Any) -> Any:
        return self.tree.query(queries, k=K)[1]

    def upload(self, table: Table) -> Any:
        return self.library.asarray(table)

    def download(self, ids: Any) -> Ids:
        return np.asarray(ids.get())

    def finish(self) -> None:
        self.library.cuda.Device().synchronize()


class PyTorch(Peer):
    """addmm and topk in float32, on a block of queries at a time."""

    label, module, exact = "PyTorch brute force", "torch", False

    def build(self, points: Table) -> None:
        self.on_device = self.library.cuda.is_available()
        self.points = self.upload(points)
        self.norms = self.points.square().sum(dim=1)
        scores = 1 << (29 if self.on_device else 26)
        self.block = max(scores // len(points), 1)

    def query(self, queries: Any) -> Any:
        torch = self.library
        scores = (
            torch.addmm(self.norms, block, self.points.T, alpha=-2)
            for block in queries.split(self.block)
        )
        return torch.cat([each.topk(K, largest=False).indices for each in scores])

    def upload(self, table: Table) -> Any:
        return self.library.from_numpy(table).to("cuda" if self.on_device else "cpu")

    def download(self, ids: Any) -> Ids:
        return np.asarray(ids.cpu().numpy())

    def finish(self) -> None:
        if self.on_device:
            self.library.cuda.synchronize()


class FlashLib(PyTorch):
    """flash_knn, which is a Triton kernel, in float16: its faster type."""

    label, module = "FlashLib", "flashlib"
    input_roundoff, compiles_each_shape = 2.0**-11, True

    def __init__(self, points: Table) -> None:
        self.flash_knn = import_module(self.module).flash_knn
        self.library = import_module("torch")
        self.build(points)

    def build(self, points: Table) -> None:
        self.on_device = self.library.cuda.is_available()
        if not self.on_device:  # it would fall back on a matrix of all the distances
            raise MeasurementError("PyTorch finds no GPU")
        self.points = self.upload(points)

    def query(self, queries: Any) -> Any:
        return self.flash_knn(queries, self.points, K)[1]

    def upload(self, table: Table) -> Any:
        # Rounded on the host, or PyTorch would keep the device's memory for the float32 too.
        return self.library.from_numpy(table).half().to("cuda")


# Those of the `peers` part.
PEERS: dict[str, type[Peer]] = {
    peer.module: peer for peer in (SciPy, Pykdtree, Faiss, CuPy, PyTorch)
}
