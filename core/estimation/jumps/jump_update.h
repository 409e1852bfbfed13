// Detects jumps in the residuals of an iterate, and fits each output's JumpProcess.
#pragma once

#include "core/estimation/fit_state.h"
#include "core/regression/error_budget.h"
#include "driftfield/description.h"

namespace driftfield {

// Replaces the jumps of `state.iterate`, and rescales its diffusion to match. Returns whether the
// residuals' loss changed enough that the drift and the diffusion must be fitted again. It reads no
// rows unless the last pass shows heavy tails.
bool UpdateJumps(const IterationContext& context, FitState& state);

// For an append: adds the pass's rows to the jumps that `context.previous` has.
void ExtendJumpsOfAllOutputs(const IterationContext& context, FitState& state);

// If the output has jumps, adds the error that their uncertain sizes cause in its drift.
void AddJumpError(const SdeIterate& iterate, std::size_t unit, std::size_t output,
                  ErrorBudget& budget);

// If the output has jumps, sets `equation.jumps`.
void DescribeJumps(const SdeIterate& iterate, std::size_t unit, std::size_t output,
                   Equation& equation);

}  // namespace driftfield
