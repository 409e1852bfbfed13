#include "core/formulas/formula_search.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "core/expression/formatting.h"
#include "core/formulas/shapes.h"
#include "core/formulas/subset_fit.h"

namespace driftfield {
namespace {

constexpr std::size_t kMaxPolynomialTermCount = 14;
constexpr std::size_t kMaxShapeCount = 4;
// For a polynomial in place of other terms.
constexpr int kMaxSlotDegree = 3;
constexpr int kMaxSubstituteInputCount = 3;
constexpr std::size_t kMaxSubstituteTermCount = 6;

// In chi-square, beside the cost of its parameters.
constexpr double kShapeChiSquareCost = 3;
constexpr double kFixedParameterLogOdds = 1.5;  // Against its having another value.
// Of a parameter's scale. With a larger error, the data do not determine the shape.
constexpr double kMaxRelativeParameterError = 3;
// The limit on the chi-square between a formula and the estimate is this offset, plus this factor
// times that of the estimate's own errors, plus this fraction of the function's.
constexpr double kAgreementOffset = 8;
constexpr double kAgreementFactor = 1.5;
constexpr double kAgreementFraction = 1e-8;

struct FormulaFit {
  std::vector<FormulaTerm> terms;
  Vector whitened_values;
  double score = 0;  // The chi-square plus the costs, up to a constant.
};

Matrix JoinColumns(Matrix left, const Matrix& right) {
  if (left.size() == 0) return right;
  left.conservativeResize(Eigen::NoChange, left.cols() + right.cols());
  if (right.size() > 0) left.rightCols(right.cols()) = right;
  return left;
}

Matrix JoinShapeColumns(const FunctionData& data, const std::vector<FormulaShape>& shapes) {
  Matrix columns;
  for (const FormulaShape& shape : shapes)
    columns = JoinColumns(std::move(columns), shape.ComputeColumns(data));
  return columns;
}

class FormulaSearch {
 public:
  explicit FormulaSearch(const EstimatedFunction& function)
      : function_(function),
        prior_(function.input_map),
        data_(function.input_map, function.samples, function.equations),
        parameter_cost_(function.min_z_score * function.min_z_score) {
    for (const Term& term : function.selected_terms) used_inputs_ |= prior_.GetInputs(term);
  }

  // Eliminates among `polynomials`, and then restores the terms that are needed.
  std::optional<FormulaFit> Fit(std::vector<Term> polynomials,
                                std::vector<FormulaShape> shapes) const {
    std::optional<SubsetFit> fit(std::in_place, data_, polynomials,
                                 JoinShapeColumns(data_, shapes));
    fit->RemoveInsignificant(function_.min_z_score);
    std::vector<UserMonomial> kept = fit->ListKeptMonomials();
    if (kept.empty() && shapes.empty()) return FormulaFit{{}, Vector::Zero(data_.target().size())};
    for (bool is_first = true; kept.size() <= kMaxPolynomialTermCount; is_first = false) {
      if (!is_first || !shapes.empty()) {
        fit.emplace(data_, polynomials, Matrix()).KeepOnly(kept);
      }
      if (!shapes.empty()) {
        if (!RefineShapes(data_, fit->ComputeBasis(), shapes)) return {};
        fit.emplace(data_, polynomials, JoinShapeColumns(data_, shapes)).KeepOnly(kept);
      }
      Vector variances = fit->ComputeStandardErrors().cwiseAbs2();
      const std::optional<UserMonomial> needed = AddOmittedMonomials(*fit, polynomials, variances);
      if (!needed || kept.size() == kMaxPolynomialTermCount)
        return Summarize(*fit, polynomials, shapes, std::move(variances));
      AddMissingTerms({needed->term}, polynomials);
      kept.push_back(*needed);
    }
    return {};
  }

  // With a shape in place of each of `slots`.
  std::optional<FormulaFit> FitShapes(const std::vector<Term>& slots) const {
    std::vector<Term> polynomials = ListBaseTerms(1);
    for (const Term& term : function_.selected_terms) {
      if (IsPolynomial(term)) AddMissingTerms({term}, polynomials);
    }
    const FunctionData coarse = MakeCoarseData();
    std::vector<Matrix> columns;
    for (const Term& slot : slots)
      columns.push_back(coarse.Whiten(EvaluateBasis({slot}, coarse.features())));
    std::vector<std::optional<FormulaShape>> chosen(slots.size());
    // The first of a pair is chosen again beside the other's shape, and if it changes, so is that.
    std::size_t visit_count = slots.size() + (slots.size() == 2);
    for (std::size_t visit = 0; visit < visit_count; ++visit) {
      const std::size_t i = visit % slots.size();
      Matrix others;
      for (std::size_t j = 0; j < slots.size(); ++j) {
        if (j != i) others = JoinColumns(std::move(others), columns[j]);
      }
      // Beside other shapes, a polynomial may be the best function for this slot.
      std::vector<Term> extended = polynomials;
      AddMissingTerms(ListBaseTerms(kMaxSlotDegree, prior_.GetInputs(slots[i])), extended);
      SubsetFit polynomial_fit(coarse, extended, others);
      polynomial_fit.RemoveInsignificant(function_.min_z_score);
      double best_score = slots.size() > 1 ? Score(polynomial_fit) - kShapeChiSquareCost : HUGE_VAL;
      const Expression previous = std::exchange(chosen[i], {}).value_or(FormulaShape{}).function;
      columns[i] = {};
      for (const FormulaShape& shape :
           ProposeShapes(coarse, slots[i], SubsetFit(coarse, polynomials, others).ComputeBasis(),
                         parameter_cost_)) {
        const Matrix own = shape.ComputeColumns(coarse);
        SubsetFit fit(coarse, polynomials, JoinColumns(others, own));
        fit.RemoveInsignificant(function_.min_z_score);
        // A later shape must be clearly better than an equivalent one.
        if (const double score = Score(fit); score < best_score - 0.5) {
          best_score = score;
          chosen[i] = shape;
          columns[i] = own;
        }
      }
      if (visit == slots.size() && chosen[i].value_or(FormulaShape{}).function != previous)
        ++visit_count;
      if (!chosen[i]) polynomials = std::move(extended);
    }
    std::vector<FormulaShape> shapes;
    for (const std::optional<FormulaShape>& shape : chosen) {
      if (shape) shapes.push_back(*shape);
    }
    if (shapes.empty()) return {};
    if (!RefineShapes(coarse, SubsetFit(coarse, polynomials, {}).ComputeBasis(), shapes)) return {};
    return Fit(std::move(polynomials), std::move(shapes));
  }

  std::optional<FormulaFit> FitSubstitutePolynomial(int degree) const {
    if (std::popcount(used_inputs_) > kMaxSubstituteInputCount) return {};
    std::optional<FormulaFit> fit = Fit(ListBaseTerms(degree), {});
    return fit && fit->terms.size() <= kMaxSubstituteTermCount ? fit : std::nullopt;
  }

  // The best of those that agree with the estimate.
  std::optional<std::vector<FormulaTerm>> Choose(
      const std::vector<std::optional<FormulaFit>>& fits) const {
    const Vector estimate = data_.Whiten(function_.estimate(data_.features()));
    const double limit = kAgreementOffset + kAgreementFraction * estimate.squaredNorm() +
                         kAgreementFactor * function_.error_chi_square;
    const FormulaFit* best = nullptr;
    for (const std::optional<FormulaFit>& fit : fits) {
      if (fit && !fit->terms.empty() && (fit->whitened_values - estimate).squaredNorm() < limit &&
          (best == nullptr || fit->score < best->score))
        best = &*fit;
    }
    return best != nullptr ? std::optional(best->terms) : std::nullopt;
  }

 private:
  // Of the inputs in use.
  std::vector<Term> ListBaseTerms(int max_degree, InputSet inputs = ~InputSet{0}) const {
    std::vector<Term> terms = prior_.MakeBaseTerms();
    std::erase_if(terms, [&](const Term& term) {
      return GetPolynomialDegree(term) > max_degree ||
             (prior_.GetInputs(term) & ~(inputs & used_inputs_)) != 0;
    });
    return terms;
  }

  // Comparing shapes needs far fewer points than estimating their parameters.
  FunctionData MakeCoarseData() const {
    if (function_.equations != nullptr) return data_;
    Vector axis_weights = Vector::Constant(prior_.feature_count(), 1e-6);
    axis_weights(prior_.GetFeatures(used_inputs_)).setOnes();
    return {function_.input_map, Rebin(function_.samples, function_.estimate,
                                       std::popcount(used_inputs_) > 2 ? 9 : 8, axis_weights)};
  }

  double Score(const SubsetFit& fit) const {
    return parameter_cost_ * static_cast<double>(fit.ComputeCoefficients().size()) -
           fit.ComputeSignal();
  }

  // Adds to `variances` the effects of the monomials that are not in the fit, and returns the most
  // probable of those that are needed.
  std::optional<UserMonomial> AddOmittedMonomials(const SubsetFit& fit, std::vector<Term> terms,
                                                  Vector& variances) const {
    // A higher power that is this well spanned gives the same function, in other coefficients.
    constexpr double kMinUnexplainedFraction = 0.01;
    AddDivisors(terms);
    const std::size_t selected_count = terms.size();
    AddMissingTerms(ListBaseTerms(function_.substitute_degrees.front()), terms);
    AddMissingTerms(prior_.MakeLinearTerms(), terms);
    std::vector<UserMonomial> omitted = ListUserMonomials(terms, function_.input_map);
    std::vector<Term> kept_terms;
    int max_degree = 0;
    for (const UserMonomial& kept : fit.ListKeptMonomials()) {
      std::erase_if(omitted,
                    [&](const auto& other) { return other.expression == kept.expression; });
      kept_terms.push_back(kept.term);
      max_degree = std::max(max_degree, GetPolynomialDegree(kept.term));
    }
    Matrix values(data_.inputs().rows(), std::ssize(omitted));
    for (Index j = 0; j < values.cols(); ++j)
      values.col(j) = EvaluateExpression(omitted[j].expression, data_.inputs());
    std::vector<OmittedColumn> columns = fit.DescribeOmitted(data_.Whiten(values));

    const Vector standard_errors = fit.ComputeStandardErrors();
    const double signal = fit.ComputeSignal();
    std::optional<UserMonomial> needed;
    double max_probability = 0;
    for (std::size_t j = 0; j < columns.size(); ++j) {
      OmittedColumn& column = columns[j];
      const Term& term = omitted[j].term;
      if (GetPolynomialDegree(term) > max_degree &&
          column.unexplained < kMinUnexplainedFraction * column.sum_of_squares)
        continue;
      // Each of many candidates is less probable, and any may be as large as the whole function.
      column.log_odds_against = ComputeOmissionLogOdds(term, kept_terms);
      if (column.log_odds_against > 0)
        column.log_odds_against += std::log(std::max(prior_.input_count() / 2.0, 1.0));
      column.prior_variance = signal / column.sum_of_squares;
      const OmissionEffect effect = AssessOmission(column, standard_errors, signal);
      variances += effect.variances;
      // A nonlinear term that the regression did not select is not in the estimate either.
      const bool is_eligible = IsLinear(term) || FindTerm(term, terms) < selected_count;
      if (!is_eligible || !effect.is_needed || effect.probability <= max_probability) continue;
      max_probability = effect.probability;
      needed = omitted[j];
    }
    return needed;
  }

  // A shape's columns have the coefficients A and A times the parameters' changes.
  std::optional<FormulaFit> Summarize(const SubsetFit& fit, const std::vector<Term>& polynomials,
                                      const std::vector<FormulaShape>& shapes,
                                      Vector variances) const {
    const std::vector<UserMonomial> monomials = fit.ListKeptMonomials();
    // The coefficients are those for the parameters as they stand, without a further step.
    std::optional<SubsetFit> exact;
    if (!shapes.empty()) {
      Matrix values(data_.inputs().rows(), std::ssize(shapes));
      for (Index i = 0; i < values.cols(); ++i)
        values.col(i) = EvaluateExpression(shapes[i].Bind(), data_.inputs());
      exact.emplace(data_, polynomials, data_.Whiten(values)).KeepOnly(monomials);
    }
    const Vector coefficients = (exact ? *exact : fit).ComputeCoefficients();
    const Vector amplitudes = coefficients.tail(std::ssize(shapes));
    std::vector<Index> first_columns;
    Index first = std::ssize(monomials);
    for (const FormulaShape& shape : shapes) {
      first_columns.push_back(std::exchange(first, first + 1 + std::ssize(shape.free_indices)));
      for (Index k = 0; k < shape.values.size(); ++k) {
        if (std::ranges::count(shape.free_indices, k) > 0) continue;
        OmittedColumn column = fit.DescribeOmitted(shape.ComputeDerivative(data_, k)).front();
        column.log_odds_against = kFixedParameterLogOdds;
        column.prior_variance =
            std::pow(amplitudes[std::ssize(first_columns) - 1] * shape.scales[k], 2);
        variances += AssessOmission(column, fit.ComputeStandardErrors(), 0).variances;
      }
    }
    const Vector errors = variances.cwiseSqrt();
    FormulaFit result{{},
                      (exact ? *exact : fit).ComputeWhitenedValues(),
                      Score(fit) + kShapeChiSquareCost * static_cast<double>(shapes.size())};
    for (Index i = 0; i < std::ssize(monomials); ++i)
      result.terms.push_back({monomials[i].expression, coefficients[i], errors[i]});
    for (std::size_t i = 0; i < shapes.size(); ++i) {
      Index column = first_columns[i];
      FormulaTerm& term = result.terms.emplace_back(
          FormulaTerm{shapes[i].Bind(), amplitudes[static_cast<Index>(i)], errors[column]});
      for (const Index k : shapes[i].free_indices) {
        term.parameters.push_back({shapes[i].names[k], shapes[i].values[k],
                                   errors[++column] / std::abs(term.coefficient)});
        if (!(term.parameters.back().standard_error <
              kMaxRelativeParameterError * shapes[i].scales[k]))
          return {};
      }
    }
    return result;
  }

  const EstimatedFunction& function_;
  Prior prior_;
  FunctionData data_;
  double parameter_cost_;
  InputSet used_inputs_ = 0;
};

// A ridge function or a kernel term on one feature, and of no angle.
bool CanBecomeShape(const Term& term, const InputMap& input_map) {
  const auto is_angle = [&](int feature) {
    return feature != kNoFeature &&
           input_map.inputs[FindInputOfFeature(input_map, feature)].periodic;
  };
  const bool is_curve =
      term.kind == Term::Kind::kKernels && term.subset.size() == 1 && term.monomial == kConstant;
  return (term.kind == Term::Kind::kRidge || is_curve) &&
         std::ranges::none_of(term.subset, is_angle) && !is_angle(term.monomial[0]);
}

}  // namespace

std::optional<std::vector<FormulaTerm>> FindFormula(const EstimatedFunction& function) {
  const std::vector<Term>& selected = function.selected_terms;
  const auto is_known = [](const Term& term) {
    return IsPolynomial(term) || term.kind == Term::Kind::kRidge ||
           term.kind == Term::Kind::kKernels;
  };
  if (selected.size() > kMaxPolynomialTermCount || !std::ranges::all_of(selected, is_known))
    return {};
  const FormulaSearch search(function);
  if (std::ranges::all_of(selected, IsPolynomial)) {
    const std::optional<FormulaFit> fit = search.Fit(selected, {});
    return fit ? std::optional(fit->terms) : std::nullopt;
  }
  // Several terms of the same inputs often stand for one function of another family.
  std::vector<Term> slots, distinct_slots;
  for (const Term& term : selected) {
    if (!CanBecomeShape(term, function.input_map)) continue;
    slots.push_back(term);
    if (std::ranges::count(distinct_slots, term.subset, &Term::subset) == 0)
      distinct_slots.push_back(term);
  }
  std::vector<std::optional<FormulaFit>> fits;
  for (const int degree : function.substitute_degrees)
    fits.push_back(search.FitSubstitutePolynomial(degree));
  if (!slots.empty() && distinct_slots.size() <= kMaxShapeCount)
    fits.push_back(search.FitShapes(distinct_slots));
  if (auto terms = search.Choose(fits)) return terms;
  if (slots.size() == distinct_slots.size() || slots.size() > kMaxShapeCount) return {};
  return search.Choose({search.FitShapes(slots)});
}

Expression SumFormulaTerms(const std::vector<FormulaTerm>& terms) {
  Expression sum = MakeNumber(0);
  for (const FormulaTerm& term : terms) sum = sum + MakeNumber(term.coefficient) * term.function;
  return sum;
}

Formula FormatFormula(const Expression& function, const std::vector<std::string>& input_names,
                      std::string_view symbol, const std::string& subject) {
  return {FormatExpression(function, input_names, Notation::kSympy),
          fmt::format("{}_{{{}}} = {}", symbol,
                      FormatExpression(MakeVariable(0), {subject}, Notation::kLatex),
                      FormatExpression(function, input_names, Notation::kLatex))};
}

}  // namespace driftfield
