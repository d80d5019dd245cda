"""Servers that lie, are busy or hang up."""

import itertools
import pickle
import socket

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import knnd
from credentials import Authority
from mock_server import (
    INDEX,
    TURNING_AWAY,
    WELCOME,
    Last,
    Mock,
    lists,
    packed,
    pairs,
    pieces,
    refusal,
    reply,
    tls_as,
    usual,
)
from programs import DEADLINE, Daemon, eventually
from relay import cutting
from wire import Request, framed

TWO = np.zeros((2, 1), "f4")
GOOD = lists([0, 1], [1])


def call(scripts, method, *arguments, retry_time=DEADLINE, **options):
    """Returns the result or the error, and the mock."""
    with Mock(*scripts) as mock:
        try:
            with knnd.connect(mock.address, timeout=DEADLINE, retry_time=retry_time) as client:
                return getattr(client, method)("mock", *arguments, **options), mock
        except knnd.Error as error:
            return error, mock


def hang_up(request):
    return None


def busy(times, then=usual):
    turns = itertools.count()
    return lambda it: refusal("BUSY", "later", it.id) if next(turns) < times else then(it)


LIES = {
    "too few rows": pieces(lists([0])),
    "too many rows": pieces(lists([0], [0], [0])),
    "no rows": pieces(lists()),
    "a row twice": pieces(lists([0]), lists([0])),
    "a row skipped": pieces(lists([0], first_row=1)),
    "more than k": pieces(lists([0, 1, 2], [1])),
    "short ids": pieces(GOOD | {"ids": packed("I", 0)}),
    "no distances": pieces(GOOD | {"distances": b""}),
    "ragged counts": pieces(GOOD | {"counts": packed("I", 2, 1) + b"."}),
    "short labels": pieces(GOOD | {"labels": packed("q", 1)}),
    "continued": pieces(GOOD | {"continued": True}),
    "no type": pieces(GOOD | {"dtype": 0}),
    "two types": pieces(lists([]), lists([], first_row=1, dtype=2)),
    "no generation": pieces(GOOD | {"generation": 0}),
    "another body": usual,
    "no body": reply,
    "another id": lambda request: refusal("INVALID", "who?", 99),
    "garbage": lambda request: framed(b"\xff" * 20),
    "a vast frame": lambda request: b"HTTP/1.1 400",
}


@pytest.mark.parametrize("lie", LIES)
def test_a_reply_that_does_not_fit_is_an_error(lie):
    error, _ = call([{"query": LIES[lie]}], "query", TWO, 2)
    assert isinstance(error, knnd.ProtocolError)


@pytest.mark.parametrize(
    ("method", "question", "answer"),
    [
        ("kth", 1, pieces({"distances": packed("f", 1)})),
        ("kth", 1, pieces(lists([0], [1]))),
        ("count", 1, pieces({"counts": packed("I", 1)})),
        ("radius", 1, pieces(GOOD | {"continued": True})),
        ("radius", 1, pieces(GOOD | {"counts": packed("I", 2**32 - 1, 4)})),
        ("pairs", [0, 1, 2], pairs(1)),
        ("pairs", [0, 1], pairs(1, more=True)),
        ("pairs", [0, 1], pairs(2**63)),
    ],
)
def test_the_same_of_the_other_searches(method, question, answer):
    error, _ = call([{"query": answer}], method, TWO, question)
    assert isinstance(error, knnd.ProtocolError)


def test_two_generations_are_stale():
    answer = pieces(lists([0]), lists([0], first_row=1, generation=6))
    assert isinstance(call([{"query": answer}], "query", TWO, 2)[0], knnd.StaleError)


def test_a_later_version_is_refused():
    script = {"hello": lambda request: reply(request, welcome=WELCOME | {"protocol": 2})}
    assert "version 2" in str(call([script], "info")[0])


@pytest.mark.parametrize("retry", [False, True])
def test_an_unknown_code_goes_by_its_retry(retry):
    said = {"code": 99, "message": "new\x1b[0m", "retry": retry}
    error, _ = call([{"info": lambda request: reply(request, error=said)}], "info")
    error = pickle.loads(pickle.dumps(error))
    assert (type(error), error.code, error.retry, str(error)) == (knnd.Error, 99, retry, "new?[0m")
    outcome, _ = call([{"info": lambda _: reply(Request(id=0), error=said)}, {}], "info")
    assert isinstance(outcome, knnd.Index) == retry


def test_an_index_of_a_later_kind_is_described_and_not_guessed_at():
    said = INDEX | {"dtype": 99, "metric": 99, "placement": 99}
    script = {
        "info": lambda request: reply(request, index=said),
        "list": lambda request: reply(request, index=said, more=True) + usual(request),
    }
    with Mock(script) as mock, knnd.connect(mock.address, timeout=DEADLINE) as client:
        (index,) = client.list()
        assert index.dtype == index.metric == index.placement == "unknown"
        assert client.info("mock") == index
        with pytest.raises(knnd.UnsupportedError, match="newer knnd"):
            client.match("mock", [[1]], 1)
        with pytest.raises(knnd.UnsupportedError, match="newer knnd"):
            client.histogram("mock", 0)


def test_requests_are_pipelined_and_may_be_answered_in_any_order(small_requests):
    held = []

    def own_numbers(request):
        first = request.query.first_row
        rows = lists(*([first + row] for row in range(37)), first_row=first)
        return pieces(rows, lists(first_row=first + 37))(request)  # the last may be empty

    def backwards(request):
        held.insert(0, request)
        return b"".join(map(own_numbers, held)) if len(held) == 4 else b""

    for method in ("query", "radius"):
        held.clear()
        found, _ = call([{"query": backwards}], method, np.zeros((4 * 37, 1)), 1)
        assert found.ids.ravel().tolist() == list(range(4 * 37))


def test_more_requests_are_kept_under_way_for_a_streamed_index(small_requests):
    """Only the first is answered until fifty more have come. The next call knows from the start."""
    held = []

    def answer(request):
        rows = lists(*[[0]] * 37, first_row=request.query.first_row, streamed=True)
        held.append(pieces(rows)(request))
        return b"".join({1: held, 51: held[1:], 102: held[51:]}.get(len(held), []))

    with Mock({"query": answer}) as mock, knnd.connect(mock.address, timeout=DEADLINE) as client:
        for _ in range(2):
            assert client.query("mock", np.zeros((51 * 37, 1)), 1).ids.shape == (51 * 37, 1)


def test_a_search_goes_on_where_it_stopped_on_the_same_generation():
    first = pieces(lists([1], [2, 3], continued=True, more=True))
    second = pieces(lists([2], first_row=1, continued=True), lists([3, 4], first_row=1))
    scripts = [{"query": lambda request: Last(first(request))}, {"query": second}]
    found, mock = call(scripts, "radius", TWO, 9)
    assert (found.offsets.tolist(), found.ids.tolist()) == ([0, 1, 4], [1, 2, 3, 4])
    assert [(each.first_row, each.generation) for each in mock.got("query")] == [(0, 0), (1, 5)]

    scripts[1] = {"query": pieces(lists([2], first_row=1))}
    assert isinstance(call(scripts, "radius", TWO, 9)[0], knnd.ProtocolError)


def test_real_searches_through_a_network_that_keeps_failing(daemon, client, random, small_requests):
    points = random.random((70_000, 2))
    client.load("cut", points)
    searches = [
        (4_000, lambda by: by.query("cut", points[:500], 5).ids),
        (400, lambda by: by.pairs("cut", points[:500], [0, 0.01, 0.02]).counts),
        (900_000, lambda by: by.radius("cut", points[:3], 2).ids),
        (900_000, lambda by: np.hstack([it.ids for it in by.radius_pieces("cut", points[:3], 2)])),
    ]
    for allowance, search in searches:
        with (
            cutting(daemon, itertools.count(allowance, allowance // 4)) as (address, used),
            knnd.connect(address, retry_time=DEADLINE) as flaky,
        ):
            assert_array_equal(search(flaky), search(client))
            assert len(used) > 1


def test_a_busy_server_is_asked_again():
    assert call([{"query": busy(3, pieces(GOOD))}], "query", TWO, 2)[0].counts.tolist() == [2, 1]
    assert call([{"info": busy(2)}], "info")[0].name == "mock"
    assert call([{"drop": busy(2)}], "drop")[0] is None
    assert call([{"upload_begin": busy(2)}], "load", TWO)[0].name == "mock"
    full = {"hello": lambda request: Last(refusal("BUSY", "full"))}
    assert call([full, {"hello": hang_up}, {}], "info")[0].name == "mock"


def test_a_real_queue_that_is_full(device, small_requests):
    with (
        Daemon("--max-client-work", 50, env=device.env) as narrow,
        knnd.connect(narrow.address, retry_time=DEADLINE) as client,
    ):
        client.load("line", [(i, 0) for i in range(100)])
        with device.holding():
            search = client.start(client.query, "line", [(i % 100, 0) for i in range(2000)], 1)
            eventually(lambda: client.stats()["failed_requests"] > 0)
        assert search.result().ids.ravel().tolist() == list(range(100)) * 20


@pytest.mark.parametrize(("retry_time", "words"), [(0, "later"), (0.05, "later; gave up after")])
def test_it_gives_up(retry_time, words):
    error, mock = call([{"query": busy(np.inf)}], "query", TWO, 1, retry_time=retry_time)
    assert isinstance(error, knnd.BusyError) and error.retry and str(error).startswith(words)
    assert (len(mock.got("query")) > 1) == (retry_time > 0)


@pytest.mark.parametrize(
    ("kind", "arguments", "is_in_doubt"),
    [
        ("drop", ["drop"], True),
        ("upload_commit", ["load", TWO], True),
        ("upload_piece", ["load", TWO], False),
    ],
)
def test_what_is_not_safe_to_repeat_is_not_repeated(kind, arguments, is_in_doubt):
    error, mock = call([{kind: hang_up}, {}], *arguments)
    assert isinstance(error, knnd.ConnectionFailedError) and len(mock.got(kind)) == 1
    assert ("may have taken effect" in str(error), error.retry) == (is_in_doubt, not is_in_doubt)


def test_an_upload_that_had_not_begun_is_repeated():
    index, mock = call([{"upload_begin": hang_up}, {}], "load_parts", iter([TWO, TWO + 1]))
    assert index.name == "mock"
    assert [each.coordinates for each in mock.got("upload_piece")] == [bytes(8), packed("f", 1, 1)]


def test_where_nothing_listens_it_fails_at_once():
    with socket.socket() as deaf, pytest.raises(ConnectionError, match="refused$"):
        deaf.bind(("127.0.0.1", 0))
        knnd.connect(f"127.0.0.1:{deaf.getsockname()[1]}")


@pytest.mark.parametrize("way", TURNING_AWAY)
@pytest.mark.parametrize("tls", [False, True], ids=["plain", "TLS"])
def test_a_first_connection_that_a_proxy_drops_is_retried(tmp_path, way, tls):
    authority = Authority(tmp_path)
    options = {"tls_ca": authority.certificate} if tls else {}
    with (
        Mock(*[way] * 3, {}, tls=tls_as(authority.server()) if tls else None) as mock,
        knnd.connect(mock.address, retry_time=DEADLINE, **options) as client,
    ):
        assert client.list() == []
    assert mock.connections == 4


@pytest.mark.parametrize("retry_time", [0, 0.05])
def test_a_proxy_without_servers_is_given_up(retry_time):
    error, mock = call([{"hello": hang_up}], "info", retry_time=retry_time)
    assert isinstance(error, knnd.ConnectionFailedError)
    assert (mock.connections > 1) == ("gave up" in str(error)) == (retry_time > 0)


def test_a_client_and_a_tree_outlive_a_restart(tmp_path):
    address = f"unix:{tmp_path}/socket"
    with Daemon("--listen", address, bare=True):
        client = knnd.connect(address, retry_time=0)
        tree = knnd.KDTree([(0, 0), (3, 4)], server=address)
    with Daemon("--listen", address, bare=True), client, tree:
        assert client.list() == []
        assert tree.query((3, 5)) == (1, 1)
