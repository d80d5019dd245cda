"""Nearest neighbours of inputs that have broken other tools, on every search path."""

import math

import numpy as np
import pytest
from pytest import approx

from wire import RefusedError, table

pytestmark = pytest.mark.data_only


def nearest(client, point, k, **options):
    return client.query("case", [point], k, **options).row(0)


def test_repeated_values(path, load):
    load([(1, 1)] * 100_000 + [(2, 2)] * 100_000)
    assert nearest(path, (1.9, 1.9), 3)[0] == [100_000, 100_001, 100_002]


def test_ordered_input(path):
    grid = np.indices((1000, 1000), dtype="f4").reshape(2, -1).T
    path.load("case", grid)
    assert nearest(path, (500, 500), 5) == (
        [500500, 499500, 500499, 500501, 501500],
        [0, 1, 1, 1, 1],
    )
    path.load("case", grid[::-1])
    assert nearest(path, (500, 500), 5)[0] == [499499, 498499, 499498, 499500, 500499]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("side", [1, -1])
def test_the_last_bit_decides_the_last_place(path, load, side, dtype):
    barely_more = np.nextafter(np.array(8, dtype), np.array(9, dtype))
    near = [(x,) for x in range(1, 8)]
    load([*near, (side * barely_more,), (-side * 8,)], dtype)
    assert nearest(path, (0,), 8)[0] == [*range(7), 8]
    load([*near, (side * 8,), (-side * barely_more,)], dtype)
    assert nearest(path, (0,), 8)[0] == [*range(8)]


def test_nan_is_refused_or_skipped_and_hides_nothing(path, load):
    points = [(0, 0), (math.nan, 1), (2, 0), (math.inf, 0)]
    with pytest.raises(RefusedError, match=r"INVALID: row 1,"):
        load(points)
    index = load(points, skip_invalid=True)
    assert index.rows - index.points == 2
    assert nearest(path, (1.9, 0), 1)[0] == [2]
    own = path.query("case", None, 1, own_rows=4)
    assert (own.counts.tolist(), own.ids.tolist()) == ([1, 0, 1, 0], [2, 0])


CANCELLING = [(100003, 1e5), (100001, 1e5), (100002, 1e5)]


def test_large_offsets_do_not_cancel(path, load):
    load(CANCELLING, "f4")
    assert nearest(path, (1e5, 1e5), 3) == ([1, 2, 0], [1, 2, 3])


@pytest.mark.parametrize("others", [19, 1024, 100_000])
def test_answers_do_not_depend_on_the_batch(path, load, others):
    load(CANCELLING, "f4")
    queries = np.random.default_rng(others).normal(1e5, 5, (others + 1, 2)).astype("f4")
    queries[others // 2] = (1e5, 1e5)
    among = path.query("case", queries, 3)
    assert among.row(others // 2) == ([1, 2, 0], [1, 2, 3])
    for row in (0, others // 3, others):
        assert among.row(row) == nearest(path, queries[row], 3)


def test_float64_is_not_narrowed(path, load):
    load([(500000, 5000000.0), (500000, 5000000.1), (500000, 5000000.2)])
    assert nearest(path, (500000, 5000000.19), 1) == ([2], [5000000.2 - 5000000.19])


CROSS = [(1, 0), (0, 1), (-1, 0), (0, -1)]


def test_ties_go_to_the_smaller_id(path, load):
    load(CROSS)
    assert nearest(path, (0, 0), 2) == ([0, 1], [1, 1])


def test_ties_across_leaves(path, load):
    arms = [(x * reach, y * reach) for x, y in CROSS for reach in np.linspace(1.5, 2, 2000)]
    load(CROSS + arms)
    assert nearest(path, (0, 0), 2) == ([0, 1], [1, 1])


def test_a_self_join_drops_by_id_and_keeps_duplicates(path, load):
    load([(2, 2), (2, 2), (2, 2), (5, 6)])
    own = path.query("case", None, 1, own_rows=4)
    assert (own.ids.tolist(), own.distances.tolist()) == ([1, 0, 0, 0], [0, 0, 0, 5])


def test_the_boundary_is_inclusive(path, load):
    load([(0, 0), (3, 4)])
    assert nearest(path, (0, 0), 2, max_distance=5) == ([0, 1], [0, 5])
    assert nearest(path, (0, 0), 2, max_distance=math.nextafter(5, 0)) == ([0], [0])
    assert nearest(path, (0, 0), 2, max_distance=0) == ([0], [0])


def test_squaring_the_radius_loses_no_point(path, load):
    load([(1, 1, 1)])
    radius = 1.7320508075688772
    assert radius * radius < 3
    assert nearest(path, (0, 0, 0), 1, max_distance=radius) == ([0], [radius])


def test_a_cap_keeps_the_nearest(path, load):
    load([(0.9, 0), (0.5, 0), (0.1, 0)])
    assert nearest(path, (0, 0), 2, max_distance=1) == ([2, 1], approx([0.1, 0.5]))


def test_k_above_the_number_of_points(path):
    path.load("case", [(0, 0), (1, 0)])
    for k in (4, 33, 1024):
        assert nearest(path, (0, 0), k) == ([0, 1], [0, 1])


def test_empty_things(path):
    path.drop_if_present("case")
    assert path.load("case", np.empty((0, 3))).points == 0
    assert path.query("case", [(1, 2, 3)], 5).counts.tolist() == [0]
    assert path.query("case", None, 5, own_rows=0).counts.tolist() == []
    path.load("case", [(1, 2, 3)])
    assert path.query("case", np.empty((0, 3)), 5).counts.tolist() == []
    assert nearest(path, (1, 2, 5), 5) == ([0], [2])
    assert path.query("case", None, 5, own_rows=1).counts.tolist() == [0]
    with pytest.raises(RefusedError, match="INVALID: k must be at least 1"):
        nearest(path, (1, 2, 3), 0)


def test_far_queries(path, load):
    load([(0, 0), (1, 0)], "f4")
    assert nearest(path, (1e6, 0), 1) == ([1], [999999])
    with pytest.raises(RefusedError, match=r"INVALID: .*row 0, column 0.*outside the range"):
        nearest(path, (1e20, 0), 1)


@pytest.mark.parametrize(("dtype", "edge"), [("f4", 1e17), ("f8", 1e150)])
def test_the_range_is_usable_to_its_edges(path, dtype, edge):
    path.load("case", table([(-edge, -edge)], dtype))
    assert nearest(path, table((edge, edge), dtype), 1) == ([0], [approx(edge * 8**0.5)])
    with pytest.raises(RefusedError, match="outside the range"):
        path.load("case", table([(0, edge * 1.001)], dtype))


def test_keys_are_the_squared_distances(path, load):
    load([(1, 1), (3, 4)])
    assert path.query("case", [(0, 0)], 2, with_keys=True).keys.tolist() == [2, 25]
