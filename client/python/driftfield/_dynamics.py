"""The methods of `Model` that give trajectories, sample paths and fixed points."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from . import _paths, _wire
from ._analysis import AnalysisMethods
from ._covariates import convert_times, encode_scenario
from ._points import convert_points
from ._reporting import Progress, open_progress_reporter
from ._wire import Array, Message
from .errors import InvalidArgument
from .observations import to_float_array
from .results import Fan, FixedPoint, ModelInfo, Passage, Paths, Trajectory, convert

T = TypeVar("T")
PathResult = TypeVar("PathResult", Trajectory, Paths, Fan)


class DynamicsMethods(AnalysisMethods):
    info: ModelInfo
    _progress: bool | Progress | None

    def integrate(
        self, start: ArrayLike, duration: float = 0, step: float = 0, **options: Any
    ) -> Trajectory:
        """Solves dx/dt = V(x) from one start. It takes the keywords of `integrate_many`."""
        return self.integrate_many([self._convert_start(start)], duration, step, **options)[0]

    def integrate_many(
        self,
        starts: ArrayLike,
        duration: float = 0,
        step: float = 0,
        *,
        times: ArrayLike | None = None,
        relative_tolerance: float | None = None,
        absolute_tolerance: float | None = None,
        max_steps: int | None = None,
        start_time: Any = None,
        covariates: Any = None,
    ) -> list[Trajectory]:
        """Solves dx/dt = V(x) from each row of `starts`, with adaptive steps.

        Gives a row every `step` from 0 to `duration`, which may be negative, or else at `times`.
        Warns if a trajectory stops early. `simulate` describes `start_time` and `covariates`.
        """
        scenario = encode_scenario(start_time, covariates, self._message.description)
        options = {
            "duration": duration,
            "step": step,
            "times": None if times is None else to_float_array(times, "times").ravel().tolist(),
            "relative_tolerance": relative_tolerance,
            "absolute_tolerance": absolute_tolerance,
            "max_steps": max_steps,
            "scenario": scenario,
        }
        dimension = self.info.dimension
        request = _wire.make_request("IntegrateTrajectory", name=self._name, options=options)
        _wire.write_matrix(
            request.starts, self._convert_points(starts, "starts").reshape(-1, dimension)
        )
        trajectories = self._read_stream(
            "IntegrateTrajectory",
            request,
            lambda replies: _paths.collect_trajectories(replies, dimension),
        )
        return [self._label_path(each, request) for each in trajectories]

    def simulate(
        self,
        start: ArrayLike,
        duration: float,
        step: float,
        *,
        paths: int = 1,
        seed: int | None = None,
        inner_step: float | None = None,
        start_time: Any = None,
        covariates: Any = None,
    ) -> Paths:
        """Sample paths with the fitted drift and diffusion. Without `seed`, the seed is random.

        start_time  The time or the date at the start, for a season or a trend.
        covariates  For each one's name: a number, a tuple (times, values) or a pandas Series.
        """
        request = self._make_simulation_request(start, duration, step, paths, seed, inner_step)
        self._set_scenario(request, start_time, covariates)
        request.times_once = True
        result = self._read_stream(
            "SimulatePaths", request, lambda replies: _paths.collect_paths(replies, paths)
        )
        return self._label_path(result, request)

    def forecast(
        self,
        start: ArrayLike,
        duration: float,
        step: float,
        *,
        levels: Sequence[float] = (0.05, 0.5, 0.95),
        paths: int = 1000,
        seed: int | None = None,
        inner_step: float | None = None,
        start_time: Any = None,
        covariates: Any = None,
        fit_error: bool = True,
    ) -> Fan:
        """The mean and the quantiles of paths, over time. They include the error of the fit.

        With `fit_error=False`, the paths are those that `simulate` would give.
        """
        request = self._make_simulation_request(start, duration, step, paths, seed, inner_step)
        request.fan.SetInParent()
        request.fan.levels.extend(levels)
        request.options.exclude_fit_error = not fit_error
        self._set_scenario(request, start_time, covariates)
        result = self._read_stream(
            "SimulatePaths",
            request,
            lambda replies: _paths.collect_fan(replies, np.array(levels, float)),
        )
        return self._label_path(result, request)

    def forecast_many(
        self, starts: ArrayLike, duration: float, step: float, **options: Any
    ) -> list[Fan]:
        """A forecast from each row of `starts`. It takes the keywords of `forecast`."""
        rows = self._convert_points(starts, "starts").reshape(-1, self.info.dimension)
        return [self.forecast(start, duration, step, **options) for start in rows]

    def first_passage(
        self,
        start: ArrayLike,
        duration: float,
        *,
        lower: ArrayLike = -np.inf,
        upper: ArrayLike = np.inf,
        paths: int = 1000,
        seed: int | None = None,
        inner_step: float | None = None,
        start_time: Any = None,
        covariates: Any = None,
        fit_error: bool = True,
    ) -> Passage:
        """When each path first enters the box from `lower` to `upper`, if it does by `duration`.

        The mean's standard error and interval include the error of the fit, unless it is off.
        """
        request = self._make_simulation_request(start, duration, 0, paths, seed, inner_step)
        self._set_scenario(request, start_time, covariates)
        request.options.exclude_fit_error = not fit_error
        for name, bound in ("lower", lower), ("upper", upper):
            values = to_float_array(bound, name)
            values = np.full(self.info.dimension, values) if values.ndim == 0 else values.ravel()
            getattr(request.first_passage, name).extend(values.tolist())
        return self._read_stream("SimulatePaths", request, _paths.collect_passage)

    def fixed_points(
        self,
        *,
        start_time: Any = None,
        covariates: Any = None,
        scan: str | None = None,
        scan_values: ArrayLike | None = None,
    ) -> list[FixedPoint]:
        """The zeros of the drift inside the data, with any covariates held fixed.

        `scan` names a covariate or the time, which takes each of `scan_values`: by default 41
        values across its range. A season or a trend without `start_time` scans the time.
        """
        description = self._message.description
        values = (
            []
            if scan_values is None
            else convert_times(scan_values, "scan_values", description).tolist()
        )
        reply = self._connection.call(
            "FindFixedPoints",
            name=self._name,
            scenario=encode_scenario(start_time, covariates, description),
            scan=scan,
            scan_values=values,
        )
        self._repeat_verdicts()
        self._warn_of_metastable_states()
        return [convert(FixedPoint, point) for point in reply.fixed_points]

    def _set_scenario(self, request: Message, start_time: Any, covariates: Any) -> None:
        scenario = encode_scenario(start_time, covariates, self._message.description)
        request.options.scenario.CopyFrom(type(request.options.scenario)(**scenario))

    def _label_path(self, result: PathResult, request: Message) -> PathResult:
        """Names the coordinates, and moves the times to the clock of the start time."""
        result.times[:] += request.options.scenario.time
        return result._set_coordinates(self.coordinates)

    def _convert_points(self, points: Any, name: str) -> Array:
        return convert_points(points, name, self.coordinates, self._message.description)

    def _convert_start(self, start: ArrayLike) -> Array:
        array = self._convert_points(start, "start")
        if array.size != self.info.dimension:
            raise InvalidArgument(f"start is one state, but has the shape {np.shape(start)}")
        return array.ravel()

    def _make_simulation_request(
        self,
        start: ArrayLike,
        duration: float,
        step: float,
        paths: int,
        seed: int | None,
        inner_step: float | None,
    ) -> Message:
        options = {
            "duration": duration,
            "step": step,
            "paths": paths,
            "seed": secrets.randbits(64) if seed is None else seed,
            "inner_step": inner_step,
        }
        state = self._convert_start(start).tolist()
        return _wire.make_request("SimulatePaths", name=self._name, start=state, options=options)

    def _read_stream(
        self, method: str, request: Message, collect: Callable[[Iterator[Message]], T]
    ) -> T:
        self._repeat_verdicts()

        def skip_progress(replies: Iterator[Message], progress: Progress) -> Iterator[Message]:
            for reply in replies:
                if reply.HasField("progress"):
                    progress(reply.progress.stage, reply.progress.share)
                else:
                    yield reply

        def attempt() -> T:
            with closing(self._connection.call_server_stream(method, request)) as replies:
                with open_progress_reporter(self._progress) as progress:
                    return collect(skip_progress(replies, progress))

        return self._connection.retry(attempt)
