#include "client/tables/table.h"

#include <fmt/core.h>

#include <algorithm>

#include "client/tables/text.h"

namespace driftfield::tables {
namespace {

constexpr std::string_view kZipMagic = "PK\x03\x04";

// The name of a format that only the Python package reads, from a file's first bytes, or empty.
std::string_view DetectPythonFormat(std::string_view prefix) {
  const auto contains = [&](std::string_view text) { return prefix.find(text) != prefix.npos; };
  if (prefix.starts_with("PAR1\x15")) return "Parquet";
  if (prefix.starts_with("CDF") && prefix.find_first_of("\x01\x02\x05") == 3) return "NetCDF";
  if (prefix.starts_with("\x89HDF")) return "HDF5 or NetCDF-4";
  if (prefix.starts_with("MATLAB ") && contains(" MAT-file")) return "MATLAB .mat";
  // A zip archive starts with the name of its first member.
  const bool is_office = contains("[Content_Types].xml") || contains("docProps/") ||
                         contains("_rels/") || contains("xl/");
  return prefix.starts_with(kZipMagic) && is_office ? "Excel .xlsx" : "";
}

}  // namespace

std::vector<Column> MakeUnnamedColumns(std::size_t count, const std::string& file) {
  if (count > kMaxColumns) {
    ThrowLimitExceeded(
        fmt::format("{}: the limit is {}, and it has more. If each row is a track, add {}.", file,
                    FormatCount(kMaxColumns, "column"), FormatOption("wide")));
  }
  std::vector<Column> columns(count);
  for (std::size_t i = 0; i < count; ++i) columns[i].name = fmt::format("x{}", i + 1);
  return columns;
}

void Block::SelectRows(std::span<const std::size_t> indexes) {
  const auto gather = [indexes, row_count = size()]<typename T>(std::vector<T>& entries) {
    if (entries.empty()) return;
    const std::size_t width = entries.size() / row_count;
    std::vector<T> selected(indexes.size() * width);
    T* next = selected.data();
    for (const std::size_t index : indexes) {
      for (std::size_t j = 0; j < width; ++j) *next++ = entries[index * width + j];
    }
    entries = std::move(selected);
  };
  gather(values);
  gather(lines);
  gather(tracks);
  gather(times);
  gather(row_indexes);
}

void Block::Truncate(std::size_t row_count) {
  if (row_count >= size()) return;
  values.resize(row_count * width());
  lines.resize(row_count);
  if (!tracks.empty()) tracks.resize(row_count);
  if (!times.empty()) times.resize(row_count);
}

std::string Table::FormatLocation(std::int64_t line) const {
  return fmt::format("{}, {} {}", file, row_noun, line);
}

bool Table::has_header() const {
  return std::any_of(columns.begin(), columns.end(), [](const Column& c) { return c.has_name; });
}

std::vector<std::string> Table::names() const {
  std::vector<std::string> names;
  for (const Column& column : columns) names.push_back(column.name);
  return names;
}

void Table::AddNotice(const std::string& text) {
  if (std::find(notices.begin(), notices.end(), text) == notices.end()) notices.push_back(text);
}

std::vector<std::string> Table::FormatNotices() const {
  std::vector<std::string> texts;
  for (const std::string& notice : notices) texts.push_back(fmt::format("{}: {}", file, notice));
  return texts;
}

std::unique_ptr<Table> OpenTable(const Input& input, const Format& format,
                                 const LayoutHints& hints) {
  const std::string prefix = input.live() ? "" : input.ReadPrefix(1024);
  if (prefix.starts_with("\x93NUMPY")) return OpenNpyTable(input.Decompress(), format, hints);
  if (const std::string_view type = DetectPythonFormat(prefix); !type.empty()) {
    ThrowInvalidArgument(fmt::format(
        "{} is in {} format. Save the table as CSV{}", input.name(), type,
        hints.points ? "."
                     : fmt::format(", or read it in Python: driftfield.fit({}{})",
                                   FormatPythonString(input.name()), hints.python_arguments)));
  }
  if (prefix.starts_with(kZipMagic)) {
    ThrowInvalidArgument(fmt::format(
        "{} is a zip archive, such as .npz. Save the table as CSV or as .npy.", input.name()));
  }
  return OpenTextTable(input, format, hints);
}

std::vector<double> ParseMissingNumbers(const Format& format) {
  std::vector<double> numbers;
  for (const std::string& text : format.missing) {
    auto number = ParseNumber(text, '.');
    if (!number) number = ParseNumber(text, ',');
    if (number) numbers.push_back(*number);
  }
  return numbers;
}

}  // namespace driftfield::tables
