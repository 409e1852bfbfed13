"""Each limit, just below and far above; and clients that are slow, idle or disconnected."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from raw_api import (
    METRICS,
    Api,
    OpenFit,
    expect_rpc_error,
    make_batch,
    make_closing,
    make_header,
    make_matrix,
    make_track,
    read_metrics,
    wait_until,
)

# A fit of many seconds.
SLOW = {"method": "METHOD_PAPER", "paper": {"centres": 2000}}


def expect_limit_error(flag):
    return expect_rpc_error("RESOURCE_EXHAUSTED", flag)


def make_long_track(rows, columns=1):
    return np.resize(make_track(10_000, 0, columns), (rows, columns))


def integrate(api, starts=1, duration=1, step=1):
    options = {"duration": duration, "step": step}
    request = {"name": "m", "starts": make_matrix(np.ones((starts, 1))), "options": options}
    return api.start("IntegrateTrajectory", [request])


def simulate(api, duration=1, step=1, timeout=300, **options):
    request = {"name": "m", "start": [0], "options": {"duration": duration, "step": step} | options}
    return api.start("SimulatePaths", [request], timeout)


def wait_for_metric(server, name, value):
    wait_until(lambda: read_metrics(server)[f"driftfield_{name}"] == value)


@pytest.mark.parametrize(
    "flag, limit, below, above",
    [
        ("--max-coordinates", 2, (400, 2), (400, 50)),
        ("--max-fit-rows", 400, (400, 1), (401, 1)),
        ("--max-fit-size", "8KiB", (1024, 1), (1025, 1)),
        ("--max-model-size", "100KB", (400, 1), (10_000, 3)),
    ],
)
def test_the_limits_of_a_fit(start_server, flag, limit, below, above):
    api = Api(start_server(flag, limit))
    before = api.fit("m", make_long_track(*below))
    with expect_limit_error(flag):
        api.fit("m", make_long_track(*above), "REPLACE")
    assert api.get("m") == before


def test_the_command_takes_its_limits_from_the_environment(drift):
    np.save(drift.directory / "rows.npy", make_track())
    fit = "fit", "m", "rows.npy", "--dt", 0.1
    assert "DRIFT_MAX_FIT_ROWS" in drift.expect_failure(*fit, env={"DRIFT_MAX_FIT_ROWS": 399})
    assert "--threads" in drift.expect_failure(*fit, env={"DRIFT_THREADS": "many"})
    drift(*fit, env={"DRIFT_MAX_FIT_ROWS": 400})


def test_the_limit_on_models(start_server):
    api = Api(start_server("--max-models", 2))
    api.fit("a")
    api.fit("b")
    for create in lambda: api.fit("c"), lambda: api.import_model("c", api.export("a")):
        with expect_limit_error("--max-models"):
            create()
    api.fit("b", mode="REPLACE")
    api.delete("a")
    api.fit("c")


def test_the_limits_of_a_request(start_server):
    api = Api(start_server("--max-points", 10, "--max-output-rows", 100, "--max-steps", 100_000))
    api.fit("m")
    assert len(api.drift("m", np.zeros((10, 1)))) == 10
    for call in integrate(api, 10, 9), simulate(api, 9, paths=10):
        assert sum(sum(reply.paths.lengths) for reply in call) == 100
    with expect_limit_error("--max-points"):
        api.evaluate("m", np.zeros((11, 1)))
    for substring, call in [
        ("--max-points", integrate(api, 11)),
        ("--max-points", simulate(api, paths=2**62)),
        ("--max-output-rows", integrate(api, 1, 100)),
        ("--max-output-rows", simulate(api, 1e14, paths=10)),
        ("100000", simulate(api, inner_step=1e-6, max_steps=2**62)),
    ]:
        with expect_limit_error(substring):
            list(call)


def test_an_oversize_message_is_not_treated_as_end_of_stream(server):
    api = Api(server)
    messages = (
        make_header("big"),
        make_batch(make_track()),
        make_batch(np.zeros((2_200_000, 1))),
        make_closing(400),
    )
    with pytest.raises(Exception, match="over the limit of 16 MiB|larger than max"):
        api.send(*messages)
    assert "big" not in api.ids()


@pytest.mark.low_memory
def test_low_memory_spools_rows_and_rejects_oversize_requests(start_server, server):
    small = start_server("--memory", "64MiB", "--max-scratch", "4MiB", *METRICS)
    api = Api(small)
    for each in api, Api(server):
        each.fit("m", make_long_track(100_000), "REPLACE")
    assert api.drift("m") == Api(server).drift("m")
    with expect_limit_error("--max-scratch"):
        api.fit("large", make_long_track(1_000_000))
    with expect_limit_error("--memory"):
        api.evaluate("m", np.zeros((1_000_000, 1)))
    with expect_limit_error("--memory"):
        ids = [f"track {i}" for i in range(100_000)]
        api.send(
            make_header("named"),
            make_batch(make_long_track(100_000), lengths=[1] * len(ids), track_ids=ids),
        )

    fit = OpenFit(api, make_header("open"), make_batch(make_long_track(100_000)))
    wait_until(lambda: read_metrics(small)["driftfield_scratch_bytes"] > 0)
    assert not list(small.store.glob("spool*"))
    fit.call.cancel()
    wait_for_metric(small, "scratch_bytes", 0)


def open_idle_streams(api):
    return [OpenFit(api), OpenFit(api, make_header("idle"), make_batch(make_track()))]


def test_idle_streams_block_no_other_call(start_server):
    server = start_server("--max-streams", 2, *METRICS)
    api = Api(server)
    api.fit("m")
    idle = open_idle_streams(api)
    wait_for_metric(server, "uploads_open", 2)
    with expect_limit_error("--max-streams"):
        api.fit("third")
    assert len(api.drift("m")) == 3
    assert list(integrate(api))[-1].summaries.summaries
    assert not any(fit.call.done() for fit in idle)


def test_idle_streams_time_out(start_server):
    server = start_server("--idle-timeout", 2, *METRICS)
    api = Api(server)
    api.fit("m")
    idle = open_idle_streams(api)
    unread = integrate(api, 1, 1, 2e-8)
    next(unread)
    for fit in idle:
        with expect_limit_error("--idle-timeout"):
            fit.result()
    for name in "uploads_open", "downloads_open", 'memory_reserved_bytes{use="downloads"}':
        wait_for_metric(server, name, 0)
    assert api.ids() == ["m"]


def test_fits_queue_and_cancellation_releases_the_slot(start_server):
    server = start_server("--max-fits", 1, *METRICS)
    api = Api(server)
    api.fit("m")
    slow = OpenFit(
        api,
        make_header("slow", options=SLOW),
        make_batch(make_long_track(200_000, 3)),
        make_closing(200_000),
    )
    wait_for_metric(server, "fits_running", 1)
    queued = OpenFit(api, make_header("queued"), make_batch(make_track()), make_closing(400))
    assert next(queued.call).progress.stage == "waiting for other fits"
    assert len(api.drift("m")) == 3
    slow.call.cancel()
    assert queued.result().rows == 400
    assert api.ids() == ["m", "queued"]


def test_a_deadline_stops_the_work(start_server):
    server = start_server(*METRICS)
    api = Api(server)
    api.fit("m")
    with expect_rpc_error("DEADLINE_EXCEEDED"):
        list(simulate(api, 1e6, 1e6, timeout=0.3, paths=1000))
    wait_for_metric(server, "downloads_open", 0)


@pytest.mark.long
def test_the_default_limits_hold_in_2_gb(start_server):
    server = start_server("--memory", "1536MiB", *METRICS)  # What a container of 2 GiB gives.
    api = Api(server)
    api.fit("m", options={})

    count = 100_000
    inputs = [{"coordinates": [i, (i + 1) % count]} for i in range(count)]
    system = {"structure": {"units": [0] * count, "inputs": inputs}}
    wide = make_track(40, 0, count)
    segments = [make_batch(segment, track_ids=["t"]) for segment in np.split(wide, 20)]
    assert (
        api.send(make_header("wide", options={}, system=system), *segments, make_closing(40)).rows
        == 40
    )
    with expect_limit_error("--max-coordinates"):
        api.send(make_header("wider", names=map(str, range(1_000_000))))

    with ThreadPoolExecutor(16) as pool:
        # Not make_long_track, whose periodic noise prolongs the term search.
        rows = np.random.default_rng(0).normal(size=(10_000_000, 3)).cumsum(axis=0)
        fits = [pool.submit(Api(server).fit, f"fit{i}", rows, options={}) for i in range(6)]
        points = np.zeros((1_000_000, 1))
        requested_outputs = {"standard_errors": True, "diffusion": True, "jacobians": True}
        replies = pool.map(
            lambda _: api.evaluate("m", points, **requested_outputs).drift.rows, range(30)
        )
        assert set(replies) == {1_000_000}
        assert all(fit.result().rows == len(rows) for fit in fits)
    with expect_rpc_error("RESOURCE_EXHAUSTED"):
        api.evaluate("m", np.zeros((20_000_000, 1)))

    assert sum(sum(r.paths.lengths) for r in simulate(api, 99, paths=1_000_000)) == 100_000_000
    for flag, call in [
        ("--max-output-rows", integrate(api, 1, 1e12)),
        ("--max-points", simulate(api, paths=10**9)),
        ("limit", simulate(api, 1e12, 1e12, paths=1000)),
    ]:
        with expect_limit_error(flag):
            list(call)

    open_fits = [
        OpenFit(api, make_header(f"c{i}"), make_batch(make_long_track(130_000))) for i in range(300)
    ]
    time.sleep(5)
    assert 0 < sum(not fit.call.done() for fit in open_fits) <= 128
    assert len(api.drift("m")) == 3
    print(f"peak resident MB: {server.read_memory_bytes() >> 20}")
    assert server.read_memory_bytes() < 2 << 30


@pytest.mark.low_memory
def test_a_fit_is_stopped_before_it_exceeds_the_memory_limit(start_server):
    server = start_server("--memory", "192MiB")
    api = Api(server)
    # The logarithms of these 40 coordinates are linear, so they need the search for terms.
    states = np.random.default_rng(0).standard_normal((20_000, 40))
    for index in range(1, len(states)):
        states[index] += 0.9 * states[index - 1]
    with expect_limit_error("--memory"):
        api.fit("wide", np.exp(0.2 * states), options={})
    assert server.read_memory_bytes() <= 192 << 20
    api.fit("small", options={})
    assert api.ids() == ["small"]
