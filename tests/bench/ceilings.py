"""How near each figure comes to the limits of the reference host, an H100 80GB with 16 cores."""

from collections.abc import Iterator

from harness import K, Record
from markdown_table import percent, table

DEVICE = "NVIDIA H100 80GB HBM3"

FLOAT32_PER_S = 65e12
FLOAT16_MATRIX_PER_S = 798e12
INT8_MATRIX_PER_S = 1979e12  # from the datasheet
MEMORY_BYTES_PER_S = 3e12
COPY_BYTES_PER_S = 41e9  # each way, from pinned memory
STREAM_BYTES_PER_S = 2.8e9  # one loopback TCP connection
LAUNCH_US = 12  # an empty kernel, and the wait for it
DEVICE_TRIP_US = 19  # a write, a launch and a read
LOOPBACK_TRIP_US = 30
HOST_CORES = 16

RESULT_BYTES = 8 * K  # float32 distances and 32-bit ids
COUNT_BYTES = 4


def index_bytes_read(record: Record) -> float:
    """Of a flat index, a byte for each coordinate, and the points that pass its filter."""
    if not record["flat"]:
        return float(record["device_bytes"])
    passed = min(record["candidates_per_query"] * record["queries"], record["points"])
    return float((record["points"] + 4 * passed) * record["dimensions"])


def lone_floor(record: Record) -> float:
    """Seconds for an empty kernel and, if the index is flat, for reading its bytes once."""
    scanned = record["points"] * record["dimensions"] if record["flat"] else 0
    return LAUNCH_US / 1e6 + scanned / MEMORY_BYTES_PER_S


def engine_row(record: Record) -> list[object]:
    def share(amount: float, per_second: float) -> str | None:
        return percent(amount / per_second / record["seconds"])

    query_bytes = 4 * record["dimensions"] + RESULT_BYTES
    lone = record.get("lone_seconds")
    return [
        record["workload"],
        share(record["operations"], FLOAT32_PER_S),
        share(record["half_operations"], FLOAT16_MATRIX_PER_S),
        share(record["int8_operations"], INT8_MATRIX_PER_S),
        share(index_bytes_read(record) + record["queries"] * query_bytes, MEMORY_BYTES_PER_S),
        percent(lone and lone_floor(record) / lone),
    ]


def show_engine(records: list[Record]) -> Iterator[str]:
    yield table(
        "Shares of the host's ceilings. Arithmetic is the operations that the batch needed, over "
        "its time. Memory counts the index, the queries and the results once each; of a flat "
        "index, only its int8 copy and the points that pass. The last column is an empty kernel's "
        "time, with that of reading any int8 copy once, over a lone query's.",
        [
            "Workload",
            f"float32, {FLOAT32_PER_S / 1e12:g} TFLOP/s",
            f"float16 matrix, {FLOAT16_MATRIX_PER_S / 1e12:g} TFLOP/s",
            f"int8 matrix, {INT8_MATRIX_PER_S / 1e12:,g} TOP/s",
            f"Memory, {MEMORY_BYTES_PER_S / 1e12:g} TB/s",
            f"One query, from {LAUNCH_US} µs",
        ],
        map(engine_row, records),
    )


def bulk_row(record: Record) -> list[object]:
    rate, query_bytes = record["queries_per_s"], 4 * record["dimensions"]
    wire_bytes = query_bytes + RESULT_BYTES + COUNT_BYTES
    return [
        record["load"],
        wire_bytes,
        percent(rate * wire_bytes / (record["connections"] * STREAM_BYTES_PER_S)),
        percent(rate * max(query_bytes, RESULT_BYTES) / COPY_BYTES_PER_S),
    ]


def single_row(record: Record) -> list[object]:
    if record["connections"] > 1 and record["offered_per_s"] is None:
        ceiling = HOST_CORES * 1e6 / LOOPBACK_TRIP_US
        formula = f"{HOST_CORES} cores ÷ {LOOPBACK_TRIP_US} µs = {ceiling:,.0f} requests/s"
        return [record["load"], formula, percent(record["requests_per_s"] / ceiling)]
    floor = LOOPBACK_TRIP_US + DEVICE_TRIP_US
    formula = f"a median of {LOOPBACK_TRIP_US} + {DEVICE_TRIP_US} µs"
    return [record["load"], formula, percent(floor / record["p50_us"])]


def show_server(records: list[Record]) -> Iterator[str]:
    yield table(
        "Shares of the host's ceilings, in bulk. Sockets count the bytes of both ways, and copies "
        "those of the busier way.",
        [
            "Run",
            "Bytes a query",
            f"Sockets, {STREAM_BYTES_PER_S / 1e9:g} GB/s each",
            f"Copies, {COPY_BYTES_PER_S / 1e9:g} GB/s",
        ],
        (bulk_row(record) for record in records if record["request_size"] > 1),
    )
    yield table(
        f"For single points. A round trip takes {LOOPBACK_TRIP_US} µs through loopback TCP, and "
        f"{DEVICE_TRIP_US} µs to the device. The rate supposes that each core makes one at a time.",
        ["Run", "Ceiling", "Share"],
        (single_row(record) for record in records if record["request_size"] == 1),
    )
