"""Catalogues on the sphere, against SciPy on unit vectors, and against published pair counts."""

import os
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import cKDTree

from programs import Daemon
from scan import RADIAN, chords
from wire import Client

pytestmark = pytest.mark.data_only

DATA = os.environ.get("KNND_TEST_DATA")
SPHERE = {"metric": "METRIC_SPHERE"}
# Of a chord, for the rounding of either side. It is 0.06 micrometres on the Earth.
SLACK = 1e-14


def real(name):
    if not DATA or not Path(DATA, name).exists():
        pytest.skip(f"KNND_TEST_DATA names no folder with {name}")
    return Path(DATA, name)


def clusters():
    random = np.random.default_rng(12)
    centres = np.repeat([(0, 0), (180, 45), (359.9, -89), (77, 89.9)], 10_000, axis=0)
    places = centres + random.normal(0, 2, centres.shape)
    return np.stack([places[:, 0], np.clip(places[:, 1], -90, 90)], axis=1)[::2]


CATALOGUES = {
    "generated": (clusters, "UNIT_ARCMINUTES", 0.7),
    "tycho2": (lambda: np.load(real("tycho2_radec.npy")), "UNIT_ARCSECONDS", 900),
    "geonames": (lambda: np.load(real("geonames_latlon.npy"))[:, ::-1], "UNIT_KILOMETRES", 10),
}


def unit_vectors(places):
    longitude, latitude = np.radians(places).T
    across = np.cos(latitude)
    return np.stack([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)], 1)


@pytest.mark.parametrize("catalogue", CATALOGUES)
def test_self_joins_agree_with_scipy(client, catalogue):
    def as_chords(distances):
        return 2 * np.sin(distances / RADIAN[unit] / 2)

    def assert_lie_at_their_distances(answers):
        queries = np.repeat(np.arange(len(places)), answers.counts)
        assert len(np.unique(queries * len(places) + answers.ids)) == len(queries)
        assert (queries != answers.ids).all()
        gaps = chords(places[queries], places[answers.ids])
        np.testing.assert_allclose(as_chords(answers.distances), gaps, rtol=0, atol=SLACK)

    read, unit, radius = CATALOGUES[catalogue]
    places = read()
    vectors = unit_vectors(places)
    tree = cKDTree(vectors)
    client.load("sky", places, **SPHERE)
    own = {"own_rows": len(places), "unit": unit}

    nearest = client.query("sky", None, 3, **own)
    expected = tree.query(vectors, 4, workers=-1)[0][:, 1:].ravel()
    np.testing.assert_allclose(as_chords(nearest.distances), expected, rtol=0, atol=SLACK)
    assert_lie_at_their_distances(nearest)

    counts = tree.query_ball_point(vectors, as_chords(radius), return_length=True, workers=-1) - 1
    listed = client.ask("sky", None, radius=radius, **own)
    counted = client.ask("sky", None, radius=radius, detail="DETAIL_COUNTS", **own)
    assert np.array_equal(listed.counts, counts)
    assert np.array_equal(counted.counts, counts)
    assert listed.distances.max() <= radius
    assert_lie_at_their_distances(listed)

    edges = radius * np.geomspace(0.01, 3, 6)
    totals = tree.count_neighbors(tree, as_chords(edges)) - len(places)
    pairs = client.ask("sky", None, edges=edges, **own)
    assert np.cumsum([pairs.below, *pairs.counts]).tolist() == totals.tolist()
    assert pairs.above == len(places) * (len(places) - 1) - totals[-1]
    client.call(drop={"name": "sky"})


@pytest.fixture
def published():
    """Corrfunc's mock catalogue, and the edges and counts of its 20 bins."""
    low, high, counts = np.loadtxt(real("corrfunc_mock_pairs.csv"), delimiter=",", skiprows=1).T
    assert len(counts) == 20
    return real("corrfunc_mock_radec.npy"), [*low, high[-1]], counts.astype(int).tolist()


def test_the_published_pair_counts(client, published):
    file, edges, counts = published
    rows = client.load("mock", np.load(file), **SPHERE).rows
    assert client.ask("mock", None, own_rows=rows, edges=edges).counts == counts


def test_the_published_pair_counts_from_the_command_line(daemon, published):
    file, edges, counts = published
    daemon.knn("load", "mock", file, "--metric", "sphere")
    text = daemon.knn("pairs", "mock", "--self", "--edges", ",".join(map(str, edges))).stdout
    header, *lines = text.splitlines()
    assert header == "low,high,count"
    rows = [tuple(map(float, line.split(","))) for line in lines]
    assert rows == list(zip(edges[:-1], edges[1:], counts, strict=True))


def test_a_host_without_fma_gives_the_same_bytes(client):
    """There, the C library's sines and arcsines differ in their last bits."""
    places, older = clusters(), {"GLIBC_TUNABLES": "glibc.cpu.hwcaps=-FMA,-FMA4,-AVX2"}
    with Daemon(env=older) as replica, Client(replica) as other:
        answers = []
        for each in (client, other):
            each.load("replicated", places, **SPHERE)
            answers.append(each.query("replicated", places[::4] / 2, 4))
    assert answers[0].generation == answers[1].generation
    assert answers[0].distances.tobytes() == answers[1].distances.tobytes()
