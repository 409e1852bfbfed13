"""A scikit-learn estimator. Importing this module needs that package."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from ._options import Equations
from ._wire import Array
from .client import fit
from .errors import InvalidArgument


class DriftEstimator(BaseEstimator):  # type: ignore[misc]
    """`driftfield.fit` as an unsupervised estimator, whose parameters are that function's keywords.

    `X` is an array or a frame of rows in time order, or anything else that `fit` takes. Split it
    with `TimeSeriesSplit`, or by tracks with `GroupKFold`. After `fit`, `model_` is the Model.
    """

    def __init__(
        self,
        *,
        dt: float | None = None,
        time: Hashable | None = None,
        track: Hashable | None = None,
        columns: Sequence[Hashable] | None = None,
        periodic: Mapping[str, float] | None = None,
        method: Literal["auto", "paper"] = "auto",
        order: Literal[1, 2] | None = None,
        noise_model: Literal["white", "colored"] | None = None,
        exposure: float | None = None,
        measurement_error: Mapping[Hashable, Hashable] | None = None,
        measurement_sd: Mapping[str, float] | None = None,
        covariates: Sequence[Hashable] | None = None,
        season: float | str | None = None,
        trend: bool = False,
        drift_equation: Equations | None = None,
        diffusion_equation: Equations | None = None,
        initial_values: Mapping[str, float] | None = None,
    ) -> None:
        self.dt = dt
        self.time = time
        self.track = track
        self.columns = columns
        self.periodic = periodic
        self.method = method
        self.order = order
        self.noise_model = noise_model
        self.exposure = exposure
        self.measurement_error = measurement_error
        self.measurement_sd = measurement_sd
        self.covariates = covariates
        self.season = season
        self.trend = trend
        self.drift_equation = drift_equation
        self.diffusion_equation = diffusion_equation
        self.initial_values = initial_values

    def fit(self, X: Any, y: None = None) -> Self:
        """`y` is ignored."""
        options = {name: value for name, value in self.get_params().items() if value is not None}
        self.model_ = fit(X, **options)
        return self

    def predict(self, X: Any) -> Array:
        """The mean of each row given the rows before it in `X`, of shape (n, d)."""
        check_is_fitted(self)
        return self.model_.predict(X).mean

    def score_samples(self, X: Any) -> Array:
        """The log-likelihood of each row given the rows before it in `X`. NaN without a value."""
        check_is_fitted(self)
        return self.model_.predict(X).log_likelihood

    def score(self, X: Any, y: None = None) -> float:
        """The mean log-likelihood of the rows that have a value. `y` is ignored."""
        log_likelihood = self.score_samples(X)
        if np.isnan(log_likelihood).all():
            raise InvalidArgument("X has no row with a value, so it has no log-likelihood")
        return float(np.nanmean(log_likelihood))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
