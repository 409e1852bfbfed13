#include "core/estimation/schedule.h"

#include <algorithm>
#include <cmath>

#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr double kInitialRowCount = 40'000;
constexpr double kMaxSubsampleFraction = 0.33;  // A larger subsample would save too little.
constexpr Index kMaxSampleGrowth = 24;

constexpr int kMaxPolynomialIterations = 10;
constexpr int kMaxScreeningIterations = 3;
constexpr int kMaxIterationsAfterSearch = 6;
constexpr int kMaxAppendIterations = 4;

// The two stages on the initial subsample. A high-dimensional unit starts with one bin per step,
// which shows the inputs along which its partition must be fine.
std::vector<Stage> PlanInitialStages(const ProblemSize& size, int max_polynomial_iterations,
                                     Stage::Kind search_kind) {
  const bool is_unbinned = size.has_high_dimensional_unit && size.row_count > kMaxUnbinnedSteps;
  const double fraction = (is_unbinned ? kMaxUnbinnedSteps : kInitialRowCount) / size.row_count;
  const auto chunk_count = static_cast<Index>(std::ceil(
      static_cast<double>(size.chunk_count) * (fraction > kMaxSubsampleFraction ? 1 : fraction)));
  return {{Stage::Kind::kPolynomial, "fitting polynomials", 0.05, chunk_count,
           max_polynomial_iterations, !is_unbinned},
          {search_kind, "searching for terms", 0.2, chunk_count, kMaxIterationsAfterSearch,
           !is_unbinned}};
}

}  // namespace

std::vector<Stage> PlanFitStages(const ProblemSize& size) {
  std::vector<Stage> stages =
      PlanInitialStages(size, kMaxPolynomialIterations, Stage::Kind::kSearch);
  while (!stages.back().bins_all_units || stages.back().chunk_count < size.chunk_count) {
    const Index count = stages.back().chunk_count;
    const auto geometric_mean = static_cast<Index>(std::sqrt(count * size.chunk_count));
    const Index next_count = size.chunk_count < 2 * kMaxSampleGrowth * count
                                 ? size.chunk_count
                                 : std::min(geometric_mean, kMaxSampleGrowth * count);
    // Unit snapshots are in no chunk, so their growth is not known.
    const double growth =
        count > 0 ? static_cast<double>(next_count) / static_cast<double>(count) : HUGE_VAL;
    stages.push_back({Stage::Kind::kSearch, "refining on all rows", 0.5 + 0.4 / growth, next_count,
                      kMaxIterationsAfterSearch, true, growth});
  }
  return stages;
}

std::vector<Stage> PlanLinearStages(const ProblemSize& size) {
  Stage initial = PlanInitialStages({size.chunk_count, size.row_count}, kMaxPolynomialIterations,
                                    Stage::Kind::kRefit)
                      .front();
  initial.description = "fitting a linear model";
  return {initial,
          {.kind = Stage::Kind::kRefit,
           .description = "refining on all rows",
           .progress = 0.5,
           .chunk_count = size.chunk_count,
           .max_iteration_count = kMaxIterationsAfterSearch}};
}

std::vector<Stage> PlanScreeningStages(const ProblemSize& size) {
  return PlanInitialStages(size, kMaxScreeningIterations, Stage::Kind::kScreening);
}

Stage PlanAppendStage(Index chunk_count, const EstimatorState& state, double range_growth) {
  const bool is_small =
      state.step_count < kThresholds.append_search_step_ratio * state.searched_step_count &&
      range_growth < kThresholds.append_search_range_growth;
  return {is_small ? Stage::Kind::kRefit : Stage::Kind::kSearch, "adding the new rows", 0.2,
          chunk_count, is_small ? kMaxAppendIterations : kMaxIterationsAfterSearch};
}

IterationOptions GetFitIterationOptions(SearchMode search_mode, int iteration_index) {
  const bool is_polynomial = search_mode == SearchMode::kPolynomial;
  const SearchMode polynomial_stage_diffusion_mode =
      iteration_index < 3 ? SearchMode::kSearch : SearchMode::kRefit;
  return {.search_mode = search_mode,
          .diffusion_search_mode = is_polynomial ? polynomial_stage_diffusion_mode : search_mode,
          .defers_diffusion_search = iteration_index < 1,
          .is_drift_stable = !is_polynomial || iteration_index >= kDriftStabilizationIterations,
          .estimates_variance_inflation = iteration_index >= 2};
}

IterationOptions GetAppendIterationOptions(SearchMode search_mode, const EstimatorState& previous,
                                           double step_count) {
  return {.search_mode = search_mode,
          .diffusion_search_mode = search_mode,
          .updates_discretization = false,
          .updates_measurement_noise = !previous.settings.has_measurement_noise() ||
                                       step_count >= kThresholds.append_diagnostics_min_step_count};
}

}  // namespace driftfield
