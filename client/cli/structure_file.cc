#include "client/cli/structure_file.h"

#include <absl/strings/str_split.h>
#include <fmt/core.h>

#include <cmath>
#include <map>

#include "client/cli/values.h"
#include "client/tables/cells.h"
#include "client/tables/records.h"
#include "client/tables/text.h"

namespace driftfield::cli {
namespace {

using tables::QuoteText;
using tables::ThrowInvalidArgument;

char FindDelimiter(std::string_view text) {
  for (tables::Cursor cursor(text, {}); cursor.NextRecord();) {
    if (cursor.at_comment()) continue;
    const std::size_t delimiter_index = cursor.line().find_first_of(",;\t");
    return delimiter_index == std::string_view::npos ? ' ' : cursor.line()[delimiter_index];
  }
  return ' ';
}

class StructureBuilder {
 public:
  explicit StructureBuilder(const System& system)
      : system_(system),
        structure_{std::vector<int>(system.dimension(), -1),
                   std::vector<std::vector<int>>(system.dimension())} {
    for (int i = 0; i < system.dimension(); ++i) indices_by_name_[system.coordinates[i].name] = i;
  }

  void AddLine(const std::string& location, const std::vector<std::string_view>& cells) {
    if (cells[0].empty()) return;
    if (units_.empty() && tables::ToLower(cells[0]) == "coordinate") {
      if (cells.size() < 2 || !tables::ToLower(cells[1]).starts_with("input")) return;
      ThrowInvalidArgument(fmt::format("{}: the unit must come before the inputs", location));
    }
    const int coordinate = ResolveCoordinate(location, cells[0]);
    if (structure_.unit[coordinate] >= 0) {
      ThrowInvalidArgument(
          fmt::format("{}: coordinate {} is listed twice", location, QuoteText(cells[0])));
    }
    std::vector<int>& inputs = structure_.inputs[coordinate];
    for (std::size_t i = 2; i < cells.size(); ++i) {
      const std::string cell(cells[i]);
      std::vector<std::string> names = {cell};
      if (!indices_by_name_.contains(cell)) names = absl::StrSplit(cell, ' ', absl::SkipEmpty());
      for (const std::string& name : names) inputs.push_back(ResolveCoordinate(location, name));
    }
    if (inputs.empty()) {
      ThrowInvalidArgument(fmt::format(
          "{}: a line must contain a coordinate, its unit, and at least one input", location));
    }
    const Unit& unit = units_
                           .try_emplace(std::string(cells[1]),
                                        Unit{static_cast<int>(units_.size()), inputs.size()})
                           .first->second;
    if (unit.input_count != inputs.size()) {
      ThrowInvalidArgument(fmt::format("{}: it has {}, but the earlier lines of unit {} have {}",
                                       location, tables::FormatCount(inputs.size(), "input"),
                                       QuoteText(cells[1]), unit.input_count));
    }
    structure_.unit[coordinate] = unit.index;
  }

  Structure Finish(const std::string& file) && {
    for (int i = 0; i < system_.dimension(); ++i) {
      if (structure_.unit[i] >= 0) continue;
      ThrowInvalidArgument(fmt::format("{} has no line for coordinate {}", file,
                                       QuoteText(system_.coordinates[i].name)));
    }
    return std::move(structure_);
  }

 private:
  struct Unit {
    int index;
    std::size_t input_count;
  };

  int ResolveCoordinate(const std::string& location, std::string_view name) const {
    if (const auto found = indices_by_name_.find(name); found != indices_by_name_.end())
      return found->second;
    const auto number = tables::ParseNumber(name);
    if (!number) return FindCoordinate(location, name, system_);
    if (*number < 1 || *number > system_.dimension() || *number != std::floor(*number)) {
      ThrowInvalidArgument(fmt::format("{}: {} is out of range: the coordinates count from 1 to {}",
                                       location, QuoteText(name), system_.dimension()));
    }
    return static_cast<int>(*number) - 1;
  }

  const System& system_;
  Structure structure_;
  std::map<std::string, int, std::less<>> indices_by_name_;
  std::map<std::string, Unit> units_;
};

}  // namespace

Structure ReadStructure(const std::string& path, const System& system) {
  const auto input = tables::Input::FromPath(path);
  tables::ChunkReader chunk_reader(input, "");
  const tables::Dialect dialect{.delimiter = FindDelimiter(chunk_reader.PeekSample())};
  StructureBuilder builder(system);
  std::int64_t line = 1;
  for (std::string text; !(text = chunk_reader.ReadChunk(dialect)).empty();) {
    tables::Cursor cursor(text, dialect);
    while (cursor.NextRecord()) {
      if (cursor.at_comment()) continue;
      builder.AddLine(fmt::format("{}, line {}", input.name(), line + cursor.lines_before()),
                      cursor.ReadCells());
    }
    line += cursor.lines();
  }
  return std::move(builder).Finish(input.name());
}

}  // namespace driftfield::cli
