"""The transformers beside scikit-learn's own."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neighbors
from sklearn.base import clone
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import knnd
from knnd.sklearn import KNeighborsTransformer, RadiusNeighborsTransformer

# scikit-learn gives this warning of a graph that is not sorted by distance.
pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")


@parametrize_with_checks([KNeighborsTransformer(), RadiusNeighborsTransformer()])
def test_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "kd_tree", "leaf_size": 9, "n_jobs": 1},
        {"p": 1},
        {"metric": "chebyshev"},
        {"metric": "cosine"},
    ],
    ids=str,
)
def test_the_graphs_are_scikit_learns(random, mode, options):
    points, queries = random.normal(size=(2, 200, 3))
    for kind in (KNeighborsTransformer, RadiusNeighborsTransformer):
        ours, theirs = (
            each(mode=mode, **options).fit(points).transform(queries)
            for each in (kind, getattr(neighbors, kind.__name__))
        )
        assert (ours.format, ours.dtype) == (theirs.format, theirs.dtype)
        assert_array_equal(ours.indptr, theirs.indptr)
        assert_allclose(ours.toarray(), theirs.toarray(), atol=1e-14)


@pytest.mark.parametrize("eps", [0.1, 0.02**0.5, 0.2])
def test_dbscan_even_with_points_on_the_boundary(random, eps):
    points = random.integers(0, 14, (700, 3)) * 0.1
    graph = RadiusNeighborsTransformer(radius=eps)
    ours = make_pipeline(graph, DBSCAN(eps=eps, metric="precomputed")).fit_predict(points)
    assert_array_equal(ours, DBSCAN(eps=eps).fit_predict(points))
    assert len(set(ours)) > 1


def test_the_boundary_where_the_order_of_a_sum_decides(random):
    points = random.integers(0, 4, (600, 10)) * 0.1
    ours, theirs = (
        kind(radius=0.4, mode="connectivity").fit_transform(points)
        for kind in (RadiusNeighborsTransformer, neighbors.RadiusNeighborsTransformer)
    )
    assert (ours != theirs).nnz == 0


def test_tsne(random):
    points = random.integers(0, 2**20, (80, 3)) / 2**20  # so that distances agree to the last bit
    tsne = TSNE(metric="precomputed", perplexity=5, init="random", random_state=0, n_jobs=1)
    ours, theirs = (
        make_pipeline(kind(n_neighbors=16), clone(tsne)).fit_transform(points)
        for kind in (KNeighborsTransformer, neighbors.KNeighborsTransformer)
    )
    assert_allclose(ours, theirs, atol=1e-3)


def test_regression_through_a_client(client, random):
    points, queries = random.random((2, 300, 3))
    values = np.sin(points.sum(axis=1))
    regressor = neighbors.KNeighborsRegressor(weights="distance", metric="precomputed")
    ours = clone(make_pipeline(KNeighborsTransformer(server=client), regressor))
    theirs = neighbors.KNeighborsRegressor(weights="distance")
    assert_allclose(*(each.fit(points, values).predict(queries) for each in (ours, theirs)))


def test_fitting_again_drops_the_earlier_index(client):
    gc.collect()
    before = client.stats()["temporary_indexes"]
    transformer = KNeighborsTransformer().fit(np.eye(3))
    transformer.fit(np.eye(3))
    assert client.stats()["temporary_indexes"] == before + 1


def test_dot_is_refused_by_name():
    with pytest.raises(knnd.UnsupportedError, match="'dot' is no true distance"):
        RadiusNeighborsTransformer(metric="dot", radius=-0.5).fit(np.eye(3))


@pytest.mark.parametrize(
    "options", [{"metric": "jaccard"}, {"p": 3}, {"mode": "x"}, {"n_neighbors": 0}, {}], ids=str
)
def test_refusals(options):
    with pytest.raises(knnd.Error, match=next(iter(options), "n_samples = 3")):
        KNeighborsTransformer(**options).fit_transform(np.eye(3))
