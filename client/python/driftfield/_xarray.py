"""Views an xarray Dataset or DataArray as a frame, with one row for each track and time."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from . import _native
from ._frames import Column, Frame
from ._reporting import warn
from ._wire import Array
from .errors import InvalidArgument
from .observations import is_instance, to_float_array


def is_xarray(data: Any) -> bool:
    return is_instance(data, "xarray", "Dataset", "DataArray")


def _find_variable(data: Any, name: Hashable) -> Any:
    names = list({*getattr(data, "data_vars", ()), *data.coords, *data.dims})
    queries = [str(name)]
    (index,) = _native.call(
        "find_columns", name="data", names=list(map(str, names)), queries=queries
    )
    return data[names[index]]


def _get_labels(array: Any, dimension: Hashable) -> list[str] | None:
    labels = array[dimension].values.tolist()
    return labels if all(isinstance(label, str) for label in labels) else None


def _find_dimensions(data: Any, time: Hashable | None, track: Hashable | None) -> tuple[Any, Any]:
    """The dimensions along which the time and the track label vary. Either may be None."""
    dimensions = list(data.dims)
    roles = _native.call("classify_names", names=list(map(str, dimensions)))
    time_dimension, track_dimension = (
        dimensions[roles[role]] if roles[role] >= 0 else None for role in ("time", "track")
    )
    if track is not None:
        track_dimension = next(iter(_find_variable(data, track).dims), None)
    if time is not None:
        candidates = list(_find_variable(data, time).dims)
    else:
        candidates = [each for each in dimensions if data[each].dtype.kind in "mM"]
        candidates = candidates or ([time_dimension] if time_dimension else [])
    if len(candidates) > 1 and track_dimension in candidates:
        candidates.remove(track_dimension)
    return candidates[-1] if candidates else None, track_dimension


def _split_array(
    array: Any, time: Hashable | None, track: Hashable | None, columns: Sequence[Hashable] | None
) -> tuple[Any, Hashable, Hashable | None]:
    """Returns a Dataset with one variable for each coordinate, and its time and track dimensions.

    Where names do not tell, the layout is that of an array: (n,), (n, d) or (tracks, n, d).
    """
    time_dimension, track_dimension = _find_dimensions(array, time, track)
    remaining = [each for each in array.dims if each not in (time_dimension, track_dimension)]
    if time_dimension is None and remaining:
        time_dimension = remaining.pop(-2 if len(remaining) > 1 else 0)
    if track_dimension is None and array.ndim == 3 and time_dimension == array.dims[1]:
        track_dimension = remaining.pop(0)
    if time_dimension is None or len(remaining) > 1:
        raise InvalidArgument(
            f"the dimensions are {array.dims}, expected at most one each for the time, the tracks "
            "and the coordinates; name the first two with time= and track="
        )
    if not remaining:
        name = columns[0] if columns and len(columns) == 1 else array.name or "x1"
        return array.to_dataset(name=name), time_dimension, track_dimension
    (dimension,) = remaining
    count, labels = array.sizes[dimension], _get_labels(array, dimension)
    if labels is None and columns is None and track_dimension is None and count > 1:
        warn(
            f"dimension {dimension!r} is read as {count} coordinates; if it holds tracks, give "
            f"track={dimension!r}"
        )
    if labels is None:
        labels = list(map(str, columns or [f"x{index + 1}" for index in range(count)]))
    if len(set(labels)) != count:
        raise InvalidArgument(f"dimension {dimension!r} has size {count}, but the names {labels}")
    dataset = array.assign_coords({dimension: labels}).to_dataset(dim=dimension)
    return dataset.drop_dims(dimension, errors="ignore"), time_dimension, track_dimension


def view_xarray(
    data: Any, time: Hashable | None, track: Hashable | None, columns: Sequence[Hashable] | None
) -> tuple[Frame, Hashable | None, Sequence[Hashable] | None]:
    """Returns the frame, and the `track` and `columns` with which to read it."""
    if is_instance(data, "xarray", "DataArray"):
        data, time_dimension, track_dimension = _split_array(data, time, track, columns)
        columns = columns or list(data.data_vars)
        track = track_dimension if track is None else track
    else:
        time_dimension, track_dimension = _find_dimensions(data, time, track)
        remaining = [each for each in data.dims if each != track_dimension]
        if time_dimension is None and len(remaining) != 1:
            raise InvalidArgument(
                f"cannot tell which of the dimensions {tuple(data.dims)} is the time; name it "
                "with time=, and give dt= too if it only counts the rows"
            )
        time_dimension = time_dimension or remaining[0]
    if columns:
        variables = [_find_variable(data, name) for name in columns]
    else:
        variables = [each for each in data.data_vars.values() if time_dimension in each.dims]
    layouts = {frozenset(variable.dims) for variable in variables}
    if len(layouts) != 1 or time_dimension not in variables[0].dims:
        actual = {variable.name: variable.dims for variable in variables}
        raise InvalidArgument(
            f"the variables must all have the same dimensions, {time_dimension!r} among them, but "
            f"they are {actual}; choose some with columns="
        )
    order = [*(each for each in variables[0].dims if each != time_dimension), time_dimension]
    sizes = {dimension: data.sizes[dimension] for dimension in order}

    def flatten(name: Hashable) -> Any:
        return data[name].variable.set_dims(sizes).transpose(*order).values.ravel()

    # Unless the user names it, a time dimension without a coordinate only numbers the rows.
    names = dict.fromkeys([*data.variables, *(order[:-1] if time is None else order)])
    frame_columns = [
        Column(name, flatten(name), is_index=name not in data.data_vars or len(dims) < len(order))
        for name in names
        if (dims := data[name].dims) and set(dims) <= set(order)
    ]
    row_numbers = np.tile(
        np.arange(sizes[time_dimension]), variables[0].size // max(1, sizes[time_dimension])
    )
    return Frame(frame_columns, variables[0].size, row_numbers), track, columns


def select_points(data: Any, names: Sequence[str]) -> Array | None:
    """Points (..., d) from a Dataset's variables or a DataArray's labels. None if it has none."""
    import xarray

    if is_instance(data, "xarray", "DataArray"):
        labeled = [each for each in data.dims if set(names) & set(_get_labels(data, each) or ())]
        if not labeled:
            return None
        data = data.to_dataset(dim=labeled[-1])
    variables = xarray.broadcast(*(_find_variable(data, name) for name in names))
    return np.stack([to_float_array(each, f"variable {each.name!r}") for each in variables], -1)
