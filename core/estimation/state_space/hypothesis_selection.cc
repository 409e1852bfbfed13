#include "core/estimation/state_space/hypothesis_selection.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/errors.h"
#include "core/estimation/state_space/innovation_tests.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr double kComparisonRows = 6144;
constexpr double kTermSearchRows = 32768;

// Beyond this gain a value, a hidden state explains more than a better form of the drift could.
constexpr double kDecisiveGainPerValue = 0.05;
constexpr double kMinDecisiveValueCount = 2000;
// Below this, the innovations show nothing that a hidden state could explain.
constexpr double kMaxWhiteZScore = 2.5;

bool HasWhiteInnovations(const FilterFit& fit) {
  return !fit.is_degenerate &&
         std::ranges::all_of(fit.statistics.innovations, [](const InnovationSums& sums) {
           const WhitenessTest test = TestWhiteness(sums);
           return std::max(test.portmanteau_z_score, test.long_run_z_score) < kMaxWhiteZScore;
         });
}

// An exposure correlates successive innovations at 1/4 at most.
bool IsTooSmoothForExposure(const FilterFit& fit) {
  return std::ranges::any_of(fit.statistics.innovations, [](const InnovationSums& sums) {
    return sums.lag_products[0] > 0.45 * sums.squares;
  });
}

// Whether the drift explains little of the motion, and a rival explains far more.
bool IsDecisivelyWorse(const FilterProblem& problem, const FilterFit& fit, double loss) {
  double value_count = 0;
  for (std::size_t j = 0; j < problem.coordinates.size(); ++j) {
    const InnovationSums& sums = fit.statistics.innovations[j];
    if (sums.variances < 0.1 * sums.count * problem.coordinates[j].mean_squared_increment)
      return false;
    value_count += sums.count;
  }
  return value_count > kMinDecisiveValueCount && loss > kDecisiveGainPerValue * value_count;
}

// A numerical failure only rules out its own hypothesis.
FilterFit CatchDivergence(const std::function<FilterFit()>& fit) {
  try {
    return fit();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kFailedPrecondition) throw;
    return {.is_degenerate = true};
  }
}

bool HasHiddenState(const StateSpaceIterate& iterate) {
  return iterate.order == 2 || iterate.colored_noise.variance.size() > 0;
}

// Colored noise that is correlated for longer than the record is confounded with constants of the
// drift.
bool HasConstantColoredNoise(const FilterProblem& problem, const FilterFit& fit) {
  const Vector& times = fit.iterate.colored_noise.correlation_time;
  return times.size() > 0 && times.minCoeff() > problem.source.dataset->counts().duration;
}

// Heavy tails widen the distribution of a likelihood ratio, and so the margin.
double ScaleMarginByKurtosis(double margin, const FilterFit& fit) {
  return margin *
         ComputeVarianceInflations(fit.statistics, /*includes_autocorrelation=*/false).mean();
}

std::size_t FindPreferredIndex(const std::vector<double>& evidences,
                               const std::vector<FilterFit>& fits) {
  std::size_t best = 0;
  for (std::size_t i = 1; i < evidences.size(); ++i) {
    if (!std::isfinite(evidences[i])) continue;
    const double margin = ScaleMarginByKurtosis(
        HasHiddenState(fits[i].iterate) ? kHiddenStateMargin : kExposureMargin, fits[i]);
    if (evidences[i] > evidences[best] + margin) best = i;
  }
  return best;
}

std::optional<std::size_t> FindRejectedHiddenState(const HypothesisSelection& selection,
                                                   const std::vector<FilterFit>& fits) {
  constexpr double kMinNotableGain = 8;
  if (HasHiddenState(fits[selection.index].iterate)) return {};
  for (std::size_t i = selection.index + 1; i < fits.size(); ++i) {
    if (std::isfinite(selection.evidences[i]) && HasHiddenState(fits[i].iterate) &&
        selection.evidences[i] >
            selection.evidences[selection.index] + ScaleMarginByKurtosis(kMinNotableGain, fits[i]))
      return i;
  }
  return {};
}

// Where the velocity changes much between two rows, a D(v) only predicts one large innovation from
// the last. That is evidence of inertia, but it biases the friction and gives paths unlike the
// data.
bool HasUnresolvedVelocity(const FilterFit& fit) {
  // The predicted velocity's standard deviation is then a third of the velocity's own.
  constexpr double kMaxResolution = 0.5;
  return !fit.is_degenerate && fit.iterate.order == 2 && fit.iterate.resolution > kMaxResolution;
}

}  // namespace

bool IsShortRecord(const Dataset& dataset) {
  constexpr std::int64_t kMaxStepCount = 400;
  return dataset.counts().steps <= kMaxStepCount;
}

HypothesisSelection SelectHypothesis(const FilterProblem& problem,
                                     const std::vector<Hypothesis>& hypotheses) {
  FilterProblem comparison = problem;
  comparison.source = problem.source.Subsample(kComparisonRows);
  std::vector<FilterFit> fits(hypotheses.size());
  HypothesisSelection selection{.evidences = std::vector<double>(hypotheses.size(), NAN),
                                .ineligibilities = std::vector<Ineligibility>(hypotheses.size())};
  const auto record_evidence = [&](std::size_t i) {
    selection.evidences[i] = fits[i].ComputeEvidence();
    if (!std::isfinite(selection.evidences[i])) {
      selection.ineligibilities[i] = Ineligibility::kUnstableFit;
    } else if (i > 0 && HasConstantColoredNoise(problem, fits[i])) {  // The first was requested.
      selection.ineligibilities[i] = Ineligibility::kConstantColoredNoise;
      selection.evidences[i] = -HUGE_VAL;
    }
  };
  const auto fit_hypothesis = [&](std::size_t i) {
    fits[i] = CatchDivergence([&] {
      return FitPolynomialModel(comparison, hypotheses[i],
                                i > 0 ? selection.evidences[selection.index] : -HUGE_VAL);
    });
    record_evidence(i);
  };
  std::vector<int> is_searched(hypotheses.size());
  const auto search_terms = [&](std::size_t i) {
    if (std::exchange(is_searched[i], 1) != 0) return;
    fits[i] = CatchDivergence([&] { return SearchAllTerms(comparison, std::move(fits[i])); });
    record_evidence(i);
  };
  fit_hypothesis(0);
  // A hidden state can imitate any error in the form of one smooth trajectory's drift. A flexible
  // drift can as well imitate a hidden state there, and whiten the innovations. So all hypotheses
  // are compared with that drift, and if it is nearly deterministic they can only give a verdict.
  const bool compares_all = hypotheses.size() > 1 && IsShortRecord(*problem.source.dataset) &&
                            !HasWhiteInnovations(fits[0]);
  if (compares_all) search_terms(0);
  const double unexplained_fraction =
      compares_all && !fits[0].is_degenerate ? ComputeMaxUnexplainedFraction(problem, fits[0]) : 1;
  const bool keeps_first = 1 - unexplained_fraction > kThresholds.deterministic_explained_fraction;
  for (std::size_t i = 1; i < hypotheses.size(); ++i) {
    Ineligibility& ineligibility = selection.ineligibilities[i];
    if (!(unexplained_fraction > kThresholds.noiseless_max_unexplained_fraction)) {
      ineligibility = Ineligibility::kNoiselessFit;
    } else if ((!compares_all || selection.index > 0) &&
               HasWhiteInnovations(fits[selection.index])) {
      ineligibility = Ineligibility::kWhiteInnovations;
    } else if (hypotheses[i].exposure > hypotheses[0].exposure && IsTooSmoothForExposure(fits[0])) {
      ineligibility = Ineligibility::kTooSmoothForExposure;
    } else {
      if (keeps_first) ineligibility = Ineligibility::kDeterministicDrift;
      fit_hypothesis(i);
      if (!keeps_first) selection.index = FindPreferredIndex(selection.evidences, fits);
    }
  }

  // A hidden state also absorbs a drift that is not a polynomial, so both sides get their best
  // form.
  if (const std::size_t rival = selection.index;
      rival > 0 && !fits[0].is_degenerate &&
      !IsDecisivelyWorse(problem, fits[0], selection.evidences[rival] - selection.evidences[0])) {
    tbb::parallel_for(0, 2, [&](int side) { search_terms(side == 0 ? 0 : rival); });
    selection.index = FindPreferredIndex(selection.evidences, fits);
  }
  FilterProblem search = problem;
  search.source = problem.source.Subsample(kTermSearchRows);
  selection.rejected_index = FindRejectedHiddenState(selection, fits);
  selection.fit = std::move(fits[selection.index]);
  bool needs_search =
      is_searched[selection.index] == 0 || search.source.chunks != comparison.source.chunks;
  if (HasUnresolvedVelocity(selection.fit)) {
    Hypothesis hypothesis = hypotheses[selection.index];
    hypothesis.diffusion_reads_velocity = false;
    if (std::ranges::any_of(selection.fit.iterate.outputs, [](const OutputIterate& output) {
          return output.log_diffusion.terms.size() > 1;
        }))
      selection.fit = FitPolynomialModel(comparison, hypothesis, -HUGE_VAL);
    selection.fit.iterate.diffusion_reads_velocity = false;
    needs_search = true;
  }
  if (needs_search && !selection.fit.is_degenerate)
    selection.fit = SearchAllTerms(search, std::move(selection.fit));
  return selection;
}

}  // namespace driftfield
