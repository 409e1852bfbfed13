#include "core/regression/binned_samples.h"

#include <vector>

#include "core/numerics/kd_partition.h"
#include "core/regression/linear_moments.h"

namespace driftfield {

BinnedSamples ConcatenateSamples(const BinnedSamples& a, const BinnedSamples& b) {
  if (a.size() == 0 || b.size() == 0) return a.size() > 0 ? a : b;
  const Index count = a.size() + b.size();
  BinnedSamples joined{Matrix(count, a.features.cols()), Vector(count), Vector(count)};
  joined.features << a.features, b.features;
  joined.weights << a.weights, b.weights;
  joined.targets << a.targets, b.targets;
  return joined;
}

BinnedSamples Rebin(BinnedSamples samples, const ScalarFunction& estimate, int depth,
                    const Vector& axis_weights, const std::vector<int>& wide_features) {
  const Index count = samples.size();
  if (count <= Index{2} << depth) return samples;
  const KdPartition partition(samples.features, depth, axis_weights);
  const std::vector<int> bin_indices = partition.Locate(samples.features);
  const Vector residuals = samples.targets - estimate(samples.features);
  BinnedSamples sums{Matrix::Zero(partition.size(), samples.features.cols()),
                     Vector::Zero(partition.size()), Vector::Zero(partition.size())};
  for (Index i = 0; i < count; ++i) {
    sums.features.row(bin_indices[i]) += samples.weights[i] * samples.features.row(i);
    sums.weights[bin_indices[i]] += samples.weights[i];
    sums.targets[bin_indices[i]] += samples.weights[i] * residuals[i];
  }
  std::vector<Index> nonempty_bins;
  for (Index i = 0; i < sums.size(); ++i) {
    if (sums.weights[i] > 0) nonempty_bins.push_back(i);
  }
  BinnedSamples merged{{}, sums.weights(nonempty_bins)};
  merged.features =
      merged.weights.cwiseInverse().asDiagonal() * sums.features(nonempty_bins, Eigen::all);
  merged.targets = sums.targets(nonempty_bins).cwiseQuotient(merged.weights);
  if (!wide_features.empty()) {
    merged = MatchLinearMoments(
        std::move(merged),
        ComputeLinearMoments(samples.features, samples.weights, residuals).front(), wide_features);
  }
  merged.targets += estimate(merged.features);
  return merged;
}

}  // namespace driftfield
