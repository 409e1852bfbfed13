"""Writes a store, exports and their results in the current format, for later releases to read.

    PYTHONPATH=build/python:tests/integration build/venv/bin/python tests/data/make_fixtures.py 2

Never replace the files of a released format. The archive, tests/data/format-N/models.tar.xz, holds
models.db, and ID.model and ID.json for each case of the fields that format N adds. The script lists
the keys of the schema to which no case of any format gives a value.
"""

import json
import re
import sys
import tarfile
import tempfile
from pathlib import Path

import fixture_cases
import format_2_cases
import numpy as np
from driftfield import _wire
from harness import ROOT, Server
from raw_api import Api
from test_stored_format_2 import run_queries, unpack_model
from test_stored_formats import get_results, send_batches

CASES_BY_FORMAT = {1: fixture_cases.CASES, 2: format_2_cases.CASES}
RELEASED_FORMATS = {1}


def choose_points(model):
    """Points in the data, near their boundary, and far outside."""
    sample = _wire.view_matrix(model.description.sample)
    points = sample[:: len(sample) // 12]
    offsets = points[:4] - sample.mean(axis=0)
    return np.vstack([points, points[:4] + 3 * offsets, points[:4] + 50 * offsets]).tolist()


def record_case(api, model_id, case, output_directory):
    model = send_batches(api, {"model_id": model_id, "mode": "CREATE"} | case.header, case.batches)
    append_header = {"mode": "APPEND", "allow_gaps": True}
    for batch in case.earlier_appends:
        send_batches(api, append_header | {"model_id": model_id}, [batch])
    exported = api.export(model_id)
    (output_directory / f"{model_id}.model").write_bytes(exported)
    points = choose_points(model)
    record = {"points": points, "results": get_results(api, model_id, points)}
    record["queries"] = run_queries(api, model_id, points, case.appended_batch)

    api.import_model("copy", exported)
    send_batches(api, append_header | {"model_id": "copy"}, [case.appended_batch])
    record["appended_batch"] = case.appended_batch
    record["results_after_append"] = get_results(api, "copy", points)
    api.delete("copy")
    (output_directory / f"{model_id}.json").write_text(json.dumps(record))


def write_archive(archive_path, cases):
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        with Server(directory / "store") as server:
            for model_id, make_case in cases.items():
                record_case(Api(server), model_id, make_case(), directory)
        paths = [server.store / "models.db", *directory.glob("*.model"), *directory.glob("*.json")]
        archive_path.parent.mkdir(parents=True, exist_ok=True)
        # Preset 9 has a 64 MiB window, in which the exports match their copies in the store.
        with tarfile.open(archive_path, "w:xz", preset=9) as archive:
            for path in sorted(paths):
                archive.add(path, path.name)


def list_used_keys(value):
    """The keys whose values are not zero or empty, at any depth."""
    if isinstance(value, dict):
        return {key for key in value if has_content(value[key])} | list_used_keys([*value.values()])
    return set().union(*map(list_used_keys, value)) if isinstance(value, list) else set()


def has_content(value):
    if isinstance(value, list) and value and isinstance(value[-1], bytes):  # A matrix.
        return any(value[-1])
    if isinstance(value, list) and value and isinstance(value[0], int):  # Indexes.
        return True
    if isinstance(value, dict | list):
        return any(map(has_content, value.values() if isinstance(value, dict) else value))
    return any(value) if isinstance(value, bytes) else bool(value)


def list_unused_keys():
    schema = (ROOT / "core/format/schema.h").read_text()
    keys = set(re.findall(r'\("(\w+)",', schema)) - {"constant_features"}  # It is never stored.
    for path in ROOT.glob("tests/data/format-*/**/models.tar.xz"):
        with tarfile.open(path) as archive:
            for member in archive:
                if member.name.endswith(".model"):
                    keys -= list_used_keys(unpack_model(archive.extractfile(member).read()))
    return sorted(keys)


if __name__ == "__main__":
    version = int(sys.argv[1])
    if version in RELEASED_FORMATS:
        sys.exit(f"format {version} is released, so its files must not change")
    write_archive(ROOT / f"tests/data/format-{version}/models.tar.xz", CASES_BY_FORMAT[version])
    print("keys without a value:", ", ".join(list_unused_keys()) or "none")
