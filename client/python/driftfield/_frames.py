"""One view of the tables of pandas, Polars, Arrow and NumPy. None of them is imported here."""

import math
import numbers
import re
import sys
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._wire import Array
from .errors import InvalidArgument
from .observations import is_instance, to_float_array, to_times

_SAMPLE_ROWS = 1000
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def _convert_pandas(values: Any) -> Any:
    import pandas

    dtype = values.dtype
    if isinstance(dtype, pandas.ArrowDtype):
        return convert_column(values.array.__arrow_array__())
    if isinstance(dtype, pandas.CategoricalDtype):
        categories, codes = convert_column(dtype.categories), np.asarray(values.array.codes)
        if categories.dtype.kind in "mM":  # The code of a missing value is -1.
            return np.append(categories, np.array("NaT", categories.dtype))[codes]
        return np.array([*map(str, categories), None], object)[codes]
    if isinstance(dtype, pandas.PeriodDtype):
        return pandas.PeriodIndex(values).to_timestamp().to_numpy()
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return values.to_numpy()
    if dtype.kind == "M":
        return values.to_numpy(dtype=dtype.base)  # With a time zone, in UTC.
    if dtype.kind in "fiu":
        return values.to_numpy(dtype=float, na_value=np.nan)
    return values.to_numpy(dtype=object, na_value=None)


def convert_column(values: Any) -> Any:
    """A column as a NumPy array. A missing value is NaN, NaT or None."""
    if type(values) is np.ndarray and values.dtype.kind == "f":
        return values
    if is_instance(values, "pandas", "Series", "Index"):
        return _convert_pandas(values)
    if is_instance(values, "pyarrow", "ChunkedArray", "Array"):
        values = values.cast(values.type.value_type) if hasattr(values.type, "ordered") else values
        return values.to_numpy(zero_copy_only=False)
    if is_instance(values, "polars", "Series"):
        return values.to_numpy()
    if np.ma.isMaskedArray(values) and values.dtype.kind in "fiu":
        return to_float_array(values, "a column")
    array = np.asarray(values)
    return np.char.decode(array, errors="replace") if array.dtype.kind == "S" else array


def _parse_iso_dates(values: Any, name: str) -> Any:
    try:
        return convert_column(sys.modules["pandas"].to_datetime(values, format="ISO8601", utc=True))
    except (TypeError, ValueError) as error:
        reason = str(error).split(" You might")[0]
        raise InvalidArgument(
            f"column {name!r} starts with ISO 8601 dates, but: {reason}"
        ) from None


def _format_cell(value: Any) -> str:
    is_nan = isinstance(value, float | np.floating | np.datetime64) and value != value
    return "" if value is None or is_nan else str(value)


def _format_duration(seconds: float) -> str:
    minutes, rest = divmod(seconds, 60)
    return "" if np.isnan(seconds) else f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{rest:09.6f}"


class Column:
    """Converts its values only when they are needed, since most columns need only a sample."""

    def __init__(self, name: Hashable, values: Any, *, is_index: bool = False) -> None:
        self.name, self.values, self.is_index = str(name), values, is_index

    def _convert_head(self, row_count: int) -> Any:
        if row_count < len(self.values):
            return convert_column(getattr(self.values, "iloc", self.values)[:row_count])
        return self._array

    @cached_property
    def _array(self) -> Any:
        return convert_column(self.values)

    @cached_property
    def _sample(self) -> Any:
        return self._convert_head(_SAMPLE_ROWS)

    @cached_property
    def type(self) -> str:
        """One of "number", "date", "duration" and "text"."""
        kind = self._sample.dtype.kind
        if kind == "O" and self._has_iso_dates():
            return "date"
        if kind == "O":
            types = set(map(type, self._sample)) - {type(None)}
            is_numeric = all(issubclass(each, numbers.Real | Decimal) for each in types)
            return "number" if types and is_numeric and bool not in types else "text"
        return "number" if kind in "fiu" else {"M": "date", "m": "duration"}.get(kind, "text")

    def _has_iso_dates(self) -> bool:
        """pandas parses these five times as fast as the reader, which takes all other text."""
        if "pandas" not in sys.modules or not _ISO_DATE.match(str(self._sample[0])):
            return False
        try:
            _parse_iso_dates(self._sample, self.name)
        except InvalidArgument:
            return False
        return True

    def describe(self) -> dict[str, Any]:
        """What native/frame_table.cc needs to choose the column's role."""
        description = {"name": self.name, "type": self.type, "is_index": self.is_index}
        if self.type == "text":
            return description | {"sample": [_format_cell(value) for value in self._sample]}
        sample = self._to_numbers(self._sample)
        is_empty = all(map(math.isnan, sample)) and np.isnan(self.load_times()).all()
        return description | {"sample": sample, "is_empty": bool(is_empty)}

    def _to_numbers(self, values: Any) -> Array:
        if self.type == "date" and values.dtype.kind == "O":
            values = _parse_iso_dates(values, self.name)
        is_time = self.type in ("date", "duration")
        array = to_times(values)[0] if is_time else to_float_array(values, f"column {self.name!r}")
        return np.require(array, requirements=["C", "A"])

    def load_times(self) -> Array:
        return self._to_numbers(self._array)

    def load_values(self) -> Array:
        array = to_float_array(self._array, f"column {self.name!r}")
        return np.require(array, requirements=["C", "A"])

    def load_text(self, row_count: int) -> list[str]:
        values = self._convert_head(row_count)
        if self.type == "duration":
            return [_format_duration(seconds) for seconds in self._to_numbers(values)]
        if values.dtype.kind == "M":
            return [text.replace("NaT", "") for text in np.datetime_as_string(values, "s")]
        if self.type == "number":
            return [f"{value:.17g}" for value in self._to_numbers(values).tolist()]
        return [value if type(value) is str else _format_cell(value) for value in values.tolist()]

    def load_labels(self) -> tuple[NDArray[Any], list[str]]:
        """Each row's code, -1 if its label is missing, and the label of each code."""
        if is_instance(self.values, "pandas", "Series", "Index"):
            try:
                codes, labels = self.values.factorize()
            except TypeError:  # The values are lists or arrays.
                codes, labels = self.values.map(str).factorize()
            return codes, list(map(str, labels))
        values = self._array
        starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]])
        code_by_label: dict[str, int] = {}
        run_codes = [
            code_by_label.setdefault(label, len(code_by_label)) if label else -1
            for label in map(_format_cell, values[starts])
        ]
        return np.repeat(run_codes, np.diff(starts, append=len(values))), list(code_by_label)


@dataclass
class Frame:
    columns: list[Column]
    row_count: int
    row_numbers: Any = None  # A numeric index, whose irregular steps reveal dropped rows.
    name: str = "data"

    def find_columns(self, names: Sequence[Hashable]) -> list[Column]:
        available, queries = [column.name for column in self.columns], list(map(str, names))
        indexes = _native.call("find_columns", name=self.name, names=available, queries=queries)
        return [self.columns[index] for index in indexes]

    def select(self, names: Sequence[Hashable]) -> Array:
        return np.column_stack([column.load_values() for column in self.find_columns(names)])


def is_frame(data: Any) -> bool:
    return (
        isinstance(data, Frame)
        or (isinstance(data, np.ndarray | np.void) and data.dtype.names is not None)
        or is_instance(data, "pandas", "DataFrame")
        or is_instance(data, "polars", "DataFrame", "LazyFrame")
        or is_instance(data, "pyarrow", "Table", "RecordBatch")
    )


def _view_pandas_frame(data: Any) -> Frame:
    columns = [Column(label, values) for label, values in data.items()]
    index = data.index
    if is_instance(index, "pandas", "RangeIndex") and index.name is None:
        return Frame(columns, len(data))
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    for level in levels:
        column = Column("the index" if level.name is None else level.name, level, is_index=True)
        is_duplicate = any(column.name == other.name for other in columns)
        if not is_duplicate and (level.name is not None or column.type in ("date", "duration")):
            columns.append(column)
    has_row_numbers = levels[-1].dtype.kind in "fiu" and not is_instance(
        index, "pandas", "RangeIndex"
    )
    return Frame(columns, len(data), levels[-1] if has_row_numbers else None)


def view_frame(data: Any) -> Frame:
    """`data` is anything that `is_frame` accepts."""
    if isinstance(data, Frame):
        return data
    if is_instance(data, "pandas", "DataFrame"):
        return _view_pandas_frame(data)
    if isinstance(data, np.ndarray | np.void):
        records = np.ravel(data)
        if np.ndim(data) > 1 or any(records[name].ndim > 1 for name in data.dtype.names or ()):
            raise InvalidArgument("a structured array must have one axis, and scalar fields")
        return Frame([Column(name, records[name]) for name in data.dtype.names or ()], len(records))
    if is_instance(data, "polars", "LazyFrame"):
        data = data.collect()
    if is_instance(data, "polars", "DataFrame"):
        return Frame([Column(column.name, column) for column in data.get_columns()], len(data))
    frame = Frame([], len(data))
    index_names = (data.schema.pandas_metadata or {}).get("index_columns", [])
    for name, values in zip(data.schema.names, data.columns, strict=True):
        column = Column(name, values, is_index=name in index_names)
        if column.is_index and column.type == "number":
            frame.row_numbers = values
        if not name.startswith("__index_level_") or column.type in ("date", "duration"):
            frame.columns.append(column)
    return frame
