"""What durability and encryption cost."""

import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median

from markdown_table import table
from rig import K, Record, Rig
from stock import Workload
from traffic import Traffic

ROUNDS = 3
STEPS = {
    "load": "`knn load`, durably",
    "device": "A restart, until the device is open",
    "answer": "From then until the first answer",
}


def measure_restart(rig: Rig, workload: Workload, folder: Path) -> Iterator[Record]:
    options = "--data-dir", str(folder / "data")
    with rig.launcher.daemon(*options) as daemon:
        daemon.knn("load", workload.name, workload.points_file)  # compiles
        start = time.perf_counter()
        daemon.knn("load", workload.name, workload.points_file)
        yield {"step": "load", "seconds": time.perf_counter() - start}
    with rig.stock.file_of(workload.points[:1]) as query:
        for _ in range(ROUNDS):
            start = time.perf_counter()
            with rig.launcher.daemon(*options) as daemon:
                daemon.knn("query", workload.name, query, "-k", K)
                yield {"step": "answer", "seconds": time.perf_counter() - daemon.device_time}
                yield {"step": "device", "seconds": daemon.device_time - start}


def measure_tls(rig: Rig, bulk: Traffic, lone: Traffic, folder: Path) -> Iterator[Record]:
    """In turns, so that both meet the same host."""
    certificate, key = str(folder / "server.pem"), str(folder / "server.key")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=knnd"
    names = "-addext", "subjectAltName=IP:127.0.0.1"
    files = "-out", certificate, "-keyout", key
    subprocess.run([*command.split(), *names, *files], check=True, capture_output=True)
    with (
        rig.launcher.daemon() as plain,
        rig.launcher.daemon("--tls-certificate", certificate, "--tls-key", key) as secure,
    ):
        daemons = {"plain": plain, "tls": replace(secure, options=("--tls-ca", certificate))}
        for name, traffic in (("bulk", bulk), ("lone", lone)):
            for daemon in daemons.values():
                daemon.knn("load", traffic.workload.name, traffic.workload.points_file)
            for way, daemon in [*daemons.items()] * ROUNDS:
                yield {"step": f"{name} {way}", **traffic.measure(daemon, rig.seconds)}


def measure(rig: Rig) -> Iterator[Record]:
    uniform3, survey10 = rig.stock.get(["uniform3", "survey10"])
    with rig.stock.scratch() as folder:
        with rig.attempt("restarting"):
            yield from measure_restart(rig, uniform3, folder)
        bulk = Traffic(survey10, 8, rig.stock.scaled(250_000))
        yield from measure_tls(rig, bulk, Traffic(uniform3, 1), folder)


def show(records: list[Record]) -> Iterator[str]:
    def figure(step: str, key: str, unit: float = 1) -> float | None:
        found = [record[key] / unit for record in records if record["step"] == step]
        return median(found) if found else None

    yield table(
        f"uniform3 with `--data-dir`. Restarts are medians of {ROUNDS}.",
        ["Step", "Seconds"],
        ([label, figure(step, "seconds")] for step, label in STEPS.items()),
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
