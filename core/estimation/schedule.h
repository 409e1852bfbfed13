// The solver's schedule: its list of stages, and the options of each iteration. Pure functions.
#pragma once

#include <string_view>
#include <vector>

#include "core/estimation/fit_state.h"

namespace driftfield {

struct Stage {
  enum class Kind {
    kPolynomial,  // Iterate from zero drift, with polynomial terms only.
    kScreening,   // Search for terms once, without iterating.
    kSearch,      // Search for terms and refit, until a further search could find no more.
    kRefit,       // Iterate with the candidate terms of the last search.
  };

  Kind kind;
  std::string_view description;  // Reported with `progress` when the stage starts.
  double progress = 0;
  Index chunk_count = 0;        // The size of the sample of chunks that each pass reads.
  int max_iteration_count = 0;  // Of each convergence loop.
  // Whether high-dimensional units have a partition. Until they do, each step is its own bin.
  bool bins_all_units = true;
  // The chi-square per parameter by which this stage's additional rows should change the drift.
  double expected_change = 0;
};

struct ProblemSize {
  Index chunk_count = 0;
  double row_count = 0;  // CountMaxUnitRows.
  bool has_high_dimensional_unit = false;
};

// Polynomials and a search on a subsample, and then searches on larger samples up to all chunks, so
// that few passes read a long dataset in full.
std::vector<Stage> PlanFitStages(const ProblemSize& size);

// The stages of a linear drift with a constant diffusion, which need no search.
std::vector<Stage> PlanLinearStages(const ProblemSize& size);

// Only as far as is needed to see which inputs each output depends on.
std::vector<Stage> PlanScreeningStages(const ProblemSize& size);

// A refit or, if the step count or a feature's range has grown enough, a search. `state` includes
// the appended steps, and `range_growth` is from ExpandFeatureBounds.
Stage PlanAppendStage(Index chunk_count, const EstimatorState& state, double range_growth);

// After this many iterations from zero drift, mean reversion is estimated well enough to be
// distinguished from measurement noise.
constexpr int kDriftStabilizationIterations = 4;

// The options of a fit from scratch, `iteration_index` iterations after its drift was zero.
IterationOptions GetFitIterationOptions(SearchMode search_mode, int iteration_index);

// An append keeps the discretization of the `previous` rows. It also keeps their measurement noise,
// if they had any, until its own `step_count` suffices to estimate that.
IterationOptions GetAppendIterationOptions(SearchMode search_mode, const EstimatorState& previous,
                                           double step_count);

}  // namespace driftfield
