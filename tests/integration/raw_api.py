"""The service's own messages, with none of a client's checks, splitting or retries."""

import queue
import re
import subprocess
import time
import urllib.request
from contextlib import contextmanager
from functools import cache

import grpc
import numpy as np
import pytest
from driftfield import _wire
from google.protobuf import message_factory
from harness import BIN, make_environment
from systems import ornstein_uhlenbeck, simulate

DT = 0.1

# The paper's method with every hyperparameter fixed, which is the fastest fit.
QUICK = {
    "method": "METHOD_PAPER",
    "paper": {"kernel_bandwidth": 20, "markov_bandwidth": 0.1, "ridge": 1e-4, "centres": 20},
}


@cache
def make_track(rows=400, seed=0, columns=1):
    """Its drift is -x."""
    return simulate(ornstein_uhlenbeck, np.zeros(columns), rows, DT, 1, seed, substeps=1)


def make_matrix(values):
    values = np.asarray(values, dtype="<f8")
    return {"rows": values.shape[0], "columns": values.shape[1], "values": values.tobytes()}


def make_header(id, mode="CREATE", names=(), options=QUICK, **fields):
    system = {"coordinates": [{"name": name} for name in names]}
    return {"header": {"model_id": id, "mode": mode, "system": system, "options": options} | fields}


def make_batch(states, **fields):
    return {"tracks": {"states": make_matrix(states), "step": DT} | fields}


def make_closing(rows):
    return {"closing": {"rows": rows}}


@contextmanager
def expect_rpc_error(code, *substrings):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert caught.value.code().name == code, caught.value.details()
    for substring in substrings:
        assert substring in caught.value.details()


def wait_until(condition, timeout=30):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, "timed out waiting for the condition"
        time.sleep(0.01)


def expect_start_failure(*flags, env=None):
    """The message of a driftd that must fail to start."""
    command = [BIN / "driftd", *map(str, flags)]
    result = subprocess.run(
        command, env=make_environment(env), capture_output=True, text=True, timeout=30
    )
    assert result.returncode > 0
    return result.stderr


METRICS = "--metrics-listen", "127.0.0.1:0"


def read_metrics(server):
    """By name and labels, of a server that was started with METRICS."""
    pattern = re.compile(r"metrics on (127.0.0.1:\d+)\W")
    wait_until(lambda: pattern.search(server.read_log()))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{pattern.findall(server.read_log())[-1]}/metrics") as page:
        lines = [line.rsplit(" ", 1) for line in page.read().decode().splitlines()]
    return {name: float(value) for name, value in lines if not name.startswith("#")}


class Api:
    def __init__(self, server, token=None, credentials=None):
        address = getattr(server, "address", server)
        options = [
            ("grpc.max_receive_message_length", -1),
            ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),  # A connection of its own.
        ]
        self.metadata = [("authorization", f"Bearer {token}")] if token else None
        if credentials:
            self.channel = grpc.secure_channel(address, credentials, options)
        else:
            self.channel = grpc.insecure_channel(address, options)

    def start(self, method, messages, timeout=300):
        """Any call, from dicts of fields. Returns the iterator of its replies."""
        reply = _wire.SERVICE.methods_by_name[method].output_type
        stub = self.channel.stream_stream(
            f"/{_wire.SERVICE.full_name}/{method}",
            request_serializer=lambda fields: _wire.make_request(
                method, **fields
            ).SerializeToString(),
            response_deserializer=message_factory.GetMessageClass(reply).FromString,
        )
        return stub(iter(messages), timeout=timeout, metadata=self.metadata)

    def call(self, method, **fields):
        """Returns the last reply."""
        return list(self.start(method, [fields]))[-1]

    def send(self, *messages):
        return list(self.start("FitModel", messages))[-1].model

    def fit(self, id, states=None, mode="CREATE", **fields):
        states = make_track() if states is None else states
        step = _wire.compute_rows_per_batch(states.shape[1])
        batches = [
            make_batch(states[first : first + step]) for first in range(0, len(states), step)
        ]
        return self.send(make_header(id, mode, **fields), *batches, make_closing(len(states)))

    def get(self, id):
        return self.call("GetModel", name=f"models/{id}")

    def ids(self):
        return [model.name.removeprefix("models/") for model in self.call("ListModels").models]

    def delete(self, id):
        self.call("DeleteModel", name=f"models/{id}")

    def evaluate(self, id, points=((-1,), (0,), (1,)), **fields):
        return self.call("EvaluateDrift", name=f"models/{id}", points=make_matrix(points), **fields)

    def drift(self, id, *points):
        return _wire.view_matrix(self.evaluate(id, *points).drift).tolist()

    def export(self, id):
        return b"".join(reply.chunk for reply in self.start("ExportModel", [{"name": id}]))

    def import_model(self, id, file, chunk=1 << 20, **fields):
        chunks = [{"chunk": file[first : first + chunk]} for first in range(0, len(file), chunk)]
        return next(self.start("ImportModel", [{"header": {"model_id": id} | fields}, *chunks]))


class OpenFit:
    """A FitModel stream that stays open until it is closed or cancelled."""

    def __init__(self, api, *messages):
        self._queue = queue.SimpleQueue()
        self.call = api.start("FitModel", iter(self._queue.get, None))
        self.call.add_done_callback(lambda _: self._queue.put(None))
        self.send(*messages)

    def send(self, *messages):
        for message in messages:
            self._queue.put(message)

    def result(self):
        return list(self.call)[-1].model
