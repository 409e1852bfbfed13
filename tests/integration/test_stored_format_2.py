"""A store and exports of format 2 give the results that were recorded with them."""

import json

import msgpack
import numpy as np
import pytest
from driftfield import _wire
from harness import ROOT
from raw_api import Api, make_matrix
from test_stored_formats import (
    COUNT_FIELDS,
    EVALUATION_TOLERANCE,
    assert_evaluations_match,
    assert_fields_match,
    extract_archive,
    get_results,
    send_batches,
    serve_store_copy,
)

ARCHIVE = ROOT / "tests/data/format-2/models.tar.xz"
MODELS = """second-order colored-noise error-bars relative-noise covariates filtered-covariates
    groups shared-jumps scaled-jumps reflecting absorbing clipped full-diffusion given-equations
    filtered-clipped formulas trading-days""".split()
FEATURES = """correlated_noise second_order colored_noise measurement_model error_columns covariates
    jumps boundaries diffusion_matrix given_form groups partial_rows""".split()

QUERY_TOLERANCE = 1e-3  # Random normals have single precision, and differ between SIMD widths.
# In standard errors. An append runs the estimator, which a later release may improve.
APPEND_TOLERANCE = 0.5
SMOOTHED_ROW_COUNT = 20


def unpack_model(file):
    """The MessagePack value between an export's header and its checksum."""
    return msgpack.unpackb(file[24:-8], strict_map_key=False)


def run_queries(api, model_id, points, batch):
    """The results of the stored fields that an evaluation of the drift does not read."""
    name, description = f"models/{model_id}", api.get(model_id).description
    system, results = description.system, {}
    results["diffusion_errors"] = api.evaluate(
        model_id, points, diffusion=True, standard_errors=True
    ).diffusion_errors
    for group in description.groups.groups:
        law = api.evaluate(f"{model_id}/groups/{group.label}", points, diffusion=True)
        results |= {f"{group.label} drift": law.drift, f"{group.label} diffusion": law.diffusion}

    start, values = np.split(points[0], [len(system.coordinates)])
    pairs = list(zip(system.covariates, values, strict=True))
    scenario = {
        "time": values[-1] if len(values) else None,
        "covariates": [{"name": c.name, "values": [u]} for c, u in pairs if c.source != c.TIME],
    }
    options = {"duration": 2, "step": 2, "inner_step": 0.02, "paths": 16, "scenario": scenario}
    request = {"name": name, "start": start, "options": options}
    replies = api.start("SimulatePaths", [request])
    results["paths"] = next(reply.paths.states for reply in replies if reply.HasField("paths"))

    tracks = batch["tracks"]
    rows = np.reshape(tracks["states"]["values"], (tracks["states"]["rows"], -1))
    times = (
        tracks["times"]["values"] if "times" in tracks else tracks["step"] * np.arange(len(rows))
    )
    table = {"values": rows, "times": np.reshape(times, (-1, 1))}
    table = {key: make_matrix(matrix[:SMOOTHED_ROW_COUNT]) for key, matrix in table.items()}
    header = {
        "name": name,
        "track_lengths": [SMOOTHED_ROW_COUNT],
        "track_groups": tracks.get("labels"),
    }
    *_, reply = api.start("SmoothStates", [{"header": header}, {"batch": table}])
    results |= {"smoothed": reply.batch.states, "smoothed errors": reply.batch.standard_errors}
    return {key: _wire.view_matrix(matrix).tolist() for key, matrix in results.items()}


@pytest.fixture(scope="module")
def fixture_directory(tmp_path_factory):
    return extract_archive(ARCHIVE, tmp_path_factory.mktemp("format-2"))


@pytest.fixture(scope="module")
def api(fixture_directory, tmp_path_factory):
    with serve_store_copy(fixture_directory, tmp_path_factory) as server:
        yield Api(server)


def test_the_fixtures_use_every_required_feature(fixture_directory):
    models = [unpack_model((fixture_directory / f"{name}.model").read_bytes()) for name in MODELS]
    assert {version for _, version, _ in models} == {2}
    assert {name for *_, body in models for name in body["required_features"]} >= set(FEATURES)


@pytest.mark.parametrize("source", ["store", "import"])
@pytest.mark.parametrize("name", MODELS)
def test_format_2_gives_recorded_results(api, fixture_directory, name, source):
    record = json.loads((fixture_directory / f"{name}.json").read_text())
    points, batch = record["points"], record["appended_batch"]
    model_id = name if source == "store" else f"imported-{name}"
    if source == "import":
        api.import_model(model_id, (fixture_directory / f"{name}.model").read_bytes())

    actual, expected = get_results(api, model_id, points), record["results"]
    assert_fields_match(actual["description"], expected["description"], 0, "description")
    assert_evaluations_match(actual["evaluation"], expected["evaluation"], EVALUATION_TOLERANCE)
    for key, values in run_queries(api, model_id, points, batch).items():
        expected_values = record["queries"][key]
        np.testing.assert_allclose(
            values, expected_values, QUERY_TOLERANCE, QUERY_TOLERANCE / 10, err_msg=key
        )
    if source == "import":
        return

    send_batches(api, {"model_id": model_id, "mode": "APPEND", "allow_gaps": True}, [batch])
    actual, expected = get_results(api, model_id, points), record["results_after_append"]
    for key in [*COUNT_FIELDS, "order", "system", "options"]:
        assert_fields_match(actual["description"][key], expected["description"][key], 1e-9, key)
    drift, errors, inside = (
        np.array(expected["evaluation"][key]) for key in ("drift", "standard_errors", "inside")
    )
    excess = np.abs(actual["evaluation"]["drift"] - drift) - APPEND_TOLERANCE * errors
    assert excess[inside.astype(bool)].max() < EVALUATION_TOLERANCE
