// Maximizes the filter's likelihood over a form's parameters and the noise parameters.
#pragma once

#include <vector>

#include "core/estimation/parametric/form_iterate.h"
#include "core/estimation/state_space/filter_iteration.h"

namespace driftfield {

// A filter pass, and the roles of the columns of its quadratic model.
struct FormPass {
  FilterStatistics statistics;
  std::vector<Index> parameter_columns;
  std::vector<Index> noise_columns;       // Of all noise parameters.
  std::vector<Index> free_noise_columns;  // Without the level of a given D.
  // These two are empty unless the options ask for them.
  std::vector<Index> free_drift_columns;
  std::vector<Index> candidate_columns;
};

struct FormPassOptions {
  // For the coefficients of the drifts that have no equation. They are not refitted, but their
  // errors add to those of the parameters.
  bool includes_free_drifts = false;
  // Further terms of a coordinate's log D, as functions of the features, with coefficients of 0.
  std::vector<std::pair<Index, Expression>> diffusion_candidates;
};

// Every column is a finite difference of the filter, so the information is exact.
FormPass RunFormPass(const FormIterate& iterate, const FilterProblem& problem,
                     const FormPassOptions& options = {});

struct FormFit {
  FormIterate iterate;
  FormPass pass;          // At the iterate.
  Vector remaining_step;  // Of the parameters, in their units.
  int iteration_count = 0;
  bool has_converged = false;
};

// Fisher scoring with Levenberg-Marquardt damping. Throws Error if the equations give dynamics that
// are too fast for the time step.
FormFit MaximizeLikelihood(FormIterate iterate, const FilterProblem& problem);

// The quadratic model of the `kept` columns, with the `nuisance` columns maximized out.
QuadraticModel MarginalizeColumns(const QuadraticModel& quadratic, const std::vector<Index>& kept,
                                  const std::vector<Index>& nuisance);

// The variance of the squared innovations, over that of Gaussian ones. At least 1.
double ComputeSquareInflation(const InnovationSums& sums);

std::vector<Index> ListIndices(Index first, Index count);
std::vector<Index> JoinIndices(std::vector<Index> first, const std::vector<Index>& second);

}  // namespace driftfield
