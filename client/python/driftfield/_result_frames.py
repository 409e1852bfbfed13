"""Converts results to pandas frames, with the column names of the `drift` command."""

from collections.abc import Iterable, Sequence
from typing import Any, Self, TypeAlias

import numpy as np

Columns: TypeAlias = Iterable[tuple[str, Any]]


def make_frame(columns: Columns) -> Any:
    """Flattens each column. A name that an earlier column has gets a `_` appended."""
    import pandas

    values_by_name: dict[str, Any] = {}
    for name, values in columns:
        while name in values_by_name:
            name += "_"
        values_by_name[name] = np.ravel(values)
    return pandas.DataFrame(values_by_name)


class TabularResult:
    """A result with one column for each coordinate. Their names are not a field of the result."""

    __slots__ = ("_coordinates",)
    _coordinates: Sequence[str]

    def _set_coordinates(self, names: Sequence[str]) -> Self:
        object.__setattr__(self, "_coordinates", names)
        return self

    def __getstate__(self) -> tuple[dict[str, Any], Sequence[str]]:
        return vars(self), getattr(self, "_coordinates", ())

    def __setstate__(self, state: tuple[dict[str, Any], Sequence[str]]) -> None:
        """The default would assign to the slot, which a frozen dataclass rejects."""
        vars(self).update(state[0])
        self._set_coordinates(state[1])

    def _split_coordinates(self, prefix: str, values: Any) -> Columns:
        return [(prefix + name, values[..., i]) for i, name in enumerate(self._coordinates)]

    def _list_columns(self) -> Columns:
        raise NotImplementedError

    def to_frame(self) -> Any:
        """A pandas frame with one row for each point or time."""
        return make_frame(self._list_columns())
