"""Every search, against SciPy's distances and on the inputs that break other tools."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pytest import approx
from scipy.spatial.distance import cdist

import knnd
from knnd import OwnRows

INF = np.inf


def rows_of(lists):
    return [part.tolist() for part in np.split(lists.ids, lists.offsets[1:-1])]


@pytest.fixture(params=["points", "own rows"])
def reference(request, client, random, small_requests):
    """Queries, and each one's ids and distances in order. The coordinates make all sums exact."""
    points, queries = random.integers(0, 64, (2, 500, 2)) / 4
    client.load("scene", points)
    if request.param == "points":
        table = cdist(queries, points)
    else:
        queries, table = OwnRows(), cdist(points, points) + np.diag([np.nan] * 500)
    order = np.argsort(table, axis=1, kind="stable")
    return queries, order, np.take_along_axis(table, order, axis=1)


@pytest.mark.parametrize("reach", [INF, 0.75])
def test_nearest(client, reference, reach):
    queries, order, table = reference
    inside = table[:, :5] <= reach
    found = client.query("scene", queries, 5, max_distance=reach, keys=True)
    assert_array_equal(found.ids, np.where(inside, order[:, :5], -1))
    assert_array_equal(found.distances, np.where(inside, table[:, :5], INF))
    assert_array_equal(np.sqrt(found.keys), found.distances)
    assert_array_equal(found.counts, inside.sum(axis=1))
    assert found.generation == client.info("scene").generation
    assert_array_equal(client.kth("scene", queries, 5, max_distance=reach), found.distances[:, 4])
    bare = client.query("scene", queries, 5, max_distance=reach, ids_only=True)
    assert_array_equal(bare.ids, found.ids)
    with pytest.raises(AttributeError, match="ids_only"):
        _ = bare.distances
    assert not hasattr(bare, "keys")  # which is how many libraries look for a mapping


@pytest.mark.parametrize("radius", [1.25, np.arange(500) / 250], ids=["one", "each"])
def test_within_a_radius(client, reference, radius):
    queries, order, table = reference
    inside = table <= np.reshape(radius, (-1, 1))
    found = client.radius("scene", queries, radius, keys=True)
    assert_array_equal(found.counts, inside.sum(axis=1))
    assert_array_equal(found.ids, order[inside])
    assert_array_equal(found.distances, table[inside])
    assert_array_equal(np.sqrt(found.keys), table[inside])
    assert_array_equal(client.count("scene", queries, radius), found.counts)
    pieces = list(client.radius_pieces("scene", queries, radius, ids_only=True))
    assert [row for piece in pieces for row in rows_of(piece)] == rows_of(found)
    ends = np.cumsum([len(piece.counts) for piece in pieces]).tolist()
    assert [piece.first_row for piece in pieces] == [0, *ends[:-1]]


def test_pairs(client, reference):
    queries, _, table = reference
    below, *counts, above = np.histogram(table[table >= 0], [0, 1, 2, 5, INF])[0]
    found = client.pairs("scene", queries, [1, 2, 5])
    assert (found.below, found.counts.tolist(), found.above) == (below, counts, above)


def test_a_bulk_search_at_its_real_sizes_and_into_an_earlier_result(client, line, random):
    places = random.integers(2, 98, 300_000)
    queries = np.column_stack([places + 0.25, np.zeros(len(places))])
    first = client.query("line", queries, 4)
    assert_array_equal(first.ids, places[:, None] + [0, 1, -1, 2])
    second = client.query("line", queries[::-1], 4, max_distance=1, out=first)
    assert second.ids is first.ids
    assert_array_equal(second.ids[::-1, :2], places[:, None] + [0, 1])
    assert (second.ids[:, 2:] == -1).all() and (second.distances == [0.25, 0.75, INF, INF]).all()
    with pytest.raises(knnd.InvalidError, match="`out`"):
        client.query("line", queries[:5], 4, out=first)


def test_labels_and_radii_on_either_side_of_the_size_that_is_sent_without_a_copy(client):
    most_copied = knnd._codec.MIN_BORROWED_BYTES // 8 - 1
    for rows in range(most_copied - 8, most_copied + 3):
        row = np.arange(rows)
        points = np.c_[row, np.zeros(rows)]
        client.load("labelled", points, labels=-row)
        found = client.radius("labelled", points, np.full(rows, 0.5))
        assert_array_equal(found.ids, -row)


def test_long_lists_are_joined_or_streamed_in_bounded_memory(client, random):
    client.load("crowd", random.random((70_000, 2)))
    whole = client.radius("crowd", OwnRows(first_row=5, rows=8), 2)
    assert whole.first_row == 5 and whole.counts.tolist() == [69_999] * 8
    assert sorted(rows_of(whole)[1]) == [*range(6), *range(7, 70_000)]
    counts = np.zeros(45, int)
    tracemalloc.start()
    for piece in client.radius_pieces("crowd", OwnRows(first_row=5, rows=40), 2):
        counts[piece.first_row :][: len(piece.counts)] += piece.counts
        assert client.info("crowd").points == 70_000  # the client is free meanwhile
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts[5:].tolist() == [69_999] * 40 and peak < counts.sum() * 16 / 2


def test_labels_keep_every_digit_and_never_decide_the_order(client):
    labels = [2**63 - 1, -(2**63), 2**53 + 1]
    assert client.load("named", [(1, 0), (0, 1), (5, 5)], labels=labels).labelled
    assert client.query("named", [(0, 0)], 3).ids.tolist() == [labels]
    assert client.radius("named", [(0, 0)], 1).ids.tolist() == labels[:2]
    assert client.query("named", [(0, 0)], 3, row_numbers=True).ids.tolist() == [[0, 1, 2]]


def test_the_boundary_is_inclusive(client):
    client.load("case", [(0, 0), (3, 4)])
    for radius, ids in ((5, [0, 1]), (0, [0])):
        assert rows_of(client.radius("case", [(0, 0)], radius)) == [ids]
        assert client.count("case", [(0, 0)], radius).tolist() == [len(ids)]
        assert client.query("case", [(0, 0)], 2, max_distance=radius).counts.tolist() == [len(ids)]
    client.load("case", [(1, 1, 1)])
    assert rows_of(client.radius("case", [(0, 0, 0)], 3**0.5)) == [[0]]


def test_ties_duplicates_and_too_few_points(client):
    client.load("case", [(1, 0), (0, 1), (-1, 0), (0, -1)])
    assert client.query("case", [(0, 0)], 5).ids.tolist() == [[0, 1, 2, 3, -1]]
    client.load("case", [(2, 2), (2, 2), (2, 2), (5, 6)])
    found = client.query("case", OwnRows(), 1)
    assert (found.ids.T.tolist(), found.distances.T.tolist()) == ([[1, 0, 0, 0]], [[0, 0, 0, 5]])


def test_empty_things(client, line):
    nothing = np.empty((0, 2))
    assert client.query("line", nothing, 3).distances.shape == (0, 3)
    assert client.kth("line", nothing, 3).shape == client.count("line", nothing, []).shape == (0,)
    assert client.radius("line", nothing, 1).offsets.tolist() == [0]
    assert list(client.radius_pieces("line", nothing, 1)) == []
    assert client.pairs("line", nothing, [0, 1]).counts.tolist() == [0]
    assert client.load("none", nothing, labels=[]).points == 0
    assert client.query("none", [(0, 0)], 2).ids.tolist() == [[-1, -1]]
    assert client.query("none", OwnRows(), 2).ids.shape == (0, 2)


def test_precision_is_the_indexes(client):
    client.load("case", [(500_000, 5e6), (500_000, 5e6 + 0.1), (500_000, 5e6 + 0.2)])
    found = client.query("case", [(500_000, 5e6 + 0.19)], 1)
    assert (found.ids.item(), found.distances.item()) == (2, approx(0.01))
    client.load("case", np.float32([(100_003, 1e5), (100_001, 1e5), (100_002, 1e5)]))
    found = client.query("case", [(1e5, 1e5)], 3)
    assert (found.ids.tolist(), found.distances.tolist()) == ([[1, 2, 0]], [[1, 2, 3]])
    assert found.distances.dtype == np.float32
    with pytest.raises(knnd.InvalidError, match="row 1"):
        client.query("case", [(1e6, 0), (1e20, 0)], 1)


def test_a_periodic_box(client):
    index = client.load("case", [(0.1, 0), (9, 0), (-1e-17, 5)], box=10)
    assert index.box == (10, 10)
    assert client.kth("case", [(9.9, 0)], 1).item() == approx(0.2)
    assert rows_of(client.radius("case", [(9.9, 0)], 6)) == [[0, 1, 2]]
    assert client.load("case", [(0, 0)], box=[10, 0]).box == (10, INF)


def test_a_sphere_in_each_unit_and_always_in_float64(client):
    assert client.load("sky", np.zeros((1, 2), "f4"), metric="sphere").dtype == "f64"
    client.load("sky", [(179, 0), (-179.9, 0)], metric="sphere")
    degree = {None: 1, "deg": 1, "arcmin": 60, "arcsec": 3600, "km": 111.1950802, "m": 111195.0802}
    for unit, size in degree.items():
        found = client.query("sky", [(179.9, 0)], 1, unit=unit)
        assert (found.ids.item(), found.distances.item()) == (1, approx(0.2 * size, rel=1e-9))
        assert client.count("sky", [(179.9, 0)], 0.3 * size, unit=unit).item() == 1


@pytest.mark.parametrize("metric", ["manhattan", "chebyshev", "cosine"])
def test_other_metrics(client, random, metric):
    points, queries = random.normal(size=(2, 200, 3))
    assert client.load("case", points, metric=metric).metric == metric
    table = np.sort(cdist(queries, points, metric.replace("manhattan", "cityblock")))
    assert_allclose(client.query("case", queries, 3).distances, table[:, :3], atol=1e-14)


def test_a_pinned_generation(client, line):
    assert client.count("line", [(0, 0)], 1, generation=line.generation).item() == 2
    client.load("line", [(0, 0)])
    for queries in ([(0, 0)], OwnRows()):
        with pytest.raises(knnd.StaleError):
            client.query("line", queries, 1, generation=line.generation)


def test_a_stream_is_never_answered_by_two_generations(client, line, small_requests):
    pieces = client.radius_pieces("line", np.zeros((100, 2)), 1)
    assert next(pieces).generation == line.generation
    client.load("line", [(0, 0)])
    with pytest.raises(knnd.StaleError):
        for piece in pieces:
            assert piece.generation == line.generation


def test_managing(client, daemon):
    index = client.load("kept", [(1, 2), (np.nan, 0)], columns=["x", "y"], skip_invalid=True)
    assert (index.points, index.rows, index.columns, index.dtype) == (1, 2, ("x", "y"), "f64")
    assert index == client.info("kept") and index in client.list()
    assert client.stats().keys() >= {"indexes", "queries"}
    assert client.stats()["indexes"] == len(client.list()) == len(daemon.json("list"))
    assert client.server.version == knnd.__version__ and client.server.admin
    client.drop("kept")
    for call in (client.info, client.drop):
        with pytest.raises(knnd.NotFoundError, match="kept"):
            call("kept")


def test_touching_a_huge_page_writes_only_within_the_part(random, monkeypatch):
    monkeypatch.setattr(knnd._assembly, "HUGE_PAGE_BYTES", 256)
    monkeypatch.setattr(knnd._assembly, "TOUCHED_BYTES", 8)
    for _ in range(200):
        array = np.full((100, 3), -1)
        first, end = sorted(random.integers(101, size=2))
        knnd._assembly._touch_last_page(array[first:end])
        cells = np.arange(3 * first, 3 * end)
        page_starts = cells[(array.ctypes.data + 8 * cells) % 256 == 0]
        assert_array_equal(np.flatnonzero(array == 0), page_starts[-1:])
