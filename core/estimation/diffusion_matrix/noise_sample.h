// The noise vectors of a sample of steps, for a system that is one unit.
#pragma once

#include "core/estimation/fit_state.h"

namespace driftfield {

// Each matrix has one row for each step that every coordinate uses, and in which none jumps.
struct NoiseSample {
  Matrix start_features;     // At the evaluation point, which does not depend on the noise.
  Matrix midpoint_features;  // Moved by half of the noise.
  Matrix innovations;        // Standardized by the iterate's diagonal of D.
  Matrix noises;             // Their covariance is D.

  Index size() const { return noises.rows(); }
};

// From at most `max_chunk_count` chunks.
NoiseSample CollectNoiseSample(const IterationContext& context, const SdeIterate& iterate,
                               Index max_chunk_count);

// The rows of `features` in each non-empty cell of a k-d partition, whose cells have at least
// `min_row_count` rows on average.
std::vector<std::vector<Index>> GroupRowsByCell(const Matrix& features, Index min_row_count,
                                                int max_depth);

// function(a) for a symmetric matrix, which applies `function` to its eigenvalues.
Matrix ApplyToEigenvalues(const Matrix& a, double (*function)(double));

// The matrix with these scales, and exp(A) = `covariance` at every state.
DiffusionMatrix MakeDiffusionMatrix(Field log_scales, const Matrix& covariance);

}  // namespace driftfield
