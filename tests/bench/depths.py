"""The engine's rate against k, on one workload in both types."""

from collections.abc import Iterator

from markdown_table import table
from rig import Record, Rig

WORKLOAD = "survey5"
DEPTHS = (1, 10, 32, 100, 1000)
TYPES = ("float32", "float64")
BATCH = 1_000_000


def measure(rig: Rig) -> Iterator[Record]:
    for workload in rig.workloads(WORKLOAD):
        tables = {dtype: workload.points.astype(dtype) for dtype in TYPES}
        rig.precompile((points, k) for points in tables.values() for k in DEPTHS)
        for dtype, points in tables.items():
            with rig.stock.file_of(points) as file:
                for k in DEPTHS:
                    with rig.attempt(f"{dtype} at k = {k}"):
                        found = rig.engine(file, workload.queries_file, k, BATCH)
                        yield {"dtype": dtype, "k": k, **found}


def show(records: list[Record]) -> Iterator[str]:
    rates = {(record["dtype"], record["k"]): record["queries_per_s"] / 1e6 for record in records}
    yield table(
        f"Million queries a second on {WORKLOAD}, timed on the device.",
        ["Type", *(f"k = {k:,}" for k in DEPTHS)],
        ([dtype, *(rates.get((dtype, k)) for k in DEPTHS)] for dtype in TYPES if records),
    )
