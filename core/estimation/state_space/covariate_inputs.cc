#include "core/estimation/state_space/covariate_inputs.h"

#include <algorithm>

#include "core/data/covariates.h"
#include "core/residuals/bounds.h"

namespace driftfield {

CovariateInputs SummarizeCovariates(const Dataset& dataset) {
  const System& system = dataset.system();
  if (system.covariates.empty()) return {};
  const DatasetSample sample(dataset);
  const std::vector<CovariateRange> ranges = ComputeCovariateRanges(dataset);
  CovariateInputs inputs;
  for (Index k = 0; k < std::ssize(ranges); ++k) {
    const Covariate& covariate = system.covariates[k];
    const InputScale& scale = inputs.input_map.inputs.emplace_back(
        EstimateInputScale(sample.states().col(system.dimension() + k), covariate.period));
    const auto compute_bound = [&](double value, double periodic_bound) -> Vector {
      return scale.periodic ? Vector::Constant(2, periodic_bound)
                            : Vector::Constant(1, (value - scale.origin) / scale.scale);
    };
    inputs.min_features =
        ConcatenateVectors(inputs.min_features, compute_bound(ranges[k].lowest, -1));
    inputs.max_features =
        ConcatenateVectors(inputs.max_features, compute_bound(ranges[k].highest, 1));
    if (covariate.is_time() && scale.periodic)
      inputs.season_rate = std::max(inputs.season_rate, 1 / scale.scale);
  }
  return inputs;
}

void AddCovariateInputs(const CovariateInputs& covariates, StateSpaceIterate& iterate) {
  std::vector<InputScale>& inputs = iterate.input_map.inputs;
  inputs.insert(inputs.end(), covariates.input_map.inputs.begin(),
                covariates.input_map.inputs.end());
  iterate.min_features = ConcatenateVectors(iterate.min_features, covariates.min_features);
  iterate.max_features = ConcatenateVectors(iterate.max_features, covariates.max_features);
  iterate.states.resize(0, std::ssize(inputs));
  iterate.season_rate = covariates.season_rate;
}

}  // namespace driftfield
