// The sums that one pass over the data produces, and the regression samples that follow from them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "core/regression/binned_samples.h"
#include "core/regression/linear_moments.h"
#include "core/residuals/residual_moments.h"

namespace driftfield {

struct UnitStatistics {
  static constexpr Index kSumsPerOutput = 4;

  // One row per bin: its step count, the sums of its features and then, for each output, the sums
  // of w, w e, f^2 and f (s - 1). In Residuals, w is the weight, e the drift residual, f the
  // process variance fraction and s the normalized squared residual.
  Rows sums;
  std::vector<ResidualMoments> moments;  // One per output.
  bool is_binned = true;                 // Otherwise each step is its own bin.
  // Of the drift residuals: one per output if the bins are wide, and otherwise none.
  std::vector<LinearMoments> linear_moments;

  Index feature_count() const { return sums.cols() - 1 - kSumsPerOutput * std::ssize(moments); }

  // For each output, the mean drift residual in each bin. A bin whose variance far exceeds the
  // predicted one is downweighted, if the RobustLoss of the output `has_light_tails`.
  std::vector<BinnedSamples> BuildDriftSamples(const std::vector<bool>& has_light_tails) const;

  // For each output, (observed D / predicted D) - 1 in bins that are merged until each has enough
  // steps for a variance. The weights are effective step counts.
  std::vector<BinnedSamples> BuildVarianceSamples() const;
};

struct PassStatistics {
  std::vector<UnitStatistics> units;
  std::int64_t long_step_count = 0;
  std::int64_t outlier_step_count = 0;
  Matrix innovation_gram;  // d x d. Empty unless FlowModel needs the noise correlation.
};

// Whether `predicate` holds for the ResidualMoments of some output of some unit.
template <class Predicate>
bool HasAnyOutput(const PassStatistics& statistics, const Predicate& predicate) {
  return std::ranges::any_of(statistics.units, [&](const UnitStatistics& unit) {
    return std::ranges::any_of(unit.moments, predicate);
  });
}

// An output's mean squared prediction error over its mean squared increment.
struct ResidualRatio {
  std::size_t unit = 0;
  std::size_t output = 0;
  double value = 0;
};

ResidualRatio FindMaxResidualRatio(const PassStatistics& statistics);

// The correlation matrix of `covariance`, shrunk by 1e-6 so that it is positive definite even if
// all coordinates share one noise source.
Matrix ComputeShrunkCorrelation(const Matrix& covariance);

}  // namespace driftfield
