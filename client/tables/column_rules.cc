#include "client/tables/column_rules.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "client/tables/header.h"
#include "client/tables/text.h"

namespace driftfield::tables {
namespace {

// Names as NormalizeName returns them.
constexpr std::string_view kTimeNames =
    "time times timestamp datetime date dates positiont seconds elapsed elapsedtime timems "
    "timesec timemin timeps timens hhmm hhmmss hrmn";
constexpr std::string_view kFrameNames = "frame frames framenumber frameid frameno step timestep";
constexpr std::string_view kCalendarNames = "year yr month day doy dayofyear hour minute age agebp";
constexpr std::string_view kLabelNames = "id label index idx row rownumber unnamed0 spotid";

// Track labels are a noun and an optional suffix, such as "animal" and "id".
constexpr std::string_view kTrackNouns = "track particle trajectory traj path";
constexpr std::string_view kRunNouns = "run trial replicate replica walker subject participant";
constexpr std::string_view kCountableNouns = "individual animal cell object tag";
constexpr std::string_view kLabelSuffixes[] = {
    "localidentifier", "identifier", "id", "index", "idx", "name", "label"};
// A "particle number" or "cell number" is a count, so only these take that suffix.
constexpr std::string_view kNumberedTrackNames = "trackno tracknr tracknumber trajectorynumber";

// The components of a PLUMED bias, as in "metad.bias".
constexpr std::string_view kBiasComponents = "bias rbias rct work force2 zed neff nker";

std::vector<double> ComputeDifferences(std::span<const double> values) {
  std::vector<double> differences;
  for (std::size_t i = 1; i < values.size(); ++i) differences.push_back(values[i] - values[i - 1]);
  return differences;
}

// Whether no value recurs after a different one. A label can be so, but a count fluctuates.
bool IsGrouped(std::span<const double> values) {
  std::vector<double> runs(values.begin(), values.end());
  runs.erase(std::unique(runs.begin(), runs.end()), runs.end());
  return std::set(runs.begin(), runs.end()).size() == runs.size();
}

// "id" from "event-id". Empty if the name is one word.
std::string GetLastWord(const Column& column, std::string_view separators) {
  const std::size_t separator = column.name.find_last_of(separators);
  return separator == std::string::npos ? "" : ToLower(column.name.substr(separator + 1));
}

// ScoreTrackColumn, if the column is categorical.
int ScoreTrackName(const Column& column) {
  const std::string name = NormalizeName(column);
  std::string_view noun = name;
  for (const std::string_view suffix : kLabelSuffixes) {
    if (name.ends_with(suffix) && noun == name) noun.remove_suffix(suffix.size());
  }
  if (!AreIntegers(column.sample) && !column.is_categorical) return 0;  // Such as a path length.
  if (IsOneOf(noun, kTrackNouns) || IsOneOf(name, kNumberedTrackNames)) return 4;
  if (IsOneOf(noun, kRunNouns) || name == "id") return 3;
  const bool is_label = noun != name || (column.is_categorical && IsGrouped(column.sample));
  if (!IsOneOf(noun, kCountableNouns) || !is_label) return 0;
  return noun == "tag" ? 1 : 2;  // A tag may be moved to another animal.
}

}  // namespace

std::string NormalizeName(const Column& column) {
  std::string key = column.has_name ? ToLower(StripUnit(NormalizeSpaces(column.name))) : "";
  std::erase_if(key, [](char c) { return c > 0 && !absl::ascii_isalnum(c); });
  return key;
}

double ComputeMedianStep(std::span<const double> values) {
  std::vector<double> steps = ComputeDifferences(values);
  std::erase(steps, 0);
  if (steps.empty()) return 0;
  for (double& step : steps) step = std::abs(step);
  const auto middle = steps.begin() + (steps.size() - 1) / 2;
  std::nth_element(steps.begin(), middle, steps.end());
  return *middle;
}

bool IsMostlyMonotonic(std::span<const double> values) {
  const std::vector<double> steps = ComputeDifferences(values);
  const auto up = std::count_if(steps.begin(), steps.end(), [](double x) { return x > 0; });
  const auto down = std::count_if(steps.begin(), steps.end(), [](double x) { return x < 0; });
  return std::max(up, down) > 50 * std::min(up, down);
}

bool IsCounter(std::span<const double> values) {
  const std::vector<double> steps = ComputeDifferences(values);
  const double median_step = ComputeMedianStep(values);
  if (steps.size() < 8 || median_step == 0) return false;
  const auto count_near = [&](double size) {
    return std::count_if(steps.begin(), steps.end(),
                         [&](double step) { return std::abs(step - size) < 1e-4 * median_step; });
  };
  // It may start again with each track.
  const auto up = count_near(median_step), down = count_near(-median_step);
  if (std::max(up, down) >= 0.7 * steps.size() && std::min(up, down) == 0) return true;

  // Rounding gives two sizes of step, but unlike a random walk its error does not accumulate.
  const auto [min_step, max_step] = std::ranges::minmax(steps);
  const bool is_rounded =
      min_step * max_step > 0 && count_near(min_step) + count_near(max_step) == std::ssize(steps);
  const double tolerance = std::max(0.05 * median_step, is_rounded ? max_step - min_step : 0);
  const double mean_step = (values.back() - values.front()) / steps.size();
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (std::abs(values[i] - values.front() - i * mean_step) > tolerance) return false;
  }
  return values.size() >= 100;
}

bool AreIntegers(std::span<const double> values) {
  return std::all_of(values.begin(), values.end(), [](double x) { return x == std::floor(x); });
}

TimeColumnKind ClassifyTimeColumn(const Column& column, bool backward) {
  using enum TimeColumnKind;
  if (column.kind == CellKind::kDate || column.kind == CellKind::kTimeOfDay) return kTimestamps;
  if (column.kind != CellKind::kNumber) return kNone;
  const std::string name = NormalizeName(column);
  if (IsOneOf(name, kFrameNames)) return AreIntegers(column.sample) ? kFrames : kNone;
  const bool is_time =
      IsOneOf(name, kTimeNames) || StripUnit(column.name) == "t" ||
      (name == "t" && (IsMostlyMonotonic(column.sample) || IsCounter(column.sample))) ||
      (backward && IsOneOf(name, "age agebp")) ||
      (IsOneOf(name, "year yr") && IsCounter(column.sample));
  return is_time ? kTimestamps : kNone;
}

int ScoreTrackColumn(const Column& column) {
  // The less specific names need recurring values: TrackMate's ID is that of one spot.
  const int score = ScoreTrackName(column);
  return score == 4 || column.is_categorical ? score : 0;
}

std::string_view GetExclusionReason(const Column& column) {
  const std::string name = NormalizeName(column);
  if (column.kind == CellKind::kEmpty) return "no values in the first rows";
  if (column.kind == CellKind::kText) return "text";
  if (column.is_duplicate) return "a copy";
  if (ClassifyTimeColumn(column, false) != TimeColumnKind::kNone || IsOneOf(name, kCalendarNames)) {
    return "a time or frame";
  }
  const bool is_identifier =
      IsOneOf(GetLastWord(column, "-_. "), "id identifier") && AreIntegers(column.sample);
  if (column.is_row_index || is_identifier || ScoreTrackName(column) > 0 ||
      IsOneOf(name, kLabelNames)) {
    return "a label or row number";
  }
  if (IsOneOf(GetLastWord(column, "."), kBiasComponents)) return "part of a bias potential";
  if (name.ends_with("likelihood")) return "a tracker's confidence";
  return IsCounter(column.sample) ? "uniform increments, like a time or row number" : "";
}

TrackerColumns FindTrackerColumns(const Table& table) {
  std::map<std::string, int> indexes;
  for (int i = 0; i < std::ssize(table.columns); ++i) {
    indexes.emplace(NormalizeName(table.columns[i]), i);
  }
  const auto has = [&](auto... names) { return (indexes.contains(names) && ...); };
  TrackerColumns result;
  std::vector<std::string> axes;
  if (has("positionx", "trackid")) {
    axes = {"positionx", "positiony", "positionz"};
    result.lineage = indexes["trackid"];
  } else if (has("particle", "ecc") || has("particle", "mass", "size")) {
    axes = {"x", "y", "z"};
  } else if (has("eventid")) {
    axes = {"locationlong", "locationlat"};
  }
  for (const std::string& axis : axes) {
    if (has(axis) && ComputeMedianStep(table.columns[indexes[axis]].sample) > 0) {
      result.positions.push_back(indexes[axis]);
    }
  }
  return result;
}

}  // namespace driftfield::tables
