// Fits the logarithm A of D = S exp(A) S, with one sparse regression for each of its entries.
#pragma once

#include <optional>

#include "core/estimation/diffusion_matrix/noise_sample.h"

namespace driftfield {

struct DiffusionMatrixFit {
  DiffusionMatrix matrix;
  std::vector<RegressionState> states;  // One for each entry of A.
};

// Whether the innovations' correlation differs between regions, by enough to matter.
bool HasStateDependentCorrelation(const NoiseSample& sample);

// Tries S from the iterate's diagonal of D, and a constant S. Returns nothing unless one of them
// explains `sample` clearly better than that diagonal with a constant correlation.
std::optional<DiffusionMatrixFit> FitDiffusionMatrix(const IterationContext& context,
                                                     const SdeIterate& iterate,
                                                     const NoiseSample& sample);

// Adds the `sample` of an append to the states of `context.previous`. S is kept.
DiffusionMatrixFit ExtendDiffusionMatrix(const IterationContext& context, const SdeIterate& iterate,
                                         const DiffusionMatrix& matrix, const NoiseSample& sample);

}  // namespace driftfield
