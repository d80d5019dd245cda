"""libknnd, through knn, against a server that misbehaves."""

import itertools
import socket
import struct
import threading
from contextlib import contextmanager, suppress

import pytest

from programs import knn
from wire import Reply, Request, framed

WELCOME = {"version": 1, "server": "mock", "device": "none", "max_frame": 1 << 20, "max_k": 9}
INDEX = {"name": "mock", "generation": 5, "type": 1, "dimensions": 1, "points": 2, "rows": 2}
GOOD = {
    "generation": 5,
    "type": 1,
    "counts": struct.pack("2I", 1, 1),
    "ids": struct.pack("2I", 1, 0),
    "distances": struct.pack("2f", 3, 3),
}


def reply(request, **fields):
    return framed(Reply(id=request.id, **fields).SerializeToString())


@contextmanager
def serving(*answers):
    """Serves one connection with each answer: the bytes for a query, or None to hang up."""

    def serve(answer, *later):
        connection = listener.accept()[0]
        if later:
            threading.Thread(target=serve, args=later, daemon=True).start()
        with connection, connection.makefile("rb") as stream, suppress(ConnectionError):
            while header := stream.read(4):
                request = Request.FromString(stream.read(*struct.unpack("<I", header)))
                fixed = {"hello": {"welcome": WELCOME}, "info": {"index": INDEX}}
                kind = request.WhichOneof("body")
                data = answer(request) if kind == "query" else reply(request, **fixed.get(kind, {}))
                if data is None:
                    return
                connection.sendall(data)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, args=answers, daemon=True)
        thread.start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        thread.join()


def ask(answer, *options, status):
    with serving(answer) as address:
        return knn("--server", address, "query", "mock", "--self", "-k", 1, *options, status=status)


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


@pytest.mark.parametrize("load", [[], ["--rate", 100]])
def test_a_benchmark_checks_the_answers_that_it_timed(here, load):
    def nearest(id):
        return neighbours(
            counts=struct.pack("I", 1), ids=struct.pack("I", id), distances=struct.pack("f", 3)
        )

    def bench(timed, status):
        replies = itertools.chain([nearest(0)], itertools.repeat(timed))  # the first warms up
        with serving(nearest(0), lambda request: next(replies)(request)) as address:
            words = ["bench", "mock", "queries.csv", "-k", 1, "--seconds", 0.05, *load]
            return knn("--server", address, *words, status=status)

    (here / "queries.csv").write_text("3\n")
    assert "asking again" in bench(nearest(0), status=0).stdout
    wrong = bench(nearest(1), status=1)
    assert "wrong answer" in wrong.stderr
    assert wrong.stdout == ""


def test_a_silent_server_times_out():
    assert "timed out" in ask(lambda _: b"", "--timeout", 0.5, status=1).stderr
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        assert "timed out" in knn("--server", address, "--timeout", 0.2, "list", status=1).stderr
