#include "core/estimation/state_space/filter_solver.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "core/basis/term_list.h"
#include "core/data/dataset_slice.h"
#include "core/estimation/state_space/hypothesis_selection.h"
#include "core/estimation/state_space/term_proposals.h"
#include "core/numerics/linear_algebra.h"
#include "core/numerics/sampling.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

using enum NoiseParameter::Kind;

constexpr Index kSampledStateCount = 512;
constexpr int kMaxTermSearches = 3;
constexpr double kMinCandidateColumnLimit = 128;

// Takes the sample of states, the velocities' range and the resolution from the last pass. With
// `rescales`, the velocities' features change too, so no term may read them yet.
void UpdateStateSample(const FilterProblem& problem, bool rescales, FilterFit& fit) {
  StateSpaceIterate& iterate = fit.iterate;
  const SubstepSamples& samples = fit.statistics.samples;
  // The smoother's results are far off where a lane has diverged.
  const auto [min_inputs, max_inputs] = iterate.ComputeInputBounds(rescales ? 1e3 : 0.25);
  std::vector<Index> rows;
  for (Index row = 0; row < samples.smoothed_inputs.rows(); ++row) {
    const auto values =
        samples.smoothed_inputs.row(row).head(min_inputs.size()).transpose().array();
    if ((values >= min_inputs.array() && values <= max_inputs.array()).all()) rows.push_back(row);
  }
  const Matrix inputs = samples.smoothed_inputs(rows, Eigen::all);
  if (inputs.rows() == 0) return;
  iterate.states.resize(std::min(inputs.rows(), kSampledStateCount), inputs.cols());
  for (Index i = 0; i < iterate.states.rows(); ++i)
    iterate.states.row(i) =
        inputs.row(ComputeStratifiedIndex(i, iterate.states.rows(), inputs.rows()));
  const Index d = iterate.coordinate_count();
  // A first value varies as the state does, plus its error, less D T / 3 for an exposure T.
  for (Index j = 0; j < d; ++j) {
    const double variance = std::pow(problem.coordinates[j].start_sd, 2);
    const double blur = iterate.order == 1
                            ? iterate.measurement.exposure / 3 * ComputeMeanDiffusion(iterate, j)
                            : 0;
    iterate.prior_sd[j] = std::sqrt(
        std::max(variance - ComputeMeanMeasurementVariance(fit, j) + blur, variance / 16));
  }
  const Index r = iterate.order * d;
  for (Index j = d; j < r; ++j) {
    const double mean = iterate.prior_mean[j] = inputs.col(j).mean();
    iterate.prior_sd[j] = std::max(std::sqrt((inputs.col(j).array() - mean).square().mean()),
                                   1e-6 * iterate.prior_sd[j]);
    InputScale& scale = iterate.input_map.inputs[j];
    if (rescales) scale = {mean, iterate.prior_sd[j]};
    const Index feature = iterate.input_map.FindFirstFeature(j);
    iterate.min_features[feature] = (inputs.col(j).minCoeff() - scale.origin) / scale.scale;
    iterate.max_features[feature] = (inputs.col(j).maxCoeff() - scale.origin) / scale.scale;
  }
  iterate.resolution = HUGE_VAL;
  for (Index j = r - d; j < r; ++j)
    iterate.resolution = std::min(iterate.resolution, 1.5 * samples.spreads(rows, j).mean() /
                                                          iterate.input_map.inputs[j].scale);
}

// Splits each fitted measurement variance into a constant part and one that grows as the value's
// square.
void FreeRelativeVariances(const FilterProblem& problem, StateSpaceIterate& iterate) {
  for (const NoiseParameter& parameter : std::vector(iterate.noise_parameters)) {
    const int j = parameter.coordinate;
    const CoordinateSummary& coordinate = problem.coordinates[j];
    const bool spans_levels =
        25 * std::pow(coordinate.scale.scale, 2) > coordinate.mean_squared_value;
    if (parameter.kind != kMeasurementVariance || coordinate.scale.periodic || !spans_levels)
      continue;
    iterate.measurement.variance[j] /= 2;
    iterate.measurement.relative_variance[j] =
        iterate.measurement.variance[j] / coordinate.mean_squared_value;
    iterate.noise_parameters.push_back({kRelativeVariance, j});
  }
}

// Sets to zero, one at a time, the measurement variances that do not differ significantly from it.
// Returns whether there were any.
bool RemoveInsignificantNoise(FilterFit& fit) {
  constexpr double kMinConstantZScore = 2;
  constexpr double kMinRelativeZScore = 3;
  StateSpaceIterate& iterate = fit.iterate;
  std::vector<NoiseParameter>& parameters = iterate.noise_parameters;
  const std::size_t initial_count = parameters.size();
  Matrix information = fit.last_step.noise_gram;
  while (const std::optional<Matrix> root = ComputeInverseCholesky(information)) {
    // A value over its standard error is 1 over the standard error of its relative step.
    const auto compute_margin = [&](Index k) {
      const NoiseParameter::Kind kind = parameters[k].kind;
      if (kind != kMeasurementVariance && kind != kRelativeVariance) return HUGE_VAL;
      return 1 / root->col(k).norm() /
             (kind == kRelativeVariance ? kMinRelativeZScore : kMinConstantZScore);
    };
    std::vector<Index> kept(parameters.size());
    std::iota(kept.begin(), kept.end(), 0);
    const Index weakest = std::ranges::min(kept, {}, compute_margin);
    if (compute_margin(weakest) > 1) break;
    const int j = parameters[weakest].coordinate;
    const bool is_relative = parameters[weakest].kind == kRelativeVariance;
    double& removed =
        (is_relative ? iterate.measurement.relative_variance : iterate.measurement.variance)[j];
    double& other =
        (is_relative ? iterate.measurement.variance : iterate.measurement.relative_variance)[j];
    // The other part takes over as much as the two are confounded, which rescales its step.
    for (Index k = 0; k < std::ssize(parameters); ++k) {
      if (k == weakest || parameters[k].coordinate != j || compute_margin(k) == HUGE_VAL) continue;
      const double factor = 1 + std::max(information(k, weakest) / information(k, k), 0.0);
      other *= factor;
      information.row(k) *= factor;
      information.col(k) *= factor;
    }
    removed = 0;
    kept.erase(kept.begin() + weakest);
    parameters.erase(parameters.begin() + weakest);
    information = Matrix(information(kept, kept));
  }
  return parameters.size() < initial_count;
}

// A linear drift comes first. With `fits_diffusion_first`, the form of D is fitted with it, before
// that form can pass for a nonlinear drift.
FilterFit FitPolynomials(const FilterProblem& problem, bool fits_diffusion_first,
                         double min_evidence, FilterFit fit) {
  for (const bool is_linear : {true, false}) {
    const Prior prior = fit.iterate.MakeDriftPrior();
    const std::vector<Term> terms = is_linear ? prior.MakeLinearTerms() : prior.MakeBaseTerms();
    for (OutputIterate& output : fit.iterate.outputs)
      output.drift = {terms, ExpressInTerms(output.drift, terms)};
    fit = RunFilterStage(problem,
                         {.diffusion_mode = SearchMode::kPolynomial,
                          .diffusion_search_count = fits_diffusion_first ? 3 : 0,
                          .allows_for_autocorrelation = false,
                          .tolerance = is_linear ? 100.0 : 4.0,
                          .max_iteration_count = is_linear ? 3 : 25},
                         std::move(fit));
  }
  if (fit.is_degenerate || fit.ComputeEvidence() < min_evidence) return fit;
  UpdateStateSample(problem, /*rescales=*/false, fit);
  if (fit.iterate.input_map.inputs.size() > 2)
    ProposeTerms(fit.statistics, SearchMode::kPolynomial, problem.checkpoint, fit.iterate);
  return RunFilterStage(problem,
                        {.diffusion_mode = SearchMode::kPolynomial,
                         .allows_for_autocorrelation = false,
                         .tolerance = 2,
                         .max_iteration_count = 12},
                        std::move(fit));
}

bool HasNewTerms(const StateSpaceIterate& before, const StateSpaceIterate& after) {
  const auto adds_terms = [](const Expansion& first, const Expansion& second) {
    std::vector<Term> terms = RemoveZeroTerms(first).terms;
    const std::size_t count = terms.size();
    AddMissingTerms(RemoveZeroTerms(second).terms, terms);
    return terms.size() > count;
  };
  for (std::size_t j = 0; j < before.outputs.size(); ++j) {
    if (adds_terms(before.outputs[j].drift, after.outputs[j].drift) ||
        adds_terms(before.outputs[j].log_diffusion, after.outputs[j].log_diffusion))
      return true;
  }
  return false;
}

// In a short record without a hidden state, smooth innovations show that the drift lacks a term.
bool HasSmoothMisfit(const FilterProblem& problem, const FilterFit& fit) {
  constexpr double kMinAutocorrelation = 0.5;
  return IsShortRecord(*problem.source.dataset) && fit.iterate.order == 1 &&
         fit.iterate.colored_noise.variance.size() == 0 &&
         std::ranges::any_of(fit.statistics.innovations, [](const InnovationSums& sums) {
           return sums.lag_products[0] > kMinAutocorrelation * sums.squares;
         });
}

}  // namespace

FilterFit FitPolynomialModel(const FilterProblem& problem, const Hypothesis& hypothesis,
                             double rival_evidence) {
  constexpr double kHopelessLossPerValue = 0.1;
  constexpr double kHeavyTailInflation = 1.5;
  FilterFit start{MakeStartingIterate(hypothesis, problem.coordinates)};
  start.iterate.median_step = problem.median_step;
  start.iterate.diffusion_reads_velocity = hypothesis.diffusion_reads_velocity;
  AddCovariateInputs(problem.covariates, start.iterate);
  start = RunFilterStage(problem,
                         {.fits_drift = false,
                          .allows_for_autocorrelation = false,
                          .tolerance = 100,
                          .max_iteration_count = 8},
                         std::move(start));
  UpdateStateSample(problem, /*rescales=*/true, start);
  FreeRelativeVariances(problem, start.iterate);
  const double min_evidence =
      rival_evidence - 50 - kHopelessLossPerValue * start.statistics.CountValues();
  FilterFit fit = FitPolynomials(problem, hypothesis.order == 1, min_evidence, start);
  // Heavy tails can come from a D that depends on the velocity, or from a strongly nonlinear force.
  // Each can pass for the other while the velocity is uncertain, so both orders are tried.
  if (hypothesis.order == 1 || !hypothesis.diffusion_reads_velocity ||
      fit.iterate.variance_inflation.maxCoeff() < kHeavyTailInflation)
    return fit;
  FilterFit other =
      FitPolynomials(problem, /*fits_diffusion_first=*/true, min_evidence, std::move(start));
  return other.ComputeEvidence() > fit.ComputeEvidence() ? other : fit;
}

FilterFit SearchAllTerms(const FilterProblem& problem, FilterFit fit) {
  for (int j = 0; j < fit.iterate.coordinate_count(); ++j) {
    for (int other = 0; other < j; ++other) {
      const auto is_same = [&](const NoiseParameter& p) {
        return p.kind == kCorrelation && p.coordinate == j && p.other_coordinate == other;
      };
      if (std::ranges::none_of(fit.iterate.noise_parameters, is_same))
        fit.iterate.noise_parameters.push_back({kCorrelation, j, other});
    }
  }
  const bool allows_for_autocorrelation = !HasSmoothMisfit(problem, fit);
  FilterFit refit = RunFilterStage(problem,
                                   {.allows_for_autocorrelation = allows_for_autocorrelation,
                                    .tolerance = 10,
                                    .max_iteration_count = 8},
                                   fit);
  if (refit.is_degenerate) return fit;
  fit = std::move(refit);
  // Without a resolved velocity, steps that do not settle on polynomials only drift with more
  // terms.
  if (!fit.has_converged && !fit.iterate.diffusion_reads_velocity) return fit;
  for (int search = 0; search < kMaxTermSearches; ++search) {
    // Without noise, further terms would only fit the filter's own truncation error.
    if (ComputeMaxUnexplainedFraction(problem, fit) <
        kThresholds.noiseless_max_unexplained_fraction)
      break;
    FilterFit previous = fit;
    const double evidence = fit.ComputeEvidence();
    UpdateStateSample(problem, /*rescales=*/false, fit);
    ProposeTerms(fit.statistics, SearchMode::kSearch, problem.checkpoint, fit.iterate);
    // More candidates than values could interpolate the data, and each step costs their cube.
    if (static_cast<double>(fit.iterate.ComputeOffsets().back()) >
        std::max(fit.statistics.CountValues(), kMinCandidateColumnLimit))
      return previous;
    fit = RunFilterStage(problem,
                         {.diffusion_mode = SearchMode::kSearch,
                          .allows_for_autocorrelation = allows_for_autocorrelation,
                          .tolerance = 2,
                          .max_iteration_count = 12},
                         std::move(fit));
    if (fit.is_degenerate) return previous;
    if (fit.ComputeEvidence() >= evidence + 5 &&
        (!fit.has_converged || HasNewTerms(previous.iterate, fit.iterate)))
      continue;
    // Candidates that unsettle the steps, and gain nothing, are withdrawn.
    return fit.has_converged ? fit : previous;
  }
  return fit;
}

FilterFit FinishFit(const FilterProblem& problem, FilterFit fit) {
  const FilterStage stage{
      .detail = PassDetail::kQuadratic, .tolerance = 1, .max_iteration_count = 8, .is_final = true};
  const bool is_append = fit.iterate.earlier_rows.gradient.size() > 0;
  if (is_append) return RunFilterStage(problem, stage, std::move(fit));
  RemoveInsignificantNoise(fit);
  // From the solution on a fraction of the rows, one pass over all of them suffices.
  constexpr double kWarmStartFraction = 0.125;
  const double row_count =
      kWarmStartFraction * static_cast<double>(CountTrackRows(*problem.source.dataset));
  if (row_count >
      3 * fit.statistics.CountValues() / static_cast<double>(fit.iterate.coordinate_count())) {
    FilterProblem sample = problem;
    sample.source = problem.source.Subsample(row_count);
    fit = RunFilterStage(
        sample, {.detail = PassDetail::kQuadratic, .tolerance = 4, .max_iteration_count = 4},
        std::move(fit));
  }
  return RunFilterStage(problem, stage, std::move(fit));
}

}  // namespace driftfield
