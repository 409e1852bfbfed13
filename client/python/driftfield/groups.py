"""What a fit with `group=` found about the groups, in the user's units."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ._result_frames import make_frame
from ._wire import Array


@dataclass(frozen=True)
class GroupTest:
    """Each p-value tests that all groups have one law, in all coordinates."""

    drift_p_value: float
    diffusion_p_value: float
    has_replicates: bool  # If not, variation between tracks counts as a difference between groups.


@dataclass(frozen=True)
class Group:
    label: str
    tracks: int
    steps: int


@dataclass(frozen=True)
class GroupTerm:
    coordinate: str
    term: str  # A term of its drift, or "log D".


@dataclass(frozen=True)
class GroupDifference:
    """The second group's coefficient minus the first's, not shrunk, with its 95% interval."""

    first: str
    second: str
    coordinate: str
    term: str  # As in GroupTerm, or "mean drift".
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class GroupVariation:
    """The standard deviations of one coordinate's departures."""

    coordinate: str
    drift_between_groups: float
    drift_between_tracks: float
    log_diffusion_between_groups: float
    log_diffusion_between_tracks: float


@dataclass(frozen=True)
class GroupAnalysis:
    test: GroupTest
    groups: list[Group] = field(repr=False)
    terms: list[GroupTerm]
    departures: Array = field(repr=False)  # (groups, terms): from the shared law, and shrunk.
    standard_errors: Array = field(repr=False)
    differences: list[GroupDifference]  # Of each pair, for up to 12 groups.
    variations: list[GroupVariation]

    def to_frame(self) -> Any:
        """A pandas frame of the departures, with one row for each group and term."""
        groups, terms = np.indices(self.departures.shape)
        return make_frame(
            [
                ("label", np.array([each.label for each in self.groups])[groups]),
                ("coordinate", np.array([each.coordinate for each in self.terms])[terms]),
                ("term", np.array([each.term for each in self.terms])[terms]),
                ("value", self.departures),
                ("standard_error", self.standard_errors),
            ]
        )

    def differences_to_frame(self) -> Any:
        rows = [asdict(difference) for difference in self.differences]
        return make_frame(
            (name, [row[name] for row in rows]) for name in GroupDifference.__annotations__
        )

    def __str__(self) -> str:
        note = "" if self.test.has_replicates else " (one track each, so tracks' variation counts)"
        return (
            f"the shared law of {len(self.groups):,} groups{note}; test of one drift: p = "
            f"{self.test.drift_p_value:.2g}; of one D: p = {self.test.diffusion_p_value:.2g}"
        )
