"""`knn bench` and knnd-bench-engine."""

import itertools
import json
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from mock_server import Mock, lists, packed, pairs, pieces, refusal, serving
from programs import BUILD, eventually, knn, run
from wire import Client


def test_a_set_rate_does_not_wait_for_answers(faulty, device, here):
    (here / "queries.csv").write_text("1,0\n")
    bench = ["bench", "line", "queries.csv", "-k", 1, "--seconds", 1]
    slow = faulty.json(*bench, "--rate", 0.1, "--connections", 4)
    assert (slow["requests"], slow["missed"], slow["checked"]) == (1, 0, 1)
    flood = faulty.json(*bench, "--rate", 1e8)
    assert flood["requests"] + flood["missed"] == 1e8 > flood["requests"]
    assert flood["p99_us"] > 500_000  # all were due almost at once

    with Client(faulty) as client, ThreadPoolExecutor() as pool:
        before = client.stats()["queries"]
        running = pool.submit(faulty.json, *bench, "--rate", 200, "--seconds", 2)
        eventually(lambda: client.stats()["queries"] > before)
        with device.holding():
            eventually(lambda: client.stats()["open_requests"] >= 10 or running.done())
            assert not running.done()
        assert running.result()["requests"] + running.result()["missed"] == 400


def test_a_rate_beyond_reach_does_not_keep_it_from_reading(here):
    """So it hears the first timed request's refusal before each connection has 256 under way."""
    connections, turns = 400, itertools.count()

    def answer(request):
        if (turn := next(turns)) < connections:  # the warm-up
            return pieces(lists([0]))(request)
        return refusal("DEVICE", "it broke", request.id) if turn == connections else b""

    (here / "queries.csv").write_text("1\n")
    with Mock({"query": answer}) as mock:
        line = f"bench mock queries.csv -k 1 --rate 1e8 --connections {connections}"
        assert "it broke" in mock.knn(line, status=1).stderr
    assert connections < len(mock.got("query")) < 256 * connections


@pytest.mark.parametrize("load", [["--connections", 5], ["--rate", 100]])
def test_a_benchmark_ends_when_the_server_stalls(faulty, here, load):
    (here / "queries.csv").write_text("1,0\n")
    bench = ["--timeout", 1, "bench", "line", "queries.csv", "-k", 1, "--seconds", 1000, *load]
    with Client(faulty) as client, ThreadPoolExecutor() as pool:
        running = pool.submit(faulty.knn, *bench, status=1)
        eventually(lambda: client.stats()["queries"] > 10)
        faulty.process.send_signal(signal.SIGSTOP)
        try:
            assert "timed out" in running.result().stderr
        finally:
            faulty.process.send_signal(signal.SIGCONT)


@pytest.mark.usefixtures("here")
def test_both_benchmarks_check_what_they_time(daemon):
    points = np.random.default_rng(10).random((3000, 3), dtype="f4")
    np.save("points.npy", points)
    np.save("others.npy", points[::-1])
    np.save("queries.npy", points[:100].astype("f8") + 0.01)
    daemon.knn("load", "timed", "points.npy")
    bench = ["bench", "timed", "queries.npy", "-k", 5, "--seconds", 0.1, "--connections", 3]

    before = daemon.json("stats")["queries"]
    report = daemon.json(*bench, "--request-size", 150, "--verify", "points.npy")
    assert daemon.json("stats")["queries"] - before == (report["requests"] + 3) * 150
    assert report["queries_per_s"] == pytest.approx(report["requests"] * 150 / report["seconds"])
    assert 0 < report["p50_us"] <= report["p99_us"]
    assert 16 < report["checked"] <= 64
    assert (report["checked_by"], daemon.json(*bench)["checked_by"]) == ("scan", "asking again")
    assert "wrong answer" in daemon.knn(*bench, "--verify", "others.npy", status=1).stderr

    engine = run(BUILD / "knnd-bench-engine", "points.npy", "queries.npy", "-k", 5, "--json")
    alone = json.loads(engine.stdout)
    assert (alone["device"], alone["queries"], alone["checked"]) == (report["device"], 100, 16)
    assert alone["queries_per_s"] == pytest.approx(100 / alone["seconds"], rel=1e-6)


def by_rows(*counts):
    return lambda request: pairs(*(counts if request.query.coordinates else (0, 0)))(request)


@pytest.mark.parametrize(
    ("question", "right", "wrong"),
    [
        ("-k 1", pieces(lists([0])), pieces(lists([1]))),
        ("-k 1 --rate 100", pieces(lists([0])), pieces(lists([1]))),
        ("-r 9", pieces(lists([0, 1])), pieces(lists([0, 1], distances=packed("f", 0, 2)))),
        ("-r 9 --count", pieces(lists([0, 1])), pieces(lists([0]))),
        ("--edges 0,1,2", by_rows(1, 2), by_rows(2, 1)),
    ],
)
def test_a_benchmark_checks_the_answers_that_it_timed(here, question, right, wrong):
    def bench(timed, status):
        replies = itertools.chain([right], itertools.repeat(timed))  # the first warms up
        with serving(right, lambda request: next(replies)(request)) as address:
            words = f"bench mock queries.csv --seconds 0.05 {question}".split()
            return knn("--server", address, *words, status=status)

    (here / "queries.csv").write_text("3\n")
    assert "asking again" in bench(right, status=0).stdout
    failure = bench(wrong, status=1)
    assert "wrong answer" in failure.stderr
    assert failure.stdout == ""


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        (lambda request: refusal("BUSY", "the queue is full", request.id), "is full"),
        (lambda _: None, "lost the connection"),
    ],
)
def test_a_benchmark_hides_no_failure(here, answer, why):
    (here / "points.csv").write_text("1\n2\n")
    right = pieces(lists([0]))
    answers = itertools.chain([answer], itertools.repeat(right))
    with Mock({"query": right}, {"query": lambda request: next(answers)(request)}) as mock:
        done = mock.knn("bench mock points.csv -k 1 --seconds 0.05", status=1)
        assert why in done.stderr and done.stdout == ""
        done = mock.knn("bench mock x -k 1 --retry-time 1", status=2)
        assert "does not take --retry-time" in done.stderr
