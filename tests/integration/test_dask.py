"""driftfield.dask on a real cluster of two worker processes."""

import os
import signal
import threading
from functools import partial
from pathlib import Path

import dask.dataframe
import distributed
import driftfield
import driftfield.dask
import numpy as np
import pandas
import pytest
import xarray
from pandas.testing import assert_frame_equal
from raw_api import wait_until
from systems import ornstein_uhlenbeck, simulate

pytestmark = pytest.mark.filterwarnings("ignore::driftfield.DriftfieldWarning")

DT = 0.125


@pytest.fixture(scope="module")
def cluster():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(host="127.0.0.1", **options) as client:
        yield client


def make_frame(label_count=24, rows=200):
    tracks = simulate(ornstein_uhlenbeck, np.zeros((label_count, 1)), rows, DT, 1, substeps=1)
    tracks[3] = 1  # This fit fails.
    cell, step = np.indices(tracks.shape[:2]).reshape(2, -1)
    return pandas.DataFrame({"cell": cell, "t": step * DT, "x": tracks.ravel()})


def partition(frame, count=7):
    """As `read_csv` does, it numbers each partition's rows from 0."""
    pieces = np.array_split(np.arange(len(frame)), count)
    frames = [frame.iloc[rows].reset_index(drop=True) for rows in pieces]
    return dask.dataframe.from_delayed(list(map(dask.delayed, [frame.head(0), *frames])))


@pytest.mark.parametrize("is_interleaved", [False, True])
@pytest.mark.parametrize("has_times", [False, True])
def test_frame_gives_the_table_of_one_machine(cluster, is_interleaved, has_times):
    frame = make_frame()
    if is_interleaved:
        frame = frame.sort_values("t", kind="stable", ignore_index=True)
    frame, options = (frame, {"time": "t"}) if has_times else (frame.drop(columns="t"), {"dt": DT})
    table = driftfield.dask.fit_each(partition(frame), "cell", **options)
    assert_frame_equal(table, driftfield.fit_each(frame, "cell", **options), check_exact=True)
    assert list(table.label) == list(range(24)) and list(np.flatnonzero(table.error != "")) == [3]


def test_dropped_rows_stay_gaps(cluster):
    frame = make_frame().drop(columns="t").drop(index=[50, 51, 1130])
    table = driftfield.dask.fit_each(dask.dataframe.from_pandas(frame, 5), "cell", dt=DT)
    assert_frame_equal(table, driftfield.fit_each(frame, "cell", dt=DT), check_exact=True)
    assert list(table.tracks[[0, 1, 5]]) == [2, 1, 2]


def test_xarray_chunked_in_time_gives_the_dataset_of_one_machine(cluster):
    values = make_frame().x.to_numpy().reshape(4, 6, -1)
    coordinates = {"lat": [3.0, 2, 1, 0], "time": pandas.date_range("2020-01-01", periods=200)}
    data = xarray.Dataset({"sst": (("lat", "lon", "time"), values)}, coordinates)
    result = driftfield.dask.fit_each(data.chunk(time=30), ["lat", "lon"])
    xarray.testing.assert_identical(result, driftfield.fit_each(data, ["lat", "lon"]))
    assert int(result.mean_diffusion.isnull().sum()) == 1


def test_worker_server_has_no_thread_pool(cluster):
    def read_server_environment():
        server = driftfield.dask._get_private_connection()._server
        return Path(f"/proc/{server.pid}/environ").read_bytes().split(b"\0")

    environments = cluster.run(read_server_environment).values()
    assert [b"DRIFT_THREADS=1" in each for each in environments] == [True, True]


def test_killed_worker_loses_and_repeats_nothing(cluster, server):
    frame = make_frame(300)
    expected = driftfield.fit_each(frame, "cell", time="t")
    process_ids = cluster.run(os.getpid)
    connect = partial(driftfield.Client, server.address)
    counts_at_kill = []

    def kill_during_fits():
        with connect() as client:
            wait_until(lambda: len(client.models()) >= 5, timeout=120)
            os.kill(next(iter(process_ids.values())), signal.SIGKILL)
            counts_at_kill.append(len(client.models()))

    killer = threading.Thread(target=kill_during_fits)
    killer.start()
    table = driftfield.dask.fit_each(partition(frame), "cell", time="t", connect=connect, keep="m")
    killer.join()
    assert counts_at_kill[0] < 299
    assert_frame_equal(table.assign(model=""), expected, check_exact=True)
    with connect() as client:
        models = client.models()
    assert {each.id for each in models} == set(table.model) - {""}
    assert sorted(each.version for each in models) == list(range(1, 300))  # One write each.


def test_rejections():
    frame = partition(make_frame().assign(cell=lambda f: f.cell.map({0: "a b", 23: "A-B"})))
    with pytest.raises(driftfield.InvalidArgument, match="connect="):
        driftfield.dask.fit_each(frame, "cell", time="t", keep="m")
    with pytest.raises(driftfield.InvalidArgument, match="'a b' and 'A-B'"):
        driftfield.dask.fit_each(frame, "cell", time="t", keep="m", connect=driftfield.Client)
    with pytest.raises(driftfield.InvalidArgument, match="Did you mean 'cell'"):
        driftfield.dask.fit_each(frame, "cells", time="t")


def test_partitions_stream_into_one_fit(cluster):
    frame = make_frame()
    options = {"time": "t", "track": "cell"}
    streamed = driftfield.fit(driftfield.dask.iterate_partitions(partition(frame)), **options)
    assert streamed.description.equations == driftfield.fit(frame, **options).description.equations
    assert streamed.description.tracks == 24
