"""The methods of `Model` that analyze its stationary state and its Markov property."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _wire
from ._connection import Connection
from ._covariates import encode_scenario
from ._frames import is_frame, view_frame
from ._points import convert_points
from ._reporting import warn
from ._wire import Array, Message
from .analysis_results import (
    EntropyProduction,
    Landscape,
    MarkovTest,
    read_entropy_production,
    read_landscape,
    read_markov_test,
)
from .errors import FailedPrecondition, InvalidArgument, LimitExceeded

# Each call solves for the density again, so calls are as large as a request allows.
_POINTS_PER_CALL = 250_000


def _warn_of_ignored_columns(points: Any, system: Message) -> None:
    """One call gives the density of one law, so no column of a frame selects a law."""
    if not is_frame(points):
        return
    frame = view_frame(points)
    for name in filter(None, [system.group, *(each.name for each in system.covariates)]):
        with suppress(InvalidArgument):
            frame.find_columns([name])
            remedy = "select_group" if name == system.group else "covariates and start_time"
            warn(f"points: the column {name!r} is not read; set its value by {remedy}")


class AnalysisMethods(ABC):
    coordinates: list[str]
    _message: Message

    @property
    @abstractmethod
    def _connection(self) -> Connection: ...

    @property
    @abstractmethod
    def _name(self) -> str: ...

    @abstractmethod
    def _repeat_verdicts(self) -> None: ...

    def landscape(
        self,
        points: ArrayLike | None = None,
        *,
        coordinates: Sequence[str] | None = None,
        standard_errors: bool = True,
        seed: int = 0,
        start_time: Any = None,
        covariates: Any = None,
    ) -> Landscape:
        """The metastable states and, at any `points`, the stationary density and its current.

        `coordinates` names those of a marginal density. By default they are all of the model's, or
        a second-order model's positions. Covariates are held at the given values.
        """
        description = self._message.description
        if coordinates is None:
            names = self.coordinates[: len(self.coordinates) // max(description.order, 1)]
        else:
            names = [coordinates] if isinstance(coordinates, str) else list(coordinates)
        if not names or not set(names) <= set(self.coordinates):
            raise InvalidArgument(
                f"coordinates is {coordinates!r}, expected some of {self.coordinates[:20]}"
            )
        array: Array = np.empty((0, len(names)))
        if points is not None:
            # A default description is of order 1, so no message asks for velocities.
            array = convert_points(points, "points", names, type(description)())
            _warn_of_ignored_columns(points, description.system)
        rows = array.reshape(-1, len(names))

        def call(offset: int) -> Message:
            request = _wire.make_request(
                "ComputeLandscape",
                name=self._name,
                coordinates=[self.coordinates.index(name) for name in names],
                skip_errors=not standard_errors,
                seed=seed,
                scenario=encode_scenario(start_time, covariates, description),
            )
            _wire.write_matrix(request.points, rows[offset : offset + _POINTS_PER_CALL])
            connection = self._connection
            return connection.retry(lambda: connection.call_unary("ComputeLandscape", request))

        replies = [call(offset) for offset in range(0, max(len(rows), 1), _POINTS_PER_CALL)]
        self._repeat_verdicts()
        return read_landscape(replies, self.coordinates, array.shape[:-1])

    def entropy_production(
        self, *, seed: int = 0, start_time: Any = None, covariates: Any = None
    ) -> EntropyProduction:
        """The stationary state's entropy production rate, and a test of detailed balance."""
        scenario = encode_scenario(start_time, covariates, self._message.description)
        self._repeat_verdicts()
        return read_entropy_production(
            self._connection.call(
                "ComputeEntropyProduction", name=self._name, seed=seed, scenario=scenario
            )
        )

    def markov_test(self, *, seed: int = 0) -> MarkovTest:
        """Tests the Chapman-Kolmogorov equation on the fit's data, at lags of up to 128 rows."""
        reply = self._connection.call("TestMarkovProperty", name=self._name, seed=seed)
        return read_markov_test(reply, self.coordinates)

    def _warn_of_metastable_states(self) -> None:
        """Warns if the density does not peak at the stable zeros of the drift."""
        description = self._message.description
        may_differ = description.order == 2 or any(
            each.state_dependent_diffusion or each.colored_noise_variance or each.HasField("jumps")
            for each in description.equations
        )
        if not may_differ or description.system.covariates:
            return
        try:
            reply = self._connection.call("ComputeLandscape", name=self._name, skip_errors=True)
        except (FailedPrecondition, LimitExceeded):
            return  # There are no metastable states to compare with.
        if reply.differs_from_fixed_points:
            peaks = [[float(f"{x:.3g}") for x in state.position] for state in reply.states]
            warn(
                "the stable zeros of the drift are not where this system spends its time: its "
                f"stationary density peaks at {peaks}. See landscape().states"
            )
