#include "client/cli/covariate_flags.h"

#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "client/cli/console.h"
#include "client/cli/values.h"
#include "client/tables/cells.h"
#include "client/tables/text.h"

namespace driftfield::cli {
namespace {

// The column of times in a file that is read for this model.
std::string GetTimeColumn(const Description& model) {
  const auto& roles = model.options.column_roles;
  if (roles && !roles->time_column.empty()) return roles->time_column;
  const auto time = std::ranges::find_if(model.system.covariates, &Covariate::is_time);
  return time != model.system.covariates.end() ? time->name : "t";
}

double GetTimeScale(const Description& model) {
  const auto& roles = model.options.column_roles;
  if (!roles || roles->time_column.empty()) return 1;
  return roles->backward ? -roles->time_scale : roles->time_scale;
}

// A number on the model's clock, or an ISO date.
double ParseTimeFlag(std::string_view flag, const std::string& text, const Description& model) {
  if (const std::optional<double> time = tables::ParseQuantity(text)) return *time;
  const bool is_iso = text.find('-') == 4;
  const std::optional<double> days =
      is_iso ? tables::DateParser(tables::DateOrder::kYearFirst).Parse(text) : std::nullopt;
  const auto& roles = model.options.column_roles;
  const bool has_dates = model.system.time_unit == "day" || (roles && roles->time_unit == "day") ||
                         GetTimeScale(model) != 1;
  if (days && has_dates) return *days * GetTimeScale(model);
  tables::ThrowInvalidArgument(fmt::format(
      "{}: {} is not a number{}", flag, tables::QuoteText(text),
      has_dates ? ", or a date such as 2024-01-31" : ", and the model's times are not dates"));
}

// The covariate that `name` stands for, by the rules for coordinates.
std::string FindCovariateName(std::string_view flag, const std::string& name,
                              const std::vector<std::string>& names) {
  if (names.empty()) {
    tables::ThrowInvalidArgument(
        fmt::format("{}: the model has no covariate {}", flag, tables::QuoteText(name)));
  }
  return names[FindName(flag, "covariate", name, names)];
}

// Adds a series for each of `names`, without the rows in which it or the time is missing.
void ReadSeriesFile(const std::string& path, std::vector<std::string> names,
                    const Description& model, Scenario& scenario) {
  std::vector<CovariateSeries> all;
  for (const std::string& name : names) all.push_back({name});
  const auto append_rows = [&](RowsView rows, double) {
    for (Index i = 0; i < rows.rows(); ++i) {
      const auto row = rows.row(i);
      const double time = row[row.size() - 1];
      for (Index k = 0; k < std::ssize(all) && !std::isnan(time); ++k) {
        if (std::isnan(row[k])) continue;
        all[k].values.push_back(row[k]);
        all[k].times.push_back(time);
      }
    }
  };
  names.push_back(GetTimeColumn(model));
  for (const std::string& notice : tables::ReadPoints(
           tables::Input::FromPath(path), names, append_rows, {}, {},
           " A series needs a header, a column of times, and a column for each covariate that "
           "--covariates does not give.",
           GetTimeScale(model))) {
    PrintNotice(notice);
  }
  for (CovariateSeries& series : all) {
    if (std::ranges::is_sorted(series.times, std::greater())) {
      std::ranges::reverse(series.times);
      std::ranges::reverse(series.values);
    }
    scenario.covariates.push_back(std::move(series));
  }
}

// `scanned_name` needs no value.
Scenario ReadScenarioWithout(const std::string& scanned_name, const ScenarioArguments& arguments,
                             const Description& model) {
  Scenario scenario;
  if (!arguments.start_time.empty())
    scenario.time = ParseTimeFlag("--start-time", arguments.start_time, model);
  const std::vector<std::string> names = GetMeasuredCovariateNames(model.system);
  std::vector<std::string> remaining_names = names;
  std::erase(remaining_names, scanned_name);
  for (const std::string& text : arguments.constants) {
    const auto [name, value] = SplitAssignment("--covariates", "NAME=VALUE, such as u=1.5", text);
    scenario.covariates.push_back(
        {FindCovariateName("--covariates", name, names), {ParseReal("--covariates", value)}});
    std::erase(remaining_names, scenario.covariates.back().name);
  }
  if (arguments.series_file.empty()) return scenario;
  if (remaining_names.empty())
    tables::ThrowInvalidArgument(
        "--covariate-series: the model has no covariate that needs a value");
  ReadSeriesFile(arguments.series_file, remaining_names, model, scenario);
  return scenario;
}

}  // namespace

std::vector<std::string> GetMeasuredCovariateNames(const System& system) {
  std::vector<std::string> names;
  for (const Covariate& covariate : system.covariates) {
    if (!covariate.is_time()) names.push_back(covariate.name);
  }
  return names;
}

PointColumns::PointColumns(const Description& model)
    : names_(GetCoordinateNames(model.system)), dimension_(model.system.dimension()) {
  for (Index i = 0; i < dimension_; ++i) sources_.push_back(i);
  for (const std::string& name : GetMeasuredCovariateNames(model.system)) names_.push_back(name);
  for (const Covariate& covariate : model.system.covariates) {
    if (covariate.is_time() && !time_scale_) {
      names_.push_back(covariate.name);
      time_column_ = GetTimeColumn(model);
      time_scale_ = GetTimeScale(model);
    }
    sources_.push_back(std::ranges::find(names_, covariate.name) - names_.begin());
  }
}

std::vector<std::string> PointColumns::GetFileNames() const {
  std::vector<std::string> names = names_;
  if (time_scale_) names.back() = time_column_;
  return names;
}

Vector PointColumns::CollapseCovariates(const Vector& values) const {
  Vector collapsed(std::ssize(names_) - dimension_);
  for (Index k = 0; k < values.size(); ++k)
    collapsed[sources_[dimension_ + k] - dimension_] = values[k];
  return collapsed;
}

Scenario ReadScenario(const ScenarioArguments& arguments, const Description& model) {
  return ReadScenarioWithout("", arguments, model);
}

FixedPointOptions ReadFixedPointOptions(const ScenarioArguments& arguments,
                                        const Description& model) {
  constexpr Index kDefaultCount = 41;
  FixedPointOptions options;
  if (!arguments.scan.empty()) {
    const std::size_t equals_index = arguments.scan.rfind('=');
    const std::vector<std::string> names = PointColumns(model).names();
    options.scan = FindCovariateName("--scan", arguments.scan.substr(0, equals_index),
                                     {names.begin() + model.system.dimension(), names.end()});
    if (equals_index != std::string::npos) {
      const std::vector<std::string> parts =
          absl::StrSplit(arguments.scan.substr(equals_index + 1), ':');
      if (parts.size() != 2 && parts.size() != 3) {
        tables::ThrowInvalidArgument(
            fmt::format("--scan takes NAME, NAME=FROM:TO or NAME=FROM:TO:COUNT, not {}",
                        tables::QuoteText(arguments.scan)));
      }
      const Index count =
          parts.size() == 3 ? static_cast<Index>(ParseUnsigned("--scan", parts[2], kMaxScanValues))
                            : kDefaultCount;
      if (count < 2) tables::ThrowInvalidArgument("--scan: COUNT must be at least 2");
      const Vector values = Vector::LinSpaced(count, ParseTimeFlag("--scan", parts[0], model),
                                              ParseTimeFlag("--scan", parts[1], model));
      options.scan_values.assign(values.begin(), values.end());
    }
  }
  options.scenario = ReadScenarioWithout(options.scan, arguments, model);
  return options;
}

}  // namespace driftfield::cli
