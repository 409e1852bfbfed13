// The data of one regression: weighted means over small bins of the feature space.
#pragma once

#include <functional>
#include <vector>

#include "driftfield/types.h"

namespace driftfield {

// Noisy values of one function: targets[i] = f(features.row(i)) + noise of variance 1 / weights[i].
// Each sample is the mean of the steps in one bin.
struct BinnedSamples {
  Matrix features;
  Vector weights;
  Vector targets;

  Index size() const { return weights.size(); }
};

// Returns one value for each row of features.
using ScalarFunction = std::function<Vector(const Matrix&)>;

// Merges the samples into at most 2^depth bins, if there are over twice as many. Only their
// residuals from `estimate` are averaged, so its curvature within a bin causes no bias. The
// result keeps their information on the slopes of `wide_features`: see MatchLinearMoments.
BinnedSamples Rebin(BinnedSamples samples, const ScalarFunction& estimate, int depth,
                    const Vector& axis_weights = {}, const std::vector<int>& wide_features = {});

BinnedSamples ConcatenateSamples(const BinnedSamples& a, const BinnedSamples& b);

}  // namespace driftfield
