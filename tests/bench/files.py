"""The report's `files` part: how fast `knn` reads each kind of file, and writes results."""

import codecs
import gzip
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

import writers
from harness import Harness, K, Record
from launcher import Daemon, MeasurementError
from markdown_table import table
from writers import Array

ROWS = 200_000  # different ones; formatting more as text would take longer than all the rest
TEXT_REPEATS, BINARY_REPEATS = 10, 50
RUNS = 3
SIDE = 1000


def text(points: Array, row: str) -> bytes:
    return "".join(row.format(*point) for point in points.tolist()).encode()


def named(points: Array) -> Array:
    return writers.records(x=points[:, 0], y=points[:, 1], z=points[:, 2])


SHORT = "{:.3f},{:.3f},{:.3f}\n"
# what it is: (its extension, how to write it)
TEXTS: dict[str, tuple[str, Callable[[Array], bytes]]] = {
    "CSV, 3 decimals": ("csv", lambda p: text(p, SHORT)),
    "CSV, 17 digits": ("csv", lambda p: text(p, "{:.17g},{:.17g},{:.17g}\n")),
    "CSV, quoted, with names": ("csv", lambda p: text(p, '"Zoë, a star","{}","{}","{}"\r\n')),
    "CSV, decimal commas": ("csv", lambda p: text(p, "{};{};{}\n").replace(b".", b",")),
    "XYZ, as NumPy saves it": ("xyz", lambda p: text(p, "{:.18e} {:.18e} {:.18e}\n")),
    "CSV, UTF-16": ("csv", lambda p: text(p, SHORT).decode().encode("utf-16-le")),
    "CSV in gzip": ("csv.gz", lambda p: gzip.compress(text(p, SHORT))),
}
BINARIES: dict[str, tuple[str, Callable[[Array], bytes]]] = {
    ".npy": ("npy", writers.npy),
    ".npy, Fortran order": ("npy", lambda p: writers.npy(np.asfortranarray(p))),
    ".npy, structured": ("npy", lambda p: writers.npy(named(p).astype("f4,>f8,f8"))),
    "FITS": ("fits", lambda p: writers.fits(named(p))),
    "LAS": ("las", lambda p: writers.las(np.rint(p * 1000))),
    "PLY, float32": ("ply", lambda p: writers.ply(named(p.astype("f4")), "binary_little_endian")),
    "PLY, with faces": ("ply", lambda p: writers.ply(named(p), "binary_big_endian", 2 * len(p))),
    "fvecs": ("fvecs", lambda p: writers.vecs(p.astype("f4"))),
    "fbin": ("fbin", lambda p: writers.fbin(p.astype("f4"))),
}


def best_time(action: Callable[[], str]) -> tuple[float, str]:
    seconds = []
    for _ in range(RUNS):
        start = time.perf_counter()
        output = action()
        seconds.append(time.perf_counter() - start)
    return min(seconds), output


def read(daemon: Daemon, name: str, file: Path, near: int, rows: int) -> Record:
    """Counting pairs with one point leaves the server little to do, and checks the values."""
    edges = f"0,{SIDE},inf"
    seconds, counts = best_time(lambda: daemon.knn("pairs", "origin", file, "--edges", edges))
    if [int(line.split(",")[2]) for line in counts.splitlines()[1:]] != [near, rows - near]:
        raise MeasurementError(f"the points were misread: {counts}")
    content = file.read_bytes()
    size = len(gzip.decompress(content) if file.suffix == ".gz" else content)
    return {"what": f"Reading {name}", "bytes": size, "rows": rows, "seconds": seconds}


def write(daemon: Daemon, name: str, queries: Path, rows: int, *options: object) -> Record:
    file = queries.with_name("results")
    seconds, _ = best_time(lambda: daemon.knn("query", "cloud", queries, "-k", K, *options, file))
    return {
        "what": f"Writing {name}",
        "bytes": file.stat().st_size,
        "rows": rows,
        "seconds": seconds,
    }


def measure(bench: Harness) -> Iterator[Record]:
    points = (
        np.random.default_rng(6).integers(SIDE * 1000, size=(bench.data.scaled(ROWS), 3)) / 1000
    )
    lengths = np.linalg.norm(points, axis=1)
    # So that no format's rounding moves a point across the edge.
    points, lengths = (each[abs(lengths - SIDE) > 0.01] for each in (points, lengths))
    near = int(np.sum(lengths < SIDE))
    with (
        bench.launcher.daemon() as daemon,
        tempfile.TemporaryDirectory(dir=bench.data.folder) as there,
    ):
        folder = Path(there)
        for index, content in (("origin", np.zeros((1, 3))), ("cloud", points + 0.25)):
            np.save(folder / "index.npy", content)
            daemon.knn("load", index, folder / "index.npy")
        for name, (extension, encode) in (TEXTS | BINARIES).items():
            file = folder / f"points.{extension}"
            repeats = TEXT_REPEATS if name in TEXTS else BINARY_REPEATS
            if name in TEXTS:
                mark = codecs.BOM_UTF16_LE if "UTF-16" in name else b""
                file.write_bytes(mark + encode(points) * repeats)
            else:
                file.write_bytes(encode(np.tile(points, (repeats, 1))))
            with bench.attempt(name):
                yield read(daemon, name, file, near * repeats, len(points) * repeats)
            file.unlink()

        queries, rows = folder / "queries.npy", len(points) * TEXT_REPEATS
        np.save(queries, np.tile(points, (TEXT_REPEATS, 1)))
        for name, options in {
            "CSV": ["-o"],
            "CSV, keeping 3 columns": ["--keep", "0,1,2", "-o"],
            ".npy": ["--out-ids"],
        }.items():
            with bench.attempt(name):
                yield write(daemon, name, queries, rows, *options)


def show(records: list[Record]) -> Iterator[str]:
    yield table(
        "Whole commands on 3-D points, with files in the page cache.",
        ["", "MB", "MB/s", "M points/s"],
        (
            [
                record["what"],
                record["bytes"] / 1e6,
                record["bytes"] / 1e6 / record["seconds"],
                record["rows"] / 1e6 / record["seconds"],
            ]
            for record in records
        ),
    )
