// What a fit found, in the user's units. "Diffusion" is always D = G G' / 2.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "driftfield/groups.h"
#include "driftfield/options.h"
#include "driftfield/types.h"

namespace driftfield {

struct Parameter {
  std::string name;
  double value = 0;
  double standard_error = 0;
};

struct EquationTerm {
  std::string term;  // Such as "1", "x*z", "sin(phi)" or "1/(1 + (y/1.02)^3.9)".
  double coefficient = 0;
  double standard_error = 0;
  std::vector<Parameter> parameters;  // The fitted numbers within `term`.
};

// A function with its fitted numbers. The texts are empty if it has no closed form.
struct Formula {
  std::string sympy;  // An expression that sympy.sympify parses.
  std::string latex;  // An equation, without math delimiters.
  std::string given;  // The right side of the caller's equation, with any terms that were added.
};

// Score tests of the caller's equations against the free form. A small p-value rejects them.
struct EquationTest {
  double p_value = 1;                       // Of all equations together.
  std::optional<double> drift_p_value;      // Absent without a drift equation.
  std::optional<double> diffusion_p_value;  // Absent without a diffusion equation.
  double free_log_likelihood = 0;           // Of the fit without the equations.
};

// Jumps at `rate` per unit of time, with normally distributed sizes.
struct JumpComponent {
  double rate = 0;
  double mean_size = 0;
  double size_sd = 0;
};

// A compound Poisson process that adds to a coordinate. The drift and the diffusion then describe
// the motion between the jumps.
struct Jumps {
  double rate = 0;  // Per unit of time.
  double rate_standard_error = 0;
  double mean_size = 0;
  double mean_size_standard_error = 0;
  double size_sd = 0;
  double size_sd_standard_error = 0;
  std::vector<JumpComponent> components;  // The process is their sum.
  // If positive, a size at x is multiplied by sqrt(D(x) / reference_diffusion).
  double reference_diffusion = 0;
  double shared_rate = 0;  // The part of `rate` that coincides with other coordinates' jumps.
};

// The drift of one coordinate or, under a declared structure, of one unit.
struct Equation {
  std::string subject;              // The coordinate's name, or "unit 0".
  std::vector<std::string> inputs;  // The coordinates and covariates that the drift depends on.
  std::vector<EquationTerm> terms;  // Empty unless `closed_form`; then empty means zero.
  bool closed_form = false;         // A few terms explain the data.
  bool state_dependent_diffusion = false;
  double mean_diffusion = 0;
  double measurement_variance = 0;  // Zero where none was detected.
  double relative_error = 0;        // Estimated RMS error of the drift over its RMS, on the data.
  double explained_share = 0;       // The fraction of the increments' mean square explained.

  // Colored noise adds a stationary Ornstein-Uhlenbeck process to the drift. Both are 0 without it.
  double noise_correlation_time = 0;
  double colored_noise_variance = 0;
  // A value x has the measurement variance constant + (relative_measurement_sd x)^2, and
  // `measurement_variance` is its mean over the data.
  double relative_measurement_sd = 0;
  double measurement_error_scale = 0;  // The fitted factor on the error bars. 0 without them.

  std::vector<std::string> diffusion_inputs;  // The coordinates and covariates that D depends on.

  std::optional<Jumps> jumps;                // Absent where none were detected.
  bool state_dependent_correlation = false;  // Between this coordinate's noise and the others'.

  Formula drift_formula;
  Formula diffusion_formula;                  // Of D, although `given` is G.
  std::vector<EquationTerm> diffusion_terms;  // Their sum is D, if it varies and has a closed form.

  // Standard errors. Absent for a value that was not fitted, and in a model of release 0.1.0.
  std::optional<double> mean_diffusion_se;
  std::optional<double> measurement_variance_se;
  std::optional<double> noise_correlation_time_se;
  std::optional<double> colored_noise_variance_se;
};

enum class VerdictKind {
  kMeasurementNoise = 0,
  kMemory = 1,
  kCoarseSampling = 2,
  kOutliers = 3,
  kNoDrift = 4,
  kChangingDynamics = 5,
  kWrongStructure = 6,
  kResting = 7,
  kWall = 8,
  kDuplicates = 9,
  kUnevenSampling = 10,
  kPoorFit = 11,
  kUnchecked = 12,
};

struct Verdict {
  VerdictKind kind = VerdictKind::kMeasurementNoise;
  std::vector<std::string> subjects;
  std::string message;  // The finding, and its consequence for the result.
};

inline bool HasVerdict(const std::vector<Verdict>& verdicts, VerdictKind kind) {
  return std::ranges::find(verdicts, kind, &Verdict::kind) != verdicts.end();
}

// Statistics of one coordinate's data, for comparison with a simulation.
struct Profile {
  double lowest = 0;
  double highest = 0;
  double mean = 0;
  double deviation = 0;
  std::vector<double> histogram;           // Density in equal bins from `lowest` to `highest`.
  std::vector<double> autocorrelation;     // At multiples of Description::profile_lag, from 0.
  std::vector<double> residual_histogram;  // Density of standardised residuals, from -5 to 5.
  std::vector<double> residual_autocorrelation;  // At 0, 1, 2... steps.
};

// The values that a covariate takes in the data. With a period it is an arc, often the whole
// period.
struct CovariateRange {
  double lowest = 0;
  double highest = 0;

  // Narrower by under 1/256 of its width at each end, which hides the data's extreme values.
  CovariateRange RoundInward() const {
    const double quantum = std::exp2(std::floor(std::log2((highest - lowest) / 256)));
    if (!std::isnormal(quantum)) return *this;
    return {quantum * std::ceil(lowest / quantum), quantum * std::floor(highest / quantum)};
  }
};

enum class TerminationReason {
  kConverged = 0,       // A further iteration would change the drift by less than its error.
  kIterationLimit = 1,  // The drift or the diffusion was still changing.
  kSearchLimit = 2,     // A further search could still have found terms.
  kDirectSolve = 3,     // Method::kPaper solves one linear system, and does not iterate.
};

// How the drift is compared with the increments between rows. docs/method.md has the formulas.
enum class Discretization {
  kQuadrature = 0,         // The drift's mean over each step, from its values at the nearby rows.
  kFlow = 1,               // Runge-Kutta integration over each step, for steps too long for that.
  kTrapezoid = 2,          // The fallback if the flow diverges. It underestimates fast rates.
  kForwardDifference = 3,  // Of four rows: Method::kPaper, and data that are only unit snapshots.
  kKalmanFilter = 4,       // The filter's prediction, for a hidden state or a measurement model.
};

// How the latest fit or append ended.
struct SolverSummary {
  TerminationReason termination_reason = TerminationReason::kConverged;
  int iteration_count = 0;  // In all stages and restarts.
  Discretization discretization = Discretization::kQuadrature;
};

struct Description {
  System system;                // For order 2: the d positions x, and then their velocities x_dot.
  FitOptions options;           // As the caller gave them.
  PaperOptions paper_settings;  // The values that Method::kPaper used.

  std::int64_t rows = 0;        // Received, gaps included.
  std::int64_t gap_rows = 0;    // Excluded because of missing values.
  std::int64_t tracks = 0;      // A snapshot counts as one.
  std::int64_t steps = 0;       // Pairs of consecutive rows.
  std::int64_t long_steps = 0;  // Excluded: too long to be informative about the drift.
  std::int64_t wild_steps = 0;  // Excluded as outliers or jumps.
  double typical_step = 0;      // The median time step.
  double duration = 0;          // The sum of the time steps.

  bool has_standard_errors = false;
  std::vector<Equation> equations;
  std::vector<Verdict> verdicts;

  double profile_lag = 0;
  std::vector<Profile> profiles;  // Of the first coordinates: all of them, up to 40.
  Rows sample;                    // A bounded, even sample of the points: states and covariates.

  std::optional<SolverSummary> solver_summary;  // Absent if version 0.1.0 fitted the model.

  int order = 1;                  // 1 or 2.
  double exposure = 0;            // The time over which each value is averaged.
  std::string selection;          // What was selected, and why. It may be empty.
  std::int64_t partial_rows = 0;  // Used, although they hold only some of the coordinates.

  // These three are set if `options.form` has equations.
  std::vector<Parameter> parameters;
  std::optional<double> log_likelihood;
  std::optional<EquationTest> equation_test;
  std::vector<CovariateRange> covariate_ranges;  // One for each of System::covariates.

  std::optional<GroupAnalysis>
      groups;  // Set if `system.group` is. The equations are the shared law.

  // `system` without the velocities: what Append, Predict and Smooth read.
  System GetObservedSystem() const {
    System observed = system;
    if (order == 2) observed.coordinates.resize(system.coordinates.size() / 2);
    return observed;
  }
};

}  // namespace driftfield
