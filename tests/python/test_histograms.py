"""Histograms of columns, against NumPy."""

import io

import numpy as np
import pytest

import knnd
from knnd import _client
from programs import Daemon


@pytest.fixture
def table(client, random):
    points = random.normal(size=(20_000, 3))
    client.load("table", points, columns=["x", "y", "z"])
    return points


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_by_default_the_bins_are_numpys(client, table, dtype):
    points = table.astype(dtype)
    index = client.load("unnamed", points)
    assert (index.lowest, index.highest) == (tuple(points.min(0)), tuple(points.max(0)))
    found = client.histograms("unnamed")
    assert list(found) == [0, 1, 2]
    for column, values in enumerate(points.T):
        counts, edges = np.histogram(values, 20)
        assert found[column].counts.tolist() == counts.tolist()
        assert found[column].edges == pytest.approx(edges, abs=1e-6)
        assert (found[column].below, found[column].above) == (0, 0)
        assert found[column].generation == index.generation


def test_each_column_may_have_its_own_bins_inside_a_box(client, table):
    found = client.histograms(
        "table", bins={"z": [-1, 0, np.inf], 0: 10}, range={"x": (0, 1)}, where={"y": (0, np.inf)}
    )
    x, _, z = table[table[:, 1] >= 0].T
    assert list(found) == ["z", 0]
    assert found["z"].counts.tolist() == np.histogram(z, [-1, 0, np.inf])[0].tolist()
    assert found[0].edges.tolist() == [i / 10 for i in range(11)]
    assert found[0].counts.tolist() == np.histogram(x, found[0].edges)[0].tolist()
    assert (found[0].below, found[0].above) == ((x < 0).sum(), (x >= 1).sum())


def test_bins_follow_a_range_of_their_own_column(client, table):
    found = client.histogram("table", "x", bins=2, where={"x": (0, 1)})
    assert found.edges.tolist() == [0, 0.5, 1]
    assert found.counts.tolist() == np.histogram(table[:, 0], found.edges)[0].tolist()
    assert not client.histogram("table", "x", where={"x": (50, 60)}).counts.any()
    assert list(client.histograms("table")) == ["x", "y", "z"]


def test_the_last_bin_is_open_and_round_edges_are_exact(client):
    client.load("values", [[7.0], [14.0]])
    found = client.histogram("values", 0, bins=62, range=(0, 14))
    assert (found.counts.nonzero()[0].tolist(), found.above) == ([31], 1)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_decimal_ends_give_decimal_edges_of_the_indexs_type(client, dtype):
    tenths = (np.arange(-3, 8) / 10).astype(dtype)
    client.load("tenths", tenths[:-1, None])
    found = client.histogram("tenths", 0, bins=10, range=(-0.3, 0.7))
    assert found.edges.dtype == dtype and found.edges.tolist() == tenths.tolist()
    assert found.counts.tolist() == [1] * 10


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("low", "high"), [(0.1, 1.1), (-np.pi, np.e), (1e-30, 3e-30), (2460000.5, 2460001.75)]
)
def test_knn_makes_the_same_edges(daemon, client, dtype, low, high):
    client.load("ends", np.array([[low], [high]], dtype), metric="manhattan")  # never widened
    for bins, span in [("70", None), (f"{low}:{high}:70", (low, high))]:
        printed = daemon.knn("histogram", "ends", f"--bins={bins}").stdout
        _, lows, highs, counts = np.loadtxt(io.StringIO(printed), delimiter=",", skiprows=1).T
        found = client.histogram("ends", 0, bins=70, range=span)
        assert found.edges.tolist() == np.array([*lows, highs[-1]], dtype).tolist()
        assert found.counts.tolist() == counts.tolist()


@pytest.mark.parametrize(("rows", "counts"), [(0, [0] * 20), (3, [3])])
def test_a_column_without_a_spread(client, rows, counts):
    client.load("flat", np.full((rows, 1), 0.1, "f4"))
    assert client.histogram("flat", 0).counts.tolist() == counts


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"columns": ["w"]}, "no one column 'w'"),
        ({"columns": [3]}, "columns 0 to 2"),
        ({"columns": [1.0]}, "must be an integer"),
        ({"columns": "xy"}, "must be a list"),
        ({"columns": ["x", 0]}, "twice"),
        ({"columns": []}, "no bins"),
        ({"columns": ["x", "y"], "bins": {"x": 2}}, "no bins for column 'y'"),
        ({"columns": ["x"], "range": {"y": (0, 1)}}, "not one of those to count"),
        ({"bins": 0}, "at least 1"),
        ({"bins": 2.5}, "must be an integer"),
        ({"bins": "auto"}, "real numbers"),
        ({"bins": [1]}, "2 or more"),
        ({"bins": [1, 0]}, "must ascend"),
        ({"bins": [0, 1], "range": (0, 1)}, "not with their edges"),
        ({"range": (0, np.inf)}, "finite"),
        ({"range": (1, 1)}, "low below high"),
        ({"where": [(0, 1)]}, "dict by column"),
        ({"where": {"x": (0, np.nan)}}, "low below high"),
        ({"where": {"x": (0, 1), 0: (0, 1)}}, "twice"),
    ],
)
def test_bad_arguments(client, table, arguments, words):
    with pytest.raises(knnd.InvalidError, match=words):
        client.histograms("table", **arguments)


def test_limits_and_generations(client, table):
    for bins in (2**31, 100_000):
        with pytest.raises(knnd.LimitError, match="262144"):
            client.histograms("table", bins=bins)
    with pytest.raises(knnd.StaleError):
        client.histogram("table", "x", generation=client.info("table").generation ^ 1)


def test_an_index_that_is_replaced_meanwhile_is_looked_at_again(client, monkeypatch):
    def look_and_replace(*arguments):
        index = info(*arguments)
        if index.points == 1:
            with knnd.connect() as other:
                other.load("moving", [[5.0], [7.0]])
        return index

    info = _client.index_info
    client.load("moving", [[0.0]])
    monkeypatch.setattr(_client, "index_info", look_and_replace)
    found = client.histograms("moving", columns=iter([0]), bins=2)[0]
    assert (found.edges[0], found.counts.tolist()) == (5, [1, 1])


def test_edges_must_fit_a_frame():
    with Daemon("--max-frame", "128K") as strict, knnd.connect(strict.address) as client:
        client.load("one", [[0.0]])
        with pytest.raises(knnd.LimitError, match=r"^a request of .* --max-frame"):
            client.histogram("one", 0, bins=20_000, range=(0, 1))
        assert client.histogram("one", 0, bins=16_000, range=(0, 1)).counts[0] == 1
