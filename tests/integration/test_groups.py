"""One model of several groups: its tests, intervals and queries, through Python and the command."""

import io
import json
import pickle

import driftfield
import numpy as np
import pandas
import pytest
from grouped_systems import simulate_groups
from raw_api import Api, expect_rpc_error, make_batch, make_closing, make_header, make_track
from scipy.signal import lfilter

pytestmark = pytest.mark.filterwarnings("ignore::driftfield.DriftfieldWarning")

ROLES = {"time": "t", "track": "track", "group": "group"}
FLAGS = "--time", "t", "--track", "track", "--group", "group"
VARIED = {"offset_sd": 0.3, "log_diffusion_sd": 0.3}


@pytest.fixture(scope="module")
def frame():
    """The second group has an offset of 1, and twice the D."""
    differences = {"group_offsets": [0, 1], "group_log_diffusions": [0, np.log(2)]}
    frame, _ = simulate_groups([12, 12], 500, 1, **differences, **VARIED)
    return frame.assign(group=frame.group.map({0: "wild type", 1: "<mutant>"}))


@pytest.fixture(scope="module")
def model(frame):
    return driftfield.fit(frame, **ROLES)


def test_finds_and_measures_differences(model):
    analysis = model.description.groups
    assert [(each.label, each.tracks) for each in analysis.groups] == [
        ("wild type", 12),
        ("<mutant>", 12),
    ]
    assert analysis.test.drift_p_value < 1e-3 and analysis.test.diffusion_p_value < 1e-3
    differences = analysis.differences_to_frame().set_index("term")
    for term, expected in {"1": 1, "x": 0, "log D": np.log(2)}.items():
        assert differences.low[term] < expected < differences.high[term]
        assert differences.high[term] - differences.low[term] < 1
    assert analysis.variations[0].log_diffusion_between_tracks == pytest.approx(0.3, abs=0.12)
    assert not model.description.equations[0].state_dependent_diffusion

    x = np.linspace(-0.5, 1.5, 5)
    for label, offset, diffusion in ("wild type", 0, 0.5), ("<mutant>", 1, 1):
        law = model.select_group(label)
        result = law.evaluate(x, standard_errors=True, diffusion=True)
        assert (np.abs(result.drift[:, 0] - (offset - x)) < 3 * result.standard_errors[:, 0]).all()
        assert result.standard_errors.max() < 0.25
        assert result.diffusion.ravel() == pytest.approx(diffusion, rel=0.25)
        assert law.description.equations[0].mean_diffusion == pytest.approx(
            result.diffusion[0, 0, 0], rel=0.02
        )
        paths = law.simulate(offset, 50, 0.5, paths=20, seed=1)
        assert paths.states.mean() == pytest.approx(law.fixed_points()[0].position[0], abs=0.15)


def test_variation_between_tracks_is_no_difference_between_groups():
    """If each step counted as a replicate, most of these p-values would be under 0.05."""
    p_values = []
    for seed in range(20):
        frame, _ = simulate_groups([4, 4], 300, seed, offset_sd=0.8, log_diffusion_sd=0.5)
        test = driftfield.fit(frame, **ROLES).description.groups.test
        p_values += [test.drift_p_value, test.diffusion_p_value]
    assert np.mean(np.less(p_values, 0.05)) <= 0.15
    assert 0.35 < np.mean(p_values) < 0.65


def test_calendar_gaps_give_the_variance_per_total_time():
    frame, _ = simulate_groups([4, 4], 1500, 0)
    row = frame.groupby("track").cumcount()
    step = frame.t.iloc[1] - frame.t.iloc[0]
    model = driftfield.fit(frame.assign(t=step * (row + 2 * (row // 5))), **ROLES)
    diffusion = model.evaluate([0.0], diffusion=True).diffusion.item()
    assert diffusion == pytest.approx(0.5 * 5 / 7, rel=0.07)
    assert float(model.description.equations[0].diffusion_formula.sympy) == pytest.approx(diffusion)


def test_gaps_make_no_replicates():
    frame, _ = simulate_groups([1, 1], 1000, 0, **VARIED)
    frame = frame.assign(frame=frame.index)[frame.index % 200 > 20].drop(columns="t")
    model = driftfield.fit(frame, dt=0.05, track="track", group="group")
    assert model.description.tracks == 10
    assert [each.tracks for each in model.description.groups.groups] == [1, 1]
    assert not model.description.groups.test.has_replicates


@pytest.mark.parametrize("position", [0, 2000])
def test_a_track_without_steps_is_no_replicate(position):
    frame, _ = simulate_groups([1, 1], 1000, 0, **VARIED)
    row = frame[:1].assign(track=7)
    expected = driftfield.fit(frame, **ROLES).description.groups
    frame = pandas.concat([frame[:position], row, frame[position:]])
    actual = driftfield.fit(frame, **ROLES).description.groups
    assert not actual.test.has_replicates
    assert actual.test.drift_p_value == pytest.approx(expected.test.drift_p_value, rel=0.1)


def make_track_frame(tracks):
    """Two groups, of alternate rows of `tracks`."""
    track, step = np.indices(tracks.shape).reshape(2, -1)
    columns = {"group": track % 2, "track": track, "t": 0.05 * step, "x": tracks.ravel()}
    return pandas.DataFrame(columns)


@pytest.mark.parametrize("shape, start_range", [((8, 300), 0), ((20, 100), 0), ((60, 50), 100)])
def test_random_walks_are_not_confined_by_their_offsets(shape, start_range):
    random, confined_count = np.random.default_rng(0), 0
    for _ in range(10):
        starts = random.uniform(0, start_range, (shape[0], 1))
        frame = make_track_frame(starts + random.normal(0, 0.22, shape).cumsum(axis=1))
        confined_count += bool(driftfield.fit(frame, **ROLES).description.equations[0].inputs)
    assert confined_count <= 1


def test_a_confined_group_differs_from_a_free_one():
    tracks = np.random.default_rng(0).normal(0, 0.22, (8, 1000)).cumsum(axis=1)
    tracks[1::2] = lfilter([1, -1], [1, -0.95], tracks[1::2])
    model = driftfield.fit(make_track_frame(tracks), **ROLES)
    for label, slope in ("0", 0), ("1", -1):
        assert np.diff(model.select_group(label)([[0], [1]]).ravel()) == pytest.approx(
            slope, abs=0.3
        )


@pytest.mark.parametrize("row_count, center_range", [(1000, 20), (300, 100)])
def test_separate_traps_have_one_linear_law(row_count, center_range):
    frame, _ = simulate_groups([4, 4], row_count, 0)
    frame["x"] += np.random.default_rng(0).uniform(0, center_range, 8)[frame.track]
    description = driftfield.fit(frame, **ROLES).description
    constant, slope = description.equations[0].terms
    assert (constant.term, slope.term) == ("1", "x") and not description.verdicts
    assert slope.coefficient == pytest.approx(-1, abs=0.5)


def test_a_larger_diffusion_is_not_taken_for_jumps():
    random, shape = np.random.default_rng(0), (10, 4000)
    sds = np.sqrt(2 * 0.05 * np.resize([0.05, 1], (10, 1)))
    jumps = (random.random(shape) < 0.2 * 0.05) * random.normal(0, 2.5, shape)
    tracks = lfilter([1], [1, -0.98], sds * random.standard_normal(shape) + jumps)
    description = driftfield.fit(make_track_frame(tracks), **ROLES).description
    assert [verdict.kind for verdict in description.verdicts] == ["outliers"]
    estimate = description.equations[0].jumps
    assert estimate.rate == pytest.approx(0.2, abs=3 * estimate.rate_standard_error)


def test_a_groups_diffusion_terms_have_its_own_error():
    frame, _ = simulate_groups([4, 4], 2000, 0, dt=0.02, group_log_diffusions=[-2.3, -0.7])
    model = driftfield.fit(frame.assign(x=np.exp(frame.x)), **ROLES)
    equation = model.select_group("0").description.equations[0]
    (term,) = equation.diffusion_terms
    (shared_term,) = model.description.equations[0].diffusion_terms
    assert term.standard_error / term.coefficient < 0.05
    assert shared_term.standard_error / shared_term.coefficient > 0.3  # The groups differ widely.


def test_a_label_may_look_like_a_draw(drift, frame):
    labels = frame.group.map({"wild type": "draws", "<mutant>": "a/draws/b"})
    frame.assign(group=labels).to_csv(drift.directory / "data.csv", index=False)
    drift("fit", "m", "data.csv", *FLAGS)
    for label in labels.unique():
        assert f"'{label}'" in drift("show", "m", "--group", label).stdout
        assert drift("fixed-points", f"m/groups/{label}/draws/1").stdout
    assert "the stored model is 'm'" in drift.expect_failure("export", "m/groups/draws", "file")


def test_thousands_of_short_tracks():
    frame, truth = simulate_groups([1] * 2000, 25, 2, dt=0.1, offset_sd=1.5, log_diffusion_sd=0.6)
    description = driftfield.fit(frame.drop(columns="track"), time="t", group="group").description
    (equation,), analysis = description.equations, description.groups
    (slope,) = (term for term in equation.terms if term.term == "x")
    assert slope.standard_error < 0.16
    assert abs(slope.coefficient + 1) < 2 * slope.standard_error  # Without groups it is -0.2.
    assert equation.mean_diffusion == pytest.approx(0.5, rel=0.06)
    assert analysis.variations[0].log_diffusion_between_groups == pytest.approx(0.6, rel=0.1)
    departures = analysis.to_frame()
    for term, expected in ("1", truth.offset), ("log D", np.log(truth.diffusion / 0.5)):
        rows = departures[departures.term == term]
        errors = rows.value.to_numpy() - expected
        assert errors.std() < 0.5 * expected.std()
        assert 0.9 < np.mean(np.abs(errors) < 1.96 * rows.standard_error.to_numpy()) < 0.99


def test_rows_get_their_own_groups_law(model, frame):
    points = frame.iloc[::-997]
    tracks = frame[frame.track.isin([0, 23]) & (frame.t < 1)].sort_values("t", kind="stable")
    drift, prediction, smoothing = model(points), model.predict(tracks), model.smooth(tracks)
    for label in "wild type", "<mutant>":
        law, rows = pickle.loads(pickle.dumps(model.select_group(label))), tracks.group == label
        np.testing.assert_allclose(drift[points.group == label], law(points[points.group == label]))
        np.testing.assert_allclose(prediction.sd[rows], law.predict(tracks[rows]).sd)
        np.testing.assert_allclose(smoothing.states[rows], law.smooth(tracks[rows]).states)
    with pytest.warns(driftfield.DriftfieldWarning, match="shared law"):
        model(points[["x"]])
    with pytest.raises(driftfield.NotFound, match="no group 'mutant'.*'<mutant>'"):
        model(points.assign(group="mutant"))


def test_a_group_does_not_give_the_shared_formulas(model):
    assert model.description.equations[0].drift_formula.sympy
    equation = model.select_group("<mutant>").description.equations[0]
    assert (equation.drift_formula.sympy, equation.diffusion_formula.sympy) == ("", "")


def test_groups_exclude_covariates(frame):
    with pytest.raises(driftfield.InvalidArgument, match="cannot be combined with covariates"):
        driftfield.fit(frame.assign(u=np.sin(frame.t)), **ROLES, covariates=["u"])


def test_mapping_of_arrays(model, frame):
    data = {
        label: rows.x.to_numpy().reshape(12, -1, 1)
        for label, rows in frame.groupby("group", sort=False)
    }
    test = driftfield.fit(data, dt=0.05, group="line").description.groups.test
    assert test.drift_p_value == pytest.approx(
        model.description.groups.test.drift_p_value, rel=0.01
    )


def test_append_brings_a_new_group(model, frame):
    grown = driftfield.fit(frame[frame.track < 12], **ROLES)
    assert grown.description.groups.test.drift_p_value == 1
    grown.append(frame[frame.track >= 12], time="t", track="track")
    assert grown.description.groups.differences == model.description.groups.differences
    with pytest.raises(driftfield.InvalidArgument, match="group"):
        grown.append(frame.drop(columns="group"), time="t", track="track")


def test_result_is_independent_of_threads(model, frame, start_server):
    with driftfield.Client(start_server("--threads", 1).address) as client:
        analysis = client.fit("m", frame, **ROLES).description.groups
    assert analysis.differences == model.description.groups.differences


def test_command(drift, tmp_path, model, frame):
    frame.to_csv(tmp_path / "a.csv", index=False)
    assert "<mutant> / wild type" in drift("fit", "m", "a.csv", *FLAGS).stdout
    drift("export", "m", "m.drift")
    drift("import", "copy", "m.drift")
    shown = json.loads(drift("show", "copy", "--json").stdout)
    assert shown["group_test"]["drift_p_value"] == model.description.groups.test.drift_p_value
    assert [each["label"] for each in shown["groups"]] == ["wild type", "<mutant>"]

    def read(*arguments, **options):
        return pandas.read_csv(io.StringIO(drift(*arguments, **options).stdout))

    mutant = model.select_group("<mutant>")
    table = read("eval", "copy", "-", input="group,x\n<mutant>,0.5\n,1\nwild type,0\n")
    expected = [mutant(0.5), np.nan, model.select_group("wild type")(0)]
    np.testing.assert_allclose(table.drift_x, expected)
    assert (
        read("eval", "m", "-", "--group", "<mutant>", input="x\n0.5\n").drift_x[0]
        == table.drift_x[0]
    )
    assert "shared law" in drift("eval", "m", "-", input="x\n0.5\n").stderr
    path = read(
        "integrate", "m", "--group", "<mutant>", "--from", 0, "--duration", 20, "--step", 20
    )
    assert path.x.iloc[-1] == pytest.approx(mutant.fixed_points()[0].position[0], abs=1e-3)
    np.testing.assert_allclose(read("predict", "m", "a.csv").sd_x, model.predict(frame).sd[:, 0])

    drift("report", "m", "m.html")
    page = (tmp_path / "m.html").read_text()
    assert "group_differences" in page and "<mutant>" not in page
    assert "no group 'wild'" in drift.expect_failure("fixed-points", "m", "--group", "wild")
    assert "law of one group" in drift.expect_failure("delete", "m/groups/wild type")
    for flags in ["--order", 2], ["--method", "paper"], ["--measurement-sd", "x=0.1"]:
        assert "--group cannot be combined" in drift.expect_failure(
            "fit", "n", "a.csv", *FLAGS, *flags
        )


def test_command_queries_of_one_law(drift, tmp_path, frame):
    frame.to_csv(tmp_path / "a.csv", index=False)
    drift("fit", "m", "a.csv", *FLAGS)
    points = "group,x\n<mutant>,0.5\n"
    expected = drift("eval", "m/groups/<mutant>/draws/3", "-", input=points).stdout
    assert drift("eval", "m/draws/3", "-", input=points).stdout == expected
    assert drift("eval", "m", "-", input=points).stdout != expected
    assert "--group selects" in drift("density", "m", "-", input=points).stderr

    drift("fit", "pooled", "a.csv", "--time", "t", "--track", "track", "--columns", "x")
    pooled = json.loads(drift("show", "pooled", "--json").stdout)
    assert pooled["group_test"] is None
    assert pooled.keys() == json.loads(drift("show", "m", "--json").stdout).keys()


def test_frames_with_groups_in_draws_and_densities(model):
    points = pandas.DataFrame({"group": ["<mutant>"], "x": [0.5]})
    expected = model.select_group("<mutant>").draw(3)(0.5)
    assert model.draw(3).evaluate(points).drift[0, 0] == expected
    with pytest.warns(driftfield.DriftfieldWarning, match="'group' is not read"):
        model.landscape(points, standard_errors=False)


def test_draw_of_the_shared_law_refuses_to_filter_groups(model, frame):
    rows = frame[:100]
    for method in model.draw(3).predict, model.draw(3).smooth:
        with pytest.raises(driftfield.FailedPrecondition, match="select the group first"):
            method(rows)
    prediction = model.select_group("wild type").draw(3).predict(rows)
    assert np.isfinite(prediction.log_likelihood).all()


def test_errors_of_short_tracks_include_the_offsets_variance():
    """Tracks of 0.7 relaxation times barely distinguish offsets from a restoring force."""
    z_scores = []
    for seed in range(30):
        frame, _ = simulate_groups([100, 100], 15, seed, offset_sd=0.4, log_diffusion_sd=0.4)
        result = driftfield.fit(frame, **ROLES).select_group(0).evaluate(1, standard_errors=True)
        z_scores.append((result.drift + 1) / result.standard_errors)
    assert np.sqrt(np.mean(np.square(z_scores))) < 1.4


def test_server_checks_labels(server):
    header, track = make_header("m", options={}), make_track()
    header["header"]["system"]["group"] = "line"
    for batch, text in [
        (make_batch(track), "no labels"),
        (make_batch(track, labels=[""]), "not empty"),
        (make_batch(track, labels=["a\nb"]), "control characters"),
    ]:
        with expect_rpc_error("INVALID_ARGUMENT", text):
            list(Api(server).start("FitModel", [header, batch, make_closing(400)]))
