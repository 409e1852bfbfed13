#include "core/regression/sparse_regression.h"

#include <algorithm>
#include <set>

#include "core/basis/term_list.h"
#include "core/numerics/kd_partition.h"
#include "core/regression/candidate_generator.h"
#include "core/regression/given_equations.h"
#include "core/regression/model_averaging.h"

namespace driftfield {
namespace {

// Nats. If a term gains this much, any other functional form would show in the residual.
constexpr double kDecisiveLogBayesFactor = 2000;

constexpr int kMaxColumnsOfOneShape = 6;
// Nats that a model may gain on the best when it is scored on the original samples.
constexpr double kRebinningScoreSlack = 5;

bool HasSameForm(const Term& a, const Term& b) {
  return a.kind == b.kind && a.monomial == b.monomial && a.subset == b.subset &&
         a.ridge_function == b.ridge_function && a.eps == b.eps &&
         a.parameters.size() == b.parameters.size() && a.parameters == b.parameters;
}

// The terms' indices in `design`. Adds those that it lacks and, if it is empty, the base terms.
std::vector<int> FindOrAddTerms(const std::vector<Term>& terms, DesignMatrix& design) {
  std::vector<Term> added =
      design.size() == 0 ? design.prior().MakeBaseTerms() : std::vector<Term>{};
  std::vector<int> indices;
  for (const Term& term : terms) {
    const int count = design.size() + static_cast<int>(added.size());
    int index = 0;
    while (index < count &&
           !HasSameForm(term,
                        index < design.size() ? design[index].term : added[index - design.size()]))
      ++index;
    indices.push_back(index);
    if (index == count) added.push_back(term);
  }
  if (!added.empty()) design.Add(added);
  return indices;
}

// Adds the terms of `candidates` to `design`, and returns their models with the new indices.
std::vector<ActiveSet> LoadCandidateModels(const CandidateModels& candidates,
                                           DesignMatrix& design) {
  const std::vector<int> indices = FindOrAddTerms(candidates.terms, design);
  std::vector<ActiveSet> models = candidates.models;
  for (ActiveSet& model : models) {
    for (ActiveTerm& active_term : model) active_term.term = indices[active_term.term];
    model.front() = design.MakeConstantModel().front();
    // Two searches may have generated the same term.
    std::set<int> seen;
    std::erase_if(model, [&](const ActiveTerm& active_term) {
      return !seen.insert(active_term.term).second;
    });
  }
  return models;
}

// A start for backward elimination. Forward selection misses terms that are only jointly
// significant.
ActiveSet MakeLowDegreeModel(const DesignMatrix& design) {
  constexpr std::size_t kMaxInitialTerms = 40;
  ActiveSet active_set;
  for (int degree = 3; degree > 0; --degree) {
    active_set = design.MakeConstantModel();
    for (int term = 1; term < design.size(); ++term) {
      if (design[term].family <= degree)
        active_set.push_back({term, design[term].GetFullVariance()});
    }
    if (active_set.size() <= kMaxInitialTerms) break;
  }
  return active_set;
}

Index CountNonlinearColumns(const DesignMatrix& design, const Posterior& model) {
  Index columns = 0;
  for (const ActiveTerm& active_term : model.active_set) {
    if (!IsLinear(design[active_term.term].term)) columns += design[active_term.term].column_count;
  }
  return columns;
}

// Whether every nonlinear term, and at least one term, gains kDecisiveLogBayesFactor.
bool HasDecisiveEvidence(const DesignMatrix& design, const Posterior& model) {
  if (design.prior().role() == Prior::Role::kLogDiffusion) return model.active_set.size() == 1;
  double max_gain = 0;
  for (std::size_t i = 1; i < model.active_set.size(); ++i) {
    const int term = model.active_set[i].term;
    const std::optional<Posterior> reduced =
        design.Solve(FilterTerms(model.active_set, [&](int other) { return other != term; }));
    if (design[term].term.kind == Term::Kind::kKernels || !reduced) return false;
    const double gain = model.score - reduced->score;
    if (!IsLinear(design[term].term) && gain < kDecisiveLogBayesFactor) return false;
    max_gain = std::max(max_gain, gain);
  }
  return max_gain >= kDecisiveLogBayesFactor;
}

// Ridge functions from the linear model, then from the best model, then kernel terms.
void SearchAllFamilies(const DesignMatrix& design, StepwiseSearch& search,
                       CandidateGenerator& generator, const Posterior& pilot) {
  generator.AddShapes(generator.SelectLinearModel(), pilot);
  const Posterior shaped = search.SolveBestModel();
  if (generator.HasLackOfFit(shaped)) generator.AddShapes(shaped, shaped);
  const Posterior mixed = search.SwapTerms(
      generator.RefineShapeParameters(generator.AddKernels(search.SolveBestModel())));
  // The best single ridge function is often a poor start for a sum of several of another family.
  if (CountNonlinearColumns(design, mixed) <= kMaxColumnsOfOneShape ||
      design.prior().role() != Prior::Role::kDrift)
    return;
  for (const RidgeFunction ridge_function : {RidgeFunction::kSigmoid, RidgeFunction::kSoftplus,
                                             RidgeFunction::kSine, RidgeFunction::kGaussian}) {
    generator.AddShapes(generator.SelectLinearModel(), mixed, ridge_function);
  }
  search.SwapTerms(search.SolveBestModel());
}

// No more coefficients can be significant than the chi-square of the signal, for which this takes
// an upper confidence limit. So a weak signal needs few bins.
int ChooseSearchDepth(const BinnedSamples& samples, int input_count) {
  constexpr int kMinDepth = 6;
  const int max_depth = input_count < 3 ? 9 : input_count < 5 ? 10 : 11;
  const auto bin_count = static_cast<double>(samples.size());
  const double chi_square =
      std::max(samples.weights.dot(samples.targets.cwiseAbs2()) - bin_count, 0.0) +
      3 * std::sqrt(2 * bin_count);
  return std::clamp(std::ilogb(std::min(chi_square, 1e9)) + input_count - 1, kMinDepth, max_depth);
}

// Generating terms needs far fewer bins than estimating their coefficients.
CandidateModels SearchOnRebinnedSamples(const BinnedSamples& samples, const Prior& prior,
                                        const RegressionResult& pilot,
                                        const std::function<void()>& checkpoint) {
  const ScalarFunction function = [&](const Matrix& features) {
    return pilot.mean.Evaluate(features);
  };
  const BinnedSamples rebinned =
      Rebin(samples, function, ChooseSearchDepth(samples, prior.input_count()),
            ComputeAxisWeights(prior, FindNonlinearInputs(prior, pilot.candidates)));
  DesignMatrix design(rebinned, prior);
  StepwiseSearch search(design);
  CandidateGenerator generator(design, search, checkpoint);
  for (const ActiveSet& active_set : LoadCandidateModels(pilot.candidates, design))
    search.SelectStepwise(active_set);
  // In a network, each input is weakly nonlinear, and no nonlinearity is significant while the
  // others are omitted.
  if (prior.role() == Prior::Role::kDrift && prior.input_count() > 2) {
    ActiveSet initial = generator.SelectLinearModel().active_set;
    for (const int sigmoid : FindOrAddTerms(prior.MakeWideSigmoidTerms(), design))
      initial.push_back({sigmoid, design[sigmoid].scale});
    search.SelectStepwise(
        generator.RefineShapeParameters(search.EliminateBackward(initial)).active_set);
  }
  SearchAllFamilies(design, search, generator, search.SolveBestModel());
  search.ScoreNeighbors();
  return SelectCandidateModels(design, search.RankModels(kAveragingWindow + kRebinningScoreSlack),
                               kRebinningScoreSlack / 2);
}

}  // namespace

InputSet FindNonlinearInputs(const Prior& prior, const CandidateModels& candidates) {
  InputSet nonlinear_inputs = 0;
  for (const ActiveTerm& active_term :
       candidates.models.empty() ? ActiveSet{} : candidates.models.front()) {
    const Term& term = candidates.terms[active_term.term];
    if (!IsLinear(term)) nonlinear_inputs |= prior.GetInputs(term);
  }
  return nonlinear_inputs;
}

Vector ComputeAxisWeights(const Prior& prior, InputSet nonlinear_inputs) {
  if (prior.input_count() <= kMaxIsotropicPartitionInputs) return {};
  Vector axis_weights = Vector::Ones(prior.feature_count());
  const std::vector<int> features = prior.GetFeatures(nonlinear_inputs);
  // Each cut halves a width. The curved features get about 8 cuts between them before the others.
  axis_weights(features).setConstant(std::exp2(std::min(5.0, 8 / (std::size(features) + 1e-9))));
  return axis_weights;
}

RegressionResult FitSparseRegression(const BinnedSamples& samples, const Prior& prior,
                                     const CandidateModels& start, SearchMode search_mode,
                                     const std::function<void()>& checkpoint) {
  checkpoint();
  DesignMatrix design(samples, prior);
  StepwiseSearch search(design);
  CandidateGenerator generator(design, search, checkpoint);
  if (search_mode == SearchMode::kConstant) {
    design.Add({Term{}});
    return AverageModels(design, {{design.MakeConstantModel()}}, false);
  }
  if (search_mode == SearchMode::kLinear) {
    design.Add(prior.MakeLinearTerms());
    return AverageModels(design, {{design.MakeLinearModel()}}, false);
  }
  const std::vector<ActiveSet> starts = LoadCandidateModels(start, design);
  for (const ActiveSet& active_set : starts) search.SelectStepwise(active_set);
  if (search_mode != SearchMode::kRefit || starts.empty()) {
    search.SelectStepwise(search.EliminateBackward(MakeLowDegreeModel(design)).active_set);
    search.SelectStepwise(design.MakeConstantModel());
    generator.AddMonomials(search.SolveBestModel());
  }
  const Posterior pilot =
      search.SwapTerms(generator.RefineShapeParameters(search.SolveBestModel()));
  if (search_mode == SearchMode::kPolynomial)
    return AverageModels(design, search.RankModels(0), false);

  // Without decisive evidence, a model of another family may fit as well even if this one has no
  // lack of fit.
  const bool is_decisive = HasDecisiveEvidence(design, pilot);
  const bool add_misspecification_variance =
      !is_decisive || !IsPolynomialModel(design, pilot.active_set);
  if (search_mode == SearchMode::kSearch && (!is_decisive || generator.HasLackOfFit(pilot))) {
    const RegressionResult averaged =
        AverageModels(design, search.RankModels(kAveragingWindow), false);
    for (const ActiveSet& active_set : LoadCandidateModels(
             SearchOnRebinnedSamples(samples, prior, averaged, checkpoint), design)) {
      search.SelectStepwise(
          generator.RefineShapeParameters(search.EliminateBackward(active_set)).active_set);
    }
    search.SwapTerms(search.SolveBestModel());
  }
  search.ScoreNeighbors();
  const std::vector<int> wide_sigmoids = add_misspecification_variance
                                             ? FindOrAddTerms(prior.MakeWideSigmoidTerms(), design)
                                             : std::vector<int>{};
  return AverageModels(design, search.RankModels(kAveragingWindow), add_misspecification_variance,
                       wide_sigmoids);
}

RegressionResult SelectAmongGivenTerms(const BinnedSamples& samples, const Prior& prior,
                                       const GivenEquations& equations,
                                       const CandidateModels& start, bool computes_errors) {
  DesignMatrix design(samples, prior, equations);
  StepwiseSearch search(design);
  for (const ActiveSet& active_set : LoadCandidateModels(start, design))
    search.SelectStepwise(active_set);
  search.SelectStepwise(search.EliminateBackward(MakeLowDegreeModel(design)).active_set);
  search.SelectStepwise(design.MakeConstantModel());
  const Posterior best = search.SwapTerms(search.SolveBestModel());
  if (!computes_errors) return AverageModels(design, search.RankModels(0), false);

  search.ScoreNeighbors();
  std::vector<Term> sigmoids = prior.MakeWideSigmoidTerms();
  std::erase_if(sigmoids, [&](const Term& term) {
    return FindTerm(term, equations.terms) == equations.terms.size();
  });
  return AverageModels(
      design, search.RankModels(kAveragingWindow),
      !HasDecisiveEvidence(design, best) || !IsPolynomialModel(design, best.active_set),
      FindOrAddTerms(sigmoids, design));
}

}  // namespace driftfield
