#include "core/estimation/parametric/added_terms.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/estimation/parametric/form_scores.h"
#include "core/expression/formatting.h"
#include "core/expression/parser.h"
#include "core/formulas/least_squares.h"
#include "core/formulas/omitted_terms.h"
#include "core/formulas/user_polynomials.h"

namespace driftfield {
namespace {

class AddedTermSelector {
 public:
  AddedTermSelector(const FilterProblem& problem, double min_z_score, FormFit& fit)
      : problem_(problem), min_z_score_(min_z_score), fit_(fit), given_form_(fit.iterate.form) {
    const StateSpaceIterate& base = fit.iterate.base;
    for (Index j = 0; j < base.coordinate_count(); ++j) {
      if (!given_form_.drifts[j].is_open) continue;
      for (const UserMonomial& monomial :
           ListUserMonomials(base.MakeDriftPrior().MakeBaseTerms(), base.input_map))
        candidates_.push_back({j, monomial});
    }
  }

  Vector Select() {
    constexpr int kMaxChangeCount = 40;
    for (int count = 0;; ++count) {
      Vector variances = Vector::Zero(fit_.iterate.values.size());
      if (candidates_.empty() || !MakeBestChange(count < kMaxChangeCount, variances))
        return variances;
      const int iteration_count = fit_.iteration_count;
      fit_ = MaximizeLikelihood(std::move(fit_.iterate), problem_);
      fit_.iteration_count += iteration_count;
    }
  }

 private:
  struct AddableTerm {
    Index coordinate;
    UserMonomial monomial;
    bool is_needed = false;  // It stays, although it is not significant.
  };

  // Removes an insignificant term, or else adds the best one. False if there is neither.
  bool MakeBestChange(bool allows_change, Vector& omission_variances) {
    const FormIterate& iterate = fit_.iterate;
    std::vector<std::vector<Term>> terms(given_form_.drifts.size());
    for (const AddableTerm& candidate : candidates_) {
      terms[candidate.coordinate].push_back(
          MakeExpressionTerm(candidate.monomial.expression, iterate.base.input_map));
    }
    const auto [quadratic, signals, truncation_inflation] =
        ComputeDriftScores(problem_, iterate, std::move(terms));
    const Index count = iterate.values.size();
    Matrix gram = quadratic.gram.topLeftCorner(count, count);
    gram.diagonal().array() += 1e-12;  // The parameters of G alone have no column.
    const Matrix root = FactorInverseGram(gram);
    const Vector errors = root.colwise().norm();
    const Eigen::ArrayXd z_scores =
        (iterate.values.array() / iterate.units.array() / errors.array()).abs();
    const Index first_added = count - std::ssize(added_);
    Index weakest = -1;
    for (Index k = first_added; k < count; ++k) {
      if (!candidates_[added_[k - first_added]].is_needed && z_scores[k] < min_z_score_ &&
          (weakest < 0 || z_scores[k] < z_scores[weakest]))
        weakest = k;
    }
    if (weakest >= 0 && allows_change) return Remove(weakest);

    std::tuple<bool, double, Index, double> best = {false, -HUGE_VAL, -1, 0};
    for (Index i = 0; i < std::ssize(candidates_); ++i) {
      const AddableTerm& candidate = candidates_[i];
      const Vector spanned = root * quadratic.gram.col(count + i).head(count);
      const double sum = quadratic.gram(count + i, count + i);
      const double signal = std::max(signals[candidate.coordinate] / truncation_inflation, 10.0);
      const OmittedColumn column{
          .sum_of_squares = sum,
          .unexplained = sum - spanned.squaredNorm(),
          .residual_product =
              quadratic.gradient[count + i] - spanned.dot(root * quadratic.gradient.head(count)),
          .regression = root.transpose() * spanned,
          .log_odds_against = ComputeOmissionLogOdds(candidate.monomial.term, ListAddedTerms()) +
                              std::log(std::max(static_cast<double>(signals.size()) / 2, 1.0)),
          .prior_variance = signal / sum};
      if (!(column.unexplained > kMinUnspannedFraction * sum)) continue;
      const OmissionEffect effect = AssessOmission(column, errors, signal);
      omission_variances += effect.variances;
      const double chi_square = std::pow(column.residual_product, 2) / column.unexplained;
      // Beyond that of a cubic term, its improbability raises the threshold.
      const double threshold =
          min_z_score_ * min_z_score_ + 2 * std::max(column.log_odds_against - 2.5, 0.0);
      if (chi_square < threshold && !effect.is_needed) continue;
      best = std::max(best, {chi_square >= threshold, chi_square - 2 * column.log_odds_against, i,
                             1 / std::sqrt(column.unexplained)});
    }
    const auto [is_significant, score, index, error] = best;
    if (index < 0 || !allows_change || count >= static_cast<Index>(kMaxFormParameterCount))
      return false;
    candidates_[index].is_needed = !is_significant;
    Add(index, error);
    return true;
  }

  std::vector<Term> ListAddedTerms() const {
    std::vector<Term> terms;
    for (const Index index : added_) terms.push_back(candidates_[index].monomial.term);
    return terms;
  }

  void Add(Index index, double standard_error) {
    FormIterate& iterate = fit_.iterate;
    const Index count = iterate.values.size() + 1;
    iterate.values.conservativeResizeLike(Vector::Zero(count));
    iterate.units.conservativeResizeLike(Vector::Constant(count, standard_error));
    iterate.magnitudes.conservativeResizeLike(Vector::Constant(count, 100 * standard_error));
    added_.push_back(index);
    UpdateForm();
  }

  bool Remove(Index parameter) {
    FormIterate& iterate = fit_.iterate;
    std::vector<Index> kept = ListIndices(0, iterate.values.size());
    kept.erase(kept.begin() + parameter);
    for (Vector* vector : {&iterate.values, &iterate.units, &iterate.magnitudes})
      *vector = Vector((*vector)(kept));
    added_.erase(added_.begin() + (parameter - std::ssize(given_form_.parameter_names)));
    UpdateForm();
    return true;
  }

  // The new parameters are c1, c2..., without the names that are taken.
  void UpdateForm() {
    ParametricForm& form = fit_.iterate.form = given_form_;
    std::vector<std::string> quoted_names;
    for (const std::string& name : form.input_names)
      quoted_names.push_back(QuoteEquationName(name));
    int number = 0;
    for (const Index index : added_) {
      std::string name;
      do {
        name = fmt::format("c{}", ++number);
      } while (std::ranges::count(form.parameter_names, name) +
                   std::ranges::count(form.input_names, name) >
               0);
      const Expression& monomial = candidates_[index].monomial.expression;
      FormEquation& equation = form.drifts[candidates_[index].coordinate];
      equation.function =
          equation.function + MakeParameter(std::ssize(form.parameter_names)) * monomial;
      equation.text += " + " + name;
      if (monomial != MakeNumber(1))
        equation.text += "*" + FormatExpression(monomial, quoted_names, Notation::kPlain);
      form.parameter_names.push_back(name);
    }
  }

  const FilterProblem& problem_;
  double min_z_score_;
  FormFit& fit_;
  ParametricForm given_form_;
  std::vector<AddableTerm> candidates_;  // By coordinate.
  std::vector<Index> added_;             // Their parameters follow the caller's.
};

}  // namespace

Vector SelectAddedTerms(const FilterProblem& problem, double min_z_score, FormFit& fit) {
  return AddedTermSelector(problem, min_z_score, fit).Select();
}

}  // namespace driftfield
