#include "core/estimation/lack_of_fit.h"

#include <algorithm>
#include <cmath>

#include "core/basis/field_compiler.h"
#include "core/numerics/kd_partition.h"
#include "core/numerics/significance.h"
#include "core/regression/sparse_regression.h"
#include "core/residuals/thresholds.h"

namespace driftfield {
namespace {

// Tests the mean residuals of 256, 64 and 16 regions of the feature space, and returns the largest
// significant (chi-square - degrees of freedom) / total weight.
double EstimateMeanSquaredBias(const BinnedSamples& samples, const Vector& values) {
  constexpr int kPartitionDepth = 8;
  const Vector weights = ComputeCappedWeights(samples);
  const Vector weighted_residuals = weights.cwiseProduct(samples.targets - values);
  const std::vector<int> cell_indices =
      KdPartition(samples.features, kPartitionDepth).Locate(samples.features);
  double excess = 0;
  for (int merged_levels = 0; merged_levels <= 4; merged_levels += 2) {
    Eigen::Array2Xd sums = Eigen::Array2Xd::Zero(2, (1 << kPartitionDepth) >> merged_levels);
    for (Index i = 0; i < samples.size(); ++i) {
      sums.col(cell_indices[i] >> merged_levels) +=
          Eigen::Array2d(weights[i], weighted_residuals[i]);
    }
    const double chi_square = (sums.row(1).square() / (sums.row(0) + 1e-300)).sum();
    const auto region_count = static_cast<double>((sums.row(0) > 0).count());
    const TestResult test =
        TestChiSquare(chi_square, region_count, kThresholds.lack_of_fit_chi_square,
                      static_cast<double>(samples.size()));
    if (test.IsSignificant()) excess = std::max(excess, chi_square - region_count);
  }
  return excess / weights.sum();
}

}  // namespace

void AddLackOfFitError(const BinnedSamples& samples, const Expansion& mean, ErrorBudget& budget) {
  const Vector values = mean.Evaluate(samples.features);
  double variance = EstimateMeanSquaredBias(samples, values);
  if (!std::ranges::all_of(mean.terms, IsPolynomial))
    variance += std::pow(kSplineTolerance * (values.maxCoeff() - values.minCoeff()), 2);
  if (variance > 0) {
    budget.push_back(MakeErrorComponent(ErrorSource::kLackOfFit,
                                        {{Term{}}, Vector::Constant(1, std::sqrt(variance))}));
  }
}

}  // namespace driftfield
