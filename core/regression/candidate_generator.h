// Adds to a design matrix the terms that the residuals of a model suggest.
#pragma once

#include <functional>

#include "core/regression/stepwise_search.h"

namespace driftfield {

// Each method starts from a model, may add terms to the design matrix, and returns the best model
// that it finds.
class CandidateGenerator {
 public:
  // `checkpoint` is called often, and may throw.
  CandidateGenerator(DesignMatrix& design, StepwiseSearch& search,
                     const std::function<void()>& checkpoint)
      : design_(design), search_(search), checkpoint_(checkpoint) {}

  // Monomials that are not base terms.
  Posterior AddMonomials(Posterior model);

  // Ridge functions, one at a time. `pilot` is a good fit, from which the relevant inputs and
  // directions are taken.
  Posterior AddShapes(Posterior model, const Posterior& pilot,
                      std::optional<RidgeFunction> required_function = {});

  // Kernel terms on each relevant input, on each pair, and on all of them.
  Posterior AddKernels(Posterior model);

  // Optimizes the parameters of the model's ridge functions jointly.
  Posterior RefineShapeParameters(Posterior model);

  // Whether the residual has significant regional means, or correlates with a ridge function.
  bool HasLackOfFit(const Posterior& model) const;

  // The constant, and the linear terms that backward elimination retains.
  Posterior SelectLinearModel();

 private:
  // Adds `candidate` to the design matrix, and selects stepwise from `active_set` with it.
  Posterior AddCandidate(const struct Candidate& candidate, ActiveSet active_set);
  Posterior AddNoiseScaledKernels(Posterior model);
  Posterior SearchLengthScales(Posterior model, InputSet inputs, bool warp);
  InputSet GetRelevantInputs(const Posterior& model) const;

  DesignMatrix& design_;
  StepwiseSearch& search_;
  const std::function<void()>& checkpoint_;
};

}  // namespace driftfield
