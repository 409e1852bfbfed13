"""Fits over Dask collections, on the current scheduler or `distributed` client.

A task fits whole labels in one call, and has no effect that a repetition would double, so Dask may
rerun it when a worker dies.
"""

import math
import os
import re
import sys
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from itertools import product
from typing import Any, Unpack

import dask
import numpy as np
import pandas
from dask.system import CPU_COUNT

from . import _dask_partitions as partitioning
from ._connection import Connection, Options
from ._each import Each, finish_table, fit_labels
from ._each_grid import Grid
from ._options import FitOptions
from ._private_server import PrivateServer
from ._reporting import warn
from ._segments import SegmentReader
from ._xarray import is_xarray
from .client import Client
from .errors import InvalidArgument

__all__ = ["fit_each", "iterate_partitions"]

_TASKS_PER_THREAD = 8  # Bounds the time for which threads idle at the end.
_MAX_TASK_ROWS = 2_000_000

_lock = threading.Lock()
_connections: dict[int, Connection] = {}  # By process ID: a forked child needs its own.


def _get_private_connection() -> Connection:
    """This process's driftd. It has no thread pool, so each running task uses one core."""
    with _lock:
        if os.getpid() not in _connections:
            settings = {"DRIFT_THREADS": "1", "DRIFT_MAX_FITS": "4096", "DRIFT_NICENESS": "0"}
            settings["DRIFT_MAX_STREAMS"] = settings["DRIFT_MAX_FITS"]
            with suppress(KeyError, ValueError):  # This process is not a `distributed` worker.
                limit = sys.modules["distributed"].get_worker().memory_manager.memory_limit
                if limit and "DRIFT_MEMORY" not in os.environ:
                    settings["DRIFT_MEMORY"] = str(limit // 2)
            server = PrivateServer(None, temporary=True, settings=settings)
            _connections[os.getpid()] = Connection(server, Options())
        return _connections[os.getpid()]


def _count_tasks(row_count: int) -> int:
    thread_count = CPU_COUNT
    with suppress(KeyError, ValueError):  # There is no `distributed` client.
        thread_count = sum(sys.modules["distributed"].get_client().nthreads().values()) or CPU_COUNT
    return int(max(_TASKS_PER_THREAD * thread_count, row_count // _MAX_TASK_ROWS + 1))


def _fit_block(
    data: Any,
    columns: Any,
    *,
    each: Each,
    keep: str | None,
    replace: bool,
    connect: Callable[[], Client] | None,
    options: FitOptions,
) -> tuple[Any, list[str]]:
    """Returns the table and the reader's notices."""
    notices: list[str] = []

    def fit(connection: Connection) -> tuple[Any, list[str]]:
        keywords = options | {"columns": columns}
        arguments = data, each, keep, replace, keywords, lambda stage, fraction: None
        return fit_labels(connection, *arguments, notices.append), notices

    if connect is None:
        return fit(_get_private_connection())
    with connect() as client:
        return fit(client._connection)


def _select_columns(partition: Any, *, each: Each, options: FitOptions) -> Any:
    """The coordinates depend on the first rows, so all tasks take those of the first partition."""
    if options.get("track_per_column"):
        return options.get("columns")
    reader = SegmentReader("", options, None, label=each, notify=lambda notice: None)
    with closing(reader.read_segments(partition)) as segments:
        next(segments, None)
    return reader.columns


def _check_model_ids(labels: list[str]) -> None:
    """The server would see a collision only among the labels of one task."""
    labels_by_suffix: dict[str, str] = {}
    for label in labels:
        suffix = re.sub(r"[^A-Za-z0-9._-]", "-", label).lower()
        if (other := labels_by_suffix.setdefault(suffix, label)) != label:
            raise InvalidArgument(f"the labels {other!r} and {label!r} would have the same ID")


def _split_frame(frame: Any, each: Each, options: FitOptions) -> tuple[list[Any], list[str], Any]:
    """Returns the delayed blocks of whole labels, all labels, and the delayed coordinates."""
    partitions = frame.to_delayed()
    count_rows = dask.delayed(partial(partitioning.count_label_rows, each=each))
    partition_counts = dask.compute(*map(count_rows, partitions))
    row_counts: Counter[str] = Counter()
    for counts in partition_counts:
        row_counts.update(counts)
    if unlabeled_count := row_counts.pop("", 0):
        warn(f"data: excluded {unlabeled_count:,} row(s) with no label")
    if not row_counts:
        raise InvalidArgument("data has no rows")
    task_count = _count_tasks(row_counts.total())
    blocks = partitioning.gather_blocks(partitions, partition_counts, row_counts, task_count, each)
    columns = options.get("columns")
    if columns is None:
        first = next(i for i, counts in enumerate(partition_counts) if any(counts))
        select = partial(_select_columns, each=each, options=options)
        columns = dask.delayed(select)(partitions[first])
    return blocks, list(row_counts), columns


def _split_grid(grid: Grid) -> list[Any]:
    """Returns blocks of whole cells, each with one chunk."""
    data = grid.data
    cell_count = math.ceil(len(grid.labels) / _count_tasks(math.prod(data.sizes.values())))
    block_sizes = {}
    for name in reversed(grid.dimensions):
        block_sizes[name] = max(1, min(data.sizes[name], cell_count))
        cell_count //= block_sizes[name]
    data = data.chunk(dict.fromkeys(data.dims, -1) | block_sizes)
    slices = (
        [(name, slice(first, first + size)) for first in np.arange(0, data.sizes[name], size)]
        for name, size in block_sizes.items()
    )
    return [data.isel(dict(block)) for block in product(*slices)]


def fit_each(
    data: Any,
    each: Each,
    *,
    connect: Callable[[], Client] | None = None,
    keep: str | None = None,
    replace: bool = False,
    **options: Unpack[FitOptions],
) -> Any:
    """`Client.fit_each` over a `dask.dataframe` or a chunked xarray object. It computes the result.

    A label's rows may lie in any partitions. Each worker process fits on a private driftd, with one
    core for each of its running tasks. With `connect`, a function that returns a `Client`, the
    workers call that server instead; `keep` needs one.
    """
    if keep is not None and connect is None:
        raise InvalidArgument("keep= needs connect=, since a worker's private store is temporary")
    # A repeated task has the same request ID, so the server does not store its models again.
    options["request_id"] = options.get("request_id") or uuid.uuid4().hex
    if is_xarray(data):
        grid = Grid(data, each)
        blocks, labels, columns = _split_grid(grid), grid.labels, options.get("columns")
    elif dask.is_dask_collection(data) and hasattr(data, "columns"):
        blocks, labels, columns = _split_frame(data, each, options)
    else:
        raise InvalidArgument(
            f"data is a dask.dataframe or an xarray object, and not {type(data).__name__}"
        )
    if keep is not None:
        _check_model_ids(labels)
    settings: dict[str, Any] = {"each": each, "keep": keep, "replace": replace, "connect": connect}
    fit = dask.delayed(partial(_fit_block, **settings, options=options))
    tables, notices = zip(*dask.compute(*(fit(block, columns) for block in blocks)), strict=True)
    for notice in dict.fromkeys(notice for texts in notices for notice in texts):
        warn(notice)
    table = pandas.concat(tables, ignore_index=True)
    if len(repeated := table[table.duplicated(["label", "coordinate"])]):
        raise InvalidArgument(
            f"the label {repeated['label'].iloc[0]!r} is written with different kinds of spaces"
        )
    return finish_table(table, data if is_xarray(data) else data._meta, each)


def iterate_partitions(frame: Any) -> Iterator[Any]:
    """Yields a `dask.dataframe`'s partitions in order, for one `fit` or `append`.

    It computes each one while the previous one is sent, so that two are in memory at a time.
    """
    with ThreadPoolExecutor(1) as pool:
        previous = None
        for partition in frame.to_delayed():
            current = pool.submit(partition.compute)
            if previous is not None:
                yield previous.result()
            previous = current
        if previous is not None:
            yield previous.result()
