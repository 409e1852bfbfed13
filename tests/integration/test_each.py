"""Independent fits by label, through the command, Python and the raw API."""

import io
import json

import driftfield
import numpy as np
import pandas
import pytest
import xarray
from pandas.testing import assert_frame_equal
from raw_api import Api, expect_rpc_error, make_batch, make_closing, make_header, make_track
from systems import ornstein_uhlenbeck, simulate

pytestmark = pytest.mark.filterwarnings("ignore::driftfield.DriftfieldWarning")

DT = 0.1
SCALES = {"Wild type": 1.0, "b": 2.0, "None": 0.5}


def make_frame(rows=400, track_count=2):
    """Each label has its own D, and tracks whose IDs and times the other labels have too."""
    frames = []
    for seed, (label, scale) in enumerate(SCALES.items()):
        tracks = simulate(ornstein_uhlenbeck, np.zeros((track_count, 2)), rows, DT, scale, seed)
        for index, track in enumerate(tracks):
            columns = {"line": label, "track": index, "t": np.arange(rows) / 8}
            frames.append(pandas.DataFrame(columns | {"x": track[:, 0], "y": track[:, 1]}))
    return pandas.concat(frames, ignore_index=True)


def add_constant_label(frame):
    return pandas.concat([frame, frame.head(50).assign(line="stuck", x=1.0, y=2.0)])


def read_table(text):
    names = ["error", "equation", "verdicts", "terms", "parameters", "model"]
    table = pandas.read_csv(
        io.StringIO(text),
        dtype=dict.fromkeys(["label", *names], str),
        na_values=[""],
        keep_default_na=False,
    )
    return table.fillna(dict.fromkeys(names, ""))


def test_each_label_gets_the_fit_of_its_own_rows():
    frame = make_frame()
    table = driftfield.fit_each(frame, "line", dt=DT)
    assert list(table.label) == [label for label in SCALES for _ in "xy"]
    for label, scale in SCALES.items():
        alone = driftfield.fit(frame[frame.line == label], dt=DT, columns=["x", "y"]).description
        rows = table[table.label == label]
        assert list(rows.mean_diffusion) == [each.mean_diffusion for each in alone.equations]
        assert rows.mean_diffusion.to_numpy() == pytest.approx(scale**2 / 2, rel=0.2)
        assert list(rows.tracks) == [2, 2] and list(rows.rows) == [800, 800]
        expected = {t.term: [t.coefficient, t.standard_error] for t in alone.equations[0].terms}
        assert json.loads(rows.terms.iloc[0]) == expected


def test_command_and_python_give_one_table_in_any_row_order(drift, tmp_path):
    frame = add_constant_label(make_frame())
    expected = driftfield.fit_each(frame, "line", time="t")
    frame.sort_values("t", kind="stable").to_csv(tmp_path / "a.csv", index=False)
    arguments = "fit", "m", "a.csv", "--time", "t", "--each", "line"
    result = drift(*arguments)
    assert "1 of 4 fits failed; the first is 'stuck'" in result.stderr
    table = read_table(result.stdout)
    for each in table, expected:
        each["terms"] = [text and json.loads(text) for text in each.terms]
        each["error"] = each.error.str.replace("--covariates", "covariates=")
    assert_frame_equal(table, expected, check_dtype=False, check_exact=True)
    assert list(table.error != "") == [False] * 6 + [True] * 2
    rows = json.loads(drift(*arguments, "--json").stdout)
    assert [row["equation"] for row in rows] == list(table.equation)
    assert rows[-1]["mean_diffusion"] is None
    assert json.loads(drift("list", "--json").stdout) == []
    from_path = driftfield.fit_each(tmp_path / "a.csv", "line", time="t")
    assert list(from_path.equation) == list(table.equation)


def test_given_equations_list_their_parameters(drift, tmp_path):
    frame, equation = make_frame().drop(columns="y"), "x = -rate*x"
    expected = driftfield.fit_each(frame, "line", time="t", drift_equation=equation)
    frame.to_csv(tmp_path / "a.csv", index=False)
    flags = "--time", "t", "--each", "line", "--drift-equation", equation
    table = read_table(drift("fit", "m", "a.csv", *flags).stdout)
    assert list(table.equation) == list(expected.equation) and "rate" in table.equation[0]
    parameters = list(map(json.loads, table.parameters))
    assert parameters == list(map(json.loads, expected.parameters))
    for value, standard_error in (each["rate"] for each in parameters):
        assert value == pytest.approx(0.8, abs=4 * standard_error) and standard_error < 0.2


def test_command_fails_if_every_fit_does(drift):
    text = "cell,x\n=1+1,1\n=1+1,1\n-2,1\n-2,1\n"
    result = drift("fit", "m", "-", "--dt", 1, "--each", "cell", input=text, check=False)
    assert result.returncode == 1 and "2 of 2 fits failed" in result.stderr
    assert list(read_table(result.stdout).label) == ["'=1+1", "-2"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--each", "lime"], "Did you mean 'line'"),
        (["--each", "x", "--columns", "x"], "cannot hold both"),
        (["--each", "line", "--append"], "excludes"),
        (["--keep"], "--each"),
    ],
)
def test_command_rejects(drift, tmp_path, flags, message):
    make_frame(20).to_csv(tmp_path / "a.csv", index=False)
    assert message in drift.expect_failure("fit", "m", "a.csv", "--time", "t", *flags)


def test_labels_in_npy(drift, tmp_path):
    tracks = simulate(ornstein_uhlenbeck, np.zeros((4, 1)), 200, DT, 1)
    labels = np.broadcast_to(np.array([7, 7, 7, 9])[:, None, None], tracks.shape)
    np.save(tmp_path / "a.npy", np.concatenate([labels, tracks], axis=2))
    table = read_table(drift("fit", "m", "a.npy", "--dt", DT, "--each", 1).stdout)
    assert list(table.label) == ["7", "9"] and list(table.tracks) == [3, 1]


def test_keep_stores_each_model(start_server):
    frame = add_constant_label(make_frame())
    with driftfield.Client(start_server().address) as client:
        options = {"time": "t", "keep": "m", "request_id": "r"}
        table = client.fit_each(frame, "line", **options)
        assert list(table.model[::2]) == ["m.wild-type", "m.b", "m.none", ""]
        unstored = client.fit_each(frame, "line", time="t")
        assert_frame_equal(table.assign(model=""), unstored, check_exact=True)
        assert client.get("m.b").description.equations[1].mean_diffusion == table.mean_diffusion[3]

        models = client.models()
        assert_frame_equal(client.fit_each(frame, "line", **options), table)
        again = client.fit_each(frame, "line", time="t", keep="m")
        assert all("already exists" in error for error in again.error[:6])
        assert client.models() == models
        client.fit_each(frame, "line", time="t", keep="m", replace=True)
        assert min(each.version for each in client.models()) > max(each.version for each in models)


def test_keep_rejects_before_storing(start_server):
    track = make_track()
    with driftfield.Client(start_server("--max-models", 2).address) as client:
        for labels, error, message in [
            (["A b", "a/B"], driftfield.InvalidArgument, "'A b' and 'a/B' .* 'm.a-b'"),
            (["a", "b" * 62], driftfield.InvalidArgument, "not a valid ID"),
            (["a", "b", "c"], driftfield.LimitExceeded, "--max-models"),
        ]:
            with pytest.raises(error, match=message):
                client.fit_each(dict.fromkeys(labels, track), dt=DT, keep="m")
        assert client.models() == []


def test_arrays_mappings_and_xarray_agree():
    tracks = simulate(ornstein_uhlenbeck, np.zeros((6, 1)), 300, DT, 1)
    tracks[4] = np.nan
    expected = driftfield.fit_each(tracks, dt=DT, columns=["sst"])
    assert list(expected.label) == list(range(6))
    assert list(expected.error != "") == [False] * 4 + [True, False]
    mapping = {("cell", index): track for index, track in enumerate(tracks)}
    table = driftfield.fit_each(mapping, dt=DT, columns=["sst"])
    assert list(table.label) == list(mapping)
    assert_frame_equal(table.drop(columns="label"), expected.drop(columns="label"))

    grid = xarray.DataArray(tracks.reshape(2, 3, -1), {"lat": [10.0, -5.0]}, ("lat", "lon", "time"))
    grid = grid.rename("sst").transpose("time", "lon", "lat")
    for data in grid, grid.to_dataset():
        result = driftfield.fit_each(data, ["lat", "lon"], dt=DT)
        assert result.mean_diffusion.dims == ("lat", "lon", "coordinate")
        assert list(result.lat) == [10, -5]
        np.testing.assert_array_equal(result.mean_diffusion.values.ravel(), expected.mean_diffusion)


def test_second_order_rows_are_named_by_position():
    def oscillator(state):
        return np.stack([state[..., 1], -4 * state[..., 0] - state[..., 1]], -1)

    positions = simulate(oscillator, [0, 0], 1000, 0.05, np.array([0, 1]))[:, 0]
    row = driftfield.fit_each([positions], dt=0.05, order=2, columns="x").iloc[0]
    assert (row.coordinate, row.order) == ("x", 2) and row.equation.startswith("dx_dot/dt = ")
    assert row.mean_diffusion == pytest.approx(0.5, rel=0.25)


@pytest.mark.low_memory
def test_result_is_independent_of_threads_and_spooling(start_server):
    # With 64 MiB, 2 MiB of rows stay in memory.
    tracks = simulate(ornstein_uhlenbeck, np.zeros((8, 10, 1)), 5000, DT, 1, substeps=1)
    tables = []
    for flags in ["--threads", 1, "--memory", "64MiB"], ["--threads", 3]:
        with driftfield.Client(start_server(*flags).address) as client:
            tables.append(client.fit_each(tracks, dt=DT))
    assert list(tables[0].rows) == [50_000] * 8 and not any(tables[0].error)
    assert_frame_equal(*tables, check_exact=True)


@pytest.mark.low_memory
def test_server_applies_limits_and_access_rules(start_server):
    tokens = {"DRIFT_TOKEN": "w" * 32, "DRIFT_READ_TOKEN": "r" * 32}
    server = start_server("--max-fit-rows", 100_000, "--memory", "64MiB", env=tokens)
    track = make_track()
    header, batch = make_header(""), make_batch(track, labels=["a"])

    def call(*messages, method="FitEach", token=tokens["DRIFT_TOKEN"]):
        return list(Api(server, token).start(method, messages))

    assert call(header, batch, make_closing(400))[-1].fits.fits[0].description.rows == 400
    with expect_rpc_error("PERMISSION_DENIED"):
        call(header, batch, make_closing(400), token=tokens["DRIFT_READ_TOKEN"])
    with expect_rpc_error("RESOURCE_EXHAUSTED", "--max-fit-rows"):
        call(header, *(make_batch(track, labels=[str(i)]) for i in range(251)))
    with expect_rpc_error("RESOURCE_EXHAUSTED", "--memory"):
        labels = list(map(str, range(20_000)))
        call(header, make_batch(np.zeros((20_000, 1)), labels=labels, lengths=[1] * 20_000))
    for messages, text in [
        ((header, batch), "closing message"),
        ((header, batch, make_closing(399)), "closing.rows"),
        ((header, make_batch(track)), "needs `labels`"),
        ((header, make_batch(track, labels=["a", "b"])), "2 entries for 1 segments"),
        ((header, batch, make_batch(make_track(columns=2), labels=["b"])), "2 columns"),
        ((make_header("m", "APPEND"),), "cannot append"),
    ]:
        with expect_rpc_error("INVALID_ARGUMENT", text):
            call(*messages)
    with expect_rpc_error("INVALID_ARGUMENT", "labels"):
        call(make_header("m"), batch, make_closing(400), method="FitModel")
