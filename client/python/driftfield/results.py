"""The server's results, in the user's units. "Diffusion" is always D = G G' / 2.

Fields have the names of the API's messages, and enumerations are lower-case strings.
"""

from collections.abc import MutableSequence
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from itertools import combinations
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _wire, groups
from ._description import Coordinate as Coordinate
from ._description import Covariate as Covariate
from ._description import CovariateRange as CovariateRange
from ._description import Description as Description
from ._description import Equation as Equation
from ._description import JumpComponent as JumpComponent
from ._description import Jumps as Jumps
from ._description import PaperOptions as PaperOptions
from ._description import Profile as Profile
from ._description import SolverSummary as SolverSummary
from ._description import Structure as Structure
from ._description import System as System
from ._description import Verdict as Verdict
from ._formulas import EquationTerm as EquationTerm
from ._formulas import EquationTest as EquationTest
from ._formulas import Formula as Formula
from ._formulas import Parameter as Parameter
from ._result_frames import Columns, TabularResult, make_frame
from ._wire import Array, Flags, Message
from .groups import GroupAnalysis as GroupAnalysis

T = TypeVar("T")


@dataclass(frozen=True)
class IntervalEstimate:
    """A value, its standard error and its 95% interval. All but `value` are NaN where unknown."""

    value: float
    standard_error: float
    low: float
    high: float


@dataclass(frozen=True)
class ModelInfo:
    id: str
    version: int
    create_time: datetime
    update_time: datetime
    size_bytes: int
    dimension: int
    rows: int
    method: str


@dataclass(frozen=True)
class Evaluation(TabularResult):
    """For points of shape (..., d). Parts that were not requested are None.

    Under a declared structure, `diffusion` is the diagonal, (..., d), and `jacobians` holds each
    coordinate's derivatives by its own inputs, one coordinate after another.
    """

    drift: Array  # (..., d)
    inside: Flags  # (...): whether the data support the estimate.
    standard_errors: Array | None = None  # (..., d)
    diffusion: Array | None = None  # (..., d, d)
    jacobians: Array | None = None  # (..., d, d): dV[i] / dx[j] at [i, j].
    # With `standard_errors`. That of D's diagonal is NaN for a model of release 0.1.0.
    diffusion_errors: Array | None = None  # (..., d)
    jacobian_errors: Array | None = None  # Shaped as `jacobians`.

    def _list_columns(self) -> Columns:
        yield from self._split_coordinates("drift_", self.drift)
        if self.standard_errors is not None:
            yield from self._split_coordinates("se_", self.standard_errors)
        if self.diffusion is not None and self.diffusion.ndim == self.drift.ndim:
            yield from self._split_coordinates("diffusion_", self.diffusion)
        elif self.diffusion is not None:
            yield from self._split_coordinates("diffusion_", self.diffusion.diagonal(0, -2, -1))
            for (i, first), (j, second) in combinations(enumerate(self._coordinates), 2):
                yield f"diffusion_{first}_{second}", self.diffusion[..., i, j]
        yield from self._split_jacobians("jacobian_", self.jacobians)
        yield "inside", self.inside
        if self.diffusion_errors is not None:
            yield from self._split_coordinates("se_diffusion_", self.diffusion_errors)
        yield from self._split_jacobians("se_jacobian_", self.jacobian_errors)

    def _split_jacobians(self, prefix: str, values: Array | None) -> Columns:
        if values is not None and values.ndim == self.drift.ndim:
            for index in range(values.shape[-1]):
                yield f"{prefix}{index}", values[..., index]
        elif values is not None:
            for i, name in enumerate(self._coordinates):
                yield from self._split_coordinates(f"{prefix}{name}_", values[..., i, :])


@dataclass(frozen=True)
class Prediction(TabularResult):
    """The predictive distribution of each row's observation, measurement error included."""

    mean: Array  # (n, d), where d counts the observed coordinates.
    sd: Array  # (n, d)
    log_likelihood: Array  # (n,). NaN for a row with no value.

    def _list_columns(self) -> Columns:
        yield from self._split_coordinates("predicted_", self.mean)
        yield from self._split_coordinates("sd_", self.sd)
        yield "log_likelihood", self.log_likelihood


@dataclass(frozen=True)
class Smoothing(TabularResult):
    """The state at each row given its whole track, with a second-order model's velocities."""

    states: Array  # (n, d)
    standard_errors: Array  # (n, d)

    def _list_columns(self) -> Columns:
        yield from self._split_coordinates("", self.states)
        yield from self._split_coordinates("se_", self.standard_errors)


@dataclass(frozen=True)
class TrajectorySummary:
    reason: str  # "finished", "step_limit", "diverged" or "step_too_small".
    end_time: float
    steps: int
    rejected_steps: int
    evaluations: int
    outside_share: float
    stiff: bool


@dataclass(frozen=True)
class Trajectory(TabularResult):
    times: Array  # (n,)
    states: Array  # (n, d)
    inside: Flags  # (n,)
    summary: TrajectorySummary

    def _list_columns(self) -> Columns:
        states = self._split_coordinates("", self.states)
        return [("t", self.times), *states, ("inside", self.inside)]


@dataclass(frozen=True)
class SimulationSummary:
    inner_step: float
    steps: int
    outside_share: float
    fit_error: str = "none"  # The part of it that is included: or "drift_only", or "complete".


@dataclass(frozen=True)
class Paths(TabularResult):
    times: Array  # (n,)
    states: Array  # (paths, n, d)
    inside: Flags  # (paths, n)
    summary: SimulationSummary

    def _list_columns(self) -> Columns:
        path, row = np.indices(self.inside.shape)
        states = self._split_coordinates("", self.states)
        return [("path", path), ("t", self.times[row]), *states, ("inside", self.inside)]


@dataclass(frozen=True)
class Fan(TabularResult):
    times: Array  # (n,)
    mean: Array  # (n, d)
    levels: Array  # (k,)
    quantiles: Array  # (k, n, d)
    inside_share: Array  # (n,)
    summary: SimulationSummary

    def _list_columns(self) -> Columns:
        yield "t", self.times
        yield from self._split_coordinates("mean_", self.mean)
        for level, quantiles in zip(self.levels, self.quantiles, strict=True):
            yield from self._split_coordinates(f"q{100 * level:g}_", quantiles)
        yield "inside_share", self.inside_share


@dataclass(frozen=True)
class Passage:
    times: Array  # (paths,). Infinite for a path that had not arrived.
    arrived: int
    mean: float  # Of min(time, duration): only a lower bound unless all arrived.
    standard_error: float  # Of `mean`, from the paths and from the fit.
    median: float
    summary: SimulationSummary
    monte_carlo_error: float = 0  # Of `mean`, from the number of paths alone.
    mean_interval: tuple[float, float] = (0, np.inf)  # 95%, for the mean time.

    def to_frame(self) -> Any:
        """A pandas frame with one row for each path."""
        path, arrived = np.arange(len(self.times)), np.isfinite(self.times)
        return make_frame([("path", path), ("time", self.times), ("arrived", arrived)])


@dataclass(frozen=True)
class FixedPoint:
    position: Array
    standard_error: Array  # Empty if the model has no standard errors.
    eigenvalues: NDArray[np.complex128]
    stability: str  # "stable", "unstable" or "saddle".
    spiral: bool
    period: float
    evidence: str  # "established", "kind_uncertain", "uncertain" or "unknown".
    # The next four are set only for a model with covariates.
    covariates: Array = field(default_factory=lambda: np.empty(0))  # Of `System.covariates`.
    restoring_rate: float = 0  # Minus the largest real part of the eigenvalues.
    restoring_rate_low: float = 0  # The ends of its 95% interval.
    restoring_rate_high: float = 0
    # The standard errors of the real and of the imaginary parts. Empty if the model has none.
    eigenvalue_errors: NDArray[np.complex128] = field(default_factory=lambda: np.empty(0, complex))
    period_estimate: IntervalEstimate | None = None  # NaN unless `spiral`.
    relaxation_time: IntervalEstimate | None = None  # -1 / the largest real part, if stable.


def convert(result: type[T], message: Message, **overrides: Any) -> T:
    """Fills each field of `result` that is not `given` from the message's field of that name."""
    for name in (each.name for each in fields(result)):  # type: ignore[arg-type]
        if name not in overrides:
            overrides[name] = _read_field(message, name)
    return result(**overrides)


def _read_field(message: Message, name: str) -> Any:
    descriptor = message.DESCRIPTOR.fields_by_name[name]
    value = getattr(message, name)
    kind = descriptor.message_type.name if descriptor.message_type else None
    if kind == "Matrix":
        return _wire.view_matrix(value).copy()
    if isinstance(value, MutableSequence):
        if kind == "Eigenvalue":
            return np.array([complex(item.real, item.imaginary) for item in value])
        if kind:
            return [_read_message(kind, item) for item in value]
        return np.array(value) if descriptor.type == descriptor.TYPE_DOUBLE else list(value)
    if descriptor.has_presence and not message.HasField(name):
        return None
    if descriptor.enum_type:
        enum_value = descriptor.enum_type.values_by_number.get(
            value
        )  # A newer server may know more.
        label = enum_value.name.lower() if enum_value else str(value)
        return label.removeprefix("method_").removeprefix("fit_error_")
    return _read_message(kind, value) if kind else value


def _read_message(kind: str, message: Message) -> Any:
    if kind == "Timestamp":
        return datetime.fromtimestamp(message.seconds + message.nanos / 1e9, UTC)
    if kind == "Inputs":
        return list(message.coordinates)
    return convert(globals().get(kind) or getattr(groups, kind), message)
