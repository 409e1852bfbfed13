"""For `fit_each`: the cells of a grid, which some dimensions of an xarray object span."""

from collections.abc import Hashable, Sequence
from itertools import product
from typing import Any

import numpy as np

from .errors import InvalidArgument
from .observations import is_instance

CELL_DIMENSION = "the grid cell"


class Grid:
    """A cell's label is its coordinates' values, joined by `_`. Cells are in row-major order."""

    def __init__(self, data: Any, each: Hashable | Sequence[Hashable] | None) -> None:
        self.dimensions = list(each) if isinstance(each, list | tuple) else [each]
        if not self.dimensions or not set(self.dimensions) < set(data.dims):
            raise InvalidArgument(
                f"each is {each!r}, expected one or more of the dimensions {tuple(data.dims)}, "
                "other than the time"
            )
        self.data = data.assign_coords({name: data[name] for name in self.dimensions})
        values = (map(str, data[name].values) for name in self.dimensions)
        self.labels = ["_".join(cell) for cell in product(*values)]
        if len(set(self.labels)) < len(self.labels):
            raise InvalidArgument(f"the coordinates of each={each!r} have repeated values")

    def stack(self, track: Hashable | None) -> tuple[Any, Hashable | None]:
        """Returns the data with the cells numbered along CELL_DIMENSION, and their `track`."""
        data = self.data.drop_vars(list(self._get_coordinates()))
        data = data.stack({CELL_DIMENSION: self.dimensions}, create_index=False)
        data = data.assign_coords({CELL_DIMENSION: np.arange(len(self.labels))})
        is_array = is_instance(data, "xarray", "DataArray")
        if track is None:
            return data, CELL_DIMENSION if is_array or len(data.dims) == 2 else None
        return data.to_dataset(name=data.name or "x1") if is_array else data, track

    def make_dataset(self, table: Any) -> Any:
        """Each column of the table as a variable of the grid's dimensions and `coordinate`."""
        import pandas
        import xarray

        coordinates = list(table["coordinate"].unique())
        index = pandas.MultiIndex.from_product([self.labels, coordinates])
        table = table.set_index(["label", "coordinate"]).reindex(index)
        dimensions = [*self.dimensions, "coordinate"]
        shape = [self.data.sizes[name] for name in self.dimensions] + [len(coordinates)]
        return xarray.Dataset(
            {name: (dimensions, table[name].to_numpy().reshape(shape)) for name in table},
            self._get_coordinates() | {"coordinate": coordinates},
        ).compute()

    def _get_coordinates(self) -> dict[Hashable, Any]:
        """The coordinates that vary over the grid and with nothing else."""
        return {
            name: values.variable
            for name, values in self.data.coords.items()
            if values.dims and set(values.dims) <= set(self.dimensions)
        }
