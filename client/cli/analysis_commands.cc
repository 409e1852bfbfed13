#include "client/cli/analysis_commands.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "client/cli/console.h"
#include "client/cli/covariate_flags.h"
#include "client/cli/values.h"
#include "client/tables/csv_writer.h"
#include "client/tables/points.h"
#include "client/tables/text.h"

namespace driftfield::cli {
namespace {

constexpr double kSignificanceLevel = 0.05;
// Each call solves for the density again, so calls are as large as a request allows.
constexpr Index kDensityPointsPerCall = 250'000;

LandscapeOptions ParseLandscapeOptions(const Arguments& arguments, const Description& model) {
  LandscapeOptions options{.seed = arguments.analysis.seed,
                           .scenario = ReadScenario(arguments.scenario, model)};
  for (const std::string& name : arguments.analysis.coordinates)
    options.coordinates.push_back(FindCoordinate("--coordinates", name, model.system));
  return options;
}

System SelectCoordinates(const System& system, const std::vector<int>& indices) {
  System selected;
  for (const int index : indices) selected.coordinates.push_back(system.coordinates.at(index));
  return selected;
}

void PrintSummaryNotices(const StationarySummary& summary) {
  constexpr double kMaxUnreportedOutsideFraction = 0.05;
  for (const std::string& note : summary.notes) PrintNotice(note);
  if (summary.outside_share > kMaxUnreportedOutsideFraction) {
    PrintNotice(fmt::format(
        "{:.2g}% of the stationary probability is outside the data, where the model is an "
        "extrapolation",
        100 * summary.outside_share));
  }
  PrintFitErrorNotice(summary.fit_error);
}

// Without `coordinates`, it sets them: to all of the model's or, if the file lacks the velocities
// of a second-order model, to the positions.
Rows ReadDensityPoints(const Arguments& arguments, const Description& model,
                       std::vector<int>& coordinates) {
  const auto input = tables::Input::FromPath(arguments.file);
  std::vector<double> values;
  const auto read_points = [&] {
    const auto append_points = [&](RowsView points, double) {
      values.insert(values.end(), points.data(), points.data() + points.size());
    };
    for (const std::string& notice :
         tables::ReadPoints(input, GetCoordinateNames(SelectCoordinates(model.system, coordinates)),
                            append_points, arguments.format, arguments.eval.columns,
                            " For a marginal density, use --coordinates."))
      PrintNotice(notice);
  };
  const bool may_omit_velocities = coordinates.empty() && model.order == 2;
  if (coordinates.empty()) {
    for (int k = 0; k < model.system.dimension(); ++k) coordinates.push_back(k);
  }
  try {
    read_points();
  } catch (const Error&) {
    if (!may_omit_velocities || !values.empty()) throw;
    coordinates.resize(coordinates.size() / 2);
    read_points();
  }
  return Rows::Map(values.data(), std::ssize(values) / std::ssize(coordinates),
                   std::ssize(coordinates));
}

void PrintTransitions(const Landscape& landscape) {
  std::vector<std::string> header = {"from", "to"};
  AppendIntervalNames("rate", header);
  tables::CsvWriter writer(stdout, header);
  for (const Transition& transition : landscape.transitions) {
    std::vector cells = {std::to_string(transition.source), std::to_string(transition.target)};
    AppendIntervalCells(transition.rate, cells);
    writer.Write(cells);
  }
  writer.Finish();
}

void PrintStates(const Landscape& landscape, const System& system) {
  std::vector<std::string> header;
  AppendPrefixedNames("se_", system, header);
  for (const char* name : {"occupancy", "barrier", "dwell_time"}) AppendIntervalNames(name, header);
  header.emplace_back("established");
  tables::CsvWriter writer(stdout, MakeCsvHeader({"state"}, system, header));
  for (std::size_t i = 0; i < landscape.states.size(); ++i) {
    const MetastableState& state = landscape.states[i];
    std::vector cells = {std::to_string(i)};
    for (const double value : state.position) cells.push_back(tables::FormatCsvNumber(value));
    for (const double value : state.standard_error) cells.push_back(tables::FormatCsvNumber(value));
    for (const IntervalEstimate& estimate : {state.occupancy, state.barrier, state.dwell_time})
      AppendIntervalCells(estimate, cells);
    cells.emplace_back(state.established ? "1" : "0");
    writer.Write(cells);
  }
  writer.Finish();
}

}  // namespace

void RunDensity(const Client& client, const Arguments& arguments) {
  const Description model = client.Get(arguments.id).description;
  LandscapeOptions options = ParseLandscapeOptions(arguments, model);
  const Rows points = ReadDensityPoints(arguments, model, options.coordinates);
  const System system = SelectCoordinates(model.system, options.coordinates);
  std::vector<std::string> header = {"density", "potential", "se_potential"};
  AppendPrefixedNames("current_", system, header);
  header.emplace_back("inside");
  tables::CsvWriter writer(stdout, MakeCsvHeader({}, system, header));

  StationarySummary summary;
  std::int64_t outside_count = 0;
  for (Index first = 0; first == 0 || first < points.rows(); first += kDensityPointsPerCall) {
    const Rows part =
        points.middleRows(first, std::min(kDensityPointsPerCall, points.rows() - first));
    const Landscape landscape =
        client.ComputeLandscape(arguments.id, Rows(part.array().isNaN().select(0, part)), options);
    Rows table(part.rows(), part.cols() + std::ssize(header));
    table << part, landscape.density, landscape.potential, landscape.potential_standard_error,
        landscape.current,
        Eigen::VectorX<std::uint8_t>::Map(landscape.inside.data(), part.rows()).cast<double>();
    for (Index row = 0; row < part.rows(); ++row) {
      if (!part.row(row).hasNaN()) continue;
      table.row(row).tail(std::ssize(header)).setConstant(NAN);
      table(row, table.cols() - 1) = 0;
    }
    outside_count += (table.rightCols(1).array() == 0).count();
    writer.Write(table);
    summary = landscape.summary;
  }
  writer.Finish();
  if (!model.system.group.empty()) {
    PrintNotice(
        fmt::format("this is the density of the shared law, and a column {} of the file is not "
                    "read; --group selects a group",
                    tables::QuoteText(model.system.group)));
  }
  if (!model.system.covariates.empty()) {
    PrintNotice(
        "every point has the values of --covariates and --start-time; the file's columns of "
        "covariates and of the time are not read");
  }
  if (outside_count > 0) {
    PrintNotice(fmt::format(
        "{} with a missing value or outside the support of the data (inside = 0): the values there "
        "are not estimates",
        tables::FormatCount(outside_count, "point")));
  }
  PrintSummaryNotices(summary);
}

void RunMetastableStates(const Client& client, const Arguments& arguments) {
  const Description model = client.Get(arguments.id).description;
  const Landscape landscape =
      client.ComputeLandscape(arguments.id, Rows(), ParseLandscapeOptions(arguments, model));
  if (arguments.analysis.transitions) {
    PrintTransitions(landscape);
  } else {
    PrintStates(landscape, SelectCoordinates(model.system, landscape.coordinates));
  }
  // The summary has a note for each state that a current flows through.
  const auto uncertain_count = std::ranges::count_if(
      landscape.states,
      [](const MetastableState& state) { return !state.established && !(state.barrier.low > 0); });
  if (uncertain_count > 0 && landscape.summary.fit_error != FitError::kNone) {
    PrintNotice(fmt::format("the barrier is not significantly different from zero for {}",
                            tables::FormatCount(uncertain_count, "state")));
  }
  PrintSummaryNotices(landscape.summary);
}

void RunEntropyProduction(const Client& client, const Arguments& arguments) {
  const Scenario scenario = ReadScenario(arguments.scenario, client.Get(arguments.id).description);
  const auto [rate, p_value, summary] =
      client.ComputeEntropyProduction(arguments.id, {arguments.analysis.seed, scenario});
  tables::CsvWriter writer(stdout, {"rate", "se", "rate_low", "rate_high", "p_value"});
  std::vector<std::string> cells;
  AppendIntervalCells(rate, cells);
  cells.push_back(tables::FormatCsvNumber(p_value));
  writer.Write(cells);
  writer.Finish();
  PrintNotice(fmt::format("detailed balance is {} at the 5% level (p = {:.2g})",
                          p_value < kSignificanceLevel ? "rejected" : "not rejected", p_value));
  PrintSummaryNotices(summary);
}

void RunMarkovTest(const Client& client, const Arguments& arguments) {
  const System system = client.Get(arguments.id).description.system;
  const MarkovTest test = client.TestMarkovProperty(arguments.id, arguments.analysis.seed);
  tables::CsvWriter writer(stdout, {"coordinate", "lag", "moment", "observed", "expected", "sd",
                                    "p_value", "overall_p_value"});
  for (const MarkovStatistic& each : test.statistics) {
    std::vector<std::string> cells = {
        tables::FormatCsvText(system.coordinates.at(each.coordinate).name),
        std::to_string(each.lag),
        each.moment == MarkovStatistic::Moment::kMean ? "mean" : "spread"};
    for (const double value : {each.observed, each.expected, each.sd, each.p_value, test.p_value})
      cells.push_back(tables::FormatCsvNumber(value));
    writer.Write(cells);
  }
  writer.Finish();
  PrintNotice(
      fmt::format("the Chapman-Kolmogorov test {} the model at the 5% level (p = {:.2g}, from {})",
                  test.p_value < kSignificanceLevel ? "rejects" : "does not reject", test.p_value,
                  tables::FormatCount(test.row_count, "row")));
}

void PrintMetastableStatesNotice(const Client& client, const ModelInfo& model) {
  const Description& description = model.description;
  const bool may_differ =
      description.order == 2 ||
      std::ranges::any_of(description.equations, [](const Equation& each) {
        return each.state_dependent_diffusion || each.colored_noise_variance > 0 || each.jumps;
      });
  if (!may_differ || !description.system.covariates.empty() ||
      model.dimension / description.order > kMaxLandscapeDimension)
    return;
  Landscape landscape;
  try {
    landscape = client.ComputeLandscape(model.id, Rows(), {.skip_errors = true});
  } catch (const Error& error) {
    // Without a stationary state there are no metastable states.
    if (error.code() != ErrorCode::kFailedPrecondition) throw;
  }
  if (!landscape.differs_from_fixed_points) return;
  std::vector<std::string> positions;
  for (const MetastableState& state : landscape.states) {
    std::string text;
    for (const double value : state.position)
      text += fmt::format("{}{:.3g}", text.empty() ? "" : ", ", value);
    positions.push_back(state.position.size() > 1 ? "(" + text + ")" : text);
  }
  PrintNotice(fmt::format(
      "the stable zeros of the drift are not where this system spends its time: its stationary "
      "density peaks at {}. See `drift metastable-states {}`",
      tables::FormatList(positions), model.id));
}

void PrintFitErrorNotice(FitError fit_error) {
  if (fit_error == FitError::kNone) {
    PrintNotice("the result omits the error of the fit, which this model does not store");
  } else if (fit_error == FitError::kDriftOnly) {
    PrintNotice(
        "the errors omit that of the diffusion, which release 0.1.0 did not store; fit the model "
        "again to include it");
  }
}

void AppendIntervalNames(const std::string& name, std::vector<std::string>& header) {
  header.insert(header.end(), {name, "se_" + name, name + "_low", name + "_high"});
}

void AppendIntervalCells(const IntervalEstimate& estimate, std::vector<std::string>& cells) {
  for (const double value : {estimate.value, estimate.standard_error, estimate.low, estimate.high})
    cells.push_back(tables::FormatCsvNumber(value));
}

}  // namespace driftfield::cli
