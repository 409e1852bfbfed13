// Bayesian model averaging.
#pragma once

#include "core/regression/sparse_regression.h"
#include "core/regression/stepwise_search.h"

namespace driftfield {

// Models more than this many nats below the best are excluded from the average.
constexpr double kAveragingWindow = 9;

// `ranking` is sorted by decreasing score. With `add_misspecification_variance`, the uncertainty
// includes nonlinearity below the selection threshold. `wide_sigmoids` are the indices in `design`
// of Prior::MakeWideSigmoidTerms.
RegressionResult AverageModels(const DesignMatrix& design, const std::vector<ScoredModel>& ranking,
                               bool add_misspecification_variance,
                               const std::vector<int>& wide_sigmoids = {});

// The best models' terms, and up to 4 of those models that differ in their non-polynomial terms.
// Each model's score deficit is reduced by `slack` nats.
CandidateModels SelectCandidateModels(const DesignMatrix& design,
                                      const std::vector<ScoredModel>& ranking, double slack = 0);

}  // namespace driftfield
