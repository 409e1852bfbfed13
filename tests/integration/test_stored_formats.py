"""Stores and exports of released formats give the results that their release recorded."""

import json
import shutil
import tarfile

import numpy as np
import pytest
from google.protobuf.json_format import MessageToDict
from harness import ROOT, Server
from raw_api import Api, make_closing, make_matrix, make_track

FORMAT_1 = ROOT / "tests/data/format-1"

# Both relative and absolute, since the data are of order 1. They allow for the rounding of another
# SIMD width, which finite-difference Jacobians and an append's linear solves amplify.
EVALUATION_TOLERANCE = 1e-7
APPEND_TOLERANCE = 1e-5

# The models of all-fields/models.tar.xz. Appending to those of REFITTED_MODELS fits all rows again.
# The result of that depends on the release's estimator, and only its counts on the stored format.
INCREMENTAL_MODELS = """thinned gaps snapshots measurement-noise proportional-noise flow trapezoid
    wall resting jumps memory angles saturation kernels hill logarithm discovered-inputs ring
    paper""".split()
REFITTED_MODELS = ["wrong-ring", "paper-eta"]
# An append recomputes the residual profiles. Under measurement noise they show the filter's
# innovations, which are white, and the recorded ones show increments, which are not.
NOISY_MODELS = ["measurement-noise", "proportional-noise"]
COUNT_FIELDS = ["rows", "tracks", "steps", "duration"]


def pack_matrices(fields):
    """Converts the values of each matrix in a request from a list, as JSON holds them, to bytes."""
    if not isinstance(fields, dict):
        return fields
    if "columns" in fields:
        return make_matrix(np.reshape(fields["values"], (-1, fields["columns"])))
    return {key: pack_matrices(value) for key, value in fields.items()}


def send_batches(api, header, batches):
    parts = [part for batch in batches for part in batch.values()]
    row_count = sum((part.get("states") or part["inputs"])["rows"] for part in parts)
    return api.send({"header": header}, *map(pack_matrices, batches), make_closing(row_count))


def to_dict(message):
    return MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


def get_results(api, model_id, points):
    description = api.get(model_id).description
    has_errors = description.has_standard_errors
    reply = api.evaluate(
        model_id, points, standard_errors=has_errors, diffusion=True, jacobians=True
    )
    evaluation = {"inside": list(reply.inside)}
    for name in ["drift", "diffusion", "jacobians"] + ["standard_errors"] * has_errors:
        values = np.frombuffer(getattr(reply, name).values)
        evaluation[name] = values.reshape(len(points), -1).tolist()
    return {"description": to_dict(description), "evaluation": evaluation}


def assert_fields_match(actual, expected, tolerance, path):
    """Compares the fields of `expected`, except messages, which a later release may reword."""
    if isinstance(expected, dict):
        for key in expected.keys() - {"message"}:
            assert_fields_match(actual[key], expected[key], tolerance, f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, pair in enumerate(zip(actual, expected, strict=True)):
            assert_fields_match(*pair, tolerance, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=tolerance, abs=tolerance / 100), path
    else:
        assert actual == expected, path


def assert_formula_matches(actual, recorded):
    """An append derives the formula anew, and this release finds more of them, with wider errors.

    Removes the fields that it compares from `recorded`.
    """
    terms = {term["term"]: term for term in actual["terms"]}
    recorded_terms = recorded.pop("terms")
    if not recorded.pop("closed_form"):
        return
    assert actual["closed_form"]
    assert list(terms) == [term["term"] for term in recorded_terms]
    for term in recorded_terms:
        difference = terms[term["term"]]["coefficient"] - term["coefficient"]
        assert abs(difference) < 0.01 * term["standard_error"]


def assert_evaluations_match(actual, expected, tolerance):
    assert actual["inside"] == expected["inside"]
    for name in expected.keys() - {"inside"}:
        np.testing.assert_allclose(actual[name], expected[name], tolerance, tolerance, err_msg=name)


def extract_archive(path, directory):
    with tarfile.open(path) as archive:
        for member in archive:
            (directory / member.name).write_bytes(archive.extractfile(member).read())
    return directory


@pytest.fixture(scope="module")
def fixture_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("format-1")
    return extract_archive(FORMAT_1 / "all-fields/models.tar.xz", directory)


def serve_store_copy(directory, tmp_path_factory):
    (store := tmp_path_factory.mktemp("server") / "store").mkdir()
    shutil.copy(directory / "models.db", store)
    return Server(store)


@pytest.fixture(scope="module")
def api(fixture_directory, tmp_path_factory):
    with serve_store_copy(fixture_directory, tmp_path_factory) as server:
        yield Api(server)


@pytest.mark.parametrize("source", ["store", "import"])
@pytest.mark.parametrize("name", INCREMENTAL_MODELS + REFITTED_MODELS)
def test_format_1_gives_recorded_results(api, fixture_directory, name, source):
    record = json.loads((fixture_directory / f"{name}.json").read_text())
    model_id = name if source == "store" else f"imported-{name}"
    if source == "import":
        api.import_model(model_id, (fixture_directory / f"{name}.model").read_bytes())

    actual, expected = get_results(api, model_id, record["points"]), record["results"]
    assert "solver_summary" not in actual["description"]
    assert_fields_match(actual["description"], expected["description"], 0, "description")
    assert_evaluations_match(actual["evaluation"], expected["evaluation"], EVALUATION_TOLERANCE)

    send_batches(api, {"model_id": model_id, "mode": "APPEND"}, [record["appended_batch"]])
    actual, expected = get_results(api, model_id, record["points"]), record["results_after_append"]
    assert "solver_summary" in actual["description"]
    description = expected["description"]
    if name in REFITTED_MODELS:
        description = {key: description[key] for key in COUNT_FIELDS}
    else:
        assert_evaluations_match(actual["evaluation"], expected["evaluation"], APPEND_TOLERANCE)
        for pair in zip(actual["description"]["equations"], description["equations"], strict=True):
            assert_formula_matches(*pair)
    if name in NOISY_MODELS:
        for profile, recorded in zip(
            actual["description"]["profiles"], description["profiles"], strict=True
        ):
            assert abs(profile["residual_autocorrelation"][1]) < 0.2
            del recorded["residual_histogram"], recorded["residual_autocorrelation"]
    assert_fields_match(actual["description"], description, APPEND_TOLERANCE, "description")


@pytest.mark.parametrize("name", ["auto", "paper", "ring"])
def test_small_format_1_models_give_recorded_drift_and_accept_appends(start_server, tmp_path, name):
    (store := tmp_path / "old").mkdir()
    shutil.copy(FORMAT_1 / "models.db", store)
    api = Api(start_server(store=store))
    api.import_model("imported", (FORMAT_1 / f"{name}.model").read_bytes())
    points, drift = np.hsplit(np.loadtxt(FORMAT_1 / f"{name}.csv", delimiter=","), 2)
    for model_id in name, "imported":
        np.testing.assert_allclose(api.drift(model_id, points), drift, rtol=1e-7, atol=1e-9)
        row_count = api.get(model_id).rows
        new_rows = make_track(100, 5, points.shape[1])
        assert api.fit(model_id, new_rows, "APPEND", options={}).rows == row_count + 100
