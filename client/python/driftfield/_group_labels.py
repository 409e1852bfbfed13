"""Finds the group of each point of a frame."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._frames import is_frame, view_frame
from ._reporting import warn
from .errors import InvalidArgument


def split_by_group(points: Any, column: str) -> Iterator[tuple[str, NDArray[np.intp]]]:
    """Yields each label with its rows. It yields nothing if `points` has no such column."""
    if not column or not is_frame(points):
        return
    frame = view_frame(points)
    try:
        (labels_column,) = frame.find_columns([column])
    except InvalidArgument:
        warn(f"points has no column {column!r}, so the values are those of the shared law")
        return
    codes, labels = labels_column.load_labels()
    if (codes < 0).any():
        raise InvalidArgument(f"points: row {np.argmax(codes < 0)} has no {column!r}")
    rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    yield from zip((label.strip() for label in labels), rows, strict=False)
