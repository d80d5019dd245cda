"""What float64 and a large k cost the engine, on each workload."""

from collections.abc import Iterator

import numpy as np

from markdown_table import table
from rig import REHEARSAL_ROWS, K, Record, Rig

LARGE_K = 100


def measure(rig: Rig) -> Iterator[Record]:
    workloads = rig.workloads()
    kinds = [(np.float32, K), (np.float32, LARGE_K), (np.float64, K)]
    heads = [workload.points[:REHEARSAL_ROWS] for workload in workloads]
    rig.precompile((head.astype(dtype), k) for head in heads for dtype, k in kinds)
    for workload in workloads:
        queries, batch = workload.queries_file, rig.batch_for(workload)
        with rig.attempt(workload.name):
            record = {"workload": workload.name, "plain": rig.baseline(workload)}
            wide = workload.points.astype(np.float64)
            with rig.attempt(f"{workload.name} in float64"), rig.stock.file_of(wide) as points:
                record["float64"] = rig.engine(points, queries, K, batch)
            with rig.attempt(f"{workload.name} at k = {LARGE_K}"):
                record["large_k"] = rig.engine(workload.points_file, queries, LARGE_K, batch)
            yield record


def compare(record: Record, variant: str) -> list[float | None]:
    if variant not in record:
        return [None, None]
    rate = record[variant]["queries_per_s"]
    return [rate / 1e6, rate / record["plain"]["queries_per_s"]]


def show(records: list[Record]) -> Iterator[str]:
    yield table(
        "Million queries a second, timed on the device.",
        ["Workload", f"float32, k = {K}", "float64", "÷ float32", f"k = {LARGE_K}", f"÷ k = {K}"],
        (
            [
                record["workload"],
                record["plain"]["queries_per_s"] / 1e6,
                *compare(record, "float64"),
                *compare(record, "large_k"),
            ]
            for record in records
        ),
    )
