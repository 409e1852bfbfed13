#include "core/estimation/equations.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/data/covariates.h"
#include "core/expression/formatting.h"
#include "core/formulas/formula_search.h"
#include "core/formulas/user_polynomials.h"
#include "core/numerics/sampling.h"

namespace driftfield {
namespace {

// The sum over the samples of the weight times the squared standard error, from some of them.
double EstimateErrorChiSquare(const BinnedSamples& samples, const Uncertainty& uncertainty) {
  constexpr Index kMaxPointCount = 256;
  std::vector<Index> rows(std::min(samples.size(), kMaxPointCount));
  for (Index i = 0; i < std::ssize(rows); ++i)
    rows[i] = ComputeStratifiedIndex(i, std::ssize(rows), samples.size());
  Vector errors(std::ssize(rows));
  uncertainty.Evaluate(Matrix(samples.features(rows, Eigen::all)), errors);
  const Vector weights = ComputeCappedWeights(samples)(rows);
  return static_cast<double>(samples.size()) * weights.cwiseProduct(errors.cwiseAbs2()).mean();
}

// Each coefficient's error is widened by `relative_error` times its value.
std::vector<EquationTerm> ReportTerms(const std::vector<FormulaTerm>& terms,
                                      const std::vector<std::string>& names,
                                      double relative_error) {
  std::vector<EquationTerm> reported;
  for (const FormulaTerm& term : terms) {
    reported.push_back({FormatExpression(term.function, names, Notation::kPlain), term.coefficient,
                        std::hypot(term.standard_error, relative_error * term.coefficient),
                        term.parameters});
  }
  return reported;
}

// Adds the error of the jumps' mean to the constant, and removes it if it is then insignificant.
void AddJumpErrorToConstant(const ErrorBudget& errors, double min_z_score,
                            std::vector<FormulaTerm>& terms) {
  const auto error = std::ranges::find(errors, ErrorSource::kJumpSizes, &ErrorComponent::source);
  const auto constant = std::ranges::find(terms, MakeNumber(1), &FormulaTerm::function);
  if (error == errors.end() || constant == terms.end()) return;
  constant->standard_error = std::hypot(constant->standard_error, error->uncertainty.factor.norm());
  if (std::abs(constant->coefficient) < min_z_score * constant->standard_error)
    terms.erase(constant);
}

void ExtractDriftFormula(const FittedOutput& output, const Uncertainty& uncertainty,
                         double min_z_score, Equation& equation) {
  const std::vector<Term>& selected = output.drift.reported_terms;
  const Prior prior(output.input_map);
  InputSet used_inputs = 0;
  for (const Term& term : selected) used_inputs |= prior.GetInputs(term);
  const Expansion& mean = output.drift.mean;
  BinnedSamples samples = output.drift_samples;
  std::optional<GivenEquations> equations;
  if (output.drift_equations != nullptr) {
    samples.targets = mean.Evaluate(samples.features);
    equations = *output.drift_equations;
    equations->moments -=
        equations->gram(Eigen::all, FindColumns(mean.terms, equations->terms)) * mean.coefficients;
  }
  if (auto terms =
          FindFormula({output.input_map, samples, equations ? &*equations : nullptr, selected,
                       [&](const Matrix& features) { return mean.Evaluate(features); },
                       EstimateErrorChiSquare(samples, uncertainty), min_z_score})) {
    double relative_bias = 0;
    for (const ErrorComponent& component : output.drift_errors)
      relative_bias = std::max(relative_bias, component.relative_bias);
    AddJumpErrorToConstant(output.drift_errors, min_z_score, *terms);
    const Expression sum = SumFormulaTerms(*terms);
    equation.closed_form = true;
    equation.terms = ReportTerms(*terms, output.input_names, relative_bias);
    equation.drift_formula = FormatFormula(sum, output.input_names, "V", output.name);
    for (const int input : ListLeaves(sum, Operation::kVariable))
      used_inputs |= InputSet{1} << input;
  }
  equation.inputs = SelectInputNames(used_inputs, output.input_names);
}

// The samples t of log D become the samples D (1 + t - log D) of D itself, whose mean level is that
// of the estimate.
void ExtractDiffusionFormula(const FittedOutput& output, double min_z_score, Equation& equation) {
  // The residuals' own variance depends on the state by about 1 / sqrt of this.
  constexpr double kMaxTotalWeight = 1e5;
  constexpr Index kMaxEffectiveColumnCount = 10;
  const RegressionState& state = *output.diffusion_state;
  if (state.candidates.models.empty()) return;
  const ScalarFunction evaluate = [&](const Matrix& features) -> Vector {
    return EvaluateDiffusion(output.log_diffusion, features).col(output.log_diffusion_output);
  };
  BinnedSamples samples = state.samples;
  const Eigen::ArrayXd diffusion = evaluate(samples.features);
  Eigen::ArrayXd excess = samples.targets.array() - diffusion.log();
  excess -= samples.weights.dot(excess.matrix()) / samples.weights.sum();
  samples.targets = diffusion * (1 + excess);
  samples.weights.array() *=
      std::min(1.0, kMaxTotalWeight / samples.weights.sum()) / diffusion.square();
  if (!std::isfinite(samples.weights.sum())) return;

  // Whatever log D's terms are, any curve may describe D along each of their inputs.
  const Prior prior(output.input_map);
  InputSet inputs = 0;
  Index column_count = 0;
  for (const ActiveTerm& active_term : state.candidates.models.front()) {
    inputs |= prior.GetInputs(state.candidates.terms[active_term.term]);
    column_count += state.candidates.terms[active_term.term].column_count();
  }
  std::vector<Term> curves = {Term{}};
  for (const int feature : prior.GetFeatures(inputs)) {
    curves.push_back(
        {.kind = Term::Kind::kRidge, .subset = {feature}, .parameters = Eigen::Vector2d(1, 0)});
  }
  const auto terms =
      FindFormula({output.input_map,
                   samples,
                   nullptr,
                   curves,
                   evaluate,
                   static_cast<double>(std::min(column_count, kMaxEffectiveColumnCount)),
                   min_z_score,
                   {2, 4}});
  if (!terms) return;
  equation.diffusion_terms = ReportTerms(*terms, output.input_names, 0);
  equation.diffusion_formula =
      FormatFormula(SumFormulaTerms(*terms), output.input_names, "D", output.name);
}

}  // namespace

// A season and a trend share the time's name, which is listed once.
std::vector<std::string> SelectInputNames(InputSet inputs, const std::vector<std::string>& names) {
  std::vector<std::string> selected;
  for (std::size_t j = 0; j < names.size(); ++j) {
    if (inputs >> j & 1 && std::ranges::count(selected, names[j]) == 0)
      selected.push_back(names[j]);
  }
  return selected;
}

Equation MakePositionEquation(const std::string& position, const std::string& velocity) {
  return {.subject = position,
          .inputs = {velocity},
          .terms = {{velocity, 1, 0}},
          .closed_form = true,
          .explained_share = 1,
          .drift_formula = FormatFormula(MakeVariable(0), {velocity}, "V", position),
          .diffusion_formula = FormatFormula(MakeNumber(0), {}, "D", position)};
}

Equation ExtractEquation(const FittedOutput& output, double min_z_score) {
  const Uncertainty uncertainty = CombineErrors(output.drift_errors);
  Equation equation;
  equation.subject = output.name;
  ExtractDriftFormula(output, uncertainty, min_z_score, equation);

  const Matrix& points = output.state_samples.features;
  const Vector& weights = output.state_samples.weights;
  equation.state_dependent_diffusion = output.has_state_dependent_diffusion;
  equation.mean_diffusion =
      weights.dot(
          EvaluateDiffusion(output.log_diffusion, points).col(output.log_diffusion_output)) /
      weights.sum();
  if (!output.has_state_dependent_diffusion) {
    equation.diffusion_formula =
        FormatFormula(MakeNumber(equation.mean_diffusion), {}, "D", output.name);
  } else if (output.diffusion_state != nullptr) {
    ExtractDiffusionFormula(output, min_z_score, equation);
  }
  equation.measurement_variance = output.measurement_variance;

  Vector standard_errors(points.rows());
  uncertainty.Evaluate(points, standard_errors);
  const Vector drift = output.drift.mean.Evaluate(points);
  const double drift_sum_of_squares = weights.dot(drift.cwiseAbs2());
  const double error_ratio = weights.dot(standard_errors.cwiseAbs2()) / drift_sum_of_squares;
  equation.relative_error = error_ratio < 1e12 ? std::sqrt(error_ratio) : 1e6;
  const double explained = drift_sum_of_squares / weights.sum() * std::pow(output.time_step, 2);
  if (explained > 0 && !(equation.closed_form && equation.terms.empty()))
    equation.explained_share = explained / (explained + output.mean_squared_prediction_error);
  return equation;
}

std::vector<std::string> ListUsedInputs(const CandidateModels& candidates,
                                        const InputMap& input_map,
                                        const std::vector<std::string>& input_names) {
  if (candidates.models.empty()) return {};
  const Prior prior(input_map);
  InputSet inputs = 0;
  for (const ActiveTerm& active_term : candidates.models.front())
    inputs |= prior.GetInputs(candidates.terms[active_term.term]);
  return SelectInputNames(inputs, input_names);
}

Matrix ConvertToUserUnits(const std::vector<Term>& terms, const InputMap& input_map,
                          const std::vector<std::string>& input_names,
                          std::vector<std::string>& names) {
  for (const UserMonomial& monomial : ListUserMonomials(terms, input_map))
    names.push_back(FormatExpression(monomial.expression, input_names, Notation::kPlain));
  return BuildUserUnitsTransform(terms, input_map);
}

std::vector<std::string> GetInputNames(const System& system, const Unit& unit) {
  std::vector<std::string> names;
  for (std::size_t j = 0; j < unit.input_map.inputs.size(); ++j) {
    names.push_back(unit.sites.size() > 1
                        ? fmt::format("u{}", j + 1)
                        : GetPointColumnName(system, unit.sites.front().inputs[j]));
  }
  return names;
}

std::string GetOutputName(const System& system, const SdeIterate& iterate, std::size_t unit,
                          std::size_t output) {
  if (!system.structure.empty()) return fmt::format("unit {}", unit);
  return system.coordinates[iterate.units[unit].sites.front().outputs[output]].name;
}

}  // namespace driftfield
