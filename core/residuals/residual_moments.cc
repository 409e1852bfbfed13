#include "core/residuals/residual_moments.h"

#include <algorithm>
#include <cmath>

#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

// Replaces the first `count` columns by the sums of each `group_size`. Returns the new count.
Index MergeBatches(Index count, Index group_size, Eigen::Array3Xd& batches) {
  Index merged_count = 0;
  for (Index first = 0; first < count; first += group_size, ++merged_count) {
    Eigen::Array3d sum = batches.col(first);
    for (Index i = first + 1; i < std::min(first + group_size, count); ++i) sum += batches.col(i);
    batches.col(merged_count) = sum;
  }
  return merged_count;
}

}  // namespace

void ResidualMoments::Add(const Residuals& residuals, Index coordinate) {
  const Index row_count = residuals.row_count;
  Index batch_count = (row_count + kBatchSizes[0] - 1) / kBatchSizes[0];
  Eigen::Array3Xd batches(3, batch_count);
  residual_simd::AddMomentSums(
      {&residuals.weights(0, coordinate), &residuals.drift_residuals(0, coordinate),
       &residuals.normalized_squared_residuals(0, coordinate),
       &residuals.process_variance_fractions(0, coordinate), &residuals.increments(0, coordinate),
       &residuals.innovations(0, coordinate), &residuals.measurement_sensitivities(0, coordinate),
       batches.data()},
      row_count, std::min(row_count, residuals.innovations.rows() - 1), sums_.data());
  for (std::size_t level = 0; level < kBatchSizes.size(); ++level) {
    if (level > 0)
      batch_count = MergeBatches(batch_count, kBatchSizes[level] / kBatchSizes[level - 1], batches);
    BatchSums sums = batch_sums_[level];
    for (Index i = 0; i < batch_count; ++i) {
      const double step_count = batches(0, i);
      if (step_count == 0) continue;
      sums.batch_count += 1;
      sums.step_count += step_count;
      sums.squared_residual_sums += batches(1, i) * batches(1, i);
      if (level == 0) continue;
      const double cube_root = std::cbrt(batches(2, i) / step_count);
      sums.cube_roots += step_count * cube_root;
      sums.squared_cube_roots += step_count * cube_root * cube_root;
    }
    batch_sums_[level] = sums;
  }
}

void ResidualMoments::AddUnordered(const Vector& standardized_residuals) {
  const auto count = static_cast<double>(standardized_residuals.size());
  const double sum_of_squares = standardized_residuals.squaredNorm();
  sums_[kCount] += count;
  sums_[kSquaredResiduals] += sum_of_squares;
  sums_[kNormalizedSquares] += sum_of_squares;
  sums_[kNormalizedFourthPowers] += standardized_residuals.cwiseAbs2().squaredNorm();
  sums_[kVarianceExcess] += sum_of_squares - count;
  sums_[kSquaredProcessFractions] += count;
}

void ResidualMoments::AddCrossSiteScores(const Eigen::Array2d& squared_sums,
                                         const Eigen::Array2d& summed_squares, double step_count) {
  squared_score_sums_ += squared_sums;
  summed_score_squares_ += summed_squares;
  cross_site_step_count_ += step_count;
}

ResidualMoments& ResidualMoments::operator+=(const ResidualMoments& other) {
  AddCrossSiteScores(other.squared_score_sums_, other.summed_score_squares_,
                     other.cross_site_step_count_);
  for (std::size_t i = 0; i < sums_.size(); ++i) sums_[i] += other.sums_[i];
  for (std::size_t level = 0; level < batch_sums_.size(); ++level) {
    for (const auto member :
         {&BatchSums::batch_count, &BatchSums::squared_residual_sums, &BatchSums::step_count,
          &BatchSums::cube_roots, &BatchSums::squared_cube_roots}) {
      batch_sums_[level].*member += other.batch_sums_[level].*member;
    }
  }
  return *this;
}

// Here and below, the cube root of chi-square(n) / n is approximately normal, with mean 1 and
// variance 1 / (4.5 n) (Wilson and Hilferty, 1931).
double ResidualMoments::ComputeCrossSiteVarianceRatio() const {
  const double ratio = (squared_score_sums_ / (summed_score_squares_ + 1e-300)).maxCoeff();
  const bool is_significant = ratio > kThresholds.cross_site_min_variance_ratio &&
                              std::cbrt(ratio) > 1 + kThresholds.cross_site_z_score /
                                                         std::sqrt(4.5 * cross_site_step_count_);
  return is_significant ? ratio : 1;
}

double ResidualMoments::ComputeMarginalSquaredResidualVariance() const {
  constexpr double kGaussianVariance = 2;
  const double mean = DivideSums(kNormalizedSquares, kCount);
  if (!(mean > 0)) return kGaussianVariance;
  return std::clamp(DivideSums(kNormalizedFourthPowers, kCount) / (mean * mean) - 1,
                    kGaussianVariance, kThresholds.max_squared_residual_variance);
}

double ResidualMoments::ComputeVolatilityClusteringRatio() const {
  double max_variance = 0;
  for (const BatchSums& sums : batch_sums_) {
    if (sums.batch_count < kThresholds.moments_min_batch_count || !(sums.cube_roots > 0)) continue;
    // The relative variance of a batch's mean is 9 times that of its cube root.
    const double relative_variance =
        sums.squared_cube_roots * sums.step_count / (sums.cube_roots * sums.cube_roots) - 1;
    max_variance = std::max(max_variance, 9 * relative_variance * sums.step_count /
                                              (sums.batch_count + std::sqrt(2 * sums.batch_count)));
  }
  return std::max(max_variance / ComputeMarginalSquaredResidualVariance(), 1.0);
}

TestStatistic ResidualMoments::ComputeLag1Autocorrelation() const {
  if (sums_[kPairCount] < kThresholds.moments_min_step_count || !(sums_[kSquaredProducts] > 0))
    return {};
  return {DivideSums(kProducts, kSquaredInnovations),
          sums_[kProducts] / std::sqrt(sums_[kSquaredProducts] * ComputeCrossSiteVarianceRatio())};
}

bool ResidualMoments::HasNegativeLag1Autocorrelation(double min_magnitude,
                                                     double min_z_score) const {
  const TestStatistic autocorrelation = ComputeLag1Autocorrelation();
  return autocorrelation.value < -min_magnitude && autocorrelation.z_score < -min_z_score;
}

// Compares the sums of squares that the two forms explain of the lag-1 products.
bool ResidualMoments::IsMeasurementVarianceProportional() const {
  const double constant_fit = sums_[kSensitivityWeightedProducts] *
                              DivideSums(kSensitivityWeightedProducts, kSquaredSensitivityProducts);
  const double proportional_fit = sums_[kProducts] * DivideSums(kProducts, kPairCount);
  return proportional_fit > constant_fit + kThresholds.measurement_proportional_chi_square *
                                               DivideSums(kSquaredProducts, kPairCount);
}

TestStatistic ResidualMoments::ComputeLongRunVarianceRatio() const {
  const TestStatistic autocorrelation = ComputeLag1Autocorrelation();
  TestStatistic max_ratio{1, 0};
  if (autocorrelation.z_score > kThresholds.inflation_lag1_z_score)
    max_ratio = {1 + 2 * autocorrelation.value, autocorrelation.z_score};
  for (const BatchSums& sums : batch_sums_) {
    if (sums.batch_count < kThresholds.moments_min_batch_count || !(sums_[kSquaredResiduals] > 0))
      continue;
    const double ratio = sums.squared_residual_sums / sums_[kSquaredResiduals];
    const double z_score = (std::cbrt(ratio) - 1) *
                           std::sqrt(4.5 * sums.batch_count / ComputeCrossSiteVarianceRatio());
    if (z_score < kThresholds.inflation_batch_z_score) continue;
    max_ratio = {std::max(max_ratio.value, ratio), std::max(max_ratio.z_score, z_score)};
  }
  return max_ratio;
}

}  // namespace driftfield
