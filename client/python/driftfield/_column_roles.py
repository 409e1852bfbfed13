"""What a model stores of how its data were read, so that other data can be read in the same way."""

from typing import Any

import numpy as np

from ._covariates import inherit_covariates
from ._files import is_path
from ._options import (
    DataOptions,
    FilterOptions,
    ReadOptions,
    encode_error_columns,
    encode_table_options,
)
from ._segments import SegmentReader, is_table
from ._wire import Message
from .errors import InvalidArgument


def get_observed_coordinates(model: Message) -> list[Message]:
    """The coordinates of a Description, without a second-order model's velocities."""
    coordinates = list(model.system.coordinates)
    return coordinates[: len(coordinates) // 2] if model.order == 2 else coordinates


def make_column_roles(options: DataOptions, reader: SegmentReader) -> dict[str, Any]:
    """Returns the fields of a ColumnRoles message."""
    time, track, dt = options.get("time"), options.get("track"), options.get("dt")
    table_options = encode_table_options(options)
    return {
        "time_column": str(time) if np.isscalar(time) else "",
        "track_column": "" if track is None else str(track),
        "time_step": dt if time is None else None,
        "time_scale": None if time is None else dt,
        "time_unit": reader.time_unit,
        "missing_values": table_options.get("missing"),
        **{name: table_options.get(name) for name in ("backward", "keep_order", "wide")},
    }


def inherit_error_columns(options: ReadOptions, model: Message) -> dict[Any, Any]:
    """The `measurement_error` for more data of this Description."""
    coordinates = get_observed_coordinates(model)
    columns = options.get("columns")
    columns = [columns] if isinstance(columns, str) else columns
    if columns is None or len(columns) != len(coordinates):
        columns = [coordinate.name for coordinate in coordinates]
    stored = {
        str(column): coordinate.error_column
        for column, coordinate in zip(columns, coordinates, strict=True)
        if coordinate.error_column
    }
    given = encode_error_columns(options)
    if unexpected := sorted(given.keys() - stored.keys()):
        raise InvalidArgument(f"measurement_error names {unexpected}, which had no error bars")
    return stored | given


def inherit_column_roles(data: Any, options: FilterOptions, model: Message) -> dict[str, Any]:
    """Returns `options`, with the roles of this Description's fit for the keywords not given."""
    roles = model.options.column_roles
    first_item = data[0] if isinstance(data, list | tuple) and data else data
    has_names = is_table(first_item) or is_path(first_item) or hasattr(data, "__next__")
    inherited: dict[str, Any] = {
        "columns": [coordinate.name for coordinate in get_observed_coordinates(model)],
        "backward": roles.backward,
        "missing": list(roles.missing_values) or None,
    }
    if has_names:
        inherited |= {"track": roles.track_column or None, "keep_order": roles.keep_order}
        inherited["wide"] = roles.wide and is_path(first_item)
    if options.get("wide", inherited.get("wide")) or options.get("track_per_column"):
        del inherited["columns"]  # The columns are not coordinates.
    if options.get("dt") is None:
        inherited["time_scale"] = roles.time_scale or 1
        if options.get("time") is None:
            inherited["dt"] = roles.time_step or None
            inherited["time"] = roles.time_column if has_names and roles.time_column else None
    given = {name: value for name, value in options.items() if value is not None or name == "track"}
    given |= inherit_covariates(options, model)
    return inherited | given | {"measurement_error": inherit_error_columns(options, model)}
