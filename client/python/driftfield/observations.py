"""The forms of data that a fit takes, besides arrays and frames."""

import sys
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._wire import Array
from .errors import InvalidArgument


@dataclass(frozen=True)
class Track:
    """A segment of a track. Its `dt` and `time` override those of the fit.

    It continues the earlier segments that have the same non-empty `id`, in earlier appends too.
    """

    states: ArrayLike  # (n, d), or (n,) for one coordinate.
    _: KW_ONLY
    dt: float | None = None
    time: ArrayLike | None = None
    id: str = ""


@dataclass(frozen=True)
class Snapshots:
    """The paper's snapshots: x(0), x(dt), x(2 dt) and x(3 dt)."""

    states: ArrayLike  # (n, 4, d)
    _: KW_ONLY
    dt: float | None = None


@dataclass(frozen=True)
class UnitSnapshots:
    """Partial observations of one unit of a declared structure."""

    unit: int
    inputs: ArrayLike  # (n, m): the unit's inputs at time 0.
    values: ArrayLike  # (n, 4): the driven coordinate at times 0, dt, 2 dt and 3 dt.
    _: KW_ONLY
    dt: float | None = None


def is_instance(data: object, package: str, *classes: str) -> bool:
    """`isinstance` for an optional package. If `data` is its object, it is already imported."""
    module = sys.modules.get(package)
    return module is not None and isinstance(data, tuple(getattr(module, name) for name in classes))


def to_float_array(values: Any, name: str) -> Array:
    """Missing values become NaN. Rejects dtypes that NumPy would coerce silently."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    try:
        if np.asarray(values).dtype.kind in "cmMV":
            raise TypeError(f"it holds {np.asarray(values).dtype}")
        if is_instance(values, "pandas", "DataFrame", "Series", "Index"):
            return np.asarray(values.to_numpy(dtype=float, na_value=np.nan))
        if np.ma.isMaskedArray(values):
            return np.asarray(np.ma.filled(values.astype(float), np.nan))
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InvalidArgument(f"{name} must be an array of real numbers: {error}") from None


def to_times(values: Any) -> tuple[Array, str]:
    """Returns the times of a NumPy array and, for dates and durations, their unit."""
    array = np.asarray(values)
    if array.dtype.kind == "M":
        dates = array.astype(np.result_type(array, "M8[D]"))  # Months have no fixed length.
        return (dates - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"), "day"
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s"), "s"
    return to_float_array(values, "time"), ""
