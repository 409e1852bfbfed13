#include "client/cli/each_table.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "client/cli/console.h"
#include "client/cli/describe.h"
#include "client/cli/parameter_flags.h"
#include "client/tables/csv_writer.h"
#include "client/tables/text.h"

namespace driftfield::cli {
namespace {

// The cells by column name. The Python package's _each_table.py makes the same table.
using TableRow = nlohmann::ordered_json;

std::string FormatEquation(const Equation& equation, const std::string& coordinate) {
  std::string text = fmt::format("d{}/dt =", coordinate);
  if (!equation.drift_formula.given.empty()) return text + " " + equation.drift_formula.given;
  if (!equation.closed_form) return text + " f(" + absl::StrJoin(equation.inputs, ", ") + ")";
  if (equation.terms.empty()) return text + " 0";
  for (const EquationTerm& term : equation.terms) {
    const bool is_first = &term == equation.terms.data();
    text += is_first ? " " : term.coefficient < 0 ? " - " : " + ";
    text += fmt::format("{:.6g}", is_first ? term.coefficient : std::abs(term.coefficient));
    if (term.term != "1") text += "*" + term.term;
  }
  return text;
}

// Under a structure a coordinate has its unit's equation, and at order 2 its velocity's.
TableRow MakeTableRow(const LabelFit& fit, Index coordinate_index) {
  const Description& model = fit.description;
  const System& system = model.system;
  const Index index = coordinate_index + (model.order == 2 ? system.dimension() / 2 : 0);
  const bool is_fitted = fit.error.empty();
  const Equation equation =
      is_fitted
          ? model.equations.at(system.structure.empty() ? index : system.structure.unit[index])
          : Equation();
  const std::string& coordinate = system.coordinates[coordinate_index].name;

  std::vector<std::string> verdicts;
  for (const Verdict& verdict : model.verdicts) {
    const auto concerns = [&](const std::string& name) {
      return std::ranges::count(verdict.subjects, name) > 0;
    };
    if (verdict.subjects.empty() || concerns(coordinate) || concerns(equation.subject))
      verdicts.emplace_back(GetVerdictKindName(verdict.kind));
  }
  TableRow terms = TableRow::object();
  for (const EquationTerm& term : equation.terms)
    terms[term.term] = TableRow::array({term.coefficient, term.standard_error});
  TableRow parameters;
  for (const Parameter& parameter : model.parameters)
    parameters[parameter.name] = TableRow::array({parameter.value, parameter.standard_error});
  const auto if_fitted = [&](const auto& value) {
    return is_fitted ? TableRow(value) : TableRow();
  };
  const Equation& observed =
      is_fitted && model.order == 2 ? model.equations[coordinate_index] : equation;
  return {{"label", fit.label},
          {"coordinate", coordinate},
          {"error", fit.error},
          {"mean_diffusion", if_fitted(equation.mean_diffusion)},
          {"equation", is_fitted ? FormatEquation(equation, system.coordinates[index].name) : ""},
          {"verdicts", absl::StrJoin(verdicts, " ")},
          {"relative_error",
           model.has_standard_errors ? TableRow(equation.relative_error) : TableRow()},
          {"explained_share", if_fitted(equation.explained_share)},
          {"state_dependent_diffusion", if_fitted(int{equation.state_dependent_diffusion})},
          {"measurement_variance", if_fitted(observed.measurement_variance)},
          {"noise_correlation_time", if_fitted(observed.noise_correlation_time)},
          {"order", if_fitted(model.order)},
          {"rows", model.rows},
          {"tracks", if_fitted(model.tracks)},
          {"steps", if_fitted(model.steps)},
          {"terms", equation.closed_form ? terms : TableRow()},
          {"parameters", parameters},
          {"model", fit.model_id}};
}

std::string FormatCsvCell(const TableRow& cell) {
  if (cell.is_null()) return "";
  if (cell.is_number()) return tables::FormatCsvNumber(cell.get<double>());
  const std::string text = cell.is_string() ? cell.get<std::string>() : cell.dump();
  // A label such as -1.5 is a number to a spreadsheet too, and not a formula.
  return text.find_first_not_of("0123456789.", text.starts_with('-')) == text.npos
             ? text
             : tables::FormatCsvText(tables::EscapeText(text));
}

}  // namespace

void PrintLabelFits(std::vector<LabelFit> fits, bool as_json) {
  std::string text;
  std::vector<const LabelFit*> failures;
  for (LabelFit& fit : fits) {
    fit.error = RewriteParametersAsFlags(fit.error);
    if (!fit.error.empty()) failures.push_back(&fit);
    const Index coordinate_count = fit.description.GetObservedSystem().dimension();
    for (Index i = 0; i < coordinate_count; ++i) {
      const TableRow row = MakeTableRow(fit, i);
      if (as_json) {
        text += (text.empty() ? "[\n" : ",\n") + row.dump(-1, ' ', /*ensure_ascii=*/true);
        continue;
      }
      std::vector<std::string> names, cells;
      for (const auto& [name, cell] : row.items()) {
        names.push_back(name);
        cells.push_back(FormatCsvCell(cell));
      }
      if (text.empty()) text = absl::StrJoin(names, ",") + '\n';
      text += absl::StrJoin(cells, ",") + '\n';
    }
  }
  PrintResult(as_json ? text + "\n]\n" : text);
  if (failures.empty()) return;
  const std::string message = fmt::format(
      "{} of {} failed; the first is {}: {}", tables::FormatInteger(std::ssize(failures)),
      tables::FormatCount(std::ssize(fits), "fit"), tables::QuoteText(failures[0]->label),
      failures[0]->error);
  if (failures.size() == fits.size()) throw Error(ErrorCode::kFailedPrecondition, message);
  PrintNotice(message);
}

}  // namespace driftfield::cli
