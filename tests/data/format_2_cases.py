"""Simulated data sets whose fitted models use the stored fields that format 2 adds.

Only those whose incremental append has a state of its own have enough rows for one.
"""

import numpy as np
from fixture_cases import ROW_COUNT, TRACK_COUNT, Case, add_noise, encode_matrix
from systems import simulate

DT = 0.05
SHORT = {"track_count": 4, "row_count": 400}


def iterate_tracks(advance, start, track_count=TRACK_COUNT, row_count=ROW_COUNT):
    """`advance` maps the states, Wiener increments and a generator to the next states.

    Returns (track, row, coordinate), with two more tracks for the appends.
    """
    random = np.random.default_rng(0)
    rows = [np.tile(np.array(start, dtype=float), (track_count + 2, 1))]
    for _ in range(row_count - 1):
        rows.append(advance(rows[-1], random.normal(0, DT**0.5, rows[-1].shape), random))
    return np.stack(rows, axis=1)


def simulate_tracks(drift, start, noise, track_count=TRACK_COUNT, row_count=ROW_COUNT):
    starts = np.tile(np.array(start, dtype=float), (track_count + 2, 1))
    return simulate(drift, starts, row_count, DT, np.array(noise), substeps=8)


def make_case(tracks, *, has_earlier_append=False, has_times=False, labels=(), **header):
    """The last two tracks are for the appends, before and after the model is saved."""
    batches = []
    for index, rows in enumerate(tracks):
        rows = rows[:200] if index >= len(tracks) - 2 else rows
        times = DT * (index * tracks.shape[1] + np.arange(len(rows)))[:, None]
        timing = {"times": encode_matrix(times, mantissa_bits=53)} if has_times else {"step": DT}
        label = {"labels": [labels[index % len(labels)]]} if labels else {}
        batches.append({"tracks": {"states": encode_matrix(rows, 12)} | timing | label})
    return Case(header, batches[:-2], batches[-1], batches[-2:-1] * has_earlier_append)


def make_second_order_case():
    def drift(state):
        x, v = np.moveaxis(state, -1, 0)
        return np.stack([v, -x - x**3 - 0.5 * v], axis=-1)

    positions = add_noise(simulate_tracks(drift, [1, 0], [0, 1])[..., :1], 0.02)
    return make_case(positions, has_earlier_append=True, options={"order": 2})


def make_colored_noise_case():
    matrix = np.array([[-1, 0], [1, -3]])
    tracks = simulate_tracks(lambda x: x @ matrix, [0, 0], [0.2, 2], **SHORT)[..., :1]
    return make_case(tracks, options={"noise_model": "NOISE_MODEL_COLORED"})


def make_error_bar_case():
    """Correlated coordinates with error bars, a known noise, an exposure and missing values."""
    random = np.random.default_rng(2)
    tracks = simulate_tracks(np.negative, [0, 0, 0], 1, **SHORT) @ np.triu(np.ones((3, 3)))
    tracks = (tracks[:, 1:] + tracks[:, :-1]) / 2
    errors = random.uniform(0.05, 0.3, tracks.shape) * [1, 0, 0] + [0, 0.1, 0]
    values = tracks + errors * random.standard_normal(tracks.shape)
    values[random.random(values.shape) < 0.1] = np.nan
    roles = {"time_column": "age", "track_column": "core", "time_scale": 2, "time_unit": "s"}
    roles |= {"backward": True, "keep_order": True, "wide": True, "missing_values": ["-999"]}
    return make_case(
        np.concatenate([values, errors[..., :1]], axis=-1),
        allow_gaps=True,
        system={
            "coordinates": [{"name": "x", "error_column": "x_error"}, {"name": "y"}, {"name": "z"}]
        },
        options={
            "exposure": DT,
            "measurement_sds": [{"coordinate": "y", "sd": 0.1}],
            "column_roles": roles | {"time_step": DT},
        },
    )


def make_relative_noise_case():
    tracks = simulate_tracks(lambda x: 2 - x, [2], 1, track_count=8)
    return make_case(tracks * add_noise(np.ones_like(tracks), 0.2), options={"exposure": 0})


def make_covariate_case(**options):
    """A measured input, a season and a trend. Tracks follow each other in time."""
    matrix = np.array([[-2, 0], [1, -0.5]])
    tracks = simulate_tracks(lambda x: x @ matrix, [0, 0], 1, **SHORT)
    times = DT * np.arange(tracks[..., 0].size).reshape(tracks.shape[:2])
    tracks[..., 0] += np.sin(2 * np.pi * times / 5) + times / 50
    covariates = [{"name": "u"}, {"name": "t", "source": "TIME", "period": 5}]
    system = {
        "coordinates": [{"name": "x"}],
        "covariates": [*covariates, {"name": "t", "source": "TIME"}],
    }
    return make_case(tracks, has_times=True, system=system, options=options)


def make_group_case():
    random = np.random.default_rng(3)
    rates = np.resize([1, 3], (14, 1)) * np.exp(0.3 * random.standard_normal((14, 1)))
    noise = np.resize([1, 1.5], (14, 1)) * np.exp(0.2 * random.standard_normal((14, 1)))
    tracks = simulate_tracks(lambda x: -rates * x, [0], noise, track_count=12, row_count=300)
    system = {"coordinates": [{"name": "x"}], "group": "line"}
    return make_case(tracks, labels=("wild", "mutant"), system=system)


def make_shared_jump_case():
    def advance(x, noise, random):
        has_jump = random.random((len(x), 1)) < DT
        sizes = random.normal(0.5, 0.2, (len(x), 1)) + random.normal(0, 0.1, x.shape)
        return x - DT * x + 0.2 * noise + has_jump * sizes

    return make_case(iterate_tracks(advance, [0.5, 0.5]), has_earlier_append=True)


def make_scaled_jump_case():
    """Proportional jumps and diffusion, with some glitches of the sensor."""

    def advance(x, noise, random):
        sizes = (random.random(x.shape) < DT) * random.normal(0, 0.3, x.shape)
        return x * np.exp(-0.2 * DT * np.log(x) + 0.2 * noise + sizes)

    tracks = iterate_tracks(advance, [1], track_count=6)
    tracks[:, 50::100] += 3
    return make_case(tracks)


def make_reflecting_case():
    def advance(x, noise, _):
        return 1 - np.abs(1 - np.abs(x + 0.15 * noise))

    return make_case(iterate_tracks(advance, [0.5], track_count=10))


def make_absorbing_case():
    def advance(x, noise, _):
        return np.maximum(x - 0.3 * DT * x + 0.5 * np.sqrt(x) * noise, 0)

    return make_case(iterate_tracks(advance, [3], track_count=20, row_count=240))


def make_clipped_case():
    return make_case(np.minimum(simulate_tracks(np.negative, [0], 1, track_count=4), 0.9))


def make_filtered_clipped_case():
    matrix = np.array([[0, -1], [1, -0.5]])
    tracks = simulate_tracks(lambda x: x @ matrix, [0, 0], [0, 0.6], track_count=4)[..., :1]
    return make_case(np.minimum(add_noise(tracks, 0.02), 0.7), options={"order": 2})


def make_trading_day_case():
    """The calendar has weekends, in which nothing happens."""
    case = make_case(simulate_tracks(np.negative, [0], 1, track_count=4), has_times=True)
    for batch in *case.batches, case.appended_batch:
        rows = np.arange(batch["tracks"]["states"]["rows"])[:, None]
        batch["tracks"]["times"] = encode_matrix((rows + 2 * (rows // 5)) / 16)
    return case


def make_full_diffusion_case():
    def advance(x, noise, _):
        second = np.tanh(x[:, 0]) * noise[:, 0] + noise[:, 1] / np.cosh(x[:, 0])
        return x - DT * x + np.column_stack([noise[:, 0], second])

    return make_case(iterate_tracks(advance, [0, 0]))


def make_given_equation_case():
    def advance(x, noise, _):
        return np.abs(x + DT * 1.5 * (2 - x) + 0.5 * x**0.7 * noise)

    form = {
        "drift_equations": ["x1 = a*(b - x1^n)"],
        "diffusion_equations": ["x1 = s*x1^g"],
        "initial_values": [{"parameter": "a", "value": 1}],
    }
    return make_case(iterate_tracks(advance, [2], **SHORT), options={"form": form})


def make_formula_case():
    """A drift with a nonlinear parameter, a polynomial D, and a track that is given twice."""

    def advance(x, noise, _):
        return x + DT * (3 * np.tanh(2 * x) - 2 * x) + np.sqrt(1 + x**2) * noise / 1.5

    tracks = iterate_tracks(advance, [1], track_count=10)
    return make_case(np.concatenate([tracks[:1], tracks]))


CASES = {
    "second-order": make_second_order_case,
    "colored-noise": make_colored_noise_case,
    "error-bars": make_error_bar_case,
    "relative-noise": make_relative_noise_case,
    "covariates": make_covariate_case,
    "filtered-covariates": lambda: make_covariate_case(
        measurement_sds=[{"coordinate": "x", "sd": 0.02}]
    ),
    "groups": make_group_case,
    "shared-jumps": make_shared_jump_case,
    "scaled-jumps": make_scaled_jump_case,
    "reflecting": make_reflecting_case,
    "absorbing": make_absorbing_case,
    "clipped": make_clipped_case,
    "filtered-clipped": make_filtered_clipped_case,
    "trading-days": make_trading_day_case,
    "full-diffusion": make_full_diffusion_case,
    "given-equations": make_given_equation_case,
    "formulas": make_formula_case,
}
