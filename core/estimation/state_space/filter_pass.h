// One pass of the filter over the rows, which sums all that an iteration needs.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <vector>

#include "core/estimation/state_space/row_source.h"
#include "core/estimation/state_space/state_space_iterate.h"

namespace driftfield {

// Sums over one coordinate's standardized innovations z, in their order within each segment.
struct InnovationSums {
  static constexpr std::array<Index, 2> kBatchLengths = {16, 128};

  double count = 0;
  double squares = 0;
  double fourth_powers = 0;
  double variances = 0;  // Of the innovations, in the user's units.
  double squared_values = 0;
  double error_variances = 0;
  Eigen::Array<double, 8, 1> lag_products = Eigen::Array<double, 8, 1>::Zero();  // From lag 1.
  Eigen::Array2d batch_counts = Eigen::Array2d::Zero();
  Eigen::Array2d squared_batch_sums = Eigen::Array2d::Zero();

  InnovationSums& operator+=(const InnovationSums& other);
};

// One row a scored substep.
struct SubstepSamples {
  Matrix midpoints;        // The predicted inputs, and the covariates.
  Matrix spreads;          // Their standard deviations.
  Matrix smoothed_inputs;  // At the substep's end, and the covariates.
  Matrix drift_scores;     // See SmootherRun.
  Matrix drift_weights;    // h / (2 D).
  // Of the row that ends the substep, and 0 without a value: z, and d log(its variance) / d log D.
  Matrix innovations;
  Matrix diffusion_fractions;
};

struct FilterStatistics {
  double log_likelihood = 0;
  QuadraticModel quadratic;
  std::int64_t outlier_count = 0;
  std::int64_t restart_count = 0;           // Steps too long to follow.
  std::vector<InnovationSums> innovations;  // One a coordinate.
  SubstepSamples samples;

  // The values that the equations use.
  double CountValues() const;
};

enum class PassDetail { kLikelihood, kQuadratic, kSamples };  // Each includes those before it.

// The result does not depend on the number of threads. `checkpoint` may throw. If
// `shifted` holds models, their finite differences replace the columns of the drift's coefficients.
FilterStatistics RunFilterPass(const StateSpaceIterate& iterate, const RowSource& source,
                               PassDetail detail, const std::function<void()>& checkpoint,
                               std::vector<ShiftedModel> shifted = {});

}  // namespace driftfield
