"""Every kind of question, in every metric and type, against a plain scan.

On a grid NumPy's keys are exact, and many tie. Elsewhere its last bits differ, so the daemon's
distance for each pair is checked against NumPy's once, and every answer must then follow exactly
from those. Radii and edges are distances from the table, or one step off.
"""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from scan import RADIAN, Scan, chords, cosine_distances, flat_keys
from wire import REALS, Client

pytestmark = pytest.mark.data_only

ROWS, QUERIES = 5000, 40
FIRST_OWN = 1003
SKIPPED = [0, FIRST_OWN, FIRST_OWN + 7, FIRST_OWN + 8, FIRST_OWN + QUERIES - 1, ROWS - 1]
BOX = (8, math.inf, 5.5)
FIELDS = {
    "DETAIL_FULL": {"counts", "ids", "distances"},
    "DETAIL_IDS": {"counts", "ids"},
    "DETAIL_COUNTS": {"counts"},
    "DETAIL_KTH": {"distances"},
}


def space(metric, dtype, on_grid=False, box=(), unit="UNIT_UNSPECIFIED"):
    name = [metric, dtype, on_grid and "grid", box and "box", metric == "sphere" and unit]
    fields = SimpleNamespace(metric=metric, dtype=dtype, on_grid=on_grid, box=box, unit=unit)
    return pytest.param(fields, id="-".join(filter(None, name)))


SPACES = [
    *(
        space(metric, dtype, on_grid, box)
        for metric in ("euclidean", "manhattan", "chebyshev")
        for dtype in ("f4", "f8")
        for box in ((), BOX)
        for on_grid in (True, False)
    ),
    *(space("dot", dtype, on_grid) for dtype in ("f4", "f8") for on_grid in (True, False)),
    *(space(metric, dtype) for metric in ("cosine", "sphere") for dtype in ("f4", "f8")),
    *(space("sphere", "f8", unit=unit) for unit in list(RADIAN)[1:]),
]


def generate(space):
    """Points and queries. Some queries of each source have twins and opposites in the index."""
    random = np.random.default_rng(8)
    if space.metric == "sphere":
        rows = random.uniform((-360, -90), (360, 90), (ROWS + QUERIES, 2))
        rows[-4:] = rows[FIRST_OWN + 1 : FIRST_OWN + 5] = (12, 90), (99, -90), (0, 0), (360, 1e-7)
    else:
        rows = random.uniform(-12, 12, (ROWS + QUERIES, 3))
    rows = (np.round(rows * 4) / 4 if space.on_grid else rows).astype(space.dtype)
    models = np.vstack([rows[-9:], rows[FIRST_OWN : FIRST_OWN + 9]])
    rows[100:118] = rows[4000:4018] = models
    rows[200:218] = models * (1, -1) + (180, 0) if space.metric == "sphere" else -models
    rows[SKIPPED] = math.nan
    return rows[:ROWS], rows[ROWS:]


def exactly(space, points, queries):
    keys = flat_keys(queries, points, space.metric, space.box).astype(space.dtype)
    return keys, np.sqrt(keys) if space.metric == "euclidean" else keys.copy()


def measured(client, space, points, queries):
    every = client.query("metric", queries, ROWS, with_keys=True, unit=space.unit)
    assert every.counts.tolist() == [ROWS - len(SKIPPED)] * len(queries)
    keys, distances = np.full((2, len(queries), ROWS), math.nan, every.keys.dtype)
    places = np.repeat(np.arange(len(queries)), every.counts), every.ids
    keys[places], distances[places] = every.keys, every.distances

    if space.metric == "sphere":
        found = 2 * np.sin(distances / RADIAN[space.unit] / 2)
        expected = chords(queries[:, None], points)
    elif space.metric == "cosine":
        found, expected = distances, cosine_distances(queries, points)
    else:
        found, expected = distances, exactly(space, points, queries)[1]
    error = 8 * np.finfo(keys.dtype).eps * np.nanmax(expected)
    np.testing.assert_allclose(found, expected, rtol=0, atol=error)
    return keys, distances


@pytest.fixture(scope="module", params=SPACES)
def scans(request, daemon):
    """Loads "metric". For each source of queries, gives its fields in a request, and its Scan."""
    space = request.param
    points, given = generate(space)
    own = np.arange(FIRST_OWN, FIRST_OWN + QUERIES)
    queries = np.vstack([given, np.nan_to_num(points[own], nan=1)])
    with Client(daemon) as client:
        metric = f"METRIC_{space.metric.upper()}"
        index = client.load("metric", points, metric=metric, box=space.box, skip_invalid=True)
        assert (index.rows, index.points) == (ROWS, ROWS - len(SKIPPED))
        assert REALS[index.dtype] == ("f8" if space.metric == "sphere" else space.dtype)
        if space.on_grid:
            tables = exactly(space, points, queries)
        else:
            tables = measured(client, space, points, queries)
    for each in tables:
        each[QUERIES + np.arange(QUERIES), own] = math.nan
        each[QUERIES:][np.isin(own, SKIPPED)] = math.nan
    sources = {
        "given": {"points": given},
        "own": {"points": None, "first_row": FIRST_OWN, "own_rows": QUERIES},
    }
    halves = zip(sources.items(), *(np.split(each, 2) for each in tables), strict=True)
    return {name: (fields | {"unit": space.unit}, Scan(*half)) for (name, fields), *half in halves}


@pytest.fixture(params=["given", "own"])
def source(request):
    return request.param


@pytest.fixture
def scan(scans, source):
    return scans[source][1]


@pytest.fixture
def ask(client, scans, source):
    return lambda **question: client.ask("metric", **scans[source][0], **question)


def assert_each_detail(ask, expected, details, **question):
    for detail in details:
        for with_keys in {False, "distances" in FIELDS[detail]}:
            answers = ask(detail=detail, with_keys=with_keys, **question)
            wanted = FIELDS[detail] | ({"keys"} if with_keys else set())
            for field in ("counts", "ids", "labels", "distances", "keys"):
                array = expected[field] if field in wanted else []
                assert np.array_equal(getattr(answers, field), array), (detail, field)


LISTS = ["DETAIL_FULL", "DETAIL_IDS", "DETAIL_COUNTS"]


def distance_of(scan, rank):
    """That of one query's neighbour."""
    return scan.ranked(scan.distances)[QUERIES // 2, rank]


def just_below(distances):
    return np.nextafter(distances, np.minimum(distances + distances, np.zeros_like(distances)))


@pytest.mark.parametrize("k", [7, 1024, 1025])
def test_the_k_nearest(ask, scan, k):
    for bound in ({}, {"max_distance": float(distance_of(scan, k - 1))}):
        reach = bound.get("max_distance", math.inf)
        assert_each_detail(ask, scan.neighbours(reach, k), LISTS, k=k, **bound)
        assert_each_detail(ask, scan.kth(reach, k), ["DETAIL_KTH"], k=k, **bound)


def test_one_radius(ask, scan):
    near, far = distance_of(scan, 30), distance_of(scan, 600)
    for radius in map(float, (0, just_below(near), near, far)):
        assert_each_detail(ask, scan.neighbours(radius), LISTS, radius=radius)


def test_a_returned_distance_is_a_radius_that_reaches_its_neighbour(ask, scan):
    ranks = np.geomspace(1, ROWS - len(SKIPPED) - 1, QUERIES).astype(int) - 1
    for turn in (0, 13):
        returned = scan.ranked(scan.distances)[np.arange(QUERIES), np.roll(ranks, turn)]
        returned = np.nan_to_num(returned, nan=math.inf)
        for radii in (returned, just_below(returned)):
            assert_each_detail(ask, scan.neighbours(radii), LISTS, radii=radii)


def test_a_returned_distance_is_an_edge_that_starts_its_bin(ask, scan):
    returned = np.unique(scan.distances[~np.isnan(scan.distances)])
    for bins in (1, 20, 2048):
        edges = np.unique(returned[np.linspace(1, len(returned) - 1, bins + 1).astype(int)])
        for each in (edges, np.nextafter(edges, edges + edges)):
            assert ask(edges=each) == scan.pairs(each)
    ends = [0 if returned[0] >= 0 else -math.inf, returned[1], math.inf]
    assert ask(edges=ends) == scan.pairs(ends)


def test_radii_and_edges_round_to_the_type_first(ask, scan):
    returned = float(distance_of(scan, 30))
    blurred = returned + abs(returned) * np.array([-1e-9, 0, 1e-9])
    assert ask(edges=blurred) == scan.pairs(blurred)
    assert_each_detail(ask, scan.neighbours(blurred[0]), ["DETAIL_IDS"], radius=blurred[0])
