#include "driftfield/fit.h"

#include <utility>

#include "core/data/complete_rows.h"
#include "core/estimation/assembly.h"

namespace driftfield {

std::shared_ptr<const Model> Fit(Observations observations, const FitOptions& options,
                                 const Progress& progress) {
  CheckFit(observations.system(), options);
  const std::unique_ptr<Dataset> dataset = std::move(observations).Finish();
  const CompleteRows complete_rows(*dataset);
  const DatasetCounts& counts = complete_rows->counts();
  ModelData model{.description = {.system = dataset->system(),
                                  .options = options,
                                  .rows = counts.rows,
                                  .gap_rows = counts.gap_rows,
                                  .tracks = counts.tracks,
                                  .steps = counts.steps,
                                  .duration = counts.duration}};
  std::vector<bool> signed_angles;
  for (Index i = 0; i < dataset->system().dimension(); ++i) {
    signed_angles.push_back(dataset->is_signed_angle(i));
  }
  return FitFromScratch(std::move(model), *dataset, *complete_rows, signed_angles, progress);
}

}  // namespace driftfield
