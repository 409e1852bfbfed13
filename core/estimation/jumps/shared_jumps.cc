#include "core/estimation/jumps/shared_jumps.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "core/estimation/jumps/jump_sample.h"
#include "core/numerics/linear_algebra.h"
#include "core/residuals/discontinuities.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr Index kMaxJumpEventCount = 8192;
constexpr double kMinEventProbability = 0.95;

// The steps in which some coordinate has almost surely jumped, with one column for each coordinate.
struct JumpEvents {
  Eigen::ArrayXXd probabilities;  // Of a jump, given the coordinate's own residual.
  Eigen::ArrayXXd sizes;          // The residual, as a jump size.
  Eigen::ArrayXd time_steps;
};

JumpEvents CollectJumpEvents(const IterationContext& context, const FitState& state,
                             const std::map<int, JumpProcess*>& processes) {
  const Index count = std::ssize(processes);
  Eigen::ArrayXXd events(kMaxJumpEventCount, 2 * count + 1);
  Index event_count = 0;
  for (const Index index :
       SelectJumpChunks(context.plan.dataset, state.iterate, state.statistics)) {
    context.checkpoint();
    const auto chunk = context.plan.dataset.chunk(index);
    const StandardizedSteps steps =
        StandardizeSteps(state.iterate, context.plan.outlier_bounds, *chunk, /*allows_jumps=*/true);
    Eigen::ArrayXXd values(chunk->steps.size(), events.cols());
    Eigen::ArrayX<bool> is_used = steps.batch.time_steps.array() > 0;
    Index column = 0;
    for (const auto& [coordinate, process] : processes) {
      const JumpSteps jump_steps = steps.GetJumpSteps(coordinate, process->reference_diffusion);
      is_used = is_used && jump_steps.size_factors > 0 &&
                !FindGlitches(steps, coordinate, /*min_size=*/0).is_glitch_step;
      values.col(column) =
          1 - JumpPosterior(process->components, jump_steps).terms().front().probabilities;
      values.col(count + column++) = jump_steps.residuals / jump_steps.size_factors;
    }
    values.rightCols(1) = steps.batch.time_steps;
    for (Index row = 0; row < chunk->owned_row_count && event_count < events.rows(); ++row) {
      if (is_used[row] && values.row(row).head(count).maxCoeff() > kMinEventProbability)
        events.row(event_count++) = values.row(row);
    }
    if (event_count == events.rows()) break;
  }
  const auto used = events.topRows(event_count);
  return {used.leftCols(count), used.middleCols(count, count), used.rightCols(1)};
}

// The maximum-likelihood fraction q of the jumps of column `i` that column `j` shares, or 0 unless
// it is significant. Given such a jump, `j` has one with the probability p + q (1 - p), where p is
// that of its own `rate`.
double EstimateSharedFraction(const JumpEvents& events, Index i, Index j, double rate) {
  const Eigen::ArrayXd is_event =
      (events.probabilities.col(i) > kMinEventProbability).cast<double>();
  // The likelihood ratio of a shared jump to an independent coordinate.
  const Eigen::ArrayXd ratios =
      events.probabilities.col(j) / (1 - (-rate * events.time_steps).exp()).max(1e-12);
  double fraction = 0.5;
  for (int iteration = 0; iteration < 100; ++iteration) {
    fraction =
        (is_event * fraction * ratios / (fraction * ratios + (1 - fraction) + 1e-300)).sum() /
        (is_event.sum() + 1e-9);
  }
  const double deviance =
      2 * (is_event * (fraction * ratios + (1 - fraction) + 1e-300).log()).sum();
  return deviance > kThresholds.shared_jump_deviance ? fraction : 0;
}

double EstimateSizeCorrelation(const JumpEvents& events, Index i, Index j) {
  const Eigen::ArrayXd weights = events.probabilities.col(i) * events.probabilities.col(j);
  const auto standardize = [&](Index column) -> Vector {
    const auto sizes = events.sizes.col(column);
    return ((sizes - (weights * sizes).sum() / weights.sum()) * weights.sqrt())
        .matrix()
        .stableNormalized();
  };
  return standardize(i).dot(standardize(j));
}

// Pairwise correlations need not be jointly possible, so they are shrunk until they are.
Matrix FactorCorrelation(Matrix correlation) {
  for (double factor = 0.999;; factor *= 0.99) {
    correlation *= factor;
    correlation.diagonal().setOnes();
    if (const std::optional<Matrix> lower = ComputeCholesky(correlation))
      return lower->triangularView<Eigen::Lower>();
  }
}

}  // namespace

void FitSharedJumps(const IterationContext& context, FitState& state) {
  if (!context.plan.dataset.system().structure.empty()) return;
  std::map<int, JumpProcess*> by_coordinate;
  for (Unit& unit : state.iterate.units) {
    for (std::size_t k = 0; k < unit.jumps.size(); ++k) {
      if (unit.HasJumps(k)) by_coordinate[unit.sites.front().outputs[k]] = &unit.jumps[k];
    }
  }
  const Index count = std::ssize(by_coordinate);
  if (count < 2 || count > JumpProcess::kMaxGroupSize) return;
  const JumpEvents events = CollectJumpEvents(context, state, by_coordinate);
  std::vector<JumpProcess*> processes;
  for (const auto& [coordinate, process] : by_coordinate) processes.push_back(process);

  std::vector<int> groups(count);
  std::iota(groups.begin(), groups.end(), 0);
  Matrix correlation = Matrix::Identity(count, count);
  for (Index i = 0; i < count; ++i) {
    for (Index j = 0; j < i; ++j) {
      const double rate_i = processes[i]->ComputeRate();
      const double rate_j = processes[j]->ComputeRate();
      const double from_i = rate_i * EstimateSharedFraction(events, i, j, rate_j);
      const double from_j = rate_j * EstimateSharedFraction(events, j, i, rate_i);
      const double shared_rate = std::min({std::sqrt(from_i * from_j), rate_i, rate_j});
      if (!(shared_rate > 0)) continue;
      for (const Index k : {i, j})
        processes[k]->shared_rate = std::max(processes[k]->shared_rate, shared_rate);
      const double size_correlation = EstimateSizeCorrelation(events, i, j);
      correlation(i, j) = correlation(j, i) =
          std::isfinite(size_correlation) ? size_correlation : 0;
      std::replace(groups.begin(), groups.end(), int{groups[i]}, int{groups[j]});
    }
  }
  for (int group = 0; group < count; ++group) {
    std::vector<Index> members;
    for (Index i = 0; i < count; ++i) {
      if (groups[i] == group) members.push_back(i);
    }
    if (members.size() < 2) continue;
    const Matrix factor = FactorCorrelation(correlation(members, members));
    for (Index row = 0; row < factor.rows(); ++row) {
      processes[members[row]]->group = group;
      processes[members[row]]->size_loadings = factor.row(row);
    }
  }
}

}  // namespace driftfield
