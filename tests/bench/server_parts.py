"""The parts of the report that time a daemon through loopback TCP."""

import shutil
import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from harness import Harness, K, Record, Traffic
from launcher import Daemon
from markdown_table import at_least, at_most, table
from workloads import Workload

# ---- server ----


MANY_CONNECTIONS = 1000
SINGLES_PER_S, SINGLES_CONNECTIONS = 1000, 16
SINGLES_WORKLOADS = ("survey27", "uniform3")  # on the bulk job's own index, and on another


def measure_alone(bench: Harness, daemon: Daemon, loads: dict[str, Traffic]) -> Iterator[Record]:
    for name, traffic in loads.items():
        with bench.attempt(name):
            yield {
                "load": name,
                **traffic.measure(daemon, 2 * bench.seconds, scan=name == "bulk 8"),
            }


def measure_mixed(
    bench: Harness, daemon: Daemon, bulk: Traffic, small: Workload
) -> Iterator[Record]:
    """Each is timed in a run of its own, so that the other spans the whole of its time."""
    singles = Traffic(small, SINGLES_CONNECTIONS, rate=SINGLES_PER_S)
    for name, timed, other in (
        (f"{small.name} beside bulk", singles, bulk),
        (f"bulk beside {small.name}", bulk, singles),
    ):
        with bench.attempt(name):
            with other.running(daemon):
                found = timed.measure(daemon, 2 * bench.seconds)
            yield {"load": name, **found}


def measure_server(bench: Harness) -> Iterator[Record]:
    """The daemon through loopback TCP, beside the targets for an H100's host."""
    workloads = {each.name: each for each in bench.data.get(["uniform3", "survey10", "survey27"])}
    uniform3, survey10, survey27 = workloads.values()
    loads = {
        "bulk 1": Traffic(survey10, 1, bench.data.scaled(1_000_000)),
        "bulk 8": Traffic(survey10, 8, bench.data.scaled(250_000)),
        "lone": Traffic(uniform3, 1),
        "crowd": Traffic(uniform3, MANY_CONNECTIONS),
        "bulk alone": Traffic(survey27, 4, bench.data.scaled(250_000)),
    }
    with bench.attempt("the daemon"), bench.launcher.daemon() as daemon:
        for workload in workloads.values():
            daemon.knn("load", workload.name, workload.points_file)
        yield from measure_alone(bench, daemon, loads)
        for name in SINGLES_WORKLOADS:
            yield from measure_mixed(bench, daemon, loads["bulk alone"], workloads[name])
    with bench.launcher.daemon("--no-coalesce") as daemon:
        daemon.knn("load", uniform3.name, uniform3.points_file)
        yield from measure_alone(bench, daemon, {"crowd, --no-coalesce": loads["crowd"]})


def goals(records: list[Record]) -> Iterator[list[object]]:
    loads = {record["load"]: record for record in records}

    def figure(load: str, key: str, unit: float = 1) -> float | None:
        return loads[load][key] / unit if load in loads else None

    def ratio(load: str, other: str) -> float | None:
        rate, base = (figure(each, "queries_per_s") for each in (load, other))
        return None if rate is None or base is None else rate / base

    for load, connections, target in (
        ("bulk 1", "1 connection", 15),
        ("bulk 8", "8 connections", 35),
    ):
        rate = figure(load, "queries_per_s", 1e6)
        yield [f"survey10 in bulk, {connections}", "M queries/s", *at_least(rate, target)]

    lone = "uniform3, one single-point request at a time"
    yield [lone, "Median, µs", *at_most(figure("lone", "p50_us"), 100)]
    yield [None, "p99, µs", *at_most(figure("lone", "p99_us"), 250)]

    crowd = f"uniform3, {MANY_CONNECTIONS:,} connections of single-point requests"
    yield [crowd, "Requests/s", *at_least(figure("crowd", "requests_per_s"), 400_000)]
    yield [None, "p99, ms", *at_most(figure("crowd", "p99_us", 1e3), 5)]
    yield [None, "÷ `--no-coalesce`", *at_least(ratio("crowd", "crowd, --no-coalesce"), 10)]

    for name in SINGLES_WORKLOADS:
        mixed = f"{name}, {SINGLES_PER_S:,} single points a second, beside survey27 in bulk"
        yield [mixed, "p99, ms", *at_most(figure(f"{name} beside bulk", "p99_us", 1e3), 5)]
        kept = ratio(f"bulk beside {name}", "bulk alone")
        yield [None, "Bulk rate kept, %", *at_least(kept and 100 * kept, 70)]


def show_server(records: list[Record]) -> Iterator[str]:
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


# ---- bystanders ----


SHELL_POINTS, SHELL_QUERIES = 2_000_000, 50_000
BYSTANDERS_PER_S = 250
# The connections, and the question.
COSTLY_CALLS: dict[str, tuple[int, tuple[object, ...]]] = {
    f"k = {K}": (1, ("-k", K)),
    f"k = {K}, on 8 connections": (8, ("-k", K)),
    "k = 2,000": (1, ("-k", 2000)),
    "Radius counts": (1, ("-r", 1, "--count")),
    "Pair counts": (1, ("--bins", "0.999999:1.000001:20")),
}


def measure_bystanders(bench: Harness) -> Iterator[Record]:
    """A lone query's time, beside calls that must read every point.

    The points lie on a sphere, and the costly queries at its centre.
    """
    points = np.random.default_rng(22).normal(size=(bench.data.scaled(SHELL_POINTS), 3))
    points = (points / np.linalg.norm(points, axis=1, keepdims=True)).astype(np.float32)
    centres = np.zeros((bench.data.scaled(SHELL_QUERIES), 3), np.float32)
    with (
        bench.data.file_of(points) as points_file,
        bench.data.file_of(centres) as centres_file,
        bench.launcher.daemon() as daemon,
    ):
        usual = Workload("shell", points_file, points_file)
        costly = replace(usual, queries_file=centres_file)
        daemon.knn("load", usual.name, points_file)
        for name, (connections, question) in COSTLY_CALLS.items():
            with bench.attempt(name):
                # Its kernels are compiled, and quick queries have made the batches large.
                Traffic(usual, 1, question=question).measure(daemon, bench.seconds / 10)
                Traffic(usual, 1, len(centres)).measure(daemon, bench.seconds / 4)
                call = Traffic(costly, connections, len(centres), question=question)
                with call.running(daemon, warm=False):
                    found = Traffic(usual, 4, rate=BYSTANDERS_PER_S).measure(
                        daemon, 2 * bench.seconds
                    )
                yield {"beside": name, **found}


def show_bystanders(records: list[Record]) -> Iterator[str]:
    yield table(
        f"{BYSTANDERS_PER_S} single points a second, beside calls whose queries are equally far "
        "from all points.",
        ["The costly call", "Median, ms", "p99, ms"],
        ([record["beside"], record["p50_us"] / 1e3, record["p99_us"] / 1e3] for record in records),
    )


# ---- latency ----


LATENCY_WORKLOAD = "uniform3"
LATENCY_CONNECTIONS = 1000
# name: (the daemon's options, loads as shares of its highest rate)
LATENCY_DAEMONS = {
    "default": ((), (0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9)),
    "--no-coalesce": (("--no-coalesce",), (0.1, 0.5, 0.9)),
}


def measure_latency(bench: Harness) -> Iterator[Record]:
    """The latency of single-point requests, as their rate rises to the daemon's limit."""
    (workload,) = bench.data.get([LATENCY_WORKLOAD])
    unlimited = Traffic(workload, LATENCY_CONNECTIONS)
    for name, (options, shares) in LATENCY_DAEMONS.items():
        with bench.attempt(name), bench.launcher.daemon(*options) as daemon:
            daemon.knn("load", workload.name, workload.points_file)
            highest = unlimited.measure(daemon, bench.seconds)
            for share in shares:
                paced = replace(unlimited, rate=max(round(share * highest["requests_per_s"]), 1))
                with bench.attempt(f"{name} at {paced.rate} requests a second"):
                    yield {"daemon": name, **paced.measure(daemon, bench.seconds)}
            yield {"daemon": name, **highest}


def show_latency(records: list[Record]) -> Iterator[str]:
    yield table(
        f"Single points of {LATENCY_WORKLOAD} on {LATENCY_CONNECTIONS:,} connections, "
        "timed through loopback TCP.",
        ["Daemon", "Offered, requests/s", "Answered, requests/s", "Median, µs", "p99, µs"],
        (
            [
                record["daemon"],
                record["offered_per_s"] or "no limit",
                *(record[key] for key in ("requests_per_s", "p50_us", "p99_us")),
            ]
            for record in records
        ),
    )


# ---- loads ----


LOAD_WORKLOADS = ("uniform3", "survey10")
CACHE_STATES = {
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


def measure_loads(bench: Harness) -> Iterator[Record]:
    """How long `knn load` takes, by what has been compiled before."""
    workloads = bench.workloads(*LOAD_WORKLOADS)
    with bench.data.scratch() as caches:
        env = {
            "CACHE_DIRECTORY": caches / "knnd",
            "CUDA_CACHE_PATH": caches / "nvidia",
            "POCL_CACHE_DIR": caches / "pocl",
            "XDG_CACHE_HOME": caches,
        }
        with bench.launcher.daemon(env=env) as daemon:
            yield from time_loads(daemon, workloads, "cold")
        with bench.launcher.daemon(env=env) as daemon:
            yield from time_loads(daemon, workloads, "restarted")
            yield from time_loads(daemon, workloads, "again")
        if env["CACHE_DIRECTORY"].exists():  # PoCL keeps nothing there
            shutil.rmtree(env["CACHE_DIRECTORY"])
            with bench.launcher.daemon(env=env) as daemon:
                yield from time_loads(daemon, workloads, "driver")


def show_loads(records: list[Record]) -> Iterator[str]:
    seconds = {(record["workload"], record["state"]): record["seconds"] for record in records}
    names = dict.fromkeys(record["workload"] for record in records)
    yield table(
        "Seconds for `knn load` from a `.npy` file, from its start to its exit.",
        ["Kernels", *names],
        (
            [label, *(seconds.get((name, state)) for name in names)]
            for state, label in CACHE_STATES.items()
            if any((name, state) in seconds for name in names)
        ),
    )


# ---- operations ----


ROUNDS = 3
RESTART_STEPS = {
    "load": "`knn load`, durably",
    "device": "A restart, until the device is open",
    "answer": "From then until the first answer",
}


def measure_restart(bench: Harness, workload: Workload, folder: Path) -> Iterator[Record]:
    options = "--data-dir", str(folder / "data")
    with bench.launcher.daemon(*options) as daemon:
        daemon.knn("load", workload.name, workload.points_file)  # compiles
        start = time.perf_counter()
        daemon.knn("load", workload.name, workload.points_file)
        yield {"step": "load", "seconds": time.perf_counter() - start}
    with bench.data.file_of(workload.points[:1]) as query:
        for _ in range(ROUNDS):
            start = time.perf_counter()
            with bench.launcher.daemon(*options) as daemon:
                daemon.knn("query", workload.name, query, "-k", K)
                yield {"step": "answer", "seconds": time.perf_counter() - daemon.device_time}
                yield {"step": "device", "seconds": daemon.device_time - start}


def measure_tls(bench: Harness, bulk: Traffic, lone: Traffic, folder: Path) -> Iterator[Record]:
    """In turns, so that both meet the same host."""
    certificate, key = str(folder / "server.pem"), str(folder / "server.key")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=knnd"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    files = "-out", certificate, "-keyout", key
    subprocess.run([*command.split(), *names, *files], check=True, capture_output=True)
    with (
        bench.launcher.daemon() as plain,
        bench.launcher.daemon("--tls-certificate", certificate, "--tls-key", key) as secure,
    ):
        daemons = {"plain": plain, "tls": replace(secure, options=("--tls-ca", certificate))}
        for name, traffic in (("bulk", bulk), ("lone", lone)):
            for daemon in daemons.values():
                daemon.knn("load", traffic.workload.name, traffic.workload.points_file)
            for way, daemon in [*daemons.items()] * ROUNDS:
                yield {"step": f"{name} {way}", **traffic.measure(daemon, bench.seconds)}


def measure_operations(bench: Harness) -> Iterator[Record]:
    """What durability and encryption cost."""
    uniform3, survey10 = bench.data.get(["uniform3", "survey10"])
    with bench.data.scratch() as folder:
        with bench.attempt("restarting"):
            yield from measure_restart(bench, uniform3, folder)
        bulk = Traffic(survey10, 8, bench.data.scaled(250_000))
        yield from measure_tls(bench, bulk, Traffic(uniform3, 1), folder)


def show_operations(records: list[Record]) -> Iterator[str]:
    def figure(step: str, key: str, unit: float = 1) -> float | None:
        found = [record[key] / unit for record in records if record["step"] == step]
        return median(found) if found else None

    yield table(
        f"uniform3 with `--data-dir`. Restarts are medians of {ROUNDS}.",
        ["Step", "Seconds"],
        ([label, figure(step, "seconds")] for step, label in RESTART_STEPS.items()),
    )
    yield table(
        f"Through loopback TCP. Medians of {ROUNDS}.",
        ["Load", "Plain", "TLS"],
        (
            [label, *(figure(f"{load} {way}", key, unit) for way in ("plain", "tls"))]
            for label, load, key, unit in (
                ("survey10 in bulk on 8 connections, M queries/s", "bulk", "queries_per_s", 1e6),
                ("One uniform3 query at a time, median µs", "lone", "p50_us", 1),
            )
        ),
    )
