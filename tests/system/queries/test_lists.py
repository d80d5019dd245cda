"""Lists and counts within a radius that take more than one piece."""

import math
from contextlib import nullcontext

import numpy as np
import pytest

from programs import Daemon
from wire import Client, joined

pytestmark = pytest.mark.data_only

PAGE = 65536


def line(count):
    return np.stack([np.arange(count, dtype="f8"), np.zeros(count)], axis=1)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_lists_of_every_length_around_a_page(client, dtype):
    points = np.pad(line(2 * PAGE + 9)[::-1], ((0, 0), (0, 1))).astype(dtype)
    client.load("long", points, metric="METRIC_MANHATTAN")
    lengths = [3, PAGE + 1, 0, PAGE, PAGE - 1, 2 * PAGE, 2 * PAGE + 1, 0, 512, 513, 1, PAGE + 2]
    request = client.start("long", [(-1, 0, 0)] * len(lengths), radii=lengths, first_row=40)
    pieces = [reply.neighbours for reply in client.replies(request)]
    continued = [
        piece.first_row + len(piece.counts) // 4 - 1 for piece in pieces if piece.continued
    ]
    assert {41, 45, 46, 51} == set(continued)
    answers = joined(pieces)
    distances = np.concatenate([1 + np.arange(length) for length in lengths])
    assert answers.counts.tolist() == lengths
    assert np.array_equal(answers.distances, distances)
    assert np.array_equal(answers.ids, len(points) - distances)


@pytest.mark.parametrize("own", [0, PAGE - 1, PAGE, PAGE + 1, 99_999])
def test_pages_of_duplicates_leave_out_one_id(client, own):
    client.load("same", np.ones((100_000, 2)))
    others = np.delete(np.arange(100_000), own)
    row = {"first_row": own, "own_rows": 1}
    answers = client.ask("same", None, radius=0, **row)
    assert (answers.counts.tolist(), answers.pieces) == ([99_999], 2)
    assert np.array_equal(answers.ids, others)
    assert not answers.distances.any()
    assert np.array_equal(client.query("same", None, PAGE, **row).ids, others[:PAGE])


def test_pages_in_the_largest_and_smallest_forms(client):
    points = np.random.default_rng(9).integers(0, 30, (150_000, 2)).astype("f8")
    labels = -(np.arange(len(points)) << 40)
    client.load("tied", points, labels=labels)
    keys = ((points - 11) ** 2).sum(axis=1)
    order = np.tile(np.argsort(keys, kind="stable"), 2)
    full = client.ask("tied", [(11, 11)] * 2, radius=math.inf, with_keys=True)
    assert np.array_equal(full.labels, labels[order])
    assert np.array_equal(full.keys, keys[order])
    assert np.array_equal(full.distances, np.sqrt(keys[order]))
    bare = client.ask("tied", [(11, 11)] * 2, radius=99, detail="DETAIL_IDS", row_numbers=True)
    assert np.array_equal(bare.ids, order)


ROWS = 800_000
# Integers, whose keys are exact; and the most steps that their list may take.
SPREADS = {
    "even": (lambda random: random.integers(0, 2000, (ROWS, 2)), 10),
    "four places": (lambda random: random.integers(0, 2, (ROWS, 2)) * [3, 1000], 100),
    "one place": (lambda random: np.ones((ROWS, 2)), 10),
}


@pytest.mark.parametrize(
    ("spread", "streamed"), [*((each, False) for each in SPREADS), ("even", True)]
)
def test_a_list_of_many_pages_takes_few_steps(daemon, spread, streamed):
    """With labels and keys, a page holds 174,762."""
    draw, most_steps = SPREADS[spread]
    points, own = draw(np.random.default_rng(5)).astype("f8"), 300_000
    keys = ((points - points[own]) ** 2).sum(axis=1)
    order = np.argsort(keys, kind="stable")
    order = order[(order != own) & (keys[order] <= 1500**2)]
    serving = Daemon("--device-memory", "8M") if streamed else nullcontext(daemon)
    with serving as server, Client(server) as client:
        assert (client.load("many", points, labels=-np.arange(ROWS)).chunks > 0) == streamed
        before = client.stats()["batched_requests"]
        found = client.ask("many", None, first_row=own, own_rows=1, radii=[1500], with_keys=True)
        assert 4 < found.pieces < client.stats()["batched_requests"] - before <= most_steps
    assert np.array_equal(found.labels, -order)
    assert np.array_equal(found.keys, keys[order])


def test_more_queries_than_are_counted_at_once(client):
    rows = np.arange(200_000)
    client.load("line", line(len(rows)))
    radii = (rows % 5 == 0) * (rows < 70_000) + (rows > 190_000)  # none, for long stretches
    answers = client.ask("line", None, first_row=1, own_rows=len(rows) - 2, radii=radii[1:-1])
    assert np.array_equal(answers.counts, 2 * radii[1:-1])
    asking = 1 + np.flatnonzero(radii[1:-1])
    assert np.array_equal(answers.ids, np.stack([asking - 1, asking + 1], axis=1).ravel())


def test_more_counts_than_fit_a_piece(client):
    client.load("line", line(1_100_000))
    answers = client.ask("line", None, own_rows=1_100_000, radius=1, detail="DETAIL_COUNTS")
    assert answers.pieces > 1
    assert np.array_equal(answers.counts, np.pad(np.full(1_099_998, 2), 1, constant_values=1))


def test_short_and_long_lists_from_a_tree_that_prunes_nothing(client):
    """There the first step keeps up to 128 neighbours for each of up to 4,096 queries."""
    points = np.random.default_rng(24).standard_normal((140_000, 24), np.float32)
    client.load("noise", points)
    lengths = np.resize([0, 1, 127, 128, 129, 10, 140], 4200)
    rows = {"first_row": 7, "own_rows": len(lengths)}
    nearest = client.query("noise", None, 150, **rows)
    distances = nearest.distances.reshape(len(lengths), -1)
    radii = np.where(lengths > 0, distances[np.arange(len(lengths)), lengths - 1], 0)
    within = distances <= radii[:, None]
    answers = client.ask("noise", None, radii=radii, **rows)
    assert np.array_equal(answers.counts, within.sum(axis=1))
    assert np.array_equal(answers.ids, nearest.ids[within.ravel()])
    assert np.array_equal(answers.distances, distances[within])

    radii = [radii[5], math.inf, radii[3]]
    paged = client.ask("noise", points[[12, 0, 10]], radii=radii)
    assert paged.counts.tolist() == [11, len(points), 129]
    assert np.array_equal(paged.ids[1:11], nearest.ids[5 * 150 :][:10])
    assert np.array_equal(paged.ids[-128:], nearest.ids[3 * 150 :][:128])
