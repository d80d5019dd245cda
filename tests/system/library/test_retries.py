"""libknnd, through knn, reconnecting and trying again."""

import itertools
import json
import time

import numpy as np
import pytest

from mock_server import (
    INDEX,
    TURNING_AWAY,
    WELCOME,
    Last,
    Mock,
    lists,
    pieces,
    refusal,
    reply,
    tls_as,
    usual,
)
from programs import knn, rows_of
from relay import cutting

QUERY, LISTS = "query mock --self -k 1", "radius mock --self -r 9"
LOAD = "load mock points.csv"
ANSWER = pieces(lists([1], [0]))
ROWS = [(0, 0, 1, 1), (1, 0, 0, 0)]


@pytest.fixture(autouse=True)
def points(here):
    (here / "points.csv").write_text("1\n2\n")


def hang_up(request):
    return None


def busy(request):
    return refusal("BUSY", "the queue is full", request.id)


def closing(code):
    return lambda request: Last(refusal(code, "goodbye"))


def at_first(answer, times, then=usual):
    answers = itertools.chain([answer] * times, itertools.repeat(then))
    return lambda request: next(answers)(request)


def breaking_after(*all_fields):
    return lambda request: Last(pieces(*(each | {"more": True} for each in all_fields))(request))


# ---- Connecting ----


def test_where_nothing_listens_it_fails_at_once():
    with Mock({}) as gone:
        pass
    assert "Connection refused" in gone.knn("list --retry-time 1e6", status=1).stderr


@pytest.mark.parametrize("way", TURNING_AWAY)
@pytest.mark.parametrize("tls", [False, True], ids=["plain", "TLS"])
def test_a_first_connection_that_a_proxy_drops_is_retried(authority, way, tls):
    options = f"--tls-ca {authority.certificate}" if tls else ""
    with Mock(*[way] * 3, {}, tls=tls_as(authority.server()) if tls else None) as mock:
        assert mock.knn(f"list --json --retry-time 1e6 {options}").stdout == "[]\n"
    assert mock.connections == 4


def test_a_proxy_without_servers_is_given_up():
    with Mock({"hello": hang_up}) as mock:
        assert "cannot connect to" in mock.knn("list --retry-time 0", status=1).stderr
        assert mock.connections == 1
        assert "gave up after 0.2 s" in mock.knn("list --retry-time 0.2", status=1).stderr


def test_a_first_connection_waits_for_a_busy_server():
    with Mock({"hello": closing("BUSY")}, {"hello": hang_up}, {}) as mock:
        assert mock.knn("list --json").stdout == "[]\n"
    assert mock.connections == 3


@pytest.mark.parametrize("loss", [hang_up, closing("BUSY"), closing("DEADLINE")])
@pytest.mark.parametrize(
    ("kind", "line"),
    [("list", "list"), ("info", "info mock"), ("stats", "stats"), ("query", QUERY)],
)
def test_a_safe_request_outlives_its_connection(kind, line, loss):
    with Mock({kind: loss}, {"hello": hang_up}, {"query": ANSWER}) as mock:
        assert mock.knn(line).stdout
    assert (mock.connections, len(mock.got(kind))) == (3, 2)


@pytest.mark.parametrize("code", ["DENIED", "PROTOCOL", "LIMIT"])
def test_some_hang_ups_are_final(code):
    for scripts in ([{"list": closing(code)}], [{"list": hang_up}, {"hello": closing(code)}]):
        with Mock(*scripts, {}) as mock:
            assert "goodbye" in mock.knn("list", status=1).stderr
        assert mock.connections == len(scripts)


@pytest.mark.parametrize("line", ["info mock", QUERY])
@pytest.mark.parametrize(
    ("limit", "why"),
    [("--retry-time 0.2", "gave up after 0.2 s"), ("--retry-time 1e6 --timeout 1", "timed out")],
)
def test_a_dead_server_is_given_up(line, limit, why):
    with Mock({line.split()[0]: lambda _: mock.stop_listening()}) as mock:
        error = mock.knn(f"{line} {limit}", status=1).stderr
    assert why in error and "cannot reconnect" in error


def test_a_list_that_broke_off_starts_afresh():
    def one_index(request):
        return reply(request, more=True, index=INDEX)

    first = {"list": lambda request: Last(one_index(request))}
    with Mock(first, {"list": lambda request: one_index(request) + usual(request)}) as mock:
        assert [index["name"] for index in json.loads(mock.knn("list --json").stdout)] == ["mock"]


# ---- BUSY ----


@pytest.mark.parametrize(
    ("kind", "line"), [("info", "info mock"), ("drop", "drop mock"), ("upload_begin", LOAD)]
)
def test_a_request_that_was_not_begun_is_sent_again(kind, line):
    with Mock({kind: at_first(busy, 3)}) as mock:
        mock.knn(line)
    assert (mock.connections, len(mock.got(kind))) == (1, 4)


def test_a_busy_server_is_asked_less_and_less_often():
    with Mock({"query": busy}) as mock:
        error = mock.knn(f"{QUERY} --retry-time 0.5", status=1).stderr
    assert "the queue is full; gave up after 0.5 s" in error
    assert 2 <= len(mock.got("query")) <= 8


def test_a_refused_pipeline_is_not_sent_whole_again(here):
    np.save(here / "queries.npy", np.zeros(200_000, "f4"))
    with Mock({"query": busy}) as mock:
        mock.knn("query mock queries.npy -k 1 --retry-time 0.2", status=1)
    asked = [query.first_row for query in mock.got("query")]
    assert len(asked) <= 2 * len(set(asked)) + 8


def test_a_refused_search_outlasts_a_long_drain(here):
    """The server takes one request, and refuses the rest for far longer than the retry time."""
    taken = []

    def echo(request):
        rows = [[7]] * (len(request.query.coordinates) // 4)
        return pieces(lists(*rows, first_row=request.query.first_row))(request)

    def draining(request):
        taken.append(request)
        if len(taken) == 1:
            return b""
        if len(taken) == 2:
            draining.end = time.monotonic() + 2
        if time.monotonic() < draining.end:
            return busy(request)
        return Last(echo(taken[0]) + refusal("BUSY", "the server is stopping"))

    np.save(here / "queries.npy", np.zeros(9000, "f4"))  # for two of the library's calls
    with Mock({"query": draining}, {"query": echo}) as mock:
        rows = rows_of(mock.knn("query mock queries.npy -k 1 --retry-time 1").stdout)
    assert rows == [(i, 0, 7, 7) for i in range(9000)]


@pytest.mark.parametrize("answer", [busy, hang_up])
def test_retries_can_be_turned_off(answer):
    with Mock({"query": at_first(answer, 1, then=ANSWER)}) as mock:
        mock.knn(f"{QUERY} --retry-time 0", status=1)
    assert len(mock.got("query")) == 1


@pytest.mark.parametrize("code", ["DENIED", "STORAGE", "DEVICE"])
def test_other_refusals_are_not_retried(code):
    with Mock({"info": lambda request: refusal(code, "not so", request.id)}) as mock:
        assert "not so" in mock.knn("info mock", status=1).stderr
    assert len(mock.got("info")) == 1


@pytest.mark.parametrize(("answer", "why"), [(busy, "is full"), (hang_up, "lost the connection")])
def test_a_benchmark_hides_no_failure(answer, why):
    right = pieces(lists([0]))
    with Mock({"query": right}, {"query": at_first(answer, 1, then=right)}) as mock:
        done = mock.knn("bench mock points.csv -k 1 --seconds 0.05", status=1)
        assert why in done.stderr and done.stdout == ""
        assert (
            "does not take --retry-time"
            in mock.knn("bench mock x -k 1 --retry-time 1", status=2).stderr
        )


# ---- Changes ----


@pytest.mark.parametrize("loss", [hang_up, closing("BUSY"), lambda _: b""])
@pytest.mark.parametrize(("kind", "line"), [("drop", "drop mock"), ("upload_commit", LOAD)])
def test_a_change_in_doubt_is_never_repeated(kind, line, loss):
    with Mock({kind: loss}, {}) as mock:
        assert "may have taken effect" in mock.knn(f"{line} --timeout 1", status=1).stderr
    assert (mock.connections, len(mock.got(kind))) == (1, 1)


@pytest.mark.parametrize("trouble", [busy, hang_up])
def test_rows_wait_until_their_upload_has_begun(trouble):
    with Mock({"upload_begin": at_first(trouble, 2)}) as mock:
        mock.knn(LOAD)
    accepted = [each.id for each in mock.requests if each.HasField("upload_begin")][-1]
    assert {piece.upload for piece in mock.got("upload_piece")} == {accepted}
    assert b"".join(p.coordinates for p in mock.got("upload_piece")) == np.array([1.0, 2]).tobytes()


@pytest.mark.parametrize(
    ("kind", "trouble"),
    [("upload_piece", busy), ("upload_piece", hang_up), ("upload_commit", busy)],
)
def test_later_trouble_ends_an_upload(kind, trouble):
    with Mock({kind: at_first(trouble, 1)}) as mock:
        error = mock.knn(LOAD, status=1).stderr
    assert "that ends the upload" in error and "taken effect" not in error
    assert len(mock.got(kind)) == 1
    assert len(mock.got("upload_commit")) == (kind == "upload_commit")


# ---- Going on with a search ----


def test_a_search_asks_again_only_for_what_it_lacks():
    rest = pieces(lists([0], first_row=1))
    with Mock({"query": breaking_after(lists([1]))}, {"query": rest}) as mock:
        assert rows_of(mock.knn(QUERY).stdout) == ROWS
    again = mock.got("query")[1]
    assert (again.first_row, again.own_rows, again.generation) == (1, 1, 5)


def test_a_search_never_goes_on_in_another_generation(here):
    rest = pieces(lists([0], first_row=1, generation=6))
    with Mock({"query": breaking_after(lists([1]))}, {"query": rest}) as mock:
        assert "was replaced" in mock.knn(f"{QUERY} -o out.csv", status=1).stderr
    assert not (here / "out.csv").exists()


def test_a_new_server_may_want_smaller_requests(here):
    def echo(request):
        rows = ([int(x)] for x in np.frombuffer(request.query.coordinates))
        return pieces(lists(*rows, first_row=request.query.first_row))(request)

    def narrow(request):
        return reply(request, welcome=WELCOME | {"max_frame": 2048})

    np.save(here / "queries.npy", np.arange(1000.0))
    with Mock({"query": hang_up}, {"hello": narrow, "query": echo}) as mock:
        rows = rows_of(mock.knn("query mock queries.npy -k 1").stdout)
    assert rows == [(i, 0, i, i) for i in range(1000)]
    assert len(mock.got("query")) > 4


def part(*ids):
    return lists(ids, continued=True)


@pytest.mark.parametrize(
    "rest",
    [
        [lists([1, 2, 3, 4], [7])],
        [part(1), part(2, 3), lists([4], [7])],
        [part(1, 2), part(3, 4), lists([], [7])],
        [part(), part(1, 2, 3), lists([4]), lists([7], first_row=1)],
    ],
)
def test_a_continued_list_goes_on_where_it_broke_off(rest):
    attempts = [breaking_after(part(1, 2)), breaking_after(part(1)), breaking_after(part(1, 2, 3))]
    with Mock(*({"query": each} for each in [*attempts, pieces(*rest)])) as mock:
        rows = rows_of(mock.knn(LISTS).stdout)
    assert rows == [(0, 0, 1, 1), (0, 1, 2, 2), (0, 2, 3, 3), (0, 3, 4, 4), (1, 0, 7, 7)]


def test_a_list_cannot_come_back_shorter():
    with Mock({"query": breaking_after(part(1, 2))}, {"query": ANSWER}) as mock:
        assert "does not fit" in mock.knn(LISTS, status=1).stderr


def test_hearing_the_same_again_is_no_progress():
    with Mock({"query": breaking_after(part(1, 2))}) as mock:
        assert "gave up" in mock.knn(f"{LISTS} --retry-time 0.2", status=1).stderr


@pytest.mark.parametrize(
    ("line", "allowance"),
    [
        ("query cloud --self -k 3", 150_000),
        ("query cloud --self -k 3 --kth", 100_000),
        ("radius cloud points.csv -r 9", 300_000),
        ("radius cloud --self -r 0.0001 --count", 100_000),
        ("pairs cloud --self --edges 0,0.0001,0.0002", 100),
    ],
)
def test_cuts_change_no_answer_of_the_real_daemon(daemon, client, line, allowance):
    client.load("cloud", np.random.default_rng(5).random((100_000, 1)))
    with cutting(daemon, itertools.count(allowance, allowance // 3)) as (address, used):
        answers = knn("--server", address, *line.split()).stdout
    assert len(used) > 1
    assert answers == daemon.knn(*line.split()).stdout
