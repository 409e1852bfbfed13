// Collects the page's data as JSON, which its scripts draw. The data contain no input row.
#include "client/report/report.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string_view>

#include "client/report/analysis_sections.h"
#include "client/report/comparison.h"
#include "client/report/covariate_views.h"
#include "client/report/field_views.h"
#include "client/report/group_json.h"
#include "client/report/json_values.h"
#include "client/report/reference_states.h"

namespace driftfield {
namespace {

using Json = nlohmann::json;
using report::CatchUnavailableResult;
using report::FormatVector;

constexpr std::string_view kPage =
#include "page.inc"
    ;  // NOLINT
constexpr std::string_view kDataPlaceholder = "{{model}}";

constexpr Index kListedCoordinates = 40;
constexpr Index kComparedCoordinates = 12;

Json FormatColumns(const Matrix& matrix) {
  Json columns = Json::array();
  for (const auto& column : matrix.colwise()) columns.push_back(FormatVector(column));
  return columns;
}

Json FormatParameters(const std::vector<Parameter>& parameters) {
  Json array = Json::array();
  for (const auto& [name, value, error] : parameters)
    array.push_back({{"name", name}, {"value", value}, {"error", error}});
  return array;
}

Json FormatTerms(const std::vector<EquationTerm>& terms) {
  Json array = Json::array();
  for (const EquationTerm& term : terms) {
    array.push_back({{"term", term.term},
                     {"value", term.coefficient},
                     {"error", term.standard_error},
                     {"parameters", FormatParameters(term.parameters)}});
  }
  return array;
}

Json FormatGivenForm(const Description& description) {
  if (!description.equation_test) return nullptr;
  return {{"parameters", FormatParameters(description.parameters)},
          {"logLikelihood", description.log_likelihood.value_or(0)},
          {"freeLogLikelihood", description.equation_test->free_log_likelihood},
          {"pValue", description.equation_test->p_value}};
}

// Each quantity as [value, standard error].
Json FormatJumps(const Jumps& jumps) {
  return {{"rate", {jumps.rate, jumps.rate_standard_error}},
          {"meanSize", {jumps.mean_size, jumps.mean_size_standard_error}},
          {"sizeSd", {jumps.size_sd, jumps.size_sd_standard_error}},
          {"referenceDiffusion", jumps.reference_diffusion}};
}

Json FormatEquations(const Description& description) {
  Json equations = Json::array();
  for (const Equation& equation : description.equations) {
    equations.push_back({{"subject", equation.subject},
                         {"inputs", equation.inputs},
                         {"diffusionInputs", equation.diffusion_inputs},
                         {"terms", FormatTerms(equation.terms)},
                         {"diffusionTerms", FormatTerms(equation.diffusion_terms)},
                         {"givenDrift", equation.drift_formula.given},
                         {"givenAmplitude", equation.diffusion_formula.given},
                         {"closedForm", equation.closed_form},
                         {"varyingDiffusion", equation.state_dependent_diffusion},
                         {"meanDiffusion", equation.mean_diffusion},
                         {"meanDiffusionError", equation.mean_diffusion_se.value_or(0)},
                         {"measurementError", equation.measurement_variance_se.value_or(0)},
                         {"measurementVariance", equation.measurement_variance},
                         {"coloredVariance", equation.colored_noise_variance},
                         {"correlationTime", equation.noise_correlation_time},
                         {"jumps", equation.jumps ? FormatJumps(*equation.jumps) : Json()},
                         {"varyingCorrelation", equation.state_dependent_correlation},
                         {"relativeError", equation.relative_error}});
  }
  return equations;
}

Json FormatViews(const Client& client, const ModelInfo& model, const Rows& states) {
  Json views = Json::array();
  for (const report::FieldView& view : report::ComputeFieldViews(client, model, states)) {
    Json names = Json::array();
    for (const Index k : view.axes) names.push_back(model.description.system.coordinates[k].name);
    views.push_back({{"axes", view.axes},
                     {"names", names},
                     {"min", FormatVector(view.min)},
                     {"max", FormatVector(view.max)},
                     {"gridSize", view.grid_size},
                     {"drift", FormatColumns(view.drift)},
                     {"errors", FormatColumns(view.standard_errors)},
                     {"diffusion", FormatColumns(view.diffusion)},
                     {"inside", view.inside},
                     {"histogram", FormatColumns(view.histogram)}});
  }
  return views;
}

// For few groups of one coordinate, it includes each one's drift on the grid of the first view.
Json FormatGroups(const Client& client, const ModelInfo& model, const Rows& states) {
  if (!model.description.groups) return nullptr;
  const std::vector<Group>& groups = model.description.groups->groups;
  Json json = report::FormatGroupAnalysis(*model.description.groups);
  json["column"] = model.description.system.group;
  json["curves"] = Json::array();
  if (model.dimension > 1 || std::ssize(groups) > kMaxComparedGroups) return json;
  ModelInfo selected = model;
  for (const Group& group : groups) {
    selected.id = MakeGroupId(model.id, group.label);
    for (const report::FieldView& view : report::ComputeFieldViews(client, selected, states)) {
      json["curves"].push_back({{"drift", FormatVector(view.drift.col(0))},
                                {"errors", FormatVector(view.standard_errors.col(0))}});
    }
  }
  return json;
}

Json FormatDiffusion(const Client& client, const ModelInfo& model, const Rows& states) {
  const report::DiffusionView view = report::ComputeDiffusionView(
      client, model, states, std::min(model.dimension, kListedCoordinates));
  Json curves = Json::array();
  for (const report::DiffusionCurve& curve : view.curves) {
    curves.push_back({{"coordinate", curve.coordinate},
                      {"axis", curve.axis},
                      {"bins", FormatColumns(curve.bins)}});
  }
  return {{"curves", curves}, {"mean", FormatColumns(view.mean)}};
}

Json FormatFixedPoint(const FixedPoint& point) {
  constexpr std::array kStabilities{"stable", "unstable", "saddle"};
  constexpr std::array kEvidence{"established", "kindUncertain", "uncertain", "unknown"};
  Json eigenvalues = Json::array();
  for (std::size_t i = 0; i < point.eigenvalues.size(); ++i) {
    const auto value = point.eigenvalues[i];
    const auto error = i < point.eigenvalue_errors.size() ? point.eigenvalue_errors[i] : 0;
    eigenvalues.push_back({value.real(), value.imag(), error.real(), error.imag()});
  }
  return {{"position", FormatVector(point.position)},
          {"errors", FormatVector(point.standard_error)},
          {"eigenvalues", eigenvalues},
          {"stability", kStabilities.at(static_cast<int>(point.stability))},
          {"spiral", point.spiral},
          {"period", report::FormatInterval(point.period_estimate)},
          {"relaxationTime", report::FormatInterval(point.relaxation_time)},
          {"evidence", kEvidence.at(static_cast<int>(point.evidence))}};
}

Json FormatFixedPoints(const Client& client, const ModelInfo& model, const Rows& states) {
  const FixedPointOptions options{report::MakeConstantScenario(
      model.description.system, report::ChooseReferenceCovariates(model.description, states))};
  Json points = Json::array();
  for (const FixedPoint& point : client.FindFixedPoints(model.id, options))
    points.push_back(FormatFixedPoint(point));
  return {{"points", points}};
}

Json FormatCovariates(const Client& client, const ModelInfo& model, const Rows& states) {
  const Vector reference = report::ChooseReferenceCovariates(model.description, states);
  Json covariates = Json::array();
  for (Index k = 0; k < reference.size() && states.rows() > 0; ++k) {
    const Covariate& covariate = model.description.system.covariates[k];
    const report::CovariateView view = report::ComputeCovariateView(client, model, states, k);
    Json points = Json::array();
    for (const FixedPoint& point : view.fixed_points) {
      points.push_back(FormatFixedPoint(point));
      points.back()["value"] = point.covariates[k];
      points.back()["restoringRate"] = {point.restoring_rate, point.restoring_rate_low,
                                        point.restoring_rate_high};
    }
    covariates.push_back({{"name", covariate.name},
                          {"isTime", covariate.is_time()},
                          {"period", covariate.period},
                          {"reference", reference[k]},
                          {"values", FormatVector(view.values)},
                          {"drift", FormatColumns(view.drift)},
                          {"errors", FormatColumns(view.standard_errors)},
                          {"diffusion", FormatColumns(view.diffusion)},
                          {"fixedPoints", points}});
  }
  return covariates;
}

Json FormatProfiles(const Description& description) {
  Json profiles = Json::array();
  for (const Profile& profile : description.profiles) {
    if (std::ssize(profiles) == kComparedCoordinates) break;
    const auto [min, max] = report::RoundOutward(profile.lowest, profile.highest, 0.002);
    profiles.push_back({{"min", min},
                        {"max", max},
                        {"histogram", profile.histogram},
                        {"autocorrelation", profile.autocorrelation},
                        {"residuals", profile.residual_histogram},
                        {"residualAutocorrelation", profile.residual_autocorrelation}});
  }
  return profiles;
}

Json FormatSimulation(const Client& client, const ModelInfo& model, const Rows& states) {
  const Index count = std::min(std::ssize(model.description.profiles), kComparedCoordinates);
  if (count == 0 || states.rows() == 0) {
    return {{"error", "the data contain no complete state"}};
  }
  // A run passes through all phases of a season.
  const std::vector<Covariate>& covariates = model.description.system.covariates;
  for (std::size_t k = 0; k < covariates.size(); ++k) {
    if (covariates[k].is_time() && report::ComputePeriodCoverage(model.description, k) > 0.999)
      continue;
    return {{"error", "a run would need the tracks' own starts and covariates"}};
  }
  const report::Comparison comparison = report::SimulateProfiles(client, model, states, count);
  Json coordinates = Json::array();
  for (const report::SimulatedProfile& profile : comparison.coordinates) {
    coordinates.push_back({{"histogram", FormatColumns(profile.histograms)},
                           {"autocorrelation", FormatColumns(profile.autocorrelations)}});
  }
  return {{"duration", comparison.duration},
          {"runs", comparison.coordinates.front().histograms.rows()},
          {"outsideFraction", comparison.outside_fraction},
          {"coordinates", coordinates}};
}

Json CollectPageData(const Client& client, const ModelInfo& model) {
  const Description& description = model.description;
  const Rows states = report::GetReferenceStates(client, model);
  Json names = Json::array();
  for (Index k = 0; k < std::min(model.dimension, kMaxFixedPointDimension); ++k) {
    names.push_back(description.system.coordinates[k].name);
  }
  Json verdicts = Json::array();
  for (const Verdict& verdict : description.verdicts) verdicts.push_back(verdict.message);
  return {{"id", model.id},
          {"version", model.version},
          {"method", description.options.method == Method::kPaper ? "paper" : "auto"},
          {"order", description.order},
          {"exposure", description.exposure},
          {"selection", description.selection},
          {"dimension", model.dimension},
          {"names", names},
          {"timeUnit", description.system.time_unit},
          {"shared", !description.system.structure.empty()},
          {"rows", description.rows},
          {"gapRows", description.gap_rows},
          {"tracks", description.tracks},
          {"excludedSteps", description.long_steps + description.wild_steps},
          {"step", description.typical_step},
          {"duration", description.duration},
          {"hasErrors", description.has_standard_errors},
          {"hasSample", description.sample.rows() > 0},
          {"verdicts", verdicts},
          {"equations", FormatEquations(description)},
          {"form", FormatGivenForm(description)},
          {"lag", description.profile_lag},
          {"profiles", FormatProfiles(description)},
          {"groups", FormatGroups(client, model, states)},
          {"views", FormatViews(client, model, states)},
          {"diffusion", FormatDiffusion(client, model, states)},
          {"fixedPoints",
           CatchUnavailableResult([&] { return FormatFixedPoints(client, model, states); })},
          {"covariates", FormatCovariates(client, model, states)},
          {"analysis", report::FormatAnalysis(client, model, states)},
          {"simulation",
           CatchUnavailableResult([&] { return FormatSimulation(client, model, states); })}};
}

}  // namespace

std::string RenderReport(const Client& client, const std::string& id) {
  // A live model may change between the calls. A report describes one version.
  constexpr int kMaxAttempts = 3;
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    const ModelInfo model = client.Get(id);
    const Json data = CollectPageData(client, model);
    if (client.Get(id).version != model.version) continue;

    const std::size_t placeholder_index = kPage.find(kDataPlaceholder);
    std::string page(kPage.substr(0, placeholder_index));
    for (const char c : data.dump(-1, ' ', false, Json::error_handler_t::replace)) {
      // With '<' escaped, no name can close the script element.
      c == '<' ? page.append("\\u003c") : page.append(1, c);
    }
    return page.append(kPage.substr(placeholder_index + kDataPlaceholder.size()));
  }
  throw Error(ErrorCode::kUnavailable, "model " + id +
                                           " changed each time that its report was made: pause the "
                                           "appends, or report on an exported copy");
}

}  // namespace driftfield
