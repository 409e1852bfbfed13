#include "client/tables/grace.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "client/tables/cells.h"
#include "client/tables/records.h"

namespace driftfield::tables {
namespace {

constexpr Dialect kGraceDialect{.delimiter = ' '};

// Calls `visit(line, set index)` for each record until it returns false. The index of a comment is
// -1. Returns whether it was stopped.
template <typename Visit>
bool VisitRecords(const Input& input, const std::string& encoding, Visit visit) {
  ChunkReader reader(input, encoding);
  int set = 0;
  bool has_rows = false;
  for (std::string text; !(text = reader.ReadChunk(kGraceDialect)).empty();) {
    for (std::size_t first = 0, end = 0; first < text.size(); first = end + 1) {
      end = text.find('\n', first);
      const std::string_view line = Trim(std::string_view(text).substr(first, end - first));
      if (line.empty()) continue;
      if (line[0] == '&') set += std::exchange(has_rows, false);
      const bool is_row = !IsComment(line);
      has_rows |= is_row;
      if (!visit(line, is_row ? set : -1)) return true;
    }
  }
  return false;
}

}  // namespace

std::optional<Input> JoinGraceDataSets(const Input& input, const std::string& encoding) {
  if (!VisitRecords(input, encoding, [](std::string_view, int set) { return set < 1; }))
    return std::nullopt;
  std::string text;
  std::vector<std::string> rows;
  std::vector<std::size_t> set_sizes;
  const bool has_other_times = VisitRecords(input, encoding, [&](std::string_view line, int set) {
    if (set < 0) {
      text.append(line).push_back('\n');
      return true;
    }
    set_sizes.resize(set + 1);
    const std::size_t index = set_sizes[set]++;
    if (set == 0) {
      rows.emplace_back(line);
      return true;
    }
    const std::size_t time_length = line.find_first_of(" \t");
    if (time_length == line.npos || index >= rows.size() ||
        !rows[index].starts_with(line.substr(0, time_length + 1)))
      return false;
    rows[index] += line.substr(time_length);
    return true;
  });
  if (has_other_times || std::ranges::min(set_sizes) < rows.size()) return std::nullopt;
  for (const std::string& row : rows) text.append(row).push_back('\n');
  return Input::FromBytes(input.name() + " (sets joined)", text);
}

}  // namespace driftfield::tables
