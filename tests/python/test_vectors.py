"""Embeddings: the dot metric, and as many dimensions as an index takes."""

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import knnd
from knnd import OwnRows
from programs import Daemon

INF = np.inf


@pytest.fixture
def widest(random):
    """Small integers, whose inner products are exact."""
    return random.integers(-4, 5, (300, 4096)).astype("f4")


@pytest.mark.parametrize("is_self_join", [False, True])
def test_every_search_under_dot(client, random, small_regions, is_self_join):
    points, given = random.integers(-9, 10, (2, 200, 3)).astype("f4")
    index = client.load("dot", points, metric="dot")
    assert (index.metric, index.flat, index.lowest) == ("dot", True, (-9, -9, -9))
    queries, table = given, -given @ points.T
    if is_self_join:
        queries, table = OwnRows(), -points @ points.T + np.diag([np.nan] * 200)
    order, ranked = np.argsort(table, kind="stable"), np.sort(table)

    found = client.query("dot", queries, 30, max_distance=-40, keys=True)
    is_near = ranked[:, :30] <= -40
    assert_array_equal(found.ids, np.where(is_near, order[:, :30], -1))
    assert_array_equal([found.distances, found.keys], [np.where(is_near, ranked[:, :30], INF)] * 2)
    assert_array_equal(client.kth("dot", queries, 150), ranked[:, 149])
    radii = random.uniform(-99, 99, 200)
    assert_array_equal(client.radius("dot", queries, radii).ids, order[ranked <= radii[:, None]])
    streamed = [piece.ids for piece in client.radius_pieces("dot", queries, -40)]
    assert_array_equal(np.concatenate(streamed), order[ranked <= -40])
    assert_array_equal(client.count("dot", queries, -40), (table <= -40).sum(axis=1))
    below = [(table < edge).sum() for edge in (-INF, -40, 0, 40)]
    assert_array_equal(client.pairs("dot", queries, [-INF, -40, 0, 40]).counts, np.diff(below))


def test_only_dot_takes_negative_distances(client, line):
    assert not line.flat
    for search in (client.radius, client.radius_pieces, client.count):
        with pytest.raises(knnd.InvalidError, match="negative|0 or more"):
            search("line", [(0, 0)], -1)


def test_what_dot_refuses(client):
    client.load("dot", np.eye(3, dtype="f4") * u.km, metric="dot")
    with pytest.raises(knnd.InvalidError, match="cannot be NaN"):
        client.count("dot", np.eye(3), [-1, np.nan, 1])
    with pytest.raises(knnd.InvalidError, match="give plain numbers"):
        client.count("dot", np.eye(3), -1 * u.km)
    with pytest.raises(knnd.InvalidError, match="dot metric cannot have a periodic box"):
        client.load("dot", np.eye(3), metric="dot", box=1)


@pytest.mark.parametrize("way", ["socket", "small frames", "region", "small region"])
def test_the_most_dimensions_go_every_way(widest, monkeypatch, way):
    """A slot of the small region cannot hold a row."""
    monkeypatch.setattr(knnd._region, "MIN_MOVED_BYTES", 0)
    if way == "small region":
        monkeypatch.setattr(knnd._region, "REGION_BYTES", 1 << 16)
    limits = ["--max-frame", "128K"] if way == "small frames" else []
    with (
        Daemon(*limits) as daemon,
        knnd.connect(daemon.address, shared_memory="region" in way) as client,
    ):
        client.load("widest", widest, metric="dot", labels=-np.arange(300))
        found = client.query("widest", widest.astype("f8"), 3)
        assert (client.stats()["shared_bytes"] > 2 * widest.nbytes) == (way == "region")
    assert_array_equal(-found.ids, np.argsort(-widest @ widest.T, kind="stable")[:, :3])


def test_the_widest_tables(client, widest):
    numbered = pd.DataFrame(widest, columns=[f"e{j}" for j in range(4096)])
    for table in numbered, pd.DataFrame({"x": 0, "y": 0, "embedding": list(widest)}):
        assert len(client.load("widest", table, metric="dot").columns) == 4096
        assert_array_equal(client.query("widest", table[:9], 1).ids.ravel(), range(9))
    counted = client.histograms("widest", bins=[0, 9]).values()
    assert_array_equal([each.counts[0] for each in counted], (widest >= 0).sum(axis=0))


@pytest.mark.parametrize("dimensions", [4097, 20_000])
def test_more_are_refused_before_any_row_is_sent(client, dimensions):
    endless = np.broadcast_to(np.float32(1), (10**9, dimensions))
    with pytest.raises(knnd.LimitError, match="1 to 4096 dimensions"):
        client.load("wider", endless, columns=[f"e{j}" for j in range(dimensions)])
