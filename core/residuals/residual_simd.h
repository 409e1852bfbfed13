// SIMD kernels for the per-row loops of a pass. Each takes the columns of one coordinate, which
// hold `row_count` values unless stated otherwise. Column names are those of Residuals.
#pragma once

#include "driftfield/types.h"

namespace driftfield::residual_simd {

// 1 / time step, and 0 for a time step of 0.
void InvertTimeSteps(const double* time_steps, Index row_count, double* inverse_time_steps);

// states[r + 1] - states[r], and 0 where `inverse_time_steps` is 0.
void ComputeIncrements(const double* states, const double* inverse_time_steps, Index row_count,
                       double* increments);

struct QuadratureColumns {
  const double* states;
  const double* drift;
  const double* time_steps;
  const double* inverse_time_steps;
  const double* increments;
  double* drift_residuals;  // In: StepMeans::forward. Out: increment / time step, minus the input.
  double* innovations;      // The same for StepMeans::centred.
  double* evaluation_points;
};
void ComputeQuadratureResiduals(const QuadratureColumns& columns, Index row_count);

struct WeightColumns {
  const double* inverse_time_steps;
  const double* diffusion;
  const double* measurement_variance;  // May be null.
  double* innovations;                 // In: unstandardized. Out: standardized.
  double* weights;
  double* measurement_sensitivities;
  double* normalized_squared_residuals;
  double* process_variance_fractions;
};
// Returns the maximum |innovation|.
double ComputeWeights(const WeightColumns& columns, Index row_count);

// Sums over the steps with a positive weight. s is the normalized squared residual, f the process
// variance fraction, z the innovation and g the measurement sensitivity.
enum Sum {
  kCount,
  kSquaredResiduals,         // weight x drift residual^2.
  kNormalizedSquares,        // s.
  kNormalizedFourthPowers,   // s^2.
  kVarianceExcess,           // f (s - 1).
  kSquaredProcessFractions,  // f^2.
  kSquaredIncrements,
  kSquaredPredictionErrors,  // (z / g)^2.
  // The rest are over pairs of consecutive steps.
  kPairCount,
  kSquaredInnovations,           // z0^2.
  kProducts,                     // z0 z1.
  kSquaredProducts,              // (z0 z1)^2.
  kSensitivityWeightedProducts,  // z0 z1 g0 g1.
  kSquaredSensitivityProducts,   // (g0 g1)^2.
  kSumCount
};

constexpr Index kBatchSize = 8;

struct MomentColumns {
  const double* weights;
  const double* drift_residuals;
  const double* normalized_squared_residuals;
  const double* process_variance_fractions;
  const double* increments;
  const double* innovations;                // `pair_count` + 1 values.
  const double* measurement_sensitivities;  // `pair_count` + 1 values.
  // Out, for each kBatchSize rows: the step count, and the sums of standardized residuals and of s.
  double* batches;
};
// Adds to the kSumCount values of `sums`.
void AddMomentSums(const MomentColumns& columns, Index row_count, Index pair_count, double* sums);

}  // namespace driftfield::residual_simd
