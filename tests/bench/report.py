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

import bystanders
import ceilings
import cliffs
import depths
import dimensions
import engine
import files
import growth
import latency
import loads
import operations
import peers
import plots
import questions
import server
import shoreline
from launcher import Launcher, MeasurementError
from rig import CORES, Record, Rig, say
from searchers import PEERS
from stock import NAMES, Stock

Tables = Callable[[list[Record]], Iterator[str]]


@dataclass(frozen=True)
class Part:
    measure: Callable[[Rig], Iterator[Record]]
    show: Tables
    ceilings: Tables | None = None
    plot: Callable[[list[Record], Path], None] | None = None


PARTS = {
    "engine": Part(engine.measure, engine.show, ceilings.show_engine),
    "server": Part(server.measure, server.show, ceilings.show_server),
    "questions": Part(questions.measure, questions.show),
    "bystanders": Part(bystanders.measure, bystanders.show),
    "latency": Part(latency.measure, latency.show, plot=plots.latency_against_load),
    "loads": Part(loads.measure, loads.show),
    "files": Part(files.measure, files.show),
    "operations": Part(operations.measure, operations.show),
    "peers": Part(peers.measure, peers.show),
    "cliffs": Part(cliffs.measure, cliffs.show),
    "depths": Part(depths.measure, depths.show),
    "growth": Part(growth.measure, growth.show),
    "dimensions": Part(dimensions.measure, dimensions.show, plot=plots.rate_against_dimension),
}


def measure(name: str, rig: Rig, device: str, folder: Path) -> None:
    """Saves after every figure, so that even a run that is killed keeps what it has."""
    start = time.monotonic()
    rig.failures = []
    records: list[Record] = []

    def save() -> None:
        setting = {"device": device, "cores": CORES, "scale": rig.stock.scale}
        saved = setting | {"failures": rig.failures, "records": records}
        (folder / f"{name}.json").write_text(json.dumps(saved, indent=1) + "\n")

    try:
        with rig.attempt(name):
            for record in PARTS[name].measure(rig):
                records.append(record)
                save()
    except Exception:
        rig.fail(traceback.format_exc())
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
    stock = Stock(args.scratch or args.folder / "workloads", args.scale, args.shoreline)
    for folder in (args.folder, stock.folder):
        folder.mkdir(parents=True, exist_ok=True)
    names = list(dict.fromkeys(args.workloads))
    if shoreline.NAME in names and not shoreline.is_readable(args.shoreline):
        say(f"skipping {shoreline.NAME}, which needs: {shoreline.INSTALL}")
        names.remove(shoreline.NAME)

    launcher = Launcher(args.build.resolve(), args.device, args.timeout)
    # NVIDIA's driver shuts down when its last user leaves, and is slow to start again.
    with launcher.daemon() as idle:
        device, gpu = idle.describe_device()
        rig = Rig(
            launcher, stock, gpu, names, args.peers, sorted(set(args.dimensions)), args.seconds
        )
        for name in args.parts or PARTS:
            measure(name, rig, device, args.folder)
            yield present(name, args.folder)


def replay(args: argparse.Namespace) -> Iterator[bool]:
    saved = [name for name in PARTS if (args.folder / f"{name}.json").exists()]
    if not saved:
        raise MeasurementError(f"{args.folder} holds no figures")
    return (present(name, args.folder) for name in args.parts or saved)


def positive(text: str) -> float:
    if not float(text) > 0:
        raise ValueError
    return float(text)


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
        default=NAMES,
        metavar="NAME",
        help=", ".join(NAMES),
    )
    option(
        "--peers",
        nargs="*",
        choices=PEERS,
        default=list(PEERS),
        metavar="NAME",
        help=", ".join(PEERS),
    )
    option("--dimensions", nargs="+", type=int, default=dimensions.DEFAULT, metavar="D")
    option(
        "--shoreline",
        type=Path,
        default=shoreline.PACKAGED,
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
