"""Collects the streamed replies of IntegrateTrajectory and SimulatePaths into arrays."""

from collections.abc import Iterator

import numpy as np

from . import _wire
from ._reporting import warn
from ._wire import Array, Flags, Message
from .errors import Error
from .results import (
    Fan,
    Passage,
    Paths,
    SimulationSummary,
    Trajectory,
    TrajectorySummary,
    convert,
)


def collect_trajectories(replies: Iterator[Message], dimension: int) -> list[Trajectory]:
    *batches, last = replies
    summaries = [convert(TrajectorySummary, each) for each in last.summaries.summaries]
    counts = np.zeros(len(summaries), dtype=np.int64)
    times: list[Array] = [np.empty((0, 1))]
    states: list[Array] = [np.empty((0, dimension))]
    inside: list[Flags] = [np.empty(0, dtype=bool)]
    for batch in (reply.paths for reply in batches):
        np.add.at(counts, list(batch.paths), list(batch.lengths))
        times.append(_wire.view_matrix(batch.times))
        states.append(_wire.view_matrix(batch.states))
        inside.append(_wire.view_flags(batch.inside))
    if unfinished := [each for each in summaries if each.reason != "finished"]:
        warn(
            f"{len(unfinished)} of {len(summaries)} trajectories stopped early, the first at "
            f"t = {unfinished[0].end_time:g}: {unfinished[0].reason}"
        )
    ends = np.cumsum(counts)[:-1]
    columns = (np.split(np.concatenate(parts), ends) for parts in (times, states, inside))
    return [
        Trajectory(path_times[:, 0], path_states, path_inside, summary)
        for path_times, path_states, path_inside, summary in zip(*columns, summaries, strict=True)
    ]


def collect_paths(replies: Iterator[Message], count: int) -> Paths:
    """Copies each batch into the result on arrival, since an ensemble may nearly fill memory."""
    times: list[Array] = []
    pending_batches: list[Message] = []  # Until the first path has ended, the size is unknown.
    states: Array | None = None
    row_count = 0
    for reply in replies:
        if reply.HasField("paths"):
            pending_batches.append(reply.paths)
            if reply.paths.paths[0] == 0:
                times.append(_wire.view_matrix(reply.paths.times)[:, 0])
            if reply.paths.paths[-1] == 0:
                continue
        if states is None:
            states = np.empty((count * sum(map(len, times)), pending_batches[0].states.columns))
            inside = np.empty(len(states), dtype=bool)
        for batch in pending_batches:
            rows = slice(row_count, row_count + batch.states.rows)
            states[rows] = _wire.view_matrix(batch.states)
            inside[rows] = _wire.view_flags(batch.inside)
            row_count = rows.stop
        pending_batches.clear()
    if states is None or row_count != len(states):
        raise Error(f"the server returned too few rows ({row_count})")
    return Paths(
        np.concatenate(times),
        states.reshape(count, -1, states.shape[1]),
        inside.reshape(count, -1),
        convert(SimulationSummary, reply.summary),
    )


def collect_fan(replies: Iterator[Message], levels: Array) -> Fan:
    *batches, last = replies
    times, mean, quantiles, inside_fraction = (
        np.concatenate([_wire.view_matrix(getattr(reply.fan, name)) for reply in batches])
        for name in ("times", "mean", "quantiles", "inside_share")
    )
    quantiles = quantiles.reshape(len(mean), len(levels), mean.shape[1]).swapaxes(0, 1)
    summary = convert(SimulationSummary, last.summary)
    return Fan(times[:, 0], mean, levels, quantiles, inside_fraction[:, 0], summary)


def collect_passage(replies: Iterator[Message]) -> Passage:
    first, last = replies
    times = _wire.view_matrix(first.passage.times)[:, 0].copy()
    if first.passage.arrived < len(times):
        warn(
            f"only {first.passage.arrived} of {len(times)} paths arrived, so `mean` is a lower "
            "bound; give a longer duration"
        )
    summary = convert(SimulationSummary, last.summary)
    return convert(
        Passage,
        first.passage,
        times=times,
        summary=summary,
        mean_interval=tuple(first.passage.mean_interval),
    )
