// Draws whole models from the Gaussian approximation to a fit's posterior.
#pragma once

#include <cstdint>
#include <random>
#include <vector>

#include "core/model/model_data.h"
#include "driftfield/uncertainty.h"

namespace driftfield {

// The part of its fit's error that a model stores.
FitError GetFitError(const ModelData& model);

// A draw adds a random function with the covariance of the standard errors to the drift and to
// log D, and perturbs the noise parameters. It keeps the support. Thread-safe.
class PosteriorSampler {
 public:
  // `model` must outlive the sampler. Throws Error if it has no standard errors.
  explicit PosteriorSampler(const ModelData& model);

  // The departure from the estimate depends only on `seed` and `index`, and is multiplied by
  // `amplitude`. A small amplitude gives a result's linear response, and -1 the antithetic draw.
  ModelData Draw(std::uint64_t seed, std::uint64_t index, double amplitude = 1) const;

 private:
  struct FeatureRange {
    Vector min;
    Vector max;
  };

  static FeatureRange ComputeFeatureRange(const Unit& unit);
  void CoupleDriftErrors();
  std::vector<Vector> DrawDriftNormals(const Unit& unit, std::mt19937_64& generator) const;

  const ModelData& model_;
  ModelData base_;                    // `model_` without its errors.
  std::vector<FeatureRange> ranges_;  // One for each unit.
  // Where the noises are correlated, so are the outputs' errors. This is then a factor of the joint
  // covariance of their standard normal coefficients, and otherwise empty.
  Matrix coupling_factor_;
};

}  // namespace driftfield
