// The steps that a fit and an append share.
#pragma once

#include <memory>
#include <vector>

#include "core/data/dataset.h"
#include "core/estimation/append_state.h"
#include "core/estimation/estimate.h"
#include "core/model/model_data.h"
#include "driftfield/model.h"

namespace driftfield {

// Runs the estimator of `model.description.options` on all the data, and finalizes the model.
// `complete_rows` are those of `dataset`: see CompleteRows.
std::shared_ptr<const Model> FitFromScratch(ModelData model, const Dataset& dataset,
                                            const Dataset& complete_rows,
                                            const std::vector<bool>& signed_angles,
                                            const Progress& progress);

// Moves an estimate into the model, or a copy of it out.
void SetEstimate(Estimate estimate, ModelData& model);
Estimate GetEstimate(const ModelData& model);

// Fits the supports to the rows of `support_rows`, computes the profiles from `profile_rows`, and
// validates the model. Both may have partial rows and error bars.
std::shared_ptr<const Model> FinalizeModel(ModelData model, const Dataset& support_rows,
                                           const Dataset& profile_rows,
                                           const std::vector<bool>& signed_angles,
                                           const Progress& progress);

}  // namespace driftfield
