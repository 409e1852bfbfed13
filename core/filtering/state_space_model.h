// What the Kalman filter assumes:
//   order 1:  dx = (V(x) + eta) dt + G(x) dW,   d eta = -eta dt / tau + sqrt(2 sigma^2 / tau) dW'
//   order 2:  dx = v dt,   dv = V(x, v) dt + G(x, v) dW
//   a row:    y = (the mean of x over the exposure that ends at the row's time) + Gaussian error.
#pragma once

#include <functional>
#include <memory>

#include "core/model/model_data.h"

namespace driftfield {

// The filter's state is x, then v or eta if there is one, then the exposure's running mean of x.
struct StateLayout {
  Index coordinate_count = 0;
  int order = 1;
  bool has_colored_noise = false;
  bool has_exposure = false;

  bool operator==(const StateLayout&) const = default;

  // V and D are functions of the leading entries.
  constexpr Index input_count() const { return order * coordinate_count; }
  // The first of the entries whose rate is V.
  constexpr Index forced_begin() const { return input_count() - coordinate_count; }
  // The entries that white noise drives, from forced_begin() on.
  constexpr Index noise_count() const { return (has_colored_noise ? 2 : 1) * coordinate_count; }
  constexpr Index average_begin() const { return forced_begin() + noise_count(); }
  constexpr Index observed_begin() const { return has_exposure ? average_begin() : 0; }
  constexpr Index size() const { return average_begin() + (has_exposure ? coordinate_count : 0); }
};

// V and the diagonal of D. `inputs` is n x (input_count() + the covariates), and `out`
// n x coordinate_count. It may hold scratch space, so each thread needs its own.
class SdeEvaluator {
 public:
  virtual ~SdeEvaluator() = default;

  virtual void EvaluateDrift(MatrixView inputs, MatrixSpan out) = 0;
  virtual void EvaluateDiffusion(MatrixView inputs, MatrixSpan out) = 0;
  virtual bool HasConstantDiffusion() const = 0;
};

struct StateSpaceModel {
  int order = 1;
  std::function<std::unique_ptr<SdeEvaluator>()> make_evaluator;
  Vector diffusion_factors;  // One a coordinate. They multiply the evaluator's D.
  Matrix noise_correlation;  // d x d.
  ColoredNoise colored_noise;
  MeasurementModel measurement;  // Its vectors have d entries.

  // The distribution of the inputs at the start of a track. An angle's mean is NaN, and the
  // track's first value stands in for it.
  Vector prior_mean;
  Vector prior_sd;
  // A prediction whose mean is not within these bounds has diverged, as the
  // expansions can in a rare state where the drift is stiff. The filter then returns to the prior.
  Vector min_inputs;
  Vector max_inputs;
  double season_rate = 0;  // 2 pi over the shortest season's period, or 0.

  StateLayout layout() const {
    return {diffusion_factors.size(), order, colored_noise.variance.size() > 0,
            measurement.exposure > 0};
  }
};

// The longest time step over which the filter's expansions hold, from the drift's Jacobian and
// speed at `inputs`, a sample of states with their covariates. Infinite without any drift.
double ComputeMaxSubstep(const StateSpaceModel& model, const Matrix& inputs);

}  // namespace driftfield
