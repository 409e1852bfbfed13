#include "core/residuals/robust_loss.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/numerics/order_statistics.h"
#include "core/residuals/discontinuities.h"
#include "core/residuals/step_exclusion.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

void MaskOutlierStep(Index row, Index coordinate, StandardizedSteps& steps) {
  Residuals& residuals = steps.residuals;
  if (residuals.is_outlier.size() == 0)
    residuals.is_outlier.setConstant(residuals.weights.rows(), residuals.weights.cols(), false);
  residuals.is_outlier(row, coordinate) = steps.batch.time_steps[row] > 0;
  MaskStep(row, coordinate, residuals);
}

// A Hampel-type test of one innovation against those within kHalfWindow steps in its track.
bool IsLocalOutlier(const Vector& innovations, const Vector& time_steps, Index row) {
  constexpr Index kHalfWindow = 4;
  Index first = row;
  Index last = row;
  while (first > std::max<Index>(row - kHalfWindow, 0) && time_steps[first - 1] > 0) --first;
  while (last < row + kHalfWindow && time_steps[last + 1] > 0) ++last;
  if (last - first < 2) return true;
  std::array<double, 2 * kHalfWindow + 1> magnitudes{};
  const Index count = last - first + 1;
  for (Index i = 0; i < count; ++i) magnitudes[i] = std::abs(innovations[first + i]);
  // Approximately the median, once the two steps of an outlier row are removed.
  const double median = SelectOrderStatistic(std::span(magnitudes).first(count), count * 5 / 9 - 1);
  return std::abs(innovations[row]) >
         kThresholds.outlier_local_margin * kThresholds.outlier_z_score * median;
}

// Masks each outlier with an |increment| of at least `min_increment`, and the steps whose
// quadrature reads it.
void MaskLocalOutliers(Index coordinate, double min_increment, StandardizedSteps& steps) {
  if (!(steps.max_innovations[coordinate] > kThresholds.outlier_z_score)) return;
  const Vector& time_steps = steps.batch.time_steps;
  const Vector innovations = steps.residuals.innovations.col(coordinate);
  for (Index row = 0; row < time_steps.size(); ++row) {
    if (std::abs(innovations[row]) <= kThresholds.outlier_z_score ||
        std::abs(steps.batch.increments(row, coordinate)) < min_increment ||
        !IsLocalOutlier(innovations, time_steps, row))
      continue;
    for (Index step = row + 1; step >= std::max<Index>(row + 1 - Chunk::kOverlap, 0); --step) {
      if (time_steps[step] == 0 && step < row) break;
      MaskOutlierStep(step, coordinate, steps);
    }
  }
}

class TruncatedLoss final : public RobustLoss {
 public:
  void Apply(Index coordinate, StandardizedSteps& steps) const override {
    MaskLocalOutliers(coordinate, /*min_increment=*/0, steps);
  }
};

// The jumps of a count are its motion, and the drift and the diffusion are their moments.
class PureJumpLoss final : public RobustLoss {
 public:
  explicit PureJumpLoss(double median_jump_size) : median_jump_size_(median_jump_size) {}

  void Apply(Index coordinate, StandardizedSteps& steps) const override {
    MaskLocalOutliers(coordinate, kThresholds.outlier_jump_ratio * median_jump_size_, steps);
  }
  bool HasLightTails() const override { return false; }

 private:
  double median_jump_size_;
};

// Each score is divided by its Fisher information, so that a regression on it is a scoring step.
class JumpMixtureLoss final : public RobustLoss {
 public:
  JumpMixtureLoss(const JumpProcess& process, const JumpState& state)
      : process_(process), state_(state) {}

  void Apply(Index coordinate, StandardizedSteps& steps) const override {
    Residuals& residuals = steps.residuals;
    JumpSteps jump_steps = steps.GetJumpSteps(coordinate, process_.reference_diffusion);
    const JumpPosterior posterior(process_.components, jump_steps);
    const Eigen::ArrayX<bool> is_outlier =
        FindGlitches(steps, coordinate, state_.min_glitch_size).is_glitch_step ||
        posterior.min_squared_z_scores() > std::pow(kThresholds.outlier_z_score, 2);

    const double information = state_.location_information;
    auto weights = residuals.weights.col(coordinate).array();
    const Eigen::ArrayX<bool> is_used = weights > 0;
    const Eigen::ArrayXd root_weights = weights.sqrt();
    auto drift_residuals = residuals.drift_residuals.col(coordinate).array();
    jump_steps.residuals = drift_residuals * root_weights;
    drift_residuals =
        is_used.select(JumpPosterior(process_.components, jump_steps).ComputeLocationScores() /
                           (information * root_weights),
                       0);
    weights *= information;
    residuals.innovations.col(coordinate) =
        is_used.select(posterior.ComputeLocationScores() / information, 0);
    residuals.normalized_squared_residuals.col(coordinate) =
        is_used.select(1 + posterior.ComputeScaleScores() / state_.scale_information, 0);
    steps.variances.location_information[coordinate] = information;

    for (Index row = 0; row < is_outlier.size(); ++row) {
      if (!is_used[row]) continue;
      if (is_outlier[row]) MaskOutlierStep(row, coordinate, steps);
      if (is_outlier[row] || posterior.terms().front().probabilities[row] < 0.5)
        residuals.diffusive_innovations.row(row).setZero();
    }
  }

 private:
  const JumpProcess& process_;
  const JumpState& state_;
};

}  // namespace

std::unique_ptr<const RobustLoss> MakeRobustLoss(const SdeIterate& iterate, std::size_t unit_index,
                                                 std::size_t output) {
  const Unit& unit = iterate.units[unit_index];
  const EstimatorState& state = iterate.estimator_state;
  if (unit.HasJumps(output)) {
    return std::make_unique<JumpMixtureLoss>(unit.jumps[output],
                                             state.units[unit_index].jumps[output]);
  }
  const double jump_size = state.settings.median_jump_size[unit.sites.front().outputs[output]];
  if (jump_size > 0) return std::make_unique<PureJumpLoss>(jump_size);
  return std::make_unique<TruncatedLoss>();
}

void ApplyRobustLosses(StandardizedSteps& steps) {
  const SdeIterate& iterate = steps.batch.iterate;
  Residuals& residuals = steps.residuals;
  if (HasJumps(iterate.units)) {
    residuals.diffusive_innovations = residuals.innovations;
    steps.variances.location_information.setOnes(residuals.innovations.cols());
  }
  for (std::size_t u = 0; u < iterate.units.size(); ++u) {
    const std::vector<Site>& sites = iterate.units[u].sites;
    for (std::size_t k = 0; k < sites.front().outputs.size(); ++k) {
      const std::unique_ptr<const RobustLoss> loss = MakeRobustLoss(iterate, u, k);
      for (const Site& site : sites) loss->Apply(site.outputs[k], steps);
    }
  }
  if (residuals.diffusive_innovations.size() > 0 && residuals.is_outlier.size() > 0) {
    residuals.diffusive_innovations =
        residuals.is_outlier.select(0, residuals.diffusive_innovations);
  }
}

}  // namespace driftfield
