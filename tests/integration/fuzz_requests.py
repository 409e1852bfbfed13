"""Valid calls of every method, on the models of tests/fuzz/request_fuzzer.cc."""

import io

import numpy as np
from driftfield import _wire
from google.protobuf import proto
from harness import ROOT
from raw_api import make_batch, make_closing, make_header, make_matrix, make_track

ROW_COUNT = 60
TIMES = make_matrix(0.1 * np.arange(ROW_COUNT)[:, None])
SCENARIO = {"time": 1.0, "covariates": [{"name": "u", "values": [0.0, 1.0], "times": [0.0, 9.0]}]}

# The model's name, its dimension, its point size and the column count of its tracks.
QUERIED_MODELS = [
    ("m", 2, 2, 2),
    ("covariates", 1, 3, 2),
    ("groups", 1, 1, 1),
    ("groups/groups/p", 1, 1, 1),
    ("hidden", 2, 2, 1),
    ("given", 1, 1, 1),
]


def encode_call(method, messages):
    (stream := io.BytesIO()).write(bytes([_wire.SERVICE.methods_by_name[method].index]))
    for fields in messages:
        proto.serialize_length_prefixed(_wire.make_request(method, **fields), stream)
    return stream.getvalue()


def make_fit_calls():
    def make_call(header, batch, method="FitModel"):
        return method, [header, batch, make_closing(ROW_COUNT)]

    def make_auto_header(system=None, **options):
        system = {"coordinates": [{"name": "x", "period": 0.0}]} | (system or {})
        return make_header("a", options=options, system=system, allow_gaps=True)

    pairs = make_track(ROW_COUNT, 0, 2)
    segments = {"lengths": [40, 20], "track_ids": ["p", "q"]}
    single = make_batch(pairs[:, :1], **segments)
    labeled = make_batch(pairs[:, :1], **segments, labels=["p", "q"])
    timed = make_batch(pairs, step=None, times=TIMES)
    yield make_call(make_header("a", names="xy"), make_batch(pairs, **segments))
    yield make_call(make_header("a", options={}, allow_gaps=True), timed)
    snapshots = {"states": make_matrix(pairs), "step": 0.1}
    yield make_call(make_header("a", options={}), {"snapshots": snapshots})
    ring = {"units": [0, 0], "inputs": [{"coordinates": [0, 1]}, {"coordinates": [1, 0]}]}
    values = make_matrix(make_track(ROW_COUNT, 1, 4))
    units = {"unit": 0, "inputs": make_matrix(pairs), "values": values, "step": 0.1}
    yield make_call(
        make_header("a", options={}, system={"structure": ring}), {"unit_snapshots": units}
    )

    form = {
        "drift_equations": ["x = a*(b - x) + ..."],
        "diffusion_equations": ["x = s*exp(g*x)"],
        "initial_values": [{"parameter": "a", "value": 1.0}],
    }
    for options in [
        {"order": 2},
        {"noise_model": "NOISE_MODEL_COLORED"},
        {"exposure": 0.05, "measurement_sds": [{"coordinate": "x", "sd": 0.1}]},
        {"column_roles": {"time_step": 0.1, "time_scale": 2.0, "missing_values": ["-999"]}},
        {"form": form},
    ]:
        yield make_call(make_auto_header(**options), single)
    error_bars = {"coordinates": [{"name": "x", "error_column": "e"}]}
    rows = np.column_stack([pairs[:, 0], np.abs(pairs[:, 1]) / 10])
    yield make_call(make_auto_header(error_bars), make_batch(rows, step=None, times=TIMES))
    time = {"name": "t", "source": "TIME"}
    covariates = {"covariates": [{"name": "u", "period": 0.0}, time | {"period": 2.0}, time]}
    yield make_call(make_auto_header(covariates), timed)
    yield make_call(make_auto_header(covariates, exposure=0.05), timed)
    yield make_call(make_auto_header({"group": "line"}), labeled)
    yield make_call(make_auto_header(), labeled, "FitEach")

    appends = {
        "m": timed,
        "covariates": timed,
        "groups": labeled,
        "hidden": single,
        "given": single,
    }
    for model_id, batch in appends.items():
        yield make_call(make_header(model_id, "APPEND", options={}, request_id="r"), batch)


def make_query_calls(name, dimension, point_size, column_count):
    scenario = {"scenario": SCENARIO} if point_size > dimension else {}
    span = {"duration": 1.0, "step": 0.5} | scenario
    starts = make_matrix(make_track(2, 0, dimension))
    outputs = {"standard_errors": True, "diffusion": True, "jacobians": True}
    tolerances = {"relative_tolerance": 1e-6, "absolute_tolerance": 0.0, "max_steps": 100}
    simulation = span | {"paths": 3, "inner_step": 0.1, "exclude_fit_error": False}
    paths = {"start": [0.5] * dimension, "options": simulation, "times_once": True}
    region = {"lower": [1.0] * dimension, "upper": [9.0] * dimension}
    points = make_matrix(make_track(2))
    for method, fields in [
        ("GetModel", {}),
        ("EvaluateDrift", {"points": make_matrix(make_track(2, 0, point_size))} | outputs),
        ("IntegrateTrajectory", {"starts": starts, "options": span | tolerances}),
        ("IntegrateTrajectory", {"starts": starts, "options": {"times": [-0.5, -1.0]} | scenario}),
        ("SimulatePaths", paths),
        ("SimulatePaths", paths | {"fan": {"levels": [0.1, 0.9]}}),
        ("SimulatePaths", paths | {"first_passage": region}),
        ("FindFixedPoints", scenario and scenario | {"scan": "t", "scan_values": [1.0, 2.0]}),
        (
            "ComputeLandscape",
            {"points": points, "coordinates": [0], "skip_errors": True} | scenario,
        ),
        ("ComputeEntropyProduction", {"seed": 1} | scenario),
        ("TestMarkovProperty", {"seed": 1}),
    ]:
        yield method, [{"name": name} | fields]

    header = {"name": name, "track_lengths": [40, 20], "lead": 2}
    header["track_groups"] = ["p", "q"] if name in ("groups", "groups/draws/1") else []
    batch = {"values": make_matrix(make_track(ROW_COUNT, 0, column_count)), "times": TIMES}
    for method in "PredictObservations", "SmoothStates":
        yield method, [{"header": header}, {"batch": batch}]


def make_calls():
    """Yields (method, the fields of each message)."""
    yield from make_fit_calls()
    for name, *sizes in QUERIED_MODELS:
        yield from make_query_calls(name, *sizes)
        yield from make_query_calls(f"{name}/draws/1", *sizes)
    yield "ListModels", [{"page_size": 2, "page_token": "models/a"}]
    yield "ExportModel", [{"name": "m"}]
    yield "DeleteModel", [{"name": "given"}]
    file = (ROOT / "tests/data/format-1/paper.model").read_bytes()
    yield "ImportModel", [{"header": {"model_id": "a"}}, {"chunk": file[:99]}, {"chunk": file[99:]}]
