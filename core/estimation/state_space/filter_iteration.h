// One stage of a state-space fit: filter passes and joint steps, in turn, until they converge.
#pragma once

#include <functional>
#include <vector>

#include "core/estimation/state_space/covariate_inputs.h"
#include "core/estimation/state_space/filter_pass.h"
#include "core/estimation/state_space/filter_start.h"
#include "core/estimation/state_space/joint_step.h"

namespace driftfield {

struct FilterFit {
  StateSpaceIterate iterate;
  FilterStatistics statistics;  // Of the last pass, which came before the last step.
  JointStep last_step;
  double occam_penalty = 0;  // Of the iterate's drift. See JointStep.
  int iteration_count = 0;
  double contraction = 1;  // The latest ratio of two successive steps' chi-squares.
  bool has_converged = false;
  // The dynamics became faster than the rows can show, so the hypothesis does not suit the data.
  bool is_degenerate = false;

  // The log marginal likelihood, by Laplace's approximation.
  double ComputeEvidence() const;
};

// Means over the data, for coordinate `j`.
double ComputeMeanDiffusion(const StateSpaceIterate& iterate, Index j);
double ComputeMeanMeasurementVariance(const FilterFit& fit, Index j);

struct FilterProblem {
  RowSource source;
  std::vector<CoordinateSummary> coordinates;
  double median_step = 0;
  std::function<void()> checkpoint;
  CovariateInputs covariates;
};

// The largest, over the coordinates, of the innovations' variance over the mean squared increment.
double ComputeMaxUnexplainedFraction(const FilterProblem& problem, const FilterFit& fit);

struct FilterStage {
  bool fits_drift = true;
  PassDetail detail = PassDetail::kSamples;
  SearchMode diffusion_mode =
      SearchMode::kRefit;  // In the first `diffusion_search_count` iterations.
  int diffusion_search_count = 1;
  // Until the drift has been learnt, autocorrelated innovations only show that it has not.
  bool allows_for_autocorrelation = true;
  double tolerance = 1;  // On a step's chi-square.
  int max_iteration_count = 20;
  bool is_final = false;
};

// Returns a degenerate fit as it is.
FilterFit RunFilterStage(const FilterProblem& problem, const FilterStage& stage, FilterFit fit);

}  // namespace driftfield
