// The error of a mean first-passage time: that of the paths, and that of the fit.
#pragma once

#include <functional>
#include <span>

#include "core/model/model_data.h"
#include "driftfield/dynamics.h"

namespace driftfield {

// Sets `times` to the passage times of the paths from `first_path` on under `model`, or to infinity
// for those that have not arrived by `duration`. Called from any thread.
using PassageSimulator = std::function<void(const ModelData& model, Index first_path,
                                            double duration, std::span<double> times)>;

// Sets `standard_error`, `mean_interval` and `summary.fit_error`, from the other members.
// It simulates about `options.paths` further paths, which may be more than `passage` has.
void SetPassageErrors(const ModelData& model, const SimulationOptions& options,
                      const PassageSimulator& simulate, Passage& passage);

}  // namespace driftfield
