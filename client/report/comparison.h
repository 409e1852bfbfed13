// Simulates a model, and computes for each run the statistics of the data's profiles.
#pragma once

#include <vector>

#include "driftfield/client.h"

namespace driftfield::report {

// One row per run. The columns are the bins or lags of the coordinate's Profile.
struct SimulatedProfile {
  Rows histograms;
  Rows autocorrelations;
};

struct Comparison {
  double duration = 0;  // Of each run.
  double outside_fraction = 0;
  std::vector<SimulatedProfile> coordinates;
};

// Compares the first `coordinate_count` coordinates, which must have profiles. The runs start from
// rows of `states`.
Comparison SimulateProfiles(const Client& client, const ModelInfo& model, const Rows& states,
                            Index coordinate_count);

}  // namespace driftfield::report
