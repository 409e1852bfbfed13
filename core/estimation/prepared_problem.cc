#include "core/estimation/prepared_problem.h"

#include <tbb/parallel_invoke.h>

#include <cmath>
#include <utility>

#include "core/diagnostics/censoring.h"
#include "core/estimation/power_law_diffusion.h"
#include "core/residuals/boundary_detection.h"
#include "core/residuals/units.h"

namespace driftfield {
namespace {

// A smooth flow's first steps can be far larger than the rest, which are then no more than the
// approach to a fixed point. Its initial D is so large that no step is an outlier of a zero drift.
void SetDiffusionToLargestStep(const DatasetSample& sample, SdeIterate& iterate) {
  for (Unit& unit : iterate.units) {
    for (Index k = 0; k < unit.drift.output_count(); ++k) {
      const double max_square =
          StackSiteOutputs(sample.increments(), unit.sites, k).cwiseAbs2().maxCoeff();
      unit.log_diffusion.coefficients(0, k) =
          std::log(max_square / iterate.estimator_state.settings.median_time_step + 1e-120);
    }
  }
}

}  // namespace

PreparedProblem PrepareProblem(const DatasetSample& sample, SdeIterate iterate,
                               ModelClass model_class, const Progress& progress) {
  if (progress) progress("reading the data", 0);
  PreparedProblem problem{.previous = iterate.estimator_state};
  if (model_class == ModelClass::kSmoothFlow) SetDiffusionToLargestStep(sample, iterate);
  tbb::parallel_invoke(
      [&] { problem.outlier_bounds = ComputeOutlierBounds(sample, iterate.units); },
      [&] {
        if (model_class == ModelClass::kSmoothFlow) return;
        iterate.estimator_state.settings = DetectNonDiffusiveBehavior(sample, iterate);
        iterate.estimator_state.settings.exclusion_intervals = DetectCensoring(sample, iterate);
      });
  if (problem.previous.step_count == 0 && model_class == ModelClass::kGeneral)
    iterate = ShiftOriginsToDiffusionZeros(sample, problem.outlier_bounds, std::move(iterate));
  problem.range_growth = ExpandFeatureBounds(sample.dataset(), problem.outlier_bounds, iterate);
  iterate.estimator_state.step_count += CountMaxUnitRows(sample.dataset(), iterate.units);
  problem.iterate = std::move(iterate);
  return problem;
}

}  // namespace driftfield
