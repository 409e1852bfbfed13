// Linear problems of a continuous-time Markov chain whose rate matrix is banded.
#pragma once

#include <vector>

#include "driftfield/types.h"

namespace driftfield {

struct ChainEdge {
  Index from;
  Index to;
  double forward_rate;
  double backward_rate;
};

// Both problems use Grassmann, Taksar and Heyman's elimination. It never subtracts, so even tiny
// probabilities have full relative accuracy. It costs O(states x bandwidth^2).
struct MarkovChain {
  Index state_count = 0;
  std::vector<ChainEdge> edges;
  std::vector<Index> ranks;  // Each state's index in an order that gives a narrow band.

  // The logarithms of the stationary probabilities.
  Vector SolveLogStationary() const;

  // `cores` gives each state's core, from 0 to `core_count` - 1, or -1. Entry (i, j) is the
  // frequency of passages from core i to core j that meet no other core, over the probability that
  // i was visited last. The diagonal is 0.
  Matrix ComputeCoreRates(const Vector& probabilities, const std::vector<int>& cores,
                          int core_count) const;
};

}  // namespace driftfield
