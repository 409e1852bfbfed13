"""Converts frames and files to segments of tracks, through the table reader."""

import zlib
from collections.abc import Callable, Generator, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._batches import Segment
from ._covariates import list_values
from ._files import TableFile
from ._frames import Column, Frame, convert_column, view_frame
from ._options import (
    FILE_KEYWORDS,
    DataOptions,
    check_step,
    encode_error_columns,
    encode_table_options,
)
from ._reporting import warn
from ._table_reader import FrameSource, Restart, RowOrder, TableBatch, TableHeader, read_table
from ._xarray import is_xarray, view_xarray
from .errors import InvalidArgument
from .observations import is_instance

Segments = Generator[Segment | Restart, None, None]

_TIME_ARGUMENT = "the times"  # The name of the column that holds an array given as time=.


def is_name(time: Any) -> bool:
    return bool(np.isscalar(time))


class TableSegmentReader:
    """The state of one reading of the data, and the methods that read its tables."""

    def __init__(
        self,
        request_id: str,
        options: DataOptions,
        model_columns: list[str] | None,
        *,
        records_row_order: bool = False,
        time_scale: float = 1,
        label: Any = None,
        notify: Callable[[str], None] = warn,
    ):
        """`model_columns` are the coordinates of the model to append to.

        `time_scale` multiplies the times that `time` gives. `label` is the column of labels.
        """
        # Segments are joined by track ID. Generated IDs are unique, but stable across retries.
        prefix = f"{request_id[:24]}{zlib.crc32(request_id.encode()):x}"
        self._unique_ids = (f"{prefix}-{number}/" for number in count())
        self._dt, self._time = options.get("dt"), options.get("time")
        self._track = options.get("track")
        self._label, self._report_notice = label, notify
        self._allow_gaps = options.get("allow_gaps", True)
        self._notices: set[str] = set()
        self.table_options = encode_table_options(options)
        columns = options.get("columns")
        self._user_columns = [columns] if isinstance(columns, str) else columns
        self._model_columns = model_columns
        self.columns: Sequence[Hashable] | None = (
            model_columns if self._user_columns is None else list(self._user_columns)
        )
        self.periods: dict[str, float] = {}
        self.time_unit = ""
        self.progress: float | None = None  # Within a table.
        self._error_columns = encode_error_columns(options)
        self._found_error_columns: dict[str, str] | None = None  # As a table's header has them.
        self._time_scale = time_scale
        self.covariate_names = [str(name) for name in list_values(options.get("covariates"))]
        self._time_options = {
            "season": [str(season) for season in list_values(options.get("season"))],
            "trend": bool(options.get("trend")),
            "time_unit": options.get("time_unit", ""),
        }
        self.table_covariates: list[dict[str, Any]] | None = None  # As a table's header has them.
        self.has_track_id = False  # Whether a `Track` named itself, and so may continue another.
        # For each row of the data, its index among the segments' rows, or -1 if it was excluded.
        self.row_order: list[NDArray[np.intp]] | None = [] if records_row_order else None
        self._ordered_row_count = 0  # Of the segments that `row_order` covers.

    @property
    def error_columns(self) -> dict[str, str]:
        """The name of each coordinate's error column, if it has one."""
        return self._found_error_columns or self._error_columns

    def list_row_columns(self, coordinates: list[str]) -> list[str]:
        """The columns of a segment's rows: `coordinates`, the covariates and the error bars."""
        if unknown := sorted(self.error_columns.keys() - set(coordinates)):
            raise InvalidArgument(
                f"measurement_error names {unknown}, but the coordinates are {coordinates[:20]}"
            )
        errors = [self.error_columns[name] for name in coordinates if name in self.error_columns]
        return coordinates + self.covariate_names + errors

    def count_other_columns(self) -> int:
        """The columns of a segment's rows that are not coordinates."""
        return len(self.covariate_names) + len(self.error_columns)

    def _record_row_order(self, indexes: NDArray[np.intp], segment_row_count: int) -> None:
        if self.row_order is not None:
            if self._ordered_row_count:
                indexes = np.where(indexes < 0, -1, indexes + self._ordered_row_count)
            self.row_order.append(indexes)
            self._ordered_row_count += segment_row_count

    def _view_table(self, item: Any, time: Any) -> tuple[Frame, dict[str, Any]]:
        """Returns the frame, and its `time`, `track` and `columns`."""
        track, columns = self._track, self.columns
        if is_xarray(item):
            others = [*self.covariate_names, *dict.fromkeys(self._error_columns.values())]
            variables = columns and [*columns, *others]
            frame, track, variables = view_xarray(item, time, track, variables)
            columns = variables and [v for v in variables if v not in others]
        elif is_instance(item, "pandas", "Series"):
            columns = columns or [item.name or "x1"]
            frame = view_frame(item.to_frame(columns[0]))
        else:
            frame = view_frame(item)
        if time is not None and not is_name(time):
            times = convert_column(time)
            if times.shape != (frame.row_count,):
                raise InvalidArgument(
                    f"the frame has {frame.row_count} rows, but times of {times.shape}"
                )
            time = _TIME_ARGUMENT
            frame = replace(frame, columns=[*frame.columns, Column(time, times)])
        return frame, {"time": time, "track": track, "columns": columns}

    def _read_frames(
        self,
        items: Iterator[Any],
        dt: float | None,
        time: Any,
        track_id: str | None,
        is_stream: bool = False,
    ) -> Segments:
        if is_stream and (
            self.table_options.get("backward") or self.table_options.get("repeats") == "last"
        ):
            raise InvalidArgument(
                "an iterator is read once, so neither backward= nor repeats='last'"
            )
        if keywords := sorted(self.table_options.keys() & FILE_KEYWORDS):
            raise InvalidArgument(f"{keywords[0]}= applies to text files, not to frames")
        views = (view for item in items if (view := self._view_table(item, time))[0].row_count)
        if (first := next(views, None)) is None:
            return
        frame, roles = first
        if time is None and dt is None:
            indexes = [column for column in frame.columns if column.is_index]
            time_indexes = [each.name for each in indexes if each.type in ("date", "duration")]
            roles["time"] = time_indexes[0] if len(time_indexes) == 1 else None
        later_frames = (view[0] for view in views) if is_stream else None
        source = FrameSource(frame, later_frames, self._notify)
        yield from self._read_table(
            source, dt, roles, track_id, not (is_stream or track_id or self._label is not None)
        )

    def _read_files(self, files: list[Any]) -> Segments:
        if not all(isinstance(file, TableFile) for file in files):
            raise InvalidArgument(f"the other files have another format than {files[0].path}")
        columns = self._user_columns
        for name in self._time, self._track, *(columns or ()):
            if not isinstance(name, str | None):
                raise InvalidArgument(
                    f"a file's column is given by its name, such as 'x1' for the first column of a "
                    f"file without a header, and not by {type(name).__name__}"
                )
        roles = {"time": self._time, "track": self._track, "columns": columns}
        yield from self._read_table(files, self._dt, roles, None, False)

    def _read_table(
        self, source: Any, dt: Any, roles: dict[str, Any], track_id: str | None, omit_ids: bool
    ) -> Segments:
        options: dict[str, Any] = self.table_options | {
            "coordinate_order": self._model_columns or [],
            "measurement_error": list(self._error_columns.items()),
            "records_row_order": self.row_order is not None,
            "time_scale": self._time_scale,
            "covariates": self.covariate_names,
            **self._time_options,
        }
        options |= {key: str(roles[key]) for key in ("time", "track") if roles[key] is not None}
        if self._label is not None:
            options["label"] = str(self._label)
        if roles["columns"] is not None:
            options["columns"] = list(map(str, roles["columns"]))
        if dt is not None:
            options["dt"] = check_step(dt)
        step, prefix = None if "time" in options else options.get("dt"), next(self._unique_ids)
        row_count = 0
        for event in read_table(
            source, options, self._notify, omit_ids=omit_ids, allow_gaps=self._allow_gaps
        ):
            if isinstance(event, TableHeader):
                self._adopt_header(event, options.get("columns"))
            elif isinstance(event, TableBatch):
                if track_id:
                    ids = [_make_named_track_id(track_id, id) for id in event.ids]
                else:
                    ids = [id and prefix + id for id in event.ids]
                times = None if event.times is None else event.times[:, None]
                self.progress = event.progress
                row_count += len(event.states)
                tracks = event.lengths, ids
                yield Segment(
                    "tracks", event.states, step, times, tracks=tracks, labels=event.labels
                )
            elif isinstance(event, RowOrder):
                self._record_row_order(event.indexes, row_count)
            else:
                row_count = 0
                yield event

    def _adopt_header(self, header: TableHeader, requested: list[str] | None) -> None:
        """A name is spelled as the user or the model has it, if that differs only in case."""
        names, spellings = header.coordinates, requested or self._model_columns or []
        if len(spellings) == len(names):
            is_positional = not header.has_names and self._model_columns is not None
            names = [
                spelling
                if is_positional or spelling.strip().casefold() == name.casefold()
                else name
                for spelling, name in zip(spellings, names, strict=True)
            ]
        self.columns = names
        self.table_covariates = header.covariates
        error_columns = zip(names, header.error_columns, strict=True)
        self._found_error_columns = {name: column for name, column in error_columns if column}
        self.periods = dict(zip(names, header.periods, strict=True))
        if self.time_unit and header.time_unit and header.time_unit != self.time_unit:
            raise InvalidArgument(
                f"one table counts time in {self.time_unit!r}, and another in {header.time_unit!r}"
            )
        self.time_unit = self.time_unit or header.time_unit

    def _notify(self, notice: str) -> None:
        if notice not in self._notices:
            self._notices.add(notice)
            self._report_notice(notice)


def _make_named_track_id(track_id: str, reader_id: str) -> str:
    label = reader_id.partition(":")[2]
    if "\t" in label or "\\x09" in label:
        raise InvalidArgument(
            f"the rows of Track(id={track_id!r}) skip or start again, so they are not one track in "
            "even steps; give time=, or keep missing rows as NaN"
        )
    return f"{track_id}:{label}" if label else track_id
