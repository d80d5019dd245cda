"""libknnd, through knn, against a server that misbehaves."""

import itertools
import socket
import struct

import pytest

from mock_server import (
    MISMATCHES,
    Mock,
    knn_with,
    lists,
    matching_by,
    packed,
    pairs,
    pieces,
    reply,
    serving,
    tallies,
)
from programs import knn
from wire import framed

GOOD = {
    "generation": 5,
    "dtype": 1,
    "counts": struct.pack("2I", 1, 1),
    "ids": struct.pack("2I", 1, 0),
    "distances": struct.pack("2f", 3, 3),
}


def ask(answer, options="", *, status):
    return knn_with(answer, f"query mock --self -k 1 --retry-time 0 {options}", status=status)


def neighbours(**changes):
    return lambda request: reply(request, neighbours=GOOD | changes)


def test_the_mock_can_answer():
    assert ask(neighbours(), status=0).stdout.endswith("0,0,1,3\n1,0,0,3\n")


FAULTS = {
    "hangs up": (lambda _: None, "lost the connection"),
    "babbles": (lambda _: framed(b"\xff\xff"), "does not speak as knnd does"),
    "claims a huge frame": (lambda _: b"\xff" * 4, "does not speak as knnd does"),
    "answers another question": (lambda request: reply(request, done={}), "does not fit"),
    "omits a row": (neighbours(counts=struct.pack("I", 1)), "does not fit"),
    "adds a row": (neighbours(counts=struct.pack("3I", 1, 1, 0)), "does not fit"),
    "exceeds k": (neighbours(counts=struct.pack("2I", 2, 0)), "does not fit"),
    "omits ids": (neighbours(ids=bytes(4)), "does not fit"),
    "omits labels": (neighbours(ids=b"", labels=bytes(8)), "does not fit"),
    "omits distances": (neighbours(distances=bytes(4)), "does not fit"),
    "continues k": (pieces(lists([1], continued=True), lists([2], [0])), "does not fit"),
    "starts elsewhere": (neighbours(first_row=1), "does not fit"),
    "changes generation": (neighbours(generation=6), "was replaced"),
    "steers the terminal": (
        lambda request: reply(request, error={"code": 99, "message": "no\x1b[2J"}),
        "no?[2J",
    ),
}


@pytest.mark.parametrize("kind", FAULTS)
def test_a_bad_reply_is_an_error_and_never_an_answer(kind):
    answer, why = FAULTS[kind]
    done = ask(answer, status=1)
    assert why in done.stderr
    assert done.stdout == ""


LISTS, COUNTS = "radius mock --self -r 9", "radius mock --self -r 9 --count"
KTH, PAIRS = "query mock --self -k 1 --kth", "pairs mock --self --edges 0,1,2"
HISTOGRAM = "histogram mock --edges 0,1,2"
MISFITS = {
    "lists that end continued": (LISTS, pieces(lists([1], [0], continued=True))),
    "no list, continued": (LISTS, pieces(lists(continued=True), lists([1], [0]))),
    "too many lists": (LISTS, pieces(lists([], [], []), lists())),
    "counts that wrap": (LISTS, pieces(lists([], [], counts=packed("I", 2**31, 2**31)))),
    "part of a count": (LISTS, pieces(lists([], [], counts=bytes(9)))),
    "lists of no type": (LISTS, pieces(lists([1], [0], dtype=0))),
    "labels for rows": (f"{LISTS} --row-numbers", pieces(lists([1], [], labels=bytes(8)))),
    "counts, continued": (COUNTS, pieces(lists([1], continued=True), lists([1], [0]))),
    "too many counts": (COUNTS, pieces(lists([], [], []))),
    "too many k-th": (KTH, pieces({"distances": bytes(12)})),
    "part of a k-th": (KTH, pieces({"distances": bytes(9)})),
    "neighbours for k-th": (KTH, neighbours()),
    "too few bins": (PAIRS, pairs(1)),
    "too many bins": (PAIRS, pairs(1, 2, 3)),
    "pairs in pieces": (PAIRS, pairs(1, 2, more=True)),
    "neighbours for pairs": (PAIRS, neighbours()),
    "pairs for lists": (LISTS, pairs(1, 2)),
    "pairs for columns": (HISTOGRAM, pairs(1, 2)),
    "no tallies": (HISTOGRAM, tallies()),
    "too many tallies": (HISTOGRAM, tallies([1, 2], [1, 2])),
    "too long a tally": (HISTOGRAM, tallies([1, 2, 3])),
    "tallies of another generation": (HISTOGRAM, tallies([1, 2], generation=6)),
}


def test_the_mock_can_match():
    with Mock(matching_by({})) as mock:
        assert mock.knn("match mock - -k 1", stdin=b"word").stdout.endswith("\n0,0,1,2,3,1\n")


@pytest.mark.parametrize("kind", MISMATCHES)
def test_matches_must_fit_their_queries(kind):
    with Mock(matching_by(*MISMATCHES[kind])) as mock:
        done = mock.knn("match mock - -k 1", stdin=b"word", status=1)
    assert "does not fit" in done.stderr and done.stdout == ""


@pytest.mark.parametrize("kind", MISFITS)
def test_a_reply_must_fit_its_question(kind):
    line, answer = MISFITS[kind]
    done = knn_with(answer, line, status=1)
    assert "does not fit" in done.stderr
    assert done.stdout == ""


@pytest.mark.parametrize(
    ("line", "answer", "why"),
    [
        (PAIRS, pairs(1, 2, generation=6), "was replaced"),
        (LISTS, pieces(lists([1]), lists([0], first_row=1, generation=6)), "was replaced"),
        (LISTS, pieces(lists([1], continued=True), lists([0], first_row=1)), "does not fit"),
    ],
)
def test_a_late_fault_leaves_no_file(here, line, answer, why):
    assert why in knn_with(answer, f"{line} -o out.csv", status=1).stderr
    assert list(here.iterdir()) == []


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


def test_a_silent_server_times_out():
    assert "timed out" in ask(lambda _: b"", "--timeout 0.5", status=1).stderr
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert "timed out" in knn("--server", address, "--timeout", 0.2, "list", status=1).stderr
