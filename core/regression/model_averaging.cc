#include "core/regression/model_averaging.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <set>

#include "core/numerics/products.h"

namespace driftfield {
namespace {

constexpr std::size_t kMaxAveragedModels = 48;
constexpr std::size_t kMaxCandidateModels = 4;
constexpr Index kMaxUnionColumns = 320;
constexpr double kMinAllowedColumns = 8;

// Models below this weight, relative to the best, would barely change the mean but would slow every
// evaluation.
constexpr double kMinWeightInMean = 0.06;

// A polynomial within this many nats of the best model is the one that the equation reports.
constexpr double kPolynomialPreferenceNats = 2.5;

// A model's weight is its posterior probability to these powers, since none is exactly true.
constexpr double kMeanTempering = 0.7;
constexpr double kErrorTempering = 0.55;

// The union of some models' terms.
class TermUnion {
 public:
  explicit TermUnion(const DesignMatrix& design) : design_(design) {}

  // False, and no change, if the union would grow too large.
  bool Add(const ActiveSet& active_set, Index max_column_count) {
    Index added = 0;
    for (const ActiveTerm& active_term : active_set) {
      if (!positions_.contains(active_term.term)) added += design_[active_term.term].column_count;
    }
    if (!positions_.empty() && added > 0 && column_count() + added > max_column_count) return false;
    for (const ActiveTerm& active_term : active_set) {
      const DesignMatrix::Entry& entry = design_[active_term.term];
      if (!positions_
               .try_emplace(active_term.term,
                            Position{static_cast<int>(terms_.size()), column_count()})
               .second)
        continue;
      terms_.push_back(entry.term);
      for (Index j = 0; j < entry.column_count; ++j)
        design_columns_.push_back(entry.first_column + j);
    }
    return true;
  }

  // The columns that a model may add decrease with its `score_deficit` in nats, because they slow
  // every later iteration and every standard error.
  bool AddWithinBudget(const ActiveSet& active_set, double score_deficit) {
    const double allowed =
        kMinAllowedColumns + kMaxUnionColumns * std::exp(-std::max(score_deficit, 0.0));
    return Add(active_set,
               std::min(kMaxUnionColumns, column_count() + static_cast<Index>(allowed)));
  }

  Eigen::ArrayX<Index> GetColumns(const ActiveSet& active_set) const {
    std::vector<Index> indices;
    for (const ActiveTerm& active_term : active_set) {
      const Index first = positions_.at(active_term.term).column;
      for (Index j = 0; j < design_[active_term.term].column_count; ++j)
        indices.push_back(first + j);
    }
    return Eigen::Map<Eigen::ArrayX<Index>>(indices.data(), static_cast<Index>(indices.size()));
  }

  ActiveSet Renumber(ActiveSet active_set) const {
    for (ActiveTerm& active_term : active_set)
      active_term.term = positions_.at(active_term.term).term;
    return active_set;
  }

  Index column_count() const { return static_cast<Index>(design_columns_.size()); }
  const std::vector<Term>& terms() const { return terms_; }

 private:
  struct Position {
    int term;
    Index column;
  };

  const DesignMatrix& design_;
  std::map<int, Position> positions_;
  std::vector<Term> terms_;
  std::vector<Index> design_columns_;
};

// The model with all linear terms but its strong ones at one small prior variance. Many weak
// couplings that are not significant singly form one hypothesis, with one prior cost. So do
// their changes with a season, at a variance of their own.
std::optional<Posterior> FitWeakCouplings(const DesignMatrix& design, const Posterior& model) {
  constexpr std::size_t kMinWeakCouplings = 4;
  constexpr double kStrongZScore = 5;  // Standard errors.
  constexpr double kHypothesisCost = 2;
  if (design.prior().role() != Prior::Role::kDrift) return {};
  ActiveSet base;
  Index column = 0;
  for (const ActiveTerm& active_term : model.active_set) {
    const double z_score =
        std::abs(model.covariance_root.col(column).normalized().dot(model.whitened_mean));
    if (active_term.term == 0 || !IsLinear(design[active_term.term].term) ||
        z_score > kStrongZScore)
      base.push_back(active_term);
    column += design[active_term.term].column_count;
  }
  std::vector<int> weak;
  std::vector<int> seasonal;
  for (int term = 1; term < design.size(); ++term) {
    if (ContainsTerm(base, term) || !std::isfinite(design[term].cost)) continue;
    if (IsLinear(design[term].term)) weak.push_back(term);
    if (design.prior().IsSeasonalSlope(design[term].term)) seasonal.push_back(term);
  }
  if (weak.size() < kMinWeakCouplings) return {};
  std::optional<Posterior> best;
  for (const double chi_square : {2.0, 6.0, 18.0}) {  // Expected for each term.
    // The variances of the first and second harmonics, relative to that of a coupling.
    for (const auto& [seasonal_fraction, second_fraction] : {std::pair{0.0, 0.0},
                                                             {0.1, 0.0},
                                                             {0.3, 0.0},
                                                             {1.0, 0.0},
                                                             {0.3, 0.1},
                                                             {0.3, 0.3},
                                                             {1.0, 0.3},
                                                             {1.0, 1.0}}) {
      if (seasonal_fraction > 0 && seasonal.size() < kMinWeakCouplings) break;
      ActiveSet active_set = base;
      const double variance = chi_square / design.gram()(0, 0);
      for (const int term : weak) active_set.push_back({term, variance});
      for (const int term : seasonal) {
        const double fraction =
            design[term].term.parameters[0] == 1 ? seasonal_fraction : second_fraction;
        if (fraction > 0) active_set.push_back({term, fraction * variance});
      }
      std::optional<Posterior> extended = design.Solve(active_set);
      if (!extended) continue;
      extended->score += design.ComputeNegativeLogPrior(active_set) -
                         design.ComputeNegativeLogPrior(base) - kHypothesisCost -
                         (base.size() == 1 ? design.prior().GetFirstTermCost() : 0);
      if (!best || extended->score > best->score) best = std::move(extended);
    }
  }
  return best;
}

// The model with all monomials up to degree 3, as one hypothesis with one prior cost. A weak drift
// with two wells needs several of them, none of which is significant singly. They are collinear, so
// their prior is Zellner's: g times the covariance of their least-squares coefficients.
std::optional<Posterior> FitDenseCubic(const DesignMatrix& design) {
  constexpr double kMaxFreeG = 3;  // Above it, the prior of log(1 + g) falls as 1 / (1 + g).
  constexpr std::size_t kMaxTermCount = 10;  // Those of two inputs.
  if (!design.prior().allows_dense_cubic()) return {};
  std::optional<Posterior> model = design.Solve(design.MakeConstantModel());
  if (!model) return {};
  for (int term = 1; term < design.size(); ++term) {
    const DesignMatrix::Entry& entry = design[term];
    if (!IsPolynomial(entry.term) || entry.family > 3) continue;
    if (entry.term.kind != Term::Kind::kMonomial || !std::isfinite(entry.cost)) return {};
    model->active_set.push_back({term, entry.GetFullVariance()});
    model->columns.push_back(entry.first_column);
  }
  if (model->columns.size() > kMaxTermCount || design[model->active_set.back().term].family < 3)
    return {};
  // The Cholesky factor orthogonalizes the other columns to the constant, which comes first.
  Matrix precision = design.gram()(model->columns, model->columns);
  precision(0, 0) += 1 / model->active_set.front().variance;
  std::optional<Matrix> root = ComputeInverseCholesky(precision);
  if (!root) return {};
  const Index count = root->rows() - 1;
  const Vector moments = design.moments()(model->columns);
  const double chi_square = (root->bottomRows(count) * moments).squaredNorm();
  const double g = std::max(chi_square / static_cast<double>(count) - 1, 1.0);
  root->bottomRows(count) *= std::sqrt(g / (1 + g));
  model->covariance_root = *std::move(root);
  model->whitened_mean = model->covariance_root * moments;
  model->score += (chi_square * g / (1 + g) - static_cast<double>(count) * std::log1p(g)) / 2 -
                  std::log(std::max((1 + g) / (1 + kMaxFreeG), 1.0)) -
                  design.prior().GetFirstTermCost() -
                  design.prior().ComputeCovariateCost(design.GetInputs(model->active_set));
  return model;
}

// Adds the absent polynomials up to degree 3 in the model's inputs, each with a prior variance just
// below detection.
ActiveSet AddSubthresholdPolynomials(const DesignMatrix& design, const Posterior& model,
                                     double effective_parameter_count) {
  ActiveSet active_set = model.active_set;
  const InputSet used = design.GetInputs(active_set);
  std::vector<int> absent;
  for (int term = 1; term < design.size(); ++term) {
    const DesignMatrix::Entry& entry = design[term];
    if (!ContainsTerm(active_set, term) && IsPolynomial(entry.term) && entry.family <= 3 &&
        (entry.inputs & ~used) == 0)
      absent.push_back(term);
  }
  const double chi_square =
      std::min(2 * effective_parameter_count / static_cast<double>(absent.size() + 1), 3.0);
  for (const int term : absent) {
    const Index column = design[term].first_column;
    const double sum_of_squares = design.gram()(column, column);
    const double unexplained =
        sum_of_squares -
        (model.covariance_root * Vector(design.gram().col(column)(model.columns))).squaredNorm();
    active_set.push_back(
        {term, chi_square / (std::max(unexplained, 0.05 * sum_of_squares) + 1e-200)});
  }
  return active_set;
}

// Adds wide sigmoids on the model's inputs, with a prior variance in proportion to the number of
// inputs, since undetected terms grow with it. From 3 inputs on, also adds sigmoids and slopes on
// the unused inputs.
ActiveSet AddSubthresholdSigmoids(const DesignMatrix& design, ActiveSet active_set,
                                  const std::vector<int>& wide_sigmoids) {
  // Prior variances for each input in use, in units of the constant's sampling variance.
  constexpr double kSigmoidVariance = 25;
  constexpr double kSlopeVariance = 2;
  const InputSet used = design.GetInputs(active_set);
  const double unit_variance = std::popcount(used) / design.gram()(0, 0);
  const bool dense = std::popcount(used) >= 3;
  for (const int sigmoid : wide_sigmoids) {
    if (!ContainsTerm(active_set, sigmoid) && (dense || (design[sigmoid].inputs & used) != 0))
      active_set.push_back({sigmoid, kSigmoidVariance * unit_variance});
  }
  for (int term = 1; dense && term < design.size(); ++term) {
    if (IsLinear(design[term].term) && (design[term].inputs & used) == 0)
      active_set.push_back({term, kSlopeVariance * unit_variance});
  }
  return active_set;
}

// The terms of the first model, or of a polynomial that explains the data nearly as well.
std::vector<Term> SelectReportedTerms(const DesignMatrix& design,
                                      const std::vector<Posterior>& models) {
  const auto polynomial = std::find_if(models.begin(), models.end(), [&](const Posterior& model) {
    return model.score > models.front().score - kPolynomialPreferenceNats &&
           IsPolynomialModel(design, model.active_set);
  });
  std::vector<Term> terms;
  for (const ActiveTerm& active_term :
       (polynomial != models.end() ? *polynomial : models.front()).active_set)
    terms.push_back(design[active_term.term].term);
  return terms;
}

}  // namespace

CandidateModels SelectCandidateModels(const DesignMatrix& design,
                                      const std::vector<ScoredModel>& ranking, double slack) {
  TermUnion terms(design);
  CandidateModels candidates;
  std::set<std::vector<int>> kinds;
  for (std::size_t i = 0; i < std::min(ranking.size(), 2 * kMaxAveragedModels); ++i) {
    if (!terms.AddWithinBudget(ranking[i].active_set,
                               ranking.front().score - ranking[i].score - slack))
      continue;
    std::vector<int> kind;
    for (const ActiveTerm& active_term : ranking[i].active_set) {
      if (!IsPolynomial(design[active_term.term].term)) kind.push_back(active_term.term);
    }
    std::sort(kind.begin(), kind.end());
    if (candidates.models.size() < kMaxCandidateModels && kinds.insert(kind).second) {
      candidates.models.push_back(terms.Renumber(ranking[i].active_set));
    }
  }
  candidates.terms = terms.terms();
  return candidates;
}

RegressionResult AverageModels(const DesignMatrix& design, const std::vector<ScoredModel>& ranking,
                               bool add_misspecification_variance,
                               const std::vector<int>& wide_sigmoids) {
  std::vector<Posterior> models;
  for (std::size_t i = 0; i < std::min(ranking.size(), kMaxAveragedModels); ++i) {
    if (std::optional<Posterior> model = design.Solve(ranking[i].active_set)) {
      models.push_back(*std::move(model));
    }
  }
  if (models.empty()) throw MakeFactorizationError(design, ranking.front().active_set);
  RegressionResult regression;
  const auto is_better = [](const Posterior& a, const Posterior& b) { return a.score > b.score; };
  std::stable_sort(models.begin(), models.end(), is_better);
  regression.reported_terms = SelectReportedTerms(design, models);
  const auto add_hypothesis = [&](std::optional<Posterior> model) {
    if (!model || model->score <= models.front().score - kAveragingWindow) return;
    const auto position = std::upper_bound(models.begin(), models.end(), *model, is_better);
    models.insert(position, *std::move(model));
  };
  std::optional<Posterior> coupled = FitWeakCouplings(design, models.front());
  // An equation with every coordinate hides the structure, so it needs strong evidence.
  if (coupled && coupled->score > models.front().score + 2 * kPolynomialPreferenceNats)
    regression.reported_terms = SelectReportedTerms(design, {*coupled});
  add_hypothesis(std::move(coupled));
  if (add_misspecification_variance) add_hypothesis(FitDenseCubic(design));
  const double best_score = models.front().score;
  TermUnion terms(design);
  std::erase_if(models, [&](const Posterior& model) {
    return !terms.AddWithinBudget(model.active_set, best_score - model.score);
  });

  // The best models' terms come first in the union, so the mean needs only a prefix of it.
  Vector mean = Vector::Zero(terms.column_count());
  TermUnion used(design);
  double total = 0;
  for (const Posterior& model : models) {
    const double weight = std::exp(kMeanTempering * (model.score - best_score));
    if (weight < kMinWeightInMean) break;
    used.Add(model.active_set, terms.column_count());
    mean(terms.GetColumns(model.active_set)) += weight * model.ComputeMean();
    total += weight;
  }
  mean /= total;
  regression.mean = {used.terms(), mean.head(used.column_count())};
  std::vector<ScoredModel> solved;
  for (const Posterior& model : models) solved.push_back({model.active_set, model.score});
  regression.candidates = SelectCandidateModels(design, solved);
  const Posterior& best = models.front();
  regression.score = best.score;
  regression.effective_parameter_count =
      Multiply(best.covariance_root, design.gram()(best.columns, best.columns))
          .cwiseProduct(best.covariance_root)
          .sum();

  if (add_misspecification_variance) {
    // If no term is significant, the standard errors must still cover the slopes that the
    // likelihood allows, whatever their prior probability.
    const bool is_constant = best.active_set.size() == 1;
    std::optional<Posterior> extended = design.Solve(
        is_constant
            ? design.MakeLinearModel()
            : AddSubthresholdSigmoids(
                  design,
                  AddSubthresholdPolynomials(design, best, regression.effective_parameter_count),
                  wide_sigmoids));
    if (extended && terms.Add(extended->active_set, 2 * kMaxUnionColumns)) {
      // Its weight is at least that of all the other models together.
      double other_weight = 0;
      for (const Posterior& model : models)
        other_weight += std::exp(kErrorTempering * (model.score - best_score));
      extended->score =
          best_score + std::max(is_constant ? 3 : 0.5, std::log(other_weight) / kErrorTempering);
      models.push_back(*std::move(extended));
      mean.conservativeResizeLike(Vector::Zero(terms.column_count()));
    }
  }

  // Lower-ranked models weigh more in the variance than in the mean, so that the sparsity prior
  // does not cause overconfidence.
  Matrix covariance = Matrix::Zero(terms.column_count(), terms.column_count());
  total = 0;
  for (const Posterior& model : models) {
    const double weight = std::exp(kErrorTempering * (model.score - best_score));
    const Eigen::ArrayX<Index> columns = terms.GetColumns(model.active_set);
    Vector offset = -mean;
    offset(columns) += model.ComputeMean();
    covariance(columns, columns) += weight * ComputeGram(model.covariance_root);
    covariance.noalias() += weight * offset * offset.transpose();
    total += weight;
  }
  regression.uncertainty = {terms.terms(), ComputeLowRankFactor(covariance / total, 1e-12)};
  return regression;
}

}  // namespace driftfield
