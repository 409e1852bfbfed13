"""The results of `Model.landscape`, `Model.entropy_production` and `Model.markov_test`."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, fields
from typing import Any

import numpy as np

from . import _wire
from ._reporting import warn
from ._result_frames import Columns, make_frame
from ._wire import Array, Flags, Message
from .results import IntervalEstimate, convert


def _list_interval_columns(name: str, estimates: Sequence[IntervalEstimate]) -> Columns:
    values = np.array([astuple(each) for each in estimates]).reshape(-1, 4)
    return zip((name, f"se_{name}", f"{name}_low", f"{name}_high"), values.T, strict=True)


@dataclass(frozen=True)
class StationarySummary:
    method: str  # "fokker_planck" or "simulation".
    fit_error: str  # The part of it that the errors include: "complete", "drift_only" or "none".
    outside_share: float  # The stationary probability outside the data.
    notes: list[str]


@dataclass(frozen=True)
class MetastableState:
    """A peak of the stationary density. The barrier is a natural logarithm, so in kT."""

    position: Array
    standard_error: Array
    occupancy: IntervalEstimate
    barrier: IntervalEstimate  # Up to the lowest pass to another state. Infinite if there is none.
    dwell_time: IntervalEstimate  # The mean time until another state is reached.
    established: bool  # It is the only state, or its barrier is significantly positive.


@dataclass(frozen=True)
class Transition:
    source: int  # An index into `Landscape.states`, as is `target`.
    target: int
    rate: IntervalEstimate


@dataclass(frozen=True)
class Landscape:
    """The stationary state over k coordinates, at points of shape (..., k)."""

    coordinates: list[str]
    density: Array  # (...)
    potential: Array  # (...): -log(density).
    potential_standard_error: Array  # (...)
    current: Array  # (..., k)
    inside: Flags  # (...)
    states: list[MetastableState]
    transitions: list[Transition]
    differs_from_fixed_points: bool  # The states are not the stable zeros of the drift.
    summary: StationarySummary

    def to_frame(self) -> Any:
        """A pandas frame with one row for each point."""
        currents = [
            (f"current_{name}", self.current[..., i]) for i, name in enumerate(self.coordinates)
        ]
        return make_frame(
            [
                ("density", self.density),
                ("potential", self.potential),
                ("se_potential", self.potential_standard_error),
                *currents,
                ("inside", self.inside),
            ]
        )

    def states_to_frame(self) -> Any:
        """A pandas frame with one row for each metastable state."""
        columns: list[tuple[str, Any]] = []
        for prefix, member in ("", "position"), ("se_", "standard_error"):
            values = np.array([getattr(state, member) for state in self.states])
            columns += zip([prefix + name for name in self.coordinates], values.T, strict=True)
        for name in "occupancy", "barrier", "dwell_time":
            columns += _list_interval_columns(name, [getattr(each, name) for each in self.states])
        return make_frame([*columns, ("established", [each.established for each in self.states])])


@dataclass(frozen=True)
class EntropyProduction:
    rate: IntervalEstimate  # In units of Boltzmann's constant, per unit of time.
    p_value: float  # Of detailed balance, under which the rate is 0.
    summary: StationarySummary


@dataclass(frozen=True)
class MarkovStatistic:
    """The correlation of successive changes over `lag` rows, given the state between them."""

    coordinate: str
    lag: int
    moment: str  # "mean" for the changes, and "spread" for their magnitudes.
    observed: float
    expected: float  # The mean over records that are simulated from the model.
    sd: float
    p_value: float


@dataclass(frozen=True)
class MarkovTest:
    statistics: list[MarkovStatistic]
    p_value: float  # Of all statistics together.
    row_count: int

    def to_frame(self) -> Any:
        """A pandas frame with one row for each statistic."""
        names = [each.name for each in fields(MarkovStatistic)]
        return make_frame(
            (name, [getattr(each, name) for each in self.statistics]) for name in names
        )


def _read_summary(message: Message) -> StationarySummary:
    summary = convert(StationarySummary, message)
    for note in summary.notes:
        warn(note)
    return summary


def read_landscape(
    replies: Sequence[Message], names: Sequence[str], shape: tuple[int, ...]
) -> Landscape:
    """Joins the replies to consecutive parts of the points, whose shape is `shape` + (k,)."""
    first = replies[0]
    arrays = {
        name: np.concatenate([_wire.view_matrix(getattr(each, name)).ravel() for each in replies])
        for name in ("density", "potential", "potential_standard_error", "current")
    }
    return Landscape(
        coordinates=[names[index] for index in first.coordinates],
        current=arrays.pop("current").reshape(*shape, len(first.coordinates)),
        **{name: values.reshape(shape) for name, values in arrays.items()},
        inside=np.concatenate([_wire.view_flags(each.inside) for each in replies]).reshape(shape),
        states=[convert(MetastableState, each) for each in first.states],
        transitions=[convert(Transition, each) for each in first.transitions],
        differs_from_fixed_points=first.differs_from_fixed_points,
        summary=_read_summary(first.summary),
    )


def read_entropy_production(reply: Message) -> EntropyProduction:
    return convert(EntropyProduction, reply, summary=_read_summary(reply.summary))


def read_markov_test(reply: Message, names: Sequence[str]) -> MarkovTest:
    statistics = [
        convert(MarkovStatistic, each, coordinate=names[each.coordinate])
        for each in reply.statistics
    ]
    return convert(MarkovTest, reply, statistics=statistics)
