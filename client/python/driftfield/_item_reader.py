"""Reads data whose labels are the keys of a mapping, and not the values of a column."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ._batches import Segment
from ._segments import SegmentReader, Segments, is_replayable
from ._table_reader import Restart
from .errors import InvalidArgument


def list_mapping(data: Mapping[Any, Any]) -> list[tuple[str, Any]]:
    if len(set(map(str, data))) < len(data):
        raise InvalidArgument("two of the mapping's keys are the same as text")
    return [(str(label), item) for label, item in data.items()]


class ItemReader(SegmentReader):
    """Reads a list of pairs: a label, and its data."""

    def read_segments(self, data: Any) -> Segments:
        for label, item in data:
            if not is_replayable(item):
                raise InvalidArgument(
                    f"the data of the label {label!r} are a {type(item).__name__}, expected an "
                    "array, a frame, a path or a list of them"
                )
            segments: list[Segment] = []
            for segment in super().read_segments(item):
                if isinstance(segment, Restart):
                    segments.clear()
                elif len(segment.states):
                    labels = [label] * (len(segment.tracks[0]) if segment.tracks else 1)
                    segments.append(replace(segment, labels=labels))
            if not segments:
                raise InvalidArgument(f"the data of the label {label!r} have no rows")
            yield from segments
