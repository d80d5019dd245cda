"""knn radius and pairs, the forms of query, and the options of an index."""

import contextlib
import fcntl
import json
import os
import pty
import resource
import struct
import subprocess
import termios
from pathlib import Path

import numpy as np
import pytest

from programs import BUILD, DEADLINE, knn, rows_of, run

BIG = 2**53 + 1
LONG = 70_000  # more than the daemon puts in one piece of a list


@pytest.fixture
def ask(daemon, here):
    """Runs one line. "trio" and "named" have three points, 5 apart, and the second has labels."""
    (here / "trio.csv").write_text(f"id,x,y\n{BIG},0,0\n-1,3,4\n7,6,8\n")
    daemon.knn("load", "trio", "trio.csv", "--columns", "x,y")
    daemon.knn("load", "named", "trio.csv", "--id-column", "id")
    return lambda line, stdin="", **options: daemon.knn(
        *line.split(), stdin=stdin.encode(), **options
    )


@pytest.fixture
def axis(ask):
    """The index "axis" of the points (i, 0), i < LONG."""
    np.save("axis.npy", np.stack([np.arange(LONG), np.zeros(LONG)], 1))
    ask("load axis axis.npy")


def table_in(path):
    return np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2)


QUERIES = "0,0\n100,100\n3,4\n"
FORMS = {
    "radius trio - -r 4.9": "query,rank,id,distance 0,0,0,0 2,0,1,0",
    "radius trio - -r 5 --ids-only": "query,rank,id 0,0,0 0,1,1 2,0,1 2,1,0 2,2,2",
    "radius trio - -r 5 --count": "query,count 0,2 1,0 2,3",
    "radius trio --self -r 5": "query,rank,id,distance 0,0,1,5 1,0,0,5 1,1,2,5 2,0,1,5",
    "radius trio --self -r inf --count": "query,count 0,2 1,2 2,2",
    "radius named - -r 0": f"query,rank,id,distance 0,0,{BIG},0 2,0,-1,0",
    "radius named - -r 0 --row-numbers --ids-only": "query,rank,id 0,0,0 2,0,1",
    "query named --self -k 1 --ids-only": f"query,rank,id 0,0,-1 1,0,{BIG} 2,0,-1",
    "query named --self -k 1 --row-numbers": "query,rank,id,distance 0,0,1,5 1,0,0,5 2,0,1,5",
    "query trio - -k 3 --kth --max-distance 20": "query,distance 0,10 1,inf 2,5",
    "query trio --self -k 2 --kth": "query,distance 0,10 1,5 2,10",
    "pairs trio - --edges 0,5,10": "low,high,count 0,5,2 5,10,3",
    "pairs named --self --bins 0:15:3": "low,high,count 0,5,0 5,10,4 10,15,2",
    "pairs trio --self --bins 0.1:100:3 --log": "low,high,count 0.1,1,0 1,10,4 10,100,2",
}


@pytest.mark.parametrize("line", FORMS)
def test_each_form_of_results(ask, line):
    text = FORMS[line].replace(" ", "\n") + "\n"
    assert ask(line, QUERIES).stdout == text
    assert ask(f"{line} -o out.csv", QUERIES).stdout == ""
    assert Path("out.csv").read_text() == text


@pytest.mark.parametrize("line", [line for line in FORMS if " - " in line])
def test_no_queries_and_bad_queries(ask, line):
    header, *rows = ask(line).stdout.split()
    assert header == FORMS[line].split()[0]
    assert rows == (["0,5,0", "5,10,0"] if "pairs" in line else [])
    assert "row 1, column 0" in ask(f"{line} -o out.csv", "0,0\nnan,0\n", status=1).stderr
    assert os.listdir() == ["trio.csv"]


def test_arrays_of_labels_and_of_kth_distances(ask):
    ask("query named - -k 2 --max-distance 4 --out-ids ids.npy", QUERIES)
    assert np.load("ids.npy").tolist() == [[BIG, -1], [-1, -1], [-1, -1]]
    ask("query named --self -k 2 --out-distances far.npy")
    assert np.load("far.npy").tolist() == [[5, 10], [5, 5], [5, 10]]
    assert (
        ask("query named - -k 2 --kth --max-distance 9 --out-distances far.npy", QUERIES).stdout
        == ""
    )
    assert np.load("far.npy").tolist() == [5, np.inf, 5]


@pytest.mark.parametrize(("dtype", "digits"), [("f4", 9), ("f8", 17)])
def test_numbers_are_written_as_printf_writes_them(ask, dtype, digits):
    random = np.random.default_rng(13)
    decades = np.array([f"1e{power}" for power in range(-6, 12)], dtype)
    beside = [np.nextafter(decades, factor * decades) for factor in (0, 1, 2)]
    ties = random.integers(1, 2**20, 20_000) / 2.0 ** random.integers(0, 30, 20_000)
    values = np.concatenate([[0], *beside, ties, 10 ** random.uniform(-6, 11, 20_000)], dtype=dtype)
    np.save("values.npy", values)
    ends = (-(2**63), 2**63 - 1)
    load = f"load origin - --metric chebyshev --id-column 0 --dtype f{8 * values.itemsize}"
    ask(load, "".join(f"{id},0\n" for id in ends))
    assert ask("query origin values.npy -k 2").stdout.split()[1:] == [
        f"{row},{rank},{id},{value:.{digits}g}"
        for row, value in enumerate(values.tolist())
        for rank, id in enumerate(ends)
    ]


def test_a_radius_for_each_query(ask):
    line = "radius named - --count --radius-column"
    done = ask(f"{line} r", "id,r,y,x\n1,0,0,0\n2,5,0,0\n3,inf,0,0\n")
    assert done.stdout == "query,count\n0,1\n1,2\n2,3\n"
    assert "taking columns x, y; radii from r; leaving out id" in done.stderr
    for bad in ("-1", "", "nan"):
        assert "row 1" in ask(f"{line} 2", f"0,0,1\n0,0,{bad}\n", status=1).stderr
    assert (
        "line 2, column 2: '5km' is not a radius"
        in ask(f"{line} 2", "0,0,1\n0,0,5km\n", status=1).stderr
    )
    assert "no column 'r'" in ask(f"{line} r", "x,y\n0,0\n", status=1).stderr


@pytest.mark.usefixtures("axis")
def test_many_queries_stay_in_order(ask):
    rows = np.arange(150_000)
    centres, radii = 10 + rows * 7919 % (LONG - 20), rows % 3
    np.save("queries.npy", np.stack([radii, centres, 0 * rows], 1).astype("f4"))
    ask("radius axis queries.npy --radius-column 0 --count -o counts.csv")
    assert np.array_equal(table_in("counts.csv"), np.stack([rows, 2 * radii + 1], 1))

    ask("radius axis queries.npy --radius-column 0 -o lists.csv")
    query, rank, id, distance = table_in("lists.csv").astype(int).T
    assert np.array_equal(query, np.repeat(rows, 2 * radii + 1))
    assert np.array_equal(id, centres[query] + np.array([0, -1, 1, -2, 2])[rank])
    assert np.array_equal(distance, (rank + 1) // 2)

    done = ask("pairs axis queries.npy --columns 1,2 --edges 0.5,1.5,3.5")
    assert done.stdout.split()[1:] == ["0.5,1.5,300000", "1.5,3.5,600000"]
    assert f"150000 below, {150_000 * (LONG - 7)} above" in done.stderr


@pytest.mark.usefixtures("axis")
def test_a_list_longer_than_a_piece(ask):
    ask(f"radius axis - -r {LONG} -o out.csv", "0,0\n-1e9,0\n-9,0\n")
    expected = [(0, i, i, i) for i in range(LONG)] + [(2, i, i, i + 9) for i in range(LONG - 8)]
    assert np.array_equal(table_in("out.csv"), expected)


@pytest.mark.usefixtures("axis")
@pytest.mark.unsanitized  # sanitizers reserve terabytes of addresses
def test_results_larger_than_memory(ask):
    limit = 80 << 20
    small = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit))}
    ask("query axis - -k 65536 --out-ids ids.npy", "0,0\n" * 170, **small)
    assert Path("ids.npy").stat().st_size > limit
    assert (np.load("ids.npy") == np.arange(65536)).all()
    text = ask("radius axis - -r inf --ids-only", "0,0\n" * 100, **small).raw
    assert len(text) > limit
    assert text.count(b"\n") == 100 * LONG + 1


@pytest.mark.usefixtures("axis")
def test_lists_and_their_reader(daemon, ask):
    full = ask("radius axis --self -r inf -o /dev/full", status=1).stderr
    assert full == "knn: /dev/full: No space left on device\n"
    radius = f"{BUILD / 'knn'} --server {daemon.address} --timeout 3 radius axis --self -r 4"
    assert run("sh", "-c", f"{radius} | (sleep 4; wc -l)").stdout == f"{8 * LONG - 20 + 1}\n"


def on_a_terminal(daemon, line, columns):
    """Its standard output, and the lines that stay on a terminal that is its standard error."""
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    command = [BUILD / "knn", "--server", daemon.address, *line.split()]
    out = subprocess.check_output(command, stderr=terminal, timeout=DEADLINE, text=True)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as stream:
        while more := stream.read(4096):
            shown += more
    return out, [line.split("\x1b[K")[-1] for line in shown.decode().split("\r\n")[:-1]]


def test_bars_are_drawn_on_a_terminal_alone(daemon, ask):
    line = "pairs trio --self --edges 0,2.5,10,20"
    piped = ask(line)
    assert piped.stderr == "knn: pairs outside the bins: 0 below, 0 above\n"
    out, shown = on_a_terminal(daemon, line, 36)
    assert out == piped.stdout
    assert shown == [
        "  0 to 2.5  0 |",
        "2.5 to 10   4 |####################",
        " 10 to 20   2 |##########",
        piped.stderr.strip(),
    ]


def test_each_column_has_its_own_bars(daemon):
    daemon.knn("load", "drawn", "-", stdin=b"a,b\n0,0\n0,1\n1,9\n")
    assert on_a_terminal(daemon, "histogram drawn --edges 0,1,2", 22)[1] == [
        *("", "a", "0 to 1  2 |##########", "1 to 2  1 |#####"),
        *("", "b", "0 to 1  1 |##########", "1 to 2  1 |##########"),
        "knn: column b, outside the bins: 0 below, 1 above",
    ]


def test_the_labels_of_bars_have_the_digits_they_need(daemon):
    daemon.knn("load", "dates", "-", stdin=b"2460000.5\n2460001.25\n")
    assert on_a_terminal(daemon, "histogram dates --bins 2460000.5:2460001.5:2", 38)[1][2:] == [
        "2460000.5 to 2460001    1 |##########",
        "  2460001 to 2460001.5  1 |##########",
    ]


@pytest.mark.parametrize(
    ("options", "described", "listed", "distance"),
    [
        ("", {"metric": "euclidean", "box": [], "labelled": False}, "euclidean no none", 5),
        ("--id-column id", {"labelled": True}, "euclidean yes none", 5),
        ("--dtype f32", {"lowest": [3, 4], "highest": [3, 4]}, "euclidean no none", 5),
        ("--box 100.00000000000001", {"box": [100.00000000000001] * 2}, "euclidean no 100", 5),
        ("--metric manhattan", {"metric": "manhattan"}, "manhattan no none", 7),
        ("--metric chebyshev", {"metric": "chebyshev"}, "chebyshev no none", 4),
        ("--box 4", {"box": [4, 4]}, "euclidean no 4", 1),
        ("--box 3,0", {"box": [3, None]}, "euclidean no 3,inf", 4),
        ("--box inf,4", {"box": [None, 4]}, "euclidean no inf,4", 3),
    ],
)
def test_an_index_is_loaded_and_shown_with_its_options(
    daemon, ask, options, described, listed, distance
):
    ask(f"load shown - --columns x,y {options}", "id,x,y\n0,3,4\n")
    assert described.items() <= daemon.json("info", "shown").items()
    assert daemon.json("info", "shown") in daemon.json("list")
    header, *lines = (line.split() for line in ask("list").stdout.splitlines())
    row = dict(zip(header, next(line for line in lines if line[0] == "shown"), strict=True))
    assert [row["METRIC"], row["LABELLED"], row["BOX"]] == listed.split()
    assert rows_of(ask("query shown - -k 1", "0,0\n").stdout) == [(0, 0, 0, distance)]


def test_options_that_do_not_fit_the_data(ask):
    assert (
        "2 dimensions, but --box has 3" in ask("load bad - --box 1,2,3", "0,0\n", status=1).stderr
    )
    assert "row 1" in ask("load bad - --metric cosine", "0,1\n0,0\n", status=1).stderr
    assert "sphere" in ask("radius trio --self -r 1 --unit km", status=1).stderr


def test_swapped_columns_are_not_for_skipping(ask):
    line, cities = "load bad - --metric sphere --columns 0,1", "48.9,2.4\n35.7,139.7\n"
    refusal = ask(line, cities, status=1).stderr
    assert "swapped" in refusal and "--columns" in refusal and "--skip-invalid" not in refusal
    assert "longitude comes first" in ask(f"{line} --skip-invalid", cities).stderr
    unchosen = ask("load bad - --metric sphere --skip-invalid", cities, status=1).stderr
    assert "if the latitude does, --columns '1,0'" in unchosen
    for swapped in "0,90\n0,-90.5\n", "-90,360\n":
        assert "--columns" in ask(line, swapped, status=1).stderr
    for wrong_either_way in "0,nan\n", "1e200,90\n", "0,1e200\n", "0,-999\n", "91,91\n":
        assert "--skip-invalid" in ask(line, wrong_either_way, status=1).stderr


KM = 6371.0088 * np.pi / 180


@pytest.mark.parametrize(
    ("unit", "degree"), [("deg", 1), ("arcmin", 60), ("arcsec", 3600), ("km", KM), ("m", 1000 * KM)]
)
def test_units_apply_to_questions_and_answers(ask, unit, degree):
    np.save("sky.npy", np.array([(0, 1), (0, 3)], "f4"))
    assert "2 x 2 f64" in ask("load sky sky.npy --metric sphere").stderr
    for line in (f"query -k 2 --max-distance {2 * degree}", f"radius -r {2 * degree}"):
        found = rows_of(ask(f"{line} sky - --unit {unit}", "0,0\n").stdout)
        assert found == [(0, 0, 0, pytest.approx(degree))]
    binned = ask(f"pairs sky - --bins 0:{6 * degree}:3 --unit {unit}", "0,0\n").stdout
    assert [line.split(",")[2] for line in binned.split()[1:]] == ["1", "1", "0"]


@pytest.mark.parametrize(
    ("line", "queries", "results"),
    [
        ("--self --id-column id --radius-column r", "", "0,0,9 2,0,7"),
        ("--self --id-column 0 --radius-column 3", "", "0,0,9 2,0,7"),
        ("points.csv --id-column 0 --radius-column 3", "", "0,0,7 0,1,9 2,0,9 2,1,7 3,0,10"),
        ("- --id-column id --radius-column r", "r,a,b\n1,3,4\n", "0,0,9"),
        ("- --id-column id --points-columns x,y -r 1", "a,id,b\n3,0,4\n", "0,0,9"),
        ("- --id-column 0 --points-columns x,y -r 1", "3,4\n", "0,0,9"),
        ("- --id-column 0 --points-columns x,y -r 1", "99,3,4\n", "0,0,9"),
    ],
)
def test_a_private_daemon_shares_columns_between_its_files(here, line, queries, results):
    (here / "points.csv").write_text("id,x,y,r\n7,0,0,5\n8,,,\n9,3,4,6\n10,9,9,1\n")
    words = f"radius --points points.csv --skip-invalid --ids-only {line}".split()
    done = knn(*words, stdin=queries.encode())
    assert done.stdout.split()[1:] == results.split()


@pytest.fixture
def bench(ask):
    """Times the index "timed" of a grid, on which every query has four neighbours within 1."""
    x, y = np.mgrid[:40, :40].reshape(2, -1)
    np.save("grid.npy", np.stack([x, y, BIG + x * y], 1))
    np.save("other.npy", np.stack([2 * x, y, x], 1))
    np.save("queries.npy", np.random.default_rng(11).integers(1, 38, (100, 2)) + 0.5)
    return lambda line, **options: ask(
        f"bench timed queries.npy --seconds 0.1 --connections 2 --request-size 33 {line}", **options
    )


@pytest.mark.data_only
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize(
    "question",
    ["-k 4", "-k 4 --ids-only", "-r 1", "-r 1 --row-numbers", "-r 1 --count", "--bins 0.1:1.2:3"],
)
def test_a_benchmark_of_each_question(ask, bench, metric, question):
    ask(f"load timed grid.npy --id-column 2 --metric {metric}")
    for verify, source in (("", "asking again"), ("--verify grid.npy --id-column 2", "scan")):
        report = json.loads(bench(f"{question} {verify} --json").stdout)
        assert (report["mean_count"], report["checked_by"]) == (4, source)
        assert report["checked"] > 16
    wrong = bench(f"{question} --verify other.npy --id-column 2", status=1)
    assert "wrong answer" in wrong.stderr


@pytest.mark.data_only
@pytest.mark.parametrize("question", ["-k 40", "-r 0.1", "--bins 0.01:0.5:9 --log"])
@pytest.mark.parametrize("options", ["--box 0.7,0,0.4 --dtype f32", "--box 0.7 --metric manhattan"])
def test_a_benchmark_scans_with_the_daemons_rounding(ask, options, question):
    np.save("points.npy", np.random.default_rng(12).normal(size=(9000, 3)))
    ask(f"load timed points.npy {options}")
    line = f"bench timed points.npy {question} --request-size 99 --seconds 0.1 --json"
    report = json.loads(ask(f"{line} --verify points.npy").stdout)
    assert report["checked_by"] == "scan"
    assert report["mean_count"] > 10


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--id-column 2", "labels"),
        ("--metric cosine --skip-invalid", "cosine"),
        ("--metric sphere", "sphere"),
    ],
)
def test_a_benchmark_refuses_what_it_cannot_scan(ask, bench, options, reason):
    ask(f"load timed grid.npy --columns 0,1 {options}")
    assert reason in bench("-r 1 --verify grid.npy --points-columns 0,1", status=1).stderr
    assert "asking again" in bench("-r 1").stdout
