"""knnd.KDTree beside SciPy's own."""

import gc
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
import scipy.spatial
from numpy.testing import assert_allclose, assert_array_equal

import knnd
from programs import eventually

INF = np.inf
GRID = np.indices((7, 7, 7)).reshape(3, -1).T


def both(points, **options):
    return knnd.KDTree(points, **options), scipy.spatial.KDTree(points, **options)


def assert_same(ours, theirs):
    if isinstance(theirs, tuple):
        for our, their in zip(ours, theirs, strict=True):
            assert_same(our, their)
        return
    assert type(ours) is type(theirs)
    if isinstance(theirs, list):
        assert ours == sorted(theirs)
        return
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    if theirs.dtype.kind == "f":
        assert_allclose(ours, theirs, rtol=1e-15)
    else:
        assert ours.tolist() == theirs.tolist()


@pytest.fixture(scope="module")
def trees():
    points = np.random.default_rng(1).random((300, 3))
    return both(points)


@pytest.mark.parametrize("shape", [(3,), (1, 3), (20, 3), (2, 4, 3), (0, 3)], ids=str)
def test_shapes_types_and_missing_neighbours(trees, random, shape):
    x = random.random(shape)
    for k in (1, 3, [1], [4, 2, 2], [1, 400], 302, np.int32(2), 2.0):
        for bound in (INF, 0.12, 0):
            assert_same(*(tree.query(x, k, distance_upper_bound=bound) for tree in trees))
    for r in (0.2, 0, INF, random.random(shape[:-1]) / 3, np.full(shape[-2:-1], 0.2)):
        for options in ({}, {"return_length": True}, {"return_sorted": True}):
            assert_same(*(tree.query_ball_point(x, r, **options) for tree in trees))


@pytest.mark.parametrize("p", [1, 2, INF])
@pytest.mark.parametrize("boxsize", [None, [1, 0, 2]], ids=["open", "periodic"])
def test_each_norm_and_box(random, p, boxsize):
    points, x = random.random((400, 3)), random.uniform(-2, 3, (100, 3))
    trees = both(points, boxsize=boxsize)
    assert_same(*(tree.query(x, 4, p=p, workers=-1) for tree in trees))
    assert_same(*(tree.query_ball_point(x, 0.7, p) for tree in trees))
    for r in (0.1, [0.3, 0, 0.1, 0.3, INF], []):
        assert_same(*(tree.count_neighbors(tree, r, p) for tree in trees))
    others = both(x % 1, boxsize=boxsize)
    counts = (
        tree.count_neighbors(other, [0.05, 0.1, 0.4], p, cumulative=False)
        for tree, other in zip(trees, others, strict=True)
    )
    assert_same(*counts)
    for name in ("data", "n", "m", "leafsize", "mins", "maxes", "boxsize"):
        assert_array_equal(*(getattr(tree, name) for tree in trees))


@pytest.mark.parametrize("p", [1, 2, INF])
@pytest.mark.parametrize("step", [1, 0.1, 1e9 + 1])
@pytest.mark.parametrize("is_periodic", [False, True])
def test_boundaries_on_a_grid(p, step, is_periodic):
    points = GRID * step
    trees = both(points, boxsize=7 * step if is_periodic else None)
    radii = np.sqrt([0, 1, 2, 3, 5, 6, 9, 13]) * step
    assert_same(*(tree.count_neighbors(tree, radii, p) for tree in trees))
    for r in radii:
        assert_same(*(tree.query_ball_point(points, r, p) for tree in trees))
        assert_same(*(tree.query_ball_point(points, r, p, return_length=True) for tree in trees))
        for k in (4, 30):  # which of several at one distance is not defined
            ours, theirs = (tree.query(points, k, 0, p, r)[0] for tree in trees)
            assert_same(ours, theirs)


def test_the_root_of_three_squared_is_less_than_three():
    for tree in (knnd.KDTree([(1, 1, 1)]), scipy.spatial.KDTree([(1, 1, 1)])):
        assert tree.query_ball_point((0, 0, 0), 3**0.5) == []
        assert tree.query((0, 0, 0), distance_upper_bound=3**0.5) == (INF, 1)
        assert tree.query((1, 1, 0), distance_upper_bound=1) == (INF, 1)


@pytest.mark.parametrize("m", [3, 10])
def test_a_radius_that_is_a_returned_distance(random, small_requests, m):
    points, x = random.random((2, 300, m))
    trees = both(points)
    others = both(x)
    for source in trees:
        r = source.query(x, [5])[0].ravel()
        assert_same(*(tree.query_ball_point(x, r) for tree in trees))
        lengths = [tree.query_ball_point(x, r, return_length=True) for tree in trees]
        assert_same(*lengths)
        assert set(lengths[0]) == {4, 5}  # so the boundary does matter
        assert_same(*(a.count_neighbors(b, r[:20]) for a, b in zip(trees, others, strict=True)))
        for row in range(20):
            assert_same(*(tree.query(x[row], 6, distance_upper_bound=r[row]) for tree in trees))


@pytest.mark.parametrize("p", [1, 2, np.inf])
def test_the_boundary_across_a_side_of_the_box(random, p):
    points, queries = random.random((40, 3)) * 1e-3, 1000 - random.random((40, 3)) * 1e-3
    trees = both(points, boxsize=1000)
    reaches = trees[1].query(queries, 20, p=p)[0][:, -1]
    for radii in (np.nextafter(reaches, 0), reaches, np.nextafter(reaches, 1)):
        assert_same(
            *(tree.query_ball_point(queries, radii, p, return_sorted=True) for tree in trees)
        )
        assert_same(
            *(tree.query_ball_point(queries, radii, p, return_length=True) for tree in trees)
        )


def test_more_radii_than_a_request_has_bins(trees):
    assert_same(*(tree.count_neighbors(tree, np.linspace(0, 2, 2500)) for tree in trees))


def test_numbers_from_a_frame_that_also_has_text(random):
    frame = pd.DataFrame(random.random((9, 3)), columns=[*"xyz"]).assign(name="star")
    trees = both(frame.to_numpy()[:, :3])
    assert_same(*(tree.query(frame.iloc[4][[*"xyz"]], 2) for tree in trees))


def test_an_empty_tree():
    trees = both(np.empty((0, 3)))
    assert_same(*(tree.query(GRID[:2], 2) for tree in trees))
    assert_same(*(tree.query_ball_point(GRID[:2], 2) for tree in trees))
    assert trees[0].count_neighbors(trees[0], 1) == 0


@pytest.mark.parametrize(
    "misuse",
    [
        lambda tree: type(tree)([1, 2, 3]),
        lambda tree: type(tree)(GRID, leafsize=0),
        lambda tree: type(tree)(GRID, boxsize=6),
        lambda tree: type(tree)(-GRID, boxsize=9),
        lambda tree: tree.query((0, 0)),
        lambda tree: tree.query((0, 0, 0), p=0.5),
        lambda tree: tree.query((0, 0, 0), workers=0),
        lambda tree: tree.query_ball_point(GRID, [1, 2]),
        lambda tree: tree.count_neighbors(tree, [[1]]),
        lambda tree: tree.count_neighbors(tree, [2, 1], cumulative=False),
        lambda tree: tree.count_neighbors(type(tree)([(0, 0)]), 1),
    ],
)
def test_what_scipy_refuses_is_a_value_error(trees, misuse):
    for tree in trees:
        with pytest.raises(ValueError):
            misuse(tree)


def test_what_is_not_supported_is_an_error(trees):
    tree = trees[0]
    with pytest.raises(NotImplementedError, match="p must"):
        tree.query((0, 0, 0), p=3)
    with pytest.raises(NotImplementedError, match="weights"):
        tree.count_neighbors(tree, 1, weights=np.ones(tree.n))
    with pytest.raises(AttributeError, match="does not support"):
        tree.query_pairs(1)
    with pytest.raises(ValueError, match="row 0"):
        knnd.KDTree([(0, 0, np.nan)])
    with pytest.raises(ValueError, match="k must"):
        tree.query((0, 0, 0), k=0)
    with pytest.raises(ValueError, match="negative"):
        tree.query_ball_point((0, 0, 0), -1)
    with pytest.raises(ValueError, match="read-only"):
        tree.data[0] = 0


def test_indexes_last_as_long_as_their_tree(client):
    def added():
        return client.stats()["indexes"] - before

    gc.collect()
    before = client.stats()["indexes"]
    with knnd.connect() as brief:
        tree = knnd.KDTree(GRID, server=brief)
    assert tree.query((0, 0, 9), p=1) == (3, 6) and added() == 2
    del tree
    assert not added()

    with knnd.KDTree(GRID) as tree:
        copy = pickle.loads(pickle.dumps(tree))
    with pytest.raises(ValueError, match="closed"):
        tree.query((0, 0, 0))
    assert copy.query((0, 0, 9)) == (3, 6) and added() == 1
    assert not copy.data.flags.writeable
    copy.close()
    assert not added()


def test_a_tree_in_a_cancelled_call_is_dropped(client):
    def work():
        with knnd.KDTree(GRID) as tree:
            begun.set()
            while True:
                tree.query((0, 0, 0))

    before, begun = client.stats()["indexes"], threading.Event()
    call = client.start(work)
    eventually(begun.is_set)
    assert call.cancel()
    eventually(lambda: client.stats()["indexes"] <= before)


def test_an_index_may_vanish_again_as_soon_as_it_is_loaded(monkeypatch):
    def load_and_lose(own, name, *arguments, **options):
        monkeypatch.undo()
        own.load(name, *arguments, **options)
        own.drop(name)

    tree = knnd.KDTree(GRID)
    monkeypatch.setattr(knnd.Client, "load", load_and_lose)
    assert tree.query((0, 0, 9), p=1) == (3, 6)
