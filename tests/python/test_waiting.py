"""Time-outs, Ctrl-C, futures, threads and forks. The device is held, so no answer comes by luck."""

import multiprocessing
import os
import pickle
import select
import signal
import socket
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager

import numpy as np
import pytest

import knnd
from programs import DEADLINE, eventually, run

pytestmark = pytest.mark.usefixtures("line")
FORK = multiprocessing.get_context("fork")


def nearest(client, place):
    return client.query("line", [(place + 0.2, 0)], 1).ids.item()


def open_requests(client):
    return client.stats()["open_requests"]


@contextmanager
def interrupted(when):
    def send_sigint():
        eventually(when)
        os.kill(os.getpid(), signal.SIGINT)

    # A shell starts a background job with the signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    thread = threading.Thread(target=send_sigint)
    with pytest.raises(KeyboardInterrupt):
        thread.start()
        yield
    thread.join()
    signal.signal(signal.SIGINT, before)


def test_a_time_out(client, device):
    with device.holding(), pytest.raises(knnd.DeadlineError) as caught:
        client.timeout = 0.05
        nearest(client, 1)
    assert isinstance(caught.value, TimeoutError) and caught.value.retry
    client.timeout = None
    assert nearest(client, 2) == 2


def test_a_server_that_never_speaks():
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(knnd.DeadlineError):
        knnd.connect(f"127.0.0.1:{mute.getsockname()[1]}", timeout=0.05)


@pytest.mark.parametrize("manner", ["blocking", "future", "stream"])
def test_ctrl_c_cancels_the_servers_work(client, device, manner):
    queries = np.zeros((100_000, 2))
    searches = {
        "blocking": lambda: client.query("line", queries, 1),
        "future": lambda: client.start(client.query, "line", queries, 1).result(),
        "stream": lambda: list(client.radius_pieces("line", queries, 1)),
    }
    with device.holding():
        with interrupted(lambda: open_requests(client) > 0):
            searches[manner]()
        eventually(lambda: open_requests(client) == 0)
    assert nearest(client, 7) == 7


def test_ctrl_c_while_a_name_is_looked_up(monkeypatch):
    asked, ended = threading.Event(), threading.Event()

    def slow(*arguments, flags=0, **options):
        if not flags:
            asked.set()
            ended.wait(DEADLINE)
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    monkeypatch.setattr(socket, "getaddrinfo", slow)
    with interrupted(asked.is_set):
        knnd.connect("localhost:1")
    ended.set()


def interrupting_at(target):
    """A trace function that raises Ctrl-C at that line of the package, or of Python's threading."""
    lines = iter(range(target, -1, -1))

    def trace(frame, event, argument):
        if not frame.f_globals.get("__name__", "").startswith(("knnd", "threading", "concurrent")):
            return None
        if event == "line" and next(lines, None) == 0:
            raise KeyboardInterrupt
        return trace

    return trace


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("sizes", [None, "small_requests", "small_regions"])
def test_an_interrupt_at_any_line_leaves_the_client_in_step(client, request, sizes):
    queries = np.column_stack([np.arange(50), np.zeros(50)])  # enough for the copy threads
    out = sizes and (request.getfixturevalue(sizes) or client.query("line", queries, 2))
    for target in range(10_000):
        sys.settrace(interrupting_at(target))
        try:
            found = client.query("line", queries[::-1], 2, out=out)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        assert client.query("line", queries, 2, out=out).ids[:, 0].tolist() == list(range(50))
    assert 100 < target < 9_999
    assert found.ids[::-1, 0].tolist() == list(range(50))


@pytest.mark.parametrize("poll", [select.poll, knnd._connection._Select])
def test_a_wait_that_spins_first_still_gets_its_reply_or_times_out(device, monkeypatch, poll):
    monkeypatch.setattr(knnd._connection, "SPIN_SECONDS", 0.01)
    monkeypatch.setattr(knnd._connection, "_Poll", poll)
    with knnd.connect() as client:
        assert [nearest(client, place) for place in range(5)] == list(range(5))
        client.timeout = 0.05
        with device.holding(), pytest.raises(knnd.DeadlineError):
            nearest(client, 1)


@pytest.mark.parametrize("manner", ["cancel", "interrupt"])
@pytest.mark.parametrize("sizes", ["small_requests", "small_regions"])
def test_nothing_is_written_to_out_once_a_call_has_ended(
    client, request, sizes, monkeypatch, manner
):
    def slowly(part, *arguments):
        begun.append(part)
        time.sleep(0.1)
        store(part, *arguments)
        ended.append(part)

    request.getfixturevalue(sizes)
    queries, store, begun, ended = np.zeros((1000, 2)), knnd._assembly._store, [], []
    out = client.query("line", queries, 1)
    monkeypatch.setattr(knnd._assembly, "_store", slowly)
    if manner == "cancel":
        call = client.start(client.query, "line", queries, 1, out=out)
        eventually(lambda: begun)
        assert call.cancel()
    else:
        with interrupted(lambda: begun):
            client.query("line", queries, 1, out=out)
    stored = len(ended)
    time.sleep(0.05)
    assert len(begun) == stored


@pytest.mark.parametrize("threads", [0, 2])
def test_a_store_that_fails_fails_the_search(threads):
    with pytest.raises(ZeroDivisionError), knnd._threads.CopyPool(threads) as copies:
        for job in (int, int, lambda: 1 / 0):
            copies.submit(job)
        copies.await_all()


def test_a_bulk_search_after_the_main_thread_has_ended():
    script = """if True:
        import threading, knnd
        def late():
            threading.main_thread().join()
            print(knnd.connect().query("line", [(7, 0)] * 300_000, 4).ids[-1])
        knnd._threads.COPY_THREADS = 2
        threading.Thread(target=late).start()
    """
    assert run(sys.executable, "-c", script).stdout == "[7 6 8 5]\n"


def test_a_finished_future_lets_go_of_its_queries(client):
    queries = np.zeros((5, 2))
    call, watched = client.start(client.kth, "line", queries, 1), weakref.ref(queries)
    del queries
    assert not call.result().any()
    eventually(lambda: watched() is None)


def test_calls_are_under_way_together_and_can_be_cancelled(client, device):
    workers = knnd._threads.MAX_CALLS
    with device.holding():
        calls = [client.start(nearest, client, place) for place in range(workers + 4)]
        eventually(lambda: open_requests(client) == workers)
        assert all(call.cancel() for call in calls[3:])
        eventually(lambda: open_requests(client) == 3)
    assert not wait(calls, DEADLINE).not_done
    assert [call.result() for call in calls[:3]] == [0, 1, 2]
    assert isinstance(client.start(client.info, "nowhere").exception(), knnd.NotFoundError)


def test_closing_ends_every_call(client, device):
    with device.holding():
        call = client.start(nearest, client, 1)
        eventually(lambda: open_requests(client) == 1)
        client.close()
        assert isinstance(call.exception(DEADLINE), knnd.CancelledError)
    with pytest.raises(knnd.InvalidError, match="closed"):
        client.list()


def test_a_stream_may_outlive_its_clients_name_or_be_abandoned(client, small_requests):
    pieces = knnd.connect().radius_pieces("line", knnd.OwnRows(), 1)
    assert sum(len(piece.ids) for piece in pieces) == 198
    for _ in client.radius_pieces("line", knnd.OwnRows(), 1):
        break
    assert nearest(client, 5) == 5


def test_threads_share_a_client(client):
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(nearest, [client] * 100, range(100))) == list(range(100))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_uses_the_client_but_not_its_parents_calls(client, device, small_requests):
    def child():
        for inherited in (pieces.__next__, call.result, call.exception):
            with pytest.raises(knnd.InvalidError, match="fork"):
                inherited()
        assert not call.cancel()
        assert [client.start(nearest, client, i).result() for i in range(50)] == list(range(50))
        client.close()

    pieces = client.radius_pieces("line", knnd.OwnRows(), 1)
    next(pieces)
    with device.holding():
        call = client.start(nearest, client, 99)
        process = FORK.Process(target=child)
        process.start()
    assert [nearest(client, i) for i in range(50, 100)] == list(range(50, 100))
    process.join(DEADLINE)
    assert (process.exitcode, call.result(), list(pieces)[-1].ids[-1]) == (0, 99, 98)


def test_a_client_does_not_pickle(client):
    with pytest.raises(TypeError, match="address"):
        pickle.dumps(client)
