// Long simulations that sample a model's stationary distribution.
#pragma once

#include <cstdint>
#include <vector>

#include "core/model/covariates.h"
#include "core/model/model_data.h"
#include "driftfield/analysis.h"

namespace driftfield {

// Row t * kPathCount + i is path i at its recorded time t.
struct StationaryRun {
  static constexpr Index kPathCount = 32;

  Matrix states;
  std::vector<std::uint8_t> inside;

  double ComputeOutsideFraction() const;
};

// The estimate is the mean of kRunCount independent runs, whose spread gives its Monte Carlo error.
// Draw i is compared with run i % kRunCount, and has the same starts and random numbers.
class StationarySimulation {
 public:
  static constexpr Index kRunCount = 16;
  static constexpr Index kDrawCount = 32;
  static constexpr Index kStepCount = 8192;  // Of each run, after its burn-in.

  // `model` must outlive it.
  StationarySimulation(const ModelData& model, std::uint64_t seed);

  double step() const { return step_; }

  // Records `coordinates` after every `stride` steps. `model` is the estimate or a draw.
  StationaryRun Run(const ModelData& model, Index run, const std::vector<int>& coordinates,
                    Index stride) const;

 private:
  const Rows& sample_;
  std::uint64_t seed_;
  CovariatePath no_covariates_;
  double step_ = 0;
};

constexpr std::string_view kFixedCovariatesNote =
    "this is the state that the system would reach if its covariates, season and trend stayed at "
    "their given values";

// Throws if a stationary state would be that of the restoring force, and not of the estimate.
void CheckStationaryState(const ModelData& model, double outside_fraction);

}  // namespace driftfield
