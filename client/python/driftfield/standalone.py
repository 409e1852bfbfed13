"""The drift V and the diffusion D = G G' / 2 of a fitted dX = V(X) dt + G(X) dW, in NumPy alone.

A model is a sum of units. Each unit maps some coordinates to features of order 1, and evaluates
monomials, cubic splines, Gaussian kernels and expressions of them. Outside a union of ellipsoids
that covers the data, the estimate blends into a linear restoring force and a constant diffusion.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]

_MAX_BLOCK_ROWS = 2048  # Of points times sites. Bounds the size of kernel matrices.


def _evaluate_spline(spline: dict[str, Any], features: Array) -> Array:
    direction, coefficients = spline["direction"], np.asarray(spline["coefficients"])
    position = features[:, : len(direction)] @ direction - spline["warp_center"]
    if spline["warp_scale"]:
        position = np.arcsinh(position / spline["warp_scale"])
    position = np.clip((position - spline["start"]) / spline["spacing"], 0, len(coefficients) - 3)
    knot = np.minimum(position.astype(int), len(coefficients) - 4)
    t = position - knot
    basis = (1 - t) ** 3, 4 + t * t * (3 * t - 6), 1 + 3 * t * (1 + t * (1 - t)), t**3
    value: Array = np.sum([coefficients[knot + k] * basis[k] for k in range(4)], axis=0) / 6
    return value if spline["multiplier"] < 0 else value * features[:, spline["multiplier"]]


def _evaluate_kernel_sum(kernel_sum: dict[str, Any], features: Array) -> Any:
    offsets = features[:, None, kernel_sum["subset"]] - kernel_sum["centers"]
    exponents = -np.sum(offsets**2, axis=2) / kernel_sum["eps"]
    if not len(kernel_sum["normalizer"]):
        return np.exp(exponents) @ kernel_sum["weights"]
    kernels = np.exp(exponents - exponents.max(axis=1, keepdims=True))  # Avoids 0 / 0.
    return kernels @ kernel_sum["weights"] / (kernels @ kernel_sum["normalizer"])[:, None]


def _raise_to_power(base: Any, exponent: Any) -> Any:
    is_integer = np.ndim(exponent) == 0 and exponent == np.rint(exponent)
    return np.float_power(base if is_integer else np.maximum(base, 1e-300), exponent)


# By their stored codes, from 3 on. The first eight take two operands.
_OPERATIONS: list[Any] = [
    *(np.add, np.subtract, np.multiply, np.divide, _raise_to_power, np.minimum, np.maximum),
    *(np.arctan2, np.negative, np.exp),
    lambda x: np.log(np.maximum(x, 1e-300)),
    lambda x: np.sqrt(np.maximum(x, 0)),
    *(np.sin, np.cos, np.tan, np.sinh, np.cosh, np.tanh, np.arctan, np.abs, np.sign),
]


def _evaluate_expression(instructions: list[tuple[int, float]], features: Array) -> Any:
    """The instructions are in postfix order. Code 0 is a number, and code 1 a feature."""
    stack: list[Any] = []
    with np.errstate(all="ignore"):
        for code, value in instructions:
            if code < 3:
                stack.append(features[:, int(value)] if code else value)
            else:
                count = 2 if code < 11 else 1
                stack[-count:] = [_OPERATIONS[code - 3](*stack[-count:])]
    return np.clip(np.nan_to_num(stack[0]), -1e100, 1e100)


def _evaluate_field(field: dict[str, Any], features: Array) -> Array:
    values = np.zeros((len(features), field["output_count"]))
    for monomial in field["monomials"]:
        values += np.outer(features[:, monomial["factors"]].prod(axis=1), monomial["coefficients"])
    for spline in field["splines"]:
        values[:, spline["output"]] += _evaluate_spline(spline, features)
    for kernel_sum in field["kernel_sums"]:
        values += _evaluate_kernel_sum(kernel_sum, features)
    for expression in field["expressions"]:
        values[:, expression["output"]] += _evaluate_expression(expression["code"], features)
    return values


def _exponentiate(lower_triangles: Array, size: int) -> Any:
    """The exponential of each row's symmetric matrix."""
    matrices = np.zeros((len(lower_triangles), size, size))
    rows, columns = np.tril_indices(size)
    matrices[:, rows, columns] = np.clip(lower_triangles, -15, 15)
    values, vectors = np.linalg.eigh(matrices)
    return vectors * np.exp(values)[:, None] @ vectors.swapaxes(1, 2)


class _Unit:
    def __init__(self, parameters: dict[str, Any]) -> None:
        self._parameters = parameters
        self.has_matrix = parameters["matrix_logarithm"] is not None
        self.inputs, self.outputs = np.array(parameters["inputs"]), np.array(parameters["outputs"])
        widths = [2 if scale["periodic"] else 1 for scale in parameters["scales"]]
        self._first_features = np.cumsum([0, *widths])  # Of each input.
        self._centers = np.array(parameters["centers"])
        size = self._centers.shape[-1]  # The ellipsoids omit the last features, of covariates.
        self._whiteners = np.zeros((len(self._centers), size, size))
        for whitener, lower_triangle in zip(self._whiteners, parameters["whiteners"], strict=True):
            whitener[np.tril_indices(size)] = lower_triangle

    def _compute_features(self, inputs: Array) -> Array:
        columns = []
        for values, scale in zip(inputs.T, self._parameters["scales"], strict=True):
            u = (values - scale["origin"]) / scale["scale"]
            columns += [np.cos(u), np.sin(u)] if scale["periodic"] else [u]
        return np.column_stack(columns) if columns else inputs

    def _compute_matrices(self, features: Array) -> Any:
        """exp(A) in D = S exp(A) S. With it, the field "log_diffusion" is log S^2."""
        entries = _evaluate_field(self._parameters["matrix_logarithm"], features)
        return _exponentiate(entries, self.outputs.size)

    def evaluate_correlations(self, inputs: Array, far_correlation: Any) -> Any:
        """The noises' correlation matrix at each row of `inputs`."""
        features = self._compute_features(inputs)
        matrices = self._compute_matrices(features)
        root = np.sqrt(np.diagonal(matrices, axis1=1, axis2=2))
        weight = self._locate(features)[0][..., None] if len(self._centers) else 0
        return (1 - weight) * matrices / root[:, None] / root[..., None] + weight * far_correlation

    def evaluate(self, name: str, inputs: Array) -> Any:
        """The field `name`, "drift" or "log_diffusion", at each row of `inputs`."""
        features = self._compute_features(inputs)
        estimate = _evaluate_field(self._parameters[name], features)
        if name == "log_diffusion" and self.has_matrix:
            estimate += np.log(np.diagonal(self._compute_matrices(features), axis1=1, axis2=2))
        if not len(self._centers):
            return estimate
        weight, target = self._locate(features[:, : self._centers.shape[1]])
        if name == "drift":
            far_value = self._compute_restoring_force(features, target)
        else:
            estimate = np.minimum(estimate, self._parameters["max_log_diffusion"])
            far_value = np.asarray(self._parameters["far_log_diffusion"])
        return np.where(weight >= 1, far_value, (1 - weight) * estimate + weight * far_value)

    def _locate(self, features: Array) -> tuple[Array, Array]:
        """The weight of the extrapolation, and the features that the restoring force points to.

        With q_j = |W_j (features - center_j)|^2, the weight rises from 0 to 1 as the soft minimum
        (sum of q_j^-8)^(-1/8) goes from 1 to 2. The target is the centers' mean, weighted q_j^-8.
        """
        whitened = (features - self._centers[:, None]) @ self._whiteners.swapaxes(1, 2)
        levels = np.maximum(np.sum(whitened**2, axis=2).T, 1)
        min_level = levels.min(axis=1, keepdims=True)
        weights = (min_level / levels) ** 8
        total = weights.sum(axis=1, keepdims=True)
        soft_minimum = min_level / total**0.125
        t = np.clip(soft_minimum - 1, 0, 1)
        return t**3 * (10 + t * (6 * t - 15)), weights @ self._centers / total

    def _compute_restoring_force(self, features: Array, target: Array) -> Any:
        columns = []
        for index in self._parameters["own_inputs"]:
            scale, k = self._parameters["scales"][index], self._first_features[index]
            if scale["periodic"]:  # The sine of the angle to the target.
                offset = target[:, k + 1] * features[:, k] - target[:, k] * features[:, k + 1]
            else:
                offset = target[:, k] - features[:, k]
            columns.append(scale["scale"] * offset)
        return self._parameters["restoring_rate"] * np.column_stack(columns)


class StandaloneModel:
    """Points have the shape (..., len(columns)): `coordinates`, any covariates, and the time."""

    def __init__(self, parameters: dict[str, Any]) -> None:
        self.coordinates: list[str] = parameters["coordinates"]
        self._covariates = parameters["covariates"]
        names = [each["name"] for each in sorted(self._covariates, key=lambda c: c["is_time"])]
        self.columns: list[str] = [*self.coordinates, *dict.fromkeys(names)]
        self._units = [_Unit(unit) for unit in parameters["units"]]
        self._has_structure = parameters["has_structure"]
        self._position_count = len(self.coordinates) // 2 if parameters["order"] == 2 else 0
        self._noise_correlation = parameters["noise_correlation"]

    def drift(self, points: ArrayLike) -> Array:
        """V, of shape (..., d)."""
        return self._evaluate("drift", points)

    def diffusion(self, points: ArrayLike) -> Any:
        """D, of shape (..., d, d); under a declared structure its diagonal, (..., d)."""
        diagonal = np.exp(self._evaluate("log_diffusion", points))
        diagonal[..., : self._position_count] = 0  # A second-order model's positions have no noise.
        if self._has_structure:
            return diagonal
        root = np.sqrt(diagonal)
        correlation = self._noise_correlation or np.eye(len(self.coordinates))
        if (unit := self._units[0]).has_matrix:
            inputs = np.asarray(points, dtype=float)[..., unit.inputs[0]]
            correlation = unit.evaluate_correlations(
                inputs.reshape(-1, inputs.shape[-1]), np.asarray(correlation)
            ).reshape(*root.shape, root.shape[-1])
        return root[..., :, None] * correlation * root[..., None, :]

    def _evaluate(self, name: str, points: ArrayLike) -> Array:
        array, dimension = np.asarray(points, dtype=float), len(self.coordinates)
        if array.shape[-1:] != (width := len(self.columns),):
            raise ValueError(f"points has the shape {array.shape}, expected (..., {width})")
        if not np.isfinite(array).all():
            raise ValueError("points holds a value that is not finite")
        rows = self._expand_covariates(array.reshape(-1, width))
        result = np.empty((len(rows), dimension))
        for unit in self._units:
            site_count, input_count = unit.inputs.shape
            block_rows = max(1, _MAX_BLOCK_ROWS // site_count)
            for first in range(0, len(rows), block_rows):
                block = rows[first : first + block_rows]
                inputs = block[:, unit.inputs.astype(int)]
                values = unit.evaluate(name, inputs.reshape(len(block) * site_count, input_count))
                result[first : first + block_rows, unit.outputs.ravel()] = values.reshape(
                    len(block), -1
                )
        return result.reshape(*array.shape[:-1], dimension)

    def _expand_covariates(self, rows: Array) -> Array:
        """One column for each covariate, within one width of its range."""
        columns = [rows[:, : len(self.coordinates)]]
        for covariate in self._covariates:
            values, (low, high) = rows[:, self.columns.index(covariate["name"])], covariate["range"]
            is_periodic = covariate["period"] > 0
            columns.append(values if is_periodic else values.clip(2 * low - high, 2 * high - low))
        return np.column_stack(columns)
