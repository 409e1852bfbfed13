"""Valid and invalid requests, on both kinds of store."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import Server
from raw_api import (
    DT,
    QUICK,
    Api,
    OpenFit,
    expect_rpc_error,
    make_batch,
    make_closing,
    make_header,
    make_matrix,
    make_track,
)

both_methods = pytest.mark.parametrize("options", [QUICK, {}], ids=["paper", "auto"])


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def server(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("server")
    store = directory / "store"
    if request.param == "postgresql":
        store = request.getfixturevalue("postgres").create_database()
    server = Server(store, log_directory=directory)
    yield server
    assert server.stop() == 0, server.read_log()


@pytest.fixture
def api(server):
    api = Api(server)
    yield api
    for id in api.ids():
        api.delete(id)


def make_track_containing(value):
    states = make_track().copy()
    states[17, 0] = value
    return states


def make_stream(*batches, rows=400):
    return [make_header("kept", "REPLACE", ["x"]), *batches, make_closing(rows)]


BAD_STREAMS = {
    "nan": (
        make_stream(make_batch(make_track()), make_batch(make_track_containing(np.nan))),
        "batch 2",
        "row 418",
        "'x'",
        "NaN",
    ),
    "infinity": (make_stream(make_batch(make_track_containing(np.inf))), "row 18", "'x'", "finite"),
    "shape": (
        make_stream({"tracks": {"states": make_matrix(make_track()) | {"rows": 7}, "step": 1}}),
        "7 x 1",
    ),
    "negative shape": (
        make_stream(
            {
                "tracks": {
                    "states": make_matrix(make_track()) | {"rows": -400, "columns": -1},
                    "step": 1,
                }
            }
        ),
        "states has the shape",
    ),
    "dimension": (make_stream(make_batch(make_track(columns=2))), "2 columns"),
    "zero step": (make_stream(make_batch(make_track(), step=0)), "step", "positive"),
    "no step": (make_stream(make_batch(make_track(), step=None)), "step, or times"),
    "few times": (
        make_stream(make_batch(make_track(), step=None, times=make_matrix([[0]]))),
        "times has 1 rows",
    ),
    "falling times": (
        make_stream(
            make_batch(make_track(), step=None, times=make_matrix(-np.arange(400)[:, None]))
        ),
        "row 2",
        "increase",
    ),
    "lengths": (make_stream(make_batch(make_track(), lengths=[100, 200])), "add up to 300"),
    "negative length": (make_stream(make_batch(make_track(), lengths=[-1, 400, 1])), "lengths[0]"),
    "track ids": (make_stream(make_batch(make_track(), track_ids=["a", "b"])), "track_ids"),
    "snapshots": (
        make_stream({"snapshots": {"states": make_matrix(make_track()[:7]), "step": 1}}),
        "four",
    ),
    "no header": ([make_batch(make_track()), make_closing(400)], "first message"),
    "two headers": (make_stream(make_header("other")), "after the header"),
    "no closing": (make_stream(make_batch(make_track()))[:-1], "closing message"),
    "nothing": ([], "header"),
    "lost batch": (make_stream(make_batch(make_track()), rows=800), "800", "400 rows arrived"),
    "id": ([make_header("Kept")], "model_id", "'Kept'", "starts with a letter"),
    "mode": ([make_header("kept", 9)], "mode"),
    "method": ([make_header("kept", "REPLACE", options={"method": 9})], "method"),
    "request id": ([make_header("kept", "REPLACE", request_id="r" * 129)], "request_id"),
}


@pytest.mark.parametrize("case", BAD_STREAMS)
def test_a_bad_stream_is_rejected_and_changes_nothing(api, case):
    messages, *substrings = BAD_STREAMS[case]
    before = api.fit("kept")
    with expect_rpc_error("INVALID_ARGUMENT", *substrings):
        api.send(*messages)
    assert api.get("kept") == before


@both_methods
@pytest.mark.parametrize(
    "states, word", [(make_track()[:3], "few"), (np.ones((400, 1)), "constant")]
)
def test_degenerate_data_are_rejected(api, options, states, word):
    with expect_rpc_error("INVALID_ARGUMENT", word):
        api.fit("none", states, options=options)
    assert api.ids() == []


def test_a_cancelled_stream_stores_nothing(api, server):
    fit = OpenFit(api, make_header("cancelled"), make_batch(make_track()))
    api.fit("other")
    fit.call.cancel()
    assert api.fit("cancelled").rows == 400


def test_a_nan_is_a_gap_on_request(api):
    assert (
        api.fit("gappy", make_track_containing(np.nan), allow_gaps=True).description.gap_rows == 1
    )


def test_an_existing_id_is_rejected_before_any_data(api):
    api.fit("taken")
    with expect_rpc_error("ALREADY_EXISTS", "'taken'"):
        OpenFit(api, make_header("taken")).result()


def test_one_of_two_concurrent_creations_succeeds(api):
    first, second = (OpenFit(api, make_header("raced"), make_batch(make_track())) for _ in range(2))
    first.send(make_closing(400))
    winner = first.result()
    second.send(make_closing(400))
    with expect_rpc_error("ALREADY_EXISTS"):
        second.result()
    assert api.get("raced") == winner


def test_not_found_suggests_the_closest_id(api):
    api.fit("lorenz")
    api.fit("enso")
    for call in api.get, api.delete, api.export, api.evaluate:
        with expect_rpc_error("NOT_FOUND", "did you mean 'lorenz'?"):
            call("lornez")


def test_bad_points_are_rejected(api):
    api.fit("m")
    for points, word in ([[0, 0]], "columns"), ([[0], [np.nan]], "finite"):
        with expect_rpc_error("INVALID_ARGUMENT", word):
            api.evaluate("m", points)


def test_pagination_is_stable_under_deletion(api):
    for id in "abcde":
        api.fit(id)
    first = api.call("ListModels", page_size=2)
    api.delete("b")
    second = api.call("ListModels", page_size=3, page_token=first.next_page_token)
    assert [model.name[-1] for model in (*first.models, *second.models)] == list("abcde")
    assert second.next_page_token == ""
    with expect_rpc_error("INVALID_ARGUMENT", "page_token"):
        api.call("ListModels", page_token="nonsense")


@both_methods
@pytest.mark.parametrize("seed", range(3))
def test_batch_boundaries_do_not_change_a_model(api, options, seed):
    random = np.random.default_rng(seed)
    tracks = {name: make_track(700, seed + i, 2) for i, name in enumerate("abc")}
    single_batch = make_batch(
        np.concatenate([*tracks.values()]), lengths=[700] * 3, track_ids=[*tracks]
    )
    api.send(make_header("whole", options=options), single_batch, make_closing(2100))

    segments = [
        [make_batch(segment, track_ids=[name]) for segment in np.split(states, cuts)]
        for name, states in tracks.items()
        for cuts in [np.sort(random.integers(1, 700, 6))]
    ]
    interleaved = [segment for turn in zip(*segments, strict=True) for segment in turn]
    api.send(make_header("segments", options=options), *interleaved, make_closing(2100))
    points = random.normal(size=(20, 2))
    assert api.drift("segments", points) == api.drift("whole", points)


@both_methods
def test_concurrent_appends_all_apply_and_do_not_block_readers(api, options):
    versions = {api.fit("m", options=options).version}
    with ThreadPoolExecutor(6) as pool:
        appends = [
            pool.submit(api.fit, "m", make_track(100, seed), "APPEND", options={})
            for seed in range(6)
        ]
        seen = {}
        while not all(append.done() for append in appends):
            reply = api.evaluate("m")
            assert seen.setdefault(reply.model_version, reply.drift) == reply.drift
    assert sorted(append.result().rows for append in appends) == list(range(500, 1001, 100))
    assert seen.keys() <= versions | {append.result().version for append in appends}


@pytest.mark.parametrize("mode", ["CREATE", "REPLACE", "APPEND"])
def test_a_retry_counts_once(api, mode):
    if mode != "CREATE":
        api.fit("m")
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: api.fit("m", mode=mode, request_id="r"), range(3)))
    assert results == [api.fit("m", mode=mode, request_id="r")] * 3
    assert api.get("m").rows == (800 if mode == "APPEND" else 400)
    with expect_rpc_error("INVALID_ARGUMENT", "request_id", "different data"):
        api.fit("m", make_track(seed=1), mode, request_id="r")


def test_a_failed_append_does_not_consume_its_request_id(api):
    api.fit("m")
    with expect_rpc_error("INVALID_ARGUMENT"):
        api.fit("m", make_track_containing(np.nan), "APPEND", request_id="r")
    assert api.fit("m", mode="APPEND", request_id="r").rows == 800


@pytest.mark.parametrize(
    "fields, substring",
    [
        ({"names": ["y"]}, "'y' instead of 'x'"),
        ({"names": ["x", "y"]}, "the new data have x, y"),
        ({"system": {"coordinates": [{"name": "x", "period": 6}]}}, "no period"),
        ({"system": {"structure": {"units": [0], "inputs": [{"coordinates": [0]}]}}}, "structure"),
        ({"system": {"time_unit": "hour"}}, "'day'"),
        ({"options": {"method": "METHOD_AUTO"}}, "its method is paper"),
        ({"options": {"paper": {"centres": 21}}}, "centres is 20"),
    ],
)
def test_an_append_that_differs_is_rejected(api, fields, substring):
    before = api.fit("m", system={"coordinates": [{"name": "x"}], "time_unit": "day"})
    with expect_rpc_error("FAILED_PRECONDITION", substring):
        api.fit("m", mode="APPEND", **fields)
    assert api.get("m") == before


def test_an_append_needs_a_model_or_allow_missing(api):
    with expect_rpc_error("NOT_FOUND"):
        api.fit("m", mode="APPEND")
    assert [api.fit("m", mode="APPEND", allow_missing=True).rows for _ in range(2)] == [400, 800]


def test_an_append_fails_if_the_system_was_replaced(api):
    api.fit("m", names=["x"])
    append = OpenFit(api, make_header("m", "APPEND", ["x"]), make_batch(make_track()))
    replaced = api.fit("m", mode="REPLACE", names=["y"])
    append.send(make_closing(400))
    with expect_rpc_error("FAILED_PRECONDITION", "cannot append"):
        append.result()
    assert api.get("m") == replaced


def test_short_paths_are_batched(api):
    api.fit("m")
    request = {"name": "m", "starts": make_matrix(np.linspace(-1, 1, 500)[:, None])}
    request["options"] = {"duration": 2 * DT, "step": DT}
    *replies, last = api.start("IntegrateTrajectory", [request])
    assert [path for reply in replies for path in reply.paths.paths] == list(range(500))
    assert len(replies) < 100
    assert len(last.summaries.summaries) == 500
