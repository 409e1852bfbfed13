#include "core/model/group_laws.h"

#include <algorithm>
#include <cmath>

#include "core/basis/basis_validation.h"
#include "core/basis/field_compiler.h"
#include "core/basis/field_sum.h"
#include "core/basis/term_list.h"
#include "core/data/system.h"
#include "core/errors.h"
#include "core/model/model_data.h"
#include "core/numerics/field_checks.h"
#include "driftfield/model.h"

namespace driftfield {
namespace {

Index FindGroup(const Description& description, std::string_view label) {
  if (!description.groups) {
    throw FailedPrecondition("the model has no groups, so it has no group '{:.80}'", label);
  }
  const std::vector<Group>& groups = description.groups->groups;
  const auto group = std::ranges::find(groups, label, &Group::label);
  if (group != groups.end()) return group - groups.begin();
  constexpr std::size_t kMaxListedCount = 8;
  std::string list;
  for (std::size_t i = 0; i < std::min(groups.size(), kMaxListedCount); ++i)
    list += fmt::format("{}'{:.80}'", i > 0 ? ", " : "", groups[i].label);
  if (groups.size() > kMaxListedCount)
    list += fmt::format(" and {} more", groups.size() - kMaxListedCount);
  throw Error(ErrorCode::kNotFound,
              fmt::format("the model has no group '{:.80}'; its values of '{}' are {}", label,
                          description.system.group, list));
}

void AddToOutput(const Expansion& addend, const Unit& unit, Index output, Field& field) {
  std::vector<Expansion> outputs(field.output_count(),
                                 {{MakeMonomialTerm(kConstant)}, Vector::Zero(1)});
  outputs[output] = addend;
  const Vector range = Vector::Ones(unit.input_map.feature_count());  // Polynomials need none.
  AddField(CompileField(outputs, -range, range), field);
}

// The coordinate's terms in the analysis are its p columns, and then log D.
void AddToEquation(const GroupAnalysis& analysis, Index group, Index first_term,
                   const CoordinateDepartures& departures, Equation& equation) {
  const double diffusion_factor = std::exp(departures.log_diffusions[group]);
  // The group's relative error of the level of D replaces the shared law's.
  const double shared_error = equation.mean_diffusion_se.value_or(0) / equation.mean_diffusion;
  const double group_error = std::hypot(departures.conditional_diffusion_error,
                                        departures.log_diffusion_error_factors[group]);
  equation.mean_diffusion *= diffusion_factor;
  equation.mean_diffusion_se = equation.mean_diffusion * group_error;
  for (EquationTerm& term : equation.diffusion_terms) {
    const double variance =
        std::pow(term.standard_error, 2) +
        std::pow(term.coefficient, 2) * (group_error * group_error - shared_error * shared_error);
    term.coefficient *= diffusion_factor;
    term.standard_error = diffusion_factor * std::sqrt(std::fmax(variance, 0));
  }
  equation.drift_formula = equation.diffusion_formula = {};  // They are those of the shared law.
  for (Index j = 0; equation.closed_form && j < departures.coefficients.cols(); ++j) {
    const std::string& name = analysis.terms[first_term + j].term;
    const double departure = analysis.departures(group, first_term + j);
    auto term = std::ranges::find(equation.terms, name, &EquationTerm::term);
    if (term == equation.terms.end() && departure == 0) continue;
    if (term == equation.terms.end()) term = equation.terms.insert(term, {name});
    term->coefficient += departure;
    term->standard_error = departures.equation_errors(group, j);
  }
}

void ValidateDepartures(const CoordinateDepartures& departures, const ModelData& model) {
  const Index group_count = std::ssize(model.description.groups->groups);
  CheckValue("unit", departures.unit, MakeIndexRange(std::ssize(model.units)));
  const Unit& unit = model.units[departures.unit];
  CheckValue("output", departures.output, MakeIndexRange(std::ssize(unit.uncertainty)));
  CheckElements("terms", departures.terms, [&](const Term& term, Index) {
    ValidateCompilableTerm(term, unit.input_map.feature_count());
    if (!IsPolynomial(term)) throw FieldError("kind", "another kind", "a polynomial");
  });
  const Index p = CountColumns(departures.terms);
  const Matrix& factor = unit.uncertainty[departures.output].factor;
  CheckSize("terms", p, 1, std::min(factor.rows(), factor.cols()));
  CheckMatrix("coefficients", departures.coefficients, group_count, p);
  CheckMatrix("error_factors", departures.error_factors, group_count, p * p);
  CheckMatrix("equation_errors", departures.equation_errors, group_count, p);
  CheckValue("conditional_diffusion_error", departures.conditional_diffusion_error, kNonNegative);
  CheckVector("log_diffusions", departures.log_diffusions, group_count, {-200, 200});
  CheckVector("log_diffusion_error_factors", departures.log_diffusion_error_factors, group_count);
}

void ValidateAnalysis(const GroupAnalysis& analysis, Index term_count) {
  const auto check_texts = [](const auto&... texts) {
    if (!(IsUtf8(texts) && ...)) throw FieldError("", "bytes that are not UTF-8", "UTF-8 text");
  };
  CheckElements("groups", analysis.groups,
                [&](const Group& group, Index) { check_texts(group.label); });
  CheckElements("terms", analysis.terms,
                [&](const GroupTerm& term, Index) { check_texts(term.coordinate, term.term); });
  CheckElements("differences", analysis.differences, [&](const GroupDifference& each, Index) {
    check_texts(each.first, each.second, each.coordinate, each.term);
  });
  CheckElements("variations", analysis.variations,
                [&](const GroupVariation& each, Index) { check_texts(each.coordinate); });
  CheckSize("terms", std::ssize(analysis.terms), term_count);
  CheckMatrix("departures", analysis.departures, std::ssize(analysis.groups), term_count);
  CheckMatrix("standard_errors", analysis.standard_errors, std::ssize(analysis.groups), term_count);
  CheckValue("test.drift_p_value", analysis.test.drift_p_value, {0, 1});
  CheckValue("test.diffusion_p_value", analysis.test.diffusion_p_value, {0, 1});
}

}  // namespace

void AddToLogDiffusion(double shift, Index output, Unit& unit) {
  const Expansion constant{{MakeMonomialTerm(kConstant)}, Vector::Constant(1, shift)};
  AddToOutput(constant, unit, output, unit.log_diffusion);
  if (unit.diffusion_matrix) AddToOutput(constant, unit, output, unit.diffusion_matrix->log_scales);
  for (Vector* bounds : {&unit.support.far_log_diffusion, &unit.support.max_log_diffusion}) {
    if (output < bounds->size()) (*bounds)[output] += shift;
  }
}

std::shared_ptr<const Model> SelectGroup(const Model& model, std::string_view label) {
  const ModelData& shared = model.data();
  const Index group = FindGroup(shared.description, label);
  // A draw has no errors for the group's own to replace.
  if (!shared.description.has_standard_errors) {
    throw FailedPrecondition(
        "a posterior draw of the shared law has no law for the group '{:.80}'; select the group "
        "first, and then draw from it",
        label);
  }
  ModelData data = shared;
  data.append_state = nullptr;
  data.group_departures.clear();
  Description& description = data.description;
  description.groups.reset();
  description.system.group.clear();
  description.selection = fmt::format(
      "The law of the group '{}'. The counts, the verdicts and the data's range are those of all "
      "groups.",
      label);
  Index first_term = 0;
  for (std::size_t i = 0; i < shared.group_departures.size(); ++i) {
    const CoordinateDepartures& departures = shared.group_departures[i];
    const Index p = departures.coefficients.cols(), output = departures.output;
    Unit& unit = data.units[departures.unit];
    AddToOutput({departures.terms, departures.coefficients.row(group)}, unit, output, unit.drift);
    AddToLogDiffusion(departures.log_diffusions[group], output, unit);
    unit.uncertainty[output].factor.bottomRightCorner(p, p) =
        departures.error_factors.row(group).reshaped(p, p);
    if (!unit.diffusion_uncertainty.empty()) {
      unit.diffusion_uncertainty[output].factor.bottomRightCorner(1, 1).setConstant(
          departures.log_diffusion_error_factors[group]);
    }
    AddToEquation(*shared.description.groups, group, first_term, departures,
                  description.equations[i]);
    first_term += p + 1;
  }
  return std::make_shared<const Model>(std::move(data));
}

void ValidateGroups(const ModelData& model) {
  const Description& description = model.description;
  const bool has_groups = !description.system.group.empty();
  CheckValue("description.groups.has_value", description.groups.has_value(),
             MakeIntegerRange(has_groups, has_groups));
  const Index dimension = description.system.dimension();
  CheckSize("group_departures", std::ssize(model.group_departures), has_groups ? dimension : 0);
  if (!has_groups) return;
  CheckSize("description.equations", std::ssize(description.equations), dimension);
  Index term_count = 0;
  CheckElements(
      "group_departures", model.group_departures,
      [&](const CoordinateDepartures& departures, Index) {
        ValidateDepartures(departures, model);
        for (const Uncertainty& uncertainty : model.units[departures.unit].diffusion_uncertainty)
          CheckSize("diffusion_uncertainty.factor", uncertainty.factor.size(), 1, 1 << 28);
        term_count += departures.coefficients.cols() + 1;
      });
  CheckMember("description.groups", [&] { ValidateAnalysis(*description.groups, term_count); });
}

}  // namespace driftfield
