"""Converts users' points and starts to arrays of a model's coordinates."""

from dataclasses import replace
from typing import Any

import numpy as np

from ._covariates import expand_points, get_measured_names, get_time_name, get_time_scale
from ._frames import is_frame, view_frame
from ._wire import Array, Message
from ._xarray import is_xarray, select_points
from .errors import InvalidArgument
from .observations import is_instance, to_float_array


def format_velocity_advice(model: Message) -> str:
    """Ends the message about a state that lacks coordinates. Empty for order 1."""
    if model.order != 2:
        return ""
    names = [coordinate.name for coordinate in model.system.coordinates]
    return (
        f". The model is of second order, so a state includes the velocities "
        f"{names[len(names) // 2 :]}. For a drift of the positions alone, fit with order=1, "
        "noise_model='white'"
    )


def _select_by_name(points: Any, name: str, coordinates: list[str]) -> Array | None:
    if is_instance(points, "pandas", "Series") and points.index.dtype.kind == "O":  # A frame's row.
        return view_frame(points.to_frame().T).select(coordinates).ravel()
    if is_frame(points):
        return replace(view_frame(points), name=name).select(coordinates)
    return select_points(points, coordinates) if is_xarray(points) else None


def _select_by_position(points: Any, name: str, dimension: int, model: Message) -> Array:
    array = to_float_array(points, name)
    if dimension == 1 and (array.ndim < 2 or array.shape[-1] != 1):
        return array[..., None]
    if array.shape[-1:] != (dimension,):
        raise InvalidArgument(
            f"{name} has the shape {array.shape}, but its last axis must hold the model's "
            f"{dimension} coordinates"
        )
    # A caller who did not ask for order 2 may expect one coordinate, and so mean two points.
    if array.shape == (2,) and name != "start" and (model.order, model.options.order) == (2, 0):
        raise InvalidArgument(
            f"{name} may be two positions or one state; give one state as [[position, velocity]]"
        )
    return array


def convert_covariate_points(points: Any, coordinates: list[str], model: Message) -> Array:
    """Returns the shape (..., d + k) from the coordinates, the measured covariates and the time."""
    names, time_name = coordinates + get_measured_names(model), get_time_name(model)
    if time_name and is_frame(points):
        frame = replace(view_frame(points), name="points")
        (column,) = frame.find_columns([model.options.column_roles.time_column or time_name])
        array = np.column_stack([frame.select(names), column.load_times() * get_time_scale(model)])
        return expand_points(array, model)
    names += [time_name] if time_name else []
    selected = _select_by_name(points, "points", names)
    array = to_float_array(points, "points") if selected is None else selected
    if array.shape[-1:] != (len(names),):
        raise InvalidArgument(
            f"points has the shape {array.shape}, but its last axis must hold {names}"
        )
    return expand_points(array, model)


def convert_points(points: Any, name: str, coordinates: list[str], model: Message) -> Array:
    """Returns the shape (..., d). `model` is a Description, and `name` is the argument's."""
    try:
        array = _select_by_name(points, name, coordinates)
        return (
            _select_by_position(points, name, len(coordinates), model) if array is None else array
        )
    except InvalidArgument as error:
        if advice := format_velocity_advice(model):
            raise InvalidArgument(str(error).rstrip(".") + advice) from None
        raise
