"""How the engine's time and memory grow with the points, for the same queries."""

from collections.abc import Iterator

from markdown_table import cell, table
from rig import Record, Rig
from workloads import enlarge

WORKLOADS = ("uniform3", "survey10", "survey27")
FACTOR = 10
# heading: (key, the heading's unit in the key's)
COLUMNS = {
    "Search, ms": ("seconds", 1e-3),
    "Build, s": ("build_seconds", 1),
    "Device memory, MiB": ("device_bytes", 2**20),
}


def measure(rig: Rig) -> Iterator[Record]:
    for workload in rig.workloads(*WORKLOADS):
        with (
            rig.attempt(workload.name),
            rig.stock.file_of(enlarge(workload.name, rig.stock.scale, FACTOR)) as points,
        ):
            yield {
                "small": rig.baseline(workload),
                "large": rig.engine(points, workload.queries_file),
            }


def change(before: float, after: float) -> str:
    return f"{cell(before)} → {cell(after)} ({cell(after / before)} ×)"


def row(small: Record, large: Record) -> list[object]:
    return [
        small["workload"],
        f"{small['points']:,} → {FACTOR * small['points']:,}",
        small["queries"],
        *(change(small[key] / unit, large[key] / unit) for key, unit in COLUMNS.values()),
    ]


def show(records: list[Record]) -> Iterator[str]:
    yield table(
        f"With {FACTOR} × the points. The search is timed on the device, the build on the host.",
        ["Workload", "Points", "Queries", *COLUMNS],
        (row(**record) for record in records),
    )
