"""How long `knn load` takes, by what has been compiled before."""

import shutil
import time
from collections.abc import Iterator

from launcher import Daemon
from markdown_table import table
from rig import Record, Rig
from stock import Workload

WORKLOADS = ("uniform3", "survey10")
STATES = {
    "cold": "Nothing cached",
    "driver": "Restarted, with only the driver's cache",
    "restarted": "Restarted",
    "again": "Again, without a restart",
}


def time_loads(daemon: Daemon, workloads: list[Workload], state: str) -> Iterator[Record]:
    for workload in workloads:
        start = time.perf_counter()
        daemon.knn("load", workload.name, workload.points_file)
        yield {"workload": workload.name, "state": state, "seconds": time.perf_counter() - start}


def measure(rig: Rig) -> Iterator[Record]:
    workloads = rig.workloads(*WORKLOADS)
    with rig.stock.scratch() as caches:
        env = {
            "CACHE_DIRECTORY": caches / "knnd",
            "CUDA_CACHE_PATH": caches / "nvidia",
            "POCL_CACHE_DIR": caches / "pocl",
            "XDG_CACHE_HOME": caches,
        }
        with rig.launcher.daemon(env=env) as daemon:
            yield from time_loads(daemon, workloads, "cold")
        with rig.launcher.daemon(env=env) as daemon:
            yield from time_loads(daemon, workloads, "restarted")
            yield from time_loads(daemon, workloads, "again")
        if env["CACHE_DIRECTORY"].exists():  # PoCL keeps nothing there
            shutil.rmtree(env["CACHE_DIRECTORY"])
            with rig.launcher.daemon(env=env) as daemon:
                yield from time_loads(daemon, workloads, "driver")


def show(records: list[Record]) -> Iterator[str]:
    seconds = {(record["workload"], record["state"]): record["seconds"] for record in records}
    names = dict.fromkeys(record["workload"] for record in records)
    yield table(
        "Seconds for `knn load` from a `.npy` file, from its start to its exit.",
        ["Kernels", *names],
        (
            [label, *(seconds.get((name, state)) for name in names)]
            for state, label in STATES.items()
            if any((name, state) in seconds for name in names)
        ),
    )
