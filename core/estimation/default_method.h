// The default method: the first-order estimator and, where its result or the options call for a
// hidden state or a measurement model, the state-space one.
#pragma once

#include "core/data/dataset.h"
#include "core/estimation/append_state.h"
#include "core/estimation/estimate.h"

namespace driftfield {

// Sets the estimator's part of `append_state`. `complete_rows` are those of `dataset`. An append's
// refit passes the model's order as `fixed_order`, and gets a verdict if the data prefer another.
Estimate EstimateByDefaultMethod(const Dataset& dataset, const Dataset& complete_rows,
                                 FitOptions options, int fixed_order, AppendState& append_state,
                                 const Progress& progress);

}  // namespace driftfield
