"""The daemon through loopback TCP, beside the targets for an H100's host."""

from collections.abc import Iterator

from launcher import Daemon
from markdown_table import table
from rig import Record, Rig
from stock import Workload
from traffic import Traffic

CROWD = 1000
TRICKLE_PER_S, TRICKLE_CONNECTIONS = 1000, 16
TRICKLES = ("survey27", "uniform3")  # on the bulk job's own index, and on another


def measure_alone(rig: Rig, daemon: Daemon, loads: dict[str, Traffic]) -> Iterator[Record]:
    for name, traffic in loads.items():
        with rig.attempt(name):
            yield {"load": name, **traffic.measure(daemon, 2 * rig.seconds, scan=name == "bulk 8")}


def measure_mixed(rig: Rig, daemon: Daemon, bulk: Traffic, small: Workload) -> Iterator[Record]:
    """Each is timed in a run of its own, so that the other spans the whole of its time."""
    trickle = Traffic(small, TRICKLE_CONNECTIONS, rate=TRICKLE_PER_S)
    for name, timed, other in (
        (f"{small.name} beside bulk", trickle, bulk),
        (f"bulk beside {small.name}", bulk, trickle),
    ):
        with rig.attempt(name):
            with other.running(daemon):
                found = timed.measure(daemon, 2 * rig.seconds)
            yield {"load": name, **found}


def measure(rig: Rig) -> Iterator[Record]:
    workloads = {each.name: each for each in rig.stock.get(["uniform3", "survey10", "survey27"])}
    uniform3, survey10, survey27 = workloads.values()
    loads = {
        "bulk 1": Traffic(survey10, 1, rig.stock.scaled(1_000_000)),
        "bulk 8": Traffic(survey10, 8, rig.stock.scaled(250_000)),
        "lone": Traffic(uniform3, 1),
        "crowd": Traffic(uniform3, CROWD),
        "bulk alone": Traffic(survey27, 4, rig.stock.scaled(250_000)),
    }
    with rig.attempt("the daemon"), rig.launcher.daemon() as daemon:
        for workload in workloads.values():
            daemon.knn("load", workload.name, workload.points_file)
        yield from measure_alone(rig, daemon, loads)
        for name in TRICKLES:
            yield from measure_mixed(rig, daemon, loads["bulk alone"], workloads[name])
    with rig.launcher.daemon("--no-coalesce") as daemon:
        daemon.knn("load", uniform3.name, uniform3.points_file)
        yield from measure_alone(rig, daemon, {"crowd, --no-coalesce": loads["crowd"]})


def goals(records: list[Record]) -> Iterator[list[object]]:
    loads = {record["load"]: record for record in records}

    def figure(load: str, key: str, unit: float = 1) -> float | None:
        return loads[load][key] / unit if load in loads else None

    def ratio(load: str, other: str) -> float | None:
        rate, base = (figure(each, "queries_per_s") for each in (load, other))
        return None if rate is None or base is None else rate / base

    def at_least(found: float | None, target: int) -> list[object]:
        return [found, f"≥ {target:,}", None if found is None else found >= target]

    def at_most(found: float | None, target: int) -> list[object]:
        return [found, f"≤ {target:,}", None if found is None else found <= target]

    for load, connections, target in (
        ("bulk 1", "1 connection", 15),
        ("bulk 8", "8 connections", 35),
    ):
        rate = figure(load, "queries_per_s", 1e6)
        yield [f"survey10 in bulk, {connections}", "M queries/s", *at_least(rate, target)]

    lone = "uniform3, one single-point request at a time"
    yield [lone, "Median, µs", *at_most(figure("lone", "p50_us"), 100)]
    yield [None, "p99, µs", *at_most(figure("lone", "p99_us"), 250)]

    crowd = f"uniform3, {CROWD:,} connections of single-point requests"
    yield [crowd, "Requests/s", *at_least(figure("crowd", "requests_per_s"), 400_000)]
    yield [None, "p99, ms", *at_most(figure("crowd", "p99_us", 1e3), 5)]
    yield [None, "÷ `--no-coalesce`", *at_least(ratio("crowd", "crowd, --no-coalesce"), 10)]

    for name in TRICKLES:
        mixed = f"{name}, {TRICKLE_PER_S:,} single points a second, beside survey27 in bulk"
        yield [mixed, "p99, ms", *at_most(figure(f"{name} beside bulk", "p99_us", 1e3), 5)]
        kept = ratio(f"bulk beside {name}", "bulk alone")
        yield [None, "Bulk rate kept, %", *at_least(kept and 100 * kept, 70)]


def show(records: list[Record]) -> Iterator[str]:
    yield table(
        "Timed through loopback TCP. The targets are for an H100 with 16 cores.",
        ["Load", "Figure", "Measured", "Target", "Met"],
        goals(records),
    )
    yield table(
        "The runs behind those. Times are a request's.",
        ["Run", "Workload", "Connections", "Request size", "M queries/s", "Median, µs", "p99, µs"],
        (
            [
                *(record[key] for key in ("load", "workload", "connections", "request_size")),
                record["queries_per_s"] / 1e6,
                record["p50_us"],
                record["p99_us"],
            ]
            for record in records
        ),
    )
