#include "client/report/analysis_sections.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "client/report/covariate_views.h"
#include "client/report/field_views.h"
#include "client/report/json_values.h"

namespace driftfield::report {
namespace {

// Above this, the simulations would take most of the report's time.
constexpr Index kMaxAnalyzedDimension = 6;
constexpr Index kPotentialCurvePoints = 241;
constexpr Index kPotentialPlanePoints = 64;

// Over the first one or two positions, on a grid whose first coordinate varies fastest.
nlohmann::json FormatLandscape(const Client& client, const ModelInfo& model,
                               const Scenario& scenario) {
  const Description& description = model.description;
  const Index k = std::min<Index>(model.dimension / description.order, 2);
  const Index size = k == 1 ? kPotentialCurvePoints : kPotentialPlanePoints;
  LandscapeOptions options{.scenario = scenario};
  Rows points(k == 1 ? size : size * size, k);
  Vector min(k);
  Vector max(k);
  for (int axis = 0; axis < k; ++axis) {
    const Profile& profile = description.profiles[axis];
    std::tie(min[axis], max[axis]) = RoundOutward(profile.lowest, profile.highest, 0.02);
    const Vector values = Vector::LinSpaced(size, min[axis], max[axis]);
    for (Index row = 0; row < points.rows(); ++row)
      points(row, axis) = values[axis == 0 ? row % size : row / size];
    options.coordinates.push_back(axis);
  }
  const Landscape landscape = client.ComputeLandscape(model.id, points, options);
  nlohmann::json states = nlohmann::json::array();
  for (const MetastableState& state : landscape.states) {
    states.push_back({{"position", FormatVector(state.position)},
                      {"errors", FormatVector(state.standard_error)},
                      {"occupancy", FormatInterval(state.occupancy)},
                      {"barrier", FormatInterval(state.barrier)},
                      {"dwellTime", FormatInterval(state.dwell_time)},
                      {"established", state.established}});
  }
  nlohmann::json transitions = nlohmann::json::array();
  for (const auto& [source, target, rate] : landscape.transitions)
    transitions.push_back({{"source", source}, {"target", target}, {"rate", FormatInterval(rate)}});
  nlohmann::json current = nlohmann::json::array();
  for (Index axis = 0; axis < k; ++axis)
    current.push_back(FormatVector(landscape.current.col(axis)));
  return {{"min", FormatVector(min)},
          {"max", FormatVector(max)},
          {"gridSize", size},
          {"potential", FormatVector(landscape.potential)},
          {"errors", FormatVector(landscape.potential_standard_error)},
          {"current", current},
          {"inside", landscape.inside},
          {"states", states},
          {"transitions", transitions},
          {"differs", landscape.differs_from_fixed_points},
          {"isSimulated", landscape.summary.method == StationaryMethod::kSimulation},
          {"lacksDiffusionError", landscape.summary.fit_error == FitError::kDriftOnly},
          {"notes", landscape.summary.notes}};
}

nlohmann::json FormatMarkovTest(const MarkovTest& test) {
  nlohmann::json statistics = nlohmann::json::array();
  for (const MarkovStatistic& statistic : test.statistics) {
    statistics.push_back(
        {{"coordinate", statistic.coordinate},
         {"lag", statistic.lag},
         {"moment", statistic.moment == MarkovStatistic::Moment::kMean ? "mean" : "spread"},
         {"observed", statistic.observed},
         {"expected", statistic.expected},
         {"sd", statistic.sd}});
  }
  return {{"pValue", test.p_value}, {"rows", test.row_count}, {"statistics", statistics}};
}

}  // namespace

nlohmann::json FormatAnalysis(const Client& client, const ModelInfo& model, const Rows& states) {
  const Description& description = model.description;
  if (model.dimension > kMaxAnalyzedDimension ||
      std::ssize(description.profiles) < model.dimension) {
    const nlohmann::json error = {
        {"error", model.dimension > kMaxAnalyzedDimension
                      ? "the report omits this above " + std::to_string(kMaxAnalyzedDimension) +
                            " coordinates; the commands density, entropy-production and "
                            "markov-test compute it"
                      : "the data contain no complete state"}};
    return {{"landscape", error}, {"entropy", error}, {"markov", error}};
  }
  const Scenario scenario =
      MakeConstantScenario(description.system, ChooseReferenceCovariates(description, states));
  const auto format_entropy = [&]() -> nlohmann::json {
    const EntropyProduction result =
        client.ComputeEntropyProduction(model.id, {.scenario = scenario});
    return {{"rate", FormatInterval(result.rate)}, {"pValue", result.p_value}};
  };
  return {{"landscape",
           CatchUnavailableResult([&] { return FormatLandscape(client, model, scenario); })},
          {"entropy", CatchUnavailableResult(format_entropy)},
          {"markov", CatchUnavailableResult(
                         [&] { return FormatMarkovTest(client.TestMarkovProperty(model.id)); })}};
}

nlohmann::json FormatInterval(const IntervalEstimate& estimate) {
  return {{"value", estimate.value}, {"low", estimate.low}, {"high", estimate.high}};
}

}  // namespace driftfield::report
