"""One set of tables gives the same model through the command, a path and each kind of frame."""

import sys
import warnings

import driftfield
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.io
import xarray as xr
from systems import ornstein_uhlenbeck, simulate

pytestmark = pytest.mark.filterwarnings("ignore::driftfield.DriftfieldWarning")

DT = 0.125
TRACKS = simulate(ornstein_uhlenbeck, np.zeros((3, 2)), 400, DT, 1.0)
TIMES = DT * np.arange(400)
POINTS = TRACKS[0, ::20]
TRACK = pd.DataFrame({"t": TIMES, "x": TRACKS[0, :, 0], "y": TRACKS[0, :, 1]})
VALUES = TRACK[["x", "y"]]
LONG = pd.DataFrame(
    {"t": np.tile(TIMES, 3), "x": TRACKS[..., 0].ravel(), "y": TRACKS[..., 1].ravel()}
)
LABELS = np.repeat([4, 5, 6], 400)
DAYS = pd.date_range("2020-01-01", periods=400)
IS_KEPT = np.random.default_rng(1).random(400) > 0.2
NOISE = np.random.default_rng(2).uniform(1, 2, 1200)

# Each table, its options, and the expected number of increments. The coordinates are x and y.
TABLES = {
    "plain": (TRACK, {"time": "t"}, 399),
    "path": (LONG.assign(path=LABELS), {"time": "t"}, 1197),
    "label and age": (TRACK.assign(label=NOISE[:400], age=NOISE[400:800]), {"time": "t"}, 399),
    "trackpy": (
        LONG.assign(frame=(LONG.t / DT).astype(int), particle=LABELS, mass=NOISE, size=NOISE**2)
        .assign(ecc=NOISE / 3)
        .drop(columns="t")
        .sort_values("frame", kind="stable"),
        {"dt": DT},
        1197,
    ),
    "text labels": (
        LONG.assign(cell=np.repeat(["a", "b", "c"], 400)).sample(frac=1, random_state=0),
        {"time": "T", "track": "cell"},
        1197,
    ),
    "restarted time": (LONG, {"time": "t", "keep_order": True}, 1197),
    "unit in the name": (TRACK.rename(columns={"t": "Time (ms)"}), {"time": "time"}, 399),
    "newest first": (VALUES.assign(date=DAYS)[::-1], {"time": "date"}, 399),
    "dates with holes": (
        VALUES.assign(date=DAYS)[IS_KEPT],
        {"dt": DT},
        (IS_KEPT[1:] & IS_KEPT[:-1]).sum(),
    ),
    "dates as text": (VALUES.assign(at=DAYS.strftime("%d/%m/%Y")), {"time": "at"}, 399),
    "dates as numbers": (
        VALUES.assign(date=DAYS.strftime("%Y%m%d").astype(int)),
        {"time": "date"},
        399,
    ),
    "date and time of day": (
        pd.DataFrame({"date": DAYS.repeat(2)[:400], "clock": ["03:00", "15:00"] * 200}).join(
            VALUES
        ),
        {"time": "date"},
        399,
    ),
    "age": (VALUES.assign(age=50 - TIMES)[::-1], {"time": "age", "backward": True}, 399),
    "date parts": (
        VALUES.assign(year=DAYS.year, month=DAYS.month, day=DAYS.day),
        {"time": "year,month,day"},
        399,
    ),
    "rounded times": (TRACK.assign(t=(np.arange(400) / 30).round(2)), {"time": "t"}, 399),
    "animal": (LONG.assign(animal_id=LABELS), {"time": "t"}, 1197),
    "sentinel": (
        TRACK.assign(x=TRACK.x.mask(TIMES == 5, -999)),
        {"time": "t", "missing": -999},
        398,
    ),
    "duplicate row": (pd.concat([TRACK, TRACK[7:8]]), {"time": "t", "repeats": "first"}, 399),
}

FRAME_KINDS = {
    "pandas": lambda frame: frame,
    "pandas with Arrow types": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "Polars": pl.from_pandas,
    "Arrow": pa.Table.from_pandas,
}


@pytest.fixture(scope="module")
def client(server):
    with driftfield.Client(server.address) as client:
        yield client


@pytest.fixture(scope="module")
def fit(client):
    return lambda data, **options: client.fit("m", data, replace=True, **options)


def assert_same_model(model, expected):
    assert model.description.steps == expected.description.steps
    np.testing.assert_allclose(model(POINTS), expected(POINTS), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", TABLES)
def test_the_command_and_python_agree(client, fit, remote_drift, tmp_path, name):
    table, options, step_count = TABLES[name]
    table.to_csv(tmp_path / "table.csv", index=False)
    flags = [
        f"--{key.replace('_', '-')}" + ("" if value is True else f"={value}")
        for key, value in options.items()
    ]
    remote_drift("fit", "command", "table.csv", "--replace", *flags)
    expected = client.get("command")
    assert (expected.coordinates, expected.description.steps) == (["x", "y"], step_count)
    for data in [tmp_path / "table.csv", *(convert(table) for convert in FRAME_KINDS.values())]:
        model = fit(data, **options)
        assert model.description.system == expected.description.system
        assert_same_model(model, expected)


@pytest.fixture(scope="module")
def one_track(client):
    return client.fit("one", TRACKS[0], dt=DT)


@pytest.fixture(scope="module")
def three_tracks(client):
    return client.fit("three", TRACKS, dt=DT)


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file.update({name: TRACK[name] for name in TRACK} | {"rate": 8.0, "range": [0, 1]})


def write_hdf5_records(path):
    with h5py.File(path, "w") as file:
        file["run/table"] = TRACK.to_records(index=False)


def write_excel(path):
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        TRACK.to_excel(writer, index=False, startrow=2)
        writer.sheets["Sheet1"]["A1"] = "Measurements"


WRITERS = {
    "parquet": TRACK.to_parquet,
    "indexed.parquet": TRACK.set_index("t").to_parquet,
    "feather": TRACK.to_feather,
    "csv.gz": lambda path: TRACK.to_csv(path, sep=";", decimal=","),
    "classic.nc": lambda path: TRACK.set_index("t").to_xarray().to_netcdf(path, engine="scipy"),
    "nc": TRACK.set_index("t").to_xarray().to_netcdf,
    "h5": write_hdf5,
    "records.h5": write_hdf5_records,
    "mat": lambda path: scipy.io.savemat(path, {"t": TIMES, "z": TRACKS[0].T, "note": "text"}),
    "npz": lambda path: np.savez(path, t=TIMES, z=TRACKS[0]),
    "xlsx": write_excel,
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_reads_each_file_format(fit, one_track, tmp_path, suffix):
    path = tmp_path / f"track.{suffix}"
    WRITERS[suffix](path)
    assert_same_model(fit(str(path), time="t"), one_track)
    if suffix != "classic.nc":  # That format has no checksum or length to fail.
        path.write_bytes(path.read_bytes()[:300])
        with pytest.raises(driftfield.InvalidArgument, match=path.name):
            fit(path, time="t")


def test_names_the_extra_for_a_missing_library(fit, tmp_path, monkeypatch):
    write_hdf5(tmp_path / "track.h5")
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(driftfield.FailedPrecondition, match=r"driftfield\[hdf5\]"):
        fit(tmp_path / "track.h5", time="t")


def test_each_file_holds_its_own_tracks(fit, three_tracks, tmp_path):
    paths = [tmp_path / f"{index}.npy" for index in range(3)]
    for path, track in zip(paths, TRACKS, strict=True):
        np.save(path, track)
    assert_same_model(fit(paths, dt=DT), three_tracks)
    assert_same_model(fit(iter(paths), dt=DT), three_tracks)
    model = fit(TRACKS[0], dt=DT, columns=["a", "b"])
    model.append(paths[1:], dt=DT)
    assert (model.coordinates, model.description.steps) == (["a", "b"], 1197)


def test_a_large_unsorted_file_is_sent_again(fit, tmp_path):
    tracks = simulate(ornstein_uhlenbeck, np.zeros((300, 2)), 400, DT, 1.0)
    table = pd.DataFrame(np.concatenate(tracks), columns=["x", "y"])
    table = table.assign(t=np.tile(TIMES, 300), track=np.arange(300).repeat(400))
    pd.concat([table[:-2], table[-2:][::-1]]).to_csv(tmp_path / "large.csv", index=False)
    model = fit(tmp_path / "large.csv", time="t")
    assert (model.description.rows, model.description.steps) == (120_000, 300 * 399)
    assert fit(table, time="t").description.tracks == 300


ARRAY = xr.DataArray(
    TRACKS, dims=["particle", "time", "axis"], coords={"time": TIMES, "axis": ["x", "y"]}
)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (pd.concat([pd.DataFrame(track) for track in TRACKS]), {"dt": DT}),
        (pd.concat({i: pd.DataFrame(track) for i, track in enumerate(TRACKS)}), {"dt": DT}),
        (pa.Table.from_pandas(pd.concat([pd.DataFrame(track) for track in TRACKS])), {"dt": DT}),
        (pl.from_pandas(LONG.assign(particle=LABELS)).lazy(), {"time": "t"}),
        (pa.Table.from_pandas(LONG.assign(track=LABELS)).to_reader(170), {"time": "t"}),
        (LONG.assign(track=LABELS).to_records(index=False), {"time": "t"}),
        (ARRAY, {"time": "time"}),
        (ARRAY.transpose("axis", "particle", "time"), {"dt": DT}),
        (ARRAY.rename(particle="fly").transpose(..., "fly"), {"time": "time", "track": "fly"}),
        (ARRAY.to_dataset("axis").transpose("time", ...), {"time": "time"}),
        (ARRAY.drop_vars("time").rename(particle="fly").to_dataset("axis"), {"dt": DT}),
        (xr.DataArray(TRACKS), {"dt": DT}),
    ],
)
def test_finds_the_tracks(fit, three_tracks, data, options):
    assert_same_model(fit(data, **options), three_tracks)


def test_a_dimension_named_like_a_track_is_no_coordinate(fit):
    model = fit(ARRAY.sel(axis="x").transpose("time", "particle"), dt=DT)
    assert (model.info.dimension, model.description.tracks) == (1, 3)


@pytest.mark.parametrize(
    "data",
    [
        VALUES[IS_KEPT],
        VALUES.set_index(DAYS)[IS_KEPT],
        VALUES.set_index(DAYS.to_period("D"))[IS_KEPT],
        (VALUES.set_index(DAYS)[IS_KEPT][first : first + 50] for first in range(0, 400, 50)),
    ],
)
def test_dropped_rows_are_gaps(fit, data):
    with pytest.warns(driftfield.DriftfieldWarning, match="skips"):
        model = fit(data, dt=DT)
    assert model.description.steps == (IS_KEPT[1:] & IS_KEPT[:-1]).sum()
    assert model([1, 0])[0] == pytest.approx(-1, abs=0.5)


@pytest.mark.parametrize("kind", FRAME_KINDS)
def test_categorical_dates_count_in_days(fit, kind):
    table = VALUES.assign(date=pd.Categorical(DAYS))
    model = fit(FRAME_KINDS[kind](table), time="date")
    assert (model.description.system.time_unit, model.description.typical_step) == ("day", 1)


@pytest.mark.parametrize("convert", [*FRAME_KINDS.values(), pd.DataFrame.to_xarray])
def test_points_are_matched_by_name(fit, convert):
    model = fit(TRACK, time="t")
    np.testing.assert_array_equal(model(convert(TRACK[["y", "t", "x"]])), model(TRACKS[0]))
    with pytest.raises(driftfield.InvalidArgument, match="no column 'y'"):
        model(convert(TRACK[["t", "x"]]))


@pytest.mark.parametrize("kind", ["pandas", "Polars", "Arrow"])
def test_nested_columns_are_excluded(fit, one_track, kind):
    table = TRACK.assign(outline=list(TRACKS[0]))
    assert_same_model(fit(FRAME_KINDS[kind](table), time="t"), one_track)


def test_tuples_name_columns(fit, one_track):
    table = pd.concat({"nose": VALUES, "tail": -VALUES}, axis=1)
    assert_same_model(fit(table, dt=DT, columns=[("nose", "x"), ("nose", "y")]), one_track)


def test_an_append_never_matches_a_frames_columns_by_position(fit):
    with pytest.raises(driftfield.InvalidArgument, match="no column 'x1'"):
        fit(TRACKS[0], dt=DT).append(TRACK, dt=DT)


@pytest.mark.parametrize(
    "convert", [np.asarray, lambda values: values.astype(np.float32), pd.DataFrame, pl.DataFrame]
)
def test_a_sentinel_is_rejected_unless_it_is_declared(fit, convert):
    values = TRACKS[0].copy()
    values[77, 1] = -999.9
    with pytest.raises(driftfield.InvalidArgument, match=r"row 77: .* missing=-999\.9"):
        fit(convert(values), dt=DT)
    assert fit(convert(values), dt=DT, missing=-999.9).description.gap_rows == 1
    assert fit(convert(values), dt=DT, missing="NaN").description.gap_rows == 0
    assert values[77, 1] == -999.9


def test_plumed_periods_reach_the_model(fit, tmp_path):
    header = "#! FIELDS time phi\n#! SET min_phi -pi\n#! SET max_phi pi"
    np.savetxt(tmp_path / "COLVAR", TRACK[["t", "x"]], header=header, comments="")
    (phi,) = fit(tmp_path / "COLVAR", time="time").description.system.coordinates
    assert (phi.name, phi.period) == ("phi", 2 * np.pi)


def test_a_clean_frame_gets_no_warning(fit):
    with warnings.catch_warnings(action="error"):
        for data in VALUES, VALUES[100:], VALUES.iloc[list(range(0, 400, 2))]:
            fit(data, dt=DT)


def test_an_exception_in_an_iterator_of_frames_stores_nothing(client):
    def generate_frames():
        yield TRACK
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        client.fit("interrupted", generate_frames(), time="t")
    assert "interrupted" not in [info.id for info in client.models()]
