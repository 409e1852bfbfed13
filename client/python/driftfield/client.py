"""The client of a Driftfield server, and `fit`, which needs none."""

import os
from typing import Any, Self, Unpack

from . import _fit
from ._connection import Connection, Options
from ._each import Each, finish_table, fit_labels
from ._model_files import upload_model
from ._options import FitOptions
from ._private_server import PrivateServer
from ._reporting import Progress, open_progress_reporter
from ._temporary_store import get_temporary_store
from ._wire import Message
from .errors import InvalidArgument
from .model import Model, make_resource_name, read_info
from .results import ModelInfo


class Client:
    """Talks to a Driftfield server. Safe to use from several threads.

    `address` is HOST:PORT or unix:PATH, by default DRIFT_SERVER. With neither, or with `store`, the
    client starts a private driftd, which stops on `close` or on exit. Its models stay in `store`:
    by default the directory that the `drift` command uses.

    `token` is by default DRIFT_TOKEN. The client uses TLS unless the server is on this machine.
    `tls` turns it on there too, and so does any of the PEM files: `ca_file` to verify
    the server, and `certificate_file` with `key_file` for mutual TLS. `plaintext` turns it off, and
    sends the token in the clear.

    In seconds: `timeout` is the deadline of a call with one reply, `long_timeout` that of a
    streamed call, and `retry_time` how long to keep trying a server that cannot be reached.

    `progress` is True or False for a bar or none, or a function of the stage and the fraction done.
    By default, slow work shows a bar in a terminal or a notebook.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        store: str | os.PathLike[str] | None = None,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        certificate_file: str | os.PathLike[str] | None = None,
        key_file: str | os.PathLike[str] | None = None,
        tls: bool = False,
        plaintext: bool = False,
        timeout: float = Options.timeout,
        long_timeout: float = Options.long_timeout,
        retry_time: float = Options.retry_time,
        progress: bool | Progress | None = None,
    ) -> None:
        if address and store is not None:
            raise InvalidArgument("a server has its own store: give an address or a store")
        if store is None:
            address = address or os.environ.get("DRIFT_SERVER")
        options = Options(
            token=token,
            ca_file=ca_file,
            certificate_file=certificate_file,
            key_file=key_file,
            tls=tls,
            plaintext=plaintext,
            timeout=timeout,
            long_timeout=long_timeout,
            retry_time=retry_time,
        )
        self._connection = Connection(address or PrivateServer(store), options)
        self._progress = progress
        self.address = self._connection.address

    def fit(
        self, id: str, data: Any, *, replace: bool = False, **options: Unpack[FitOptions]
    ) -> Model:
        """Learns a model, stores it under `id`, and warns of each verdict on the data.

        `data` is one of these:
          - an array of shape (n,), (n, d) or (tracks, n, d);
          - a frame: pandas, Polars, Arrow, xarray or a structured array;
          - the path of a text, .npy, Parquet, NetCDF, HDF5, .mat, .npz or .xlsx file;
          - a `Track`, `Snapshots` or `UnitSnapshots`;
          - a list of those, as separate tracks;
          - an iterator of those, as batches: each continues the previous one.

        dt          The time between rows.
        time        Each row's time: an array, one array a track, or the name of a column.
                    Dates count in days, durations in seconds. With `dt` too, it counts frames.
        track       The column of track labels.
        group       The column of groups, whose laws are compared. Or its name alone, if `data`
                    maps each group's label to its tracks.
        columns     The coordinates: the columns to fit, or names for an array's.
        covariates  The columns of measured inputs. In an array they follow the coordinates.
        season      The period of dynamics that repeat: a number, "year", "week" or "day".
        trend       Whether the dynamics may change slowly with the time.
        missing     Values that mark a missing one, such as -999. "NaN" says that there are none.
        periodic    The period of each angle, by name.
        method      "auto", the default, or "paper", whose parameters `paper` may set.
        order       1, or 2 for a force of the positions and their hidden velocities.
        noise_model "white" or "colored". The fit selects this and `order` unless they are given.
        exposure    The time over which each value was averaged. 0: none. By default it is detected.
        measurement_error  The column of each coordinate's error bars: {"x": "x_error"}. In an
                    array, these columns come last, in the coordinates' order.
        measurement_sd     A known standard deviation of measurement noise: {"x": 0.05}.
        drift_equation     Your own V, with parameters to fit: "x = a*(b - x)", a list of those, or
                    {"x": "a*(b - x)"}. One that ends in "+ ..." gets further terms by selection.
        diffusion_equation Your own G, in the same way: "x = s*x^g". D is G^2 / 2.
        initial_values     Where the search for parameters starts: {"a": 1.5}.
        ring        Offsets of the neighbours of which each coordinate is one shared function.
        structure   Any other set of shared functions.
        time_unit   A label to keep with the model.
        allow_gaps  By default a NaN is a missing value. False rejects it.
        request_id  An idempotency key: a request repeated with it is applied once.

        The reading flags of `drift fit` are keywords too, in snake case: `keep_order`, `backward`,
        `repeats`, `day_first`, `delimiter` and so on.
        """
        with open_progress_reporter(self._progress) as progress:
            mode = "REPLACE" if replace else "CREATE"
            return self._make_model(_fit.fit(self._connection, id, mode, data, options, progress))

    def fit_each(
        self,
        data: Any,
        each: Each = None,
        *,
        keep: str | None = None,
        replace: bool = False,
        **options: Unpack[FitOptions],
    ) -> Any:
        """Learns an independent model for each label, on all of the server's cores.

        `each` is the column of labels in a frame or a file, or the dimensions of an xarray object.
        Without it, `data` is a mapping from labels to their data, a list, or an array of shape
        (labels, n, d). The other keywords are those of `fit`.

        Returns a pandas frame with one row for each label and coordinate or, for xarray, a Dataset.
        A fit that fails has its message in `error`. `keep="ID"` also stores the models as ID.LABEL.
        """
        with open_progress_reporter(self._progress) as progress:
            table = fit_labels(self._connection, data, each, keep, replace, options, progress)
        return finish_table(table, data, each)

    def get(self, id: str) -> Model:
        return self._make_model(self._connection.call("GetModel", name=make_resource_name(id)))

    def models(self) -> list[ModelInfo]:
        """All stored models, in order of ID."""
        infos: list[ModelInfo] = []
        token = ""
        while True:
            page = self._connection.call("ListModels", page_size=1000, page_token=token)
            infos += map(read_info, page.models)
            if not (token := page.next_page_token):
                return infos

    def delete(self, id: str) -> None:
        # A retry could delete a newer model.
        self._connection.call("DeleteModel", name=make_resource_name(id), retryable=False)

    def import_model(
        self, id: str, path: str | os.PathLike[str], *, replace: bool = False
    ) -> Model:
        """Stores a file from `Model.export` or `drift export` under `id`."""
        message = upload_model(
            self._connection,
            id,
            lambda: open(path, "rb"),
            replace=replace,
            retryable=os.path.isfile(path),
        )
        return self._make_model(message)

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _make_model(self, message: Message) -> Model:
        return Model(self._connection, message, self._progress)


def fit(data: Any, **options: Unpack[FitOptions]) -> Model:
    """Learns a model that lasts as long as the object does. `Model.export` saves it.

    It takes the arguments of `Client.fit`, and runs on a private driftd that stops on exit.
    """
    store = get_temporary_store()
    with open_progress_reporter(None) as progress:
        message = _fit.fit(store.connection, store.allocate_id(), "CREATE", data, options, progress)
    model = Model(store.connection, message, None)
    store.delete_with(model, message.name)
    return model


def fit_each(data: Any, each: Each = None, **options: Unpack[FitOptions]) -> Any:
    """`Client.fit_each` on a private driftd. It stores no models."""
    connection = get_temporary_store().connection
    with open_progress_reporter(None) as progress:
        table = fit_labels(connection, data, each, None, False, options, progress)
    return finish_table(table, data, each)
