"""The parts of an equation. results.py exports them."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Parameter:
    name: str
    value: float
    standard_error: float

    def __str__(self) -> str:
        return f"{self.name} = {self.value:.5g} ± {self.standard_error:.2g}"


@dataclass(frozen=True)
class EquationTerm:
    term: str
    coefficient: float
    standard_error: float
    # The fitted numbers within `term`.
    parameters: list[Parameter] = field(default_factory=list, hash=False)


@dataclass(frozen=True)
class Formula:
    """A function with its fitted numbers. The texts are empty if it has no closed form."""

    sympy: str = ""  # An expression that sympy.sympify parses.
    latex: str = ""  # An equation, without math delimiters.
    given: str = ""  # The right side of your own equation, with any terms that were added.


@dataclass(frozen=True)
class EquationTest:
    """Score tests of your equations against the free form. A small p-value rejects them."""

    p_value: float
    drift_p_value: float | None  # None without such an equation, as is the next.
    diffusion_p_value: float | None
    free_log_likelihood: float


def format_terms(terms: list[EquationTerm]) -> str:
    texts = (
        f"({term.coefficient:.5g} ± {term.standard_error:.2g})"
        + ("" if term.term == "1" else f" {term.term}")
        + "".join(f" [{parameter}]" for parameter in term.parameters)
        for term in terms
    )
    return " + ".join(texts) or "0"
