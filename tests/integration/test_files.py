"""A file gives the same model however NumPy, pandas or a spreadsheet saved it."""

import gzip
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from harness import BIN, Command, make_environment
from systems import hopf, simulate

DAYS = 600


@pytest.fixture(scope="module")
def frame():
    """A row a day. Whole numbers of 1/1024 are exact in float32 too."""
    states = np.round(1024 * simulate(lambda x: 0.1 * hopf(x), [1, 0], DAYS, 1, 0.1)) / 1024
    return pd.DataFrame({"t": np.arange(DAYS), "x": states[:, 0], "y": states[:, 1]})


def fit_and_evaluate(drift, content, *flags):
    (drift.directory / "data").write_bytes(
        content.encode() if isinstance(content, str) else content
    )
    read = json.loads(drift("fit", "m", "data", "--json", *flags).stdout)["read"]
    assert (read["rows"], read["used"]) == (DAYS, DAYS)
    result = drift("eval", "m", "-", input="1,0\n0,-0.8\n")
    return np.loadtxt(io.StringIO(result.stdout), delimiter=",", skiprows=1)[:, 2:4]


@pytest.fixture(scope="module")
def expected_drift(tmp_path_factory, frame):
    drift = Command(tmp_path_factory.mktemp("clean"))
    return fit_and_evaluate(drift, frame.to_csv(index=False), "--time", "t")


def save_to_bytes(save, array, **options):
    file = io.BytesIO()
    save(file, array, **options)
    return file.getvalue()


def format_with_dates(frame, date_format):
    dates = pd.date_range("2023-01-01", periods=DAYS).strftime(date_format)
    return frame.assign(t=dates).to_csv(index=False)


def format_with_date_parts(frame):
    dates = pd.date_range("2023-01-01", periods=DAYS)
    return frame[["x", "y"]].assign(year=dates.year, month=dates.month, day=dates.day).to_csv()


BY_TIME = ("--time", "t")
BY_STEP = ("--dt", 1)
FORMS = {
    "pandas index": (lambda f: f.to_csv(), BY_TIME),
    "pandas, no names": (lambda f: pd.DataFrame(f[["x", "y"]].to_numpy()).to_csv(), BY_STEP),
    "time left out": (lambda f: f.to_csv(index=False), BY_STEP),
    "European": (lambda f: f.to_csv(sep=";", decimal=",", lineterminator="\r\n"), BY_TIME),
    "Unicode text": (lambda f: f.to_csv(sep="\t", index=False).encode("utf-16"), BY_TIME),
    "aligned": (lambda f: f.to_string(float_format="%.10f"), BY_TIME),
    "savetxt": (lambda f: save_to_bytes(np.savetxt, f, header="t x y"), BY_TIME),
    "no header": (lambda f: save_to_bytes(np.savetxt, f), BY_STEP),
    "gzip": (lambda f: gzip.compress(f.to_csv().encode()), BY_TIME),
    "shuffled": (lambda f: f.sample(frac=1, random_state=0).to_csv(index=False), BY_TIME),
    "shuffled, index": (lambda f: f.sample(frac=1, random_state=0).to_csv(), BY_TIME),
    "shuffled, step": (lambda f: f.sample(frac=1, random_state=0).to_csv(index=False), BY_STEP),
    "month first": (lambda f: format_with_dates(f, "%m/%d/%Y"), BY_TIME),
    "newest first": (lambda f: f[::-1].to_csv(index=False), BY_TIME),
    "day first": (lambda f: format_with_dates(f, "%d/%m/%y"), BY_TIME),
    "compact dates": (lambda f: format_with_dates(f, "%Y%m%d"), BY_TIME),
    "date parts": (lambda f: format_with_date_parts(f), ("--time", "year,month,day")),
    "date parts, step": (lambda f: format_with_date_parts(f), BY_STEP),
    "currency": (lambda f: f.assign(x=f.x.map("${}".format)).to_csv(index=False), BY_TIME),
    "age": (lambda f: f.assign(t=900 - f.t)[::-1].to_csv(), (*BY_TIME, "--backward")),
    "rounded": (lambda f: f.assign(t=f.t // 10 * 10).to_csv(index=False), BY_TIME),
    "frames": (lambda f: f.assign(t=4 * f.t).to_csv(), (*BY_TIME, "--time-scale", "1/4")),
    "npy": (lambda f: save_to_bytes(np.save, np.asfortranarray(f[["x", "y"]], ">f4")), BY_STEP),
    "npy.gz": (lambda f: gzip.compress(save_to_bytes(np.save, f.to_numpy())), ("--time", "x1")),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_model(drift, frame, expected_drift, form):
    save, flags = FORMS[form]
    assert fit_and_evaluate(drift, save(frame), *flags) == pytest.approx(expected_drift, rel=1e-6)


def test_a_fit_accounts_for_every_row(drift, frame):
    with_gaps = frame.astype(float)
    with_gaps.loc[[5, 6, 300], "y"] = np.nan
    with_gaps.loc[100, "t"] = np.nan
    result = drift(
        "fit", "m", "-", "--time", "t", input=with_gaps.assign(who="me").to_csv(index=False)
    )
    assert "600 rows in 1 track: 596 used, 4 excluded (3 with a missing value, 1 with no time)" in (
        result.stdout
    )
    assert "excluded who (text)" in result.stderr


def test_a_constant_column_is_named(drift, frame):
    text = frame.assign(depth=0).to_csv(index=False)
    assert "depth" in drift.expect_failure("fit", "m", "-", "--time", "t", input=text)


def test_the_first_of_several_files_is_not_taken_for_the_id(drift, frame):
    for name in "a.csv", "b.csv":
        frame.to_csv(drift.directory / name)
    assert "name comes first" in drift.expect_failure("fit", "a.csv", "b.csv", *BY_TIME)


def test_wide_format_has_one_track_per_row(drift, frame):
    tracks = frame.x.to_numpy(copy=True).reshape(6, 100)
    tracks[2, 60:] = np.nan
    np.savetxt(drift.directory / "wide.txt", tracks)
    assert "--wide" in drift.expect_failure("fit", "m", "wide.txt", "--dt", 1)
    assert "560 rows in 6 tracks" in drift("fit", "m", "wide.txt", "--dt", 1, "--wide").stdout


def test_each_column_may_be_a_track(drift, frame):
    tracks = frame.x.to_numpy().reshape(6, 100)
    np.savetxt(drift.directory / "rows.txt", tracks)
    np.savetxt(drift.directory / "columns.txt", tracks.T)
    by_row = drift("fit", "a", "rows.txt", *BY_STEP, "--wide", "--json")
    by_column = drift("fit", "b", "columns.txt", *BY_STEP, "--track-per-column", "--json")
    expected, actual = (json.loads(result.stdout) for result in (by_row, by_column))
    assert actual["read"]["tracks"] == 6
    assert actual["equations"] == expected["equations"]


def test_late_error_or_unsorted_row_in_a_large_file(remote_drift):
    values = np.random.default_rng(0).normal(size=150_000)
    lines = [f"{i},{x}\n" for i, x in enumerate(values)]
    fit = ("fit", "large", "-", "--time", 1, "--json")
    assert "line 150001" in remote_drift.expect_failure(
        *fit, input="".join(lines) + "150000,broken\n"
    )
    assert "large" not in remote_drift("list").stdout
    model = json.loads(remote_drift(*fit, input="".join(lines[1:] + lines[:1])).stdout)
    assert (model["rows"], model["steps"]) == (150_000, 149_999)


def measure_peak_bytes(drift, *arguments):
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", script, BIN / "drift", *map(str, arguments)]
    return 1024 * int(subprocess.check_output(command, env=make_environment(drift.env)).split()[-1])


@pytest.mark.long
@pytest.mark.parametrize("flags", [(), ("--backward",)])
def test_memory_does_not_grow_with_a_sorted_file(remote_drift, flags):
    noise = np.random.default_rng(0).normal(size=(500_000, 2))
    part = "".join(f"{x},{y}\n" for x, y in noise)
    peaks = []
    for copies in (4, 24):
        path = remote_drift.directory / "long.csv"
        path.write_text(part * copies)
        peaks.append(
            measure_peak_bytes(remote_drift, "fit", "long", path, "--dt", 1, "--replace", *flags)
        )
    assert peaks[1] < peaks[0] + 20e6  # The further rows hold 160 MB.
