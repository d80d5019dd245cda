"""knn histogram."""

import csv
import io
import shlex

import numpy as np
import pytest

from programs import knn

pytestmark = pytest.mark.data_only

STARS = b'x,"b, v",mag\n-1,0,10\n0,0,1\n1,5,100\n3,5,1000\n'


@pytest.fixture
def ask(daemon):
    daemon.knn("load", "stars", "-", stdin=STARS)
    return lambda line, **options: daemon.knn("histogram", *shlex.split(line), **options)


def load(daemon, values, dtype):
    array = io.BytesIO()
    np.save(array, np.array(values, dtype).reshape(-1, 1))
    daemon.knn("load", "values", "-", stdin=array.getvalue())


def table_of(text):
    header, *rows = csv.reader(io.StringIO(text))
    assert header == ["column", "low", "high", "count"]
    return [(float(low), float(high), int(count)) for _, low, high, count in rows]


ANSWERS = {
    "--column x --edges -1,0,3": "x,-1,0,1|x,0,3,2",
    "--column X --edges=-inf,0,inf": "x,-inf,0,1|x,0,inf,3",
    "--column 1 --bins 0:10:2": '"b, v",0,5,2|"b, v",5,10,2',
    "--column mag,x --edges 0,10": "mag,0,10,1|x,0,10,3",
    "--column mag --bins 1:100:2 --column x --edges 0,1 --log": "mag,1,10,1|mag,10,100,1|x,0,1,1",
    "--column x --bins 2": "x,-1,1,2|x,1,3.0000000000000004,2",
    "--column mag --bins 3 --log": "mag,1,10,1|mag,10,100,1|mag,100,1000.0000000000001,2",
    "--column x --bins -0.3:0.1:4": "x,-0.3,-0.2,0|x,-0.2,-0.1,0|x,-0.1,0,0|x,0,0.1,1",
    "--column x --bins -1e308:1e308:2": "x,-1e+308,0,1|x,0,1e+308,3",
    "--edges 0,2": 'x,0,2,2|"b, v",0,2,2|mag,0,2,1',
    "--column x --edges -5,5 --where mag=10:1000": "x,-5,5,2",
    "--column x --edges -5,5 --where mag=10: --where 'b, v=:5'": "x,-5,5,1",
    "--column x --bins 2 --where x=0:2": "x,0,1,1|x,1,2,1",
    "--column x --bins 1 --where x=7:8": "x,-1,3.0000000000000004,0",
}


@pytest.mark.parametrize("line", ANSWERS)
def test_answers(ask, line):
    lines = ask(f"stars {line}").stdout.splitlines()
    assert lines == ["column,low,high,count", *ANSWERS[line].split("|")]


def test_what_falls_outside_is_told(ask):
    assert ask("stars --column x,mag --edges 0,2").stderr.splitlines() == [
        "knn: column x, outside the bins: 1 below, 1 above",
        "knn: column mag, outside the bins: 0 below, 3 above",
    ]
    assert ask("stars").stderr == ""


@pytest.mark.parametrize(
    ("value", "dtype", "bins", "nth"),
    [(6.9999995, "f4", "0:7:10", 9), (7, "f4", "0:14:62", 31), (7, "f8", "0:14:62", 31)],
)
def test_a_bin_is_found_by_its_edges(daemon, value, dtype, bins, nth):
    load(daemon, [value], dtype)
    rows = table_of(daemon.knn("histogram", "values", "--bins", bins).stdout)
    assert [count for *_, count in rows] == [i == nth for i in range(len(rows))]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("values", "bins"),
    [
        (np.random.default_rng(1).normal(size=5000), 20),
        ([0.1] * 3, 1),
        ([-1e16, 1e16], 20),
        ([-0.0, 0.0], 1),
        ([], 20),
    ],
    ids=["noise", "constant", "vast", "zeros", "none"],
)
def test_the_default_bins_hold_every_point(daemon, client, values, bins, dtype):
    client.drop_if_present("values")
    load(daemon, values, dtype)
    done = daemon.knn("histogram", "values")
    low, high, counts = zip(*table_of(done.stdout), strict=True)
    edges = np.array([*low, high[-1]], dtype)
    assert len(counts) == bins and sum(counts) == len(values) and done.stderr == ""
    assert list(counts) == np.histogram(np.array(values, dtype), edges)[0].tolist()


def test_a_file_without_a_daemon(here):
    (here / "stars.csv").write_bytes(STARS.replace(b",", b"|"))
    line = "histogram --points stars.csv --delimiter | --columns mag --edges 0,50 -o out.csv"
    assert knn(*line.split()).stdout == ""
    assert (here / "out.csv").read_text() == "column,low,high,count\nmag,0,50,2\n"


REFUSALS = {
    "stars --column y": (1, "index 'stars': there is no column 'y'; its columns are x, b, v, mag"),
    "stars --where 3=0:1": (1, "no column '3'"),
    "stars --column x,0": (1, "--column has x twice"),
    "stars --where x=0: --where X=:1": (1, "--where has x twice"),
    "stars --bins 1 --bins 2": (1, "once for all 3 columns, or once for each, and not 2 times"),
    "stars --column x --log": (1, "column x starts at -1"),
    "stars --bins 100000": (1, "the bins of all columns are above the limit of 262144"),
    "absent": (1, "absent"),
    "": (2, "takes NAME or --points FILE"),
    "stars file": (2, "takes NAME or --points FILE"),
    "stars --bins 262145": (2, "at most 262144 bins"),
    "stars --bins 0": (2, "LOW:HIGH:N"),
    "stars --bins=-1:1:2 --log": (2, "LOW above 0"),
    "stars --edges 1,2 --log": (2, "--log needs --bins"),
    "stars --edges 1,": (2, "commas between"),
    "stars --where x": (2, "COLUMN=LOW:HIGH"),
    "stars --where x=1": (2, "COLUMN=LOW:HIGH"),
    "stars --where x=1:2:3": (2, "COLUMN=LOW:HIGH"),
    "stars --where x=nan:": (2, "COLUMN=LOW:HIGH"),
    "stars --where x=2:1": (2, "LOW must be below HIGH"),
    "stars --columns x": (2, "does not take --columns without --points"),
}


@pytest.mark.parametrize("line", REFUSALS)
def test_refusals_leave_no_file(ask, here, line):
    status, words = REFUSALS[line]
    assert words in ask(f"{line} -o out.csv", status=status).stderr
    assert list(here.iterdir()) == []
