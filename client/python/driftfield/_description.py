"""What a model's description holds: its system, equations, verdicts and counts."""

from dataclasses import dataclass, field
from typing import Any

from ._formulas import EquationTerm, EquationTest, Formula, Parameter, format_terms
from ._result_frames import make_frame
from ._wire import Array
from .groups import GroupAnalysis


@dataclass(frozen=True)
class Coordinate:
    name: str
    period: float  # Positive for an angle.
    error_column: str = ""  # The column of its error bars, if it has any.


@dataclass(frozen=True)
class Structure:
    """Coordinate i has the drift U[units[i]](x[inputs[i]]). Units and coordinates count from 0."""

    units: list[int]
    inputs: list[list[int]]


@dataclass(frozen=True)
class Covariate:
    """A measured input or, if `source` is "time", a season (with a period) or a trend."""

    name: str
    source: str  # "column" or "time".
    period: float


@dataclass(frozen=True)
class CovariateRange:
    lowest: float
    highest: float


@dataclass(frozen=True)
class System:
    coordinates: list[Coordinate]
    structure: Structure | None
    time_unit: str = ""
    covariates: list[Covariate] = field(default_factory=list)
    group: str = ""  # The column of groups, if any.


@dataclass(frozen=True, kw_only=True)
class PaperOptions:
    """The parameters of `method="paper"`. Validation chooses those left as None."""

    smoothing_bandwidth: float | None = None
    kernel_bandwidth: float | None = None
    markov_bandwidth: float | None = None
    eta: float | None = None
    ridge: float | None = None
    centres: int | None = None


@dataclass(frozen=True)
class JumpComponent:
    """Jumps at `rate` per unit of time, with normally distributed sizes."""

    rate: float
    mean_size: float
    size_sd: float


@dataclass(frozen=True)
class Jumps:
    """A compound Poisson process. The drift and the diffusion describe the motion between jumps."""

    rate: float
    rate_standard_error: float
    mean_size: float
    mean_size_standard_error: float
    size_sd: float
    size_sd_standard_error: float
    components: list[JumpComponent]  # The process is their sum.
    reference_diffusion: float  # If positive, a size at x is multiplied by sqrt(D(x) / this).
    shared_rate: float  # The part of `rate` that coincides with other coordinates' jumps.

    def __str__(self) -> str:
        return (
            f"jumps at the rate {self.rate:.4g} ± {self.rate_standard_error:.2g}, of mean size "
            f"{self.mean_size:.4g} ± {self.mean_size_standard_error:.2g} and standard deviation "
            f"{self.size_sd:.4g} ± {self.size_sd_standard_error:.2g}"
        ) + (f" at D = {self.reference_diffusion:.4g}" if self.reference_diffusion else "")


@dataclass(frozen=True)
class Equation:
    """The drift of one coordinate or, under a declared structure, of one unit."""

    subject: str
    inputs: list[str]
    terms: list[EquationTerm]  # Empty unless `closed_form`; then empty means zero.
    closed_form: bool
    state_dependent_diffusion: bool
    mean_diffusion: float
    measurement_variance: float
    relative_error: float
    explained_share: float
    noise_correlation_time: float = 0  # Of colored noise, as is the next. 0 for white noise.
    colored_noise_variance: float = 0
    # The part of the measurement noise that grows with the value.
    relative_measurement_sd: float = 0
    measurement_error_scale: float = 0  # The fitted factor on the error bars. 0 without them.
    jumps: Jumps | None = None
    state_dependent_correlation: bool = False  # Between its noise and the other coordinates'.
    diffusion_inputs: list[str] = field(default_factory=list)
    # Standard errors. None for a value that was not fitted, and in a model of release 0.1.0.
    mean_diffusion_se: float | None = None
    measurement_variance_se: float | None = None
    noise_correlation_time_se: float | None = None
    colored_noise_variance_se: float | None = None
    # These are empty for a model that version 0.1.0 fitted.
    drift_formula: Formula = field(default_factory=Formula)
    diffusion_formula: Formula = field(default_factory=Formula)  # Of D, although `given` is G.
    diffusion_terms: list[EquationTerm] = field(default_factory=list)  # If D varies.

    def format_drift(self) -> str:
        if not self.closed_form:
            return f"a function of {', '.join(self.inputs)}"
        return self.drift_formula.given or format_terms(self.terms)

    def __str__(self) -> str:
        drift = self.format_drift()
        text = f"drift of {self.subject} = {drift}; mean D = GG'/2 = {self.mean_diffusion:.4g}"
        if self.mean_diffusion_se:
            text += f" ± {self.mean_diffusion_se:.2g}"
        if self.diffusion_formula.given:
            text += f"; G = {self.diffusion_formula.given}"
        elif self.diffusion_terms:
            text += f"; D = {format_terms(self.diffusion_terms)}"
        if self.jumps:
            text += f"; {self.jumps}"
        if self.colored_noise_variance:
            text += (
                f"; colored noise of variance {self.colored_noise_variance:.4g} and correlation "
                f"time {self.noise_correlation_time:.4g}"
            )
        return text


@dataclass(frozen=True)
class Verdict:
    kind: str
    subjects: list[str]
    message: str


@dataclass(frozen=True)
class Profile:
    lowest: float
    highest: float
    mean: float
    deviation: float
    histogram: Array
    autocorrelation: Array
    residual_histogram: Array
    residual_autocorrelation: Array


@dataclass(frozen=True)
class SolverSummary:
    """How the latest fit or append ended."""

    termination_reason: str  # "converged", "iteration_limit", "search_limit" or "direct_solve".
    iteration_count: int
    discretization: str  # "quadrature", "flow", "trapezoid", "forward_difference", "kalman_filter".


@dataclass(frozen=True)
class Description:
    system: System
    paper_settings: PaperOptions | None
    rows: int
    gap_rows: int
    tracks: int
    steps: int
    long_steps: int
    wild_steps: int
    typical_step: float
    duration: float
    has_standard_errors: bool
    equations: list[Equation]
    verdicts: list[Verdict]
    profile_lag: float
    profiles: list[Profile] = field(repr=False)
    sample: Array = field(repr=False)
    solver_summary: SolverSummary | None = None  # None if version 0.1.0 fitted the model.
    order: int = 1  # For 2, `system` has the positions and then their velocities.
    exposure: float = 0
    selection: str = ""  # What the fit selected, and why.
    partial_rows: int = 0
    covariate_ranges: list[CovariateRange] = field(default_factory=list)
    # These three are set by a fit with `drift_equation` or `diffusion_equation`.
    parameters: list[Parameter] = field(default_factory=list)
    log_likelihood: float | None = None
    equation_test: EquationTest | None = None
    groups: GroupAnalysis | None = None  # If set, the equations are the shared law.

    def to_frame(self) -> Any:
        """A pandas frame with one row for each term of the closed-form equations."""
        terms = [(each.subject, term) for each in self.equations for term in each.terms]
        columns = [
            (name, [getattr(term, name) for _, term in terms])
            for name in ("term", "coefficient", "standard_error")
        ]
        return make_frame([("subject", [subject for subject, _ in terms]), *columns])
