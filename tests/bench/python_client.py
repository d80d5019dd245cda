#!/usr/bin/env python3
"""Bulk queries from Python beside the same from C, in turns, on one connection to one daemon.

    python_client.py BUILD [--workload NAME] [--scale S] [--try NAME=VALUE,...]...

With --replay a mock sends canned replies in place of the daemon, which shows each client's ceiling.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "client/python/src"))

import knnd
import replay
import workloads
from harness import K, say
from knnd import _question, _threads
from launcher import Launcher, MeasurementError
from markdown_table import table
from workloads import Table

NAME, CHECKED = "bench", 8
# Those that --try may set, besides reuse=1, which passes each result as the next call's `out`.
KNOBS = {"copy_threads", *_question.RequestLimits._fields}


def check(found: knnd.Neighbours, points: Table, queries: Table) -> None:
    """By a scan, which rounds in its own way."""
    for row in np.linspace(0, len(queries) - 1, CHECKED, dtype=int):
        gaps = points - queries[row]
        distances = np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
        nearest = np.sort(np.partition(distances, K)[:K])
        for given in (found.distances[row], distances[found.ids[row]]):
            if not np.allclose(given, nearest, rtol=1e-5, atol=0):
                raise MeasurementError(f"query {row} got {given}, but a scan gives {nearest}")


def time_python(
    client: knnd.Client, queries: Table, seconds: float, knobs: dict[str, int]
) -> tuple[float, knnd.Neighbours]:
    """The rate includes making each result, and freeing the one before."""
    sizes = {name: knobs[name] for name in _question.RequestLimits._fields if name in knobs}
    with (
        patch.object(_question, "KNN_LIMITS", _question.KNN_LIMITS._replace(**sizes)),
        patch.object(_question, "SHARED_KNN_LIMITS", _question.SHARED_KNN_LIMITS._replace(**sizes)),
        patch.object(_threads, "COPY_THREADS", knobs.get("copy_threads", _threads.COPY_THREADS)),
    ):
        found = client.query(NAME, queries, K)
        start, calls = time.perf_counter(), 0
        while (spent := time.perf_counter() - start) < seconds:
            found = client.query(NAME, queries, K, out=found if knobs.get("reuse") else None)
            calls += 1
    return calls * len(queries) / spent, found


def time_c(launcher: Launcher, address: str, file: Path, rows: int, seconds: float) -> float:
    """knn bench uses its arrays again, and checks a sample by asking again."""
    load = ["-k", K, "--connections", 1, "--request-size", rows, "--seconds", seconds]
    report = launcher.json("knn", "--server", address, "bench", NAME, file, *load)
    return float(report["queries_per_s"])


def knobs_of(text: str) -> dict[str, int]:
    knobs = {name: int(value) for name, value in (each.split("=") for each in text.split(","))}
    if not knobs.keys() <= KNOBS | {"reuse"}:
        raise argparse.ArgumentTypeError(f"the knobs are reuse, {', '.join(sorted(KNOBS))}")
    return knobs


def measure(args: argparse.Namespace, stack: ExitStack) -> Iterator[tuple[str, float]]:
    launcher = Launcher(args.build, args.device, timeout=300)
    points, queries = workloads.generate(args.workload, args.scale)
    queries = queries[: args.rows]
    file = Path(stack.enter_context(tempfile.TemporaryDirectory()), "queries.npy")
    np.save(file, queries)
    if args.replay:
        address = stack.enter_context(replay.serving(queries.shape[1]))
    else:
        address = stack.enter_context(launcher.daemon()).address
    client = stack.enter_context(knnd.connect(address, tls=False, shared_memory=args.shared_memory))
    if not args.replay:
        client.load(NAME, points)
    say(f"{args.workload}, {len(queries):,} queries a call, k = {K}, on {client.server.device}")

    for turn in range(args.turns):
        yield "C", time_c(launcher, address, file, len(queries), args.seconds)
        for knobs in ({}, {"reuse": 1}, *args.tries):
            rate, found = time_python(client, queries, args.seconds, knobs)
            if turn == 0 and not args.replay:
                check(found, points, queries)
            yield " ".join(["Python", *(f"{name}={value}" for name, value in knobs.items())]), rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("build", type=Path)
    parser.add_argument("--workload", choices=workloads.WORKLOADS, default="survey10")
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--rows", type=int, default=1_000_000, help="queries in each call")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--seconds", type=float, default=1.0, help="of each turn")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--shared-memory", action="store_true", help="for Python; C keeps to TCP")
    parser.add_argument("--replay", action="store_true")
    parser.add_argument("--try", dest="tries", type=knobs_of, action="append", default=[])
    rates: dict[str, list[float]] = {}
    with ExitStack() as stack:
        for client, rate in measure(parser.parse_args(), stack):
            rates.setdefault(client, []).append(rate / 1e6)
    medians = {client: statistics.median(each) for client, each in rates.items()}
    print(
        table(
            "Million queries a second, on one connection.",
            ["Client", "Median", "Least", "Most", "% of C"],
            (
                [
                    client,
                    median,
                    min(rates[client]),
                    max(rates[client]),
                    100 * median / medians["C"],
                ]
                for client, median in medians.items()
            ),
        )
    )


if __name__ == "__main__":
    main()
