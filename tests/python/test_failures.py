"""Pipelining, and failures of a real server or network.

The table of misbehaving servers, for this package and libknnd, is in test_bad_server.py."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import knnd
from mock_server import (
    INDEX,
    Mock,
    lists,
    pieces,
    reply,
    usual,
)
from programs import DEADLINE, Daemon, eventually
from relay import cutting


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
        with (
            Mock({"query": backwards}) as mock,
            knnd.connect(mock.address, timeout=DEADLINE) as client,
        ):
            found = getattr(client, method)("mock", np.zeros((4 * 37, 1)), 1)
        assert found.ids.ravel().tolist() == list(range(4 * 37))


def test_a_late_empty_piece_does_not_cut_a_list_that_is_under_way(small_requests):
    def answer(request):
        if request.query.first_row == 0:
            held.append(request)
            return pieces(lists(*[[0]] * 37, more=True))(request)
        return (
            pieces(lists([1, 2], first_row=37, continued=True, more=True))(request)
            + pieces(lists(first_row=37))(held[0])
            + pieces(lists([3], first_row=37))(request)
        )

    held = []
    with Mock({"query": answer}) as mock, knnd.connect(mock.address, timeout=DEADLINE) as client:
        found = client.radius("mock", np.zeros((38, 1)), 9)
    assert found.ids[found.offsets[37] : found.offsets[38]].tolist() == [1, 2, 3]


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


def test_a_client_and_a_tree_outlive_a_restart(tmp_path):
    address = f"unix:{tmp_path}/socket"
    with Daemon("--listen", address, bare=True):
        client = knnd.connect(address, retry_time=0)
        tree = knnd.KDTree([(0, 0), (3, 4)], server=address)
    with Daemon("--listen", address, bare=True), client, tree:
        assert client.list() == []
        assert tree.query((3, 5)) == (1, 1)


@pytest.mark.parametrize(
    ("length", "first_counts"), [(2, [3, 1, 2]), (2, [1, 2, 2]), (1, [3, 0, 0]), (1, [2, 1, 1])]
)
@pytest.mark.parametrize("rows", [3, 200])
def test_counts_that_do_not_fit_are_found_whoever_adds_them_up(rows, length, first_counts):
    counts = np.array(first_counts + [length] * (rows - 3), "<u4")
    answer = pieces(lists(*[[0] * length] * rows, counts=counts.tobytes()))
    with (
        Mock({"query": answer}) as mock,
        knnd.connect(mock.address, timeout=DEADLINE) as client,
        pytest.raises(knnd.ProtocolError, match="does not fit"),
    ):
        client.query("mock", np.zeros((rows, 1)), 2)
