"""knn with the dot metric, whose distances have either sign."""

import json

import numpy as np
import pytest

from programs import knn

pytestmark = pytest.mark.data_only

POINTS = "x,y,z\n1,0,0\n3,4,0\n0,0,0\n-0.5,0,0\n"
QUERIES = "x,y,z,r\n1,0,0,-1\n0,-1,0,-inf\n"


@pytest.fixture
def ask(daemon, here):
    (here / "points.csv").write_text(POINTS)
    (here / "queries.csv").write_text(QUERIES)
    daemon.knn("load", "dot", "points.csv", "--metric", "dot")
    return lambda line, **options: daemon.knn(*line.split(), **options)


FORMS = {
    "query dot queries.csv -k 2": "0,0,1,-3 0,1,0,-1 1,0,0,0 1,1,2,0",
    "query dot queries.csv -k 4 --kth": "0,0.5 1,4",
    "query dot queries.csv -k 4 --max-distance -1.5": "0,0,1,-3",
    "query dot --self -k 1 --max-distance=-.5": "0,0,1,-3 1,0,0,-3",
    "radius dot queries.csv -r -1": "0,0,1,-3 0,1,0,-1",
    "radius dot queries.csv -r-1e0 --count": "0,2 1,0",
    "radius dot queries.csv -r -inf --count": "0,0 1,0",
    "radius dot queries.csv --radius-column r --ids-only": "0,0,1 0,1,0",
    "pairs dot queries.csv --edges -inf,-1,0.5": "-inf,-1,1 -1,0.5,5",
    "pairs dot --self --bins -3:3:2": "-3,0,2 0,3,10",
    "histogram dot --column x --edges -1,0,9": "x,-1,0,1 x,0,9,3",
}


@pytest.mark.parametrize("line", FORMS)
def test_each_question(ask, line):
    assert ask(line).stdout.split()[1:] == FORMS[line].split()


def test_a_private_daemon(ask):
    line = "radius --points points.csv --metric dot queries.csv -r -2"
    assert knn(*line.split()).stdout.split()[1:] == ["0,0,1,-3"]


def test_info_tells_a_flat_index_from_a_tree(ask):
    ask("load tree points.csv")
    described = [json.loads(ask(f"info {name} --json").stdout) for name in ("dot", "tree")]
    assert [(it["metric"], it["flat"]) for it in described] == [("dot", True), ("euclidean", False)]
    assert ["flat", "true"] in map(str.split, ask("info dot").stdout.splitlines())


def test_a_load_may_ask_for_a_tree(ask):
    np.save("wide.npy", np.eye(3, 1025, dtype="f4"))
    described = [ask(f"load wide wide.npy --json {option}").stdout for option in ("", "--tree")]
    assert [json.loads(it)["flat"] for it in described] == [True, False]


@pytest.mark.parametrize(
    ("metric", "status", "message"),
    [("dot", 1, "the dot metric cannot have a tree"), ("match", 2, "--tree does not go with")],
)
def test_some_metrics_have_no_tree(ask, metric, status, message):
    assert message in ask(f"load dot points.csv --tree --metric {metric}", status=status).stderr


@pytest.mark.parametrize(
    "line", ["radius -r -1", "query -k 1 --max-distance -1", "pairs --edges -1,1", "bench -r -1"]
)
def test_a_negative_distance_is_a_bad_option_for_another_metric(ask, line):
    ask("load tree points.csv")
    assert "is -1, but euclidean" in ask(f"{line} tree queries.csv", status=2).stderr


def test_a_radius_is_not_in_the_unit_of_the_coordinates(ask):
    ask("load dot points.csv --metric dot --column-units km")
    line = "radius dot - --radius-column r"
    refusal = ask(line, stdin=b"x,y,z,r\nkm,km,km,m\n1,0,0,-1\n", status=1).stderr
    assert "cannot be converted to an inner product" in refusal


@pytest.mark.parametrize("question", ["-k 9", "-r -2", "-r -2 --count", "--bins -9:-2:5"])
def test_a_benchmark_scans_inner_products(ask, here, question):
    """The scan must take the vectors, as the load did, and not x and y."""
    vectors = np.random.default_rng(13).normal(size=(500, 3))
    for name, rows in ("points.csv", vectors), ("others.csv", -vectors):
        (here / name).write_text("x,y,v\n" + "".join(f'0,0,"{row}"\n' for row in rows.tolist()))
    ask("load dot points.csv --metric dot --dtype f32")
    line = f"bench dot points.csv {question} --request-size 99 --seconds 0.1 --json --verify"
    report = json.loads(ask(f"{line} points.csv").stdout)
    assert report["checked_by"] == "scan" and report["mean_count"] > 8
    assert "wrong answer" in ask(f"{line} others.csv", status=1).stderr
