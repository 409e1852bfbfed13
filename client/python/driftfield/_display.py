"""A model as text, as a notebook's HTML, and as the report of the `drift` command."""

import subprocess
import tempfile
from html import escape
from pathlib import Path

from ._connection import Connection
from ._private_server import PROGRAM_DIRECTORY, make_program_environment
from .errors import Error
from .results import Description


class HtmlPage(str):
    """A complete HTML document. A notebook displays it in a frame, isolated from its own styles."""

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 80vh; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(self)}"></iframe>'


def _format_counts(id: str, description: Description) -> list[str]:
    time_unit = description.system.time_unit
    return [
        f"{id}: {description.rows:,} rows in {description.tracks:,} "
        f"{'track' if description.tracks == 1 else 'tracks'}; excluded "
        f"{description.gap_rows:,} rows with gaps, {description.long_steps:,} long steps and "
        f"{description.wild_steps:,} outliers",
        *([f"rates are per {time_unit}"] if time_unit else []),
        *([str(description.groups)] if description.groups else []),
        *([description.selection] if description.selection else []),
    ]


def _format_parameters(description: Description) -> list[str]:
    if (test := description.equation_test) is None:
        return []
    return [
        *map(str, description.parameters),
        f"log-likelihood {description.log_likelihood:.2f}, and {test.free_log_likelihood:.2f} for "
        f"the free form; test against it: p = {test.p_value:.2g}",
    ]


def _list_notes(description: Description) -> list[str]:
    return _format_parameters(description) + [verdict.message for verdict in description.verdicts]


def format_text(id: str, description: Description) -> str:
    notes = _list_notes(description)
    return "\n".join([*_format_counts(id, description), *map(str, description.equations), *notes])


def format_html(id: str, description: Description) -> str:
    header = "".join(
        f"<th>{title}</th>"
        for title in ("", "drift V", "mean D = GG'/2", "estimated relative error of V")
    )
    rows = "".join(
        f"<tr><th>{escape(equation.subject)}</th>"
        f'<td style="text-align: left">{escape(equation.format_drift())}</td>'
        f"<td>{equation.mean_diffusion:.4g}</td>"
        f"<td>{f'{equation.relative_error:.1%}' if description.has_standard_errors else ''}</td>"
        "</tr>"
        for equation in description.equations
    )
    jumps = [f"{each.subject}: {each.jumps}" for each in description.equations if each.jumps]
    notes = "".join(f"<li>{escape(note)}</li>" for note in [*jumps, *_list_notes(description)])
    counts = escape("; ".join(_format_counts(id, description)))
    return f"<p>{counts}</p><table><tr>{header}</tr>{rows}</table><ul>{notes}</ul>"


def render_report(connection: Connection, id: str) -> HtmlPage:
    flags, variables = connection.get_command_settings()
    with tempfile.TemporaryDirectory(prefix="driftfield-") as directory:
        path = Path(directory, "report.html")
        result = subprocess.run(
            [PROGRAM_DIRECTORY / "drift", *flags, "report", id, path],
            env=make_program_environment() | variables,
            capture_output=True,
            errors="replace",
        )
        if result.returncode != 0:
            raise Error(f"cannot render the report: {result.stderr.strip()}")
        return HtmlPage(path.read_text(encoding="utf-8"))
