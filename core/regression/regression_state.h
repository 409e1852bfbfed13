// The state from which a regression restarts: its samples and its candidate models.
#pragma once

#include <vector>

#include "core/basis/term.h"
#include "core/regression/binned_samples.h"

namespace driftfield {

// One term of a model, whose coefficients have the prior N(0, variance).
struct ActiveTerm {
  int term = 0;
  double variance = 1;
};

// Sorted by term. The first is always the constant.
using ActiveSet = std::vector<ActiveTerm>;

// The terms to start the next search from, and the best models of them, by decreasing score.
struct CandidateModels {
  std::vector<Term> terms;
  std::vector<ActiveSet> models;
};

struct RegressionState {
  BinnedSamples samples;
  CandidateModels candidates;
};

}  // namespace driftfield
