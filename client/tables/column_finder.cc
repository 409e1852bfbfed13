#include "client/tables/column_finder.h"

#include <fmt/core.h>

#include <cmath>
#include <set>

#include "client/tables/header.h"
#include "client/tables/text.h"

namespace driftfield::tables {
namespace {

std::string FoldName(std::string_view name) { return ToLower(NormalizeSpaces(name)); }

}  // namespace

ColumnFinder::ColumnFinder(const Table& table) : table_(table) {
  for (int i = 0; i < std::ssize(table.columns); ++i) {
    const Column& column = table.columns[i];
    indexes_[0].emplace(column.name, i);
    if (!column.has_name) continue;
    indexes_[1].emplace(FoldName(column.name), i);
    indexes_[2].emplace(FoldName(StripUnit(column.name)), i);
    std::set<std::string> aliases;
    for (const std::string& alias : column.aliases) aliases.insert(FoldName(StripUnit(alias)));
    // CsvWriter puts a quote before a name that a spreadsheet would run.
    if (column.name.starts_with('\'')) aliases.insert(FoldName(column.name.substr(1)));
    for (const std::string& alias : aliases) indexes_[3].emplace(alias, i);
  }
}

int ColumnFinder::Find(const std::string& name, bool allow_index) const {
  const std::string query = EscapeText(Trim(name));
  for (const auto& index : indexes_) {
    const auto [first, last] = index.equal_range(&index == indexes_ ? query : FoldName(query));
    if (first == last) continue;
    if (std::next(first) == last) return first->second;
    ThrowInvalidArgument(
        fmt::format("{}: columns {} and {} both match {}. Give the index of the one you "
                    "mean instead of its name.",
                    table_.file, first->second + 1, std::next(first)->second + 1, QuoteText(name)));
  }
  const bool prefixed = query.starts_with('x') || query.starts_with('X');
  const double index = ParseNumber(query.substr(prefixed ? 1 : 0)).value_or(0);
  // If the header has x1 and x2, then x3 is a typo and not an index.
  const bool is_typo = prefixed && table_.has_header() && indexes_[1].contains("x1");
  if (allow_index && !is_typo && index >= 1 && index <= table_.columns.size() &&
      index == std::floor(index)) {
    return static_cast<int>(index) - 1;
  }
  const std::vector<std::string> names = table_.names();
  ThrowInvalidArgument(fmt::format(
      "{} has no column {}.{} {} {}.", table_.file, QuoteText(name), FormatSuggestion(query, names),
      table_.has_header() ? "Its columns are" : "It has no header, so they are",
      FormatList(names, 30)));
}

}  // namespace driftfield::tables
