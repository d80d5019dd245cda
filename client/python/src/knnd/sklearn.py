"""Transformers that give scikit-learn's estimators their neighbours, as a precomputed graph.

This module needs the extra `knnd[sklearn]`. scikit-learn's `algorithm`, `leaf_size` and `n_jobs`
change no answer, and are ignored.
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import validation

from . import _inputs
from ._client import Client
from ._errors import InvalidError, UnsupportedError
from ._kdtree import metric_of
from ._results import Doubles, Integers
from ._scipy_compat import Boundary, TempIndex
from ._tables import arrays, columns, rule
from ._tables.points import by_position
from ._tables.units import Unit

__all__ = ["KNeighborsTransformer", "RadiusNeighborsTransformer"]

_METRICS = {
    "euclidean": "euclidean",
    "l2": "euclidean",
    "manhattan": "manhattan",
    "cityblock": "manhattan",
    "l1": "manhattan",
    "chebyshev": "chebyshev",
    "cosine": "cosine",
}


class _Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    mode: str
    metric: str
    p: float
    server: Client | str | None
    _unit: Unit | None = None  # the fitted points' unit
    _titles: tuple[str, ...] = ()

    def _neighbours(self, queries: Doubles) -> tuple[Integers, Integers, Doubles]:
        """Offsets, ids and distances, nearest first."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        _inputs.choice(self.mode, {"distance": 0, "connectivity": 1}, "mode")
        if self.metric == "dot":
            raise UnsupportedError(
                "the metric 'dot' is no true distance, which scikit-learn's estimators need; "
                "use 'cosine', or load the points by knnd.connect()"
            )
        if self.metric != "minkowski" and self.metric not in _METRICS:
            names = ", ".join(["minkowski", *_METRICS])
            raise UnsupportedError(f"the metric must be one of {names}, not {self.metric!r}")

    def _validate(self, X: ArrayLike, is_fitting: bool) -> None:
        options = {"reset": is_fitting, "dtype": np.float64}
        if hasattr(validation, "validate_data"):  # from scikit-learn 1.6
            validation.validate_data(self, X, **options)
        else:
            self._validate_data(X, **options)

    def _table(self, X: ArrayLike, is_fitting: bool) -> Doubles:
        """Converts here, since scikit-learn would drop a mask or a unit, and knows few tables."""
        is_frame = arrays.library_of(X) in ("pandas", "polars")
        if is_known := is_frame or columns.of_table(X, "samples") is None:
            self._validate(X, is_fitting)
        table = by_position(X, "samples", None if is_fitting else self._unit)
        if not is_known:
            self._validate(table.values, is_fitting)
        if is_fitting:
            self._unit, self._titles = table.unit, table.columns
            return np.array(table.values, np.float64, order="C")
        rule.check_order(table.columns, self._titles)
        return np.ascontiguousarray(table.values, np.float64)

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Loads the points. They are dropped when the transformer is collected or fitted again."""
        self._check_parameters()
        metric = _METRICS.get(self.metric) or metric_of(self.p)
        index = TempIndex(self._table(X, is_fitting=True), None, self.server)
        index.load(metric)
        self._boundary = Boundary(index, metric)
        self.effective_metric_ = metric
        self.n_samples_fit_ = self._n_features_out = len(index.points)
        return self

    def transform(self, X: ArrayLike) -> Any:
        """A CSR matrix with a row for each query, and a column for each fitted point."""
        validation.check_is_fitted(self, "n_samples_fit_")
        self._check_parameters()
        queries = self._table(X, is_fitting=False)
        offsets, ids, distances = self._neighbours(queries)
        values = distances if self.mode == "distance" else np.ones(len(ids))
        return csr_matrix((values, ids, offsets), (len(queries), self.n_samples_fit_))


class KNeighborsTransformer(_Transformer):
    """The graph of the nearest points. As in scikit-learn, the mode "distance" gives one more than
    `n_neighbors`, because each fitted point finds itself."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        metric: str = "minkowski",
        p: float = 2,
        algorithm: str = "auto",
        leaf_size: int = 30,
        n_jobs: int | None = None,
        server: Client | str | None = None,
    ) -> None:
        self.mode, self.n_neighbors = mode, n_neighbors
        self.metric, self.p, self.server = metric, p, server
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs

    def _check_parameters(self) -> None:
        super()._check_parameters()
        _inputs.integer(self.n_neighbors, "n_neighbors", 1, 32)

    def _neighbours(self, queries: Doubles) -> tuple[Integers, Integers, Doubles]:
        k = self.n_neighbors + (self.mode == "distance")
        if k > self.n_samples_fit_:
            raise InvalidError(f"it needs {k} neighbours, but n_samples = {self.n_samples_fit_}")
        ids, distances = self._boundary.nearest(queries, k, np.inf)
        return np.arange(len(queries) + 1) * k, ids.ravel(), distances.ravel()


class RadiusNeighborsTransformer(_Transformer):
    """The graph of all the points within the radius, which is what DBSCAN needs."""

    def __init__(
        self,
        *,
        mode: str = "distance",
        radius: float = 1.0,
        metric: str = "minkowski",
        p: float = 2,
        algorithm: str = "auto",
        leaf_size: int = 30,
        n_jobs: int | None = None,
        server: Client | str | None = None,
    ) -> None:
        self.mode, self.radius = mode, radius
        self.metric, self.p, self.server = metric, p, server
        self.algorithm, self.leaf_size, self.n_jobs = algorithm, leaf_size, n_jobs

    def _check_parameters(self) -> None:
        super()._check_parameters()
        _inputs.distance(self.radius, "radius", arrays.of(self.radius, "radius").unit)

    def _neighbours(self, queries: Doubles) -> tuple[Integers, Integers, Doubles]:
        unit = None if self.effective_metric_ == "cosine" else self._unit
        radius = _inputs.distance(self.radius, "radius", unit)
        limit = self._boundary.limit(radius)
        offsets, ids, distances = self._boundary.lists(queries, limit)
        # Clipped, or the next step would drop a boundary point whose distance was rounded up.
        return offsets, ids, np.minimum(distances, radius)
