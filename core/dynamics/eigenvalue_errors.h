// The errors of a fixed point's eigenvalues, period and relaxation time.
#pragma once

#include <functional>
#include <span>

#include "core/model/model_data.h"
#include "driftfield/dynamics.h"

namespace driftfield {

// Needs the points' positions and eigenvalues, and a model with standard errors. All points share
// the posterior draws. `progress` gets the completed fraction, from any thread.
void SetEigenvalueErrors(const ModelData& model, std::span<FixedPoint> points,
                         const std::function<void(double)>& progress);

// Sets the period and the relaxation time of `point`, whose other members must be complete.
void SetTimeScales(FixedPoint& point);

}  // namespace driftfield
