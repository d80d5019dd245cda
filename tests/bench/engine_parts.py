"""The parts of the report that knnd-bench-engine times on the device."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from harness import WARMUP_ROWS, Harness, K, Record
from markdown_table import cell, table
from workloads import Table, Workload, enlarge

# ---- engine ----


def measure_engine(bench: Harness) -> Iterator[Record]:
    workloads = bench.workloads()
    bench.precompile((workload.points, K) for workload in workloads)
    yield from time_engine(bench, workloads)


def time_engine(bench: Harness, workloads: list[Workload]) -> Iterator[Record]:
    """The engine on each workload: in bulk, and for one query alone."""
    for workload in workloads:
        with bench.attempt(workload.name):
            record = bench.baseline(workload)
            with bench.attempt(f"one query of {workload.name}"):
                lone = bench.engine(workload.points_file, workload.queries_file, batch=1)
                record = record | {"lone_seconds": lone["seconds"]}
            yield record


def memory_over_data(record: Record) -> float:
    """The data is float32 coordinates, and 4 bytes a point for an id."""
    return float(record["device_bytes"] / (record["points"] * 4 * (record["dimensions"] + 1)))


def show_engine(records: list[Record]) -> Iterator[str]:
    yield table(
        "Timed on the device.",
        [
            "Workload",
            "Points",
            "Queries",
            "M queries/s",
            "One query, µs",
            "Memory ÷ data",
            "Build, ms",
            "Its memory ÷ the index's",
        ],
        (
            [
                record["workload"],
                f"{record['points']:,} × {record['dimensions']}",
                record["queries"],
                record["queries_per_s"] / 1e6,
                record["lone_seconds"] * 1e6 if "lone_seconds" in record else None,
                memory_over_data(record),
                record["build_seconds"] * 1e3,
                1 + record["build_scratch_bytes"] / record["device_bytes"],
            ]
            for record in records
        ),
    )
    yield table(
        "How the engine searched a tree, for the mean query.",
        ["Workload", "Principal axes", "Tiles and nodes walked", "Leaves flushed"],
        (
            [record[key] for key in ("workload", "rotated", "tiles_per_query", "leaves_per_query")]
            for record in records
            if not record["flat"]
        ),
    )
    yield table(
        "How it searched a flat index, for the mean query.",
        ["Workload", "Points that pass the filter"],
        ([each["workload"], each["candidates_per_query"]] for each in records if each["flat"]),
    )


# ---- cliffs ----


LARGE_K = 100


def measure_cliffs(bench: Harness) -> Iterator[Record]:
    """What float64 and a large k cost the engine, on each workload."""
    workloads = bench.workloads()
    kinds = [(np.float32, K), (np.float32, LARGE_K), (np.float64, K)]
    heads = [workload.points[:WARMUP_ROWS] for workload in workloads]
    bench.precompile((head.astype(dtype), k) for head in heads for dtype, k in kinds)
    for workload in workloads:
        queries, batch = workload.queries_file, bench.batch_for(workload)
        with bench.attempt(workload.name):
            record = {"workload": workload.name, "plain": bench.baseline(workload)}
            wide = workload.points.astype(np.float64)
            with bench.attempt(f"{workload.name} in float64"), bench.data.file_of(wide) as points:
                record["float64"] = bench.engine(points, queries, K, batch)
            with bench.attempt(f"{workload.name} at k = {LARGE_K}"):
                record["large_k"] = bench.engine(workload.points_file, queries, LARGE_K, batch)
            yield record


def compare(record: Record, variant: str) -> list[float | None]:
    if variant not in record:
        return [None, None]
    rate = record[variant]["queries_per_s"]
    return [rate / 1e6, rate / record["plain"]["queries_per_s"]]


def show_cliffs(records: list[Record]) -> Iterator[str]:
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


# ---- depths ----


DEPTHS_WORKLOAD = "survey5"
DEPTHS = (1, 10, 32, 100, 1000)
TYPES = ("float32", "float64")
DEPTHS_BATCH = 1_000_000


def measure_depths(bench: Harness) -> Iterator[Record]:
    """The engine's rate against k, on one workload in both types."""
    for workload in bench.workloads(DEPTHS_WORKLOAD):
        tables = {dtype: workload.points.astype(dtype) for dtype in TYPES}
        bench.precompile((points, k) for points in tables.values() for k in DEPTHS)
        for dtype, points in tables.items():
            with bench.data.file_of(points) as file:
                for k in DEPTHS:
                    with bench.attempt(f"{dtype} at k = {k}"):
                        found = bench.engine(file, workload.queries_file, k, DEPTHS_BATCH)
                        yield {"dtype": dtype, "k": k, **found}


def show_depths(records: list[Record]) -> Iterator[str]:
    rates = {(record["dtype"], record["k"]): record["queries_per_s"] / 1e6 for record in records}
    yield table(
        f"Million queries a second on {DEPTHS_WORKLOAD}, timed on the device.",
        ["Type", *(f"k = {k:,}" for k in DEPTHS)],
        ([dtype, *(rates.get((dtype, k)) for k in DEPTHS)] for dtype in TYPES if records),
    )


# ---- growth ----


GROWTH_WORKLOADS = ("uniform3", "survey10", "survey27")
GROWTH = 10
# heading: (key, the heading's unit in the key's)
GROWTH_COLUMNS = {
    "Search, ms": ("seconds", 1e-3),
    "Build, ms": ("build_seconds", 1e-3),
    "Device memory, MiB": ("device_bytes", 2**20),
}


def measure_growth(bench: Harness) -> Iterator[Record]:
    """How the engine's time and memory grow with the points, for the same queries."""
    for workload in bench.workloads(*GROWTH_WORKLOADS):
        with (
            bench.attempt(workload.name),
            bench.data.file_of(enlarge(workload.name, bench.data.scale, GROWTH)) as points,
        ):
            yield {
                "small": bench.baseline(workload),
                "large": bench.engine(points, workload.queries_file),
            }


def change(before: float, after: float) -> str:
    return f"{cell(before)} → {cell(after)} ({cell(after / before)} ×)"


def growth_row(small: Record, large: Record) -> list[object]:
    return [
        small["workload"],
        f"{small['points']:,} → {GROWTH * small['points']:,}",
        small["queries"],
        *(change(small[key] / unit, large[key] / unit) for key, unit in GROWTH_COLUMNS.values()),
    ]


def show_growth(records: list[Record]) -> Iterator[str]:
    yield table(
        f"With {GROWTH} × the points, timed on the device.",
        ["Workload", "Points", "Queries", *GROWTH_COLUMNS],
        (growth_row(**record) for record in records),
    )


# ---- dimensions ----


NOISE_POINTS = 1_000_000
GPU_QUERIES, CPU_QUERIES = 200_000, 2_000
# From 32 dimensions up the index is flat, and its filter works in steps of 32 columns.
BEFORE_STEPS = [32, 64, 96, 128]
DIMENSIONS = sorted({*range(1, 33), *BEFORE_STEPS, *(before + 1 for before in BEFORE_STEPS)})


def measure_dimensions(bench: Harness) -> Iterator[Record]:
    """The rate against the number of dimensions, on uniform noise."""
    rows = bench.data.scaled(NOISE_POINTS)
    total = rows + bench.data.scaled(GPU_QUERIES if bench.gpu else CPU_QUERIES)
    numbers = np.random.default_rng(0).random(total * max(bench.dimensions), dtype=np.float32)

    def noise(dimensions: int) -> Table:
        return numbers[: total * dimensions].reshape(total, dimensions)

    bench.precompile((noise(dimensions), K) for dimensions in bench.dimensions)
    for dimensions in bench.dimensions:
        with (
            bench.attempt(f"{dimensions} dimensions"),
            bench.data.file_of(noise(dimensions)[:rows]) as points,
            bench.data.file_of(noise(dimensions)[rows:]) as queries,
        ):
            yield {"dimensions": dimensions, "points": rows, **bench.engine(points, queries)}


def steps(records: list[Record]) -> dict[int, float]:
    """For each d that was measured along with d - 1, the faster one's rate over the slower's."""
    rates = sorted((record["dimensions"], record["queries_per_s"]) for record in records)
    return {
        higher: max(before / after, after / before)
        for (lower, before), (higher, after) in pairwise(rates)
        if higher == lower + 1
    }


def show_dimensions(records: list[Record]) -> Iterator[str]:
    ratios = steps(records)
    yield table(
        "Uniform noise, timed on the device. A step is the faster of d - 1 and d over the slower.",
        ["Dimensions", "Index", "Points", "Queries", "M queries/s", "Step"],
        (
            [
                record["dimensions"],
                "flat" if record["flat"] else "tree",
                record["points"],
                record["queries"],
                record["queries_per_s"] / 1e6,
                ratios.get(record["dimensions"]),
            ]
            for record in records
        ),
    )
    if ratios:
        worst = max(ratios, key=ratios.__getitem__)
        yield f"The worst step is {ratios[worst]:.2f} ×, from d = {worst - 1} to {worst}.\n\n"
