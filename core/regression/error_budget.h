// The standard error of an estimated function, as a list of independent components.
#pragma once

#include <vector>

#include "core/basis/term.h"

namespace driftfield {

enum class ErrorSource {
  kPosterior,       // The variance within and between the averaged models.
  kUnresolvedRate,  // The mean reversion is faster than the sampling can resolve.
  kSmoothingBias,   // The function varies on the scale of one step's noise.
  kDiscretization,  // The bias of the residuals at a finite time step.
  kLackOfFit,       // Structure that the selected terms leave in the samples.
  kRemainingStep,   // The step that an iteration which did not converge would take next.
  kJumpSizes,       // The mean of small jumps is confounded with the constant of the drift.
};

struct ErrorComponent {
  ErrorSource source;
  Uncertainty uncertainty;
  // The relative error that it gives each coefficient of the function's equation.
  double relative_bias = 0;
};

// The variances of the components add.
using ErrorBudget = std::vector<ErrorComponent>;

// The component whose standard error at x is |error(x)|.
ErrorComponent MakeErrorComponent(ErrorSource source, const Expansion& error,
                                  double relative_bias = 0);

// The components' terms in order, with their factors as the blocks of a block-diagonal matrix.
Uncertainty CombineErrors(const ErrorBudget& budget);

}  // namespace driftfield
