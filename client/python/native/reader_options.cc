#include "client/python/native/reader_options.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <cmath>
#include <map>

#include "client/tables/text.h"

namespace driftfield::python {
namespace {

using tables::DateOrder;
using tables::DuplicatePolicy;

template <typename T>
void ParseChoice(const Json& keywords, const char* name, const std::map<std::string, T>& choices,
                 T& result) {
  if (!keywords.contains(name)) return;
  const std::string text = keywords[name];
  if (const auto choice = choices.find(text); choice != choices.end()) {
    result = choice->second;
    return;
  }
  std::vector<std::string> expected;
  for (const auto& choice : choices) expected.push_back(tables::QuoteText(choice.first));
  tables::ThrowInvalidArgument(fmt::format("{} is {}, expected one of {}", name,
                                           tables::QuoteText(text), tables::FormatList(expected)));
}

tables::Format ParseFormat(const Json& keywords) {
  tables::Format format;
  format.encoding = keywords.value("encoding", "");
  format.skip_lines = keywords.value("skip", 0);
  format.missing = keywords.value("missing", format.missing);
  ParseChoice<char>(
      keywords, "delimiter",
      {{"comma", ','}, {"semicolon", ';'}, {"tab", '\t'}, {"space", ' '}, {"bar", '|'}},
      format.delimiter);
  ParseChoice<char>(keywords, "decimal", {{"point", '.'}, {"comma", ','}}, format.decimal);
  for (const auto& [name, order] : {std::pair("day_first", DateOrder::kDayFirst),
                                    {"month_first", DateOrder::kMonthFirst},
                                    {"year_first", DateOrder::kYearFirst}}) {
    if (!keywords.value(name, false)) continue;
    if (format.date_order != DateOrder::kUnknown) {
      tables::ThrowInvalidArgument("give only one of day_first, month_first and year_first");
    }
    format.date_order = order;
  }
  return format;
}

}  // namespace

tables::TrackOptions ParseTrackOptions(const Json& keywords) {
  tables::TrackOptions options;
  options.time = keywords.value("time", "");
  if (keywords.contains("dt")) {
    (options.time.empty() ? options.step : options.time_scale) = keywords["dt"];
  }
  if (!options.time.empty()) options.time_scale *= keywords.value("time_scale", 1.0);
  options.track = keywords.value("track", "");
  options.label = keywords.value("label", "");
  options.columns = keywords.value("columns", options.columns);
  options.coordinate_order = keywords.value("coordinate_order", options.coordinate_order);
  options.covariates = keywords.value("covariates", options.covariates);
  options.seasons = keywords.value("season", options.seasons);
  options.trend = keywords.value("trend", false);
  options.time_unit = keywords.value("time_unit", "");
  options.backward = keywords.value("backward", false);
  options.keep_order = keywords.value("keep_order", false);
  options.wide = keywords.value("wide", false);
  options.track_per_column = keywords.value("track_per_column", false);
  ParseChoice<DuplicatePolicy>(
      keywords, "repeats",
      {{"first", DuplicatePolicy::kKeepFirst}, {"last", DuplicatePolicy::kKeepLast}},
      options.duplicate_policy);
  for (const Json& names : keywords.value("measurement_error", Json::array())) {
    options.error_columns.push_back({names.at(0), names.at(1)});
  }
  options.records_row_order = keywords.value("records_row_order", false);
  options.format = ParseFormat(keywords);
  return options;
}

std::string FormatKeyword(std::string_view name, std::string_view value) {
  if (tables::IsOneOf(
          name, "backward keep_order wide track_per_column day_first month_first year_first")) {
    return fmt::format("{}=True", name);
  }
  const bool is_placeholder = tables::IsOneOf(value, "STEP COLUMN");
  const auto number = tables::ParseQuantity(value);
  if (value.empty() || is_placeholder || (number && tables::IsOneOf(name, "dt skip missing"))) {
    return fmt::format("{}={}", name, value);
  }
  return fmt::format("{}='{}'", name,
                     absl::StrReplaceAll(std::string(value), {{"\\", "\\\\"}, {"'", "\\'"}}));
}

}  // namespace driftfield::python
