"""PredictObservations and SmoothStates, with the service's own messages."""

import queue
from contextlib import suppress

import grpc
import numpy as np
import pytest
from driftfield import _wire
from raw_api import DT, Api, expect_rpc_error, make_matrix, make_track, wait_until

METHODS = "PredictObservations", "SmoothStates"
TRACK = make_track(rows=50, seed=1)


def make_filter_header(track_lengths=(50,), name="m", **fields):
    return {"header": {"name": name, "track_lengths": track_lengths} | fields}


def make_filter_batch(values=TRACK, first_row=0, times=None):
    times = DT * (first_row + np.arange(len(values))) if times is None else np.asarray(times)
    return {"batch": {"values": make_matrix(values), "times": make_matrix(times[:, None])}}


def read_field(api, method, field, *messages):
    batches = [reply.batch for reply in api.start(method, messages) if reply.HasField("batch")]
    return np.concatenate([_wire.view_matrix(getattr(batch, field)) for batch in batches])


@pytest.fixture(scope="module")
def api(server):
    api = Api(server)
    api.fit("m", make_track(rows=4000), options={})
    return api


def test_batch_boundaries_do_not_change_the_prediction(api):
    arguments = api, "PredictObservations", "mean", make_filter_header([30, 0, 20])
    whole = read_field(*arguments, make_filter_batch())
    split = read_field(*arguments, make_filter_batch(TRACK[:7]), make_filter_batch(TRACK[7:], 7))
    np.testing.assert_array_equal(whole, split)
    np.testing.assert_allclose(whole[1:30], (1 - DT) * TRACK[:29], atol=0.04)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "messages, expected",
    [
        ([], "header"),
        ([make_filter_batch()], "header"),
        ([make_filter_header(), make_filter_header()], "must hold a batch"),
        ([make_filter_header([-1, 51])], "track_lengths[0] is -1"),
        ([make_filter_header([51]), make_filter_batch()], "50 rows arrived"),
        ([make_filter_header([49]), make_filter_batch()], "more rows arrived"),
        ([make_filter_header(), make_filter_batch(np.tile(TRACK, 2))], "2 columns"),
        ([make_filter_header(), make_filter_batch(times=[0.0])], "times has 1 rows"),
        ([make_filter_header(), make_filter_batch(times=np.zeros(50))], "row 2"),
        ([make_filter_header(), make_filter_batch(np.full((50, 1), np.inf))], "row 1"),
    ],
)
def test_invalid_streams_are_rejected(api, method, messages, expected):
    with expect_rpc_error("INVALID_ARGUMENT", expected):
        list(api.start(method, messages))


def test_the_lead_must_be_positive(api):
    with expect_rpc_error("INVALID_ARGUMENT", "lead"):
        list(api.start("PredictObservations", [make_filter_header(lead=0), make_filter_batch()]))


@pytest.mark.parametrize("method", METHODS)
def test_limits_apply_before_any_row_is_sent(start_server, method):
    api = Api(start_server("--memory", "256MiB"))
    api.fit("m")
    for track_lengths, flag in ([2**62] * 4, "--max-output-rows"), ([10**7], "--memory"):
        with expect_rpc_error("RESOURCE_EXHAUSTED", flag):
            list(api.start(method, [make_filter_header(track_lengths)]))


def test_the_read_only_token_may_predict_and_smooth(start_server):
    server = start_server(env={"DRIFT_TOKEN": "full-secret", "DRIFT_READ_TOKEN": "read-secret"})
    Api(server, "full-secret").fit("m")
    messages = make_filter_header(), make_filter_batch()
    for method, field in zip(METHODS, ["mean", "states"], strict=True):
        assert read_field(Api(server, "read-secret"), method, field, *messages).shape == (50, 1)
        with expect_rpc_error("UNAUTHENTICATED"):
            read_field(Api(server), method, field, *messages)


def test_a_cancelled_call_releases_its_stream(start_server):
    api = Api(start_server("--max-streams", 1))
    api.fit("m")

    def get_status():
        call = api.start("SmoothStates", [make_filter_header(), make_filter_batch()])
        with suppress(grpc.RpcError):
            list(call)
        return call.code().name

    # Of two calls that send nothing, the later one to arrive is rejected.
    requests = queue.SimpleQueue()
    calls = [api.start("SmoothStates", iter(requests.get, None)) for _ in range(2)]
    wait_until(lambda: any(call.done() for call in calls))
    assert get_status() == "RESOURCE_EXHAUSTED"
    for call in calls:
        call.cancel()
    for _ in calls:
        requests.put(None)
    wait_until(lambda: get_status() == "OK")
