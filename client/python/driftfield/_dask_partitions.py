"""Regroups the partitions of a Dask frame into blocks of whole labels.

Dask's own shuffle would lose the order of a label's rows, and would move every row even when each
label lies within one partition.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import dask
import numpy as np
import pandas
from numpy.typing import NDArray

from ._frames import view_frame
from ._table_reader import find_index_breaks
from .errors import FailedPrecondition


def _load_labels(partition: Any, each: Any) -> tuple[NDArray[Any], list[str]]:
    """Each row's code, and the label of each code. A missing label is empty."""
    codes, labels = view_frame(partition).find_columns([each])[0].load_labels()
    return np.where(codes < 0, len(labels), codes), [*(label.strip() for label in labels), ""]


def _count_codes(codes: NDArray[Any], labels: list[str]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for label, count in zip(labels, np.bincount(codes).tolist(), strict=False):
        counts[label] += count
    return +counts


def count_label_rows(partition: Any, *, each: Any) -> dict[str, int]:
    return _count_codes(*_load_labels(partition, each))


def _has_row_numbers(frame: Any) -> bool:
    return frame.index.name is None and frame.index.dtype.kind in "fiu"


def _split_partition(
    partition: Any, *, each: Any, counts: dict[str, int], block_indexes: dict[str, int]
) -> dict[int, Any]:
    """Returns the rows of each block. Row numbers become the numbers of unbroken runs of rows."""
    codes, labels = _load_labels(partition, each)
    if _count_codes(codes, labels) != counts:
        raise FailedPrecondition("a partition changed between two reads; persist the frame")
    if _has_row_numbers(partition):
        is_same_label = np.diff(codes) == 0
        breaks = find_index_breaks(partition.index.to_numpy(float), is_same_label)
        run_starts = np.r_[False, is_same_label & False if breaks is None else breaks]
        partition = partition.set_axis(np.cumsum(run_starts))
    row_blocks = np.array([block_indexes.get(label, -1) for label in labels])[codes]
    return dict(iter(partition.groupby(row_blocks, sort=False)))


def _join_pieces(*pieces: Any) -> Any:
    """Numbers the rows anew, with a skip wherever a partition's row numbers had one."""
    block = pandas.concat(pieces)
    if not _has_row_numbers(block):
        return block
    skips = [np.diff(piece.index, prepend=piece.index[0]) != 0 for piece in pieces]
    return block.set_axis(np.cumsum(1 + np.concatenate(skips)))


def gather_blocks(
    partitions: Sequence[Any],
    partition_counts: Sequence[dict[str, int]],
    row_counts: Mapping[str, int],
    block_count: int,
    each: Any,
) -> list[Any]:
    """Returns up to `block_count` delayed frames of similar size, with consecutive labels."""
    sizes = np.fromiter(row_counts.values(), np.int64)
    indexes = ((np.cumsum(sizes) - sizes) / sizes.sum() * block_count).astype(int)
    all_indexes = dict(zip(row_counts, indexes.tolist(), strict=True))
    pieces = defaultdict(list)
    for partition, counts in zip(partitions, partition_counts, strict=True):
        block_indexes = {label: all_indexes[label] for label in counts if label}
        split = partial(_split_partition, each=each, counts=counts, block_indexes=block_indexes)
        pieces_by_block = dask.delayed(split)(partition)
        for index in set(block_indexes.values()):
            pieces[index].append(pieces_by_block[index])
    return [dask.delayed(_join_pieces)(*pieces[index]) for index in sorted(pieces)]
