"""Draws a model on matplotlib axes."""

import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np

from .analysis_results import Landscape
from .errors import FailedPrecondition, InvalidArgument, LimitExceeded
from .results import Description, Evaluation

_Z_95 = 1.96
_MAX_ARROWS = 400
_MAX_LEGEND_ENTRIES = 8
_MAX_POTENTIAL = 6  # Of the contours, above the minimum.


def _format_label(name: str) -> str:
    return name.replace("$", r"\$")  # matplotlib would parse $...$ as mathematics.


def _draw_curve(axes: Any, description: Description, evaluate: Callable[..., Evaluation]) -> None:
    (profile,) = description.profiles
    x = np.linspace(profile.lowest, profile.highest, 400)
    result = evaluate(x, standard_errors=description.has_standard_errors)
    drift = np.where(result.inside, result.drift[:, 0], np.nan)
    axes.plot(x, drift)
    if result.standard_errors is not None:
        margin = _Z_95 * result.standard_errors[:, 0]
        axes.fill_between(x, drift - margin, drift + margin, alpha=0.3, label="95% interval")
        axes.legend()
    axes.axhline(0, color="0.6", linewidth=0.8)


def _draw_streamlines(
    axes: Any, description: Description, evaluate: Callable[..., Evaluation], indexes: list[int]
) -> None:
    ranges = [np.linspace(each.lowest, each.highest, 60) for each in description.profiles]
    grid = np.empty((60, 60, 2))
    grid[..., indexes[0]], grid[..., indexes[1]] = np.meshgrid(*(ranges[i] for i in indexes))
    result = evaluate(grid)
    drift = (np.ma.array(result.drift[..., i], mask=~result.inside) for i in indexes)
    axes.streamplot(*(ranges[i] for i in indexes), *drift, linewidth=0.7, arrowsize=0.7)


def _draw_arrows(
    axes: Any, description: Description, evaluate: Callable[..., Evaluation], indexes: list[int]
) -> None:
    """Projects the drift at observed states, since a plane may lie outside the data."""
    if not description.sample.size:
        raise FailedPrecondition("the server sent no sample of states to draw at; use report()")
    states = description.sample[:: -(-len(description.sample) // _MAX_ARROWS)]
    states = states[:, : len(description.system.coordinates)]
    axes.quiver(*states.T[indexes], *evaluate(states).drift.T[indexes], angles="xy")


def _draw_potential(
    axes: Any, description: Description, landscape: Callable[..., Landscape], indexes: list[int]
) -> None:
    """Draws -log(stationary density) over one or two coordinates, and marks its minima."""
    names = [description.system.coordinates[i].name for i in indexes]
    is_curve = len(indexes) == 1
    try:
        if max(indexes) >= len(description.profiles):
            raise LimitExceeded(f"the model has no range of data for {names}")
        profiles = [description.profiles[i] for i in indexes]
        ranges = [
            np.linspace(each.lowest, each.highest, 400 if is_curve else 60) for each in profiles
        ]
        points = np.stack(np.meshgrid(*ranges), axis=-1)
        result = landscape(points, coordinates=names, standard_errors=is_curve)
    except (FailedPrecondition, LimitExceeded) as error:
        message = textwrap.fill(_format_label(str(error)), 44)
        axes.text(
            0.5, 0.5, message, ha="center", va="center", size="small", transform=axes.transAxes
        )
        axes.set(title="potential", xticks=[], yticks=[])
        return
    potential = np.where(result.inside, result.potential, np.nan)
    positions = np.array([state.position for state in result.states]).T
    if is_curve:
        margin = _Z_95 * result.potential_standard_error
        axes.plot(ranges[0], potential)
        axes.fill_between(ranges[0], potential - margin, potential + margin, alpha=0.3)
        axes.plot(positions[0], np.interp(positions[0], ranges[0], potential), "o")
        axes.set(xlabel=_format_label(names[0]), ylabel="potential (kT)")
        return
    levels = np.arange(0, _MAX_POTENTIAL + 0.25, 0.5)
    contours = axes.contourf(*ranges, potential - np.nanmin(potential), levels, extend="max")
    axes.figure.colorbar(contours, ax=axes)
    axes.plot(*positions, "w+")
    axes.set(xlabel=_format_label(names[0]), ylabel=_format_label(names[1]), title="potential (kT)")


def _draw_residuals(histogram_axes: Any, lag_axes: Any, description: Description) -> None:
    profiles = list(zip(description.system.coordinates, description.profiles, strict=False))
    for coordinate, profile in profiles:
        if profile.residual_histogram.size:
            edges = np.linspace(-5, 5, len(profile.residual_histogram) + 1)
            histogram_axes.stairs(profile.residual_histogram, edges)
        lags = np.arange(1, len(profile.residual_autocorrelation))
        label = _format_label(coordinate.name)
        lag_axes.plot(lags, profile.residual_autocorrelation[1:], ".-", label=label)
    z = np.linspace(-5, 5, 200)
    histogram_axes.plot(z, np.exp(-z * z / 2) / np.sqrt(2 * np.pi), "k:", label="standard normal")
    histogram_axes.set(xlabel="standardized residual", ylabel="density")
    histogram_axes.legend(loc="upper right", fontsize="small")
    lag_axes.axhline(0, color="0.6", linewidth=0.8)
    lag_axes.set(xlabel="lag in steps", ylabel="residual autocorrelation")
    lag_axes.update_datalim([(1, -0.2), (1, 0.2)])  # Sampling noise must not fill the axes.
    lag_axes.autoscale_view()
    if len(profiles) <= _MAX_LEGEND_ENTRIES:
        lag_axes.legend()


def draw_model(
    description: Description,
    evaluate: Callable[..., Evaluation],
    landscape: Callable[..., Landscape],
    axes: Any,
    plane: Any,
) -> Any:
    names = [coordinate.name for coordinate in description.system.coordinates]
    if plane is not None and (len(plane) != 2 or len(set(plane) & set(names)) != 2):
        raise InvalidArgument(f"plane is {plane!r}, expected two of the coordinates {names[:20]}")
    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.subplots(1, 4, figsize=(15, 3.6), layout="constrained")[1]
    if not 1 <= np.size(axes) <= 4:
        raise InvalidArgument(f"axes has {np.size(axes)} elements, expected 1 to 4")
    drift_axes, *residual_axes = np.ravel(axes)
    if len(residual_axes) % 2:
        positions = names[: len(names) // description.order][:2]
        indexes = [names.index(name) for name in (positions if plane is None else plane)]
        _draw_potential(residual_axes.pop(0), description, landscape, indexes)
    if len(names) == 1:
        _draw_curve(drift_axes, description, evaluate)
        drift_axes.set(xlabel=_format_label(names[0]), ylabel="drift")
    else:
        x, y = names[:2] if plane is None else plane
        draw = _draw_streamlines if len(names) == 2 else _draw_arrows
        draw(drift_axes, description, evaluate, [names.index(x), names.index(y)])
        drift_axes.set(xlabel=_format_label(x), ylabel=_format_label(y), title="drift")
    if residual_axes:
        _draw_residuals(residual_axes[0], residual_axes[1], description)
    return axes
