#include "core/estimation/parametric/form_likelihood.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/errors.h"
#include "core/formulas/least_squares.h"
#include "core/numerics/products.h"

namespace driftfield {
namespace {

// The RMS change of the standardized innovations for a step of one unit. It is far below the bound
// that a pass puts on each row's derivative.
constexpr double kUnitEffect = 0.02;
constexpr double kMaxFormSubstepsPerStep = 64;

bool IsTooFast(const StateSpaceIterate& iterate) {
  return !(iterate.median_step <=
           kMaxFormSubstepsPerStep *
               ComputeMaxSubstep(MakeStateSpaceModel(iterate), iterate.states));
}

// Runs passes until the units suit the finite differences, and leaves them as the pass had them.
FormPass RunScaledPass(const FilterProblem& problem, FormIterate& iterate) {
  constexpr int kMaxPassCount = 6;
  constexpr double kMaxMismatch = 4;
  constexpr double kMaxRelativeUnit = 10;
  for (int count = 1;; ++count) {
    FormPass pass = RunFormPass(iterate, problem);
    const Eigen::ArrayXd effects =
        (pass.statistics.quadratic.gram.diagonal()(pass.parameter_columns) /
         pass.statistics.CountValues())
            .cwiseSqrt();
    const Eigen::ArrayXd units =
        (iterate.units.array() * kUnitEffect / effects.max(1e-3 * kUnitEffect))
            .min(kMaxRelativeUnit * iterate.values.cwiseAbs().cwiseMax(iterate.magnitudes).array());
    const Eigen::ArrayXd mismatches = (units / iterate.units.array()).log().abs();
    if (count == kMaxPassCount || !(mismatches > std::log(kMaxMismatch)).any()) return pass;
    iterate.units = units;
  }
}

// A variance changes by a factor of at most 5, and a correlation stays within (-1, 1).
std::pair<double, double> GetNoiseStepBounds(const StateSpaceIterate& iterate, Index index) {
  const NoiseParameter& parameter = iterate.noise_parameters[index];
  if (parameter.kind == NoiseParameter::Kind::kColoredRate) return {-0.5, 1};
  if (parameter.kind != NoiseParameter::Kind::kCorrelation) return {-0.8, 4};
  const double value = iterate.noise_correlation(parameter.coordinate, parameter.other_coordinate);
  return {0.8 * (-0.9999 - value), 0.8 * (0.9999 - value)};
}

// For all columns of the pass. A noise parameter that would pass its bound is held there.
Vector ComputeFormStep(const FormIterate& iterate, const FormPass& pass, double damping) {
  constexpr double kNoisePrecision = 0.02;  // It only keeps the equations regular.
  const QuadraticModel& quadratic = pass.statistics.quadratic;
  Matrix gram = quadratic.gram;
  gram.diagonal() *= 1 + damping;
  gram.diagonal()(pass.noise_columns).array() += kNoisePrecision;
  gram.diagonal()(pass.parameter_columns).array() += 1e-12 + 1e-3 * damping;
  Vector step = Vector::Zero(gram.rows());
  std::vector<Index> free = JoinIndices(pass.parameter_columns, pass.free_noise_columns);
  for (bool is_bounded = true; is_bounded && !free.empty();) {
    step(free).setZero();
    const Matrix root = FactorInverseGram(gram(free, free));
    step(free) = root.transpose() * (root * Vector((quadratic.gradient - gram * step)(free)));
    is_bounded = false;
    for (const Index column : pass.free_noise_columns) {
      const auto [min, max] = GetNoiseStepBounds(iterate.base, column - pass.noise_columns.front());
      if (step[column] >= min && step[column] <= max) continue;
      step[column] = std::clamp(step[column], min, max);
      is_bounded |= std::erase(free, column) > 0;
    }
  }
  return step;
}

FormIterate ApplyFormStep(FormIterate iterate, const FormPass& pass, const Vector& step) {
  iterate.values += step(pass.parameter_columns).cwiseProduct(iterate.units);
  Vector base_step =
      Vector::Zero(iterate.base.ComputeOffsets().back() + std::ssize(pass.noise_columns));
  base_step.tail(std::ssize(pass.noise_columns)) = step(pass.noise_columns);
  iterate.base = ApplyStep(std::move(iterate.base), base_step);
  return iterate;
}

}  // namespace

FormPass RunFormPass(const FormIterate& iterate, const FilterProblem& problem,
                     const FormPassOptions& options) {
  constexpr double kStep = 1e-5;
  constexpr double kMaxDerivative = 1.5;
  constexpr Index kMaxFreeDriftColumnCount = 24;  // Of each coordinate. Each costs a filter run.
  const StateSpaceIterate built = iterate.Build(iterate.values);
  std::vector<ShiftedModel> shifted;
  const auto add_column = [&](const StateSpaceIterate& other, std::vector<Index>& columns) {
    columns.push_back(std::ssize(shifted));
    shifted.push_back({MakeStateSpaceModel(other), kStep, kMaxDerivative});
  };
  FormPass pass;
  for (Index k = 0; k < iterate.values.size(); ++k) {
    Vector values = iterate.values;
    values[k] += kStep * iterate.units[k];
    add_column(iterate.Build(values), pass.parameter_columns);
  }
  for (const auto& [j, function] : options.diffusion_candidates) {
    StateSpaceIterate other = built;
    Expansion& log_diffusion = other.outputs[j].log_diffusion;
    AddZeroTerms({{.kind = Term::Kind::kExpression, .expression = function}}, log_diffusion);
    log_diffusion.coefficients.tail(1).array() += kStep * kUnitEffect;
    add_column(other, pass.candidate_columns);
  }
  for (Index j = 0; j < built.coordinate_count() && options.includes_free_drifts; ++j) {
    if (iterate.form.drifts[j].IsGiven()) continue;
    // The terms are of order 1, and this drift moves a step by its standard deviation.
    const double drift = std::sqrt(2 * ComputeMeanDiffusion(built, j) / built.median_step);
    const Index count = built.outputs[j].drift.coefficients.size();
    for (Index column = 0; column < std::min(count, kMaxFreeDriftColumnCount); ++column) {
      StateSpaceIterate other = built;
      other.outputs[j].drift.coefficients[column] += kStep * kUnitEffect * drift;
      add_column(other, pass.free_drift_columns);
    }
  }
  pass.statistics = RunFilterPass(built, problem.source, PassDetail::kQuadratic, problem.checkpoint,
                                  std::move(shifted));
  Index column = pass.statistics.quadratic.gradient.size() - std::ssize(built.noise_parameters);
  for (const NoiseParameter& parameter : built.noise_parameters) {
    if (parameter.kind != NoiseParameter::Kind::kDiffusion ||
        !iterate.form.amplitudes[parameter.coordinate].IsGiven())
      pass.free_noise_columns.push_back(column);
    pass.noise_columns.push_back(column++);
  }
  return pass;
}

FormFit MaximizeLikelihood(FormIterate iterate, const FilterProblem& problem) {
  constexpr int kMaxIterationCount = 60;
  constexpr double kTolerance = 0.003;     // On a step's chi-square.
  constexpr double kStalledTolerance = 1;  // If no step raises the likelihood.
  constexpr double kMinDamping = 1e-6;
  constexpr double kMaxDamping = 1e3;
  if (IsTooFast(iterate.Build(iterate.values))) {
    throw FailedPrecondition(
        "the equations give dynamics that are too fast for the median time step {:.3g}; check "
        "their numbers and the unit of time, or give `initial_values`",
        problem.median_step);
  }
  FormFit fit{std::move(iterate)};
  double damping = 0;
  double length = 1;
  Vector previous_change;
  while (true) {
    fit.pass = RunScaledPass(problem, fit.iterate);
    const FormPass& pass = fit.pass;
    const Matrix& gram = pass.statistics.quadratic.gram;
    Vector step = ComputeFormStep(fit.iterate, pass, 0);
    const double chi_square = step.dot(gram * step);
    fit.remaining_step = step(pass.parameter_columns);
    fit.has_converged = chi_square < kStalledTolerance;
    if (++fit.iteration_count == kMaxIterationCount || chi_square < kTolerance) return fit;

    // Under a wrong form the expected information is not the curvature, and steps can oscillate.
    Vector units = Vector::Ones(step.size());
    units(pass.parameter_columns) = fit.iterate.units;
    if (previous_change.size() > 0) {
      const Vector previous = previous_change.cwiseQuotient(units);
      const bool is_reversal = step.dot(gram * previous) < -0.5 * previous.dot(gram * previous);
      length = is_reversal ? length / 2 : std::min(1.5 * length, 1.0);
    }
    for (;; damping = std::max(10 * damping, kMinDamping)) {
      if (damping > kMaxDamping) return fit;
      step = length * ComputeFormStep(fit.iterate, pass, damping);
      FormIterate next = ApplyFormStep(fit.iterate, pass, step);
      const StateSpaceIterate built = next.Build(next.values);
      if (!step.allFinite() || IsTooFast(built)) continue;
      // The scores leave out each track's first values, so the likelihood may fall a little.
      const double tolerated_loss = 0.5 + std::min(std::sqrt(step.dot(gram * step)), 5.0);
      const double log_likelihood =
          RunFilterPass(built, problem.source, PassDetail::kLikelihood, problem.checkpoint)
              .log_likelihood;
      if (!(log_likelihood > pass.statistics.log_likelihood - tolerated_loss)) continue;
      fit.iterate = std::move(next);
      break;
    }
    previous_change = step.cwiseProduct(units);
    damping = damping > kMinDamping ? damping / 10 : 0;
  }
}

QuadraticModel MarginalizeColumns(const QuadraticModel& quadratic, const std::vector<Index>& kept,
                                  const std::vector<Index>& nuisance) {
  QuadraticModel marginal{quadratic.gram(kept, kept), quadratic.gradient(kept)};
  if (kept.empty() || nuisance.empty()) return marginal;
  const Matrix root = FactorInverseGram(quadratic.gram(nuisance, nuisance));
  const Matrix whitened = Multiply(root, Matrix(quadratic.gram(nuisance, kept)));
  marginal.gram -= ComputeGram(whitened);
  marginal.gradient -= MultiplyTransposed(whitened, root * Vector(quadratic.gradient(nuisance)));
  return marginal;
}

std::vector<Index> ListIndices(Index first, Index count) {
  std::vector<Index> indices(count);
  std::iota(indices.begin(), indices.end(), first);
  return indices;
}

// The sample kurtosis is noisy, so only its excess over 1.5 standard errors counts.
double ComputeSquareInflation(const InnovationSums& sums) {
  const double kurtosis = sums.count * sums.fourth_powers / (sums.squares * sums.squares);
  return std::fmax((kurtosis - 1.5 * std::sqrt(24 / sums.count) - 1) / 2, 1);
}

std::vector<Index> JoinIndices(std::vector<Index> first, const std::vector<Index>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace driftfield
