"""The other tools. Each yields its drift at the test points, once for every setting in its grid.

They get standardised coordinates, and angles in the form that suits each best. The imports are
local, so that a run from the cache needs none of them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import comb

import numpy as np
from accuracy_systems import System

MAX_MONOMIALS = 100


@dataclass(frozen=True)
class Problem:
    system: System
    times: np.ndarray
    tracks: np.ndarray  # (track, row, coordinate), with angles unwrapped.
    points: np.ndarray

    @property
    def dimension(self) -> int:
        return self.points.shape[1]

    def list_degrees(self) -> list[int]:
        """The true one if there is one, and otherwise a range."""
        if self.system.degree:
            return [self.system.degree]
        return [n for n in (2, 3, 5, 7) if comb(self.features + n, n) <= MAX_MONOMIALS]

    @property
    def features(self) -> int:
        return self.dimension + len(self.system.angles)

    def embed(self, states: np.ndarray) -> np.ndarray:
        """Replaces each angle by its cosine and its sine."""
        columns = []
        for k in range(self.dimension):
            x = states[..., k]
            columns += [np.cos(x), np.sin(x)] if k in self.system.angles else [x]
        return np.stack(columns, axis=-1)


def fit_sklearn_grid(problem: Problem) -> Iterator[np.ndarray]:
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge

    steps = np.diff(problem.times)
    states = np.concatenate(problem.embed(problem.tracks[:, :-1]))
    rates = np.concatenate(np.diff(problem.tracks, axis=1) / steps[:, None])
    weights = np.tile(steps / steps.mean(), len(problem.tracks))
    alphas = np.logspace(-7, 2, 19)
    d = problem.dimension
    for gamma in np.logspace(-2, 1, 7) / d:
        kernel = Nystroem(gamma=gamma, n_components=100 if d == 1 else 300, random_state=0)
        features = kernel.fit_transform(states)
        test_features = kernel.transform(problem.embed(problem.points))
        # One fit serves all the penalties, each on its own copy of the targets.
        ridge = Ridge(np.repeat(alphas, d)).fit(features, np.tile(rates, len(alphas)), weights)
        yield from np.split(ridge.predict(test_features), len(alphas), axis=1)


def fit_pysindy_grid(problem: Problem) -> Iterator[np.ndarray]:
    import pysindy

    tracks, times = problem.tracks, problem.times
    forward = np.diff(tracks, axis=1) / np.diff(times)[:, None]
    targets = [np.concatenate(forward)]
    for scheme in pysindy.FiniteDifference(order=2), pysindy.SmoothedFiniteDifference():
        targets.append(np.concatenate([scheme(track, times)[:-1] for track in tracks]))

    libraries = [pysindy.PolynomialLibrary(degree) for degree in problem.list_degrees()]
    if not problem.system.degree and not problem.system.angles:
        libraries.append(pysindy.PolynomialLibrary(1) + pysindy.FourierLibrary(2))
    for library in libraries:
        features = np.asarray(library.fit_transform(np.concatenate(problem.embed(tracks[:, :-1]))))
        test_features = np.asarray(library.transform(problem.embed(problem.points)))
        # Least squares depends on the rows only through these factors, which are far smaller.
        q, r = np.linalg.qr(features)
        for rates, relative_threshold in product(
            targets, (0, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
        ):
            size = np.sqrt(np.mean((q.T @ rates) ** 2) * len(r) / len(rates))
            optimizer = pysindy.STLSQ(threshold=relative_threshold * size).fit(r, q.T @ rates)
            yield test_features @ optimizer.coef_.T


def select_by_pastis(gram: np.ndarray, moments: np.ndarray, level: float) -> np.ndarray:
    """SFI's criterion, by backward elimination. Its own search compiles anew for every size."""
    inverse = np.linalg.inv(gram)
    is_active = np.ones(len(moments), bool)
    while is_active.any():
        losses = (inverse @ moments)[is_active] ** 2 / np.abs(inverse.diagonal()[is_active]) / 2
        if losses.min() > np.log(len(moments) / level):
            break
        k = np.flatnonzero(is_active)[losses.argmin()]
        inverse -= np.outer(inverse[:, k], inverse[k]) / inverse[k, k]
        is_active[k] = False
    return is_active * (inverse @ moments)


def fit_sfi_grid(problem: Problem) -> Iterator[np.ndarray]:
    import jax
    from SFI import OverdampedLangevinInference, TrajectoryCollection
    from SFI.bases import monomials_up_to

    if problem.system.angles:
        return
    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_disable_most_optimizations", True)  # Compiling takes most of the time.
    data = TrajectoryCollection.from_arrays(X=problem.tracks.swapaxes(0, 1), t=problem.times)
    noisy = problem.system.measurement_noise > 0
    for degree in problem.list_degrees()[-3:]:
        basis = monomials_up_to(order=degree, dim=problem.dimension, rank="vector")
        test_features = np.asarray(basis(problem.points))
        for preset in ("clean", "robust") if noisy else ("clean",):
            inference = OverdampedLangevinInference(data)
            inference.compute_diffusion_constant()
            inference.infer_force_linear(basis, preset=preset)
            yield test_features @ np.asarray(inference.force_coefficients)
            gram, moments = np.array(inference.force_G_full), np.array(inference.force_moments)
            for level in 10, 0.05, 0.001:
                yield test_features @ select_by_pastis(gram, moments, level)


def fit_kramersmoyal_grid(problem: Problem) -> Iterator[np.ndarray]:
    from kramersmoyal import km
    from scipy.interpolate import RegularGridInterpolator

    system, d = problem.system, problem.dimension
    if d > 3 or system.angles or system.missing_fraction or system.jitter:
        return
    states = np.concatenate(problem.tracks)
    edges = [np.linspace(x.min() - 0.5, x.max() + 0.5, (400, 80, 24)[d - 1]) for x in states.T]
    powers = np.vstack([np.zeros(d, int), np.eye(d, dtype=int)])
    for bandwidth in 0.1, 0.2, 0.3, 0.5, 0.8:
        # It takes one track at a time, so they are pooled by their densities.
        fits = [km(track, bins=edges, powers=powers, bw=bandwidth) for track in problem.tracks]
        density = sum(moments[0] for moments, _ in fits)
        drift = sum(moments[0] * moments[1:] for moments, _ in fits) / np.maximum(density, 1e-12)
        grid = RegularGridInterpolator(
            fits[0][1], np.moveaxis(drift, 0, -1), bounds_error=False, fill_value=0
        )
        yield grid(problem.points) / system.dt


PEERS = {
    "kramersmoyal": fit_kramersmoyal_grid,
    "sklearn": fit_sklearn_grid,
    "pysindy": fit_pysindy_grid,
    "sfi": fit_sfi_grid,
}


def fit_peer_grid(peer: str, system: System, case: dict[str, np.ndarray]) -> Iterator[np.ndarray]:
    """In the case's own units. Yields nothing for data that the peer cannot take."""
    centre, scale = case["tracks"].mean((0, 1)), case["tracks"].std((0, 1))
    centre[list(system.angles)], scale[list(system.angles)] = 0, 1
    tracks, points = ((case[key] - centre) / scale for key in ("tracks", "points"))
    for drift in PEERS[peer](Problem(system, case["times"], tracks, points)):
        yield scale * drift.reshape(points.shape)
