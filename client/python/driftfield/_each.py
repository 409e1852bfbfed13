"""The FitEach call."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from . import _fit
from ._batches import Segment
from ._connection import Connection
from ._each_grid import CELL_DIMENSION, Grid
from ._each_table import make_table
from ._files import is_path
from ._item_reader import ItemReader, list_mapping
from ._options import FitOptions
from ._reporting import Progress, warn
from ._segments import SegmentReader, Segments, is_table
from ._xarray import is_xarray
from .errors import InvalidArgument
from .observations import is_instance

Each = Hashable | Sequence[Hashable] | None


class _GridReader(SegmentReader):
    """Reads a pair: the stacked cells of a grid, and the label of each cell number."""

    def read_segments(self, data: Any) -> Segments:
        cells, labels = data
        for segment in super().read_segments(cells):
            assert isinstance(segment, Segment) and segment.labels  # Only a file restarts.
            yield replace(segment, labels=[labels[int(number)] for number in segment.labels])


def _list_items(data: Any) -> list[tuple[str, Any]]:
    if isinstance(data, Mapping):
        return list_mapping(data)
    is_stack = isinstance(data, np.ndarray) and data.ndim >= 3
    if is_stack or (isinstance(data, list | tuple) and not any(map(np.isscalar, data))):
        return [(str(index), item) for index, item in enumerate(data)]
    if is_table(data) or is_path(data):
        raise InvalidArgument("give each=, the column that holds the labels")
    raise InvalidArgument(
        "without each=, data is a mapping from labels to their data, a list, or an array of shape "
        "(labels, n, d)"
    )


def fit_labels(
    connection: Connection,
    data: Any,
    each: Each,
    keep: str | None,
    replaces: bool,
    options: FitOptions,
    progress: Progress,
    notify: Callable[[str], None] = warn,
) -> Any:
    """Returns the table, with labels as text."""
    if keep is not None and not (keep and isinstance(keep, str)):
        raise InvalidArgument(f"keep is {keep!r}, expected the prefix of the models' IDs")
    if options.get("group") is not None:
        raise InvalidArgument("fit_each takes no group=; give that to fit, for one model of all")
    reader_class: type[SegmentReader] = SegmentReader
    if is_xarray(data):
        grid = Grid(data, each)
        cells, track = grid.stack(options.get("track"))
        data, each, reader_class = (cells, grid.labels), CELL_DIMENSION, _GridReader
        options = options | {"track": track}
    elif each is None:
        data, reader_class = _list_items(data), ItemReader
    elif isinstance(each, list):
        raise InvalidArgument(f"each is {each!r}, expected the name of one column")

    def make_reader(request_id: str, options: FitOptions) -> SegmentReader:
        return reader_class(request_id, options, None, label=each, notify=notify)

    header = {"model_id": keep, "mode": "REPLACE" if replaces else "CREATE"}
    replies = _fit.upload(connection, "FitEach", header, data, options, progress, make_reader)
    return make_table(fit for reply in replies for fit in reply.fits.fits)


def finish_table(table: Any, data: Any, each: Each) -> Any:
    """Warns of failed fits, and gives the labels the form that they have in `data`."""
    labels = table.drop_duplicates("label")
    if len(failures := labels[labels["error"] != ""]):
        warn(
            f"{len(failures):,} of {len(labels):,} fits failed; the first is "
            f"{failures['label'].iloc[0]!r}: {failures['error'].iloc[0]}"
        )
    if is_xarray(data):
        return Grid(data, each).make_dataset(table)
    if each is None:
        keys = data if isinstance(data, Mapping) else range(len(data))
        return table.assign(label=table["label"].map({str(key): key for key in keys}))
    if is_instance(data, "pandas", "DataFrame") and each in data and data[each].dtype.kind in "fiu":
        return table.astype({"label": data[each].dtype})
    return table
