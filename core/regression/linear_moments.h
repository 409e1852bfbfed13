// Restores the information on slopes that binning loses.
//
// In many dimensions a bin is wide along most features. Its centre then has little of their
// variance, and depends on the noise of its own steps, which biases a regression on the centres.
#pragma once

#include <vector>

#include "core/regression/binned_samples.h"

namespace driftfield {

// The normal equations of a weighted regression of targets y on a = (1, features).
struct LinearMoments {
  Matrix gram;     // The sum of w a a'. Empty before the first row.
  Vector moments;  // The sum of w a y.

  void Add(const LinearMoments& other);
};

// One entry for each column of `weights` and `targets`, which have a row for each of `features`.
std::vector<LinearMoments> ComputeLinearMoments(MatrixView features, MatrixView weights,
                                                MatrixView targets);

// Maps the `wide_features` of the samples affinely, and adds a linear function of them to the
// targets, so that their regression, given the other features, has the normal equations `exact`.
// Samples that are too few or too collinear for that are returned unchanged.
BinnedSamples MatchLinearMoments(BinnedSamples samples, const LinearMoments& exact,
                                 const std::vector<int>& wide_features);

}  // namespace driftfield
