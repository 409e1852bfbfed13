// Sums over one output's residuals, from which their variance and autocorrelation follow.
#pragma once

#include <array>

#include "core/residuals/residual_simd.h"
#include "core/residuals/residuals.h"

namespace driftfield {

// An estimate, and its distance in standard errors from its value for white noise.
struct TestStatistic {
  double value = 0;
  double z_score = 0;
};

class ResidualMoments {
 public:
  void Add(const Residuals& residuals, Index coordinate);

  // For standardized residuals that have no order in time.
  void AddUnordered(const Vector& standardized_residuals);

  // For a unit with several sites: the sums over steps of (sum of the sites' scores)^2 and of the
  // sum of their squares. Entry 0 is for the constant term, and entry 1 for all features.
  void AddCrossSiteScores(const Eigen::Array2d& squared_sums, const Eigen::Array2d& summed_squares,
                          double step_count);

  ResidualMoments& operator+=(const ResidualMoments& other);

  double count() const { return sums_[kCount]; }

  // The mean square of the drift residuals over its expected value.
  double ComputeErrorVarianceRatio() const { return DivideSums(kSquaredResiduals, kCount); }

  // The observed D over the iterate's D.
  double ComputeDiffusionRatio() const {
    return 1 + DivideSums(kVarianceExcess, kSquaredProcessFractions);
  }

  // The RMS fraction of the residual variance that is due to D.
  double ComputeProcessVarianceFraction() const {
    return std::sqrt(DivideSums(kSquaredProcessFractions, kCount));
  }

  // The long-run variance of a squared residual over its squared mean: 2 for Gaussian white noise.
  double ComputeSquaredResidualVariance() const {
    return ComputeMarginalSquaredResidualVariance() * ComputeVolatilityClusteringRatio() *
           ComputeCrossSiteVarianceRatio();
  }

  // The same without any dependence between residuals: their kurtosis less 1, from 2 to 8.
  double ComputeMarginalSquaredResidualVariance() const;

  // The factor by which autocorrelation of the squared residuals raises that variance.
  double ComputeVolatilityClusteringRatio() const;

  TestStatistic ComputeLag1Autocorrelation() const;

  // Whether it is below -`min_magnitude`, and negative by more than `min_z_score` standard errors.
  bool HasNegativeLag1Autocorrelation(double min_magnitude, double min_z_score) const;

  double EstimateMeasurementVariance() const {
    return -DivideSums(kSensitivityWeightedProducts, kSquaredSensitivityProducts);
  }

  // Whether a measurement variance proportional to D(x), which gives the same autocorrelation at
  // every state, fits significantly better than a constant one.
  bool IsMeasurementVarianceProportional() const;

  // The variance of the sum of many consecutive residuals, over the sum of their variances.
  TestStatistic ComputeLongRunVarianceRatio() const;

  // The same for the simultaneous residuals of a unit's sites, or 1 unless it is significant.
  double ComputeCrossSiteVarianceRatio() const;

  // The residual count over the effective number of independent residuals.
  double ComputeVarianceInflation() const {
    return ComputeLongRunVarianceRatio().value * ComputeCrossSiteVarianceRatio();
  }

  double ComputeMeanSquaredIncrement() const { return DivideSums(kSquaredIncrements, kCount); }

  double ComputeMeanSquaredPredictionError() const {
    return DivideSums(kSquaredPredictionErrors, kCount);
  }

  // The mean squared prediction error over the mean squared increment.
  double ComputeUnexplainedVarianceFraction() const {
    return DivideSums(kSquaredPredictionErrors, kSquaredIncrements);
  }

 private:
  using enum residual_simd::Sum;

  // Sums over the batches of consecutive steps of one size, for the method of batch means.
  struct BatchSums {
    double batch_count = 0;
    double squared_residual_sums = 0;  // Of (the batch's sum of standardized residuals)^2.
    double step_count = 0;
    // Of n r and n r^2, for a batch of n steps whose mean normalized square is r^3.
    double cube_roots = 0;
    double squared_cube_roots = 0;
  };
  static constexpr std::array<Index, 3> kBatchSizes = {residual_simd::kBatchSize, 32, 256};

  double DivideSums(residual_simd::Sum numerator, residual_simd::Sum denominator) const {
    return sums_[denominator] > 0 ? sums_[numerator] / sums_[denominator] : 0;
  }

  std::array<double, kSumCount> sums_{};
  std::array<BatchSums, kBatchSizes.size()> batch_sums_{};
  Eigen::Array2d squared_score_sums_ = Eigen::Array2d::Zero();
  Eigen::Array2d summed_score_squares_ = Eigen::Array2d::Zero();
  double cross_site_step_count_ = 0;
};

}  // namespace driftfield
