"""The FitModel call, and the upload that it shares with FitEach."""

import uuid
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict
from itertools import chain
from typing import Any, cast

import numpy as np

from . import _wire
from ._batches import Segment, ValueChecker, make_batches
from ._column_roles import get_observed_coordinates, inherit_error_columns, make_column_roles
from ._connection import Connection
from ._covariates import get_time_name, inherit_covariates, make_time_covariates
from ._item_reader import ItemReader, list_mapping
from ._options import FitOptions, encode_state_space_options
from ._reporting import Progress, warn
from ._segments import SegmentReader, Segments, is_replayable
from ._table_reader import Restart
from ._wire import Message
from .errors import InvalidArgument
from .results import Structure

_MAX_DENSE_DIMENSION = 40  # Above this, the server requires a structure.


class _RestartUpload(Exception):
    """Cancels the call, so that the segments that follow go to a new one."""


def _stop_at_restart(segments: Segments) -> Iterator[Segment]:
    for segment in segments:
        if isinstance(segment, Restart):
            raise _RestartUpload
        yield segment


def _get_coordinate_names(
    reader: SegmentReader, first: Segment, structure: Structure | None
) -> list[str]:
    if reader.columns is not None:
        return [str(column) for column in reader.columns]
    if first.kind == "unit_snapshots" and structure is None:
        raise InvalidArgument("a unit's snapshots need structure=, or ring= and columns=")
    count = (
        len(structure.units) if structure else first.states.shape[1] - reader.count_other_columns()
    )
    return [f"x{index + 1}" for index in range(count)]


def _make_system(reader: SegmentReader, first: Segment, options: FitOptions) -> dict[str, Any]:
    structure = options.get("structure")
    names = _get_coordinate_names(reader, first, structure)
    periods = {**reader.periods, **options.get("periodic", {})}
    covariates = reader.table_covariates
    if covariates is None:
        time_unit = reader.time_unit or options.get("time_unit", "")
        covariates = [{"name": name} for name in reader.covariate_names]
        covariates += make_time_covariates(options, time_unit, names + reader.covariate_names)
    for name, covariate in zip(reader.covariate_names, covariates, strict=False):
        covariate["period"] = periods.pop(name, covariate.get("period"))
    if unknown := sorted(set(periods) - set(names)):
        raise InvalidArgument(f"periodic names {unknown}, but the coordinates are {names[:20]}")
    if "ring" in options:
        if structure:
            raise InvalidArgument("give ring= or structure=, and not both")
        inputs = [[(i + k) % len(names) for k in options["ring"]] for i in range(len(names))]
        structure = Structure([0] * len(names), inputs)
    if not structure and reader.columns is None and len(names) > _MAX_DENSE_DIMENSION:
        warn(
            f"each of the array's {len(names):,} columns was read as a coordinate; if each row is "
            "a coordinate, give data.T, and if each row is a track, data[..., None]"
        )
    return {
        "coordinates": [
            {
                "name": name,
                "period": periods.get(name),
                "error_column": reader.error_columns.get(name),
            }
            for name in names
        ],
        "covariates": covariates,
        "group": None if options.get("group") is None else str(options["group"]),
        "structure": structure
        and {"units": structure.units, "inputs": [{"coordinates": i} for i in structure.inputs]},
        "time_unit": options.get("time_unit", reader.time_unit),
    }


def _make_fit_options(options: FitOptions) -> dict[str, Any]:
    method, paper = options.get("method"), options.get("paper")
    if method not in (None, "auto", "paper"):
        raise InvalidArgument(f"method is 'auto' or 'paper', not {method!r}")
    method = method or ("paper" if paper else None)
    return {
        "method": method and f"METHOD_{method.upper()}",
        "paper": paper and asdict(paper),
        **encode_state_space_options(options),
    }


def upload(
    connection: Connection,
    method: str,
    header: dict[str, Any],
    data: Any,
    options: FitOptions,
    progress: Progress,
    make_reader: Callable[[str, FitOptions], SegmentReader],
    existing: Message | None = None,
) -> list[Message]:
    """Returns the replies that are not reports of progress. `make_reader` takes the request ID."""
    if unknown := sorted(set(options) - FitOptions.__optional_keys__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    request_id = options.get("request_id") or uuid.uuid4().hex
    fit_options = _make_fit_options(options)
    header = header | {"request_id": request_id, "allow_gaps": options.get("allow_gaps", True)}
    value_count = data.size if isinstance(data, np.ndarray) else 0

    def generate_requests(
        reader: SegmentReader, segments: Iterator[Segment]
    ) -> Generator[Message, None, None]:
        first = next(segments, None)
        if first is None:
            raise InvalidArgument("data has no rows")
        system = _make_system(reader, first, options)
        if existing and not existing.system.time_unit and reader.time_unit != "day":
            system["time_unit"] = ""  # A model without a unit takes any numbers, but no dates.
        if existing:
            system["covariates"] = []  # They are the model's, whatever their columns are called.
            if get_time_name(existing) and first.step is not None and not reader.has_track_id:
                raise InvalidArgument(
                    "the model has a season or a trend, so an append needs the rows' times: give "
                    "time=, or Track(id=) if they follow the model's track of that ID"
                )
        names = reader.list_row_columns([each["name"] for each in system["coordinates"]])
        roles = {"column_roles": make_column_roles(options, reader)}
        fields = {"system": system, "options": fit_options | roles}
        yield _wire.make_request("FitModel", header=header | fields)
        row_count = 0
        with closing(ValueChecker(names, reader.table_options)) as checker:
            for batch, count in make_batches(chain([first], segments), checker.check):
                yield batch
                row_count += count
                fraction = row_count * first.states.shape[1] / value_count if value_count else 0
                progress(f"sent {row_count:,} rows", reader.progress or fraction)
        yield _wire.make_request("FitModel", closing={"rows": row_count})

    def call(reader: SegmentReader, segments: Segments) -> list[Message]:
        results, requests = [], generate_requests(reader, _stop_at_restart(segments))
        with closing(connection.call_bidi_stream(method, requests)) as replies:
            for reply in replies:
                if reply.HasField("progress"):
                    progress(reply.progress.stage, reply.progress.share)
                else:
                    results.append(reply)
        return results

    def attempt() -> list[Message]:
        reader = make_reader(request_id, options)
        with closing(reader.read_segments(data)) as segments:
            try:
                return call(reader, segments)
            except _RestartUpload:
                return call(reader, segments)

    return connection.retry(attempt, retryable=is_replayable(data))


def fit(
    connection: Connection,
    id: str,
    mode: str,
    data: Any,
    options: FitOptions,
    progress: Progress,
    existing: Message | None = None,
) -> Message:
    """Returns the Model message. An append gives the Description message of its model."""
    model_columns = None
    if existing:
        model_columns = [coordinate.name for coordinate in get_observed_coordinates(existing)]
        options = options | {"measurement_error": inherit_error_columns(options, existing)}
        options = cast(FitOptions, options | inherit_covariates(options, existing))

    if existing and existing.system.group and options.get("group") is None:
        options = options | {"group": existing.system.group}
    reader_class, label = SegmentReader, options.get("group")
    if label is not None and isinstance(data, Mapping):
        data, reader_class, label = list_mapping(data), ItemReader, None

    def make_reader(request_id: str, options: FitOptions) -> SegmentReader:
        return reader_class(request_id, options, model_columns, label=label)

    header = {"model_id": id, "mode": mode}
    (reply,) = upload(
        connection, "FitModel", header, data, options, progress, make_reader, existing
    )
    model = reply.model
    for verdict in model.description.verdicts:
        warn(verdict.message)
    return model
