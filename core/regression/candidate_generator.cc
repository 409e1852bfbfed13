#include "core/regression/candidate_generator.h"

#include <tbb/parallel_for.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

#include "core/numerics/significance.h"
#include "core/regression/kernel_terms.h"
#include "core/regression/noise_warp.h"
#include "core/regression/residual_projection.h"
#include "core/regression/shape_fit.h"
#include "core/regression/shape_scan.h"

namespace driftfield {
namespace {

// Up to this many inputs, all count as relevant. Above it, only those in the model do.
constexpr int kMaxExhaustiveInputs = 3;
constexpr int kMaxJointInputs = 8;

// A kernel term within this many nats of the best model is still added, for model averaging.
constexpr double kKernelScoreWindow = 5;

constexpr std::size_t kMaxRefinedShapes = 6;
constexpr double kMinRefinementGain = 0.5;

// The same for a ridge function, which may gain more once competing terms are eliminated.
constexpr double kShapeScoreWindow = 8;

// A false positive only costs a wider search, so this is lower than the error budget's threshold.
constexpr ChiSquareThreshold kLackOfFitThreshold{.mean_factor = 1.05, .z_score = 4};

InputSet MakeInputSet(int input) { return InputSet{1} << input; }

void KeepBetter(Posterior& best, Posterior other) {
  if (other.score > best.score) best = std::move(other);
}

// Concatenates make(0), ..., make(count - 1), which are evaluated in parallel.
template <class Item>
std::vector<Item> ConcatenateInParallel(std::size_t count,
                                        const std::function<std::vector<Item>(std::size_t)>& make) {
  std::vector<std::vector<Item>> lists(count);
  tbb::parallel_for(std::size_t{0}, count, [&](std::size_t i) { lists[i] = make(i); });
  std::vector<Item> all;
  for (std::vector<Item>& list : lists)
    std::move(list.begin(), list.end(), std::back_inserter(all));
  return all;
}

std::vector<ScanDirection> MakeAxisDirections(const Prior& prior, InputSet relevant) {
  std::vector<ScanDirection> directions;
  for (const int feature : prior.GetNonPeriodicFeatures()) {
    std::vector<int> multipliers = prior.GetNonPeriodicFeatures(relevant);
    if (std::erase(multipliers, feature) == 0 || std::popcount(relevant) > kMaxJointInputs)
      multipliers.clear();
    directions.push_back({{feature}, Vector::Ones(1), multipliers});
  }
  return directions;
}

// The gradient of a ridge function varies along its direction only, so the principal axes of the
// pilot's gradients are candidates. So are the mean gradient and the diagonals of feature pairs.
std::vector<ScanDirection> MakeRidgeDirections(const DesignMatrix& design, const Posterior& pilot,
                                               const std::vector<int>& features) {
  const auto count = static_cast<Index>(features.size());
  if (count < 2 || count > kMaxJointInputs) return {};
  std::vector<Term> terms;
  for (const ActiveTerm& active_term : pilot.active_set)
    terms.push_back(design[active_term.term].term);
  const Vector mean = pilot.ComputeMean();
  const Matrix& points = design.samples().features;
  const Vector values = EvaluateBasis(terms, points) * mean;
  Matrix gradients(points.rows(), count);
  for (Index j = 0; j < count; ++j) {
    Matrix shifted = points;
    shifted.col(features[j]).array() += 1e-3;
    gradients.col(j) =
        (EvaluateBasis(terms, shifted) * mean - values).cwiseProduct(design.root_weights());
  }
  const Vector mean_gradient = gradients.transpose() * design.root_weights().normalized();
  const Matrix axes =
      ComputePrincipalAxes(ComputeGram(gradients) - mean_gradient * mean_gradient.transpose());

  std::vector<ScanDirection> directions = {{features, axes.col(0)}, {features, axes.col(1)}};
  if (mean_gradient.norm() > 0) directions.push_back({features, mean_gradient.normalized()});
  for (Index a = 0; a < count && count <= 5; ++a) {
    for (Index b = a + 1; b < count; ++b) {
      for (const double sign : {-1.0, 1.0}) {
        directions.push_back({{features[a], features[b]}, Eigen::Vector2d(1, sign) / M_SQRT2});
      }
    }
  }
  return directions;
}

// The best ridge functions along all `directions`, by decreasing gain.
std::vector<ShapeCandidate> ScanAllDirections(const DesignMatrix& design,
                                              const ResidualProjection& projection,
                                              const std::vector<ScanDirection>& directions) {
  std::vector<ShapeCandidate> shapes = ConcatenateInParallel<ShapeCandidate>(
      directions.size(),
      [&](std::size_t i) { return ScanShapes(design, projection, directions[i]); });
  std::stable_sort(
      shapes.begin(), shapes.end(),
      [](const ShapeCandidate& a, const ShapeCandidate& b) { return a.gain > b.gain; });
  return shapes;
}

// Refines the best few scanned functions, at most one of each family in each form (axis, product or
// oblique). Sorted by decreasing score.
std::vector<Candidate> ProposeShapes(const DesignMatrix& design,
                                     const ResidualProjection& projection,
                                     const std::vector<ScanDirection>& directions,
                                     const std::vector<int>& features,
                                     std::optional<RidgeFunction> required_function) {
  std::vector<ShapeCandidate> shapes = ScanAllDirections(design, projection, directions);
  if (required_function)
    std::erase_if(shapes, [&](const ShapeCandidate& shape) {
      return shape.term.ridge_function != *required_function;
    });
  std::vector<std::pair<Term, bool>> starts;  // With whether its direction is fitted too.
  std::vector<std::pair<RidgeFunction, int>> tried_kinds;
  int direction_fit_count = 0;
  for (const auto& [term, gain] : shapes) {
    if (gain < (required_function ? -4 : 0) || gain < 0.4 * shapes.front().gain - 3 ||
        tried_kinds.size() == kMaxRefinedShapes)
      break;
    const bool is_oblique = term.subset.size() > 1;
    const std::pair kind(term.ridge_function, is_oblique ? 2 : GetDegree(term.monomial));
    if (std::find(tried_kinds.begin(), tried_kinds.end(), kind) != tried_kinds.end()) continue;
    tried_kinds.push_back(kind);
    const bool can_fit_direction =
        !HasDomainBoundary(term.ridge_function) && GetDegree(term.monomial) == 0 &&
        features.size() > 1 && features.size() <= kMaxJointInputs &&
        std::includes(features.begin(), features.end(), term.subset.begin(), term.subset.end());
    starts.emplace_back(term, can_fit_direction && (is_oblique || direction_fit_count++ < 2));
  }
  std::vector<Candidate> candidates =
      ConcatenateInParallel<Candidate>(starts.size(), [&](std::size_t i) {
        const auto& [term, fits_direction] = starts[i];
        const bool is_oblique = term.subset.size() > 1;
        std::vector<Candidate> variants;
        const Term fitted =
            is_oblique ? term : FitShapes(design, projection, {term}, 10).shapes.front();
        if (!is_oblique) variants.push_back(ScoreCandidate(design, projection, {design, fitted}));
        if (fits_direction) {
          const Term oblique = FitDirection(design, projection, fitted, features);
          if (is_oblique || oblique.subset != term.subset)
            variants.push_back(ScoreCandidate(design, projection, {design, oblique}));
        }
        return variants;
      });
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Candidate& a, const Candidate& b) { return a.score > b.score; });
  return candidates;
}

// The model without those of its non-linear terms that a function of `inputs` could replace.
ActiveSet RemoveNonlinearTerms(const DesignMatrix& design, const ActiveSet& active_set,
                               InputSet inputs) {
  return FilterTerms(active_set, [&](int term) {
    return (design[term].inputs & ~inputs) != 0 || IsLinear(design[term].term);
  });
}

}  // namespace

InputSet CandidateGenerator::GetRelevantInputs(const Posterior& model) const {
  const int inputs = design_.prior().input_count();
  return inputs <= kMaxExhaustiveInputs ? MakeInputSet(inputs) - 1
                                        : design_.GetInputs(model.active_set);
}

Posterior CandidateGenerator::SelectLinearModel() {
  return search_.EliminateBackward(design_.MakeLinearModel());
}

Posterior CandidateGenerator::AddCandidate(const Candidate& candidate, ActiveSet active_set) {
  checkpoint_();
  const int term = design_.Add({candidate.term});
  active_set.push_back({term, candidate.variance});
  return search_.SelectStepwise(search_.SelectStepwise(active_set, term).active_set);
}

Posterior CandidateGenerator::AddMonomials(Posterior model) {
  constexpr int kMaxIterations = 6;
  constexpr std::size_t kMaxAddedPerIteration = 12;
  const std::vector<int> nonperiodic = design_.prior().GetNonPeriodicFeatures();
  if (nonperiodic.size() <= 2) return model;  // The base terms include all monomials.
  const Matrix features = design_.samples().features(Eigen::all, nonperiodic);
  const Matrix squares = features.cwiseAbs2();
  for (int iteration = 0; iteration < kMaxIterations; ++iteration) {
    checkpoint_();
    // Each candidate is a prefix times one feature.
    std::set<Monomial> prefixes;
    for (const int feature : nonperiodic) {
      prefixes.insert(MultiplyMonomial(kConstant, feature));
      prefixes.insert(MultiplyMonomial(MultiplyMonomial(kConstant, feature), feature));
    }
    for (const ActiveTerm& active_term : model.active_set) {
      const Term& term = design_[active_term.term].term;
      if (term.kind == Term::Kind::kMonomial && GetDegree(term.monomial) < 5)
        prefixes.insert(term.monomial);
    }
    std::vector<Term> terms;
    for (const Monomial& prefix : prefixes) terms.push_back(MakeMonomialTerm(prefix));
    const Matrix columns = design_.ComputeWeightedColumns(terms);
    const Matrix qualities = MultiplyTransposed(
        columns, features.array().colwise() * design_.ComputeResidual(model).array());
    const Matrix norms = MultiplyTransposed(columns.cwiseAbs2(), squares);

    std::map<Monomial, double> gains;
    for (Index s = 0; s < qualities.rows(); ++s) {
      for (Index j = 0; j < qualities.cols(); ++j) {
        const double gain = qualities(s, j) * qualities(s, j) / (2 * norms(s, j));
        if (!(gain > 2)) continue;
        const Monomial product = MultiplyMonomial(terms[s].monomial, nonperiodic[j]);
        const double net =
            gain - design_.prior().ComputeNegativeLogPrior(MakeMonomialTerm(product)) / 2;
        if (net > 0 && !design_.Find(product)) gains[product] = net;
      }
    }
    std::vector<Term> added;
    while (!gains.empty() && added.size() < kMaxAddedPerIteration) {
      const auto top =
          std::max_element(gains.begin(), gains.end(),
                           [](const auto& a, const auto& b) { return a.second < b.second; });
      added.push_back(MakeMonomialTerm(top->first));
      gains.erase(top);
    }
    if (added.empty()) break;
    design_.Add(added);
    const double before = model.score;
    model = search_.SelectStepwise(model.active_set);
    if (model.score < before + 1) break;
  }
  return model;
}

Posterior CandidateGenerator::RefineShapeParameters(Posterior model) {
  const auto is_shape = [&](int term) { return design_[term].term.kind == Term::Kind::kRidge; };
  ActiveSet remaining = FilterTerms(model.active_set, [&](int term) { return !is_shape(term); });
  const ActiveSet old = FilterTerms(model.active_set, is_shape);
  const std::optional<Posterior> fixed_model =
      old.size() > 1 ? design_.Solve(remaining) : std::nullopt;
  if (!fixed_model) return model;
  std::vector<Term> shapes;
  for (std::size_t i = 1; i < old.size(); ++i) shapes.push_back(design_[old[i].term].term);
  const FittedShapes fitted =
      FitShapes(design_, ResidualProjection(design_, *fixed_model), shapes, 20);
  if (fitted.gain < kMinRefinementGain) return model;

  const int first = design_.Add(fitted.shapes);
  for (std::size_t i = 1; i < old.size(); ++i) {
    const int term = first + static_cast<int>(i) - 1;
    remaining.push_back({term, old[i].variance * design_[term].scale / design_[old[i].term].scale});
  }
  Posterior refined = search_.EliminateBackward(remaining);
  // Only one version of each function stays enabled, or model averaging would count it twice.
  const bool is_accepted = refined.score > model.score - 0.5;
  for (std::size_t i = 1; i < old.size(); ++i) {
    design_.DisableTerm(is_accepted ? old[i].term : first + static_cast<int>(i) - 1);
  }
  return is_accepted ? refined : model;
}

Posterior CandidateGenerator::AddShapes(Posterior model, const Posterior& pilot,
                                        std::optional<RidgeFunction> required_function) {
  constexpr int kMaxIterations = 6;
  const InputSet relevant = GetRelevantInputs(pilot) | GetRelevantInputs(model);
  const std::vector<int> features = design_.prior().GetNonPeriodicFeatures(relevant);
  std::vector<ScanDirection> directions = MakeAxisDirections(design_.prior(), relevant);
  for (ScanDirection& direction : MakeRidgeDirections(design_, pilot, features))
    directions.push_back(std::move(direction));

  // Only `best` gets new polynomial terms: in `model` they would absorb the next ridge function.
  Posterior best = model;
  for (int iteration = 0; iteration < kMaxIterations; ++iteration) {
    checkpoint_();
    // A ridge function is scored together with the linear terms, which it may need in order to fit.
    ActiveSet active_set = model.active_set;
    for (int term = 1; term < design_.size(); ++term) {
      if (!ContainsTerm(active_set, term) && IsLinear(design_[term].term) &&
          (design_[term].inputs & relevant) != 0) {
        active_set.push_back({term, design_[term].scale});
      }
    }
    const std::optional<Posterior> augmented = design_.Solve(active_set);
    if (!augmented) break;
    const ResidualProjection projection(design_, *augmented);
    const std::vector<Candidate> candidates =
        ProposeShapes(design_, projection, directions, features, required_function);
    Posterior next = model;
    for (const Candidate& candidate : candidates) {
      if (candidate.score <
          std::max(candidates.front().score, projection.score) - kShapeScoreWindow)
        break;
      active_set = projection.active_set;
      const int term = design_.Add({candidate.term});
      active_set.push_back({term, candidate.variance});
      KeepBetter(next, RefineShapeParameters(search_.EliminateBackward(active_set, term)));
    }
    if (next.score < model.score + 0.5) break;
    model = std::move(next);
    KeepBetter(best, search_.SelectStepwise(model.active_set));
  }
  return RefineShapeParameters(std::move(best));
}

Posterior CandidateGenerator::SearchLengthScales(Posterior model, InputSet inputs, bool warp) {
  std::vector<ResidualProjection> projections = {ResidualProjection(design_, model)};
  const ActiveSet reduced = RemoveNonlinearTerms(design_, model.active_set, inputs);
  if (reduced.size() < model.active_set.size()) {
    if (const std::optional<Posterior> remaining = design_.Solve(reduced))
      projections.emplace_back(design_, *remaining);
  }
  // Shortens the length scale while the score improves under either projection.
  const std::vector<int> subset = design_.prior().GetFeatures(inputs);
  LengthScaleSequence length_scales(design_.samples(), subset, warp);
  std::vector<Candidate> best(projections.size());
  int remaining_attempts = std::popcount(inputs) == 1 ? 4 : 2;
  while (remaining_attempts-- > 0) {
    checkpoint_();
    const std::optional<Term> term = length_scales.Next();
    if (!term || design_.prior().ComputeNegativeLogPrior(*term) == HUGE_VAL) break;
    const EvaluatedTerm evaluated(design_, *term);
    for (std::size_t c = 0; c < projections.size(); ++c) {
      Candidate candidate = ScoreCandidate(design_, projections[c], evaluated);
      if (candidate.score < best[c].score) continue;
      const bool has_positive_evidence =
          candidate.score > projections[c].score - design_.prior().ComputeNegativeLogPrior(*term);
      if (has_positive_evidence)
        remaining_attempts = std::max(remaining_attempts, std::popcount(inputs) == 1 ? 2 : 1);
      best[c] = std::move(candidate);
    }
  }
  for (std::size_t c = projections.size(); c-- > 0;) {
    if (c == 0 && best.size() > 1 && best[0].term.eps == best[1].term.eps &&
        best[1].score > model.score - 3 * kKernelScoreWindow)
      break;
    if (best[c].score > model.score - (c == 0 ? kKernelScoreWindow : 3 * kKernelScoreWindow)) {
      KeepBetter(model, AddCandidate(best[c], projections[c].active_set));
    }
  }
  return model;
}

Posterior CandidateGenerator::AddKernels(Posterior model) {
  const Prior& prior = design_.prior();
  const InputSet relevant = GetRelevantInputs(model);
  const int count = std::popcount(relevant);
  for (int input = 0; input < prior.input_count(); ++input) {
    if ((relevant & MakeInputSet(input)) == 0) continue;
    model = SearchLengthScales(std::move(model), MakeInputSet(input), false);
    const std::vector<int> nonperiodic = prior.GetNonPeriodicFeatures(MakeInputSet(input));
    if (!nonperiodic.empty() && NeedsWarp(design_.samples(), nonperiodic.front())) {
      model = SearchLengthScales(std::move(model), MakeInputSet(input), true);
    }
  }
  for (int a = 0; a < prior.input_count() && count <= kMaxJointInputs; ++a) {
    for (int b = a + 1; b < prior.input_count(); ++b) {
      const InputSet pair = MakeInputSet(a) | MakeInputSet(b);
      if ((relevant & pair) == pair) model = SearchLengthScales(std::move(model), pair, false);
    }
  }
  if (count > 2 && count <= 12) model = SearchLengthScales(std::move(model), relevant, false);
  return AddNoiseScaledKernels(std::move(model));
}

Posterior CandidateGenerator::AddNoiseScaledKernels(Posterior model) {
  const std::optional<NoiseWarp>& warp = design_.prior().noise_warp();
  if (!warp) return model;
  const InputSet input =
      design_.prior().GetInputs(MakeMonomialTerm(MultiplyMonomial(kConstant, warp->feature)));
  const std::optional<Posterior> remaining = design_.Solve(
      FilterTerms(model.active_set, [&](int term) { return design_[term].inputs != input; }));
  if (!remaining) return model;
  const ResidualProjection projection(design_, *remaining);
  for (const Term& term : MakeNoiseScaledKernels(design_.samples().features, *warp)) {
    const Candidate candidate = ScoreCandidate(design_, projection, {design_, term});
    if (candidate.score > model.score - 2 * kKernelScoreWindow)
      KeepBetter(model, AddCandidate(candidate, projection.active_set));
  }
  return model;
}

bool CandidateGenerator::HasLackOfFit(const Posterior& model) const {
  const ResidualProjection projection(design_, model);
  // Consecutive bins are adjacent in the k-d tree, so each run of them is a region.
  const Index sample_count = projection.residual.size();
  for (Index group_count = 16; group_count <= sample_count; group_count *= 4) {
    double chi_square = 0;
    for (Index g = 0; g < group_count; ++g) {
      const Index first = g * sample_count / group_count;
      const auto weights =
          design_.root_weights().segment(first, (g + 1) * sample_count / group_count - first);
      const double sum = weights.dot(projection.residual.segment(first, weights.size()));
      chi_square += sum * sum / weights.squaredNorm();
    }
    const TestResult test = TestChiSquare(chi_square, static_cast<double>(group_count),
                                          kLackOfFitThreshold, static_cast<double>(sample_count));
    if (test.IsSignificant()) return true;
  }
  const std::vector<ShapeCandidate> shapes = ScanAllDirections(
      design_, projection, MakeAxisDirections(design_.prior(), GetRelevantInputs(model)));
  return !shapes.empty() && shapes.front().gain > 2;
}

}  // namespace driftfield
