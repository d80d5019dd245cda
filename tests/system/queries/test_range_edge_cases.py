"""Edge cases of radii, pair counts, large k, boxes and the sphere, on every search path."""

import math

import numpy as np
import pytest
from pytest import approx

from wire import Pairs, RefusedError, table

pytestmark = pytest.mark.data_only

COUNTS = {"detail": "DETAIL_COUNTS"}
LARGE_K = 1025  # the first that no walk holds


def within(client, point, radius):
    """The ids and distances in a list, on which every other way of asking must agree."""
    found = client.ask("case", [point], radius=radius).row(0)
    assert client.ask("case", [point], radii=[radius]).row(0) == found
    assert client.ask("case", [point], radius=radius, **COUNTS).counts.tolist() == [len(found[0])]
    for k in (10, LARGE_K):
        assert client.query("case", [point], k, max_distance=radius).row(0) == found
    return found


def test_the_boundary_is_inclusive(path, load):
    load([(0, 0), (3, 4)])
    assert within(path, (0, 0), 5) == ([0, 1], [0, 5])
    for radius in (math.nextafter(5, 0), 0, -0.0):
        assert within(path, (0, 0), radius) == ([0], [0])
    assert within(path, (9, 9), 5) == ([], [])


def test_squaring_the_radius_loses_no_point(path, load):
    load([(1, 1, 1)])
    radius = 1.7320508075688772
    assert within(path, (0, 0, 0), radius) == ([0], [radius])
    assert within(path, (0, 0, 0), math.nextafter(radius, 0)) == ([], [])
    assert path.ask("case", [(0, 0, 0)], edges=[1, radius, 2]).counts == [0, 1]


def test_lists_are_nearest_first(path, load):
    load([(0.9, 0), (0.5, 0), (0.1, 0)])
    assert within(path, (0, 0), 1) == ([2, 1, 0], approx([0.1, 0.5, 0.9]))


def test_float64_is_not_narrowed(path, load):
    load([(500000, 5000000.0), (500000, 5000000.1), (500000, 5000000.2)])
    assert within(path, (500000, 5000000.19), 0.05) == ([2], [5000000.2 - 5000000.19])


def test_ties_across_leaves(path, load):
    cross = [(1, 0), (0, 1), (-1, 0), (0, -1)]
    load(cross * 1000)
    assert path.ask("case", [(0, 0)], radius=1).row(0) == (list(range(4000)), [1] * 4000)
    assert path.query("case", [(0, 0)], 2001).row(0) == (list(range(2001)), [1] * 2001)


def test_repeated_values(path, load):
    load([(1, 1)] * 100_000 + [(2, 2)] * 100_000)
    query = [(1.9, 1.9)]
    assert np.array_equal(path.query("case", query, 65536).ids, 100_000 + np.arange(65536))
    assert np.array_equal(path.ask("case", query, radius=1).ids, 100_000 + np.arange(100_000))
    assert path.ask("case", query, edges=[0, 1, 2]).counts == [100_000, 100_000]


def test_a_self_join_drops_by_id_and_keeps_duplicates(path, load):
    others = load([(2, 2), (2, 2), (2, 2), (5, 6)]).points - 4
    for question in ({"radius": 5}, {"k": LARGE_K, "max_distance": 5}):
        own = path.ask("case", None, own_rows=4, **question)
        assert own.ids.tolist() == [1, 2, 3, 0, 2, 3, 0, 1, 3, 0, 1, 2]
        assert own.distances.tolist() == [0, 0, 5] * 3 + [5, 5, 5]
    assert path.ask("case", None, own_rows=4, radius=0).ids.tolist() == [1, 2, 0, 2, 0, 1]
    assert path.ask("case", None, own_rows=4, radius=0, **COUNTS).counts.tolist() == [2, 2, 2, 0]
    assert path.ask("case", None, own_rows=4, edges=[0, 5, 6]) == Pairs(0, [6, 6], 4 * others)
    assert path.ask("case", None, own_rows=4, edges=[1, 5]) == Pairs(6, [0], 6 + 4 * others)


def test_a_skipped_row_has_no_neighbours_and_is_none(path, load):
    points = [(0, 0), (math.nan, 1), (2, 0), (math.inf, 0)]
    others = load(points, skip_invalid=True).points - 2
    for question in ({"radius": 9}, {"radii": [2, 9, 2, 9]}, {"k": LARGE_K, "max_distance": 9}):
        own = path.ask("case", None, own_rows=4, **question)
        assert (own.counts.tolist(), own.ids.tolist()) == ([1, 0, 1, 0], [2, 0])
    counts = path.ask("case", None, own_rows=4, radius=math.inf, **COUNTS).counts
    assert counts.tolist() == [1 + others, 0, 1 + others, 0]
    assert path.ask("case", None, own_rows=4, edges=[0, 1, 3]) == Pairs(0, [0, 2], 2 * others)
    assert path.ask("case", None, first_row=1, own_rows=1, edges=[0, 1]) == Pairs(0, [0], 0)


@pytest.mark.parametrize("others", [19, 1024, 20_000])
def test_answers_do_not_depend_on_the_batch(path, load, others):
    load([(100003, 1e5), (100001, 1e5), (100002, 1e5)])
    queries = np.random.default_rng(others).normal(1e5, 5, (others + 1, 2))
    queries[others // 2] = (1e5, 1e5)
    among = path.ask("case", queries, radius=3)
    assert among.row(others // 2) == ([1, 2, 0], [1, 2, 3])
    for row in (0, others // 3, others):
        assert among.row(row) == within(path, queries[row], 3)


def test_padding_is_never_a_point(path):
    path.load("case", [(0, 0), (1, 0)])
    assert within(path, (0, 0), math.inf) == ([0, 1], [0, 1])
    assert path.query("case", [(0, 0)], 65536).row(0) == ([0, 1], [0, 1])
    assert path.ask("case", [(0, 0)], edges=[0, math.inf]) == Pairs(0, [2], 0)
    for k, distance in ((2, 1), (3, math.inf), (65536, math.inf)):
        assert path.query("case", [(0, 0)], k, detail="DETAIL_KTH").distances.tolist() == [distance]


def test_empty_things(path):
    path.drop_if_present("case")
    path.load("case", np.empty((0, 3)))
    assert within(path, (1, 2, 3), math.inf) == ([], [])
    assert path.ask("case", [(1, 2, 3)], edges=[0, math.inf]) == Pairs(0, [0], 0)
    path.load("case", [(1, 2, 3)])
    assert within(path, (1, 2, 5), 2) == ([0], [2])
    for question in ({"radius": 1}, {"radii": []}, {"radius": 1, **COUNTS}, {"k": LARGE_K}):
        assert path.ask("case", np.empty((0, 3)), **question).counts.tolist() == []
        assert path.ask("case", None, own_rows=0, **question).counts.tolist() == []
    for question in ({"radius": 1}, {"radius": 1, **COUNTS}, {"k": LARGE_K}):
        assert path.ask("case", None, own_rows=1, **question).counts.tolist() == [0]
    for rows in (0, 1):
        assert path.ask("case", None, own_rows=rows, edges=[0, 1, 2]) == Pairs(0, [0, 0], 0)


def test_the_range_is_usable_to_its_edges(path):
    path.load("case", [(-1e150, -1e150), (1e150, 1e150)])
    far = approx(1e150 * 8**0.5)
    for radius in (3e150, 1e200, 1.7e308):
        assert within(path, (1e150, 1e150), radius) == ([1, 0], [0, far])
    edges = [0, 5e-324, 2e150, 1e200, 1e300, math.inf]
    assert path.ask("case", [(1e150, 1e150)], edges=edges) == Pairs(0, [1, 0, 1, 0, 0], 0)
    with pytest.raises(RefusedError, match="outside the range"):
        path.ask("case", [(1e151, 0)], radius=math.inf)


def test_totals_pass_32_bits(path):
    path.load("case", np.random.default_rng(7).random((70_000, 2)))
    own = {"own_rows": 70_000}
    assert path.ask("case", None, radius=2, **own, **COUNTS).counts.tolist() == [69_999] * 70_000
    assert path.ask("case", None, edges=[0, 2], **own) == Pairs(0, [4_899_930_000], 0)
    assert path.ask("case", None, edges=[2, 3], **own) == Pairs(4_899_930_000, [0], 0)


def test_a_periodic_edge(path, load):
    """The distant points need an axis that does not wrap."""
    load([(0.1, 0, 0), (9, 0, 0), (-1e-17, 5, 0)], box=[10, 10, math.inf])
    assert path.query("case", [(9.9, 0, 0)], 1).row(0) == ([0], [approx(0.2)])
    for query in ((9.9, 0, 0), (-0.1, 10, 0), (29.9, -30, 0)):
        assert within(path, query, 6) == ([0, 1, 2], approx([0.2, 0.9, math.hypot(0.1, 5)]))
    assert within(path, (0, 5, 0), 0) == ([], [])
    assert within(path, (0, 5, 0), 1e-17) == ([2], [1e-17])
    assert within(path, (0, 5, 10), 6) == ([], [])


@pytest.mark.parametrize("others", [0, 50_000])
@pytest.mark.parametrize(
    ("points", "query"),
    [([(179, 0), (-179.9, 0)], (179.9, 0)), ([(0, 89), (180, 89.9)], (0, 89.9))],
    ids=["date line", "pole"],
)
def test_the_sphere_is_not_flattened(path, points, query, others):
    distant = np.random.default_rng(1).uniform((0, -90), (360, -10), (others, 2))
    path.load("case", np.vstack([points, distant]), metric="METRIC_SPHERE")
    assert path.query("case", [query], 1).row(0) == ([1], [approx(0.2)])
    assert within(path, query, 1) == ([1, 0], approx([0.2, 0.9]))
    assert path.ask("case", [query], edges=[0, 0.5, 1]) == Pairs(0, [1, 1], others)


@pytest.mark.parametrize(("value", "end", "bins", "nth"), [(6.9999995, 7, 10, 9), (7, 14, 62, 31)])
def test_a_bin_is_compared_and_not_computed(path, load, value, end, bins, nth):
    others = load([(value,)], "f4").points - 1
    edges = np.arange(bins + 1) * end / bins
    expected = Pairs(0, [int(each == nth) for each in range(bins)], others)
    assert path.ask("case", table([(0,)], "f4"), edges=edges) == expected
