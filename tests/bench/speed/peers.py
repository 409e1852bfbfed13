"""The other tools, with settings that are tuned against the truth before timing starts.

Each `make_*_fitter` returns a function that fits once and returns the drift. The imports are
local, so that one benchmark does not wait for all the peers.
"""

from itertools import product

import numpy as np
from bench import time_once

TUNING_ROWS = 30_000
WARM_UP_ROWS = 5000
DIFFERENCE_ORDERS = 1, 2, 4
GAMMAS = 0.01, 0.03, 0.1, 0.3, 1.0
ALPHAS = 1e-8, 1e-5, 1e-3, 1e-1


def _make_kernel_ridge(gamma=None, alpha=1.0):
    from sklearn.kernel_approximation import Nystroem
    from sklearn.linear_model import Ridge
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    features = Nystroem(gamma=gamma, n_components=200, random_state=0)
    return make_pipeline(StandardScaler(), features, Ridge(alpha, copy_X=False))


def _make_regression_data(case, track):
    return track[:-1], np.diff(track, axis=0) / case.dt


def make_sklearn_fitter(bench, case, track):
    states, rates = _make_regression_data(case, track)
    stride = max(1, len(states) // TUNING_ROWS)

    def error(settings):
        model = _make_kernel_ridge(*settings).fit(states[::stride], rates[::stride])
        return bench.compute_error(case, model.predict)

    settings = min(product(GAMMAS, ALPHAS), key=error)
    return lambda: _make_kernel_ridge(*settings).fit(states, rates).predict


def make_sklearn_search_fitter(bench, case, track):
    from sklearn.model_selection import GridSearchCV

    grid = {"nystroem__gamma": GAMMAS, "ridge__alpha": ALPHAS}
    states, rates = _make_regression_data(case, track)
    return lambda: (
        GridSearchCV(_make_kernel_ridge(), grid, cv=5, n_jobs=-1).fit(states, rates).predict
    )


def _split_covariates(case, rows):
    return rows[:, : case.dimension], rows[:, case.dimension :] if case.covariate_count else None


def fit_pysindy(case, track, order=2, degree=2):
    import pysindy

    states, covariates = _split_covariates(case, track)
    return pysindy.SINDy(
        optimizer=pysindy.STLSQ(threshold=0.1),
        feature_library=pysindy.PolynomialLibrary(degree=degree),
        differentiation_method=pysindy.FiniteDifference(order=order),
    ).fit(states, t=case.dt, u=covariates)


def make_pysindy_fitter(bench, case, track):
    def fit(rows, order):
        model = fit_pysindy(case, rows, order)
        return lambda points: model.predict(*_split_covariates(case, points))

    order = min(
        DIFFERENCE_ORDERS, key=lambda n: bench.compute_error(case, fit(track[:TUNING_ROWS], n))
    )
    return lambda: fit(track, order)


def make_sfi_fitter(bench, case, track):
    from SFI import OverdampedLangevinInference, TrajectoryCollection
    from SFI.bases import monomials_up_to

    mean, deviation = track.mean(axis=0), track.std(axis=0)
    standard = (track - mean) / deviation  # It works in single precision.
    basis = monomials_up_to(order=2, dim=case.dimension, rank="vector")

    def fit():
        data = TrajectoryCollection.from_arrays(X=standard, dt=case.dt)
        inference = OverdampedLangevinInference(data)
        inference.compute_diffusion_constant(method="WeakNoise")
        inference.infer_force_linear(basis, preset="clean")
        inference.force_coefficients.block_until_ready()
        return lambda points: deviation * inference.force_inferred((points - mean) / deviation)

    return fit


def make_sfi_second_order_fitter(bench, case, track, is_parametric):
    from SFI import TrajectoryCollection, UnderdampedLangevinInference
    from SFI.bases import monomials_up_to

    basis = monomials_up_to(order=3, dim=case.dimension, include_v=True, rank="vector")
    options = {} if is_parametric else {"max_memory_gb": 0.02}  # Faster than its default of 1.

    def fit():
        data = TrajectoryCollection.from_arrays(X=track, dt=case.dt)
        inference = UnderdampedLangevinInference(data, **options)
        if is_parametric:
            inference.infer_force(basis)
        else:
            inference.compute_diffusion_constant(method="WeakNoise")
            inference.infer_force_linear(basis, preset="clean")
        np.asarray(inference.force_coefficients)  # Waits for JAX.
        return lambda points: inference.force_inferred(
            points[:, : case.dimension], v=points[:, case.dimension :]
        )

    return fit


def make_arma_fitter(bench, case, track):
    """A sampled linear oscillator with measurement noise is exactly ARMA(2,2)."""
    from statsmodels.tsa.arima.model import ARIMA

    def fit(rows, method):
        model = ARIMA(rows, order=(2, 0, 2), trend="n", concentrate_scale=method == "statespace")
        parameters = model.fit(method=method, return_params=True)
        rates = np.log(np.roots([1, *-parameters[:2]]).astype(complex)) / case.dt
        return lambda points: points @ np.real([-rates.prod(), rates.sum()])

    def time_method(method):
        return time_once(lambda: fit(track[:WARM_UP_ROWS], method))[0]

    method = min(2 * ("statespace", "innovations_mle"), key=time_method)
    return lambda: fit(track, method)


def make_kalman_smoother(case, observations):
    """The smoother of the true linear model. It computes the states and their covariances."""
    from scipy.linalg import expm, solve_continuous_lyapunov
    from statsmodels.tsa.statespace import kalman_smoother

    jacobian = np.array([[0, 1], case.drift(np.eye(2))[:, 0]])
    stationary = solve_continuous_lyapunov(jacobian, -np.diag([0, case.noise**2]))
    transition = expm(case.dt * jacobian)

    def smooth():
        smoother = kalman_smoother.KalmanSmoother(
            k_endog=1,
            k_states=2,
            design=[[1.0, 0.0]],
            obs_cov=[[case.measurement_sd**2]],
            transition=transition,
            selection=np.eye(2),
            state_cov=stationary - transition @ stationary @ transition.T,
            smoother_output=kalman_smoother.SMOOTHER_STATE | kalman_smoother.SMOOTHER_STATE_COV,
        )
        smoother.bind(observations)
        smoother.initialize_known(np.zeros(2), stationary)
        return smoother.smooth().smoothed_state.T

    return smooth


def make_kramersmoyal_fitter(bench, case, track):
    """The function that it gives has the diffusion as its attribute `diffusion`."""
    from kramersmoyal import km

    def fit(bandwidth):
        moments, (centres,) = km(track, bins=[500], powers=2, bw=bandwidth)

        def drift(points):
            return np.interp(points, centres, moments[1] / case.dt)

        drift.diffusion = lambda points: np.interp(points, centres, moments[2] / case.dt)
        return drift

    bandwidth = min((0.05, 0.1, 0.2, 0.4), key=lambda width: bench.compute_error(case, fit(width)))
    return lambda: fit(bandwidth)


def make_sfi_simulator(model, start, paths, dt, steps, stride, seed):
    """Simulates the exact polynomial and diffusion that `model` found, written out term by term."""
    import jax
    import jax.numpy as jnp
    from SFI import make_sf
    from SFI.langevin import OverdampedProcess

    equations = model.description.equations
    if not all(equation.closed_form for equation in equations):
        raise RuntimeError("the fit did not find a polynomial")

    def monomial(term, x):
        value = 1.0
        for factor in term.split("*") if term != "1" else []:
            name, _, power = factor.partition("^")
            value = value * x[model.coordinates.index(name)] ** int(power or 1)
        return value

    def drift(x):
        return jnp.stack(
            [sum(t.coefficient * monomial(t.term, x) for t in each.terms) for each in equations]
        )

    diffusion = model.evaluate(start, diffusion=True).diffusion
    process = OverdampedProcess(F=make_sf(drift, dim=len(start), rank=1), D=jnp.array(diffusion))

    def simulate():
        process.initialize(np.tile(start, (paths, 1)))
        key = jax.random.PRNGKey(seed)
        result = process.simulate(
            dt * stride, steps // stride, key, oversampling=stride, compute_observables=False
        )
        return np.asarray(result.datasets[0].X).swapaxes(0, 1)

    return simulate
