#include "core/estimation/state_space/filter_iteration.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "core/estimation/state_space/diffusion_form.h"
#include "core/estimation/state_space/innovation_tests.h"

namespace driftfield {
namespace {

constexpr double kMaxSubstepsPerMedianStep = 12;
constexpr int kMaxStepHalvings = 5;
constexpr double kMaxExchangeChiSquare = 20;
constexpr int kMaxStiffSteps = 3;
// After this many updates of the diffusion's form that lower the likelihood, a stage keeps the
// form.
constexpr int kMaxRejectedForms = 2;
// Iterations in a row that neither raise the likelihood nor shorten the step.
constexpr int kMaxStalledIterations = 3;
// A fixed point this far below an earlier iterate's penalized likelihood is an artefact of a wrong
// model.
constexpr double kMaxConvergedLoss = 15;
constexpr double kMaxConvergedLossPerValue = 0.002;

QuadraticModel AddEarlierRows(const StateSpaceIterate& iterate, QuadraticModel quadratic) {
  if (iterate.earlier_rows.gradient.size() == 0) return quadratic;
  return {quadratic.gram + iterate.earlier_rows.gram,
          quadratic.gradient + iterate.earlier_rows.gradient};
}

double ComputeCoarseness(const FilterProblem& problem, const StateSpaceIterate& iterate) {
  return problem.median_step / ComputeMaxSubstep(MakeStateSpaceModel(iterate), iterate.states);
}

// The fixed point of the steps is not the likelihood's maximum, since they hold the gains fixed and
// the model may be wrong. So the likelihood may fall a little, and only guards against divergence.
double ComputeToleratedLoss(const FilterFit& fit) {
  constexpr double kMaxLossPerValue = 0.01;
  return 5 + std::min(fit.last_step.chi_square, kMaxLossPerValue * fit.statistics.CountValues());
}

bool IsTooStiff(const FilterProblem& problem, const StateSpaceIterate& iterate) {
  return !(ComputeCoarseness(problem, iterate) <= kMaxSubstepsPerMedianStep);
}

// Flexible terms can fit the lattice of rounded values, or other structure on the scale of one
// step. Each iteration then adds terms and substeps, and a pass costs 100 times as much. So a term
// search on many values is abandoned once its steps repeatedly ask for far more substeps.
constexpr int kMaxCostlySteps = 1;

double ComputeCostlyCoarseness(const FilterProblem& problem, const FilterStage& stage,
                               const FilterFit& start) {
  constexpr double kMinValueCount = 8000;
  constexpr double kMaxSubstepGrowth = 4;
  if (stage.diffusion_mode != SearchMode::kSearch ||
      start.statistics.CountValues() < kMinValueCount)
    return HUGE_VAL;
  return kMaxSubstepGrowth * std::max(ComputeCoarseness(problem, start.iterate), 1.0);
}

struct ShorterStep {
  StateSpaceIterate iterate;
  bool keeps_diffusion_form = false;  // As it was before the step.
};

// The longest acceptable fraction of the last step, if there is one. Each is tried from `base`,
// which has the new form of the diffusion, and then from the old form.
std::optional<ShorterStep> Backtrack(const FilterProblem& problem, const FilterFit& fit,
                                     const StateSpaceIterate& base, bool has_new_form) {
  for (int attempt = 2; attempt < 2 * (kMaxStepHalvings + 1); ++attempt) {
    const bool keeps_form = attempt % 2 == 1;
    if (keeps_form && !has_new_form) continue;
    const int halvings = attempt / 2 - keeps_form;
    StateSpaceIterate next =
        ApplyStep(keeps_form ? fit.iterate : base, std::ldexp(1, -halvings) * fit.last_step.step);
    if (IsTooStiff(problem, next)) continue;
    const double log_likelihood =
        RunFilterPass(next, problem.source, PassDetail::kLikelihood, problem.checkpoint)
            .log_likelihood;
    if (log_likelihood > fit.statistics.log_likelihood - ComputeToleratedLoss(fit))
      return ShorterStep{std::move(next), keeps_form};
  }
  return {};
}

// Halves after a step that undoes much of the one before it, and otherwise recovers.
double UpdateDamping(double damping, const Matrix& gram, const Vector& previous_step,
                     const Vector& step) {
  if (previous_step.size() == 0) return damping;
  const Vector weighted = gram * previous_step;
  return weighted.dot(step) < -0.5 * weighted.dot(previous_step) ? std::max(damping / 2, 0.25)
                                                                 : std::min(1.5 * damping, 1.0);
}

// The chi-square of the step after one of `chi_square`. The second term of the ratio is the effect
// of the likelihood's curvature on a long step.
// With few values, one step can change the selected terms and the filter's gains entirely.
double PredictNextChiSquare(const FilterFit& fit, double chi_square) {
  constexpr double kMinValueCount = 4000;
  const double count = fit.statistics.CountValues();
  return count < kMinValueCount ? HUGE_VAL : chi_square * (fit.contraction + chi_square / count);
}

// Makes the regressions of a fit that did not converge describe its iterate. The step that was not
// taken counts as an error.
void DiscardLastStep(FilterFit& fit) {
  fit.iterate.earlier_rows = AddEarlierRows(fit.iterate, fit.statistics.quadratic);
  const std::vector<Index> offsets = fit.iterate.ComputeOffsets();
  for (Index i = 0; i < fit.iterate.coordinate_count(); ++i) {
    const Expansion& drift = fit.iterate.outputs[i].drift;
    OutputRegression& regression = fit.last_step.regressions[i];
    regression.equations.moments = regression.equations.gram * drift.coefficients;
    regression.result.mean = RemoveZeroTerms(drift);
    regression.result.reported_terms = regression.result.mean.terms;
    regression.remaining_step = RemoveZeroTerms(
        {drift.terms, fit.last_step.step.segment(offsets[i], drift.coefficients.size())});
  }
}

}  // namespace

FilterFit RunFilterStage(const FilterProblem& problem, const FilterStage& stage, FilterFit fit) {
  if (fit.is_degenerate) return fit;
  const auto run_pass = [&](const StateSpaceIterate& iterate) {
    return RunFilterPass(iterate, problem.source, stage.detail, problem.checkpoint);
  };
  // The likelihood of appended rows alone need not rise.
  const bool is_append = fit.iterate.earlier_rows.gradient.size() > 0;
  const double previous_value_count = fit.statistics.CountValues();
  fit.statistics = run_pass(fit.iterate);
  const bool has_new_parameters =
      fit.statistics.quadratic.gradient.size() > fit.last_step.step.size();
  // The steps contract by the sampling error of the Gram matrix, which falls with more rows.
  const double value_ratio = previous_value_count / std::max(fit.statistics.CountValues(), 1.0);
  fit.contraction = fit.has_converged ? fit.contraction * std::sqrt(value_ratio) : 1;
  double previous_chi_square = fit.has_converged && value_ratio == 1 ? fit.last_step.chi_square : 0;
  fit.has_converged = false;
  std::optional<FilterFit> best;  // The result if the steps do not converge.
  double damping = 1;
  int stiff_count = 0;
  const double costly_coarseness = ComputeCostlyCoarseness(problem, stage, fit);
  int costly_count = 0;
  int rejected_form_count = 0;
  int stalled_count = 0;
  double min_chi_square = HUGE_VAL;
  double max_objective = -HUGE_VAL;
  for (int iteration = 0;; ++iteration) {
    ++fit.iteration_count;
    const QuadraticModel quadratic = AddEarlierRows(fit.iterate, fit.statistics.quadratic);
    const Vector previous_step = iteration > 0 ? fit.last_step.step : Vector();
    if (!is_append)
      fit.iterate.variance_inflation =
          ComputeVarianceInflations(fit.statistics, stage.allows_for_autocorrelation);
    fit.last_step = ComputeJointStep(fit.iterate, quadratic, {stage.fits_drift, stage.is_final});
    const JointStep& step = fit.last_step;
    for (std::size_t i = 0; i < step.regressions.size(); ++i)
      fit.iterate.outputs[i].drift_models = step.regressions[i].result.candidates;
    damping = UpdateDamping(damping, quadratic.gram, previous_step, step.step);

    StateSpaceIterate base = fit.iterate;
    double chi_square = damping * damping * step.chi_square;
    double form_chi_square = 0;
    if (stage.fits_drift && stage.detail == PassDetail::kSamples &&
        rejected_form_count < kMaxRejectedForms) {
      form_chi_square = UpdateDiffusionForms(
          fit.statistics,
          iteration < stage.diffusion_search_count ? stage.diffusion_mode : SearchMode::kRefit,
          stage.allows_for_autocorrelation, problem.checkpoint, base);
    }
    chi_square += form_chi_square / 4;  // It matters to the drift only through the weights.
    StateSpaceIterate next = ApplyStep(base, damping * step.step);
    const double objective = fit.statistics.log_likelihood - fit.occam_penalty;
    const double gain = objective - max_objective;
    max_objective = std::max(max_objective, objective);
    if (is_append || !best || gain > -2) best = fit;
    // Among models of like evidence, the selection may never settle.
    const double predicted_gain = step.predicted_gain + fit.occam_penalty - step.occam_penalty;
    const bool is_exchange = !stage.is_final && std::abs(predicted_gain) < 2 &&
                             chi_square < kMaxExchangeChiSquare && iteration > 0;
    fit.occam_penalty = step.occam_penalty;
    // A stage's first step includes the effect of its new terms, and so gives only an upper bound.
    if (previous_chi_square > 0)
      fit.contraction =
          std::min(chi_square / previous_chi_square, iteration > 0 ? HUGE_VAL : fit.contraction);
    previous_chi_square = chi_square;
    const bool is_last_step = (iteration > 0 || !has_new_parameters) && !is_append &&
                              form_chi_square < stage.tolerance &&
                              PredictNextChiSquare(fit, chi_square) < stage.tolerance * 2 / 3;
    if (chi_square < stage.tolerance || is_last_step || is_exchange) {
      if (!is_append &&
          gain < -kMaxConvergedLoss - kMaxConvergedLossPerValue * fit.statistics.CountValues())
        break;
      fit.has_converged = true;
      if (stage.is_final)
        next.earlier_rows = {quadratic.gram,
                             quadratic.gradient - damping * quadratic.gram * step.step};
      fit.iterate = std::move(next);
      return fit;
    }

    stalled_count = gain > 3 || (gain > -15 && chi_square < 0.7 * min_chi_square)
                        ? 0
                        : stalled_count + (gain < -30 ? 2 : 1);
    min_chi_square = std::min(min_chi_square, chi_square);
    if (iteration + 1 == stage.max_iteration_count || stalled_count >= kMaxStalledIterations) break;

    const double coarseness = ComputeCoarseness(problem, next);
    const bool is_stiff = !(coarseness <= kMaxSubstepsPerMedianStep);
    // A stiff step is shortened without a pass.
    costly_count += !is_stiff && coarseness > costly_coarseness;
    if (costly_count > kMaxCostlySteps) break;
    stiff_count += is_stiff;
    FilterStatistics statistics =
        is_stiff ? FilterStatistics{.log_likelihood = -HUGE_VAL} : run_pass(next);
    const double loss = fit.statistics.log_likelihood - statistics.log_likelihood +
                        std::min(step.predicted_gain, 0.0);
    if (!(is_append ? std::isfinite(loss) : loss < ComputeToleratedLoss(fit))) {
      std::optional<ShorterStep> shorter = stiff_count > kMaxStiffSteps
                                               ? std::nullopt
                                               : Backtrack(problem, fit, base, form_chi_square > 0);
      if (!shorter) break;
      rejected_form_count += shorter->keeps_diffusion_form;
      next = std::move(shorter->iterate);
      statistics = run_pass(next);
    }
    fit.iterate = std::move(next);
    fit.statistics = std::move(statistics);
  }
  best->iteration_count = fit.iteration_count;
  best->is_degenerate =
      (stiff_count > kMaxStiffSteps || costly_count > kMaxCostlySteps) && !stage.is_final;
  best->last_step.predicted_gain = 0;
  if (stage.is_final) DiscardLastStep(*best);
  return *std::move(best);
}

double ComputeMeanDiffusion(const StateSpaceIterate& iterate, Index j) {
  return iterate.outputs[j]
      .log_diffusion.Evaluate(iterate.ComputeFeatures(iterate.states))
      .array()
      .min(iterate.outputs[j].max_log_diffusion)
      .exp()
      .mean();
}

double ComputeMeanMeasurementVariance(const FilterFit& fit, Index j) {
  const MeasurementModel& measurement = fit.iterate.measurement;
  const InnovationSums& sums = fit.statistics.innovations[j];
  return measurement.variance[j] +
         (measurement.relative_variance[j] * sums.squared_values +
          std::pow(measurement.error_scale[j], 2) * sums.error_variances) /
             std::max(sums.count, 1.0);
}

double ComputeMaxUnexplainedFraction(const FilterProblem& problem, const FilterFit& fit) {
  if (fit.is_degenerate) return HUGE_VAL;
  double max_fraction = 0;
  for (std::size_t j = 0; j < problem.coordinates.size(); ++j) {
    const InnovationSums& sums = fit.statistics.innovations[j];
    max_fraction = std::max(max_fraction, sums.variances / std::max(sums.count, 1.0) /
                                              problem.coordinates[j].mean_squared_increment);
  }
  return max_fraction;
}

double FilterFit::ComputeEvidence() const {
  if (is_degenerate || !std::isfinite(statistics.log_likelihood)) return -HUGE_VAL;
  auto parameter_count = static_cast<double>(iterate.noise_parameters.size());
  for (std::size_t j = 0; j < iterate.outputs.size(); ++j) {
    const CandidateModels& forms = iterate.outputs[j].diffusion_state.candidates;
    if (!forms.models.empty())
      parameter_count += 1.5 * static_cast<double>(forms.models.front().size() - 1);
  }
  return statistics.log_likelihood + last_step.predicted_gain - occam_penalty -
         parameter_count * std::log(statistics.CountValues() + 1) / 2;
}

}  // namespace driftfield
