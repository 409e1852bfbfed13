"""Each form in which Python users hold the same data gives the same model, or a clear error."""

import re

import driftfield
import numpy as np
import pandas as pd
import pytest
from driftfield import Snapshots, Structure, Track, UnitSnapshots
from systems import ornstein_uhlenbeck, simulate

DT = 0.125
TRACKS = simulate(ornstein_uhlenbeck, np.zeros((3, 2)), 400, DT, 1.0)
TIMES = DT * np.arange(400)
TRACK = TRACKS[0]
POINTS = TRACK[::20]
FRAME = pd.DataFrame(
    {
        "cell": np.repeat(["a", "b", "c"], 400),
        "t": np.tile(TIMES, 3),
        "x": TRACKS[..., 0].ravel(),
        "y": TRACKS[..., 1].ravel(),
    }
)
TRACK_FRAME = FRAME[:400][["x", "y"]]
DATES = pd.Timestamp("2020-03-01", tz="Europe/Paris") + pd.to_timedelta(TIMES, "D")


@pytest.fixture(scope="module")
def fit(server):
    with driftfield.Client(server.address) as client:
        yield lambda data, **options: client.fit("m", data, replace=True, **options)


def yield_reused_buffer(track):
    buffer = np.empty((50, 2))
    for buffer[:] in np.split(track, 8):
        yield buffer


def split_into_chunks(frame):
    return (frame[first : first + 170] for first in range(0, len(frame), 170))


FORMS = {
    "list": (TRACKS, lambda: (list(TRACKS), {"dt": DT})),
    "times for all": (TRACKS, lambda: (TRACKS, {"time": TIMES})),
    "times for each": (TRACKS, lambda: (list(TRACKS), {"time": [TIMES, TIMES + 8, TIMES]})),
    "Track": (TRACKS, lambda: ((Track(each, time=TIMES) for each in TRACKS), {})),
    "frame": (TRACKS, lambda: (FRAME, {"time": "t", "track": "cell"})),
    "shuffled": (
        TRACKS,
        lambda: (FRAME.sample(frac=1, random_state=0), {"time": "t", "track": "Cell"}),
    ),
    "indexed": (TRACKS, lambda: (FRAME.set_index(["cell", "t"]), {"time": "t", "track": "cell"})),
    "frame numbers": (
        TRACKS,
        lambda: (FRAME.assign(t=FRAME.t / DT), {"time": "t", "dt": DT, "track": "cell"}),
    ),
    "interleaved chunks": (
        TRACKS,
        lambda: (split_into_chunks(FRAME.sort_values("t")), {"time": "t", "track": "cell"}),
    ),
    "shuffled chunks": (
        TRACKS,
        lambda: (
            (chunk.sample(frac=1, random_state=0) for chunk in split_into_chunks(FRAME)),
            {"time": "t", "track": "cell"},
        ),
    ),
    "particle column": (
        TRACKS,
        lambda: (FRAME.rename(columns={"cell": "particle"}), {"time": "t"}),
    ),
    "track in the index": (
        TRACKS,
        lambda: (FRAME.set_index("cell").rename_axis("Track ID")[["x", "y"]], {"dt": DT}),
    ),
    "list of frames": (
        TRACKS,
        lambda: ([frame for _, frame in FRAME.groupby("cell")], {"time": "t"}),
    ),
    "newest first": (TRACK, lambda: (FRAME[:400].set_index("t")[::-1], {"dt": DT})),
    "newest date first": (
        TRACK,
        lambda: (TRACK_FRAME.assign(Date=DATES.astype(str))[::-1], {"dt": DT}),
    ),
    "array of times": (TRACK, lambda: (TRACK_FRAME[::-1], {"time": TIMES[::-1]})),
    "column order": (TRACK, lambda: (np.asfortranarray(TRACK), {"dt": DT})),
    "big-endian": (TRACK, lambda: (TRACK.astype(">f8"), {"dt": DT})),
    "list of rows": (TRACK, lambda: (TRACK.tolist(), {"dt": DT, "columns": ["x", "y"]})),
    "row by row": (TRACK, lambda: (iter(TRACK), {"dt": DT, "columns": ["x", "y"]})),
    "reused buffer": (TRACK, lambda: (yield_reused_buffer(TRACK), {"dt": DT})),
    "dates as index": (TRACK, lambda: (TRACK_FRAME.set_index(DATES)[::-1], {})),
    "dates as text": (TRACK, lambda: (TRACK_FRAME.assign(at=DATES.astype(str)), {"time": "at"})),
    "durations": (TRACK, lambda: (TRACK_FRAME.set_index(pd.to_timedelta(TIMES, "s")), {})),
    "nullable": (TRACK, lambda: (TRACK_FRAME.convert_dtypes(), {"dt": DT})),
    "series": (TRACK[:, :1], lambda: (TRACK_FRAME.x, {"dt": DT})),
    "ragged": (
        [TRACK[:99, :1], TRACK[99:, :1]],
        lambda: ([TRACK[:99, 0], TRACK[99:, 0]], {"dt": DT}),
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_gives_the_same_model(fit, form):
    reference_data, make = FORMS[form]
    reference = fit(reference_data, dt=DT)
    points = POINTS[:, : reference.info.dimension]
    expected = reference(points)
    data, options = make()
    model = fit(data, **options)
    assert model.description.steps == reference.description.steps
    np.testing.assert_allclose(model(points), expected, rtol=1e-6, atol=1e-9)


def test_a_long_track_stays_one_track(fit):
    track = np.cumsum(np.random.default_rng(0).normal(size=300_000))
    with pytest.warns(driftfield.DriftfieldWarning):
        model = fit([track, track[:200_000]], time=[np.arange(300_000), np.arange(200_000)])
    assert (model.description.tracks, model.description.steps) == (2, 499_998)


def test_append_continues_only_a_track_with_an_id(fit):
    for name, steps in ("run", 399), ("", 398):
        model = fit(Track(TRACK[:300], id=name), dt=DT)
        model.append(Track(TRACK[300:], id=name), dt=DT)
        assert model.description.steps == steps


def test_missing_values_are_gaps(fit):
    masked = np.ma.array(TRACK, mask=False)
    masked[7, 1] = np.ma.masked
    nullable = TRACK_FRAME.convert_dtypes()
    nullable.loc[7, "y"] = pd.NA
    for data in masked, nullable, masked.filled(np.nan):
        assert fit(data, dt=DT).description.gap_rows == 1
    with pytest.raises(driftfield.InvalidArgument):
        fit(masked, dt=DT, allow_gaps=False)


def test_columns_are_matched_by_name(fit):
    with pytest.warns(driftfield.DriftfieldWarning, match="excluded t "):
        model = fit(FRAME, dt=DT, track="cell")
    assert model.coordinates == ["x", "y"]
    np.testing.assert_array_equal(model(TRACK_FRAME[["y", "x"]]), model(TRACK))
    np.testing.assert_array_equal(model(TRACK_FRAME[["y", "x"]].iloc[5]), model(TRACK[5]))
    assert fit(TRACK_FRAME.set_index(DATES)).description.system.time_unit == "day"


@pytest.mark.parametrize(
    "extra",
    [{"Time (s)": TIMES**1.01}, {"step": range(400)}, {"n": TIMES}, {"particle_id": 7}],
)
def test_time_and_id_columns_are_not_coordinates(fit, extra):
    with pytest.warns(driftfield.DriftfieldWarning, match=re.escape(*extra)):
        assert fit(TRACK_FRAME.assign(**extra), dt=DT).coordinates == ["x", "y"]


def test_dropped_rows_get_a_warning(fit):
    with pytest.warns(driftfield.DriftfieldWarning, match="index goes back or skips"):
        fit(TRACK_FRAME.drop([5, 90]), dt=DT)


def test_a_shuffled_index_gets_a_warning(fit):
    with pytest.warns(driftfield.DriftfieldWarning, match="index is not in order"):
        model = fit(TRACK_FRAME.set_axis(np.random.default_rng(0).permutation(400)), dt=DT)
    assert model.description.steps == 399


def test_a_frame_with_a_track_id_continues_in_an_append(fit):
    frame = FRAME.sort_values("t")
    model = fit(Track(frame[:600], id="run"), time="t", track="cell")
    model.append(Track(frame[600:], id="run"), time="t", track="cell")
    assert model.description.steps == 1197


def test_finds_a_sentinel_anywhere_in_a_long_array(fit):
    random = np.random.default_rng(0)
    values = random.normal(size=(200_000, 3))
    for row in 0, 199_999, *random.integers(200_000, size=4):
        damaged = values.copy()
        damaged[row, row % 3], damaged[row - 1, 0] = 9999, np.nan
        with pytest.raises(driftfield.InvalidArgument, match=f"row {row}: column 'x{row % 3 + 1}'"):
            fit(damaged, dt=DT)


def test_snapshots(fit):
    starts = np.random.default_rng(1).normal(size=(40_000, 2))  # Not the seed of the noise.
    snapshots = simulate(ornstein_uhlenbeck, starts, 4, DT, 1.0)
    assert fit(Snapshots(snapshots), dt=DT)([1, -1]) == pytest.approx([-1, 1], abs=0.1)
    partial = UnitSnapshots(0, snapshots[:, 0, :1], snapshots[:, :, 0], dt=DT)
    model = fit(partial, structure=Structure([0, 0], [[0], [1]]))
    assert model([1, -1]) == pytest.approx([-1, 1], abs=0.15)
    assert "poor_fit" not in [verdict.kind for verdict in model.description.verdicts]


@pytest.mark.filterwarnings("ignore::driftfield.DriftfieldWarning")
@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (TRACK, {}, "give dt="),
        (TRACK, {"time": TIMES[1:]}, "400 rows"),
        (TRACK, {"time": TIMES, "dt": DT}, "counts frames"),
        (TRACK + 1j, {"dt": DT}, "complex"),
        (list(TRACK), {"dt": DT}, "say which"),
        (iter(TRACK), {"dt": DT}, "say which"),
        ("track.csv", {"dt": DT}, "cannot open track.csv"),
        ([], {"dt": DT}, "no rows"),
        (TRACK, {"dt": DT, "periodic": {"phi": 1}}, "phi"),
        (FRAME, {"time": "t", "track": "cel"}, "Did you mean 'cell'"),
        (FRAME.rename(columns={"cell": "well"}), {"time": "t"}, "row 400: .* track='well'"),
        (FRAME.drop(columns="cell"), {"dt": DT}, "same 't' as row 0"),
        (FRAME[:400], {"time": "t", "dt": DT}, "counts frames"),
        (FRAME[:400], {"dt": 0}, "dt is 0"),
        (np.zeros(400), {"dt": pd.Timedelta("1s")}, "dt is Timedelta"),
        (FRAME[:400], {"time": "t", "columns": [1]}, "no column '1'"),
        (FRAME[:400], {"time": "t", "repeats": "all"}, "expected one of 'first', 'last'"),
        (FRAME[:400], {"time": "t", "skip": 1}, "applies to text files"),
        (TRACK, {"dt": DT, "backward": True}, "not to arrays"),
        (Track(FRAME[:400].drop(9), id="a"), {"dt": DT}, "not one track"),
        (iter([FRAME[200:400], FRAME[:200]]), {"time": "t"}, "cannot be sorted"),
        (FRAME, {"time": "t", "track": "cell", "columns": ["x", "cell"]}, "column 'cell'"),
        (TRACK_FRAME.assign(at="03/04/2020"), {"time": "at"}, "day_first=True"),
        (
            TRACK_FRAME.assign(t=np.where(TIMES == 1, np.nan, TIMES)),
            {"time": "t", "allow_gaps": False},
            "1 row.* no time",
        ),
    ],
)
def test_rejects_invalid_input(fit, data, options, message):
    with pytest.raises(driftfield.InvalidArgument, match=message):
        fit(data, **options)


@pytest.mark.filterwarnings("ignore::driftfield.DriftfieldWarning")
@pytest.mark.parametrize("has_times", [False, True])
def test_later_frames_of_a_list_are_read_as_the_first_is(fit, has_times):
    """Plain frames take a fast path, and the others among them must not."""
    tracks = TRACKS.reshape(12, 100, 2).copy()
    tracks[5, 7, 0] = np.nan
    frames = [pd.DataFrame({"x": x, "t": TIMES[:100], "y": y}) for x, y in tracks.swapaxes(1, 2)]
    frames[3] = frames[3][["y", "t", "x"]]
    if has_times:
        frames[8] = frames[8].sample(frac=1, random_state=0).reset_index(drop=True)
    else:
        frames = [frame.drop(columns="t") for frame in frames]
    options = {"time": "t"} if has_times else {"dt": DT}
    expected = fit(tracks, dt=DT)(TRACKS[0])
    np.testing.assert_allclose(fit(frames, **options)(TRACKS[0]), expected, rtol=1e-9)
    frames[10].loc[4, "y"] = -999
    with pytest.raises(driftfield.InvalidArgument, match="'y' holds -999"):
        fit(frames, **options)


def test_predict_masks_the_missing_values_of_an_array(fit):
    model, marked, masked = fit(TRACKS, dt=DT), TRACKS[0].copy(), TRACKS[0].copy()
    marked[30, 1], masked[30, 1] = -999, np.nan
    np.testing.assert_array_equal(
        model.predict(marked, missing=-999).mean, model.predict(masked).mean
    )
    assert marked[30, 1] == -999


def test_transposed_array_gets_advice(fit):
    rows = np.random.default_rng(0).standard_normal((2, 100))
    with (
        pytest.warns(driftfield.DriftfieldWarning, match=r"give data\.T"),
        pytest.raises(driftfield.LimitExceeded),
    ):
        fit(rows, dt=1)
