"""Reads files and frames with the command's reader, which decides the role of each column."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native, _wire
from ._files import TableFile
from ._frames import Column, Frame, convert_column
from ._wire import Array
from .errors import InvalidArgument


@dataclass(frozen=True)
class TableHeader:
    coordinates: list[str]
    periods: list[float]
    has_names: bool
    time_unit: str
    error_columns: list[str]  # One for each coordinate. Empty if it has none.
    covariates: list[dict[str, Any]]  # The fields of Covariate messages.


@dataclass(frozen=True)
class TableBatch:
    """Segments of tracks, one after another."""

    states: Array
    times: Array | None
    lengths: list[int]
    ids: list[str]  # "{file number}:{label}", and a tab and a number after a break. Or empty.
    progress: float
    labels: list[str]  # One for each segment, if the table has a label column.


@dataclass(frozen=True)
class RowOrder:
    """The index of each of the table's rows among those of the batches, or -1 if excluded."""

    indexes: NDArray[np.intp]


class Restart:
    """A large file proved to be unsorted. Its batches so far are void, and will come again."""


def find_index_breaks(index: Array, is_same_track: Any) -> NDArray[np.bool_] | None:
    """Where the step of a row index is not its most common one. None if it has no regular step."""
    steps = np.diff(index)
    sample = steps[:10_000][is_same_track[:10_000]]
    sample = sample[(sample != 0) & np.isfinite(sample)]
    if not len(sample):
        return np.zeros(len(steps), bool)
    values, counts = np.unique(sample.astype(np.float32), return_counts=True)
    usual_step = values[counts.argmax()]
    if np.isclose(sample, usual_step, rtol=1e-3, atol=0).mean() < 0.5 and (sample > 0).mean() < 0.9:
        return None
    steps /= usual_step
    breaks: NDArray[np.bool_] = is_same_track & ((steps <= 0) | (steps > 1.5))
    return breaks


def _number_pairs(outer: Any, inner: Any, inner_count: int) -> tuple[Any, Any, Any]:
    """Returns each row's code for its pair of codes (-1 if either is), and each pair's codes."""
    pairs = np.where((outer < 0) | (inner < 0), -1, outer.astype(np.int64) * inner_count + inner)
    starts = np.flatnonzero(np.diff(pairs, prepend=-2))
    keys, run_codes = np.unique(pairs[starts], return_inverse=True)
    codes = np.repeat(run_codes - (keys[0] < 0), np.diff(starts, append=len(pairs)))
    return codes, *np.divmod(keys[keys >= 0], max(1, inner_count))


class FrameSource:
    """Answers the messages of native/frame_table.cc, about one frame or a stream of them."""

    def __init__(
        self, frame: Frame, later_frames: Iterator[Frame] | None, notify: Callable[[str], None]
    ) -> None:
        self._frame, self._later_frames, self._notify = frame, later_frames, notify
        self._names = [column.name for column in frame.columns]
        # By selection. The reader makes several passes, and one may start within another.
        self._replies: dict[str, dict[str, Any]] = {}
        self._break_count = 0
        self.options: dict[str, Any] = {}

    def describe(self) -> dict[str, Any]:
        return {
            "name": self._frame.name,
            "row_count": self._frame.row_count,
            "is_stream": self._later_frames is not None,
            "columns": [column.describe() for column in self._frame.columns],
        }

    def answer(self, message: dict[str, Any]) -> Any:
        if message["type"] == "text":
            return self._format_text(message["columns"], message["row_count"])
        if message["type"] == "columns":
            if (selection := str(message)) not in self._replies:
                self._replies[selection] = self._load_columns(message)
            return self._replies[selection]
        self._replies.clear()
        self._frame = next(self._later_frames or iter(()), Frame([], 0))
        return self._frame.row_count

    def _get_columns(self, indexes: Sequence[int]) -> list[Column]:
        """The current frame's columns for these indexes of the first frame."""
        if [column.name for column in self._frame.columns] == self._names:
            return [self._frame.columns[index] for index in indexes]
        return self._frame.find_columns([self._names[index] for index in indexes])

    def _format_text(self, indexes: list[int], row_count: int) -> bytes:
        columns = [column.load_text(row_count) for column in self._get_columns(indexes)]
        template = "{}" + ";{}" * len(columns) + "\n"
        text = "".join(map(template.format, range(1, row_count + 1), *columns))
        if text.count(";") != len(columns) * row_count or text.count("\n") != row_count:
            raise InvalidArgument(f"column {self._names[indexes[0]]!r} holds text that is no time")
        return text.encode(errors="replace")

    def _load_columns(self, message: dict[str, Any]) -> dict[str, Any]:
        times, codes, labels = np.empty(0), np.empty(0), [""]
        if message["time"] >= 0:
            times = self._get_columns([message["time"]])[0].load_times()
        if message["track"] >= 0:
            codes, labels = self._get_columns([message["track"]])[0].load_labels()
        track_labels = labels
        if message["label"] not in (-1, message["track"]):
            label_codes, label_names = self._get_columns([message["label"]])[0].load_labels()
            codes, outer_codes, inner_codes = _number_pairs(label_codes, codes, len(labels))
            track_labels = [label_names[code] for code in outer_codes]
            labels = [labels[code] for code in inner_codes]
        if message["values"] and not message["has_time"] and labels:
            codes, labels, old_codes = self._split_at_index_breaks(codes, labels)
            track_labels = [track_labels[code] for code in old_codes]
        values = [column.load_values() for column in self._get_columns(message["values"])]
        may_sort = "time" in self.options and not self.options.get("keep_order")
        return {
            "values": values,
            "times": times,
            "tracks": np.ascontiguousarray(codes, np.intc),
            "labels": labels,
            "track_labels": track_labels if message["label"] >= 0 else [],
            "sort_by_time": may_sort and self._later_frames is not None,
        }

    def _split_at_index_breaks(self, codes: Any, labels: list[str]) -> tuple[Any, list[str], Any]:
        """Without a time column, only the index shows where rows were dropped or frames joined.

        Returns the new codes, their labels, and the old code of each.
        """
        frame = self._frame
        breaks = None
        if frame.row_numbers is not None:
            is_same_track = (
                np.diff(codes) == 0 if len(codes) else np.ones(frame.row_count - 1, bool)
            )
            index = np.asarray(convert_column(frame.row_numbers), float)
            breaks = find_index_breaks(index, is_same_track)
            if breaks is None:
                self._notify(
                    f"{frame.name}: the index is not in order, but the rows are read in their "
                    "present order, dt apart; if they were shuffled, sort them or give time="
                )
            elif breaks.any() and (self.options.get("season") or self.options.get("trend")):
                raise InvalidArgument(
                    f"{frame.name}: the index goes back or skips, as after concat or dropna, so a "
                    "season or a trend needs time=; if the rows are dt apart, reset the index"
                )
            elif breaks.any():
                self._notify(
                    f"{frame.name}: the index goes back or skips, as after concat or dropna, so a "
                    "new track starts at each such row; if the rows are dt apart, reset the index"
                )
        if (breaks is None or not breaks.any()) and not self._break_count:
            return codes, labels, range(len(labels))
        segments = np.zeros(frame.row_count, np.intc)
        if breaks is not None:
            np.cumsum(breaks, out=segments[1:])
        old_codes = codes if len(codes) else np.zeros_like(segments)
        new_codes, numbers, label_codes = _number_pairs(segments, old_codes, len(labels))
        new_labels = [
            f"{labels[code]}\t{number}" if number else labels[code]
            for number, code in zip(numbers + self._break_count, label_codes, strict=True)
        ]
        self._break_count += int(segments[-1])
        return new_codes, new_labels, label_codes


def _describe_file(file: TableFile) -> dict[str, Any]:
    if file.contents is None:
        return {"path": os.fsencode(file.path)}
    return {"name": file.path, "contents": file.contents}


def read_table(
    source: FrameSource | list[TableFile],
    options: dict[str, Any],
    notify: Callable[[str], None],
    *,
    omit_ids: bool,
    allow_gaps: bool,
) -> Generator[TableHeader | TableBatch | RowOrder | Restart, None, None]:
    """Yields the header first. With `omit_ids`, a track within one batch has an empty ID."""
    request: dict[str, Any]
    if isinstance(source, FrameSource):
        source.options = options
        request = {"frame": source.describe()}
    else:
        request = {"files": [_describe_file(file) for file in source]}
    request |= {"options": options, "omit_ids": omit_ids, "batch_values": _wire.BATCH_BYTES // 8}
    with closing(_native.run("read_tracks", **request)) as operation:
        reply = None
        while True:
            try:
                message = operation.send(reply)
            except StopIteration as end:
                summary = end.value
                break
            reply = None
            if message["type"] == "batch":
                yield _copy_batch(message)
            elif message["type"] == "row_order":
                yield RowOrder(_native.copy_buffer(message["indexes"]).astype(np.intp))
            elif message["type"] == "restart":
                yield Restart()
            elif message["type"] == "open":
                for notice in message["notices"]:
                    notify(notice)
                yield TableHeader(
                    [coordinate["name"] for coordinate in message["coordinates"]],
                    [coordinate["period"] for coordinate in message["coordinates"]],
                    message["has_header"],
                    message["time_unit"],
                    [coordinate["error_column"] for coordinate in message["coordinates"]],
                    message["covariates"],
                )
            elif isinstance(source, FrameSource):
                reply = source.answer(message)
    for notice in summary["notices"]:
        notify(notice)
    for key, noun in ("missing_time", "time"), ("missing_track", "track label"):
        if summary[key] and not allow_gaps:
            raise InvalidArgument(
                f"{summary[key]:,} row(s) have no {noun}, but allow_gaps is False"
            )
        if summary[key]:
            notify(f"data: excluded {summary[key]:,} row(s) with no {noun}")


def _copy_batch(message: dict[str, Any]) -> TableBatch:
    states = _native.copy_buffer(message["states"]).reshape(sum(message["lengths"]), -1)
    times = _native.copy_buffer(message["times"]) if message["times"][1] else None
    return TableBatch(
        states, times, message["lengths"], message["ids"], message["progress"], message["labels"]
    )
