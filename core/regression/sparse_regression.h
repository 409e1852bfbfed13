// Sparse Bayesian regression of one function: term selection, then model averaging.
#pragma once

#include <functional>
#include <vector>

#include "core/regression/prior.h"
#include "core/regression/regression_state.h"

namespace driftfield {

enum class SearchMode {
  kConstant,    // The constant only.
  kLinear,      // All linear terms, without selection.
  kPolynomial,  // Searches the polynomial terms, and returns the best model alone.
  kRefit,       // Selects among the base terms and the previous candidates.
  kSearch,      // Generates new terms of every family.
};

struct RegressionResult {
  CandidateModels candidates;
  Expansion mean;                        // The average over the plausible models.
  Uncertainty uncertainty;               // Within those models, and between them.
  double effective_parameter_count = 0;  // Of the best model: the trace of its hat matrix.

  double score = 0;  // The best model's.

  // The terms of the best model, or of a polynomial that explains the data nearly as well.
  std::vector<Term> reported_terms;
};

// The samples' weights, scaled down if their chi-square exceeds 3e10, to limit rounding in scores.
Vector ComputeCappedWeights(const BinnedSamples& samples);

// Bins in more dimensions than this cannot be narrow along all of them.
constexpr int kMaxIsotropicPartitionInputs = 4;

// The inputs in which the best candidate model is nonlinear.
InputSet FindNonlinearInputs(const Prior& prior, const CandidateModels& candidates);

// KdPartition weights that refine `nonlinear_inputs`. Empty up to kMaxIsotropicPartitionInputs.
Vector ComputeAxisWeights(const Prior& prior, InputSet nonlinear_inputs);

// `checkpoint` is called often, and may throw.
RegressionResult FitSparseRegression(const BinnedSamples& samples, const Prior& prior,
                                     const CandidateModels& start, SearchMode search_mode,
                                     const std::function<void()>& checkpoint);

}  // namespace driftfield
