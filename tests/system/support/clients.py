"""The same calls of the index "mock" by both clients: libknnd, through knn, and Python.

Each client returns a call's result in the same plain form, or raises CallFailedError. knn reads its
input from the working folder."""

import json
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import knnd
from programs import DEADLINE, knn, rows_of


class CallFailedError(Exception):
    """`error` is Python's exception. knn has only its message to show."""

    def __init__(self, message, error=None):
        super().__init__(message)
        self.error = error


@dataclass(frozen=True)
class Call:
    """knn's command line and how to read its output, and the same as a function of a Client."""

    line: str
    parse: Callable
    in_python: Callable
    rows: int = 2  # of points.npy, which are 0, 1, 2...


def points(rows):
    return np.arange(float(rows)).reshape(-1, 1)


def by_knn(call, address, *, retry_time, timeout=DEADLINE, tls_ca=None, may_print=False):
    """A failure must print nothing; or with `may_print`, leave no output file."""
    np.save("points.npy", points(call.rows))
    words = [*call.line.split(), "--retry-time", retry_time, "--timeout", timeout]
    words += ["--tls-ca", tls_ca] if tls_ca else []
    words += ["-o", "out.csv"] if may_print else []
    done = knn("--server", address, *words, stdin=b"word", status=(0, 1))
    if done.returncode == 0:
        return call.parse(done.stdout)
    assert done.stdout == "" and list(Path().iterdir()) == [Path("points.npy")]
    raise CallFailedError(done.stderr.removeprefix("knn: ").strip())


def by_python(call, address, *, retry_time, timeout=DEADLINE, tls_ca=None, may_print=False):
    try:
        with knnd.connect(address, retry_time=retry_time, timeout=timeout, tls_ca=tls_ca) as client:
            return call.in_python(client, points(call.rows))
    except knnd.Error as error:
        # Dask sends errors between processes.
        raise CallFailedError(str(error), pickle.loads(pickle.dumps(error))) from error


# ---- Searches give each row's ids. The mock puts every neighbour at a distance equal to its id.


def ids_in_csv(csv):
    found = {}
    for query, rank, id, distance in rows_of(csv):
        assert (rank, distance) == (len(found.setdefault(query, [])), id)
        found[query].append(id)
    assert list(found) == list(range(len(found)))
    return list(found.values())


def ids_in_arrays(found):
    assert (found.ids == found.distances)[found.ids >= 0].all()
    return [ids[:count] for ids, count in zip(found.ids.tolist(), found.counts, strict=True)]


def ids_in_lists(found):
    assert (found.ids == found.distances).all()
    return [ids.tolist() for ids in np.split(found.ids, found.offsets[1:-1])]


def last_column(csv):
    return [float(line.split(",")[-1]) for line in csv.splitlines()[1:]]


def nearest(k, rows=2, **options):
    return Call(
        f"query mock points.npy -k {k}",
        ids_in_csv,
        lambda client, points: ids_in_arrays(client.query("mock", points, k, **options)),
        rows,
    )


def match_in_python(client, _):
    found = client.match("mock", ["word"], 1)
    arrays = found.ids, found.scores, found.distances, found.exact
    return [0, 0, *(array.item() for array in arrays)]


def load_in_python(method, given):
    def load(client, points):
        assert getattr(client, method)("mock", given(points)).name == "mock"

    return load


QUERY = nearest(2)
# knn always pins the generation that Info gave it.
PINNED_QUERY = nearest(2, generation=5)
SELF_JOIN = Call(
    "query mock --self -k 2",
    ids_in_csv,
    lambda client, _: ids_in_arrays(client.query("mock", knnd.OwnRows(), 2)),
)
KTH = Call(
    "query mock points.npy -k 1 --kth",
    last_column,
    lambda client, points: client.kth("mock", points, 1).tolist(),
)
LISTS = Call(
    "radius mock points.npy -r 9",
    ids_in_csv,
    lambda client, points: ids_in_lists(client.radius("mock", points, 9)),
)
ROW_NUMBERS = Call(
    "radius mock points.npy -r 9 --row-numbers",
    ids_in_csv,
    lambda client, points: ids_in_lists(client.radius("mock", points, 9, row_numbers=True)),
)
COUNTS = Call(
    "radius mock points.npy -r 9 --count",
    last_column,
    lambda client, points: client.count("mock", points, 9).tolist(),
)
PAIRS = Call(
    "pairs mock points.npy --edges 0,1,2",
    last_column,
    lambda client, points: client.pairs("mock", points, [0, 1, 2], generation=5).counts.tolist(),
)
HISTOGRAM = Call(
    "histogram mock --edges 0,1,2",
    last_column,
    lambda client, _: client.histogram("mock", 0, bins=[0, 1, 2]).counts.tolist(),
)
MATCH = Call(
    "match mock - -k 1",
    lambda csv: [int(cell) for cell in csv.splitlines()[1].split(",")],
    match_in_python,
)

# ---- The other calls

LIST = Call(
    "list --json",
    lambda text: [index["name"] for index in json.loads(text)],
    lambda client, _: [index.name for index in client.list()],
)
INFO = Call(
    "info mock --json",
    lambda text: json.loads(text)["name"],
    lambda client, _: client.info("mock").name,
)
STATS = Call(
    "stats --json",
    lambda text: isinstance(json.loads(text), dict),
    lambda client, _: client.stats() == {},
)
DROP = Call("drop mock", lambda _: None, lambda client, _: client.drop("mock"))
LOAD = Call("load mock points.npy", lambda _: None, load_in_python("load", lambda whole: whole))
LOAD_PARTS = Call(
    LOAD.line, LOAD.parse, load_in_python("load_parts", lambda whole: iter(np.split(whole, 2)))
)
