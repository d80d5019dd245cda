"""Both clients against servers that lie, are busy or hang up: one table of cases for the two."""

import socket
import time
from dataclasses import KW_ONLY, dataclass, field

import numpy as np
import pytest

import knnd
from clients import (
    COUNTS,
    DROP,
    HISTOGRAM,
    INFO,
    KTH,
    LIST,
    LISTS,
    LOAD,
    LOAD_PARTS,
    MATCH,
    PAIRS,
    PINNED_QUERY,
    QUERY,
    ROW_NUMBERS,
    SELF_JOIN,
    STATS,
    Call,
    CallFailedError,
    by_knn,
    by_python,
    nearest,
    points,
)
from mock_server import (
    INDEX,
    WELCOME,
    Fatal,
    Last,
    Mock,
    close_at_once,
    lists,
    packed,
    pairs,
    pieces,
    refusal,
    reply,
    reset_at_once,
    reset_on_hearing,
    tls_as,
    usual,
)
from programs import DEADLINE
from wire import Request, framed

pytestmark = pytest.mark.usefixtures("here")
both_clients = pytest.mark.parametrize("client", [by_knn, by_python], ids=["knn", "python"])


@dataclass
class Differs:
    """An expectation that is not the same for the two clients."""

    by_knn: object
    by_python: object


def expected(value, client):
    return getattr(value, client.__name__) if isinstance(value, Differs) else value


@dataclass
class Fails:
    """Python's exception and its `retry`, and a pattern for the message of either client."""

    kind: type
    words: str | Differs
    retry: bool = False
    is_late: bool = False  # good answers came first, which knn may have printed


@dataclass
class Case:
    """A call, the Mock's script for each connection, and the result or failure to expect."""

    call: Call
    scripts: list
    outcome: object
    _: KW_ONLY
    retry_time: float = DEADLINE
    timeout: float = DEADLINE
    connections: int | Differs | None = None
    sent: dict = field(default_factory=dict)  # requests of each kind: a number or a range
    check: object = None  # a predicate of the Mock, afterwards
    only: object = None  # the one client to which the case applies


# ---- What the servers do ----


def hang_up(request):
    return None


def say_nothing(request):
    return b""


def die(request):
    return Fatal()


def refuse(code, message):
    return lambda request: refusal(code, message, request.id)


busy = refuse("BUSY", "the queue is full")


def closing(code):
    return lambda request: Last(refusal(code, "goodbye"))


def new_error(retry, id=None):
    """An error whose code no client knows, and whose message would steer a terminal."""
    error = {"code": 99, "message": "new\x1b[2J", "retry": retry}
    return lambda request: reply(request if id is None else Request(id=id), error=error)


def welcome(**changes):
    return lambda request: reply(request, welcome=WELCOME | changes)


def breaking_after(*all_fields):
    return lambda request: Last(pieces(*(each | {"more": True} for each in all_fields))(request))


def part(*ids, **changes):
    return lists(ids, continued=True, **changes)


def echo(request):
    """Each query's one neighbour is its own coordinate."""
    query = request.query
    rows = ([int(x)] for x in np.frombuffer(query.coordinates, f"f{4 * query.dtype}"))
    return pieces(lists(*rows, first_row=query.first_row))(request)


def echoed(rows):
    return [[row] for row in range(rows)]


def one_index(request):
    return reply(request, more=True, index=INDEX)


def tallies(*columns, generation=5):
    listed = [{"counts": packed("Q", *counts)} for counts in columns]
    return lambda request: reply(request, tallies={"generation": generation, "tallies": listed})


def matches(*all_changes):
    """An answer to one query, in a Matches for each of these changes to a good one."""
    good = {"generation": 5, "counts": packed("I", 1), "exact": b"\1"}
    good |= {"ids": packed("I", 1), "scores": packed("I", 2), "distances": packed("I", 3)}
    return lambda request: b"".join(
        reply(request, more=nth < len(all_changes), matches=good | changes)
        for nth, changes in enumerate(all_changes, 1)
    )


def answering(call, answer, outcome, **options):
    """A case of one answer to a search, which the client must not retry."""
    script = {"query": answer, "histogram": answer, "match": answer}
    if call is MATCH:
        script["info"] = lambda request: reply(request, index=INDEX | {"dtype": 5, "metric": 5})
    return Case(call, [script], outcome, connections=1, **options)


def resuming(call, *answers, outcome, **options):
    """A case in which each connection has the next answer to a search."""
    return Case(call, [{"query": answer} for answer in answers], outcome, **options)


# ---- What the clients must have sent ----


def resumed_at_row_1(mock):
    """The second query starts at the row that was lacking, on the generation that answered."""
    first, again = mock.got("query")
    return (first.first_row, again.first_row, again.generation) == (0, 1, 5)


def sent_rows_to_the_last_upload(mock):
    accepted = [each.id for each in mock.requests if each.HasField("upload_begin")][-1]
    sent = mock.got("upload_piece")
    rows = b"".join(piece.coordinates for piece in sent)
    return {piece.upload for piece in sent} == {accepted} and rows == points(2).tobytes()


def resent_few(mock):
    asked = [query.first_row for query in mock.got("query")]
    return len(asked) <= 2 * len(set(asked)) + 8


# ---- The cases ----

GOOD, GOOD_IDS = lists([0, 1], [1]), [[0, 1], [1]]
ANSWER = pieces(GOOD)
MISFIT = Fails(knnd.ProtocolError, "does not fit")
LATE_MISFIT = Fails(knnd.ProtocolError, "does not fit", is_late=True)
NOT_KNND = Fails(knnd.ProtocolError, Differs("does not speak as knnd does", "is it knnd|malformed"))
STALE = Fails(knnd.StaleError, "was replaced")
LATE_STALE = Fails(knnd.StaleError, "was replaced", is_late=True)
TIMED_OUT = Fails(knnd.DeadlineError, "timed out", retry=True)


def lost(words, retry=True, **options):
    return Fails(knnd.ConnectionFailedError, words, retry, **options)


def changed(**changes):
    return pieces(GOOD | changes)


# These show that the mock can answer, so that a case below fails for its own reason.
GOOD_ANSWERS = {
    "neighbours": answering(QUERY, ANSWER, GOOD_IDS),
    "own rows": answering(SELF_JOIN, ANSWER, GOOD_IDS),
    "k-th distances": answering(KTH, pieces({"distances": packed("f", 3, 4)}), [3, 4]),
    "lists": answering(ROW_NUMBERS, ANSWER, GOOD_IDS),
    "counts": answering(COUNTS, pieces({"counts": packed("I", 3, 4)}), [3, 4]),
    "pairs": answering(PAIRS, pairs(3, 4), [3, 4]),
    "tallies": answering(HISTOGRAM, tallies([3, 4]), [3, 4]),
    "matches": answering(MATCH, matches({}), [0, 0, 1, 2, 3, 1]),
    "an empty last piece": answering(QUERY, pieces(GOOD, lists(first_row=2)), GOOD_IDS),
}

BAD_REPLIES = {
    "garbage": answering(QUERY, lambda _: framed(b"\xff" * 20), NOT_KNND),
    "a cut field": answering(QUERY, lambda _: framed(b"\xff\xff"), NOT_KNND),
    "the largest frame": answering(QUERY, lambda _: b"\xff" * 4, NOT_KNND),
    "HTTP": answering(QUERY, lambda _: b"HTTP/1.1 400", NOT_KNND),
    "an id that was never sent": answering(
        QUERY, lambda _: refusal("INVALID", "who?", 99), Fails(knnd.ProtocolError, "to no request")
    ),
    "a later version": Case(
        INFO, [{"hello": welcome(protocol=2)}], Fails(knnd.ProtocolError, "version 2")
    ),
    "no body": answering(QUERY, reply, MISFIT),
    "another body": answering(QUERY, usual, MISFIT),
    # Neighbours
    "no rows": answering(QUERY, pieces(lists()), MISFIT),
    "too few rows": answering(QUERY, pieces(lists([0])), MISFIT),
    "too many rows": answering(QUERY, pieces(lists([0], [0], [])), MISFIT),
    "a row twice": answering(QUERY, pieces(lists([0]), lists([0])), MISFIT),
    "a row skipped": answering(QUERY, pieces(lists([0], first_row=1)), MISFIT),
    "rows from elsewhere": answering(QUERY, changed(first_row=1), MISFIT),
    "more than k": answering(QUERY, pieces(lists([0, 1, 2], [])), MISFIT),
    "too few counts": answering(QUERY, changed(counts=packed("I", 2)), MISFIT),
    "part of a count": answering(QUERY, changed(counts=GOOD["counts"] + b"."), MISFIT),
    "too few ids": answering(QUERY, changed(ids=bytes(4)), MISFIT),
    "too few labels": answering(QUERY, changed(ids=b"", labels=bytes(8)), MISFIT),
    "too few labels beside ids": answering(QUERY, changed(labels=bytes(8)), MISFIT),
    "too few distances": answering(QUERY, changed(distances=bytes(4)), MISFIT),
    "no distances": answering(QUERY, changed(distances=b""), MISFIT),
    "k, continued": answering(QUERY, pieces(part(1), lists([2], [0])), MISFIT),
    "k that ends continued": answering(QUERY, changed(continued=True), MISFIT),
    "no type": answering(QUERY, changed(dtype=0), MISFIT),
    "two types": answering(QUERY, pieces(lists([]), lists([], first_row=1, dtype=2)), MISFIT),
    "no generation": answering(QUERY, changed(generation=0), MISFIT),
    "not the pinned generation": answering(PINNED_QUERY, changed(generation=6), STALE),
    "two generations": answering(
        QUERY, pieces(lists([0]), lists([0], first_row=1, generation=6)), STALE
    ),
    # K-th distances and counts
    "too few k-th": answering(KTH, pieces({"distances": bytes(4)}), MISFIT),
    "too many k-th": answering(KTH, pieces({"distances": bytes(12)}), MISFIT),
    "part of a k-th": answering(KTH, pieces({"distances": bytes(9)}), MISFIT),
    "neighbours for k-th": answering(KTH, pieces(lists([0], [1])), MISFIT),
    "too few radius counts": answering(COUNTS, pieces({"counts": packed("I", 1)}), MISFIT),
    "too many radius counts": answering(COUNTS, pieces(lists([], [], [])), MISFIT),
    "counts, continued": answering(COUNTS, pieces(part(1), lists([1], [0])), MISFIT),
    # Lists
    "lists that end continued": answering(LISTS, changed(continued=True), MISFIT),
    "no list, continued": answering(LISTS, pieces(lists(continued=True), GOOD), MISFIT),
    "too many lists": answering(LISTS, pieces(lists([], [], []), lists()), MISFIT),
    "counts that wrap to 0": answering(
        LISTS, pieces(lists([], [], counts=packed("I", 2**31, 2**31))), MISFIT
    ),
    "counts that wrap to 3": answering(LISTS, changed(counts=packed("I", 2**32 - 1, 4)), MISFIT),
    "part of a list's count": answering(LISTS, pieces(lists([], [], counts=bytes(9))), MISFIT),
    "lists of no type": answering(LISTS, changed(dtype=0), MISFIT),
    "labels for rows": answering(ROW_NUMBERS, pieces(lists([1], [], labels=bytes(8))), MISFIT),
    "pairs for lists": answering(LISTS, pairs(1, 2), MISFIT),
    "a list left unfinished": answering(
        LISTS, pieces(part(1), lists([0], first_row=1)), LATE_MISFIT
    ),
    "lists of two generations": answering(
        LISTS, pieces(lists([1]), lists([0], first_row=1, generation=6)), LATE_STALE
    ),
    # Pair counts
    "too few bins": answering(PAIRS, pairs(1), MISFIT),
    "too many bins": answering(PAIRS, pairs(1, 2, 3), MISFIT),
    "pairs in pieces": answering(PAIRS, pairs(1, 2, more=True), MISFIT),
    "neighbours for pairs": answering(PAIRS, ANSWER, MISFIT),
    "pairs of another generation": answering(PAIRS, pairs(1, 2, generation=6), LATE_STALE),
    "pairs beyond int64": answering(PAIRS, pairs(2**63, 0), MISFIT, only=by_python),
    # Histograms
    "pairs for columns": answering(HISTOGRAM, pairs(1, 2), MISFIT),
    "no tallies": answering(HISTOGRAM, tallies(), MISFIT),
    "too many tallies": answering(HISTOGRAM, tallies([1, 2], [1, 2]), MISFIT),
    "too long a tally": answering(HISTOGRAM, tallies([1, 2, 3]), MISFIT),
    "tallies of another generation": answering(HISTOGRAM, tallies([1, 2], generation=6), MISFIT),
    # Matches
    "matches for no row": answering(MATCH, matches({"counts": b""}), MISFIT),
    "matches for two rows": answering(MATCH, matches({"counts": packed("I", 1, 0)}), MISFIT),
    "a piece too many of matches": answering(MATCH, matches({}, {"first_row": 1}), MISFIT),
    "more matches than k": answering(MATCH, matches({"counts": packed("I", 2)}), MISFIT),
    "matches from elsewhere": answering(MATCH, matches({"first_row": 1}), MISFIT),
    "part of a match's label": answering(MATCH, matches({"labels": bytes(4)}), MISFIT),
    **{
        f"matches without {array}": answering(MATCH, matches({array: b""}), MISFIT)
        for array in ("ids", "scores", "distances", "exact")
    },
}

REFUSALS = {
    **{
        f"{code} is not retried": Case(
            INFO, [{"info": refuse(code, "not so")}], Fails(kind, "not so"), sent={"info": 1}
        )
        for code, kind in [
            ("DENIED", knnd.DeniedError),
            ("STORAGE", knnd.StorageError),
            ("DEVICE", knnd.DeviceError),
        ]
    },
    **{
        f"an unknown code, with retry={retry}": answering(
            QUERY, new_error(retry), Fails(knnd.Error, r"^new\?\[2J$", retry), sent={"query": 1}
        )
        for retry in (False, True)
    },
    **{
        f"a busy {kind} is sent again": Case(
            call,
            [{kind: [busy, busy, busy, answer]}],
            result,
            connections=Differs(1, None),
            sent={kind: 4},
        )
        for call, kind, answer, result in [
            (QUERY, "query", ANSWER, GOOD_IDS),
            (INFO, "info", usual, "mock"),
            (DROP, "drop", usual, None),
            (LOAD, "upload_begin", usual, None),
        ]
    },
    "a busy server is asked less and less often": answering(
        QUERY,
        busy,
        Fails(knnd.BusyError, "^the queue is full; gave up after 0.5 s", retry=True),
        retry_time=0.5,
        sent={"query": range(2, 9)},
    ),
    "a refused pipeline is not sent whole again": answering(
        nearest(1, rows=200_000),
        busy,
        Fails(knnd.BusyError, "gave up", retry=True),
        retry_time=0.2,
        check=resent_few,
    ),
    "BUSY, with retries off": answering(
        QUERY,
        [busy, ANSWER],
        Fails(knnd.BusyError, "^the queue is full$", retry=True),
        retry_time=0,
        sent={"query": 1},
    ),
}

LOSSES = {"a hang-up": hang_up, "BUSY": closing("BUSY"), "DEADLINE": closing("DEADLINE")}
FINAL = {"DENIED": knnd.DeniedError, "PROTOCOL": knnd.ProtocolError, "LIMIT": knnd.LimitError}
GIVEN_UP = lost(Differs("cannot reconnect.*gave up after 0.2 s", "refused; gave up after 0.2 s"))
TIMED_OUT_RETRYING = Fails(
    knnd.DeadlineError, Differs("timed out.*cannot reconnect", "timed out"), retry=True
)
CONNECTIONS = {
    "a first connection waits for a busy server": Case(
        LIST, [{"hello": closing("BUSY")}, {"hello": hang_up}, {}], [], connections=3
    ),
    "a proxy without servers, with retries off": Case(
        LIST,
        [{"hello": hang_up}],
        lost(Differs("^(?!.*gave up)cannot connect to", "closed the connection$")),
        retry_time=0,
        connections=1,
    ),
    "a proxy without servers is given up": Case(
        LIST,
        [{"hello": hang_up}],
        lost("gave up after 0.2 s"),
        retry_time=0.2,
        check=lambda mock: mock.connections > 1,
    ),
    "no Welcome": Case(LIST, [{"hello": say_nothing}], TIMED_OUT, timeout=0.2),
    "no answer": answering(QUERY, say_nothing, TIMED_OUT, timeout=1),
    "a hang-up, with retries off": answering(
        QUERY,
        [hang_up, ANSWER],
        lost(Differs("lost the connection", "closed the connection")),
        retry_time=0,
        sent={"query": 1},
    ),
    **{
        f"{kind} outlives {name}": Case(
            call,
            [{kind: loss}, {"hello": hang_up}, {"query": ANSWER}],
            result,
            connections=3,
            sent={kind: 2},
        )
        for name, loss in LOSSES.items()
        for call, kind, result in [
            (LIST, "list", []),
            (INFO, "info", "mock"),
            (STATS, "stats", True),
            (QUERY, "query", GOOD_IDS),
        ]
    },
    **{
        f"closing with {code} is final {when}": Case(
            LIST, [*scripts, {}], Fails(kind, "goodbye"), connections=len(scripts)
        )
        for code, kind in FINAL.items()
        for when, scripts in [
            ("at first", [{"list": closing(code)}]),
            ("on reconnecting", [{"list": hang_up}, {"hello": closing(code)}]),
        ]
    },
    "closing with an unknown code that may pass": Case(
        INFO, [{"info": new_error(True, id=0)}, {}], "mock", connections=2
    ),
    "closing with an unknown code that is final": Case(
        INFO, [{"info": new_error(False, id=0)}, {}], Fails(knnd.Error, "new"), connections=1
    ),
    **{
        f"a server that dies at {kind} {ending}": Case(call, [{kind: die}], outcome, **limit)
        for call, kind in [(INFO, "info"), (QUERY, "query")]
        for ending, limit, outcome in [
            ("is given up", {"retry_time": 0.2}, GIVEN_UP),
            ("times out", {"timeout": 1}, TIMED_OUT_RETRYING),
        ]
    },
    "a list that broke off starts afresh": Case(
        LIST,
        [
            {"list": lambda request: Last(one_index(request))},
            {"list": lambda request: one_index(request) + usual(request)},
        ],
        ["mock"],
    ),
}

NO_EFFECT = "^(?!.*taken effect)"
CHANGES = {
    **{
        f"{kind} is not repeated after {name}": Case(
            call,
            [{kind: loss}, {}],
            Fails(error, "may have taken effect"),
            timeout=timeout,
            connections=1,
            sent={kind: 1},
        )
        for call, kind in [(DROP, "drop"), (LOAD, "upload_commit")]
        for name, loss, error, timeout in [
            ("a hang-up", hang_up, knnd.ConnectionFailedError, DEADLINE),
            ("closing with BUSY", closing("BUSY"), knnd.ConnectionFailedError, DEADLINE),
            ("silence", say_nothing, knnd.DeadlineError, 1),
        ]
    },
    **{
        f"rows wait until their upload has begun, after {name}": Case(
            LOAD_PARTS,
            [{"upload_begin": [trouble, trouble, usual]}],
            None,
            check=sent_rows_to_the_last_upload,
        )
        for name, trouble in [("BUSY", busy), ("a hang-up", hang_up)]
    },
    **{
        f"{name} at {kind} ends the upload": Case(
            LOAD,
            [{kind: [trouble, usual]}],
            Fails(error, Differs(f"{NO_EFFECT}.*that ends the upload", NO_EFFECT), retry=True),
            sent={kind: 1, "upload_commit": int(kind == "upload_commit")},
        )
        for name, trouble, kind, error in [
            ("BUSY", busy, "upload_piece", knnd.BusyError),
            ("a hang-up", hang_up, "upload_piece", knnd.ConnectionFailedError),
            ("BUSY", busy, "upload_commit", knnd.BusyError),
        ]
    },
}

RESUMED_SEARCHES = {
    "a search asks again only for what it lacks": resuming(
        SELF_JOIN,
        breaking_after(lists([1])),
        pieces(lists([0], first_row=1)),
        outcome=[[1], [0]],
        check=lambda mock: resumed_at_row_1(mock) and mock.got("query")[1].own_rows == 1,
    ),
    "a search never goes on in another generation": resuming(
        QUERY,
        breaking_after(lists([1])),
        pieces(lists([0], first_row=1, generation=6)),
        outcome=LATE_STALE,
    ),
    "a new server may want smaller requests": Case(
        nearest(1, rows=1000),
        [{"query": hang_up}, {"hello": welcome(max_frame=2048), "query": echo}],
        echoed(1000),
        sent={"query": range(5, 1000)},
    ),
    "lists go on from the row that broke off": resuming(
        LISTS,
        breaking_after(lists([1], [2, 3], continued=True)),
        pieces(part(2, first_row=1), lists([3, 4], first_row=1)),
        outcome=[[1], [2, 3, 4]],
        check=resumed_at_row_1,
    ),
    **{
        f"a continued list goes on where it broke off, {nth}": resuming(
            LISTS,
            *(breaking_after(part(*ids)) for ids in [(1, 2), (1,), (1, 2, 3)]),
            pieces(*rest),
            outcome=[[1, 2, 3, 4], [7]],
        )
        for nth, rest in enumerate(
            [
                [lists([1, 2, 3, 4], [7])],
                [part(1), part(2, 3), lists([4], [7])],
                [part(1, 2), part(3, 4), lists([], [7])],
                [part(), part(1, 2, 3), lists([4]), lists([7], first_row=1)],
            ]
        )
    },
    "the first list cannot come back shorter": resuming(
        LISTS, breaking_after(part(1, 2)), pieces(lists([1], [0])), outcome=LATE_MISFIT
    ),
    "the last list cannot come back shorter": resuming(
        LISTS,
        breaking_after(lists([1], [2, 3], continued=True)),
        pieces(lists([2], first_row=1)),
        outcome=LATE_MISFIT,
    ),
    "hearing the same again is no progress": resuming(
        LISTS, breaking_after(part(1, 2)), outcome=lost("gave up", is_late=True), retry_time=0.2
    ),
}

CASES = [
    pytest.param(case, client, id=f"{name}-{client.__name__}")
    for group in (GOOD_ANSWERS, BAD_REPLIES, REFUSALS, CONNECTIONS, CHANGES, RESUMED_SEARCHES)
    for name, case in group.items()
    for client in (by_knn, by_python)
    if case.only in (None, client)
]


@pytest.mark.parametrize(("case", "client"), CASES)
def test_case(case, client):
    outcome, limits = case.outcome, {"retry_time": case.retry_time, "timeout": case.timeout}
    with Mock(*case.scripts) as mock:
        if isinstance(outcome, Fails):
            with pytest.raises(CallFailedError, match=expected(outcome.words, client)) as failed:
                client(case.call, mock.address, may_print=outcome.is_late, **limits)
            if error := failed.value.error:
                assert (type(error), error.retry) == (outcome.kind, outcome.retry)
                assert error.code == (outcome.kind.code or 99)
        else:
            assert client(case.call, mock.address, **limits) == outcome
    assert expected(case.connections, client) in (None, mock.connections)
    for kind, count in case.sent.items():
        assert len(mock.got(kind)) in (count if isinstance(count, range) else [count])
    assert case.check is None or case.check(mock)


# ---- Servers that need more than a script ----


@both_clients
def test_where_nothing_listens_it_fails_at_once(client):
    with socket.socket() as bound, pytest.raises(CallFailedError, match="(?m)refused$") as failed:
        bound.bind(("127.0.0.1", 0))
        client(LIST, f"127.0.0.1:{bound.getsockname()[1]}", retry_time=1e6)
    assert client is by_knn or isinstance(failed.value.error, ConnectionError)


@both_clients
@pytest.mark.parametrize("drop", [close_at_once, reset_at_once, reset_on_hearing])
@pytest.mark.parametrize("tls", [False, True], ids=["plain", "TLS"])
def test_a_first_connection_that_a_proxy_drops_is_retried(client, authority, drop, tls):
    tls_ca = authority.certificate if tls else None
    with Mock(*[drop] * 3, {}, tls=tls_as(authority.server()) if tls else None) as mock:
        assert client(LIST, mock.address, retry_time=DEADLINE, tls_ca=tls_ca) == []
    assert mock.connections == 4


def test_a_refused_search_outlasts_a_long_drain():
    """The server takes one request, and refuses the rest for far longer than the retry time.

    Only libknnd asks again meanwhile; Python waits for the request that was taken."""
    taken = []

    def draining(request):
        taken.append(request)
        if len(taken) == 1:
            return b""
        if len(taken) == 2:
            draining.end = time.monotonic() + 2
        if time.monotonic() < draining.end:
            return busy(request)
        return Last(echo(taken[0]) + refusal("BUSY", "the server is stopping"))

    with Mock({"query": draining}, {"query": echo}) as mock:
        # Enough rows for two of the library's calls.
        assert by_knn(nearest(1, rows=9000), mock.address, retry_time=1) == echoed(9000)
