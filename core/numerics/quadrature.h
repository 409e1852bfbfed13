// The mean of the drift over each step, from its values at the nearby rows.
#pragma once

#include "driftfield/types.h"

namespace driftfield {

// The rows after a step's first one that its rule reads.
constexpr Index kQuadratureLookahead = 5;

// `values` is n x d, and `steps` as in Chunk. Both rules integrate the polynomial through up to
// four rows of the track. Over equal steps the first takes six, so that its error stays below what
// even the longest datasets can resolve.
struct StepMeans {
  // Through the step's first row and the next ones (Adams-Moulton). Its error has mean zero given
  // the past, which is what estimating the drift needs.
  Matrix forward;
  // Through the rows on both sides. It leaves the noise white and of the right size, which is what
  // estimating the diffusion needs.
  Matrix centred;
};

StepMeans ComputeStepMeans(const Matrix& values, const Vector& steps);

}  // namespace driftfield
