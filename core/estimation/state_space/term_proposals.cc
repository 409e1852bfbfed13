#include "core/estimation/state_space/term_proposals.h"

#include <tbb/parallel_for.h>

#include <algorithm>

#include "core/basis/term_list.h"
#include "core/numerics/kd_partition.h"

namespace driftfield {
namespace {

constexpr Index kMaxRunnerUpTermColumns = 32;

// `gram` is on the columns of `drift`.
BinnedSamples BuildProposalSamples(const Matrix& features, const SubstepSamples& substeps, Index i,
                                   const Expansion& drift, MatrixView gram, int depth) {
  const Vector weights = substeps.drift_weights.col(i).cwiseMax(1e-300);
  BinnedSamples samples = Rebin(
      {features, weights, substeps.drift_scores.col(i).cwiseQuotient(weights)},
      [](const Matrix& points) -> Vector { return Vector::Zero(points.rows()); }, depth);
  // Measurement noise and long steps hide a part of the information h / (2 D). The linear terms
  // show how much.
  std::vector<Term> linear_terms;
  std::ranges::copy_if(drift.terms, std::back_inserter(linear_terms), IsLinear);
  const double visible_fraction =
      gram.diagonal()(FindColumns(linear_terms, drift.terms)).sum() /
      samples.weights.dot(EvaluateBasis(linear_terms, samples.features).rowwise().squaredNorm());
  samples.weights *= visible_fraction;
  samples.targets =
      samples.targets / visible_fraction + RemoveZeroTerms(drift).Evaluate(samples.features);
  return samples;
}

// Appends the models, with the terms that they use.
void AddModels(const CandidateModels& added, CandidateModels& all) {
  for (ActiveSet model : added.models) {
    for (ActiveTerm& active_term : model) {
      const Term& term = added.terms[active_term.term];
      AddMissingTerms({term}, all.terms);
      active_term.term = static_cast<int>(FindTerm(term, all.terms));
    }
    all.models.push_back(std::move(model));
  }
}

}  // namespace

void ProposeTerms(const FilterStatistics& statistics, SearchMode search_mode,
                  const std::function<void()>& checkpoint, StateSpaceIterate& iterate) {
  if (statistics.samples.midpoints.rows() == 0) return;
  const Prior prior = iterate.MakeDriftPrior();
  const Matrix features = iterate.ComputeFeatures(statistics.samples.midpoints);
  const std::vector<Index> offsets = iterate.ComputeOffsets();
  tbb::parallel_for(Index{0}, iterate.coordinate_count(), [&](Index i) {
    OutputIterate& output = iterate.outputs[i];
    const Index count = offsets[i + 1] - offsets[i];
    BinnedSamples samples =
        BuildProposalSamples(features, statistics.samples, i, output.drift,
                             statistics.quadratic.gram.block(offsets[i], offsets[i], count, count),
                             GetPartitionDepth(prior.input_count()) - 1);
    samples.weights /= iterate.variance_inflation[i];
    CandidateModels proposal =
        FitSparseRegression(samples, prior, output.drift_models, search_mode, checkpoint)
            .candidates;
    // Every column costs time in every later pass, so large runners-up are left out.
    proposal.models.erase(std::remove_if(proposal.models.begin() + 1, proposal.models.end(),
                                         [&](const ActiveSet& model) {
                                           return std::ranges::any_of(
                                               model, [&](const ActiveTerm& active) {
                                                 return proposal.terms[active.term].column_count() >
                                                        kMaxRunnerUpTermColumns;
                                               });
                                         }),
                          proposal.models.end());

    CandidateModels models{prior.MakeBaseTerms()};
    AddModels(output.drift_models, models);
    const Expansion drift = RemoveZeroTerms(output.drift);
    AddMissingTerms(drift.terms, models.terms);
    AddModels(proposal, models);
    std::vector<Term> terms = models.terms;
    AddDivisors(terms);
    if (search_mode == SearchMode::kSearch) AddMissingTerms(prior.MakeWideSigmoidTerms(), terms);
    output.drift = {terms, ExpressInTerms(drift, terms)};
    output.drift_models = std::move(models);
  });
}

}  // namespace driftfield
