#include "core/residuals/state_sample.h"

#include <algorithm>
#include <vector>

namespace driftfield {

StateSample SampleStates(const DatasetSample& sample, const CoordinateBounds& outlier_bounds,
                         const SdeIterate& iterate) {
  constexpr Index kTargetValueCount = 2048;
  const Matrix& states = sample.states();
  const Index max_count =
      static_cast<Index>(std::clamp(iterate.estimator_state.step_count / 8, 64.0, 256.0));
  const Index target_count =
      std::min(states.rows(), std::clamp<Index>(kTargetValueCount / states.cols(), 4, max_count));
  std::vector<Index> rows;
  for (Index i = 0; i < target_count; ++i) {
    const Index row = i * states.rows() / target_count;
    const auto state = states.row(row).transpose().array();
    if ((state >= outlier_bounds.lower.array() && state <= outlier_bounds.upper.array()).all())
      rows.push_back(row);
  }
  StateSample result{states(rows, Eigen::all), sample.time_steps()(rows, Eigen::all)};
  result.diffusion = iterate.ComputeDiffusion(result.states);
  result.covariate_rates =
      result.time_steps.col(0).cwiseInverse().asDiagonal() *
      Matrix(sample.increments().rightCols(states.cols() - iterate.dimension())(rows, Eigen::all));
  result.covariate_roughness = sample.covariate_roughness();
  return result;
}

}  // namespace driftfield
