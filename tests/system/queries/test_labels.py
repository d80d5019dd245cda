"""Labels stand in for ids in replies, and change nothing else."""

import math

import numpy as np
import pytest

from programs import Daemon
from wire import Client, RefusedError

pytestmark = pytest.mark.data_only

POINTS = [(1, 0), (0, 1), (math.nan, 0), (-1, 0), (0, -1), (3, 4)]
LABELS = [2**63 - 1, 2**53 + 1, 99, -1, -(2**63), 2**53 + 1]
NEAREST = [0, 1, 3, 4, 5]
QUESTIONS = [{"k": 9}, {"k": 1025}, {"radius": 5}, {"radii": [5]}]


@pytest.fixture(autouse=True)
def labelled(client):
    return client.load("labelled", POINTS, labels=LABELS, skip_invalid=True)


@pytest.mark.parametrize("detail", ["DETAIL_FULL", "DETAIL_IDS"])
@pytest.mark.parametrize("question", QUESTIONS, ids=str)
def test_labels_keep_every_bit_and_come_in_the_order_of_rows(client, question, detail):
    answers = client.ask("labelled", [(0, 0)], detail=detail, **question)
    assert (answers.labels.tolist(), answers.ids.tolist()) == ([LABELS[i] for i in NEAREST], [])
    plain = client.ask("labelled", [(0, 0)], detail=detail, row_numbers=True, **question)
    assert (plain.ids.tolist(), plain.labels.tolist()) == (NEAREST, [])
    assert plain.distances.tolist() == answers.distances.tolist()


def test_the_last_place_goes_by_row(client):
    assert client.query("labelled", [(0, 0)], 2).labels.tolist() == LABELS[:2]


@pytest.mark.parametrize("question", QUESTIONS, ids=str)
def test_a_self_join_leaves_out_its_row_and_not_its_label(client, question):
    own = client.ask("labelled", None, first_row=1, own_rows=1, **question)
    assert own.labels.tolist() == [LABELS[i] for i in (0, 3, 4, 5)]


def test_small_replies_hold_no_labels(client):
    counts = client.ask("labelled", [(0, 0)], radius=1, detail="DETAIL_COUNTS")
    kth = client.query("labelled", [(0, 0)], 5, detail="DETAIL_KTH")
    assert (counts.counts.tolist(), kth.distances.tolist()) == ([4], [5])
    assert counts.labels.size == kth.labels.size == 0


def test_labels_follow_their_rows_through_many_pieces(client):
    random = np.random.default_rng(10)
    points = np.stack([random.permutation(60_000), np.zeros(60_000)], axis=1)
    points[::7] = math.nan
    labels = random.integers(-(2**63), 2**63, len(points))
    client.load("many", points, labels=labels, skip_invalid=True)
    valid = ~np.isnan(points[:, 0])
    assert np.array_equal(client.ask("many", points[valid], radius=0).labels, labels[valid])
    graph = client.query("many", None, 20, own_rows=len(points))
    rows = client.query("many", None, 20, own_rows=len(points), row_numbers=True).ids
    assert graph.pieces > 1
    assert np.array_equal(graph.labels, labels[rows])


def test_an_index_says_whether_it_has_labels(client, labelled):
    assert labelled.labelled
    assert client.load("empty", np.empty((0, 2)), labels=[]).labelled
    assert client.ask("empty", [(0, 0)], radius=1).counts.tolist() == [0]
    assert not client.load("plain", [(0, 0)]).labelled
    assert client.query("plain", [(0, 0)], 1, row_numbers=True).ids.tolist() == [0]


def test_the_labels_of_skipped_rows_count_against_the_limit():
    missing = np.full((200_000, 2), np.nan)
    with Daemon("--host-memory", "2M") as small, Client(small) as client:
        client.upload("bare", missing, skip_invalid=True)
        with pytest.raises(RefusedError, match="--host-memory"):
            client.upload("named", missing, labels=np.arange(len(missing)), skip_invalid=True)
