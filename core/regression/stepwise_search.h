// A stepwise search for the most probable subsets of a design matrix's terms. It caches the scores,
// and depends on the samples only through the Gram matrix and the moments.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "core/regression/design_matrix.h"

namespace driftfield {

struct ScoredModel {
  ActiveSet active_set;
  double score = 0;
};

bool ContainsTerm(const ActiveSet& active_set, int term);

bool IsPolynomialModel(const DesignMatrix& design, const ActiveSet& active_set);
// The constant, and those other terms for which `keep` holds.
ActiveSet FilterTerms(const ActiveSet& active_set, const std::function<bool(int term)>& keep);

// It is deterministic, so the result does not depend on a seed or on the order of the inputs.
class StepwiseSearch {
 public:
  explicit StepwiseSearch(const DesignMatrix& design) : design_(design) {}

  // Removes terms and optimizes prior variances until the score stops increasing. `pinned_term` is
  // never removed.
  Posterior EliminateBackward(const ActiveSet& start, int pinned_term = 0);

  // Alternates forward selection with backward elimination.
  Posterior SelectStepwise(const ActiveSet& start, int pinned_term = 0);

  // Replaces each term in turn by the best other one, which removes proxies of true terms.
  Posterior SwapTerms(Posterior model);

  // Scores the neighbors of the best models, so that `RankModels` includes all plausible ones.
  void ScoreNeighbors();

  // The models scored within `window` nats of the best, by decreasing score.
  std::vector<ScoredModel> RankModels(double window) const;

  Posterior SolveBestModel() { return EliminateBackward(RankModels(0).front().active_set); }

 private:
  using Key = std::vector<int>;

  // The best model with one more term, other than `excluded_term`.
  ScoredModel FindBestAddition(const Posterior& model, int excluded_term = 0);
  void CacheScore(const ActiveSet& active_set, double score);

  const DesignMatrix& design_;
  std::map<Key, ScoredModel> scored_;
  double best_score_ = -HUGE_VAL;
};

}  // namespace driftfield
