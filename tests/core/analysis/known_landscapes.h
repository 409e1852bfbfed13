// Models whose stationary states are known in closed form.
#pragma once

#include "tests/core/dynamics/known_models.h"

namespace driftfield::known {

// With the support and the sample of a long path from `start`.
inline ModelData AddOwnSupport(const ModelData& model, const Vector& start) {
  return AddSupport(model, SampleTrack(model, start, 20'000, 0.2, 1));
}

// dX = (-X + omega (-y, x)) dt + noise in the first two of `dimension` coordinates. Its density is
// normal with the variance `diffusion`, and its entropy production rate is 2 omega^2.
inline ModelData MakeRotatingModel(int dimension, double omega, double diffusion = 0.5) {
  std::vector<PolynomialTerm> terms = {{0, -omega, {1}}, {1, omega, {0}}};
  for (int k = 0; k < dimension; ++k) terms.push_back({k, -1, {k}});
  return AddOwnSupport(MakePolynomialModel(dimension, terms, diffusion), Vector::Zero(dimension));
}

// Gives each output's drift and log D a constant error.
inline ModelData AddConstantErrors(ModelData model, double drift_error,
                                   double log_diffusion_error) {
  model.description.has_standard_errors = true;
  model.description.steps = 1'000'000;
  model.description.duration = 1000;
  Unit& unit = model.units.front();
  const Index count = unit.drift.output_count();
  unit.uncertainty.assign(count, {{Term{}}, Matrix::Constant(1, 1, drift_error)});
  unit.diffusion_uncertainty.assign(count, {{Term{}}, Matrix::Constant(1, 1, log_diffusion_error)});
  return model;
}

}  // namespace driftfield::known
