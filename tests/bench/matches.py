#!/usr/bin/env python3
"""Times a match index of 1M rows x 128 columns of 256 values, beside PyTorch, at k = 100.

Ours is timed through TCP. PyTorch compares, sums and takes the top k, with all its data already on
its device, at whichever size of block suits it best. Both must find the same scores.
"""

import argparse
import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "client/python/src"))

import knnd
from harness import best_rate
from launcher import Launcher, MeasurementError
from markdown_table import table

ROWS, COLUMNS, VALUES, K = 1_000_000, 128, 256, 100
QUERIES, PEER_QUERIES, CHECKED, RUNS = 20_000, 256, 8, 3
BLOCKS = 1, 4, 16
TOLERANCES = 0, 4

Values = NDArray[np.uint8]


def bounds(queries: Values, tolerance: int) -> list[Values]:
    wide = queries.astype(int)
    return [(wide + by).clip(0, VALUES - 1).astype(np.uint8) for by in (-tolerance, tolerance)]


def check(found: knnd.Matches, rows: Values, queries: Values, tolerance: int) -> None:
    for nth, (low, high) in enumerate(zip(*bounds(queries[:CHECKED], tolerance), strict=True)):
        scores = ((rows >= low) & (rows <= high)).sum(axis=1)
        best = np.argsort(-scores, kind="stable")[:K]
        if (found.ids[nth] != best).any() or (found.scores[nth] != scores[best]).any():
            raise MeasurementError("the matches are not those of a scan")


def time_pytorch(found: knnd.Matches, rows: Values, queries: Values, tolerance: int) -> float:
    torch = import_module("torch")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    held, low, high = (
        torch.from_numpy(each).to(device) for each in (rows, *bounds(queries, tolerance))
    )

    def top(first: int, block: int) -> Any:
        least, most = low[first : first + block, None], high[first : first + block, None]
        hits = (held >= least) & (held <= most) if tolerance else held == least
        # No score outgrows a byte, and a wider sum would first copy the hits.
        return hits.view(torch.uint8).sum(dim=2, dtype=torch.uint8).topk(K).values

    def search(block: int) -> Any:
        return torch.cat([top(first, block) for first in range(0, len(queries), block)]).cpu()

    if (search(1).numpy() != found.scores[: len(queries)]).any():
        raise MeasurementError("the scores are not PyTorch's")
    return max(best_rate(partial(search, block), len(queries), RUNS) for block in BLOCKS)


def measure(client: knnd.Client, rows: Values, queries: Values, tolerance: int) -> list[object]:
    search = partial(client.match, "rows", queries, K, tolerance=tolerance)
    found = search()
    check(found, rows, queries, tolerance)
    ours = best_rate(search, len(queries), RUNS)
    if find_spec("torch") is None:
        return [f"± {tolerance}", ours, "not installed", ""]
    theirs = time_pytorch(found, rows, queries[:PEER_QUERIES], tolerance)
    return [f"± {tolerance}", ours, theirs, ours / theirs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", metavar="BUILD", type=Path, help="holds the programs")
    parser.add_argument("--device", default="auto", help="as knnd's")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies rows and queries")
    args = parser.parse_args()
    random = np.random.default_rng(8)
    rows, queries = (
        random.integers(0, VALUES, (int(count * args.scale), COLUMNS), np.uint8)
        for count in (ROWS, QUERIES)
    )
    launcher = Launcher(args.build.resolve(), args.device, timeout=600)
    try:
        with launcher.daemon() as daemon, knnd.connect(daemon.address) as client:
            client.load("rows", rows, metric="match")
            lines = [measure(client, rows, queries, tolerance) for tolerance in TOLERANCES]
    except (MeasurementError, knnd.Error) as failure:
        sys.exit(f"matches.py: {failure}")
    header = ["Tolerance", "knnd", "PyTorch", "Ratio"]
    print(table(f"Queries a second, among {len(rows):,} rows.", header, lines), end="")


if __name__ == "__main__":
    main()
