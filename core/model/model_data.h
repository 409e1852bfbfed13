// The contents of a Model.
#pragma once

#include <memory>
#include <vector>

#include "core/model/group_laws.h"
#include "core/model/unit.h"
#include "driftfield/description.h"

namespace driftfield {

struct AppendState;

// A value of observed coordinate i is its mean x over the exposure, plus Gaussian noise of variance
//   variance[i] + relative_variance[i] x^2 + (error_scale[i] * the row's error bar)^2.
// Each vector has one entry for each observed coordinate, or none.
struct MeasurementModel {
  Vector variance;
  Vector relative_variance;
  Vector error_scale;
  double exposure = 0;
};

// dx_i = (V_i + eta_i) dt + white noise, where the eta_i are independent, stationary
// Ornstein-Uhlenbeck processes. Both vectors have d entries, or none. Only for order 1.
struct ColoredNoise {
  Vector correlation_time;  // Positive where the variance is.
  Vector variance;          // 0 for a coordinate without colored noise.
};

// A second-order model is one unit with 2d inputs and outputs. Its positions have the drift x_dot
// and this log diffusion, which FieldEvaluator reports as a diffusion of exactly 0.
constexpr double kPositionLogDiffusion = -690;

struct ModelData {
  Description description;
  std::vector<Unit> units;  // Each coordinate is an output of exactly one site.
  // d x d: D_ij = noise_correlation(i, j) sqrt(D_ii D_jj). Empty where the noises are independent.
  Matrix noise_correlation;
  // Only estimation/, format/ and the Markov test read it.
  // Never null in a fitted or deserialized model.
  std::shared_ptr<const AppendState> append_state;
  MeasurementModel measurement;
  ColoredNoise colored_noise;
  std::vector<CoordinateDepartures> group_departures;  // One for each coordinate, or none.
};

}  // namespace driftfield
