"""The EvaluateDrift call, split into concurrent requests."""

from contextlib import closing
from typing import Any

import numpy as np

from . import _wire
from ._bulk_fields import serialize_with_matrices
from ._connection import Connection
from ._reporting import Progress
from ._wire import Array, Message
from .errors import InvalidArgument, Unavailable

_MAX_RESTARTS = 20  # Of a split evaluation during which the model version changed.


def _view_arrays(reply: Message, requested_parts: list[str]) -> dict[str, Any]:
    errors = [name for name in ("diffusion_errors", "jacobian_errors") if reply.HasField(name)]
    names = "drift", *requested_parts, *errors
    arrays = {name: _wire.view_matrix(getattr(reply, name)) for name in names}
    return arrays | {"inside": _wire.view_flags(reply.inside)}


def evaluate(
    connection: Connection, name: str, points: Array, requested_parts: list[str], progress: Progress
) -> dict[str, Any]:
    """Returns the reply's arrays by name, with one row for each row of `points`."""
    rows, dimension = points.shape
    matrix_size = dimension * min(dimension, 40)  # Larger systems are structured, and sparse.
    max_rows = _wire.compute_rows_per_batch(
        dimension
        + sum(dimension if part == "standard_errors" else matrix_size for part in requested_parts)
    )

    def make_request(offset: int) -> bytes:
        message = _wire.make_request(
            "EvaluateDrift", name=name, **dict.fromkeys(requested_parts, True)
        )
        return serialize_with_matrices(message, {"points": points[offset : offset + max_rows]})

    if rows <= max_rows:
        reply = connection.retry(lambda: connection.call_unary("EvaluateDrift", make_request(0)))
        return {part: array.copy() for part, array in _view_arrays(reply, requested_parts).items()}

    def attempt() -> dict[str, Any] | None:
        offsets = range(0, rows, max_rows)
        results: dict[str, Any] = {}
        versions = set()
        with closing(
            connection.call_unary_pipelined("EvaluateDrift", map(make_request, offsets))
        ) as replies:
            for offset, reply in zip(offsets, replies, strict=True):
                versions.add(reply.model_version)
                if len(versions) > 1:
                    return None
                for part, array in _view_arrays(reply, requested_parts).items():
                    if part not in results:
                        results[part] = np.empty((rows, *array.shape[1:]), array.dtype)
                    results[part][offset : offset + max_rows] = array
                progress("evaluating", min(1, (offset + max_rows) / rows))
        return results

    for _ in range(_MAX_RESTARTS):
        try:
            if (results := connection.retry(attempt)) is not None:
                return results
        except InvalidArgument:
            # The server's row index is relative to one request, not to `points`.
            finite = np.isfinite(points).all(axis=1)
            if finite.all():
                raise
            raise InvalidArgument(
                f"points: row {finite.argmin()} (from 0) holds a value that is not finite"
            ) from None
    raise Unavailable("the model was modified during every attempt; evaluate fewer points per call")
