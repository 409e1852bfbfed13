#include "core/regression/stepwise_search.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/numerics/products.h"

namespace driftfield {
namespace {

constexpr double kMinScoreGain = 0.01;
constexpr std::size_t kMaxModelTerms = 48;
constexpr int kMaxSearchSteps = 100;
constexpr double kScoreCacheWindow = 14;  // Nats below the best score.

// A swap that starts more than this many nats below the model is not pursued.
constexpr double kSwapWindow = 4;
constexpr int kExploredModels = 6;

std::vector<int> MakeCacheKey(const ActiveSet& active_set) {
  std::vector<int> key;
  key.reserve(active_set.size());
  for (const ActiveTerm& active_term : active_set) key.push_back(active_term.term);
  std::sort(key.begin(), key.end());
  return key;
}

ActiveSet RemoveTerm(const ActiveSet& active_set, int term) {
  return FilterTerms(active_set, [term](int other) { return other != term; });
}

std::array<int, Prior::kFamilyCount> CountFamilySizes(const DesignMatrix& design,
                                                      const ActiveSet& active_set) {
  std::array<int, Prior::kFamilyCount> sizes{};
  for (const ActiveTerm& active_term : active_set) ++sizes[design[active_term.term].family];
  return sizes;
}

// The gain from removing one term of a model, or from changing its prior variance.
struct TermUpdate {
  std::size_t index = 0;
  double variance = 0;  // 0 removes the term.
  double gain = 0;
};

// The evidence of one of a model's own terms, given the others.
GroupEvidence ComputeLeaveOneOutEvidence(const Posterior& model, const Vector& mean, Index first,
                                         Index count, double variance) {
  if (count == 1) {
    const double posterior_variance = model.covariance_root.col(first).squaredNorm();
    if (!std::isnormal(posterior_variance)) return {0.0, 0.0};
    return {1 / posterior_variance - 1 / variance, mean[first] / posterior_variance};
  }
  const std::optional<Matrix> root =
      ComputeInverseCholesky(ComputeGram(model.covariance_root.middleCols(first, count)));
  if (!root) return {Matrix::Zero(count, count), Vector::Zero(count)};
  Matrix precision = ComputeGram(*root);
  const Vector quality = precision * mean.segment(first, count);
  precision.diagonal().array() -= 1 / variance;
  return {precision, quality};
}

// The evidence of a term outside a model. `explained` is the model's covariance root times its rows
// of the Gram matrix.
GroupEvidence ComputeAdditionEvidence(const DesignMatrix& design, const Matrix& explained,
                                      const Vector& quality, Index first, Index count) {
  if (count == 1)
    return {design.gram()(first, first) - explained.col(first).squaredNorm(), quality[first]};
  const Matrix sparsity = design.gram().block(first, first, count, count) -
                          ComputeGram(explained.middleCols(first, count));
  return {sparsity, quality.segment(first, count)};
}

}  // namespace

bool ContainsTerm(const ActiveSet& active_set, int term) {
  return std::any_of(active_set.begin(), active_set.end(),
                     [&](const ActiveTerm& active_term) { return active_term.term == term; });
}

bool IsPolynomialModel(const DesignMatrix& design, const ActiveSet& active_set) {
  return std::all_of(active_set.begin(), active_set.end(), [&](const ActiveTerm& active_term) {
    return IsPolynomial(design[active_term.term].term);
  });
}

ActiveSet FilterTerms(const ActiveSet& active_set, const std::function<bool(int term)>& keep) {
  ActiveSet kept;
  kept.reserve(active_set.size());
  for (const ActiveTerm& active_term : active_set) {
    if (active_term.term == 0 || keep(active_term.term)) kept.push_back(active_term);
  }
  return kept;
}

void StepwiseSearch::CacheScore(const ActiveSet& active_set, double score) {
  if (!(score > best_score_ - kScoreCacheWindow)) return;
  const auto [entry, is_new] = scored_.try_emplace(MakeCacheKey(active_set));
  if (!is_new && score <= entry->second.score) return;
  entry->second.active_set = active_set;
  entry->second.score = score;
}

Posterior StepwiseSearch::EliminateBackward(const ActiveSet& start, int pinned_term) {
  // A start from an earlier prior may have terms that this one excludes, and no finite score.
  std::optional<Posterior> model =
      design_.Solve(FilterTerms(start, [&](int term) { return design_[term].cost < HUGE_VAL; }));
  if (!model) model = design_.Solve(design_.MakeConstantModel());
  if (!model) throw MakeFactorizationError(design_, start);
  for (int step = 0; step < kMaxSearchSteps; ++step) {
    const ActiveSet& active_set = model->active_set;
    CacheScore(active_set, model->score);
    const auto family_sizes = CountFamilySizes(design_, active_set);
    const Vector mean = model->ComputeMean();
    InputSet used_inputs = 0;
    InputSet shared_inputs = 0;  // Those of at least two terms.
    for (const ActiveTerm& active_term : active_set) {
      shared_inputs |= used_inputs & design_[active_term.term].inputs;
      used_inputs |= design_[active_term.term].inputs;
    }
    std::vector<TermUpdate> removals;
    std::vector<TermUpdate> variance_updates;
    Index first = 1;
    for (std::size_t index = 1; index < active_set.size(); ++index) {
      const auto& [term, variance] = active_set[index];
      const DesignMatrix::Entry& entry = design_[term];
      const GroupEvidence evidence =
          ComputeLeaveOneOutEvidence(*model, mean, first, entry.column_count, variance);
      first += entry.column_count;
      const double current_gain =
          evidence(variance) -
          ComputeVarianceCost(variance, entry.scale, entry.collinearity_exponent);
      const PriorVarianceOptimum optimum =
          OptimizePriorVariance(evidence, entry.scale, entry.collinearity_exponent);
      const double cost =
          entry.cost -
          Prior::ComputeMultiplicityCorrection(entry.family, family_sizes[entry.family]) +
          (active_set.size() == 2 ? design_.prior().GetFirstTermCost() : 0) +
          design_.prior().ComputeCovariateCost(entry.inputs & ~shared_inputs);
      if (!std::isfinite(current_gain)) continue;
      if (cost > std::max(current_gain, optimum.gain) && term != pinned_term) {
        removals.push_back({index, 0, cost - std::max(current_gain, optimum.gain)});
      } else if (optimum.gain > current_gain + kMinScoreGain) {
        variance_updates.push_back({index, optimum.variance, optimum.gain - current_gain});
      }
      CacheScore(RemoveTerm(active_set, term), model->score + cost - current_gain);
    }

    // Updates interact, so a batch of them is halved until it increases the score.
    std::vector<TermUpdate>& updates = removals.empty() ? variance_updates : removals;
    std::sort(updates.begin(), updates.end(),
              [](const TermUpdate& a, const TermUpdate& b) { return a.gain > b.gain; });
    std::optional<Posterior> next;
    for (std::size_t count = removals.empty() ? variance_updates.size() : 1 + removals.size() / 3;
         count > 0 && !next; count /= 2) {
      ActiveSet updated = active_set;
      for (std::size_t i = 0; i < count; ++i) {
        updated[updates[i].index].variance = updates[i].variance;
      }
      std::erase_if(updated,
                    [](const ActiveTerm& active_term) { return active_term.variance == 0; });
      next = design_.Solve(updated);
      if (next && next->score <= model->score) next.reset();
    }
    if (!next) break;
    model = std::move(next);
  }
  best_score_ = std::max(best_score_, model->score);
  return *std::move(model);
}

ScoredModel StepwiseSearch::FindBestAddition(const Posterior& model, int excluded_term) {
  const Matrix explained =
      Multiply(model.covariance_root, design_.gram()(model.columns, Eigen::all));
  const Vector quality = design_.moments() - explained.transpose() * model.whitened_mean;
  const auto family_sizes = CountFamilySizes(design_, model.active_set);
  const std::vector<int> key = MakeCacheKey(model.active_set);
  const double base = model.score - (key.size() == 1 ? design_.prior().GetFirstTermCost() : 0);
  const InputSet used_inputs = design_.GetInputs(model.active_set);
  ScoredModel best{{}, -HUGE_VAL};
  ActiveSet extended = model.active_set;
  extended.emplace_back();
  for (int term = 1; term < design_.size(); ++term) {
    const DesignMatrix::Entry& entry = design_[term];
    if (entry.is_disabled || entry.cost == HUGE_VAL || term == excluded_term ||
        std::binary_search(key.begin(), key.end(), term))
      continue;
    const PriorVarianceOptimum optimum =
        OptimizePriorVariance(ComputeAdditionEvidence(design_, explained, quality,
                                                      entry.first_column, entry.column_count),
                              entry.scale, entry.collinearity_exponent);
    const double score =
        base + optimum.gain - entry.cost -
        design_.prior().ComputeCovariateCost(entry.inputs & ~used_inputs) +
        Prior::ComputeMultiplicityCorrection(entry.family, family_sizes[entry.family] + 1);
    extended.back() = {term, optimum.variance};
    // The score is approximate until the model is solved, so it must not lead the ranking.
    CacheScore(extended, std::min(score, best_score_ - 1e-6));
    if (score > best.score) best = {extended, score};
  }
  return best;
}

Posterior StepwiseSearch::SelectStepwise(const ActiveSet& start, int pinned_term) {
  Posterior model = EliminateBackward(start, pinned_term);
  for (int step = 0; step < kMaxSearchSteps && model.active_set.size() < kMaxModelTerms; ++step) {
    const ScoredModel addition = FindBestAddition(model);
    if (addition.score < model.score + kMinScoreGain) break;
    Posterior next = EliminateBackward(addition.active_set, pinned_term);
    if (next.score < model.score + kMinScoreGain) break;
    model = std::move(next);
  }
  return model;
}

Posterior StepwiseSearch::SwapTerms(Posterior model) {
  constexpr int kMaxAttempts = 24;
  std::size_t index = model.active_set.size() - 1;
  for (int attempt = 0; index > 0 && attempt < kMaxAttempts; ++attempt) {
    const int term = model.active_set[index--].term;
    const std::optional<Posterior> reduced = design_.Solve(RemoveTerm(model.active_set, term));
    if (!reduced) continue;
    const ScoredModel other = FindBestAddition(*reduced, term);
    if (other.score < model.score - kSwapWindow) continue;
    Posterior next = SelectStepwise(other.active_set, other.active_set.back().term);
    if (next.score < model.score + kMinScoreGain) continue;
    model = SelectStepwise(next.active_set);
    index = model.active_set.size() - 1;
  }
  return model;
}

void StepwiseSearch::ScoreNeighbors() {
  std::set<Key> explored;
  for (int step = 0; step < kExploredModels; ++step) {
    const std::vector<ScoredModel> ranking = RankModels(4);
    const auto next = std::find_if(ranking.begin(), ranking.end(), [&](const ScoredModel& model) {
      return !explored.contains(MakeCacheKey(model.active_set));
    });
    if (next == ranking.end()) break;
    explored.insert(MakeCacheKey(next->active_set));
    SelectStepwise(next->active_set);
    if (const std::optional<Posterior> model = design_.Solve(next->active_set))
      FindBestAddition(*model);
  }
}

std::vector<ScoredModel> StepwiseSearch::RankModels(double window) const {
  double top_score = -HUGE_VAL;
  for (const auto& [key, model] : scored_) top_score = std::max(top_score, model.score);
  std::vector<ScoredModel> ranking;
  for (const auto& [key, model] : scored_) {
    if (model.score > best_score_ - kScoreCacheWindow && model.score >= top_score - window)
      ranking.push_back(model);
  }
  std::stable_sort(ranking.begin(), ranking.end(),
                   [](const ScoredModel& a, const ScoredModel& b) { return a.score > b.score; });
  return ranking;
}

}  // namespace driftfield
