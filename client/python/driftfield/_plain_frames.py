"""A fast path for a list of many small pandas frames, where the table reader's set-up dominates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ._batches import Segment
from ._wire import Array
from .observations import is_instance

_STEP_TOLERANCE = 1e-9  # Relative. The reader would not take such steps for rounded times.


def _convert_plain_frame(item: Any) -> Array | None:
    if not (
        is_instance(item, "pandas", "DataFrame") and is_instance(item.index, "pandas", "RangeIndex")
    ):
        return None
    if item.index.name is not None or len(item) < 2:
        return None
    values: Array = item.to_numpy()
    return values if values.dtype == np.float64 else None


@dataclass(frozen=True)
class PlainLayout:
    """The columns of a frame that the table reader passed on whole and unchanged.

    In a later frame with those columns and evenly spaced times, it has nothing to decide.
    """

    columns: Any  # A pandas Index.
    state_indexes: list[int]
    time_index: int | None

    def read(self, item: Any) -> tuple[Array, Array | None] | None:
        """Returns the states and the times, or None if `item` needs the table reader."""
        values = _convert_plain_frame(item)
        if values is None or not item.columns.equals(self.columns):
            return None
        states = values[:, self.state_indexes]
        if not np.isfinite(values).all():
            return None
        if self.time_index is None:
            return states, None
        times = values[:, self.time_index]
        steps = times[1:] - times[:-1]
        is_even = 0 < steps.max() <= (1 + _STEP_TOLERANCE) * steps.min()
        return (states, times) if is_even else None


def detect_plain_layout(
    item: Any, segment: Segment, names: list[str], time: Any
) -> PlainLayout | None:
    """`segment` is what the reader gave for the frame `item`, and `names` are its columns."""
    values = _convert_plain_frame(item)
    if (
        values is None
        or len(segment.states) != len(values)
        or (time is None) == (segment.step is None)
    ):
        return None
    labels, used_names = list(item.columns), names if time is None else [*names, time]
    if len(labels) != len(used_names) or set(labels) != set(used_names):
        return None
    layout = PlainLayout(
        item.columns, list(map(labels.index, names)), None if time is None else labels.index(time)
    )
    is_unchanged = np.array_equal(segment.states, values[:, layout.state_indexes]) and (
        segment.aligned_values is None
        or np.array_equal(segment.aligned_values[:, 0], values[:, layout.time_index])
    )
    return layout if is_unchanged else None
