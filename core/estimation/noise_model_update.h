// The parts of a first-order fit that follow its iteration: jumps, boundaries and the full matrix
// D.
#pragma once

#include "core/estimation/fit_state.h"

namespace driftfield {

// Completes a fit whose jumps are final, or extends those parts by the rows of an append. The drift
// changes if the full matrix weights it.
void FinishNoiseModel(const IterationContext& context, FitState& state);

// Adds those parts to an output's equation.
void DescribeNoiseModel(const SdeIterate& iterate, std::size_t unit, std::size_t output,
                        Equation& equation);

}  // namespace driftfield
