"""The PredictObservations and SmoothStates calls."""

import re
import uuid
from collections.abc import Generator, Hashable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from . import _wire
from ._batches import Segment, ValueChecker, concatenate
from ._bulk_fields import serialize_with_matrices
from ._column_roles import get_observed_coordinates, inherit_column_roles
from ._connection import Connection
from ._options import DataOptions, FilterOptions, check_step
from ._reporting import Progress
from ._segments import SegmentReader, is_replayable
from ._wire import Array, Message
from .errors import Error, InvalidArgument

_EXCLUDED_ROW = -1  # As in client/tables/tracks.h.


@dataclass(frozen=True)
class TrackTable:
    """Tracks, one after another."""

    values: Array
    times: Array
    track_lengths: list[int]
    track_groups: list[str]  # For a model with groups.
    table_rows: NDArray[np.intp]  # For each row of the user's data, or _EXCLUDED_ROW.


def _read_all_segments(reader: SegmentReader, data: Any) -> list[Segment]:
    segments: list[Segment] = []
    for segment in reader.read_segments(data):
        if not isinstance(segment, Segment):  # The reader starts over.
            segments.clear()
        elif segment.kind != "tracks":
            raise InvalidArgument("predict and smooth take tracks, and not snapshots")
        elif len(segment.states):
            if not is_replayable(data):  # An iterator may reuse its buffers.
                segment.states = segment.states.copy()
                if segment.aligned_values is not None:
                    segment.aligned_values = segment.aligned_values.copy()
            segments.append(segment)
    if not segments:
        raise InvalidArgument("data has no rows")
    return segments


def _group_by_track(segments: list[Segment], row_order: NDArray[np.intp]) -> TrackTable:
    """`row_order` has the index among the segments' rows of each row of the user's data."""
    pieces_by_track: dict[Hashable, list[tuple[int, int, Segment, int]]] = {}
    groups_by_track: dict[str, str] = {}
    row_count = 0
    for segment in segments:
        lengths, ids = segment.tracks or ([len(segment.states)], [segment.track])
        groups_by_track.update(zip(ids, segment.labels or (), strict=False))
        first = 0
        for length, id in zip(lengths, ids, strict=True):
            piece = row_count + first, length, segment, first
            pieces_by_track.setdefault(id or row_count + first, []).append(piece)
            first += length
        row_count += first

    if len(pieces_by_track) == len(segments) == 1 and len(lengths) == 1:  # It needs no copy.
        (segment,) = segments
        if segment.aligned_values is None:
            times = np.arange(row_count, dtype=float)
            times *= cast(float, segment.step)
        else:
            times = segment.aligned_values[:, 0]
        return TrackTable(segment.states, times, lengths, list(groups_by_track.values()), row_order)

    values, times = np.empty((row_count, segments[0].states.shape[1])), np.empty(row_count)
    table_rows = np.full(row_count + 1, _EXCLUDED_ROW)  # The index _EXCLUDED_ROW is the last.
    track_lengths, row = [], 0
    for pieces in pieces_by_track.values():
        track_start = row
        for index, length, segment, first in pieces:
            rows = slice(row, row + length)
            values[rows] = segment.states[first : first + length]
            if segment.aligned_values is not None:
                times[rows] = segment.aligned_values[first : first + length, 0]
            else:
                step = cast(float, segment.step)
                first_time = times[row - 1] + step if row > track_start else 0
                times[rows] = first_time + step * np.arange(length)
            table_rows[index : index + length] = np.arange(row, row + length)
            row += length
        track_lengths.append(row - track_start)
    return TrackTable(
        values, times, track_lengths, list(groups_by_track.values()), table_rows[row_order]
    )


def _check_table_matches(reader: SegmentReader, options: FilterOptions, model: Message) -> None:
    names = [coordinate.name for coordinate in get_observed_coordinates(model)]
    if len(reader.columns or ()) != len(names):
        raise InvalidArgument(f"columns is {reader.columns}, but the model reads {names[:20]}")
    for name, found in zip(names, reader.columns or (), strict=True):
        # In a file, a default name such as x2 selects the second column, whatever its name.
        if options.get("columns") is None and re.fullmatch(r"x\d+", name) and found != name:
            raise InvalidArgument(f"the file has no column {name!r}; name one with columns=")
    roles = model.options.column_roles
    expected_unit = roles.time_unit or model.system.time_unit
    if (
        "time_scale" not in options
        and expected_unit
        and reader.time_unit not in ("", expected_unit)
    ):
        raise InvalidArgument(
            f"the data count time in {reader.time_unit!r}, but the model in {expected_unit!r}; "
            "give the conversion factor as time_scale="
        )


def load_tracks(data: Any, options: FilterOptions, model: Message) -> TrackTable:
    """Reads `data` as the fit of the Description `model` did, except where `options` differ."""
    if unknown := sorted(set(options) - FilterOptions.__optional_keys__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    inherited = inherit_column_roles(data, options, model)
    reader = SegmentReader(
        uuid.uuid4().hex,
        cast(DataOptions, inherited),
        None,
        records_row_order=True,
        label=model.system.group or None,
        time_scale=check_step(inherited.get("time_scale", 1), "time_scale"),
    )
    segments = _read_all_segments(reader, data)
    _check_table_matches(reader, options, model)

    names = reader.list_row_columns([str(name) for name in reader.columns or ()])
    with closing(ValueChecker(names, reader.table_options)) as checker:
        for segment in segments:
            if segment.states.shape[1] != len(names):
                raise InvalidArgument(
                    f"the data have {segment.states.shape[1]} columns, but the model reads {names}"
                )
            if not segment.tracks:
                segment.states = checker.check(segment.states)
    return _group_by_track(segments, concatenate(reader.row_order or []))


def call_filter(
    connection: Connection,
    method: str,
    header: dict[str, Any],
    table: TrackTable,
    field_names: Sequence[str],
    progress: Progress,
) -> list[Array]:
    """Returns these matrices of the reply, with one row for each row of the user's data."""

    def generate_requests() -> Generator[Message, None, None]:
        yield _wire.make_request(
            method,
            header=header
            | {"track_lengths": table.track_lengths, "track_groups": table.track_groups},
        )
        max_rows = _wire.compute_rows_per_batch(table.values.shape[1] + 1)
        for first in range(0, len(table.times), max_rows):
            rows = slice(first, first + max_rows)
            matrices = {"batch.values": table.values[rows], "batch.times": table.times[rows, None]}
            yield serialize_with_matrices(_wire.make_request(method), matrices)

    def attempt() -> list[Array]:
        results: list[Array] = []
        row_count = 0
        with closing(connection.call_bidi_stream(method, generate_requests())) as replies:
            for reply in replies:
                if not reply.HasField("batch"):
                    progress(reply.progress.stage, reply.progress.share)
                    continue
                parts = [_wire.view_matrix(getattr(reply.batch, name)) for name in field_names]
                results = results or [np.empty((len(table.times), p.shape[1])) for p in parts]
                for result, part in zip(results, parts, strict=True):
                    result[row_count : row_count + len(part)] = part
                row_count += len(parts[0])
        if row_count != len(table.times):
            raise Error(f"the server returned {row_count} rows, expected {len(table.times)}")
        return results

    results = connection.retry(attempt)
    if np.array_equal(table.table_rows, np.arange(len(table.times))):
        return results
    results = [result.take(table.table_rows, axis=0) for result in results]
    for result in results:
        result[table.table_rows == _EXCLUDED_ROW] = np.nan
    return results
