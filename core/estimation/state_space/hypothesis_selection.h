// Chooses among first order, exposure, inertia and colored noise by their evidence.
#pragma once

#include <optional>
#include <vector>

#include "core/estimation/state_space/filter_solver.h"

namespace driftfield {

// In nats: by how much a hypothesis must beat those that are preferred to it. Two hypotheses that
// fit equally well differ by up to about 10, through the terms that each selects.
constexpr double kExposureMargin = 15;
// On a short, smooth track, a hidden state also absorbs an error in the drift's form.
constexpr double kHiddenStateMargin = 40;

// Why a hypothesis could not be selected, whatever its evidence.
enum class Ineligibility {
  kNone,
  // It was not fitted, and its evidence is NaN.
  kWhiteInnovations,
  kNoiselessFit,
  kTooSmoothForExposure,
  // Its evidence is -infinity.
  kUnstableFit,
  kConstantColoredNoise,
  // The record is short, and the first hypothesis is nearly deterministic.
  kDeterministicDrift,
};

struct HypothesisSelection {
  std::size_t index = 0;
  std::vector<double> evidences;               // Of each hypothesis, in nats, on the same rows.
  std::vector<Ineligibility> ineligibilities;  // Of each hypothesis.
  FilterFit fit;  // Of the selected one, with terms of every kind, on a bounded sample of the rows.
  // A hidden state that has clearly more evidence than the selected model, but is ineligible or
  // under the margin.
  std::optional<std::size_t> rejected_index;
};

// In such a record the residual tests have little power, and a filter costs little.
bool IsShortRecord(const Dataset& dataset);

// `hypotheses` are in order of preference. The problem's source must have all chunks.
HypothesisSelection SelectHypothesis(const FilterProblem& problem,
                                     const std::vector<Hypothesis>& hypotheses);

}  // namespace driftfield
