// drift integrate and simulate.
#include <fmt/core.h>

#include <cmath>
#include <limits>

#include "client/cli/analysis_commands.h"
#include "client/cli/commands.h"
#include "client/cli/console.h"
#include "client/cli/covariate_flags.h"
#include "client/cli/passage_output.h"
#include "client/cli/values.h"
#include "client/tables/csv_writer.h"
#include "client/tables/points.h"
#include "client/tables/text.h"

namespace driftfield::cli {
namespace {

using tables::CsvWriter;
using tables::FormatCount;
using tables::FormatCsvNumber;
using tables::ThrowInvalidArgument;
using Names = std::vector<std::string>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Rows ReadInitialStates(const PathArguments& path, const Description& model) {
  const Names names = GetCoordinateNames(model.system);
  const std::string advice = FormatVelocityAdvice(model);
  std::vector<double> values;
  for (const std::string& text : path.initial_states) {
    const std::vector<double> start = ParseReals("--from", text);
    if (start.size() != names.size()) {
      ThrowInvalidArgument(fmt::format(
          "--from has {}, but the model has {} ({}).{}", FormatCount(start.size(), "value"),
          FormatCount(names.size(), "coordinate"), tables::FormatList(names), advice));
    }
    values.insert(values.end(), start.begin(), start.end());
  }
  if (!path.starts_file.empty()) {
    const auto append_points = [&](RowsView points, double) {
      values.insert(values.end(), points.data(), points.data() + points.size());
    };
    const auto input = tables::Input::FromPath(path.starts_file);
    for (const std::string& notice :
         tables::ReadPoints(input, names, append_points, {}, {}, advice))
      PrintNotice(notice);
  }
  if (values.empty()) ThrowInvalidArgument("an initial state is required: use --from or --starts");
  return Eigen::Map<const Rows>(values.data(), values.size() / names.size(), names.size());
}

void RequireTimes(const PathArguments& path, bool needs_step) {
  if (path.duration == 0) ThrowInvalidArgument("--duration is required, and cannot be 0");
  if (needs_step && path.step == 0) ThrowInvalidArgument("--step is required");
}

// Prints path segments: the path index if `has_path_column`, t, the coordinates and `inside`.
class PathPrinter {
 public:
  PathPrinter(const System& system, bool has_path_column, Index path_count, double duration,
              const Scenario& scenario)
      : writer_(stdout, MakeHeader(system, has_path_column)),
        has_path_column_(has_path_column),
        path_count_(path_count),
        duration_(duration),
        start_time_(scenario.FindStartTime().value_or(0)) {}

  void operator()(const PathPiece& piece) {
    const Index rows = piece.states.rows(), d = piece.states.cols();
    if (rows == 0) return;
    Rows table(rows, d + 3);
    for (Index i = 0; i < rows; ++i) {
      table(i, 0) = piece.path;
      table(i, 1) = start_time_ + piece.times[i];
      table(i, d + 2) = piece.inside[i];
    }
    table.middleCols(2, d) = piece.states;
    writer_.Write(table.rightCols(d + (has_path_column_ ? 3 : 2)));
    ShowOutputProgress("running", (piece.path + piece.times.back() / duration_) / path_count_);
  }

  void Finish() { writer_.Finish(); }

 private:
  static Names MakeHeader(const System& system, bool has_path_column) {
    return MakeCsvHeader(has_path_column ? Names{"path", "t"} : Names{"t"}, system, {"inside"});
  }

  CsvWriter writer_;
  bool has_path_column_;
  Index path_count_;
  double duration_;
  double start_time_;
};

void PrintOutsideFractionNotice(double fraction) {
  if (fraction <= 0) return;
  PrintNotice(
      fmt::format("{:.3g}% of the time was spent outside the data, where the drift is an "
                  "extrapolation or an artificial restoring force",
                  100 * fraction));
}

std::string_view DescribeStopReason(StopReason reason) {
  switch (reason) {
    case StopReason::kStepLimit:
      return "it reached --max-steps";
    case StopReason::kDiverged:
      return "it diverged";
    case StopReason::kStepTooSmall:
      return "the tolerance cannot be met; increase --rtol";
    default:
      return "it finished";
  }
}

// Parses conditions such as "x>1", "y<=0" and "z=2:3".
Region ParseRegion(const Names& conditions, const System& system) {
  Region region{Vector::Constant(system.dimension(), -kInfinity),
                Vector::Constant(system.dimension(), kInfinity)};
  for (const std::string& text : conditions) {
    const std::size_t operator_last = text.find_last_of("<>=");
    const std::size_t colon = text.find(':', operator_last);
    const bool is_two_character_operator =
        operator_last != text.npos && operator_last > 0 && text[operator_last] == '=' &&
        (text[operator_last - 1] == '<' || text[operator_last - 1] == '>');
    const std::size_t operator_begin =
        is_two_character_operator ? operator_last - 1 : operator_last;
    if (operator_last == text.npos || (text[operator_begin] == '=') != (colon != text.npos)) {
      ThrowInvalidArgument(
          fmt::format("--until takes conditions such as 'x>1', 'y<0' or 'z=2:3', not {}",
                      tables::QuoteText(text)));
    }
    const int i = FindCoordinate("--until", text.substr(0, operator_begin), system);
    const double bound =
        ParseReal("--until", text.substr(operator_last + 1, colon - operator_last - 1));
    const bool is_upper_bound = text[operator_begin] == '<';
    if (!is_upper_bound) region.lower[i] = std::max(region.lower[i], bound);
    if (is_upper_bound || colon != text.npos) {
      const double upper = is_upper_bound ? bound : ParseReal("--until", text.substr(colon + 1));
      region.upper[i] = std::min(region.upper[i], upper);
    }
  }
  return region;
}

SimulationSummary PrintFan(const Client& client, const Arguments& arguments, const System& system,
                           const Vector& start, const SimulationOptions& options) {
  const std::string& text = arguments.path.quantiles;
  const auto levels = ParseReals("--quantiles", text.empty() ? "0.05,0.5,0.95" : text);
  Names header = {"t"};
  AppendPrefixedNames("mean_", system, header);
  for (const double level : levels)
    AppendPrefixedNames(fmt::format("q{:g}_", 100 * level), system, header);
  header.emplace_back("inside_share");
  CsvWriter writer(stdout, header);
  const auto print = [&](const FanPiece& piece) {
    const Index rows = piece.mean.rows();
    Rows table(rows, header.size());
    table << Vector::Map(piece.times.data(), rows), piece.mean, piece.quantiles,
        Vector::Map(piece.inside_share.data(), rows);
    table.col(0).array() += options.scenario.FindStartTime().value_or(0);
    writer.Write(table);
  };
  const SimulationSummary summary = client.ForecastFan(arguments.id, start, options, levels, print);
  writer.Finish();
  return summary;
}

}  // namespace

void RunIntegrate(const Client& client, const Arguments& arguments) {
  const PathArguments& path = arguments.path;
  TrajectoryOptions options = path.trajectory;
  if (path.times.empty()) {
    RequireTimes(path, true);
    options.duration = path.backward ? -std::abs(path.duration) : path.duration;
    options.step = path.step;
  } else {
    options.times = ParseReals("--times", path.times);
  }
  const Description model = client.Get(arguments.id).description;
  const System& system = model.system;
  options.scenario = ReadScenario(arguments.scenario, model);
  const Rows starts = ReadInitialStates(path, model);
  PathPrinter printer(system, starts.rows() > 1 || path.initial_states.empty(), starts.rows(),
                      options.times.empty() ? options.duration : options.times.back(),
                      options.scenario);
  const auto summaries =
      client.IntegrateTrajectory(arguments.id, starts, options, std::ref(printer));
  printer.Finish();

  std::int64_t step_count = 0, stopped_count = 0;
  double outside_fraction = 0;
  std::string error_message;
  for (std::size_t i = 0; i < summaries.size(); ++i) {
    const TrajectorySummary& summary = summaries[i];
    step_count += summary.steps;
    outside_fraction += summary.outside_share / summaries.size();
    if (summary.reason != StopReason::kFinished && stopped_count++ == 0) {
      error_message = fmt::format("path {} stopped at t = {:.6g}: {}", i, summary.end_time,
                                  DescribeStopReason(summary.reason));
    }
  }
  PrintOutsideFractionNotice(outside_fraction);
  if (stopped_count > 1)
    error_message += fmt::format("; {} paths stopped early in total", stopped_count);
  if (stopped_count > 0) throw Error(ErrorCode::kFailedPrecondition, error_message);
  PrintNotice(fmt::format("finished in {}", FormatCount(step_count, "step")));
}

void RunSimulate(const Client& client, const Arguments& arguments) {
  constexpr Index kDefaultEnsembleSize = 1000;
  const PathArguments& path = arguments.path;
  const bool passage = !path.region_conditions.empty();
  const bool fan = path.fan || !path.quantiles.empty();
  RequireTimes(path, !passage);
  SimulationOptions options = path.simulation;
  options.duration = path.duration;
  options.step = path.step;
  options.paths = path.path_count.value_or(passage || fan ? kDefaultEnsembleSize : 1);
  const Description model = client.Get(arguments.id).description;
  const System& system = model.system;
  const Rows starts = ReadInitialStates(path, model);
  if (starts.rows() > 1) {
    ThrowInvalidArgument(fmt::format("simulate takes one initial state, not {}", starts.rows()));
  }
  const Vector start = starts.row(0);
  options.scenario = ReadScenario(arguments.scenario, model);

  SimulationSummary summary;
  if (passage) {
    const Region region = ParseRegion(path.region_conditions, system);
    const Passage result = client.FirstPassage(arguments.id, start, options, region);
    (arguments.json ? PrintPassageAsJson : PrintPassage)(result, path.duration);
    summary = result.summary;
  } else if (fan) {
    summary = PrintFan(client, arguments, system, start, options);
  } else {
    PathPrinter printer(system, true, options.paths, options.duration, options.scenario);
    summary = client.SimulatePaths(arguments.id, start, options, std::ref(printer));
    printer.Finish();
  }
  PrintOutsideFractionNotice(summary.outside_share);
  if ((passage || fan) && !options.exclude_fit_error) PrintFitErrorNotice(summary.fit_error);
}

}  // namespace driftfield::cli
