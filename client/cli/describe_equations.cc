#include "client/cli/describe_equations.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "client/cli/text_layout.h"
#include "client/tables/text.h"

namespace driftfield::cli {
namespace {

std::string FormatParameterValue(const Parameter& parameter) {
  const std::string text = FormatWithError(parameter.value, parameter.standard_error);
  return text.starts_with('(') ? text.substr(1, text.size() - 2) : text;
}

std::string DescribeTermSum(const std::string& left_side, const std::vector<EquationTerm>& terms) {
  std::vector<std::string> parts = {left_side};
  std::string notes;
  for (const EquationTerm& term : terms) {
    const char* sign = term.coefficient < 0 ? "- " : parts.size() > 1 ? "+ " : "";
    parts.push_back(sign + FormatWithError(std::abs(term.coefficient), term.standard_error) +
                    (term.term == "1"              ? ""
                     : term.term.starts_with("1/") ? " / " + term.term.substr(2)
                                                   : " " + term.term));
    std::vector<std::string> values;
    for (const Parameter& parameter : term.parameters)
      values.push_back(parameter.name + " = " + FormatParameterValue(parameter));
    if (!values.empty())
      notes += FormatParagraph(fmt::format("in {}: {}", term.term, absl::StrJoin(values, ", ")), 6);
  }
  return WrapWords(parts, 2, std::min<std::size_t>(CountCodePoints(left_side) + 3, 24)) + notes;
}

bool HasFittedShape(const Equation& equation) {
  const auto has_parameters = [](const EquationTerm& term) { return !term.parameters.empty(); };
  return std::ranges::any_of(equation.terms, has_parameters) ||
         std::ranges::any_of(equation.diffusion_terms, has_parameters);
}

nlohmann::ordered_json FormatParametersAsJson(const std::vector<Parameter>& parameters) {
  auto array = nlohmann::ordered_json::array();
  for (const auto& [name, value, standard_error] : parameters)
    array.push_back({{"name", name}, {"value", value}, {"standard_error", standard_error}});
  return array;
}

nlohmann::ordered_json FormatTermsAsJson(const std::vector<EquationTerm>& terms) {
  auto array = nlohmann::ordered_json::array();
  for (const EquationTerm& term : terms) {
    array.push_back({{"term", term.term},
                     {"coefficient", term.coefficient},
                     {"standard_error", term.standard_error},
                     {"parameters", FormatParametersAsJson(term.parameters)}});
  }
  return array;
}

nlohmann::ordered_json FormatFormulaAsJson(const Formula& formula) {
  return {{"sympy", formula.sympy}, {"latex", formula.latex}, {"given", formula.given}};
}

nlohmann::ordered_json FormatNumberOrNull(const std::optional<double>& value) {
  return value ? nlohmann::ordered_json(*value) : nullptr;
}

}  // namespace

std::string DescribeDriftFormula(const std::string& left_side, const Equation& equation) {
  if (equation.drift_formula.given.empty() && !equation.terms.empty())
    return DescribeTermSum(left_side, equation.terms);
  const std::string right_side =
      !equation.drift_formula.given.empty() ? equation.drift_formula.given
      : equation.closed_form                ? "0 (no term is significantly different from zero)"
      : equation.inputs.empty()             ? "a smooth function"
                                : "a smooth function of " + tables::FormatList(equation.inputs);
  return FormatParagraph(left_side + " " + right_side, 2);
}

std::string DescribeDiffusionFormulas(const Description& model) {
  std::string text;
  for (const Equation& equation : model.equations) {
    if (const std::string& given = equation.diffusion_formula.given; !given.empty()) {
      text +=
          FormatParagraph(fmt::format("D of {} = G^2/2, with G = {}", equation.subject, given), 2);
    } else if (!equation.diffusion_terms.empty()) {
      text += DescribeTermSum(fmt::format("D of {} =", equation.subject), equation.diffusion_terms);
    }
  }
  if (!text.empty()) text = "Diffusion:\n" + text;
  if (!std::ranges::any_of(model.equations, HasFittedShape)) return text;
  return text + FormatParagraph(
                    "These formulas agree with the estimate within its errors, as those with other "
                    "functions may. --drift-equation and --diffusion-equation test a form.",
                    2);
}

std::string DescribeFormParameters(const Description& model) {
  if (!model.equation_test || !model.log_likelihood) return "";
  std::vector<std::vector<std::string>> rows;
  for (const Parameter& parameter : model.parameters)
    rows.push_back({parameter.name, FormatParameterValue(parameter)});
  const EquationTest& test = *model.equation_test;
  const std::string parts = test.drift_p_value && test.diffusion_p_value
                                ? fmt::format(" (drift {:.2g}, diffusion {:.2g})",
                                              *test.drift_p_value, *test.diffusion_p_value)
                                : "";
  return (rows.empty() ? "" : "Parameters (\u00B1 one standard error):\n" + FormatTable(rows)) +
         FormatParagraph(fmt::format("Log-likelihood: {:.2f}, and {:.2f} for the free form.",
                                     *model.log_likelihood, test.free_log_likelihood)) +
         FormatParagraph(fmt::format("Test of the given form against the free one: p = {:.2g}{}.",
                                     test.p_value, parts));
}

void AddFormulasToJson(const Equation& equation, nlohmann::ordered_json& json) {
  json["terms"] = FormatTermsAsJson(equation.terms);
  json["diffusion_terms"] = FormatTermsAsJson(equation.diffusion_terms);
  json["drift_formula"] = FormatFormulaAsJson(equation.drift_formula);
  json["diffusion_formula"] = FormatFormulaAsJson(equation.diffusion_formula);
}

void AddFormResultsToJson(const Description& model, nlohmann::ordered_json& json) {
  json["parameters"] = FormatParametersAsJson(model.parameters);
  json["log_likelihood"] = FormatNumberOrNull(model.log_likelihood);
  json["equation_test"] = nullptr;
  if (const std::optional<EquationTest>& test = model.equation_test) {
    json["equation_test"] = {{"p_value", test->p_value},
                             {"drift_p_value", FormatNumberOrNull(test->drift_p_value)},
                             {"diffusion_p_value", FormatNumberOrNull(test->diffusion_p_value)},
                             {"free_log_likelihood", test->free_log_likelihood}};
  }
}

std::string ExportFormulas(const Description& model, bool is_latex) {
  if (model.options.method == Method::kPaper || !model.solver_summary) {
    throw Error(ErrorCode::kFailedPrecondition,
                "this model has no formulas, since the paper's method or version 0.1.0 fitted it; "
                "fit it again with the default method");
  }
  const auto lacks_formula = [](const Equation& equation) {
    return !equation.terms.empty() && equation.drift_formula.sympy.empty();
  };
  if (std::ranges::any_of(model.equations, lacks_formula)) {
    throw Error(ErrorCode::kFailedPrecondition,
                "the formulas of a group are not exported; `drift show` without --sympy or --latex "
                "prints its terms");
  }
  std::string text;
  for (const Equation& equation : model.equations) {
    for (const bool is_drift : {true, false}) {
      const Formula& formula = is_drift ? equation.drift_formula : equation.diffusion_formula;
      const std::string name = (is_drift ? "drift_" : "diffusion_") + equation.subject;
      const std::string line = formula.sympy.empty() ? fmt::format("{} {} has no closed form",
                                                                   is_latex ? '%' : '#', name)
                               : is_latex            ? formula.latex
                                                     : name + " = " + formula.sympy;
      text += tables::EscapeText(line) + '\n';
    }
  }
  return text;
}

}  // namespace driftfield::cli
