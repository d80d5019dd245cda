#!/usr/bin/env python3
"""Measures the figures of docs/performance.md, and prints them as Markdown tables.

Each part saves its figures in FOLDER as PART.json, and its plot, if any, as PART.svg. A failed
measurement or a wrong answer loses only its own figure, and makes the exit status 1.
"""

import argparse
import json
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import ceilings
import embeddings
import engine_parts
import files
import jobs
import peers
import plots
import questions
import server_parts
from harness import CORES, Harness, Record, positive, say
from launcher import Launcher, MeasurementError
from searchers import PEERS, FlashLib
from workloads import (
    NAMES,
    SHORELINE,
    SHORELINE_FILE,
    SHORELINE_INSTALL,
    USUAL,
    WorkloadCache,
    can_read_shoreline,
)

Tables = Callable[[list[Record]], Iterator[str]]


@dataclass(frozen=True)
class Part:
    measure: Callable[[Harness], Iterator[Record]]
    show: Tables
    ceilings: Tables | None = None
    plot: Callable[[list[Record], Path], None] | None = None
    workloads: tuple[str, ...] = (*USUAL, SHORELINE)  # without --workloads


PARTS = {
    "engine": Part(engine_parts.measure_engine, engine_parts.show_engine, ceilings.show_engine),
    "server": Part(server_parts.measure_server, server_parts.show_server, ceilings.show_server),
    "questions": Part(questions.measure, questions.show),
    "bystanders": Part(server_parts.measure_bystanders, server_parts.show_bystanders),
    "latency": Part(
        server_parts.measure_latency, server_parts.show_latency, plot=plots.latency_against_load
    ),
    "loads": Part(server_parts.measure_loads, server_parts.show_loads),
    "files": Part(files.measure, files.show),
    "operations": Part(server_parts.measure_operations, server_parts.show_operations),
    "peers": Part(peers.measure, peers.show),
    "jobs": Part(jobs.measure, jobs.show),
    "embeddings": Part(
        embeddings.measure, embeddings.show, embeddings.show_ceilings, workloads=embeddings.NAMES
    ),
    "cliffs": Part(engine_parts.measure_cliffs, engine_parts.show_cliffs),
    "depths": Part(engine_parts.measure_depths, engine_parts.show_depths),
    "growth": Part(engine_parts.measure_growth, engine_parts.show_growth),
    "dimensions": Part(
        engine_parts.measure_dimensions,
        engine_parts.show_dimensions,
        plot=plots.rate_against_dimension,
    ),
}


def measure(name: str, bench: Harness, device: str, folder: Path) -> None:
    """Saves after every figure, so that even a run that is killed keeps what it has."""
    start = time.monotonic()
    bench.failures = []
    records: list[Record] = []

    def save() -> None:
        setting = {"device": device, "cores": CORES, "scale": bench.data.scale}
        saved = setting | {"failures": bench.failures, "records": records}
        (folder / f"{name}.json").write_text(json.dumps(saved, indent=1) + "\n")

    try:
        with bench.attempt(name):
            for record in PARTS[name].measure(bench):
                records.append(record)
                save()
    except Exception:
        bench.fail(traceback.format_exc())
    save()
    say(f"{name} took {time.monotonic() - start:.0f} s")


def present(name: str, folder: Path) -> bool:
    """Prints and draws a part from its JSON alone. Returns whether nothing in it failed."""
    part, saved = PARTS[name], json.loads((folder / f"{name}.json").read_text())
    records = saved["records"]
    print(f"## {name}: {saved['device']}, {saved['cores']} cores, scale {saved['scale']:g}\n")
    try:
        sys.stdout.writelines(part.show(records))
        if part.ceilings and saved["device"] == ceilings.DEVICE:
            sys.stdout.writelines(part.ceilings(records))
        if part.plot and records:
            if find_spec("matplotlib"):
                part.plot(records, folder / f"{name}.svg")
            else:
                say(f"skipping the plot of {name}: Python has no module named matplotlib")
    except Exception:
        saved["failures"].append(traceback.format_exc())
    sys.stdout.writelines(f"**Failed:** {failure}\n\n" for failure in saved["failures"])
    sys.stdout.flush()
    return not saved["failures"]


def run(args: argparse.Namespace) -> Iterator[bool]:
    data = WorkloadCache(args.scratch or args.folder / "workloads", args.scale, args.shoreline)
    for folder in (args.folder, data.folder):
        folder.mkdir(parents=True, exist_ok=True)
    available = set(NAMES)
    if SHORELINE in (args.workloads or NAMES) and not can_read_shoreline(args.shoreline):
        say(f"skipping {SHORELINE}, which needs: {SHORELINE_INSTALL}")
        available.remove(SHORELINE)

    launcher = Launcher(args.build.resolve(), args.device, args.timeout)
    # NVIDIA's driver shuts down when its last user leaves, and is slow to start again.
    with launcher.daemon() as idle:
        device, gpu = idle.describe_device()
        dimensions = sorted(set(args.dimensions))
        bench = Harness(launcher, data, gpu, [], args.peers, dimensions, args.jobs, args.seconds)
        for name in args.parts or PARTS:
            wanted = dict.fromkeys(args.workloads or PARTS[name].workloads)
            bench.names = [workload for workload in wanted if workload in available]
            measure(name, bench, device, args.folder)
            yield present(name, args.folder)


def replay(args: argparse.Namespace) -> Iterator[bool]:
    saved = [name for name in PARTS if (args.folder / f"{name}.json").exists()]
    if not saved:
        raise MeasurementError(f"{args.folder} holds no figures")
    return (present(name, args.folder) for name in args.parts or saved)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("build", metavar="BUILD", type=Path, help="the folder that holds the programs")
    option("folder", metavar="FOLDER", type=Path, help="for the figures and the plots")
    option("parts", metavar="PART", nargs="*", help=f"default: all of {', '.join(PARTS)}")
    option("--replay", action="store_true", help="measure nothing: print and draw FOLDER's figures")
    option("--device", default="auto", help="as knnd's")
    option("--scale", type=positive, default=1.0, help="multiplies the points and the queries")
    option("--seconds", type=positive, default=1.0, help="multiplies each measurement's length")
    option("--timeout", type=positive, default=60.0, help="seconds for any one step (default: 60)")
    option(
        "--workloads",
        nargs="+",
        choices=NAMES,
        metavar="NAME",
        help=f"{', '.join(NAMES)} (default: all, but the embeddings only in their own part)",
    )
    modules = [*PEERS, FlashLib.module]
    option(
        "--peers",
        nargs="*",
        choices=modules,
        default=modules,
        metavar="NAME",
        help=", ".join(modules),
    )
    option(
        "--jobs",
        nargs="+",
        choices=jobs.JOBS,
        default=jobs.USUAL,
        metavar="JOB",
        help=f"{', '.join(jobs.JOBS)} (default: all but the last)",
    )
    option("--dimensions", nargs="+", type=int, default=engine_parts.DIMENSIONS, metavar="D")
    option(
        "--shoreline",
        type=Path,
        default=SHORELINE_FILE,
        metavar="FILE",
        help="default: %(default)s",
    )
    option(
        "--scratch",
        type=Path,
        metavar="DIR",
        help="for generated files (default: FOLDER/workloads)",
    )
    args = parser.parse_intermixed_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"there is no part named {unknown.pop()}: choose from {', '.join(PARTS)}")
    return args


def main() -> None:
    args = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no daemon outlives us
    try:
        outcomes = list(replay(args) if args.replay else run(args))
    except (MeasurementError, OSError) as failure:
        sys.exit(f"report.py: {failure}")
    sys.exit(0 if all(outcomes) else 1)


if __name__ == "__main__":
    main()
