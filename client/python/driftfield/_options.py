"""The keywords of `fit` and `append`. `Client.fit` describes them."""

import math
import numbers
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal, TypedDict

import numpy as np

from .errors import InvalidArgument
from .results import PaperOptions, Structure

# "x = a*x", several of those, or {"x": "a*x"}.
Equations = str | Sequence[str] | Mapping[str, str]


class TableOptions(TypedDict, total=False):
    """The flags with which the command reads a table, in snake case."""

    backward: bool
    keep_order: bool
    repeats: Literal["first", "last"]
    day_first: bool
    month_first: bool
    year_first: bool
    wide: bool
    track_per_column: bool
    delimiter: Literal["comma", "semicolon", "tab", "space", "bar"]
    decimal: Literal["point", "comma"]
    encoding: str
    skip: int


class ReadOptions(TableOptions, total=False):
    dt: float | None
    time: Any
    track: Hashable | None
    columns: Sequence[Hashable] | None
    covariates: Hashable | Sequence[Hashable] | None
    missing: float | str | Sequence[float | str] | None
    measurement_error: Mapping[Hashable, Hashable] | None


class FilterOptions(ReadOptions, total=False):
    time_scale: float


class DataOptions(ReadOptions, total=False):
    group: Hashable | None
    allow_gaps: bool
    request_id: str


class FitOptions(DataOptions, total=False):
    method: Literal["auto", "paper"]
    paper: PaperOptions | None
    order: Literal[1, 2] | None
    noise_model: Literal["white", "colored"] | None
    exposure: float | None
    measurement_sd: Mapping[str, float] | None
    season: float | str | Sequence[float | str] | None
    trend: bool
    drift_equation: Equations | None
    diffusion_equation: Equations | None
    initial_values: Mapping[str, float] | None
    periodic: Mapping[str, float]
    ring: Sequence[int]
    structure: Structure | None
    time_unit: str


# These describe the text of a file, and mean nothing for a frame.
FILE_KEYWORDS = {"wide", "delimiter", "decimal", "encoding", "skip"}


def encode_table_options(options: DataOptions) -> dict[str, Any]:
    """The keywords that are set, for native/reader_options.cc, without the columns and `dt`."""
    encoded: dict[str, Any] = {}
    for name, kind in TableOptions.__annotations__.items():
        if value := options.get(name):
            encoded[name] = kind(value) if kind in (bool, int) else str(value)
    if encoded.get("skip", 0) < 0:
        raise InvalidArgument(f"skip is {encoded['skip']}, expected a number of lines")
    if (missing := options.get("missing")) is not None:
        encoded["missing"] = [str(value) for value in np.ravel(np.array(missing, object))]
    return encoded


def encode_error_columns(options: ReadOptions) -> dict[str, str]:
    columns = options.get("measurement_error") or {}
    if not isinstance(columns, Mapping) or not all(map(np.isscalar, columns.values())):
        raise InvalidArgument(
            "measurement_error maps coordinates to the names of their error columns, as in "
            "{'x': 'x_error'}; in an array, those columns follow the coordinates"
        )
    return {str(coordinate): str(column) for coordinate, column in columns.items()}


def encode_state_space_options(options: FitOptions) -> dict[str, Any]:
    """Returns these fields of a FitOptions message. The server checks their ranges."""
    order, noise_model = options.get("order"), options.get("noise_model")
    exposure, sds = options.get("exposure"), options.get("measurement_sd") or {}
    if order not in (None, 1, 2):
        raise InvalidArgument(f"order is {order!r}, expected 1, 2 or None")
    if noise_model not in (None, "white", "colored"):
        raise InvalidArgument(
            f"noise_model is {noise_model!r}, expected 'white', 'colored' or None"
        )
    if not isinstance(exposure, numbers.Real | None):
        raise InvalidArgument(f"exposure is {exposure!r}, expected a number in the unit of time")
    if not isinstance(sds, Mapping) or not all(isinstance(sd, numbers.Real) for sd in sds.values()):
        raise InvalidArgument("measurement_sd maps coordinates to numbers, as in {'x': 0.05}")
    return {
        "order": order and int(order),
        "noise_model": noise_model and f"NOISE_MODEL_{noise_model.upper()}",
        "exposure": None if exposure is None else float(exposure),
        "measurement_sds": [{"coordinate": str(name), "sd": float(sds[name])} for name in sds],
        "form": _encode_form(options),
    }


def _list_equations(keyword: str, equations: Equations | None) -> list[str]:
    if isinstance(equations, Mapping):
        return [
            f"{name}={text}" if str(name).isidentifier() else f'"{name}"={text}'
            for name, text in equations.items()
        ]
    texts = [equations] if isinstance(equations, str) else equations or []
    if not isinstance(texts, Sequence) or not all(isinstance(text, str) for text in texts):
        raise InvalidArgument(f"{keyword} is {equations!r}, expected text such as 'x = a*x'")
    return list(texts)


def _encode_form(options: FitOptions) -> dict[str, Any] | None:
    values = options.get("initial_values") or {}
    if not isinstance(values, Mapping) or not all(
        isinstance(value, numbers.Real) for value in values.values()
    ):
        raise InvalidArgument("initial_values maps parameters to numbers, as in {'a': 1.5}")
    form = {
        "drift_equations": _list_equations("drift_equation", options.get("drift_equation")),
        "diffusion_equations": _list_equations(
            "diffusion_equation", options.get("diffusion_equation")
        ),
        "initial_values": [{"parameter": str(name), "value": values[name]} for name in values],
    }
    return form if any(form.values()) else None


def check_step(dt: Any, name: str = "dt") -> float:
    try:
        if 0 < dt < math.inf:
            return float(dt)
    except (TypeError, ValueError):
        pass
    raise InvalidArgument(f"{name} is {dt!r}, expected a positive finite number")
