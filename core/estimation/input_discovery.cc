#include "core/estimation/input_discovery.h"

#include <algorithm>

#include "core/estimation/solver.h"
#include "core/residuals/units.h"

namespace driftfield {
namespace {

// The maximum dimension of one joint unit, with one bin per step and with a partition.
constexpr Index kMaxUnbinnedJointDimension = 10;
constexpr Index kMaxBinnedJointDimension = 4;

bool NeedsBinning(const Dataset& dataset) {
  return static_cast<double>(dataset.counts().steps) > kMaxUnbinnedSteps;
}

// If the steps are binned, each coordinate needs its own partition, and therefore its own unit.
std::vector<Unit> BuildFullyCoupledUnits(const Dataset& dataset) {
  std::vector<Unit> units = BuildUnits(dataset.system());
  if (!NeedsBinning(dataset)) return units;
  const Site joint = units.front().sites.front();
  units.clear();
  for (const int i : joint.outputs) units.push_back({{Site{joint.inputs, {i}}}});
  return units;
}

// The coordinate itself, all covariates, and the inputs of its best drift and diffusion in the
// joint unit.
std::vector<int> FindUsedInputs(const FitState& state, const Prior& prior, int coordinate) {
  InputSet used = InputSet{1} << coordinate;
  for (const Term& term : state.drift.front()[coordinate].reported_terms)
    used |= prior.GetInputs(term);
  const CandidateModels& diffusion =
      state.iterate.estimator_state.units.front().log_diffusion[coordinate].candidates;
  for (const ActiveTerm& active_term : diffusion.models.front())
    used |= prior.GetInputs(diffusion.terms[active_term.term]);
  std::vector<int> inputs;
  for (int j = 0; j < prior.input_count(); ++j) {
    if (used >> j & 1 || j >= state.iterate.dimension()) inputs.push_back(j);
  }
  return inputs;
}

}  // namespace

bool NeedsInputDiscovery(const Dataset& dataset) {
  return dataset.system().structure.empty() &&
         dataset.system().dimension() >
             (NeedsBinning(dataset) ? kMaxBinnedJointDimension : kMaxUnbinnedJointDimension);
}

DiscoveredInputs DiscoverInputs(const DatasetSample& sample, const Progress& progress) {
  const Dataset& dataset = sample.dataset();
  const SolverResult screening =
      SolveForScreening(sample, BuildUnits(dataset.system()), [&](std::string_view, double) {
        if (progress) progress("finding each coordinate's inputs", 0);
      });
  const Prior prior(screening.state.iterate.units.front().input_map);
  std::vector<Unit> units;
  int dense_count = 0;
  for (int i = 0; i < dataset.system().dimension(); ++i) {
    const std::vector<int> inputs = FindUsedInputs(screening.state, prior, i);
    if (std::ssize(inputs) >= prior.input_count() - 1) ++dense_count;
    units.push_back({{Site{inputs, {i}}}});
  }
  // More than a sixth of the coordinates, and more than 2.
  const bool is_dense = dense_count * 6 > std::max(prior.input_count(), 12);
  return {is_dense ? BuildFullyCoupledUnits(dataset) : units, screening.summary.iteration_count};
}

bool HasOmittedInputs(const ResidualTestResults& test_results) {
  return !test_results.missing_inputs.empty() || test_results.misses_many_weak_inputs;
}

std::vector<Unit> AddOmittedInputs(const Dataset& dataset, const ResidualTestResults& test_results,
                                   std::vector<Unit> units) {
  if (test_results.misses_many_weak_inputs) return BuildFullyCoupledUnits(dataset);
  std::vector<bool> has_new_input(units.size());
  for (const MissingInput& missing : test_results.missing_inputs) {
    if (has_new_input[missing.coordinate]) continue;
    has_new_input[missing.coordinate] = true;
    std::vector<int>& inputs = units[missing.coordinate].sites.front().inputs;
    inputs.insert(std::ranges::upper_bound(inputs, missing.input), missing.input);
  }
  return units;
}

std::vector<Unit> AddAllInputs(const Dataset& dataset, const ResidualTestResults& test_results,
                               std::vector<Unit> units) {
  if (test_results.misses_many_weak_inputs) return BuildFullyCoupledUnits(dataset);
  const std::vector<int> inputs = BuildUnits(dataset.system()).front().sites.front().inputs;
  for (const MissingInput& missing : test_results.missing_inputs)
    units[missing.coordinate].sites.front().inputs = inputs;
  return units;
}

}  // namespace driftfield
