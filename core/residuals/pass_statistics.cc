#include "core/residuals/pass_statistics.h"

#include <cmath>

#include "core/numerics/kd_partition.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

constexpr Index kMaxVarianceBins = 1024;

// The offsets, among an output's sums, of a sum of weights. The weighted targets follow each.
constexpr Index kDriftSumOffset = 0;
constexpr Index kVarianceSumOffset = 2;

// For each output, the non-empty bins of `sums`, with the weights and targets at `offset`.
std::vector<BinnedSamples> ExtractBinnedSamples(const Rows& sums, Index feature_count,
                                                Index offset) {
  const Index bin_count = (sums.col(0).array() > 0).count();
  Matrix packed(bin_count, sums.cols());
  for (Index bin = 0, next = 0; bin < sums.rows(); ++bin) {
    if (sums(bin, 0) > 0) packed.row(next++) = sums.row(bin);
  }
  const Matrix centres =
      packed.col(0).cwiseInverse().asDiagonal() * packed.middleCols(1, feature_count);
  std::vector<BinnedSamples> outputs;
  for (Index column = 1 + feature_count + offset; column < sums.cols();
       column += UnitStatistics::kSumsPerOutput) {
    // Positive, even if a weight has underflowed.
    const Vector weights = packed.col(column).cwiseMax(
        1e-12 * packed.col(column).sum() / static_cast<double>(bin_count + 1) + 1e-300);
    outputs.push_back({centres, weights, packed.col(column + 1).cwiseQuotient(weights)});
  }
  return outputs;
}

}  // namespace

std::vector<BinnedSamples> UnitStatistics::BuildDriftSamples(
    const std::vector<bool>& has_light_tails) const {
  std::vector<BinnedSamples> samples = ExtractBinnedSamples(sums, feature_count(), kDriftSumOffset);
  for (Index k = 0; k < std::ssize(samples); ++k) {
    if (!has_light_tails[k]) continue;
    const Index excess_column = 1 + feature_count() + kSumsPerOutput * k + kVarianceSumOffset + 1;
    const double variance_ratio = std::clamp(moments[k].ComputeErrorVarianceRatio(), 1.0, 3.0);
    for (Index bin = 0, next = 0; bin < sums.rows(); ++bin) {
      const double step_count = sums(bin, 0);
      if (step_count == 0) continue;
      const double max_chi_square =
          variance_ratio * (2 * step_count + kThresholds.bin_chi_square_margin);
      samples[k].weights[next++] /=
          std::max((step_count + sums(bin, excess_column)) / max_chi_square, 1.0);
    }
  }
  return samples;
}

std::vector<BinnedSamples> UnitStatistics::BuildVarianceSamples() const {
  const auto step_count = static_cast<Index>(sums.col(0).sum());
  const Index target_bin_count =
      std::clamp<Index>(step_count / kThresholds.variance_bin_min_step_count, 1, kMaxVarianceBins);
  const int depth = static_cast<int>(std::log2(target_bin_count));
  Rows merged = Rows::Zero(Index{1} << depth, sums.cols());
  if (is_binned) {
    const Index group_size = std::max<Index>(sums.rows() / merged.rows(), 1);
    for (Index bin = 0; bin < sums.rows(); ++bin) merged.row(bin / group_size) += sums.row(bin);
  } else {
    const Matrix points = sums.block(0, 1, step_count, feature_count());
    const std::vector<int> bins = KdPartition(points, depth).Locate(points);
    for (Index step = 0; step < step_count; ++step) merged.row(bins[step]) += sums.row(step);
  }
  return ExtractBinnedSamples(merged, feature_count(), kVarianceSumOffset);
}

ResidualRatio FindMaxResidualRatio(const PassStatistics& statistics) {
  ResidualRatio max_ratio;
  for (std::size_t u = 0; u < statistics.units.size(); ++u) {
    for (std::size_t k = 0; k < statistics.units[u].moments.size(); ++k) {
      const ResidualMoments& moments = statistics.units[u].moments[k];
      const double ratio = moments.ComputeUnexplainedVarianceFraction();
      if (moments.count() >= kThresholds.moments_min_step_count && !(ratio <= max_ratio.value))
        max_ratio = {u, k, ratio};
    }
  }
  return max_ratio;
}

Matrix ComputeShrunkCorrelation(const Matrix& covariance) {
  const Vector scales = covariance.diagonal().cwiseMax(1e-200).cwiseSqrt().cwiseInverse();
  Matrix correlation = (1 - 1e-6) * (scales.asDiagonal() * covariance * scales.asDiagonal());
  correlation.diagonal().setOnes();
  return correlation;
}

}  // namespace driftfield
