"""The engine on each workload: in bulk, and for one query alone."""

from collections.abc import Iterator

from markdown_table import table
from rig import K, Record, Rig


def measure(rig: Rig) -> Iterator[Record]:
    workloads = rig.workloads()
    rig.precompile((workload.points, K) for workload in workloads)
    for workload in workloads:
        with rig.attempt(workload.name):
            record = rig.baseline(workload)
            with rig.attempt(f"one query of {workload.name}"):
                lone = rig.engine(workload.points_file, workload.queries_file, batch=1)
                record = record | {"lone_seconds": lone["seconds"]}
            yield record


def memory_over_data(record: Record) -> float:
    """The data is float32 coordinates, and 4 bytes a point for an id."""
    return float(record["device_bytes"] / (record["points"] * 4 * (record["dimensions"] + 1)))


def show(records: list[Record]) -> Iterator[str]:
    yield table(
        "Timed on the device.",
        [
            "Workload",
            "Points",
            "Queries",
            "M queries/s",
            "One query, µs",
            "Memory ÷ data",
            "Build, s",
        ],
        (
            [
                record["workload"],
                f"{record['points']:,} × {record['dimensions']}",
                record["queries"],
                record["queries_per_s"] / 1e6,
                record["lone_seconds"] * 1e6 if "lone_seconds" in record else None,
                memory_over_data(record),
                record["build_seconds"],
            ]
            for record in records
        ),
    )
    yield table(
        "How the engine searched, for the mean query.",
        ["Workload", "Principal axes", "Tiles and nodes walked", "Leaves flushed"],
        (
            [record[key] for key in ("workload", "rotated", "tiles_per_query", "leaves_per_query")]
            for record in records
        ),
    )
