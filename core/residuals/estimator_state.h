// The state of the default estimator from which an append continues. Its size is bounded.
#pragma once

#include <cmath>
#include <vector>

#include "core/regression/regression_state.h"
#include "driftfield/types.h"

namespace driftfield {

// What the fit of one output's JumpProcess leaves for the residuals' loss, and for an append.
struct JumpState {
  // (log rate, mean size, log size sd) of each component, with sizes in units of `size_scale`.
  Vector parameters;
  Matrix information;  // The inverse of their covariance.
  double size_scale = 1;
  // A step's Fisher information on the drift and on log D, over that of a step without jumps.
  double location_information = 1;
  double scale_information = 1;
  // What the uncertainty of the jumps' sizes adds to the variance of the drift's constant.
  double drift_offset_variance = 0;
  double min_glitch_size = 0;  // A smaller displacement that returns at once is two jumps.
};

// Noisy values y of a unit's m drifts in each of n bins, with correlated errors.
struct JointSamples {
  Matrix features;
  Matrix precisions;        // n x m^2: the inverse covariance P of y.
  Matrix weighted_targets;  // n x m: P y.
};

struct UnitState {
  Vector feature_min;
  Vector feature_max;
  std::vector<RegressionState> drift;  // One per output.
  std::vector<RegressionState> log_diffusion;
  std::vector<JumpState> jumps;  // One per entry of Unit::jumps.
  // One per output of DiffusionMatrix::logarithm, or none.
  std::vector<RegressionState> log_diffusion_matrix;
  JointSamples joint_drift;  // Empty unless the full diffusion matrix weights the drift.
};

// A limit of the recording, and not of the motion.
enum class Censoring { kNone = 0, kClipped = 1, kTrackLoss = 2 };

// Values from which a coordinate's steps are excluded. At an absorbing state, such as zero for a
// population, D vanishes and the weights diverge. Near a reflecting boundary, the increments
// measure the reflection and not the drift.
struct ExclusionInterval {
  int coordinate = 0;
  double center = 0;
  double radius = 0;
  bool is_reflecting = false;
  Censoring censoring = Censoring::kNone;  // If set, so is `is_reflecting`, for the same masking.

  bool Contains(double value) const { return std::abs(value - center) <= radius; }
};

// The parameters of the residual model and of the step exclusion. Vectors have one entry per
// coordinate.
struct ResidualSettings {
  double median_time_step = 1;
  double max_time_step = 1;   // Longer steps are gaps.
  int rk4_substep_count = 0;  // Of FlowModel, per half time step. 0 selects QuadratureModel.
  double max_rate = 0;        // The RMS rate of the fastest coordinate's drift, per unit time.
  Vector measurement_variance;
  Vector measurement_variance_per_diffusion;  // If positive, the variance at x is this times D(x).
  Vector filter_pole;                         // Of the filter that whitens the measurement noise.
  Vector variance_inflation;    // The residuals' long-run variance over their variance.
  Vector median_jump_size;      // Positive only for a pure-jump coordinate.
  bool uses_trapezoid = false;  // Selects TrapezoidModel.
  Matrix noise_correlation;     // Of the process noise, d x d. Empty unless FlowModel needs it.
  std::vector<ExclusionInterval> exclusion_intervals;

  bool has_measurement_noise() const { return !measurement_variance.isZero(0); }

  // The decay or rotation of the fastest coordinate in a median time step.
  double rate_times_step() const { return max_rate * median_time_step; }
};

struct EstimatorState {
  std::vector<UnitState> units;
  ResidualSettings settings;
  double step_count = 0;           // Of the fit and all appends.
  double searched_step_count = 0;  // `step_count` at the last search for new terms.
  // By equation, or empty: the factor on the fitted D that gives the variance per total time.
  Vector diffusion_factors;
};

}  // namespace driftfield
