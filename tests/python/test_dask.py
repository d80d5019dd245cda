"""Sharded indexes, against one daemon's answers over the whole array, byte for byte.

Tasks run in this process here. test_dask_cluster.py has workers, and what goes wrong.
"""

import pickle
import re
import sys
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import astropy.units as u
import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
from astropy.table import QTable
from numpy.testing import assert_array_equal

import knnd
import knnd.dask
from knnd.dask import OwnRows, _graph, _load, _search
from knnd.dask._routing import geometry_of
from programs import DEADLINE, SOURCE, run
from sharded import assert_same, bytes_of, index_names, queries_searched, running

INF = np.inf


@pytest.fixture(scope="module")
def daemons():
    with running([()] * 3) as started:
        yield started


@pytest.fixture
def sharded(daemons):
    connected = knnd.dask.connect([each.address for each in daemons], timeout=DEADLINE)
    with dask.config.set(scheduler="sync"):
        yield connected
    for index in connected.list():
        connected.drop(index.name)
    assert index_names(daemons) == []


@pytest.fixture
def small_shards(monkeypatch):
    """So that a thousand points take the paths of billions."""
    monkeypatch.setattr(_load, "SHARD_BYTES", 3000)
    monkeypatch.setattr(_load, "FAN_OUT", 3)


@dataclass
class Comparison:
    """The same points, sharded and whole."""

    sharded: knnd.dask.Client
    client: knnd.Client

    def load(self, points, **options):
        with suppress(knnd.NotFoundError):  # or an empty load would be refused
            self.client.drop("twin")
        self.client.load("twin", points, **options)
        return self.sharded.load("twin", da.from_array(points, (250, -1)), **options)

    def agree(self, method, queries, *question, **options):
        """Checks that both give the same answer, and returns it."""
        if isinstance(queries, OwnRows):
            plain = knnd.OwnRows(first_row=queries.first_row, rows=len(queries.points))
            lazy = OwnRows(da.from_array(queries.points, (400, -1)), first_row=queries.first_row)
        else:
            plain, lazy = queries, da.from_array(np.asarray(queries), (150, -1))
        wanted = getattr(self.client, method)("twin", plain, *question, **options)
        assert_same(getattr(self.sharded, method)("twin", lazy, *question, **options), wanted)
        return wanted

    def agree_on_all(self, queries, k=6, **unit):
        """Every bound is a distance that occurs, so that points lie exactly on it."""
        found = self.agree("query", queries, k, keys=True, **unit)
        radii = np.where(
            found.counts > 0, found.distances[range(len(found.ids)), found.counts - 1], 0
        )
        ranked = np.unique(np.append(radii, [0, 0.5]))
        radius = ranked[len(ranked) // 2]
        self.agree("query", queries, k, max_distance=radius, ids_only=True, **unit)
        self.agree("kth", queries, k, max_distance=radius, **unit)
        self.agree("radius", queries, radii, keys=True, **unit)
        self.agree("count", queries, radius, **unit)
        self.agree("pairs", queries, ranked[:: len(ranked) // 8 + 1], **unit)


@pytest.fixture
def both(sharded, client):
    return Comparison(sharded, client)


SPACES = {
    "euclidean": {"dtype": "f32"},
    "manhattan": {"metric": "manhattan", "dtype": "f64"},
    "chebyshev in a box": {"metric": "chebyshev", "dtype": "f32", "box": [1.1, 0, 0.7]},
    "euclidean in a box": {"dtype": "f64", "box": 1.3},
    "cosine": {"metric": "cosine", "dtype": "f32"},
    "sphere": {"metric": "sphere"},
}
DOT = {"metric": "dot", "dtype": "f32"}


def lattice(random, rows, metric):
    """Points full of ties, near ties and duplicates, since tenths are not exact."""
    if metric == "sphere":
        return random.integers([-30, -9], [50, 10], (rows, 2)) * 10.0
    return random.integers(-6, 7, (rows, 3)) * 0.1 + [0, 0, 0.05]


@pytest.mark.parametrize("space", [*SPACES.values(), DOT], ids=[*SPACES, "dot"])
def test_every_question_in_every_space(both, random, small_shards, space):
    points, queries = (lattice(random, rows, space.get("metric")) for rows in (800, 300))
    points[::97, 1] = np.nan
    queries[::2] *= random.uniform(0.5, 1, (150, 1))
    index = both.load(points, skip_invalid=True, **space)
    assert len(index.shards) >= 9
    whole = both.client.info("twin")
    for field in ("name", "dtype", "dimensions", "metric", "points", "rows", "box"):
        assert getattr(index, field) == getattr(whole, field)
    both.agree_on_all(queries)
    both.agree_on_all(OwnRows(points))


@pytest.mark.parametrize("unit", knnd._codec.UNITS)
def test_units(both, random, small_shards, unit):
    both.load(lattice(random, 600, "sphere"), metric="sphere")
    queries = lattice(random, 150, "sphere").astype("f4")
    both.agree("radius", queries, both.agree("kth", queries, 9, unit=unit), unit=unit)


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_bounds_hold_to_the_last_bit_and_are_tight(client, random, space):
    """The hardest box is that of one point, whose lower bound has only its margins to spare."""
    metric = space.get("metric")
    columns = 2 if metric == "sphere" else 3
    centres = np.concatenate([lattice(random, 5, metric), np.full((1, columns), 1e-30)])
    scales = 10.0 ** random.uniform(-45, 0, (600, 1))
    scales[::2] = 10.0 ** random.uniform(-17, 0, (300, 1))
    points = np.repeat(centres, 100, axis=0) + scales * random.uniform(-1, 1, (600, columns))
    if metric == "sphere":
        points = np.clip(points, [-INF, -90], [INF, 90])
        points[::3] = points[::3] * [1, -1] + [180 + 360e3, 0]  # and their antipodes
    held = points
    if metric in (None, "euclidean"):  # whose index would be widened; the queries stay tiny
        held = np.where(np.abs(points) < 1e-11, 0, points)
    index = client.load("bits", held, **space)
    ours = geometry_of(index)
    positions = ours.positions(points)
    found = client.radius("bits", points, INF, keys=True)
    keys, ids = found.keys.reshape(600, 600), found.ids.reshape(600, 600)
    lower = np.array(
        [ours.lower_bounds(positions, place, place) for place in ours.positions(held)]
    ).T
    lower = np.take_along_axis(lower, ids, axis=1)
    upper = ours.upper_bounds(found.distances, None).reshape(600, 600)
    assert (lower <= keys).all() and (keys <= upper).all()
    assert (lower > keys * 0.999 - 1e-4).all() and (upper < keys * 1.001 + 1e-30).all()


def test_a_tie_goes_to_the_smaller_row_in_whichever_shard(both):
    for points in (np.arange(30.0), np.arange(30.0)[::-1]):
        both.load(np.column_stack([points, np.zeros(30), np.zeros(30)]).astype("f4"))
        between = [(9.5, 0, 0), (19.5, 0, 0)]  # on the two splits
        wanted = [[9], [19]] if points[0] == 0 else [[19], [9]]
        assert both.agree("query", between, 1).ids.tolist() == wanted
        assert both.agree("count", between, 0.5).tolist() == [2, 2]
        assert both.agree("pairs", between, [0, 0.5]).above == 60


def test_keys_decide_where_distances_are_equal(both):
    points = np.array([(-1, 2**-11.5, 0), (1, 0, 0), (9, 0, 0)], "f4")
    assert [shard.points for shard in both.load(points).shards] == [1, 1, 1]
    for method, question in (("query", 2), ("radius", 1)):
        found = both.agree(method, [(0, 0, 0)], question)
        assert found.ids.ravel().tolist() == [1, 0] and (found.distances == 1).all()


def test_duplicates_are_shared_out_and_kept_by_a_self_join(both, random):
    points = np.ones((900, 3), "f4")
    points[random.choice(900, 60)] = 2
    assert [shard.points for shard in both.load(points).shards] == [300] * 3
    both.agree_on_all(OwnRows(points[290:320], first_row=290))
    both.agree_on_all(OwnRows(points[:20]))


@pytest.mark.parametrize("rows", [0, 1, 2, 10])
def test_k_above_a_shard_or_the_whole(both, random, rows):
    points, queries = random.random((rows, 3), "f4"), random.random((5, 3))
    assert both.load(points).points == rows
    for asked in (queries, queries[:0], OwnRows(points)):
        both.agree_on_all(asked, k=12)
    both.agree("radius", queries, INF)
    both.agree("pairs", queries, [0.5, INF])


def test_a_self_joins_own_pairs_leave_the_bin_of_zero(both):
    points = np.array([(0, 0, 0), (0, 0, 0), (1, 0, 0), (3, 0, 0)], "f4")
    both.load(points)
    for edges in ([0, 1, 2], [0.5, 2], [1e-60, 2]):  # the last rounds to 0
        both.agree("pairs", OwnRows(points), edges)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_under_dot_a_row_may_lie_on_either_side_of_a_bound_from_itself(both, random, dtype):
    """Rows of length 1 are at -1 from themselves, but for the last bits. Longer ones hide them."""
    points = random.normal(size=(300, 3))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    points[::5] *= 3
    points[1::50] = 0
    points = points.astype(dtype)
    assert [shard.points for shard in both.load(points, metric="dot").shards] == [100] * 3
    own, step = OwnRows(points), np.finfo(dtype).eps
    for bound in (-INF, -1 - step, -1, -1 + step / 2, 0):
        both.agree("query", own, 100, max_distance=bound)
        both.agree("radius", own, bound)
        both.agree("count", own, bound)
    both.agree("count", own, -np.square(points).sum(axis=1))
    both.agree("pairs", own, [-INF, -9, -1 - step, -1, -1 + step / 2, 0, INF])
    both.agree("pairs", own, [-20, -1])


def test_the_widest_vectors_are_routed_by_a_few_axes(both, daemons, random):
    points = random.integers(-2, 3, (300, 4096)).astype("f4")
    points[:, 4000] = np.arange(300) // 100 * 1000
    both.load(points)
    both.agree_on_all(points[::10])
    lazy = both.sharded.query("twin", points[:10], 5)
    before = queries_searched(daemons)
    lazy.compute()
    assert (queries_searched(daemons) - before).tolist() == [10, 0, 0]

    both.load(points, metric="dot")
    both.agree_on_all(OwnRows(points[95:105], first_row=95))


@pytest.mark.parametrize("tree", [False, True])
def test_a_load_may_ask_for_trees(both, random, tree):
    shards = both.load(random.random((300, 1025), "f4"), tree=tree).shards
    assert both.client.info("twin").flat != tree
    for shard in shards:
        with knnd.connect(shard.server) as client:
            assert client.info(shard.name).flat != tree


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_shards_are_even_and_most_are_skipped(sharded, daemons, random, order):
    points, queries = random.random((60_000, 3), "f4"), random.random((3000, 3))
    if order == "sorted":
        points = points[np.argsort(points[:, 0])]
    index = sharded.load("cube", da.from_array(points, (7000, 3)))
    assert all(abs(shard.points - 20_000) < 1500 for shard in index.shards)

    for lazy in (
        sharded.query("cube", queries, 5),
        sharded.count("cube", queries, 0.02),
        sharded.pairs("cube", queries, [0, 0.02]),
    ):
        before = queries_searched(daemons)
        lazy.compute()
        assert 3000 < (queries_searched(daemons) - before).sum() < 3500  # of 9,000

    corner = queries * 0.1
    for lazy in (sharded.query("cube", corner, 5), sharded.radius("cube", corner, 0.02)):
        before = queries_searched(daemons)
        lazy.compute()
        assert (queries_searched(daemons) > before).tolist() == [True, False, False]


@pytest.mark.parametrize("order", ["shuffled", "sorted"])
def test_no_task_holds_much_more_than_a_shard(sharded, client, random, monkeypatch, order):
    monkeypatch.setattr(_load, "SHARD_BYTES", 24 * 1000)
    monkeypatch.setattr(_load, "FAN_OUT", 4)
    monkeypatch.setattr(_graph, "MAX_CHUNK_VALUES", 3 * 200)
    points = random.random((24_000, 3), "f4") * np.float32([100, 1, 1])
    if order == "sorted":
        points = points[np.argsort(points[:, 0])]
    loads, pieces = [], 0

    def measure(key, result, *_):
        nonlocal pieces
        pieces += "piece" in key[0]
        if isinstance(result, _load.Block):
            loads.append(len(result.rows))

    with (
        dask.callbacks.Callback(posttask=measure),
        dask.config.set({"optimization.fuse.active": False}),
    ):
        index = sharded.load("long", da.from_array(points, (-1, 1)))
    assert [shard.points for shard in index.shards] == [1000] * 24
    assert 0 < max(loads) <= 400 and 0 < pieces < 120 * 24 / 1.5
    client.load("long", points)
    assert_same(sharded.query("long", points[::50], 3), client.query("long", points[::50], 3))


def test_ids_beyond_32_bits(sharded, client, random, monkeypatch):
    """As if 2⁴⁰ skipped rows came first."""
    points, shift = random.random((500, 3), "f4"), 1 << 40
    with monkeypatch.context() as patch:
        rows = _graph.Chunks.rows
        patch.setattr(_graph.Chunks, "rows", lambda chunks: rows(chunks, shift))
        patch.setattr(_graph.Chunks, "__len__", lambda chunks: shift + 500)
        patch.setattr(_load, "SHARD_BYTES", 1 << 60)
        sharded.load("far", points)
    client.load("far", points, labels=shift + np.arange(500))
    assert_same(sharded.radius("far", points, 0.1), client.radius("far", points, 0.1))
    assert_same(
        sharded.query("far", OwnRows(points, first_row=shift), 3),
        client.query("far", knnd.OwnRows(), 3),
    )


def test_any_chunks_will_do(sharded, client, random, monkeypatch):
    monkeypatch.setattr(_search, "MAX_TASK_RESULTS", 4 * 70)
    points = random.integers(-99, 99, (400, 3)).astype(">i2")
    kept = np.arange(400) // 50 % 3 > 0
    radii = random.uniform(0, 30, 400)
    client.load("odd", points[kept], dtype="f32")

    def filtered(values, chunks):
        """An array whose chunk sizes are unknown, and some are 0."""
        return da.from_array(values, chunks)[da.from_array(kept, 50)]

    unknown = filtered(points, (50, 2))
    first = sharded.load("odd", unknown, dtype=np.float32)
    assert np.isnan(unknown.shape[0])
    assert sharded.load("odd", unknown, dtype=np.float32).generation == first.generation

    for queries in (unknown, points[kept].tolist(), da.from_array(points[kept], ((0, 250, 0), 1))):
        lazy = sharded.query("odd", queries, 4)
        assert max(lazy.ids.chunks[0]) <= 70
        assert_same(lazy, client.query("odd", points[kept], 4))
        wanted = client.radius("odd", points[kept], radii[kept])
        assert_same(sharded.radius("odd", queries, filtered(radii, 50)), wanted)


def test_results_are_lazy_and_so_are_their_arrays(both, daemons, random):
    points = random.random((500, 3), "f4")
    generation = both.load(points).generation
    sharded, queries = both.sharded, da.from_array(points, (200, 3))
    for method, question in (("query", 4), ("radius", 0.1)):
        wanted = getattr(both.client, method)("twin", points, question, keys=True)
        lazy = getattr(sharded, method)("twin", queries, question, keys=True, generation=generation)
        fields = [
            each
            for each in ("ids", "distances", "keys", "counts", "offsets")
            if hasattr(wanted, each)
        ]
        before = queries_searched(daemons).sum()
        arrays = [getattr(lazy, field) for field in fields]
        assert queries_searched(daemons).sum() == before
        kept = lazy.persist()
        once = queries_searched(daemons).sum() - before
        for field, array, values in zip(fields, arrays, dask.compute(*arrays), strict=True):
            assert bytes_of(values) == bytes_of(getattr(wanted, field))
            assert array.dtype == values.dtype
            assert_same(getattr(kept, field), values)
        assert_same(kept, wanted)
        assert queries_searched(daemons).sum() - before == 2 * once > 0
        assert lazy.generation == kept.compute().generation == generation

    whole, ids, passed = dask.compute(lazy, lazy.ids, dask.delayed(bytes_of)(lazy))
    assert bytes_of(whole) == passed == bytes_of(wanted) and (ids == wanted.ids).all()
    pieces = dask.compute(*kept.to_delayed())
    assert [piece.first_row for piece in pieces] == [0, 200, 400]
    assert_array_equal(np.concatenate([piece.ids for piece in pieces]), wanted.ids)
    bare = sharded.query("twin", queries, 4, ids_only=True)
    assert bare.ids.chunks == ((200, 200, 100), (4,))
    assert not hasattr(bare, "distances") and not hasattr(bare, "keys")


@pytest.mark.parametrize(
    ("space", "fault"),
    [
        ("euclidean", (1, np.nan, 1)),
        ("euclidean", (1, 1, -1e18)),
        ("manhattan", (INF, 1, 1)),
        ("cosine", (0, 1e-60, 0)),
        ("sphere", (10, 90.5)),
    ],
)
def test_an_invalid_row_is_refused_in_the_daemons_words(both, space, fault):
    good = np.ones((700, len(fault)))
    bad = good.copy()
    bad[654] = fault
    both.load(good, **SPACES[space])
    lazy = da.from_array(bad, (100, -1))
    for ours, theirs in (
        (
            partial(both.sharded.load, "twin", lazy, **SPACES[space]),
            partial(both.client.load, "twin", bad, **SPACES[space]),
        ),
        (both.sharded.query("twin", lazy, 1).compute, partial(both.client.query, "twin", bad, 1)),
    ):
        with pytest.raises(knnd.InvalidError, match="row 654") as wanted:
            theirs()
        with pytest.raises(knnd.InvalidError) as caught:
            ours()
        assert str(wanted.value).endswith(str(caught.value))


@pytest.mark.parametrize(("metric", "near"), [("euclidean", 0.1), ("dot", -70)])
def test_a_self_join_of_other_points_is_refused(sharded, random, metric, near):
    points = random.random((300, 3), "f4")
    sharded.load("own", points, metric=metric)
    moved, shifted = OwnRows(points + 5), OwnRows(points[:200], first_row=100)
    for lazy in (
        sharded.query("own", shifted, 2),
        sharded.radius("own", shifted, 9),
        sharded.count("own", moved, near),
        sharded.pairs("own", moved, [near - 0.1, near]),
    ):
        with pytest.raises(knnd.InvalidError, match="not as it was loaded into 'own'"):
            lazy.compute()


def test_bad_arguments_are_refused_before_any_task_runs(sharded):
    def unread(shape, dtype="f4"):
        return da.from_delayed(dask.delayed(pytest.fail)("it was read"), shape, dtype)

    frame = pd.DataFrame(np.eye(3, dtype="f4"), columns=["x", "y", "z"])
    assert sharded.load("good", frame).columns == ("x", "y", "z")
    points = unread((3, 3))
    for words, call, *arguments in [
        ("list of one or more", knnd.dask.connect, sharded.addresses[0]),
        ("list of one or more", knnd.dask.connect, []),
        ("given twice", knnd.dask.connect, sharded.addresses[:1] * 2),
        ("not HOST:PORT", knnd.dask.connect, ["nowhere"]),
        ("1 to 96", sharded.load, "n" * 97, points),
        ("letters, digits", sharded.load, "a/b", points),
        ("a row each", sharded.load, "bad", unread((3,))),
        ("real numbers", sharded.load, "bad", unread((3, 3), "c8")),
        ("to_dask_array", sharded.load, "bad", dask.delayed(list)()),
        ("metric must be", partial(sharded.load, metric="taxi"), "bad", points),
        ("2 columns", partial(sharded.load, metric="sphere"), "bad", points),
        ("dtype 'f32'", partial(sharded.load, metric="sphere", dtype="f32"), "bad", points),
        ("cannot be sharded", partial(sharded.load, dtype="i64"), "bad", points),
        ("cannot be sharded", sharded.load, "bad", knnd.Keywords([0, 1], [5])),
        ("periodic box", partial(sharded.load, metric="cosine", box=1), "bad", points),
        ("no sharded index 'bad'", sharded.query, "bad", points, 1),
        ("no sharded index 'bad'", sharded.drop, "bad"),
        ("have 2 dimensions", sharded.query, "good", unread((3, 2)), 1),
        ("have 2 dimensions", sharded.query, "good", frame[["y", "x"]], 1),
        ("k must be at least 1", sharded.query, "good", points, 0),
        ("limit of 65536", sharded.kth, "good", points, 65_537),
        ("limit of 65535", sharded.query, "good", OwnRows(points), 65_536),
        ("has 3 rows", sharded.query, "good", OwnRows(points, first_row=1), 1),
        (
            "only with distances",
            partial(sharded.query, ids_only=True, keys=True),
            "good",
            points,
            1,
        ),
        ("only for the sphere", partial(sharded.count, unit="km"), "good", points, 1),
        ("was replaced", partial(sharded.count, generation=1), "good", points, 1),
        ("negative or NaN", sharded.radius, "good", points, [1, -1, 1]),
        ("negative or NaN", partial(sharded.kth, max_distance=-1), "good", points, 1),
        ("each of 3 rows", sharded.radius, "good", points, unread((4,))),
        ("must ascend", sharded.pairs, "good", points, [2, 1]),
    ]:
        with pytest.raises(knnd.Error, match=words):
            call(*arguments)


def test_tables_units_and_masks(both):
    sharded, grid = both.sharded, np.array([(x, y) for x in range(5) for y in range(5)], float)
    table = QTable({"id": range(25), "x": grid[:, 0] * u.km, "y": grid[:, 1] * 1000 * u.m})
    index = sharded.load("twin", table)
    assert (index.columns, index.coordinate_unit) == (("x", "y"), "km")
    assert sharded.info("twin") == index
    both.client.load("twin", table)
    masked = np.ma.masked_equal(grid, 2)
    radii = np.ma.array(np.ones(25), mask=masked.mask.any(axis=1))
    for queries, radius in [(table["y", "x"], 1000 * u.m), (grid * 1000 * u.m, 1), (masked, radii)]:
        wanted = both.client.count("twin", queries, radius, skip_invalid=True)
        assert wanted[:2].tolist() == [3, 4]
        assert_same(sharded.count("twin", queries, radius, skip_invalid=True), wanted)
        if not isinstance(queries, QTable):
            lazy = da.from_array(queries, (10, 2), asarray=False)
            assert_same(sharded.count("twin", lazy, radius, skip_invalid=True), wanted)
    with pytest.raises(knnd.InvalidError, match="row 12 .* skip_invalid"):
        sharded.load("twin", da.ma.masked_equal(da.arange(26, chunks=10).reshape(-1, 1), 12))

    angles = QTable({"p": grid[:, 0], "q": grid[:, 1]})
    sharded.load("twin", angles, metric="sphere", columns=["lon", "lat"])
    assert sharded.kth("twin", OwnRows(angles), 1).compute()[0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("points", "dtype"),
    [
        ([(3e-24, 0), (2e-24, 0), (1e-24, 0)], "f64"),
        ([(-1, 5), (1e-24, 5), (-0.0, 5)], "f64"),
        ([(1e-24, 1), (0, 2), (3e-24, 3)], "f32"),
    ],
)
def test_shards_are_widened_as_one_index_is(both, points, dtype):
    assert both.load(np.float32(points)).dtype == dtype
    both.agree("query", np.float32([(0, 0), (0, 5)]), 3)


def test_one_widened_shard_widens_all(sharded):
    assert sharded.load("twin", np.float32([(1e-20, 0), (1, 0), (2, 0)])).dtype == "f64"
    assert sharded.query("twin", [(0, 0)], 3).distances.compute().tolist() == [
        [float(np.float32(1e-20)), 1, 2]
    ]


def test_an_array_whose_chunks_differ_from_its_metadata_is_refused(sharded):
    with pytest.raises(knnd.InvalidError, match="has 5 rows, but its array says 9"):
        sharded.load("liar", da.from_delayed(dask.delayed(np.ones)((5, 3), "f4"), (9, 3), "f4"))
    readings = [np.full((5, 3), np.nan, "f4"), np.ones((5, 3), "f4")]
    fickle = da.from_delayed(dask.delayed(lambda: readings.pop())(), (5, 3), "f4")
    with pytest.raises(knnd.InvalidError, match="changed while they were loaded"):
        sharded.load("liar", fickle, skip_invalid=True)


def test_what_only_a_plain_client_does_is_refused_by_name(sharded):
    page = (SOURCE / "docs/dask.md").read_text()
    plain = {name for name in vars(knnd.Client) if not name.startswith("_")}
    for name in plain - vars(knnd.dask.Client).keys() - {"close"}:
        with pytest.raises(AttributeError, match=f"no attribute '{name}': ."):
            getattr(sharded, name)
        assert f"`{name}()`" in page
    with pytest.raises(TypeError, match="labels"):
        sharded.load("bad", np.eye(2), labels=[7, 8])


def test_without_dask_the_error_names_the_extra():
    script = "import sys; sys.modules['dask'] = None; import knnd; print('fine'); import knnd.dask"
    done = run(sys.executable, "-c", script, status=1)
    assert done.stdout == "fine\n" and "needs Dask, from the extra knnd[dask]" in done.stderr


def test_the_page_names_all_that_is_public():
    page = (SOURCE / "docs/dask.md").read_text()
    methods = [name for name in vars(knnd.dask.Client) if not name.startswith("_")]
    assert [
        each for each in [*knnd.dask.__all__, *methods] if not re.search(rf"\b{each}\b", page)
    ] == []


def test_an_empty_load_replaces_no_points(sharded, daemons):
    for _ in "as a new name", "over an empty index":
        assert sharded.load("kept", np.empty((0, 2))).points == 0
    index, pieces = sharded.load("kept", [(1, 1)]), index_names(daemons)
    for points, cause in (np.empty((0, 2)), "no rows"), ([(np.nan, 0)], "skipped"):
        with pytest.raises(knnd.InvalidError, match=f"{cause}.*drop 'kept' first"):
            sharded.load("kept", points, skip_invalid=True)
    assert sharded.info("kept") == index and index_names(daemons) == pieces


@pytest.mark.parametrize(
    ("scheduler", "options", "travels"),
    [
        ("tcp://head.example:8786", {"token": "secret"}, False),
        ("tcp://192.0.2.1:8786", {"token": "secret"}, False),
        ("tcp://head.example:8786", {"token": "secret", "tls": False}, True),
        ("tcp://head.example:8786", {}, True),
        ("tls://head.example:8786", {"token": "secret"}, True),
        ("tcp://[::1]:8786", {"token": "secret"}, True),
    ],
)
def test_a_token_goes_in_no_task_that_leaves_the_host_in_the_clear(
    daemon, monkeypatch, scheduler, options, travels
):
    """The cluster is only an address, and nothing connects to it."""
    client = knnd.dask.connect([daemon.address], **options)
    cluster = SimpleNamespace(scheduler=SimpleNamespace(address=scheduler))
    monkeypatch.setattr("distributed.default_client", lambda: cluster)
    for act in (
        partial(knnd.dask.connect, [daemon.address], **options),
        partial(pickle.dumps, client),
    ):
        with nullcontext() if travels else pytest.raises(knnd.InvalidError, match="token_file"):
            act()
