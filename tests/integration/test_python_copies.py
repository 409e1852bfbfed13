"""A model is a value: it can be copied, pickled and passed between processes."""

import copy
import os
import pickle
import subprocess
import sys
import time

import driftfield
import joblib
import numpy as np
import pytest
from harness import BUILD, make_environment
from systems import ornstein_uhlenbeck, simulate

DT = 0.1
TRACKS = simulate(ornstein_uhlenbeck, np.zeros((2, 1)), 500, DT, 1.0)
POINTS = np.linspace(-1, 1, 5)


def copy_through_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path)


@pytest.mark.parametrize(
    "make_copy",
    [
        lambda model, _: pickle.loads(pickle.dumps(model)),
        lambda model, _: copy.deepcopy(copy.deepcopy(model)),
        copy_through_joblib,
    ],
    ids=["pickle", "deepcopy", "joblib"],
)
def test_a_copy_is_equal_and_independent(make_copy, tmp_path):
    model = driftfield.fit(TRACKS[0], dt=DT)
    expected = model(POINTS)
    duplicate = make_copy(model, tmp_path / "model.joblib")
    assert (str(duplicate), duplicate.info) == (str(model), model.info)
    np.testing.assert_array_equal(duplicate(POINTS), expected)
    duplicate.append(TRACKS[1], dt=DT)
    assert (duplicate.id, duplicate.info.rows) == (model.id, 1000)
    np.testing.assert_array_equal(model(POINTS), expected)


def test_a_pickle_needs_no_server_and_holds_no_token(start_server):
    token = "0123456789abcdef0123"
    server = start_server(env={"DRIFT_TOKEN": token})
    with driftfield.Client(server.address, token=token) as client:
        model = client.fit("stored", TRACKS[0], dt=DT)
        client.get("stored").append(TRACKS[1], dt=DT)
        expected, serialized = model(POINTS), pickle.dumps(model)
    server.kill()
    assert token.encode() not in serialized
    restored = pickle.loads(serialized)
    assert (restored.id, restored.info.rows) == ("stored", 1000)
    np.testing.assert_array_equal(restored(POINTS), expected)


WORKER_SCRIPT = """
import multiprocessing, sys
import driftfield, joblib, numpy as np

def fit(path):
    return driftfield.fit(np.load(path), dt=0.1)

def evaluate_inherited_model():
    return model(0.5)

if __name__ == "__main__":
    method, path = sys.argv[1:]
    model = fit(path)
    if method == "joblib":
        models = joblib.Parallel(2)(joblib.delayed(fit)(path) for _ in range(2))
    else:
        with multiprocessing.get_context(method).Pool(2) as pool:
            models = pool.map(fit, [path, path])
            assert pool.apply(model, [0.5]) == model(0.5)
            assert method != "fork" or pool.apply(evaluate_inherited_model) == model(0.5)
    assert [each(0.5) for each in models] == [model(0.5)] * 2
"""


@pytest.mark.parametrize(
    ("method", "directory_name"),
    [("fork", "plain"), ("spawn", "a b%41?#'$é\n"), ("joblib", "long" * 40)],
)
def test_workers_return_models_and_leave_no_files(
    tmp_path, tmp_path_factory, method, directory_name
):
    temporary_directory = tmp_path_factory.getbasetemp() / directory_name
    temporary_directory.mkdir()
    np.save(tmp_path / "track.npy", TRACKS[0])
    (tmp_path / "script.py").write_text(WORKER_SCRIPT)
    subprocess.run(
        [sys.executable, tmp_path / "script.py", method, tmp_path / "track.npy"],
        env=make_environment({"PYTHONPATH": BUILD / "python", "TMPDIR": temporary_directory}),
        check=True,
        timeout=120,
    )
    deadline = time.monotonic() + 30
    while os.listdir(temporary_directory) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert os.listdir(temporary_directory) == []
