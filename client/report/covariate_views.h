// What the report shows of a model's covariates. Each `states` argument is the result of
// GetReferenceStates.
#pragma once

#include <vector>

#include "driftfield/client.h"

namespace driftfield::report {

// The fraction of covariate `k`'s period that the data cover, or 0 if it has none.
double ComputePeriodCoverage(const Description& description, std::size_t k);

// The value of each covariate in the figures that do not vary it: about its median, or the middle
// of a period. All that are the time have the same value.
Vector ChooseReferenceCovariates(const Description& description, const Rows& states);

// Holds each covariate at its entry of `values`.
Scenario MakeConstantScenario(const System& system, const Vector& values);

// One covariate across its range, with the others at their reference values.
struct CovariateView {
  Vector values;
  // One row a value and one column a coordinate: means over `states`, with this covariate replaced.
  Matrix drift;
  Matrix standard_errors;
  Matrix diffusion;
  std::vector<FixedPoint> fixed_points;  // The entry of `covariates` is on the axis of `values`.
};

CovariateView ComputeCovariateView(const Client& client, const ModelInfo& model, const Rows& states,
                                   Index covariate_index);

}  // namespace driftfield::report
