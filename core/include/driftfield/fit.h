// Learns a model of dX = V(X) dt + G(X) dW. The same data give the same model on any number of
// threads.
#pragma once

#include <memory>

#include "driftfield/model.h"
#include "driftfield/observations.h"
#include "driftfield/options.h"

namespace driftfield {

// Throws Error if no data could make this a valid fit, so that a caller can reject it before
// reading.
void CheckFit(const System& system, const FitOptions& options);

std::shared_ptr<const Model> Fit(Observations observations, const FitOptions& options = {},
                                 const Progress& progress = {});

// A new model of the old data and `observations` together, which must be of the model's
// Description::GetObservedSystem(). The order stays the same.
std::shared_ptr<const Model> Append(const Model& model, Observations observations,
                                    const Progress& progress = {});

}  // namespace driftfield
