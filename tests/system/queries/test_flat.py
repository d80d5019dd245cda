"""Flat indexes, which are scanned and have no tree: when one is chosen, and its answers.

test_distance_metrics.py has every question under dot, in three dimensions.
"""

import math

import numpy as np
import pytest

from placement import ask_every_kind, differences, questions
from programs import Daemon
from scan import Scan, cosine_distances, flat_keys
from wire import Client, Pairs

pytestmark = pytest.mark.data_only

DOT = {"metric": "METRIC_DOT"}
INF = math.inf


def noise(rows, dimensions):
    return np.random.default_rng(rows).standard_normal((rows, dimensions), "f4")


def integers(rows, dimensions):
    """NumPy's keys of these are exact, even in float32."""
    return np.random.default_rng(rows).integers(-4, 5, (rows, dimensions)).astype("f4")


@pytest.fixture(scope="module")
def forced():
    """Clients of a daemon that makes trees, of one that does not, and of one that also converts."""
    with (
        Daemon(env={"KNND_TEST_PATH": "unflat,unconverted"}) as first,
        Daemon(env={"KNND_TEST_PATH": "flat,unconverted"}) as second,
        Daemon(env={"KNND_TEST_PATH": "flat,converted"}) as third,
        Client(first) as tree,
        Client(second) as flat,
        Client(third) as converted,
    ):
        yield tree, flat, converted


def test_an_index_is_flat_only_where_no_tree_would_prune(client):
    sheet = noise(5000, 3) @ noise(3, 64)
    assert client.load("chosen", noise(5000, 64)).flat
    assert not client.load("chosen", sheet).flat
    assert not client.load("chosen", noise(5000, 3)).flat
    assert client.load("chosen", noise(5, 3), **DOT).flat


@pytest.mark.parametrize("dimensions", [64, 1025])
def test_a_load_may_ask_for_a_tree(client, dimensions):
    points, queries = noise(5000, dimensions), noise(3, dimensions)
    flat, tree = client.load("flat", points), client.load("tree", points, tree=True)
    assert (flat.flat, tree.flat, flat.generation) == (True, False, tree.generation)
    found, expected = (client.query(name, queries, 5) for name in ("tree", "flat"))
    assert [found.row(nth) for nth in range(3)] == [expected.row(nth) for nth in range(3)]


@pytest.mark.parametrize(
    ("metric", "radius"), [("METRIC_EUCLIDEAN", 9), ("METRIC_COSINE", 0.7), ("METRIC_DOT", -20)]
)
def test_every_way_gives_the_same_bytes(forced, metric, radius):
    points, queries = noise(5000, 64), noise(30, 64)
    points[2000:2100] = points[1010] = queries[0]
    points[::333] = math.nan
    options = {"metric": metric, "skip_invalid": True, "labels": -np.arange(5000)}
    indexes = [client.load("same", points, **options) for client in forced]
    assert [index.flat for index in indexes] == [metric == "METRIC_DOT", True, True]
    expected, *others = (ask_every_kind(client, "same", queries, radius) for client in forced)
    assert [differences(found, expected) for found in others] == [[], []]


def assert_as_scan(client, name, scan, **source):
    radii = scan.ranked(scan.distances)[:, 40]
    for kind, question in (questions(float(radii[0])) | {"radii": {"radii": radii}}).items():
        found = client.ask(name, **source, **question)
        if kind == "pairs":
            assert found == scan.pairs(question["edges"])
            continue
        reach = question.get("radii", question.get("radius", question.get("max_distance", INF)))
        expected = (scan.kth if kind == "kth" else scan.neighbours)(reach, question.get("k"))
        fields = {"kth": ["distances"], "counts": ["counts"], "ten": ["ids", "keys"]}
        for field in fields.get(kind, ["counts", "ids", "distances"]):
            assert np.array_equal(getattr(found, field), expected[field]), (kind, field)


@pytest.mark.parametrize(
    "metric", ["euclidean", "dot", pytest.param("manhattan", marks=pytest.mark.long)]
)
def test_the_most_dimensions_against_a_scan(client, metric):
    points = integers(1500, 4096)
    points[700:720] = points[3]
    index = client.load("widest", points, metric=f"METRIC_{metric.upper()}")
    assert index.flat == (metric != "manhattan")
    assert (index.lowest, index.highest) == (points.min(0).tolist(), points.max(0).tolist())

    def scan_of(queries, own=()):
        keys = np.vstack([flat_keys(row[None], points, metric) for row in queries]).astype("f4")
        keys[own, own] = math.nan
        return Scan(keys, np.sqrt(keys) if metric == "euclidean" else keys)

    queries = integers(5, 4096)
    assert_as_scan(client, "widest", scan_of(queries), points=queries)
    assert_as_scan(client, "widest", scan_of(points[:5], range(5)), points=None, own_rows=5)


def test_the_most_dimensions_under_cosine(client):
    points, queries = noise(300, 4096), noise(5, 4096)
    assert client.load("widest", points, metric="METRIC_COSINE").flat
    found, expected = client.query("widest", queries, 3), cosine_distances(queries, points)
    assert np.array_equal(found.ids, np.argsort(expected)[:, :3].ravel())
    np.testing.assert_allclose(found.distances, np.sort(expected)[:, :3].ravel(), atol=1e-5)


def test_a_list_of_negative_and_positive_keys_spans_pieces(forced):
    points, query = integers(90_000, 3), np.float32([(1, -2, 3)])
    keys = flat_keys(query, points, "dot").astype("f4")
    expected = Scan(keys, keys).neighbours(12)
    assert 65_536 < len(expected["ids"]) < len(points)
    for client in forced[1:]:
        client.load("long", points, **DOT)
        found = client.ask("long", query, radius=12)
        assert found.pieces > 1 and np.array_equal(found.ids, expected["ids"])
        assert found.distances.tobytes() == expected["distances"].tobytes()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_zero_vectors_and_infinite_bounds_under_dot(forced, dtype):
    points = np.array([(0, 0, 0), (-1, 0, 0), (0, -0.0, 0), (2, 0, 0)], dtype)
    for client in forced[1:]:
        client.load("zeros", points, **DOT)
        found = client.query("zeros", points[:2], 4, with_keys=True)
        assert found.ids.tolist() == [0, 1, 2, 3, 1, 0, 2, 3]
        distances = np.array([0, 0, 0, 0, -1, 0, 0, 2], dtype).tobytes()  # and none is -0
        assert found.distances.tobytes() == found.keys.tobytes() == distances

        radii = [-INF, -1e300, -1, -0.0, 0, INF]
        assert client.ask("zeros", points[[1] * 6], radii=radii).counts.tolist() == [
            0,
            0,
            1,
            3,
            3,
            4,
        ]
        assert client.query("zeros", points, 1, max_distance=-INF).counts.tolist() == [0] * 4
        assert client.ask("zeros", points, edges=[-INF, -0.0, 2, INF]) == Pairs(0, [2, 12, 2], 0)
        assert client.histogram("zeros", {0: [-1, 0, 2]}) == [Pairs(0, [1, 2], 1)]


def test_the_largest_coordinates_overflow_no_inner_product(client):
    points = np.full((2, 4096), 2.0**56, "f4") * np.float32([[-1], [1]])
    client.load("largest", points, **DOT)
    assert client.query("largest", points[1:], 2).row(0) == ([1, 0], [-(2.0**124), 2.0**124])
