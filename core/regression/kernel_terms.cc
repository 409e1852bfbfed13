#include "core/regression/kernel_terms.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/numerics/gaussian.h"
#include "core/numerics/linear_algebra.h"

namespace driftfield {
namespace {

// Times the root of the number of features.
constexpr double kMaxLengthScale = 2.8;
constexpr double kLengthScaleRatio = 1.7;

// The weighted median of a feature, and half its weighted interquartile range.
Eigen::Vector2d ComputeWeightedLocationScale(const BinnedSamples& samples, int feature) {
  const auto values = samples.features.col(feature);
  std::vector<Index> order(samples.size());
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [&](Index a, Index b) { return values[a] < values[b]; });
  const double total = samples.weights.sum();
  Eigen::Vector3d quartiles = Eigen::Vector3d::Zero();
  double cumulative_weight = 0;
  int next = 0;
  for (const Index index : order) {
    cumulative_weight += samples.weights[index];
    while (next < 3 && cumulative_weight >= total * (next + 1) / 4)
      quartiles[next++] = values[index];
  }
  return {quartiles[1], std::max((quartiles[2] - quartiles[0]) / 2, 1e-6)};
}

Vector ComputeSquaredDistancesTo(const Matrix& points, const Vector& centre) {
  Vector distances = Vector::Zero(points.rows());
  for (Index j = 0; j < points.cols(); ++j) {
    distances.array() += (points.col(j).array() - centre[j]).square();
  }
  return distances;
}

}  // namespace

bool NeedsWarp(const BinnedSamples& samples, int feature) {
  const auto values = samples.features.col(feature);
  return values.maxCoeff() - values.minCoeff() >
         30 * ComputeWeightedLocationScale(samples, feature)[1];
}

LengthScaleSequence::LengthScaleSequence(const BinnedSamples& samples, std::vector<int> subset,
                                         bool warp)
    : points_(samples.features(Eigen::all, subset)),
      length_scale_(kMaxLengthScale * std::sqrt(static_cast<double>(subset.size()))) {
  prototype_.kind = Term::Kind::kKernels;
  if (warp) {
    prototype_.parameters = ComputeWeightedLocationScale(samples, subset.front());
    points_ = ((points_.array() - prototype_.parameters[0]) / prototype_.parameters[1]).asinh();
  }
  prototype_.subset = std::move(subset);
  Index central = 0;
  ComputeSquaredDistancesTo(points_, points_.colwise().mean()).minCoeff(&central);
  centres_ = {central};
  squared_distances_ = ComputeSquaredDistancesTo(points_, points_.row(central));
}

std::optional<Term> LengthScaleSequence::Next() {
  if (exhausted_) return {};
  const auto dimension = static_cast<std::size_t>(points_.cols());
  const std::size_t min_centre_count = std::min<std::size_t>(dimension * (dimension + 6), 64);
  const std::size_t max_centre_count = dimension == 1 ? 100 : 150;

  // Farthest-point sampling, so the centres of longer length scales are reused.
  const double covering_radius = (dimension == 1 ? 0.5 : 0.75) * length_scale_;
  while (true) {
    Index farthest = 0;
    const double distance = std::sqrt(squared_distances_.maxCoeff(&farthest));
    exhausted_ = centres_.size() == max_centre_count || distance < 1e-6;
    if (exhausted_ && distance > 1.7 * covering_radius) return {};
    if (exhausted_ || (distance < covering_radius && centres_.size() >= min_centre_count)) break;
    centres_.push_back(farthest);
    squared_distances_ =
        squared_distances_.cwiseMin(ComputeSquaredDistancesTo(points_, points_.row(farthest)));
  }

  Term term = prototype_;
  term.centres = points_(centres_, Eigen::all);
  term.eps = 2 * length_scale_ * length_scale_;
  length_scale_ /= kLengthScaleRatio;
  const std::optional<Matrix> mixing = ComputeKernelMixing(term);
  if (!mixing) return {};
  term.mixing = *mixing;
  return term;
}

std::optional<Matrix> ComputeKernelMixing(const Term& term) {
  Matrix kernel(term.centres.rows(), term.centres.rows());
  ComputeGaussianKernels(term.centres, term.centres, term.eps, kernel);
  kernel.diagonal().array() += 1e-8;
  const std::optional<Matrix> root = ComputeInverseCholesky(kernel);
  if (!root) return {};
  return root->transpose();
}

}  // namespace driftfield
