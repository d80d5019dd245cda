"""Lists too long for anyone to read, and what happens in the middle of one."""

import itertools
import math
import select

import numpy as np
import pytest

from programs import Daemon, eventually
from wire import Client, RefusedError, joined

SQUARE = np.random.default_rng(7).random((70_000, 2))
ENDLESS = {"own_rows": len(SQUARE), "radius": 2}  # 59 GB of answers, in two pieces a query


@pytest.fixture
def daemon(device):
    with Daemon("--max-client-queue", "8M", env=device.env) as running:
        yield running
    assert device.objects == 0


@pytest.fixture(autouse=True)
def other_client(daemon):
    """Loads "square", is served throughout, and sees that nothing is left behind."""
    with Client(daemon) as client:
        client.load("square", SQUARE)
        assert client.ask("square", None, own_rows=1, radius=2).counts.tolist() == [69_999]
        yield client
        eventually(lambda: client.stats()["open_requests"] == 0)
        for name in client.names():
            assert client.ask(name, [(9, 9)], radius=1).counts.tolist() == [0]
            client.call(drop={"name": name})
        eventually(lambda: client.stats()["device_bytes"] == 0)


def await_stall(client):
    """Ask until the device has long done nothing else. Returns how often that was."""
    others = []

    def has_stalled():
        assert client.query("square", [(2, 2)], 1).counts.tolist() == [1]
        others.append(client.stats()["batched_requests"] - len(others))
        return len(others) > 50 and others[-1] == others[-50]

    eventually(has_stalled)
    return len(others)


def read(client, count):
    replies = [client.next_reply() for _ in range(count)]
    assert all(reply.more for reply in replies)
    return [reply.neighbours for reply in replies]


def assert_is_list_of(row, pieces):
    answers = joined(pieces)
    distances = np.hypot(*(SQUARE - SQUARE[row]).T)
    assert (pieces[0].first_row, answers.counts.tolist()) == (row, [69_999])
    assert np.array_equal(answers.ids, np.argsort(distances)[1:])
    np.testing.assert_allclose(answers.distances, distances[answers.ids], rtol=1e-15)


@pytest.mark.parametrize(("requests", "rows"), [(1, 70_000), (400, 100)])
@pytest.mark.parametrize("growth", [math.inf, pytest.param(2**27, marks=pytest.mark.unsanitized)])
def test_lists_wait_for_their_reader_in_bounded_memory(
    daemon, device, other_client, requests, rows, growth
):
    memory, steps = daemon.resident_bytes(), other_client.stats()["batched_requests"]
    with Client(daemon) as slow:
        with device.holding():
            sent = [slow.start("square", None, own_rows=rows, radius=2) for _ in range(requests)]
            eventually(lambda: other_client.stats()["open_requests"] == requests)
        received = []
        for _ in range(3):
            steps += await_stall(other_client)
            # A request takes a few steps to be counted, and then one for each piece.
            unread = other_client.stats()["batched_requests"] - steps - len(received)
            assert unread < 4 * requests + 200
            assert daemon.resident_bytes() < memory + growth
            received += [slow.next_reply() for _ in range(20)]
    assert all(reply.more and reply.id in sent for reply in received)
    nearest = np.argsort(np.hypot(*(SQUARE - SQUARE[0]).T))[1:]
    assert np.array_equal(np.frombuffer(received[0].neighbours.ids, "u4"), nearest[:65536])


def test_hundreds_of_pipelined_lists_all_arrive(daemon):
    with Client(daemon) as client:
        rows = range(300)
        sent = [client.start("square", None, first_row=i, own_rows=1, radius=0.3) for i in rows]
        for row, request in zip(rows, sent, strict=True):
            near = np.flatnonzero(np.hypot(*(SQUARE - SQUARE[row]).T) <= 0.3)
            assert np.array_equal(np.sort(client.answers(request).ids), near[near != row])


def read_until_held(client, device):
    def is_held():
        if select.select([client.socket], [], [], 0)[0]:
            read(client, 1)
        return device.held

    eventually(is_held)


@pytest.mark.parametrize("how", ["cancel", "disconnect"])
def test_a_list_ends_at_once_though_a_piece_is_on_the_device(daemon, device, other_client, how):
    with Client(daemon) as client:
        request = client.start("square", None, **ENDLESS)
        assert_is_list_of(0, read(client, 2))
        with device.holding():
            read_until_held(client, device)
            if how == "cancel":
                client.send(cancel={"id": request})
                with pytest.raises(RefusedError, match="CANCELLED"):
                    client.replies(request)
            else:
                client.close()
            eventually(lambda: other_client.stats()["open_requests"] == 0)


def test_a_client_may_vanish_while_its_list_waits_for_it(daemon, other_client):
    with Client(daemon) as non_reader:
        non_reader.start("square", None, **ENDLESS)
        assert_is_list_of(0, read(non_reader, 2))
        await_stall(other_client)
    eventually(lambda: other_client.stats()["connections"] == 1)


@pytest.mark.parametrize("given", [0, 300_000], ids=["own rows", "given points"])
def test_a_slow_reader_can_cancel(daemon, other_client, given):
    with Client(daemon) as slow:
        if given:
            request = slow.start("square", np.zeros((given, 2)), radius=2)
        else:
            request = slow.start("square", None, **ENDLESS)
        read(slow, 1)
        await_stall(other_client)
        slow.send(cancel={"id": request})
        for _ in range(60):  # three times the backlog
            if other_client.stats()["open_requests"] == 0:
                break
            slow.next_reply()
            await_stall(other_client)
        assert other_client.stats()["open_requests"] == 0
        with pytest.raises(RefusedError, match="CANCELLED"):
            slow.replies(request)


def test_a_deadline_ends_a_list_that_is_not_being_read(daemon, other_client):
    with Client(daemon) as non_reader:
        for timeout_ms in (100 << nth for nth in itertools.count()):
            request = non_reader.start("square", None, timeout_ms=timeout_ms, **ENDLESS)
            if non_reader.next_reply().more:
                break
        eventually(lambda: other_client.stats()["open_requests"] == 0)
        with pytest.raises(RefusedError, match="DEADLINE"):
            non_reader.replies(request)
        assert non_reader.ask("square", None, own_rows=1, radius=2).counts.tolist() == [69_999]


@pytest.mark.parametrize("change", ["drop", "replace"])
def test_a_list_outlives_its_index(daemon, other_client, change):
    with Client(daemon) as client:
        old = client.load("old", SQUARE, labels=-np.arange(len(SQUARE)))
        request = client.start("old", None, own_rows=50, radius=2)
        pieces = read(client, 1)
        if change == "drop":
            other_client.call(drop={"name": "old"})
        else:
            other_client.load("old", [(0, 0)])
        assert other_client.stats()["open_requests"] == 1
        answers = joined(pieces + [reply.neighbours for reply in client.replies(request)])
        assert (answers.generation, answers.counts.tolist()) == (old.generation, [69_999] * 50)
        last = np.argsort(np.hypot(*(SQUARE - SQUARE[49]).T))[1:]
        assert np.array_equal(answers.labels[-69_999:], -last)
        with pytest.raises(RefusedError, match="NOT_FOUND" if change == "drop" else "STALE"):
            client.ask("old", [(0, 0)], radius=2, generation=old.generation)
