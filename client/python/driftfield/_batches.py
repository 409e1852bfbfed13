"""Packs segments of tracks and snapshots into the requests of a FitModel stream."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from time import monotonic
from typing import Any

import numpy as np

from . import _native, _wire
from ._bulk_fields import serialize_with_matrices
from ._wire import Array

# The longest that rows are held back to fill a batch. The server ends a stream that is idle.
_MAX_BATCH_DELAY_SECONDS = 0.1


@dataclass(slots=True)
class Segment:
    kind: str  # The field of FitModelRequest that carries it.
    states: Array  # For a unit's snapshots, the inputs.
    step: float | None
    aligned_values: Array | None = None  # A row for each state: the times, or a unit's values.
    track: str = ""
    unit: int = 0
    # Set for a batch from the table reader, which has checked its values: lengths and track IDs.
    tracks: tuple[list[int], list[str]] | None = None
    labels: list[str] | None = None  # One for each of `tracks`, or else one.


class ValueChecker:
    """Applies `missing=` to the batches of arrays, or rejects a sentinel such as -999."""

    def __init__(self, names: list[str], options: dict[str, Any]) -> None:
        self._dimension, self._has_missing = len(names), "missing" in options
        self._handle = _native.call("create_value_checker", names=names, options=options)

    def check(self, states: Array) -> Array:
        """Returns `states` or, since `missing=` writes to them, a copy."""
        states = states.copy() if self._has_missing else np.require(states, requirements=["C", "A"])
        if states.size and states.shape[1] == self._dimension:  # The server reports other shapes.
            _native.call("check_values", checker=self._handle, values=states)
        return states

    def close(self) -> None:
        _native.call("destroy_value_checker", checker=self._handle)


def make_batches(
    segments: Iterable[Segment], check_values: Callable[[Array], Array]
) -> Iterator[tuple[bytes, int]]:
    """Merges small segments and splits large ones. Yields each request with its row count."""
    pending: list[Segment] = []
    pending_layout, pending_bytes = None, 0
    flush_time = monotonic() + _MAX_BATCH_DELAY_SECONDS

    def flush() -> Iterator[tuple[bytes, int]]:
        nonlocal pending, pending_bytes, flush_time
        if pending:
            yield _make_batch(pending, check_values)
        pending, pending_bytes, flush_time = [], 0, monotonic() + _MAX_BATCH_DELAY_SECONDS

    for segment in segments:
        aligned_values, is_checked = segment.aligned_values, segment.tracks is not None
        layout = segment.kind, segment.step, segment.unit, segment.states.shape[1], is_checked
        width = segment.states.shape[1] + (0 if aligned_values is None else aligned_values.shape[1])
        max_rows = _wire.compute_rows_per_batch(width)
        if segment.kind == "snapshots":
            max_rows = max(4, max_rows - max_rows % 4)
        if is_checked:  # The table reader has limited its size.
            max_rows = max(max_rows, len(segment.states))
        ids = segment.tracks[1] if segment.tracks else [segment.track]
        for first in range(0, len(segment.states), max_rows):
            rows = slice(first, first + max_rows)
            size = 8 * (width * len(segment.states[rows]) + len(ids)) + sum(map(len, ids))
            if layout != pending_layout or pending_bytes + size > _wire.BATCH_BYTES:
                yield from flush()
            states = segment.states[rows]
            part = None if aligned_values is None else aligned_values[rows]
            is_full = len(states) == max_rows
            # An iterator may reuse its buffer before the batch is sent.
            if not (is_full or is_checked):
                states, part = states.copy(), None if part is None else part.copy()
            fields = segment.step, part, segment.track, segment.unit, segment.tracks, segment.labels
            pending.append(Segment(segment.kind, states, *fields))
            pending_layout, pending_bytes = layout, pending_bytes + size
            if is_full or (is_checked and 2 * pending_bytes > _wire.BATCH_BYTES):
                yield from flush()
        # The server's checksum of unit snapshots depends on their batches, so timing must not.
        if segment.kind == "unit_snapshots" or monotonic() >= flush_time:
            yield from flush()
    yield from flush()


def concatenate(arrays: list[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _make_batch(
    segments: list[Segment], check_values: Callable[[Array], Array]
) -> tuple[bytes, int]:
    request = _wire.make_request("FitModel")
    first = segments[0]
    batch = getattr(request, first.kind)
    states = concatenate([segment.states for segment in segments])
    aligned_values = [segment.aligned_values for segment in segments]
    if first.step is not None:
        batch.step = first.step
    if first.kind == "unit_snapshots":
        batch.unit = first.unit
        matrices = {"inputs": states, "values": concatenate(aligned_values)}
    else:
        matrices = {"states": states if first.tracks else check_values(states)}
    if first.kind == "tracks":
        for segment in segments:
            lengths, ids = segment.tracks or ([len(segment.states)], [segment.track])
            batch.lengths.extend(lengths)
            batch.track_ids.extend(ids)
            batch.labels.extend(segment.labels or ())
        if first.step is None:
            matrices["times"] = concatenate(aligned_values)
    matrices = {f"{first.kind}.{name}": rows for name, rows in matrices.items()}
    return serialize_with_matrices(request, matrices), len(states)
