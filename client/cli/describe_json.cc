#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "client/cli/describe.h"
#include "client/cli/describe_equations.h"
#include "client/report/group_json.h"

namespace driftfield::cli {
namespace {

using Json = nlohmann::ordered_json;

Json FormatModelSummary(const ModelInfo& model) {
  return {{"id", model.id},
          {"version", model.version},
          {"method", GetMethodName(model.method)},
          {"dimension", model.dimension},
          {"rows", model.rows},
          {"size_bytes", model.size_bytes},
          {"created", FormatTimestamp(model.create_time)},
          {"updated", FormatTimestamp(model.update_time)}};
}

Json ToJson(const tables::ReadSummary& read_summary) {
  return {{"rows", read_summary.rows},
          {"used", read_summary.rows - read_summary.excluded_row_count()},
          {"left_out", read_summary.excluded_row_count()},
          {"missing_value", read_summary.missing_value},
          {"missing_time", read_summary.missing_time},
          {"missing_track", read_summary.missing_track},
          {"repeated_time", read_summary.repeated_time},
          {"tracks", read_summary.tracks},
          {"notices", read_summary.notices}};
}

Json ToJson(const Jumps& jumps) {
  Json components = Json::array();
  for (const auto& [rate, mean_size, size_sd] : jumps.components)
    components.push_back({{"rate", rate}, {"mean_size", mean_size}, {"size_sd", size_sd}});
  return {{"rate", jumps.rate},
          {"rate_standard_error", jumps.rate_standard_error},
          {"mean_size", jumps.mean_size},
          {"mean_size_standard_error", jumps.mean_size_standard_error},
          {"size_sd", jumps.size_sd},
          {"size_sd_standard_error", jumps.size_sd_standard_error},
          {"components", components},
          {"reference_diffusion", jumps.reference_diffusion},
          {"shared_rate", jumps.shared_rate}};
}

Json ToJson(const Equation& equation) {
  return {{"subject", equation.subject},
          {"inputs", equation.inputs},
          {"diffusion_inputs", equation.diffusion_inputs},
          {"closed_form", equation.closed_form},
          {"relative_error", equation.relative_error},
          {"explained_share", equation.explained_share},
          {"mean_diffusion", equation.mean_diffusion},
          {"mean_diffusion_se", equation.mean_diffusion_se.value_or(NAN)},
          {"state_dependent_diffusion", equation.state_dependent_diffusion},
          {"measurement_variance", equation.measurement_variance},
          {"measurement_variance_se", equation.measurement_variance_se.value_or(NAN)},
          {"relative_measurement_sd", equation.relative_measurement_sd},
          {"measurement_error_scale", equation.measurement_error_scale},
          {"noise_correlation_time", equation.noise_correlation_time},
          {"noise_correlation_time_se", equation.noise_correlation_time_se.value_or(NAN)},
          {"colored_noise_variance", equation.colored_noise_variance},
          {"colored_noise_variance_se", equation.colored_noise_variance_se.value_or(NAN)},
          {"jumps", equation.jumps ? ToJson(*equation.jumps) : Json()},
          {"state_dependent_correlation", equation.state_dependent_correlation}};
}

Json ToJson(const PaperOptions& paper) {
  const auto to_json_or_null = [](const auto& value) { return value ? Json(*value) : Json(); };
  return {{"eps1", to_json_or_null(paper.smoothing_bandwidth)},
          {"eps2", to_json_or_null(paper.kernel_bandwidth)},
          {"eps3", to_json_or_null(paper.markov_bandwidth)},
          {"eta", to_json_or_null(paper.eta)},
          {"ridge", to_json_or_null(paper.ridge)},
          {"centres", to_json_or_null(paper.centres)}};
}

// The names are those of the proto's enumerators, in lower case, by value.
Json FormatSolverSummary(const std::optional<SolverSummary>& summary) {
  constexpr std::array kReasons = {"converged", "iteration_limit", "search_limit", "direct_solve"};
  constexpr std::array kDiscretizations = {"quadrature", "flow", "trapezoid", "forward_difference",
                                           "kalman_filter"};
  if (!summary) return nullptr;
  return {{"termination_reason", kReasons.at(static_cast<int>(summary->termination_reason))},
          {"iteration_count", summary->iteration_count},
          {"discretization", kDiscretizations.at(static_cast<int>(summary->discretization))}};
}

Json FormatCoordinates(const Description& model) {
  Json array = Json::array();
  const Structure& structure = model.system.structure;
  for (std::size_t i = 0; i < model.system.coordinates.size(); ++i) {
    const Coordinate& coordinate = model.system.coordinates[i];
    Json json = {{"name", coordinate.name}, {"period", coordinate.period}};
    if (!coordinate.error_column.empty()) json["error_column"] = coordinate.error_column;
    if (i < model.profiles.size()) {
      json["lowest"] = model.profiles[i].lowest;
      json["highest"] = model.profiles[i].highest;
      json["mean"] = model.profiles[i].mean;
      json["deviation"] = model.profiles[i].deviation;
    }
    if (!structure.empty()) {
      json["unit"] = structure.unit[i];
      json["inputs"] = structure.inputs[i];
    }
    array.push_back(std::move(json));
  }
  return array;
}

Json FormatCovariates(const Description& model) {
  Json array = Json::array();
  for (std::size_t k = 0; k < model.system.covariates.size(); ++k) {
    const Covariate& covariate = model.system.covariates[k];
    array.push_back({{"name", covariate.name},
                     {"source", covariate.is_time() ? "time" : "column"},
                     {"period", covariate.period},
                     {"lowest", model.covariate_ranges.at(k).lowest},
                     {"highest", model.covariate_ranges.at(k).highest}});
  }
  return array;
}

std::string SerializeJson(const Json& json) {
  return json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + '\n';
}

}  // namespace

const char* GetVerdictKindName(VerdictKind kind) {
  switch (kind) {
    case VerdictKind::kMeasurementNoise:
      return "measurement_noise";
    case VerdictKind::kMemory:
      return "memory";
    case VerdictKind::kCoarseSampling:
      return "coarse_sampling";
    case VerdictKind::kOutliers:
      return "outliers";
    case VerdictKind::kNoDrift:
      return "no_drift";
    case VerdictKind::kChangingDynamics:
      return "changing_dynamics";
    case VerdictKind::kWrongStructure:
      return "wrong_structure";
    case VerdictKind::kResting:
      return "resting";
    case VerdictKind::kWall:
      return "wall";
    case VerdictKind::kDuplicates:
      return "duplicates";
    case VerdictKind::kUnevenSampling:
      return "uneven_sampling";
    case VerdictKind::kPoorFit:
      return "poor_fit";
    case VerdictKind::kUnchecked:
      return "unchecked";
  }
  return "unknown";
}

std::string DescribeAsJson(const ModelInfo& info, const tables::ReadSummary* read_summary) {
  const Description& model = info.description;
  Json json = FormatModelSummary(info);
  if (read_summary) json["read"] = ToJson(*read_summary);
  json.update({{"order", model.order},
               {"exposure", model.exposure},
               {"selection", model.selection},
               {"gap_rows", model.gap_rows},
               {"partial_rows", model.partial_rows},
               {"tracks", model.tracks},
               {"steps", model.steps},
               {"long_steps", model.long_steps},
               {"wild_steps", model.wild_steps},
               {"typical_step", model.typical_step},
               {"duration", model.duration},
               {"time_unit", model.system.time_unit},
               {"diffusion_convention", "D = G G'/2"},
               {"has_standard_errors", model.has_standard_errors},
               {"solver_summary", FormatSolverSummary(model.solver_summary)},
               {"coordinates", FormatCoordinates(model)},
               {"covariates", FormatCovariates(model)},
               {"equations", Json::array()},
               {"verdicts", Json::array()}});
  for (const Equation& equation : model.equations)
    AddFormulasToJson(equation, json["equations"].emplace_back(ToJson(equation)));
  AddFormResultsToJson(model, json);
  for (const Verdict& verdict : model.verdicts) {
    json["verdicts"].push_back({{"kind", GetVerdictKindName(verdict.kind)},
                                {"subjects", verdict.subjects},
                                {"message", verdict.message}});
  }
  if (model.groups) {
    json["group"] = model.system.group;
    json.update(report::FormatGroupAnalysis(*model.groups));
  } else {
    for (const char* key :
         {"group", "group_test", "group_variations", "group_differences", "groups"})
      json[key] = nullptr;
  }
  if (model.options.method == Method::kPaper) json["paper_settings"] = ToJson(model.paper_settings);
  return SerializeJson(json);
}

std::string FormatModelListAsJson(const std::vector<ModelInfo>& models) {
  Json array = Json::array();
  for (const ModelInfo& model : models) array.push_back(FormatModelSummary(model));
  return SerializeJson(array);
}

}  // namespace driftfield::cli
