"""The latency of single-point requests, as their rate rises to all that the daemon can take."""

from collections.abc import Iterator
from dataclasses import replace

from markdown_table import table
from rig import Record, Rig
from traffic import Traffic

WORKLOAD = "uniform3"
CONNECTIONS = 1000
# name: (the daemon's options, loads as shares of its highest rate)
DAEMONS = {
    "default": ((), (0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9)),
    "--no-coalesce": (("--no-coalesce",), (0.1, 0.5, 0.9)),
}


def measure(rig: Rig) -> Iterator[Record]:
    (workload,) = rig.stock.get([WORKLOAD])
    flood = Traffic(workload, CONNECTIONS)
    for name, (options, shares) in DAEMONS.items():
        with rig.attempt(name), rig.launcher.daemon(*options) as daemon:
            daemon.knn("load", workload.name, workload.points_file)
            highest = flood.measure(daemon, rig.seconds)
            for share in shares:
                paced = replace(flood, rate=max(round(share * highest["requests_per_s"]), 1))
                with rig.attempt(f"{name} at {paced.rate} requests a second"):
                    yield {"daemon": name, **paced.measure(daemon, rig.seconds)}
            yield {"daemon": name, **highest}


def show(records: list[Record]) -> Iterator[str]:
    yield table(
        f"Single points of {WORKLOAD} on {CONNECTIONS:,} connections, timed through loopback TCP.",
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
