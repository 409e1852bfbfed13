"""A fitted model of dX = V(X) dt + G(X) dW."""

import os
from collections.abc import Sequence
from functools import partial
from io import BytesIO
from typing import Any, Unpack, cast

import numpy as np
from numpy.typing import ArrayLike

from . import _display, _filtering, _fit, _numpy_export, _plots, _wire
from ._connection import Connection
from ._covariates import get_measured_names, get_time_name
from ._dynamics import DynamicsMethods
from ._evaluate import evaluate
from ._frames import is_frame
from ._group_labels import split_by_group
from ._model_files import download_model, upload_model, write_private_file
from ._options import DataOptions, FilterOptions, FitOptions
from ._points import convert_covariate_points, format_velocity_advice
from ._reporting import Progress, open_progress_reporter, warn
from ._result_frames import make_frame
from ._temporary_store import get_temporary_store
from ._wire import Array, Message
from .errors import InvalidArgument
from .observations import is_instance, to_float_array
from .results import (
    Description,
    Evaluation,
    ModelInfo,
    Prediction,
    Smoothing,
    convert,
)
from .standalone import StandaloneModel


def make_resource_name(id: str) -> str:
    return f"models/{id}"


def _make_group_name(name: str, label: object) -> str:
    return f"{name}/groups/{label}"


def read_info(message: Message) -> ModelInfo:
    return convert(ModelInfo, message, id=message.name.removeprefix(make_resource_name("")))


class Model(DynamicsMethods):
    """A handle to the model that the server stores under one ID. Get one from `fit` or a `Client`.

    `info` and `description` date from when this object was made, or last appended to. A pickle or
    a copy holds the whole model, and is independent of the original and of its server.
    """

    _estimate: "Model"  # Of a draw. A temporary model is deleted with its last reference.

    def __init__(
        self, connection: Connection, message: Message, progress: bool | Progress | None
    ) -> None:
        # Where the model is stored or, for a copy that no call has needed yet, its exported file.
        self._location: tuple[Connection, str] | bytes = connection, message.name
        self._progress = progress
        self.id: str = read_info(message).id
        self._update(message)

    def _update(self, message: Message) -> None:
        self._message = message
        self._description: Description | None = None
        self.info = convert(ModelInfo, message, id=self.id)
        self.coordinates: list[str] = [c.name for c in message.description.system.coordinates]

    def __getstate__(self) -> dict[str, Any]:
        message = self._message
        if not isinstance(self._location, bytes):  # Another client may have changed the model.
            message = self._connection.call("GetModel", name=self._name)
        return {"id": self.id, "message": message.SerializeToString(), "file": self._read_file()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.id, self._location, self._progress = state["id"], state["file"], None
        self._update(_wire.parse_reply("GetModel", state["message"]))

    def _locate(self) -> tuple[Connection, str]:
        """Imports a copy into the temporary store on first use."""
        if isinstance(file := self._location, bytes):
            store = get_temporary_store()
            name = upload_model(store.connection, store.allocate_id(), lambda: BytesIO(file)).name
            store.delete_with(self, name)
            self._location = store.connection, name
            return store.connection, name
        return file

    @property
    def _connection(self) -> Connection:
        return self._locate()[0]

    @property
    def _name(self) -> str:
        return self._locate()[1]

    @property
    def _stored_id(self) -> str:
        return self._name.removeprefix(make_resource_name(""))

    def _read_file(self) -> bytes:
        location = self._location
        return location if isinstance(location, bytes) else download_model(*location)

    @property
    def description(self) -> Description:
        """The equations, the diagnostics (`verdicts`) and the counts of excluded data."""
        if self._description is None:
            self._description = convert(Description, self._message.description)
        return self._description

    def __repr__(self) -> str:
        return f"<Model {self.id}: {self.info.dimension} coordinates, {self.info.rows:,} rows>"

    def __str__(self) -> str:
        return _display.format_text(self.id, self.description)

    def _repr_html_(self) -> str:
        return _display.format_html(self.id, self.description)

    def __call__(self, *arguments: ArrayLike) -> Array:
        """The drift, in the layout of the arguments.

        model(points)   Points of shape (..., d), or a frame. With one coordinate, any shape.
        model(t, y)     As `solve_ivp` calls it: `y` is (d,) or (d, k), and `t` is the time
                        of a season or a trend.
        model(X, Y...)  One array for each coordinate, all of one shape. Gives (d, ...), so
                        `streamplot(X, Y, *model(X, Y))` works.
        """
        description = self._message.description
        if len(arguments) == 1:
            drift = self.evaluate(arguments[0]).drift
            has_columns = is_frame(arguments[0]) or is_instance(arguments[0], "xarray", "Dataset")
            same_shape = len(self._point_columns) == 1 and not has_columns
            return drift.reshape(np.shape(arguments[0])) if same_shape else drift
        arrays = [to_float_array(argument, "each argument") for argument in arguments]
        if len(arrays) == 2 and arrays[0].ndim == 0 and arrays[1].ndim > 0:
            time, states = arrays
            arrays = list(states)
            if get_time_name(description):
                arrays.append(np.full(states.shape[1:], time))
        if len(arrays) != len(self._point_columns) or len({array.shape for array in arrays}) > 1:
            raise InvalidArgument(
                f"call the model with points, with (t, y), or with {len(self._point_columns)} "
                f"arrays of one shape{format_velocity_advice(description)}"
            )
        drift = self.evaluate(np.stack(arrays, axis=-1)[None]).drift
        return np.moveaxis(drift.squeeze(0), -1, 0)

    def evaluate(
        self,
        points: ArrayLike,
        *,
        standard_errors: bool = False,
        diffusion: bool = False,
        jacobians: bool = False,
    ) -> Evaluation:
        """`points` has the shape (..., d), or is a frame that has the model's coordinates.

        Any measured covariates follow the coordinates, and then the time of a season or a trend.
        """
        if self._message.description.system.covariates:
            array = convert_covariate_points(points, self.coordinates, self._message.description)
        else:
            array = self._convert_points(points, "points")
        flags = {"standard_errors": standard_errors, "diffusion": diffusion, "jacobians": jacobians}
        requested_parts = [part for part in flags if flags[part]]
        shape, dimension = array.shape[:-1], self.info.dimension
        with open_progress_reporter(self._progress) as progress:
            rows = array.reshape(-1, array.shape[-1])
            parts: dict[str, Any] = {}
            for label, indexes in split_by_group(points, self._message.description.system.group):
                name = _make_group_name(self._name, label)
                arguments = self._connection, name, rows[indexes], requested_parts, progress
                for key, part in evaluate(*arguments).items():
                    if key not in parts:
                        parts[key] = np.empty((len(rows), *part.shape[1:]), part.dtype)
                    parts[key][indexes] = part
            parts = parts or evaluate(self._connection, self._name, rows, requested_parts, progress)
        self._repeat_verdicts()
        dense = not self._message.description.system.HasField("structure")
        for name, part in parts.items():
            is_square = dense and name in ("diffusion", "jacobians", "jacobian_errors")
            parts[name] = part.reshape(shape + ((dimension,) * 2 if is_square else part.shape[1:]))
        return Evaluation(**parts)._set_coordinates(self.coordinates)

    def draw(self, index: int) -> "Model":
        """Draw number `index`, from 0, from the posterior: a whole model, for queries only."""
        message = self._connection.call("GetModel", name=f"{self._name}/draws/{index}")
        draw = Model(self._connection, message, self._progress)
        draw._estimate = self
        return draw

    def predict(self, data: Any, *, lead: int = 1, **options: Unpack[FilterOptions]) -> Prediction:
        """Predicts each row of `data` from its track's values up to `lead` rows earlier.

        `data` are tracks in any form that `Client.fit` takes, and are read as the fit's were unless
        keywords differ. The result has one row for each of their rows, in their order.
        """
        if not isinstance(lead, int | np.integer) or not 0 < lead < 2**31:
            raise InvalidArgument(f"lead is {lead!r}, expected a positive number of rows")
        field_names = "mean", "sd", "log_likelihood"
        mean, sd, log_likelihood = self._filter(
            "PredictObservations", {"lead": lead}, field_names, data, options
        )
        names = self.coordinates[: mean.shape[1]]
        return Prediction(mean, sd, log_likelihood[:, 0])._set_coordinates(names)

    def smooth(self, data: Any, **options: Unpack[FilterOptions]) -> Smoothing:
        """The state at each row of `data`, without measurement error. See `predict`."""
        results = self._filter("SmoothStates", {}, ("states", "standard_errors"), data, options)
        return Smoothing(*results)._set_coordinates(self.coordinates)

    def _filter(
        self,
        method: str,
        header: dict[str, Any],
        field_names: Sequence[str],
        data: Any,
        options: FilterOptions,
    ) -> list[Array]:
        table = _filtering.load_tracks(data, options, self._message.description)
        self._repeat_verdicts()
        header = header | {"name": self._name}
        with open_progress_reporter(self._progress) as progress:
            return _filtering.call_filter(
                self._connection, method, header, table, field_names, progress
            )

    def select_group(self, label: object) -> "Model":
        """The law of one group, for queries. This model's own is the shared law."""
        return _GroupModel(self, label)

    def append(self, data: Any, **options: Unpack[DataOptions]) -> None:
        """Adds data, in any form that `Client.fit` takes. A frame's columns are found by name."""
        settings, description = cast(FitOptions, options), self._message.description
        with open_progress_reporter(self._progress) as progress:
            arguments = self._stored_id, "APPEND", data, settings, progress, description
            self._update(_fit.fit(self._connection, *arguments))

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes the file that `Client.import_model` and `drift import` take, with mode 0600."""
        write_private_file(path, self._read_file())

    def to_numpy(self) -> StandaloneModel:
        """The drift and the diffusion as NumPy functions, which need no server."""
        return _numpy_export.make_standalone_model(self._read_file())

    def export_numpy(self, path: str | os.PathLike[str]) -> None:
        """Writes a Python module with `drift` and `diffusion`, which needs only NumPy."""
        write_private_file(path, _numpy_export.generate_module(self._read_file()).encode())

    def tabulate(self, *axes: ArrayLike) -> Any:
        """A pandas frame of the drift and the diffusion on a grid.

        It takes the grid's values for each coordinate and covariate. The last varies fastest.
        """
        values = [to_float_array(axis, "each axis") for axis in axes]
        names = self._point_columns
        if len(values) != len(names) or any(axis.ndim > 1 for axis in values):
            raise InvalidArgument(
                f"tabulate takes one 1-D array for each of the {len(names)} coordinates"
                + (" and covariates" if names != self.coordinates else "")
                + format_velocity_advice(self._message.description)
            )
        grids = np.meshgrid(*values, indexing="ij")
        evaluation = self.evaluate(np.stack(grids, axis=-1), diffusion=True)
        return make_frame([*zip(names, grids, strict=True), *evaluation._list_columns()])

    def report(self, path: str | os.PathLike[str] | None = None) -> str:
        """The HTML page of `drift report`, which a notebook displays. `path` also saves it."""
        page = _display.render_report(self._connection, self._stored_id)
        if path is not None:
            write_private_file(path, page.encode())
        return page

    def plot(self, axes: Any = None, *, plane: Sequence[str] | None = None) -> Any:
        """Draws the drift, the potential, and the residuals' histogram and autocorrelation.

        `axes` is four matplotlib axes; by default a new figure's. Returns them. With three it
        omits the potential, with two the residuals, and with one both.
        `plane` names the two coordinates to draw, by default the first two. Each covariate is held
        at the middle of its range.
        """
        description = self.description
        pairs = zip(description.system.covariates, description.covariate_ranges, strict=True)
        middles = {each.name: (range_.lowest + range_.highest) / 2 for each, range_ in pairs}
        values = [middles[name] for name in self._point_columns[self.info.dimension :]]

        def evaluate_states(points: Any, **options: bool) -> Evaluation:
            states = self._convert_points(points, "points")
            held = np.broadcast_to(values, (*states.shape[:-1], len(values)))
            return self.evaluate(np.concatenate([states, held], axis=-1), **options)

        start_time = middles.pop(get_time_name(self._message.description) or "", None)
        landscape = partial(self.landscape, start_time=start_time, covariates=middles)
        return _plots.draw_model(description, evaluate_states, landscape, axes, plane)

    @property
    def _point_columns(self) -> list[str]:
        time_name = get_time_name(self._message.description)
        names = self.coordinates + get_measured_names(self._message.description)
        return [*names, time_name] if time_name else names

    def _repeat_verdicts(self) -> None:
        for verdict in self._message.description.verdicts:
            warn(f"this result rests on a model with a verdict: {verdict.message}")


class _GroupModel(Model):
    """A view that keeps the whole model alive, and is pickled with it."""

    def __init__(self, whole: Model, label: object) -> None:
        self._whole, self._label = whole, label
        message = whole._connection.call("GetModel", name=_make_group_name(whole._name, label))
        super().__init__(whole._connection, message, whole._progress)

    def __reduce__(self) -> tuple[Any, ...]:
        return _GroupModel, (self._whole, self._label)

    def _read_file(self) -> bytes:
        raise InvalidArgument("one group's law cannot be exported alone; tabulate gives its values")
