#include "core/analysis/stationary_simulation.h"

#include <algorithm>
#include <cmath>

#include "core/dynamics/ensemble.h"
#include "core/errors.h"

namespace driftfield {
namespace {

constexpr Index kMaxSimulatedDimension = 200;
constexpr Index kBurnInSteps = 2048;
// The support holds about 99% of a stationary record's density, and about 70% of a random walk's.
constexpr double kMaxOutsideProbability = 0.15;
constexpr double kMaxOutsideProbabilityWithoutDrift = 0.05;

}  // namespace

double StationaryRun::ComputeOutsideFraction() const {
  return static_cast<double>(std::ranges::count(inside, 0)) / static_cast<double>(inside.size());
}

StationarySimulation::StationarySimulation(const ModelData& model, std::uint64_t seed)
    : sample_(model.description.sample),
      seed_(seed),
      no_covariates_(model.description.system, {}, 0) {
  if (const Index d = model.description.system.dimension(); d > kMaxSimulatedDimension) {
    throw LimitExceeded("the model has {} coordinates, over the limit of {} for a stationary state",
                        d, kMaxSimulatedDimension);
  }
  if (sample_.rows() == 0)
    throw FailedPrecondition("the model's data hold no complete state to start a simulation from");
  step_ = ChooseInnerStep(model, sample_.row(0), no_covariates_);
  if (!std::isnormal(step_))
    throw FailedPrecondition("the model has no stationary state: it has no drift and no noise");
}

StationaryRun StationarySimulation::Run(const ModelData& model, Index run,
                                        const std::vector<int>& coordinates, Index stride) const {
  constexpr Index kPathCount = StationaryRun::kPathCount;
  Matrix starts(kPathCount, sample_.cols());
  for (Index i = 0; i < kPathCount; ++i) {
    starts.row(i) = sample_.row((i * kRunCount + run) * sample_.rows() / (kPathCount * kRunCount));
  }
  Ensemble ensemble(model, seed_, no_covariates_);
  ensemble.Reset(run * kPathCount, std::move(starts), 0);
  ensemble.Advance(step_, kBurnInSteps);
  StationaryRun result{Matrix(kStepCount / stride * kPathCount, coordinates.size())};
  for (Index first = 0; first < result.states.rows(); first += kPathCount) {
    ensemble.Advance(step_, stride);
    for (Index k = 0; k < result.states.cols(); ++k)
      result.states.col(k).segment(first, kPathCount) = ensemble.states().col(coordinates[k]);
    result.inside.insert(result.inside.end(), ensemble.inside().begin(), ensemble.inside().end());
  }
  if (!result.states.allFinite()) {
    throw FailedPrecondition("a simulation of the stationary state overflowed at the step {:.3g}",
                             step_);
  }
  return result;
}

void CheckStationaryState(const ModelData& model, double outside_fraction) {
  for (const Unit& unit : model.units) {
    for (const Boundary& boundary : unit.boundaries) {
      if (!boundary.is_absorbing) continue;
      throw FailedPrecondition(
          "the model has no stationary density: in the long run, '{}' is absorbed at {:.6g}. A "
          "first-passage simulation gives the time until then",
          model.description.system.coordinates[unit.sites[0].outputs[boundary.output]].name,
          boundary.position);
    }
  }
  const bool has_no_drift = HasVerdict(model.description.verdicts, VerdictKind::kNoDrift);
  const double limit = has_no_drift ? kMaxOutsideProbabilityWithoutDrift : kMaxOutsideProbability;
  if (outside_fraction <= limit) return;
  throw FailedPrecondition(
      "the model has no stationary state within its data: in the long run {:.0f}% of the "
      "probability lies outside them (limit {:.0f}%), where only an artificial restoring force "
      "confines it. {}",
      100 * outside_fraction, 100 * limit,
      has_no_drift ? "The drift is not significantly different from zero, as in a random walk"
                   : "The data may be a transient, a trend or a random walk");
}

}  // namespace driftfield
