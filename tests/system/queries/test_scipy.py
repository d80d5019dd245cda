"""Sixteen clients at once, over TCP, against SciPy's cKDTree."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import cKDTree

pytestmark = pytest.mark.data_only

CLIENTS = 16
K = 10
# A folder of .npy tables to try as well as the generated ones.
DATA = os.environ.get("KNND_TEST_DATA")


def agree(daemon, points, folder):
    """Every point is a query, dealt out among the clients."""
    np.save(folder / "points.npy", points)
    daemon.knn("load", "compared", folder / "points.npy")

    def ask(client):
        queries, ids, distances = (folder / f"{part}{client}.npy" for part in "qid")
        np.save(queries, points[client::CLIENTS])
        outputs = ["--out-ids", ids, "--out-distances", distances]
        daemon.knn("query", "compared", queries, "-k", K, *outputs)
        return np.load(ids), np.load(distances)

    with ThreadPoolExecutor(CLIENTS) as clients:
        answers = list(clients.map(ask, range(CLIENTS)))

    wide = points.astype("f8")
    expected = cKDTree(wide).query(wide, K, workers=-1)[0]
    tolerance = 8 * np.finfo(points.dtype).eps
    for client, (ids, distances) in enumerate(answers):
        assert distances.dtype == points.dtype
        np.testing.assert_allclose(distances, expected[client::CLIENTS], rtol=tolerance)
        # SciPy has no tie rule, so check that the ids are distinct, and lie at those distances.
        gaps = np.linalg.norm(wide[ids] - wide[client::CLIENTS, None], axis=2)
        np.testing.assert_allclose(distances, gaps, rtol=tolerance)
        assert np.all(np.diff(np.sort(ids, axis=1), axis=1) > 0)
    daemon.knn("drop", "compared")


GENERATED = {
    "offset": lambda random: random.random((60_000, 3)) * 50 + (5e5, 5e6, 100),
    "correlated": lambda random: random.normal(0, 0.1, (20_000, 5)) + random.random((20_000, 1)),
    "tied": lambda random: random.integers(0, 3, (20_000, 9)).astype("f4"),
    "wide": lambda random: random.integers(0, 17, (1500, 64)).astype("f4"),
}


@pytest.mark.parametrize("kind", GENERATED)
def test_generated_data(daemon, kind, tmp_path):
    agree(daemon, GENERATED[kind](np.random.default_rng(6)), tmp_path)


@pytest.mark.skipif(not DATA, reason="KNND_TEST_DATA names no folder of real data")
@pytest.mark.parametrize(
    "file", sorted(Path(DATA).glob("*.npy")) if DATA else [None], ids=lambda file: str(file)[-24:]
)
def test_real_data(daemon, file, tmp_path):
    agree(daemon, np.load(file), tmp_path)
