// The stationary state of a fitted system, and a test of its Markov property. docs/analysis.md has
// the definitions. Each function checks its arguments before any work, and throws Error.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "driftfield/model.h"
#include "driftfield/scenario.h"
#include "driftfield/types.h"
#include "driftfield/uncertainty.h"

namespace driftfield {

constexpr Index kMaxLandscapeDimension = 4;

enum class StationaryMethod { kFokkerPlanck, kSimulation };

struct StationarySummary {
  StationaryMethod method = StationaryMethod::kFokkerPlanck;
  FitError fit_error = FitError::kNone;
  double outside_share = 0;        // The stationary probability outside the data's support.
  std::vector<std::string> notes;  // Limits of this result, in sentences.
};

struct LandscapeOptions {
  // The indices of the k coordinates whose marginal density is requested. Empty: all of them, or a
  // second-order model's positions.
  std::vector<int> coordinates;
  bool skip_errors = false;  // Several times faster. All standard errors are then NaN.
  std::uint64_t seed = 0;
  Scenario scenario;  // Each covariate is held at its value at the start.
};

// A peak of the stationary density. Potentials and barriers are natural logarithms, so in kT.
struct MetastableState {
  Vector position;        // k.
  Vector standard_error;  // k.
  IntervalEstimate occupancy;
  // From the peak to the lowest pass that leads to another state. Infinite if there is none.
  IntervalEstimate barrier;
  IntervalEstimate dwell_time;  // The mean time until another state is reached.
  bool established = false;     // It is the only state, or its barrier is significantly positive.
};

// Between two metastable states that exchange directly.
struct Transition {
  int source = 0;  // An index into Landscape::states, as is `target`.
  int target = 0;
  IntervalEstimate rate;
};

struct Landscape {
  std::vector<int> coordinates;

  // One row for each point. Far from the data the density is 0, and the next two are infinite.
  Vector density;
  Vector potential;  // -log(density).
  Vector potential_standard_error;
  Rows current;  // n x k: the probability current.
  std::vector<std::uint8_t> inside;

  std::vector<MetastableState> states;  // In order of position.
  std::vector<Transition> transitions;
  bool differs_from_fixed_points = false;  // The states are not the stable zeros of the drift.
  StationarySummary summary;
};

// `points` is n x k, and may be empty. Throws kFailedPrecondition if the model has no stationary
// state within its data.
Landscape ComputeLandscape(const Model& model, RowsView points,
                           const LandscapeOptions& options = {}, const Progress& progress = {});

struct EntropyOptions {
  std::uint64_t seed = 0;
  Scenario scenario;  // As in LandscapeOptions.
};

struct EntropyProduction {
  IntervalEstimate rate;  // In units of Boltzmann's constant, per unit of time.
  double p_value = 1;     // Of detailed balance, under which the rate is 0.
  StationarySummary summary;
};

EntropyProduction ComputeEntropyProduction(const Model& model, const EntropyOptions& options = {},
                                           const Progress& progress = {});

// The correlation between a coordinate's change over `lag` rows and its change over the `lag` rows
// before, given the state between them. It is 0 for a Markov process that is observed exactly.
struct MarkovStatistic {
  enum class Moment { kMean, kSpread };  // The changes, or their magnitudes.

  int coordinate = 0;
  int lag = 0;
  Moment moment = Moment::kMean;
  double observed = 0;
  double expected = 0;  // The mean over records that are simulated from the model.
  double sd = 0;        // Over those records.
  double p_value = 1;
};

struct MarkovTest {
  std::vector<MarkovStatistic> statistics;
  double p_value = 1;  // Of all statistics together.
  std::int64_t row_count = 0;
};

// Tests the Chapman-Kolmogorov equation on the rows that the model retains.
MarkovTest TestMarkovProperty(const Model& model, std::uint64_t seed = 0,
                              const Progress& progress = {});

}  // namespace driftfield
