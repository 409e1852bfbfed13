"""Declares a model's covariates, seasons and trend, and gives them values in queries."""

import numbers
from collections.abc import Hashable, Mapping
from datetime import date
from typing import Any

import numpy as np

from . import _native
from ._frames import Column
from ._wire import Array, Message
from .errors import InvalidArgument
from .observations import is_instance, to_float_array


def list_values(value: Any) -> list[Any]:
    """An option that takes one value or several, as a list."""
    if value is None:
        return []
    return [value] if np.isscalar(value) else list(value)


def is_time(covariate: Message) -> bool:
    return bool(covariate.source == covariate.TIME)


def get_measured_names(model: Message) -> list[str]:
    """The covariates of a Description that are not the time."""
    return [each.name for each in model.system.covariates if not is_time(each)]


def get_time_name(model: Message) -> str | None:
    """None unless the Description has a season or a trend."""
    return next((each.name for each in model.system.covariates if is_time(each)), None)


def inherit_covariates(options: Mapping[str, Any], model: Message) -> dict[str, Any]:
    """The `covariates`, `season` and `trend` for more data of this Description."""
    names, given = get_measured_names(model), list_values(options.get("covariates"))
    if given and len(given) != len(names):
        raise InvalidArgument(f"covariates is {given}, but the model reads {names}")
    periods = [each.period for each in model.system.covariates if is_time(each)]
    return {
        "covariates": names if not given or set(map(str, given)) == set(names) else given,
        "season": [period for period in periods if period],
        "trend": 0 in periods,
    }


def make_time_covariates(
    options: Mapping[str, Any], time_unit: str, taken_names: list[str]
) -> list[dict[str, Any]]:
    """The Covariate messages of the seasons and the trend of an array."""
    name = "t"
    while name in taken_names:
        name += "_"
    periods = [
        _native.call("parse_season", text=str(season), time_unit=time_unit)
        for season in list_values(options.get("season"))
    ]
    periods += [0] if options.get("trend") else []
    return [{"name": name, "source": "TIME", "period": period} for period in periods]


def get_time_scale(model: Message) -> float:
    """The factor from the times in a table to those of the model."""
    roles = model.options.column_roles
    scale: float = roles.time_scale or 1
    return -scale if roles.backward and roles.time_column else scale


def expand_points(points: Array, model: Message) -> Array:
    """From coordinates, measured covariates and the time, to one column for each covariate."""
    if not model.system.covariates:
        return points
    dimension, names = len(model.system.coordinates), get_measured_names(model)
    columns = [
        -1 if is_time(each) else dimension + names.index(each.name)
        for each in model.system.covariates
    ]
    return np.ascontiguousarray(points[..., [*range(dimension), *columns]])


def convert_times(times: Any, name: str, model: Message) -> Array:
    """Numbers are on the model's clock already. Dates are converted as the fit's were."""
    if isinstance(times, date | str):
        times = np.datetime64(times)
    column = Column(name, times if np.ndim(times) == 1 else np.ravel(times))
    if column.type not in ("date", "duration"):
        return to_float_array(times, name).ravel()
    units = model.options.column_roles.time_unit, model.system.time_unit
    if column.type == "date" and "day" not in units and get_time_scale(model) == 1:
        raise InvalidArgument(f"{name} holds dates, but the model's times are not dates")
    return column.load_times() * get_time_scale(model)


def _encode_series(name: Hashable, value: Any, model: Message) -> dict[str, Any]:
    if isinstance(value, numbers.Real):
        return {"name": str(name), "values": [float(value)]}
    if is_instance(value, "pandas", "Series"):
        value = value.index, value
    if not isinstance(value, tuple) or len(value) != 2:
        raise InvalidArgument(
            f"covariate {name!r} is a number, a tuple (times, values), or a pandas Series whose "
            "index holds the times"
        )
    times = convert_times(value[0], f"the times of covariate {name!r}", model)
    values = to_float_array(value[1], f"covariate {name!r}").ravel()
    if len(times) == len(values):
        times, values = times[~np.isnan(values)], values[~np.isnan(values)]
    return {"name": str(name), "values": values.tolist(), "times": times.tolist()}


def encode_scenario(start_time: Any, covariates: Any, model: Message) -> dict[str, Any]:
    """Returns the fields of a Scenario message, with the default start time filled in."""
    if covariates is not None and not hasattr(covariates, "items"):
        raise InvalidArgument("covariates maps names to values or series, as in {'u': 1.5}")
    items = () if covariates is None else covariates.items()
    series = [_encode_series(name, value, model) for name, value in items]
    if start_time is None:
        time = max((each["times"][0] for each in series if each.get("times")), default=None)
    else:
        time = float(convert_times(start_time, "start_time", model)[0])
    return {"time": time, "covariates": series}
