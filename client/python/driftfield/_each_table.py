"""The table of `fit_each`. The command's each_table.cc makes the same one."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ._column_roles import get_observed_coordinates
from ._connection import rewrite_parameters
from ._wire import Message

_COLUMN_TYPES: dict[str, type] = {
    "label": str,
    "coordinate": str,
    "error": str,
    "mean_diffusion": float,
    "equation": str,
    "verdicts": str,
    "relative_error": float,
    "explained_share": float,
    "state_dependent_diffusion": float,  # As the counts below, so that a failed fit has NaN.
    "measurement_variance": float,
    "noise_correlation_time": float,
    "order": float,
    "rows": int,
    "tracks": float,
    "steps": float,
    "terms": str,
    "parameters": str,
    "model": str,
}


def _format_equation(equation: Message, coordinate: str) -> str:
    if equation.drift_formula.given:
        return f"d{coordinate}/dt = {equation.drift_formula.given}"
    if not equation.closed_form:
        return f"d{coordinate}/dt = f({', '.join(equation.inputs)})"
    text = ""
    for term in equation.terms:
        coefficient = term.coefficient
        if text:
            text += " - " if coefficient < 0 else " + "
            coefficient = abs(coefficient)
        text += f"{coefficient:.6g}" if term.term == "1" else f"{coefficient:.6g}*{term.term}"
    return f"d{coordinate}/dt = {text or 0}"


def _describe_coordinate(model: Message, coordinate_index: int) -> dict[str, Any]:
    """Under a structure a coordinate has its unit's equation, and at order 2 its velocity's."""
    coordinates, units = model.system.coordinates, model.system.structure.units
    index = coordinate_index + (len(coordinates) // 2 if model.order == 2 else 0)
    equation = model.equations[units[index] if units else index]
    observed = model.equations[coordinate_index] if model.order == 2 else equation
    names = {coordinates[coordinate_index].name, equation.subject}
    terms = {term.term: (term.coefficient, term.standard_error) for term in equation.terms}
    parameters = {each.name: (each.value, each.standard_error) for each in model.parameters}
    return {
        "mean_diffusion": equation.mean_diffusion,
        "equation": _format_equation(equation, coordinates[index].name),
        "verdicts": " ".join(
            verdict.Kind.Name(verdict.kind).lower()
            for verdict in model.verdicts
            if not verdict.subjects or names.intersection(verdict.subjects)
        ),
        "relative_error": equation.relative_error if model.has_standard_errors else None,
        "explained_share": equation.explained_share,
        "state_dependent_diffusion": equation.state_dependent_diffusion,
        "measurement_variance": observed.measurement_variance,
        "noise_correlation_time": observed.noise_correlation_time,
        "order": model.order,
        "tracks": model.tracks,
        "steps": model.steps,
        "terms": json.dumps(terms) if equation.closed_form else "",
        "parameters": json.dumps(parameters) if parameters else "",
    }


def _list_rows(fit: Message) -> Iterator[dict[str, Any]]:
    model = fit.description
    common = {"label": fit.label, "rows": model.rows, "model": fit.model_id}
    for index, coordinate in enumerate(get_observed_coordinates(model)):
        if fit.error:
            cells = {"error": rewrite_parameters(fit.error)}
        else:
            cells = _describe_coordinate(model, index)
        yield common | cells | {"coordinate": coordinate.name}


def make_table(fits: Iterable[Message]) -> Any:
    """A pandas frame with one row for each LabelFit message and observed coordinate."""
    import pandas

    rows = [row for fit in fits for row in _list_rows(fit)]
    return pandas.DataFrame(
        {
            name: [row.get(name, "") for row in rows]
            if kind is str
            else np.array([row.get(name) for row in rows], kind)
            for name, kind in _COLUMN_TYPES.items()
        }
    )
