"""Converts each form of users' data to segments of tracks, or snapshots."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby
from typing import Any

import numpy as np

from . import _wire
from ._batches import Segment
from ._files import TableFile, is_path, open_file
from ._frames import convert_column, is_frame
from ._options import check_step
from ._plain_frames import detect_plain_layout
from ._table_segments import Segments as Segments
from ._table_segments import TableSegmentReader, is_name
from ._wire import Array
from ._xarray import is_xarray
from .errors import InvalidArgument
from .observations import Snapshots, Track, UnitSnapshots, is_instance, to_float_array, to_times


def is_table(data: object) -> bool:
    if type(data) is np.ndarray:  # The usual item of a long list.
        return data.dtype.names is not None
    return is_frame(data) or is_xarray(data) or is_instance(data, "pandas", "Series")


def _is_single(data: object) -> bool:
    if hasattr(data, "__array__") or isinstance(data, Track | Snapshots | UnitSnapshots):
        return True
    return is_table(data) or is_path(data)


def is_replayable(data: object) -> bool:
    return _is_single(data) or isinstance(data, list | tuple)


class SegmentReader(TableSegmentReader):
    """Reads data once. `columns`, `periods` and `time_unit` are known after the first segment."""

    def read_segments(self, data: Any) -> Segments:
        if isinstance(data, bytes | dict) or not (_is_single(data) or isinstance(data, Iterable)):
            raise InvalidArgument(
                "data is an array, a frame, a path, a list of tracks or an iterator of batches, "
                f"and not {type(data).__name__}"
            )
        if _is_single(data) or (isinstance(data, list | tuple) and self._is_row_list(data)):
            yield from self._read_list([data], [self._time])
        elif isinstance(data, list | tuple):
            yield from self._read_list(data, self._list_times(len(data)))
        else:
            yield from self._read_iterator(iter(data))

    def _list_times(self, track_count: int) -> list[Any]:
        time = self._time
        if time is None or is_name(time) or not len(time) or np.ndim(next(iter(time))) != 1:
            return [time] * track_count
        if len(time) != track_count:
            raise InvalidArgument(f"{track_count} tracks have {len(time)} arrays of times")
        return list(time)

    def _read_list(self, items: Sequence[Any], times: list[Any]) -> Segments:
        if not any(map(is_path, items)):
            yield from self._read_items(items, times)
            return
        if not all(map(is_path, items)) or len(set(map(str, items))) < len(items):
            raise InvalidArgument("a list of paths must hold only paths, and each only once")
        names = [name for name in (self._time, *(self.columns or ())) if is_name(name)]
        opened = (open_file(path, names) for path in items)
        first = next(opened)
        if isinstance(first, TableFile):
            yield from self._read_files([first, *opened])
            return
        for item, time in zip(chain([first], opened), times, strict=True):
            if isinstance(item, TableFile):
                raise InvalidArgument(f"{item.path} has another format than {items[0]}")
            yield from self._read_item(item, time)

    def _read_items(self, items: Sequence[Any], times: list[Any]) -> Segments:
        layout = None
        is_plain = (
            len(items) > 1
            and (self._time is None or (isinstance(self._time, str) and self._dt is None))
            and not (self.table_options or self.error_columns or self.row_order is not None)
            and (self._label, self._track, self._time_scale) == (None, None, 1)
        )
        for item, time in zip(items, times, strict=True):
            if layout and (rows := layout.read(item)):
                yield self._make_segment("", *rows, self.time_unit, self._dt)
                continue
            for segment in self._read_item(item, time):
                if is_plain and isinstance(segment, Segment) and segment.tracks:
                    names = self.list_row_columns([str(name) for name in self.columns or ()])
                    layout = layout or detect_plain_layout(item, segment, names, time)
                yield segment

    def _read_iterator(self, batches: Iterator[Any]) -> Segments:
        if self._time is not None and not is_name(self._time):
            raise InvalidArgument("an iterator gives its times in frames, or as Track(time=)")
        array_id = next(self._unique_ids)
        groups = groupby(batches, lambda batch: (is_table(batch), is_path(batch)))
        for group_number, ((are_tables, are_paths), group) in enumerate(groups):
            if are_paths:
                paths = list(group)
                if group_number > 0:  # The reader may restart, which would lose earlier batches.
                    raise InvalidArgument("an iterator's paths must come before its other items")
                yield from self._read_list(paths, [self._time] * len(paths))
            elif are_tables:
                yield from self._read_frames(group, self._dt, self._time, None, is_stream=True)
                array_id = next(self._unique_ids)
            else:
                for batch in group:
                    yield from self._read_item(self._reshape_batch(batch), self._time, array_id)

    def _is_row_list(self, items: Sequence[Any]) -> bool:
        """Whether a list holds one track's rows, and not tracks."""
        if not items or is_table(items[0]) or is_path(items[0]):
            return False
        if isinstance(items[0], Track | Snapshots | UnitSnapshots) or np.ndim(items[0]) > 1:
            return False
        if np.ndim(items[0]) == 0 or len(items[0]) == 1:
            return True
        if self.columns is not None:
            return len(self.columns) + self.count_other_columns() > 1
        if len(items) == 1 or any(len(item) != len(items[0]) for item in items):
            return False
        raise InvalidArgument(
            "this list may hold one track's rows, or tracks of one coordinate; say which with "
            "columns=, or give numpy.array(rows)"
        )

    def _reshape_batch(self, batch: Any) -> Any:
        if isinstance(batch, np.ndarray | list | tuple) and np.ndim(batch) == 1:
            if self.columns is None:
                raise InvalidArgument(
                    "a batch of shape (n,) may be one row, or n rows of one coordinate; say which "
                    "with columns=, or give it two axes"
                )
            column_count = len(self.columns) + self.count_other_columns()
            return to_float_array(batch, "a batch").reshape(-1, column_count)
        return [[batch]] if np.isscalar(batch) else batch

    def _read_item(self, item: Any, time: Any, stream_id: str = "") -> Segments:
        """The items that have the same `stream_id` continue each other."""
        dt, track_id = self._dt, None
        if isinstance(item, Track):
            if item.dt is not None or item.time is not None:
                dt, time = item.dt, item.time
            item, track_id, stream_id = item.states, item.id, ""
            self.has_track_id |= bool(track_id)
        if is_table(item) and not (is_xarray(item) and time is not None and not is_name(time)):
            yield from self._read_frames(iter([item]), dt, time, track_id)
            return
        if keywords := sorted(self.table_options.keys() - {"missing"}):
            raise InvalidArgument(f"{keywords[0]}= applies to frames and files, not to arrays")
        if isinstance(item, Snapshots | UnitSnapshots):
            yield self._read_snapshots(item)
            return
        for index, states, times, unit in self._split_array(item, time):
            id = track_id or stream_id
            id = f"{id}:{index}" if id and index is not None else id
            if self.row_order is not None:
                self._record_row_order(np.arange(len(states)), len(states))
            yield self._make_segment(id, states, times, unit, dt)

    def _read_snapshots(self, item: Snapshots | UnitSnapshots) -> Segment:
        step = self._dt if item.dt is None else item.dt
        if step is None:
            raise InvalidArgument("snapshots need dt=")
        if isinstance(item, Snapshots):
            states = to_float_array(item.states, "states")
            if states.ndim != 3 or states.shape[1] != 4:
                raise InvalidArgument(f"snapshots have the shape (n, 4, d), not {states.shape}")
            return Segment("snapshots", states.reshape(-1, states.shape[2]), step)
        inputs = to_float_array(item.inputs, "inputs")
        values = to_float_array(item.values, "values")
        if inputs.ndim != 2 or values.shape != (len(inputs), 4):
            raise InvalidArgument(
                f"inputs and values are (n, m) and (n, 4), not {inputs.shape}, {values.shape}"
            )
        return Segment("unit_snapshots", inputs, step, values, unit=item.unit)

    def _split_array(
        self, item: Any, time: Any
    ) -> Iterator[tuple[int | None, Array, Array | None, str]]:
        if self._track is not None or is_name(time):
            raise InvalidArgument("time= and track= can name columns only in a frame or a file")
        if self._label is not None:
            raise InvalidArgument(f"an array has no column {self._label!r} of labels")
        states = to_float_array(item, "the data")
        if not 1 <= states.ndim <= 3:
            raise InvalidArgument(f"data are (n,), (n, d) or (tracks, n, d), not {states.shape}")
        times, unit = (None, "") if time is None else to_times(convert_column(time))
        if states.ndim < 3:
            yield None, states[:, None] if states.ndim == 1 else states, times, unit
            return
        is_per_track = times is not None and times.ndim == 2 and len(times) == len(states)
        for index, track in enumerate(states):
            yield index, track, times[index] if is_per_track and times is not None else times, unit

    def _make_segment(
        self, track: str, states: Array, times: Array | None, unit: str, dt: float | None
    ) -> Segment:
        if not track and len(states) > _wire.compute_rows_per_batch(states.shape[1] + 1):
            track = next(self._unique_ids)
        if times is None:
            if dt is None:
                raise InvalidArgument("give dt=, the time between rows, or time=")
            return Segment("tracks", states, check_step(dt), track=track)
        if times.shape != (len(states),):
            raise InvalidArgument(f"a track has {len(states)} rows, but times of {times.shape}")
        if dt is not None:
            if unit or (times != np.round(times)).any():
                raise InvalidArgument(
                    "give dt= or time=; both only where time= counts frames, each dt long"
                )
            times = times * check_step(dt)
        if self._time_scale != 1:
            times, unit = times * self._time_scale, ""
        self.time_unit = unit
        return Segment("tracks", states, None, times[:, None], track)
