"""Histograms of columns over the protocol, against NumPy."""

import math

import numpy as np
import pytest

from placement import lattice, on_two, placement_of
from wire import Client, Pairs, RefusedError, Request

pytestmark = pytest.mark.data_only

UNSQUARED = {"metric": "METRIC_MANHATTAN"}  # so that tiny values keep their type
RANDOM = np.random.default_rng(8)


def by_numpy(values, edges):
    """Its last bin is closed, so that is made the one for what lies above."""
    edges = np.array(edges).astype(values.dtype)
    below, *counts, above = np.histogram(values, [-math.inf, *edges, math.inf])[0].tolist()
    return Pairs(below, counts, above)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_columns_have_their_own_bins_and_share_a_box(path, dtype):
    points = RANDOM.normal(size=(70_001, 4)).round(1).astype(dtype)  # many lie on an edge
    points[::13, 2] = math.nan
    index = path.load("counted", points, skip_invalid=True)
    points = points[~np.isnan(points[:, 2])]
    assert list(index.lowest) == points.min(0).tolist()
    assert list(index.highest) == points.max(0).tolist()

    bins = {
        3: np.arange(-20, 21) / 10,
        0: [-math.inf, -0.7, 0, 0.1, math.inf],
        2: np.linspace(-3, 3, 100_001),
        1: [0.3, 0.4],
    }
    assert path.histogram("counted", bins) == [by_numpy(points[:, c], bins[c]) for c in bins]
    low, high = points.dtype.type(-0.7), points.dtype.type(1.1)
    inside = points[(points[:, 1] >= low) & (points[:, 1] < high) & (points[:, 3] < 0)]
    assert path.histogram("counted", bins, {1: (-0.7, 1.1), 3: (-math.inf, 0)}) == [
        by_numpy(inside[:, c], bins[c]) for c in bins
    ]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(("low", "high"), [(0, 1), (-1.7, 0.3), (-1.6303, -1.58), (1e-36, 9e-33)])
def test_values_on_every_edge_and_just_beside_it(client, dtype, low, high):
    """Arithmetic alone would put many of these in the next bin."""
    for bins in (7, 1000, 100_000):
        edges = np.linspace(low, high, bins + 1)
        on = edges.astype(dtype)
        near = [np.nextafter(on, -1e9, dtype=dtype), on, np.nextafter(on, 1e9, dtype=dtype)]
        values = np.concatenate([*near, RANDOM.uniform(low, high, bins).astype(dtype)])
        client.load("edges", values[:, None], **UNSQUARED)
        assert client.histogram("edges", {0: edges}) == [by_numpy(values, edges)]


@pytest.mark.parametrize("rows", [1, 33, 1024, 1025])
def test_the_extent_of_a_small_index(path, rows):
    points = RANDOM.normal(size=(rows, 3))
    index = path.load("small", points)
    assert [list(index.lowest), list(index.highest)] == [
        points.min(0).tolist(),
        points.max(0).tolist(),
    ]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_zeros_are_one_and_denormals_are_not_zero(client, dtype):
    tiny = float(np.finfo(dtype).smallest_subnormal)
    client.load("tiny", np.array([[-tiny], [-0.0], [0.0], [tiny], [2 * tiny]], dtype), **UNSQUARED)
    for zero in (0.0, -0.0):
        assert client.histogram("tiny", {0: [zero, tiny, 2 * tiny]}) == [Pairs(1, [2, 1], 1)]


def test_edges_that_round_together_make_an_empty_bin(client):
    client.load("ones", np.ones((5, 1), "f4"))
    edges = [-1e300, 1 - 1e-12, 1 + 1e-12, 1e300]
    assert client.histogram("ones", {0: edges}) == [Pairs(0, [0, 0, 5], 0)]


def test_a_periodic_axis_is_counted_wrapped(client):
    client.load("ring", [[-1], [1], [11]], box=[10])
    assert client.histogram("ring", {0: [0, 5, 10]}) == [Pairs(0, [2, 1], 0)]


def test_an_empty_index(client):
    index = client.load("nothing", np.empty((0, 2)))
    assert not index.lowest and not index.highest
    assert client.histogram("nothing", {1: [0, 1, 2]}) == [Pairs(0, [0, 0], 0)]


def test_the_largest_request(client):
    points = RANDOM.uniform(0, 256, (100, 4096)).astype("f4")
    client.load("widest", points)
    edges = np.arange(0.0, 257, 4)
    where = dict.fromkeys(range(4096), (2**-5, 300))
    inside = points[(points >= 2**-5).all(1)]
    assert 0 < len(inside) < 100
    assert client.histogram("widest", dict.fromkeys(range(4096), edges), where) == [
        by_numpy(column, edges) for column in inside.T
    ]


def test_requests_that_share_a_batch_get_their_own_counts(faulty, device):
    with Client(faulty) as client:
        client.histogram("line", {0: [0, 1]})
        before = client.stats()
        with device.holding():
            sent = [
                client.start_histogram("line", {0: range(n + 2)}, {1: (0, 1)} if n % 2 else {})
                for n in range(60)
            ]
            client.stats()
        for n, request in enumerate(sent):
            assert client.tallies(request) == [Pairs(0, [1] * (n + 1), 99 - n)]
        assert client.stats()["batches"] - before["batches"] < len(sent)


REFUSALS = [
    ({}, {}, "INVALID", "has no bins"),
    ({2: [0, 1]}, {}, "INVALID", "has columns 0 to 1, so not column 2"),
    ({0: [0, 1]}, {7: (0, 1)}, "INVALID", "not column 7"),
    ({0: [1]}, {}, "INVALID", "2 or more float64"),
    ({1: [0, 2, 2]}, {}, "INVALID", "column 1: the edges must ascend, but edge 2"),
    ({0: [math.nan, 1]}, {}, "INVALID", "edge 0 is NaN"),
    ({0: [0, 1]}, {1: (1, 1)}, "INVALID", "low must be below its high"),
    ({0: [0, 1]}, {1: (0, math.nan)}, "INVALID", "low must be below its high"),
    ({0: range(2**18), 1: [0, 1, 2]}, {}, "LIMIT", "262145 bins in all, above the limit of 262144"),
]


@pytest.mark.parametrize(("bins", "where", "code", "words"), REFUSALS, ids=range(len(REFUSALS)))
def test_refusals(client, bins, where, code, words):
    client.load("pair", [[1, 2]])
    with pytest.raises(RefusedError, match=f"{code}: .*{words}"):
        client.histogram("pair", bins, where)


def test_what_a_dict_cannot_get_wrong(client):
    index = client.load("pair", [[1, 2]])
    bins, bound = {"column": 1, "edges": np.arange(2.0).tobytes()}, {"column": 1, "high": 1}
    for words, fields in {
        "given bins twice": {"bins": [bins, bins]},
        "given a range twice": {"where": [bound, bound]},
        "not 17 bytes": {"bins": [{"edges": bytes(17)}]},
        "STALE": {"generation": index.generation ^ 1},
        "NOT_FOUND": {"name": "absent"},
    }.items():
        with pytest.raises(RefusedError, match=words):
            client.call(histogram={"name": "pair", "bins": [bins]} | fields)

    for part, message in ("bins", "Bins"), ("where", "Range"):
        newer = Request(histogram={"name": "pair", "bins": [bins], "where": [bound]}).histogram
        getattr(newer, part)[0].MergeFromString(b"\xf8\x01\x01")
        with pytest.raises(RefusedError, match=f"UNSUPPORTED: .*field 31 of {message}"):
            client.call(histogram=newer)


@pytest.mark.parametrize("metric", ["cosine", "sphere"])
def test_directions_have_no_columns_to_count(client, metric):
    assert not client.load("turned", [[1, 2]], metric=f"METRIC_{metric.upper()}").lowest
    with pytest.raises(RefusedError, match=f"INVALID: .*is a {metric} index"):
        client.histogram("turned", {0: [0, 1]})


@pytest.mark.parametrize("placement", ["replicated", "split", "streamed"])
def test_the_placement_does_not_show(placement):
    points = lattice(60_001)
    with on_two() as daemon, Client(daemon) as client:
        size = client.load("placed", points).device_bytes // 2
    room = {"replicated": 1.5, "split": 0.8, "streamed": 0.25}[placement]
    with on_two("--device-memory", int(size * room)) as daemon, Client(daemon) as client:
        assert placement_of(client.load("placed", points)) == (placement, 2)
        bins = {2: np.arange(1, 30) / 4, 0: np.linspace(0, 8, 50_001)}
        inside = points[points[:, 1] >= 2]
        sent = [client.start_histogram("placed", bins, {1: (2, 9)}) for _ in range(6)]
        for request in sent:
            assert client.tallies(request) == [by_numpy(inside[:, c], bins[c]) for c in bins]
