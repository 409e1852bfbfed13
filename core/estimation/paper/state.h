// The bounded state from which the paper's estimator continues at an append.
#pragma once

#include <vector>

#include "driftfield/types.h"

namespace driftfield::paper {

constexpr int kFolds = 4;

// Noisy values of a unit's drift: targets.row(i) = V(features.row(i)) + noise of variance
// 2 D / weights[i]. Validation holds out one fold at a time.
struct Samples {
  Matrix features;
  Matrix targets;
  Vector weights;
  std::vector<int> folds;

  Index size() const { return weights.size(); }
};

struct Settings {
  double kernel_bandwidth = 1;
  double markov_bandwidth = 0;  // 0: the limit in which the Markov matrix is the identity.
  double ridge = 1;
  int centres = 1;
};

struct UnitState {
  Samples samples;
  Settings settings;
  Vector squared_residuals;          // Of each output, weighted and summed over all windows.
  double window_count = 0;           // The number of windows so far.
  double searched_window_count = 0;  // Their number at the last search for settings.
};

}  // namespace driftfield::paper
