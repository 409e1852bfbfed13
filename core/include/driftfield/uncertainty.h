// The error of a fit, as the results of a model report it.
#pragma once

#include <cmath>
#include <cstdint>
#include <memory>

#include "driftfield/model.h"

namespace driftfield {

// The part of the fit's error that a result includes.
enum class FitError {
  kNone,       // It was switched off, or the model has no standard errors.
  kDriftOnly,  // Release 0.1.0 fitted the model, and stored no error of the diffusion.
  kComplete,
};

// A value, its standard error and its 95% interval. All but `value` are NaN where unknown.
struct IntervalEstimate {
  double value = NAN;
  double standard_error = NAN;
  double low = NAN;
  double high = NAN;
};

// Draw number `index` from the posterior of the drift, the diffusion and the noise parameters. It
// has no standard errors or equations of its own, and must not be appended to. Throws Error if
// `model` has no standard errors.
std::shared_ptr<const Model> DrawModel(const Model& model, std::uint64_t index);

}  // namespace driftfield
