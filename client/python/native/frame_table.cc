#include "client/python/native/frame_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "client/tables/header.h"
#include "client/tables/text.h"

namespace driftfield::python {
namespace {

using tables::CellKind;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr std::size_t kBlockValues = 1 << 16;

std::vector<std::string> GetNames(const Json& description) {
  std::vector<std::string> names;
  for (const Json& column : description.at("columns")) names.push_back(column.at("name"));
  return names;
}

template <typename T>
bool HasRepeatedValues(std::vector<T> values) {
  std::sort(values.begin(), values.end());
  return 2 * (std::unique(values.begin(), values.end()) - values.begin()) <= std::ssize(values);
}

// The row numbers, stably sorted by track. Empty if that is their order already.
std::vector<std::int64_t> SortByTrack(std::span<const int> tracks, std::size_t track_count) {
  if (std::is_sorted(tracks.begin(), tracks.end())) return {};
  std::vector<std::int64_t> offsets(track_count + 2), order(tracks.size());
  for (const int track : tracks) ++offsets[track + 2];  // A missing label is -1.
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  for (std::int64_t row = 0; row < std::ssize(tracks); ++row) {
    order[offsets[tracks[row] + 1]++] = row;
  }
  return order;
}

std::vector<std::int64_t> SortByTime(std::span<const double> times) {
  std::vector<std::int64_t> order(times.size());
  std::iota(order.begin(), order.end(), 0);
  const auto get_key = [&](std::int64_t row) { return std::isnan(times[row]) ? 0 : times[row]; };
  std::stable_sort(order.begin(), order.end(),
                   [&](auto a, auto b) { return get_key(a) < get_key(b); });
  return order;
}

}  // namespace

void MaskMissingValues(std::span<double> values, const std::vector<double>& missing) {
  for (const double marker : missing) {
    // Single precision holds -99.9 only approximately.
    const double rounded = static_cast<float>(marker);
    for (double& value : values) {
      if (value == marker || value == rounded || (std::isinf(value) && std::isinf(marker))) {
        value = kNan;
      }
    }
  }
}

NamedTable::NamedTable(const std::string& source_name, const std::vector<std::string>& names) {
  file = source_name;
  row_noun = "row";
  columns = tables::MakeUnnamedColumns(names.size(), file);
  tables::HeaderRow header;
  for (const std::string& name : names) header.emplace_back(tables::Trim(name));
  tables::NameColumns({header}, header, columns);
  // A text's header would be rejected if all its names were in parentheses, as tuples are.
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].has_name || header[i].empty()) continue;
    columns[i].name = tables::EscapeText(header[i]);
    columns[i].has_name = true;
  }
}

FrameTable::FrameTable(const Json& description, tables::Format format, const Host& host)
    : NamedTable(description.at("name"), GetNames(description)),
      format_(std::move(format)),
      host_(host),
      is_stream_(description.at("is_stream")),
      row_count_(description.at("row_count")) {
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const Json& column = description["columns"][i];
    DescribeColumn(column, columns[i]);
    needs_parsing_.push_back(column.at("type") == "text");
  }
}

void FrameTable::DescribeColumn(const Json& description, tables::Column& column) const {
  const std::string type = description.at("type");
  column.is_row_index = description.at("is_index");
  if (type != "text") {
    const auto values = ViewBuffer<const double>(description.at("sample"));
    column.sample.assign(values.begin(), values.end());
    MaskMissingValues(column.sample, tables::ParseMissingNumbers(format_));
    std::erase_if(column.sample, [](double value) { return !std::isfinite(value); });
    column.is_categorical = HasRepeatedValues(column.sample);
    column.kind = type == "date"       ? CellKind::kDate
                  : type == "duration" ? CellKind::kTimeOfDay
                                       : CellKind::kNumber;
    if (type != "number") column.unit = type == "date" ? "day" : "s";
    // Unlike a text's first rows, these have a type even if they have no values.
    if (column.sample.empty() && description.at("is_empty")) column.kind = CellKind::kEmpty;
    return;
  }
  const std::vector<std::string> cells = description.at("sample");
  column.is_categorical = HasRepeatedValues(cells);
  std::map<CellKind, int> counts;
  tables::DateParser dates;
  for (const std::string& cell : cells) {
    ++counts[tables::ClassifyCell(cell, dates)];
    if (const auto value = tables::ParseNumber(cell)) column.sample.push_back(*value);
  }
  counts[CellKind::kEmpty] = 0;
  column.kind = std::max_element(counts.begin(), counts.end(), [](const auto& a, const auto& b) {
                  return a.second < b.second;
                })->first;
  // Numbers that are typed as text or as categories are labels, not coordinates.
  column.is_row_index |= column.kind == CellKind::kNumber;
}

std::unique_ptr<tables::Table> FrameTable::OpenAsText(const std::vector<int>& indexes,
                                                      std::int64_t row_count) const {
  const Json text = host_.Call({{"type", "text"}, {"columns", indexes}, {"row_count", row_count}});
  const std::string name =
      fmt::format("{}, column {}", file, tables::QuoteText(columns[indexes[0]].name));
  auto table = tables::OpenTextTable(tables::Input::FromBytes(name, ViewBytes(text)),
                                     {.delimiter = ';',
                                      .decimal = '.',
                                      .date_order = format_.date_order,
                                      .missing = format_.missing},
                                     {.points = true});
  table->columns.resize(indexes.size() + 1);  // Even if the last has no values.
  for (std::size_t i = 0; i < indexes.size(); ++i) {
    table->columns[i + 1].name = columns[indexes[i]].name;
  }
  return table;
}

bool FrameTable::PrepareTimes(int index, bool ordering_only) {
  tables::Column& column = columns[index];
  ordering_only_ = ordering_only;
  // Whole numbers may be dates, such as 20240131.
  const bool is_whole = column.kind == CellKind::kNumber &&
                        std::all_of(column.sample.begin(), column.sample.end(),
                                    [](double value) { return value == std::floor(value); });
  if (!needs_parsing_[index] && !is_whole) return true;
  const auto text = OpenAsText(
      {index}, is_whole ? std::min<std::int64_t>(row_count_, tables::kSampleRows) : row_count_);
  const bool is_resolved = text->PrepareTimes(1, ordering_only);
  const tables::Column& parsed = text->columns[1];
  if (parsed.kind == CellKind::kNumber || parsed.kind == CellKind::kEmpty) return is_resolved;
  needs_parsing_[index] = true;
  column.kind = parsed.kind;
  column.unit = parsed.unit;
  column.sample = parsed.sample;
  for (const std::string& notice : text->notices) AddNotice(notice);
  return is_resolved;
}

std::vector<double> FrameTable::ParseTimes(const tables::Selection& selection) const {
  std::vector<int> indexes = {selection.time};
  if (selection.time_of_day >= 0) indexes.push_back(selection.time_of_day);
  const auto text = OpenAsText(indexes, row_count_);
  text->PrepareTimes(1, ordering_only_);
  if (const CellKind kind = text->columns[1].kind;
      kind != columns[selection.time].kind && kind != CellKind::kEmpty) {
    tables::ThrowInvalidArgument(fmt::format(
        "{}: the times are not written as in the first rows; convert them to datetime64",
        FormatLocation(first_row_)));
  }
  std::vector<double> times(row_count_, kNan);
  text->Read({.time = 1, .time_of_day = indexes.size() > 1 ? 2 : -1, .values = {0}},
             [&](const tables::Block& block) {
               for (std::size_t i = 0; i < block.size(); ++i) {
                 times.at(static_cast<std::size_t>(block.values[i]) - 1) = block.times[i];
               }
             });
  return times;
}

void FrameTable::Read(const tables::Selection& selection, const tables::BlockSink& sink) {
  ReadFrame(selection, sink);
  while (is_stream_) {
    first_row_ += row_count_;
    parsed_times_.clear();
    row_count_ = host_.Call({{"type", "next_frame"}});
    if (row_count_ == 0) return;
    ReadFrame(selection, sink);
  }
}

void FrameTable::ReadFrame(const tables::Selection& selection, const tables::BlockSink& sink) {
  const bool parses_times =
      selection.time >= 0 && (needs_parsing_[selection.time] || selection.time_of_day >= 0);
  if (parses_times && parsed_times_.empty()) parsed_times_ = ParseTimes(selection);
  const Json frame = host_.Call({{"type", "columns"},
                                 {"values", selection.values},
                                 {"time", parses_times ? -1 : selection.time},
                                 {"has_time", selection.time >= 0},
                                 {"track", selection.track},
                                 {"label", selection.label}});
  std::vector<std::span<const double>> values;
  for (const Json& buffer : frame.at("values")) values.push_back(ViewBuffer<const double>(buffer));
  const std::span<const double> times =
      parses_times ? parsed_times_ : ViewBuffer<const double>(frame.at("times"));
  const auto tracks = ViewBuffer<const int>(frame.at("tracks"));
  const Json& labels = frame.at("labels");

  // The reader cannot sort a stream, but each of its frames may be in any order.
  const std::vector<std::int64_t> order =
      frame.at("sort_by_time") ? SortByTime(times) : SortByTrack(tracks, labels.size());
  const std::vector<double> missing = tables::ParseMissingNumbers(format_);
  const std::size_t width = values.size();
  const std::int64_t block_rows =
      std::max<std::int64_t>(kBlockValues / std::max<std::size_t>(width, 1), 64);
  tables::Block block;
  for (std::int64_t first = 0; first < row_count_; first += block_rows) {
    const std::int64_t count = std::min(block_rows, row_count_ - first);
    block.lines.resize(count);
    std::iota(block.lines.begin(), block.lines.end(), first);
    if (!order.empty()) std::copy_n(order.begin() + first, count, block.lines.begin());
    block.values.resize(count * width);
    for (std::size_t j = 0; j < width; ++j) {
      for (std::int64_t i = 0; i < count; ++i) {
        block.values[i * width + j] = values[j][block.lines[i]];
      }
    }
    block.times.resize(times.empty() ? 0 : count);
    for (std::size_t i = 0; i < block.times.size(); ++i) block.times[i] = times[block.lines[i]];
    block.tracks.clear();
    block.track_names.clear();
    block.track_labels.clear();
    for (int i = 0, previous = -1; i < count && !tracks.empty(); ++i) {
      const int track = tracks[block.lines[i]];
      if (track >= 0 && track != previous) {
        block.track_names.push_back(labels[track]);
        if (selection.label >= 0) block.track_labels.push_back(frame.at("track_labels")[track]);
      }
      block.tracks.push_back(track < 0 ? -1 : static_cast<int>(block.track_names.size()) - 1);
      previous = track;
    }
    MaskMissingValues(block.values, missing);
    MaskMissingValues(block.times, missing);
    for (std::int64_t& line : block.lines) line += first_row_;
    if (!order.empty()) block.row_indexes = block.lines;
    block.progress = static_cast<double>(first + count) / static_cast<double>(row_count_);
    sink(block);
  }
}

}  // namespace driftfield::python
