#include "client/tables/row_source.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "client/tables/sentinel_values.h"
#include "client/tables/text.h"

namespace driftfield::tables {
namespace {

// Also moves each label to the start of its track's name. A blank label is missing.
void NormalizeTrackNames(Block& block) {
  for (std::string& name : block.track_names) name = NormalizeSpaces(name);
  if (block.track_labels.empty()) return;
  for (std::size_t i = 0; i < block.track_labels.size(); ++i) {
    block.track_names[i].insert(0, NormalizeSpaces(block.track_labels[i]) + kLabelSeparator);
  }
  for (int& track : block.tracks) {
    if (track >= 0 && block.track_names[track].front() == kLabelSeparator) track = -1;
  }
  block.track_labels.clear();
}

}  // namespace

TrackName ParseTrackName(std::string_view name) {
  const std::size_t end = name.find(kLabelSeparator);
  if (end == name.npos) return {.track = name};
  return {name.substr(0, end), name.substr(end + 1)};
}

void RowSource::Read(const BlockSink& sink) {
  counts_ = {};
  // Columns with a further role are read as trailing values, and removed from the block again.
  Selection selection = roles_.selection;
  for (const TimeField& field : roles_.time_fields) {
    if (field.column != selection.time) selection.values.push_back(field.column);
  }
  SentinelValueDetector sentinel_detector(table_, roles_.selection);
  table_.Read(selection, [&](Block& block) {
    if (!roles_.time_fields.empty()) ComposeTimes(block);
    if (options_.format.missing.empty() && !has_checked_values_) sentinel_detector.Check(block);
    roles_.error_columns.CheckBlock(table_, roles_.selection, block);
    if (block.tracks.empty()) {
      block.tracks.resize(block.size());
      block.track_names = {""};
    }
    NormalizeTrackNames(block);
    if (roles_.value_layout != ValueLayout::kCoordinates) UnpivotColumns(block);
    IndexTracks(block);
    if (block.size() > 0) sink(block);
    block.row_indexes.clear();  // The table may reuse the block.
  });
  has_checked_values_ = true;
}

int RowSource::GetTrackIndex(const std::string& name) {
  const auto [entry, is_new] =
      track_indexes_.try_emplace(name, static_cast<int>(track_names_.size()));
  if (is_new) track_names_.push_back(name);
  return entry->second;
}

void RowSource::ComposeTimes(Block& block) const {
  const std::vector<TimeField>& fields = roles_.time_fields;
  const std::size_t width = roles_.selection.width(), stride = width + fields.size() - 1;
  std::vector<double> parts(fields.size());
  for (std::size_t i = 0; i < block.size(); ++i) {
    const double* row = block.values.data() + i * stride;
    for (std::size_t j = 0, next = width; j < fields.size(); ++j) {
      parts[j] = fields[j].column == roles_.selection.time ? block.times[i] : row[next++];
    }
    const auto seconds = ComposeTime(fields, parts);
    // Archives pad every month to 31 days with missing values.
    if (!seconds && !std::all_of(row, row + width, [](double x) { return std::isnan(x); })) {
      ThrowInvalidArgument(
          fmt::format("{}: {} in {} is not a valid time. If the rows are evenly spaced and in "
                      "order, give {} and {}.",
                      table_.FormatLocation(block.lines[i]), QuoteText(absl::StrJoin(parts, ",")),
                      QuoteText(roles_.time_name), FormatOption("dt"), FormatOption("keep_order")));
    }
    block.times[i] = seconds.value_or(NAN) / roles_.seconds_per_unit;
    for (std::size_t j = 0; j < width; ++j) block.values[i * width + j] = row[j];
  }
  block.values.resize(block.size() * width);
}

// Makes each value a row of its own. The values keep their order.
void RowSource::UnpivotColumns(Block& block) const {
  const int width = std::ssize(roles_.selection.values);
  const bool is_months = roles_.value_layout == ValueLayout::kMonths;
  Block result{.values = std::move(block.values), .progress = block.progress};
  for (const std::string& name : block.track_names) {
    for (const int column : roles_.selection.values) {
      result.track_names.push_back(
          is_months ? name : (name.empty() ? "" : name + "/") + table_.columns[column].name);
    }
  }
  for (std::size_t i = 0; i < block.size(); ++i) {
    for (int j = 0; j < width; ++j) {
      result.lines.push_back(block.lines[i]);
      if (!block.row_indexes.empty())
        result.row_indexes.push_back(block.row_indexes[i] * width + j);
      result.tracks.push_back(block.tracks[i] < 0 ? -1 : block.tracks[i] * width + j);
      if (!block.times.empty()) result.times.push_back(block.times[i] + (is_months ? j / 12.0 : 0));
    }
  }
  block = std::move(result);
}

void RowSource::IndexTracks(Block& block) {
  const double scale = options_.backward ? -options_.time_scale : options_.time_scale;
  const std::size_t width = roles_.dimension();
  const bool has_times = !block.times.empty();
  std::vector<int> track_indexes(block.track_names.size(), -1);
  std::size_t kept = 0;
  // A table that reorders its rows supplies their original indexes.
  const std::vector<std::int64_t> original_indexes = std::exchange(block.row_indexes, {});
  // The usual block is one track, with no row to exclude or to change.
  if (track_indexes.size() == 1 && block.size() > 0 && scale == 1 && !options_.records_row_order &&
      Eigen::Map<const Eigen::ArrayXi>(block.tracks.data(), std::ssize(block.tracks)).minCoeff() ==
          0 &&
      std::isfinite(Eigen::Map<const Vector>(block.times.data(), std::ssize(block.times)).sum())) {
    std::ranges::fill(block.tracks, GetTrackIndex(block.track_names[0]));
    kept = block.size();
  }
  for (std::size_t i = kept; i < block.size(); ++i) {
    const int local = block.tracks[i];
    if (has_times && !std::isfinite(block.times[i] * scale)) {
      ++counts_.missing_time;
    } else if (local < 0) {
      ++counts_.missing_track;
    } else {
      if (track_indexes[local] < 0) {
        track_indexes[local] = GetTrackIndex(block.track_names[local]);
      }
      block.tracks[kept] = track_indexes[local];
      block.lines[kept] = block.lines[i];
      if (options_.records_row_order) {
        block.row_indexes.push_back(original_indexes.empty() ? counts_.rows + i
                                                             : original_indexes[i]);
      }
      if (has_times) block.times[kept] = block.times[i] * scale;
      if (kept < i) std::copy_n(&block.values[i * width], width, &block.values[kept * width]);
      ++kept;
    }
  }
  counts_.rows += block.size();
  block.Truncate(kept);
}

}  // namespace driftfield::tables
