"""Every feature through every interface, to find the worst gap. It has no targets."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import product

import driftfield
import numpy as np
import pandas as pd
import systems
from bench import Row, benchmark, time_once
from cases import NOISY_VAN_DER_POL, Case
from harness import Command

# As in client_probe.cc: groups and many fits cut the first rows into pieces.
PIECE_ROWS = 250
MAX_PIECE_COUNT = 40


@dataclass
class Operation:
    """One feature: its Python call, its arguments of `drift`, and the rows of client_probe."""

    python_call: Callable
    command: tuple
    probe_rows: np.ndarray | None  # None: the C++ client lacks the feature.


def _save_rows(bench, rows):
    np.save(path := bench.make_path(".npy"), rows)
    return path


def _make_fit_variants(bench, client, rows, dt):
    """The kinds of fit, for a track of Thomas's system."""
    names = [f"x{index + 1}" for index in range(rows.shape[1])]
    fit = partial(client.fit, dt=dt, replace=True)
    flags = _save_rows(bench, rows), "--dt", dt, "--replace"
    equations = [
        f"{name} = a*sin({names[(index + 1) % len(names)]}) - b*{name}"
        for index, name in enumerate(names)
    ]
    equation_flags = [f"--drift-equation={equation}" for equation in equations]
    frame = pd.DataFrame(rows[: PIECE_ROWS * MAX_PIECE_COUNT], columns=names)
    frame["piece"] = frame.index // PIECE_ROWS
    frame["condition"] = frame["piece"] % 2
    frame.to_csv(frame_file := bench.make_path(".csv"), index=False)
    frame_flags = frame_file, "--dt", dt, "--columns", ",".join(names)
    variants = {
        "paper": (lambda: fit("m-p", rows, method="paper"), ("m-p", *flags, "--method=paper")),
        "equations": (
            lambda: fit("m-e", rows, drift_equation=equations),
            ("m-e", *flags, *equation_flags),
        ),
        "groups": (
            lambda: fit("m-g", frame, columns=names, track="piece", group="condition"),
            ("m-g", *frame_flags, "--replace", "--track=piece", "--group=condition"),
        ),
        "many-fits": (
            lambda: client.fit_each(frame, "piece", dt=dt, columns=names),
            ("m-m", *frame_flags, "--each=piece"),
        ),
    }
    if len(names) > 1:
        variants["ring"] = lambda: fit("m-r", rows, ring=[0, 1]), ("m-r", *flags, "--ring=0,1")
        variants["covariates"] = (
            lambda: fit("m-c", rows, covariates=names[-1]),
            ("m-c", *flags, "--covariates", names[-1]),
        )
    return {
        name: Operation(call, ("fit", *arguments), rows)
        for name, (call, arguments) in variants.items()
    }


def _make_operations(bench, client, case, row_count):
    get_model, dt = cache(lambda: client.get("m")), case.dt
    states, rows = bench.get_track(case, row_count), bench.get_observations(case, row_count)
    state_file, row_file = _save_rows(bench, states), _save_rows(bench, rows)
    start, threshold = states[0], states[:, 0].max()
    lower = np.r_[threshold, np.full(len(start) - 1, -np.inf)]
    path = "m", "--from=" + ",".join(map(str, start)), "--duration", 1000 * dt
    ensemble = *path, "--paths", 1000
    plane = ["x1", "x2"][: case.dimension]
    plane_points, plane_flag = rows[:10_000, : len(plane)], "--coordinates=" + ",".join(plane)
    # Each interface appends rows of its own, since the server removes duplicates.
    extra_rows = [bench.get_observations(case, row_count // 10, stream) for stream in (2, 3, 4)]

    def query(method, *arguments, **options):
        return lambda: getattr(get_model(), method)(*arguments, **options)

    operations = {
        "fit": (
            lambda: client.fit("m", rows, dt=dt, replace=True),
            ("fit", "m", row_file, "--dt", dt, "--replace"),
            rows,
        ),
        "evaluate": (query("evaluate", states), ("eval", "m", state_file), states),
        "errors": (
            query("evaluate", states, standard_errors=True),
            ("eval", "m", state_file, "--se"),
            states,
        ),
        "diffusion": (
            query("evaluate", states, diffusion=True),
            ("eval", "m", state_file, "--diffusion"),
            states,
        ),
        "predict": (query("predict", rows, dt=dt), ("predict", "m", row_file, "--dt", dt), rows),
        "smooth": (query("smooth", rows, dt=dt), ("smooth", "m", row_file, "--dt", dt), rows),
        "integrate": (
            query("integrate", start, 1000 * dt, dt),
            ("integrate", *path, "--step", dt),
            states,
        ),
        "simulate": (
            query("simulate", start, 1000 * dt, 100 * dt, paths=1000),
            ("simulate", *ensemble, "--step", 100 * dt),
            states,
        ),
        "passage": (
            query("first_passage", start, 1000 * dt, lower=lower),
            ("simulate", *ensemble, f"--until=x1>{threshold}"),
            states,
        ),
        "fixed-points": (query("fixed_points"), ("fixed-points", "m"), states),
        "density": (
            query("landscape", plane_points, coordinates=plane),
            ("density", "m", _save_rows(bench, plane_points), plane_flag),
            plane_points,
        ),
        "states": (
            query("landscape", coordinates=plane),
            ("metastable-states", "m", plane_flag),
            plane_points,
        ),
        "entropy-production": (query("entropy_production"), ("entropy-production", "m"), rows),
        "markov-test": (query("markov_test"), ("markov-test", "m"), rows),
        "report": (query("report"), ("report", "m", bench.make_path(".html")), None),
        "export": (query("export", bench.make_path()), ("export", "m", bench.make_path()), rows),
        "append": (
            query("append", extra_rows[0], dt=dt),
            ("fit", "m", _save_rows(bench, extra_rows[1]), "--dt", dt, "--append"),
            extra_rows[2],
        ),
    }
    variants = _make_fit_variants(bench, client, rows, dt) if case.order == 1 else {}
    return {name: Operation(*parts) for name, parts in operations.items()} | variants


def _measure_operations(bench, case, row_count):
    row_count = bench.scale_count(row_count)
    size = f"{row_count:,} x {case.dimension}" + ", order 2" * (case.order == 2)
    with bench.serve() as (server, client):
        drift = Command(bench.directory, server)
        for name, operation in _make_operations(bench, client, case, row_count).items():
            try:
                python_seconds, _ = time_once(operation.python_call)
            except (driftfield.FailedPrecondition, driftfield.LimitExceeded) as error:
                yield Row(f"{name}, {size}", None, f"refused: {error}")
                continue
            baseline = ()
            if operation.probe_rows is not None:
                baseline = "C++", bench.make_probe(case, operation.probe_rows)(server, "m", name)
            yield Row(f"{name}, {size}, Python", python_seconds, *baseline)
            command_seconds, _ = time_once(partial(drift, *operation.command))
            yield Row(f"{name}, {size}, command", command_seconds, *baseline)
        server.stop()
        yield Row(f"start driftd, {size}", time_once(server.start)[0])
        with driftfield.Client(server.address) as new_client:
            new_client.models()  # Connects.
            point = bench.get_track(case, row_count)[:1]
            cold, warm = (time_once(lambda: new_client.get("m")(point))[0] for _ in range(2))
        yield Row(f"a cold model, {size}, Python", cold, "a warm one", warm)


_CASES = {str(dimension): Case(systems.thomas, dimension, 0.1, 0.6) for dimension in (1, 3, 8)}
_CASES["second-order"] = NOISY_VAN_DER_POL
for _name, (_size, _rows) in product(_CASES, {"small": 3000, "large": 300_000}.items()):
    benchmark(f"wide-{_size}-{_name}", _CASES[_name], _rows, default=False)(_measure_operations)


@benchmark("wide-start", default=False)
def measure_startup(bench):
    yield Row(
        "drift list, in its own process", time_once(lambda: Command(bench.directory)("list"))[0]
    )

    def start_private_server():
        with driftfield.Client(store=bench.make_path()) as client:
            client.models()

    yield Row("start and stop a private driftd, Python", time_once(start_private_server)[0])
