"""Covariates, seasons and trends, through the command."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from forced_systems import DT, YEAR, compute_annual_target, make_annual_frame, make_driven_frame
from harness import Command


def read_frame(result):
    return pd.read_csv(io.StringIO(result.stdout))


def fit_frame(drift, id, frame, *flags):
    frame.to_csv(drift.directory / f"{id}.csv", index=False)
    return json.loads(drift("fit", id, f"{id}.csv", "--json", *flags).stdout)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """The command, with the models `driven` and `annual`."""
    drift = Command(tmp_path_factory.mktemp("covariates"))
    fit_frame(drift, "driven", make_driven_frame(), "--time", "t", "--covariates", "u")
    fit_frame(drift, "annual", make_annual_frame(), "--time", "date", "--season", "year")
    return drift


def test_show_says_what_a_covariate_acts_on(fitted):
    assert "acts on the drift of x." in fitted("show", "driven").stdout
    model = json.loads(fitted("show", "annual", "--json").stdout)
    assert [(each["name"], each["period"]) for each in model["covariates"]] == [("date", YEAR)]
    assert model["verdicts"] == []


def test_eval_reads_covariates_and_dates(fitted):
    table = read_frame(fitted("eval", "driven", "-", input="u,x\n1,0.5\n9,0.5\n"))
    assert list(table.columns) == ["x", "u", "drift_x", "inside"]
    assert table.drift_x[0] == pytest.approx(1.5, abs=0.15)
    assert list(table.inside) == [1, 0]
    assert "'u'" in fitted.expect_failure("eval", "driven", "-", input="x\n1\n")

    table = read_frame(
        fitted("eval", "annual", "-", input="date,x\n2030-01-01,0\n,0\n2030-07-02,0\n")
    )
    np.testing.assert_allclose(table.drift_x, [0.3, np.nan, -0.3], atol=0.06)


def test_predict_uses_the_covariates_of_rows_without_values(fitted):
    frame = make_driven_frame(500, seed=2)
    hidden = frame.assign(x=frame.x.where(frame.index < 5))[["u", "t", "x"]]
    table = read_frame(fitted("predict", "driven", "-", input=hidden.to_csv(index=False)))
    assert np.std(table.predicted_x - frame.x) < 0.5 < np.std(frame.x) / 2


def test_paths_take_constants_series_and_dates(fitted):
    path = "--from", 0, "--duration", 10, "--step", 5
    table = read_frame(fitted("integrate", "driven", *path, "--covariates", "u=1"))
    assert table.x.iloc[-1] == pytest.approx(2, abs=0.15)

    (fitted.directory / "series.csv").write_text("t,u\n100,1\n105,1\n105.1,-1\n110,-1\n")
    series = "--covariate-series", "series.csv"
    table = read_frame(fitted("simulate", "driven", *path, *series, "--fan"))
    assert list(table.t) == [100, 105, 110]
    np.testing.assert_allclose(table.mean_x, [0, 2, -2], atol=0.2)
    error = fitted.expect_failure("simulate", "driven", *path, *series, "--start-time", 102)
    assert "covariate 'u' ends at the time 110" in error
    assert "--covariates" in fitted.expect_failure("simulate", "driven", *path)

    path = "--from", 0, "--duration", 60, "--step", 60
    assert "--start-time" in fitted.expect_failure("integrate", "annual", *path)
    table = read_frame(fitted("integrate", "annual", *path, "--start-time", "2030-05-13"))
    assert table.x.iloc[-1] == pytest.approx(compute_annual_target(["2030-07-02"])[0], abs=0.3)


def test_fixed_points_scan_a_covariate_or_the_time(fitted):
    table = read_frame(fitted("fixed-points", "driven", "--scan", "u=-1:1:3"))
    assert list(table.u) == [-1, 0, 1]
    assert (abs(table.x - 2 * table.u) < 4 * table.se_x).all()
    assert (
        abs(table.restoring_rate - 1) < table.restoring_rate_high - table.restoring_rate_low
    ).all()
    assert read_frame(fitted("fixed-points", "annual")).date.max() == pytest.approx(YEAR)
    assert "'w'" in fitted.expect_failure("fixed-points", "driven", "--scan", "w")


def test_an_append_inherits_the_covariates_and_needs_the_times(drift):
    frame = make_driven_frame().drop(columns="t")
    fit_frame(drift, "m", frame[:2500], "--dt", DT, "--covariates", "u", "--trend")
    frame[2500:].to_csv(drift.directory / "rest.csv", index=False)
    append = "fit", "m", "rest.csv", "--dt", DT, "--append", "--json"
    assert "--continue" in drift.expect_failure(*append)
    model = json.loads(drift(*append, "--continue").stdout)
    assert model["covariates"][1]["highest"] == pytest.approx(399.9)
    assert model["equations"][0]["inputs"] == ["x", "u"]


def test_rows_without_a_covariate_are_counted_and_named(drift):
    frame = make_driven_frame(1000)
    frame.loc[10:14, "u"] = np.nan
    model = fit_frame(drift, "m", frame, "--time", "t", "--covariates", "u")
    assert model["gap_rows"] == model["read"]["missing_value"] == 5
    assert any("'u' is missing in 5 rows" in notice for notice in model["read"]["notices"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--covariates", "w"), "'w'"),
        (("--covariates", "constant"), "covariate 'constant' is 1 in every row"),
        (("--season", 1000), "--season is 1000, which is longer than the record"),
        (("--season", "year"), "needs a column of dates"),
        (("--trend", "--method", "paper"), "the trend cannot be combined with the paper's"),
    ],
)
def test_refusals_name_the_cause(drift, flags, message):
    make_driven_frame(200).assign(constant=1).to_csv(drift.directory / "d.csv", index=False)
    assert message in drift.expect_failure(
        "fit", "m", "d.csv", "--time", "t", "--columns", "x", *flags
    )


def test_a_season_refuses_a_fixed_step_across_missing_dates(drift):
    make_annual_frame().drop(range(100, 200)).to_csv(drift.directory / "d.csv", index=False)
    assert "--time" in drift.expect_failure("fit", "m", "d.csv", "--dt", 1, "--season", 365)
